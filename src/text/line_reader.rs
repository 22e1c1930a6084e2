//! From the lines of a text to its tokens, with `</s>` after each sentence.

use super::{
    Alphabet, TextSettings,
    prose::{OpenLines, Paragraph},
    unspaced,
};
use crate::{Message, error::excerpt, limits, message::message};

/// The paragraph length from which finished sentences are passed on without waiting for its end.
const LONG_PARAGRAPH: usize = 1 << 16;

/// Takes the lines of one text, and passes on their tokens as soon as those are settled.
pub(super) struct LineReader {
    settings: TextSettings,
    /// Whether any line has come yet.
    has_lines: bool,
    /// Wrapped lines that wait for the end of their sentence.
    paragraph: Paragraph,
    open_lines: OpenLines,
    /// The paragraph's length at which its finished sentences are next passed on.
    flush_at: usize,
}

impl LineReader {
    pub(super) fn new(settings: TextSettings) -> Self {
        Self {
            settings,
            has_lines: false,
            paragraph: Paragraph::new(settings.rules),
            open_lines: OpenLines::default(),
            flush_at: LONG_PARAGRAPH,
        }
    }

    /// Takes what [`Text::read_line`](super::Text::read_line) gave. No sentence runs on beyond a record.
    pub(super) fn push(&mut self, line: &str, is_record: bool, emit: &mut impl FnMut(&str)) {
        if !is_record {
            return self.push_line(line, emit);
        }
        for line in line.split('\n') {
            self.push_line(line, emit);
        }
        self.end_paragraph(emit);
    }

    fn push_line(&mut self, line: &str, emit: &mut impl FnMut(&str)) {
        let settings = self.settings;
        if let Some(alphabet) = settings.alphabet {
            self.push_characters(alphabet, line, emit);
        } else if line.trim_start().is_empty() {
            self.end_paragraph(emit);
            if settings.keep_blank_lines {
                emit(settings.line_end());
            }
        } else if settings.finds_sentences() {
            self.paragraph.push_line(line);
            if self.open_lines.push(line, settings.rules) {
                self.end_paragraph(emit);
            } else if self.paragraph.bytes() >= self.flush_at {
                self.paragraph.take_finished(|sentence| emit_sentence(settings, sentence, emit));
                // Doubling keeps the time linear even if one sentence never ends.
                self.flush_at = LONG_PARAGRAPH.max(2 * self.paragraph.bytes());
            }
        } else {
            emit_sentence(settings, line, emit);
        }
    }

    fn push_characters(&mut self, alphabet: Alphabet, line: &str, emit: &mut impl FnMut(&str)) {
        let follows_line = std::mem::replace(&mut self.has_lines, true);
        // JayRnn's alphabet has no line break, and reads one as `^`. So it gets one only between two lines,
        // and none for the break that ends the file.
        if alphabet == Alphabet::Jayrnn && follows_line {
            emit(self.settings.line_end());
        }
        self.settings.split_characters(line, emit);
        if alphabet != Alphabet::Jayrnn {
            emit(self.settings.line_end());
        }
    }

    /// Passes on all that waits. The end of a text needs this too.
    pub(super) fn end_paragraph(&mut self, emit: &mut impl FnMut(&str)) {
        let settings = self.settings;
        self.open_lines = OpenLines::default();
        self.paragraph.take_all(|sentence| emit_sentence(settings, sentence, emit));
    }
}

fn emit_sentence(settings: TextSettings, sentence: &str, emit: &mut impl FnMut(&str)) {
    if settings.split_sentence(sentence, &mut *emit) {
        emit(settings.line_end());
    }
}

/// Passes tokens to `emit` until one is too long, or `emit` refuses one with a cause.
pub(super) struct Checked<Emit> {
    emit: Emit,
    refusal: Option<Message>,
}

impl<Emit: FnMut(&str) -> Result<(), String>> Checked<Emit> {
    pub(super) fn new(emit: Emit) -> Self {
        Self { emit, refusal: None }
    }

    #[inline]
    pub(super) fn take(&mut self, token: &str) {
        if self.refusal.is_some() {
            return;
        }
        if let Err(cause) = check_length(token) {
            self.refusal = Some(cause);
        } else if let Err(cause) = (self.emit)(token) {
            self.refusal = Some(cause.into());
        }
    }

    /// The first refusal since the last call, if there was one.
    pub(super) fn result(&mut self) -> Result<(), Message> {
        self.refusal.take().map_or(Ok(()), Err)
    }
}

#[inline]
pub(super) fn check_length(word: &str) -> Result<(), Message> {
    if word.len() <= limits::WORD_BYTES {
        return Ok(());
    }
    Err(too_long(word))
}

#[cold]
fn too_long(word: &str) -> Message {
    let start = excerpt(word);
    let limit = limits::WORD_BYTES;
    let cause = message!("the word {start} is longer than the limit of {limit} bytes");
    if unspaced::is_unspaced(word) { message!("{}; {}", cause, unspaced::advice()) } else { cause }
}
