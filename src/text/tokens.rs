//! From one line to its tokens: words with `</s>` after each sentence, or characters.
//!
//! 1. [Normalise](TextSettings::normalize) the text.
//! 2. Cut it at its spaces, and if the settings say so, split punctuation from words.
//! 3. Turn any written `<s>` and `</s>` into boundaries between sentences.

use std::{borrow::Cow, io::Write, iter};

use unicode_normalization::{
    IsNormalized, UnicodeNormalization, char::canonical_combining_class, is_nfc, is_nfc_quick,
};

use super::{
    Alphabet, END, Rules, START, Text, TextSettings, UNKNOWN, UNKNOWN_IN_CAPITALS,
    line_reader::LineReader,
    prose::{self, Paragraph},
    search::has_character,
    spaces,
};
use crate::{Error, Result};

/// What Unicode makes of `İ` in lower case. It looks like `i`.
const DOTTED_I: &str = "i\u{307}";

impl TextSettings {
    /// Folds case and simplifies typography as set, and composes accents (NFC).
    pub fn normalize(self, text: &str) -> Cow<'_, str> {
        let is_simplified = self.splits_punctuation() && self.rules != Rules::First;
        let mut text = if is_simplified { prose::simplify(text) } else { Cow::Borrowed(text) };
        if self.alphabet == Some(Alphabet::Jayrnn) {
            text = text.to_uppercase().into();
        } else if self.lowercase && may_have_capitals(&text) {
            text = text.to_lowercase().into();
            if self.rules != Rules::First && !text.is_ascii() && text.contains(DOTTED_I) {
                text = text.replace(DOTTED_I, "i").into();
            }
        }
        if is_composed(&text) { text } else { Cow::Owned(text.nfc().collect()) }
    }

    /// One word as text would give it: [normalised](Self::normalize), and with `<UNK>` as `<unk>`.
    pub(crate) fn normalize_word(self, word: &str) -> Cow<'_, str> {
        if word == UNKNOWN_IN_CAPITALS { Cow::Borrowed(UNKNOWN) } else { self.normalize(word) }
    }

    /// The token after a line.
    pub(crate) fn line_end(self) -> &'static str {
        if self.alphabet.is_some() { "\n" } else { END }
    }

    /// Whether `line` starts with a written `<s>`.
    pub(crate) fn opens_sentence(self, line: &str) -> bool {
        self.alphabet.is_none() && line.split_whitespace().next() == Some(START)
    }

    /// The tokens of one line, with `</s>` between its sentences but not after the last. Returns whether
    /// the line has a written `</s>` after its last word.
    ///
    /// Line breaks inside it, as a record's text has them, are read as those of a file are.
    pub(crate) fn split(self, line: &str, mut emit: impl FnMut(&str)) -> bool {
        if self.alphabet.is_some() {
            self.split_characters(line, &mut emit);
            return false;
        }
        if memchr::memchr(b'\n', line.as_bytes()).is_some() {
            return self.split_lines(line, &mut emit);
        }
        let mut words = Words::new(emit);
        if self.finds_sentences() {
            let mut paragraph = Paragraph::new(self.rules);
            paragraph.push_line(line);
            paragraph.take_all(|sentence| {
                // A boundary, as a written `<s>` would be.
                words.take(START);
                self.split_words(sentence, &mut words);
            });
        } else {
            self.split_words(line, &mut words);
        }
        words.after_written_end
    }

    /// [`split`](Self::split) for a text with line breaks in it.
    fn split_lines(self, lines: &str, emit: &mut dyn FnMut(&str)) -> bool {
        // Each `</s>` waits for the next token, so that the last is left out.
        let mut is_end_waiting = false;
        let mut take = |token: &str| {
            if is_end_waiting {
                emit(END);
            }
            is_end_waiting = token == END;
            if !is_end_waiting {
                emit(token);
            }
        };
        LineReader::new(self).push(lines.strip_suffix('\n').unwrap_or(lines), true, &mut take);
        lines.trim_end().ends_with(END)
    }

    /// The tokens of a sentence, without its `</s>`. Returns whether there are any.
    pub(super) fn split_sentence(self, sentence: &str, emit: impl FnMut(&str)) -> bool {
        let mut words = Words::new(emit);
        self.split_words(sentence, &mut words);
        words.has_any
    }

    pub(super) fn split_characters(self, line: &str, emit: &mut impl FnMut(&str)) {
        for symbol in self.normalize(line).chars() {
            emit(symbol.encode_utf8(&mut [0; 4]));
        }
    }

    #[inline]
    fn split_words(self, text: &str, words: &mut Words<impl FnMut(&str)>) {
        let text = self.normalize(text);
        if self.splits_punctuation() {
            spaces::for_each_word(&text, |chunk| {
                prose::split_words(chunk, self, &mut |word| words.take(word))
            });
        } else {
            spaces::for_each_word(&text, |word| words.take(word));
        }
    }

    /// Writes `text` as training and evaluation read it: a sentence a line, with a space between its words.
    /// Characters are written as they are.
    pub fn write_tokens(self, mut text: Text, out: &mut dyn Write) -> Result<()> {
        let mut reader = LineReader::new(self.with_layout(text.chosen_layout()));
        let mut line = String::new();
        let mut written = String::new();
        loop {
            written.clear();
            let mut append = |token: &str| self.append_token(&mut written, token);
            let has_line = text.read_line(&mut line)?;
            if has_line {
                reader.push(&line, text.has_records(), &mut append);
            } else {
                reader.end_paragraph(&mut append);
            }
            out.write_all(written.as_bytes()).map_err(Error::io("<output>"))?;
            // A program that has sent a line may be waiting for it.
            if !text.has_line_ready() {
                out.flush().map_err(Error::io("<output>"))?;
            }
            if !has_line {
                return Ok(());
            }
        }
    }

    fn append_token(self, written: &mut String, token: &str) {
        if token == self.line_end() {
            return written.push('\n');
        }
        let starts_line = written.is_empty() || written.ends_with('\n');
        if self.alphabet.is_none() && !starts_line {
            written.push(' ');
        }
        written.push_str(token);
    }
}

