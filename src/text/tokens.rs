//! From lines to tokens: words with `</s>` after each sentence, or characters.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use unicode_normalization::{UnicodeNormalization, is_nfc};
use unicode_segmentation::UnicodeSegmentation;

use super::{END, START, Text, UNKNOWN, UNKNOWN_IN_CAPITALS, line_reader::LineReader, spaces};
use crate::{Result, error::excerpt, limits};

/// The symbols of a character model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Alphabet {
    /// Every character of the training text.
    Text,
    /// JayRnn's 41 symbols: text is upper-cased, and anything else is read as `^`.
    Jayrnn,
}

/// How text becomes tokens. A model records these, and applies them to all that it reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TextSettings {
    /// Split raw prose at Unicode word and sentence boundaries, and join hard-wrapped lines.
    pub tokenize: bool,
    /// Lower-case everything.
    pub lowercase: bool,
    /// Set if the tokens are characters.
    pub alphabet: Option<Alphabet>,
    /// A blank line is a sentence of one `</s>`, and is not skipped.
    pub keep_blank_lines: bool,
}

/// What the lines of one text stand for, where that goes beyond the model's [`TextSettings`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::Args)]
#[serde(default)]
#[command(about = None, long_about = None)]
pub struct Layout {
    /// A blank line is a sentence of one `</s>`, as it always is for a model that was trained so
    #[arg(long)]
    pub keep_blank_lines: bool,
}

impl TextSettings {
    /// These settings, for a text of that layout.
    pub(super) fn with_layout(mut self, layout: Layout) -> Self {
        self.keep_blank_lines |= layout.keep_blank_lines;
        self
    }

    /// Folds case as set, and composes accents (NFC).
    pub fn normalize(self, text: &str) -> Cow<'_, str> {
        let text = match self.alphabet {
            Some(Alphabet::Jayrnn) => Cow::Owned(text.to_uppercase()),
            _ if self.lowercase && may_have_capitals(text) => Cow::Owned(text.to_lowercase()),
            _ => Cow::Borrowed(text),
        };
        if text.is_ascii() || is_nfc(&text) { text } else { Cow::Owned(text.nfc().collect()) }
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
    pub(crate) fn split(self, line: &str, mut emit: impl FnMut(&str)) -> bool {
        if self.alphabet.is_some() {
            self.normalize(line).chars().for_each(|symbol| emit(symbol.encode_utf8(&mut [0; 4])));
            return false;
        }
        let mut has_words = false;
        let mut after_boundary = false;
        let mut after_written_end = false;
        let mut take = |word: &str| match word {
            START | END => {
                after_boundary = has_words;
                after_written_end |= word == END;
            }
            _ => {
                if std::mem::take(&mut after_boundary) {
                    emit(END);
                }
                has_words = true;
                after_written_end = false;
                emit(if word == UNKNOWN_IN_CAPITALS { UNKNOWN } else { word });
            }
        };
        if self.tokenize {
            for sentence in single_spaced(line).split_sentence_bounds() {
                take(START);
                for chunk in self.normalize(sentence).split_whitespace() {
                    split_keeping_markers(chunk, &mut take);
                }
            }
        } else {
            spaces::for_each_word(&self.normalize(line), take);
        }
        after_written_end
    }

    /// Passes every token of `text` to `emit`, which may refuse one with a cause.
    pub(crate) fn read(self, text: &mut Text, emit: impl FnMut(&str) -> Result<(), String>) -> Result<()> {
        let mut reader = LineReader::new(self.with_layout(text.chosen_layout()), emit);
        let mut line = String::new();
        while text.read_line(&mut line)? {
            reader.push(&line).map_err(|cause| text.error(cause))?;
        }
        reader.end_paragraph().map_err(|cause| text.error(cause))
    }
}

fn may_have_capitals(text: &str) -> bool {
    // Without an early exit, the compiler tests many bytes at once.
    text.bytes().fold(false, |found, byte| found | byte.is_ascii_uppercase() | !byte.is_ascii())
}

#[inline]
pub(super) fn check_length(word: &str) -> Result<(), String> {
    if word.len() <= limits::WORD_BYTES {
        return Ok(());
    }
    Err(format!("the word {} is longer than the limit of {} bytes", excerpt(word), limits::WORD_BYTES))
}

/// Sentence boundaries depend on the kind of space, which must not matter here.
fn single_spaced(line: &str) -> String {
    line.split_whitespace().flat_map(|chunk| [chunk, " "]).collect()
}

/// Splits at word boundaries, but not inside `<s>`, `</s>`, `<unk>` or `<UNK>`.
fn split_keeping_markers(chunk: &str, word: &mut impl FnMut(&str)) {
    let mut resume = 0;
    for (at, piece) in chunk.split_word_bound_indices() {
        if at >= resume {
            let markers = [START, END, UNKNOWN, UNKNOWN_IN_CAPITALS];
            let marker = markers.into_iter().find(|marker| chunk[at..].starts_with(marker));
            let token = marker.unwrap_or(piece);
            word(token);
            resume = at + token.len();
        }
    }
}