/// Passes words on, and turns the markers among them into one `</s>` between two sentences.
struct Words<Emit> {
    emit: Emit,
    /// Whether any word has been passed on.
    has_any: bool,
    /// Whether a `</s>` is due before the next word.
    after_boundary: bool,
    /// Whether a written `</s>` has come since the last word.
    after_written_end: bool,
}

impl<Emit: FnMut(&str)> Words<Emit> {
    fn new(emit: Emit) -> Self {
        Self { emit, has_any: false, after_boundary: false, after_written_end: false }
    }

    #[inline]
    fn take(&mut self, mut word: &str) {
        // Testing the first byte is easier to predict than testing the length, as comparing strings does.
        if word.starts_with('<') {
            if word == START || word == END {
                self.after_boundary = self.has_any;
                self.after_written_end |= word == END;
                return;
            }
            if word == UNKNOWN_IN_CAPITALS {
                word = UNKNOWN;
            }
        }
        if std::mem::take(&mut self.after_boundary) {
            (self.emit)(END);
        }
        self.has_any = true;
        self.after_written_end = false;
        (self.emit)(word);
    }
}

/// Whether `text` is in NFC. It is the same as [`is_nfc`], but skips the commonest scripts quickly.
fn is_composed(text: &str) -> bool {
    // The first bytes, in UTF-8, of the characters that NFC might change. They leave out the Latin letters,
    // and the common Cyrillic and Chinese characters.
    let may_start = |byte| matches!(byte, 0xcc..=0xcf | 0xd2..=0xe3 | 0xea..);
    let may_change = |character| match character {
        // Greek, kana and Hangul syllables are common enough to be worth sparing the tables.
        'Α'..='ώ' | 'ぁ'..='ゖ' | 'ァ'..='ヿ' | '가'..='힣' => false,
        _ => {
            canonical_combining_class(character) != 0
                || is_nfc_quick(iter::once(character)) != IsNormalized::Yes
        }
    };
    !has_character(text, may_start, may_change) || is_nfc(text)
}

fn may_have_capitals(text: &str) -> bool {
    // Without an early exit, the compiler tests many bytes at once.
    text.bytes().fold(false, |found, byte| found | byte.is_ascii_uppercase() | !byte.is_ascii())
}
