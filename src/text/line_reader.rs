//! From the lines of a text to its tokens, with `</s>` after each sentence.

use unicode_segmentation::UnicodeSegmentation;

use super::{Alphabet, TextSettings, tokens::check_length};

/// The paragraph length from which finished sentences are passed on without waiting for its end.
const LONG_PARAGRAPH: usize = 1 << 16;

/// Takes lines, and passes their tokens to `emit`, which may refuse one with a cause.
pub(super) struct LineReader<Emit> {
    settings: TextSettings,
    emit: Emit,
    has_lines: bool,
    /// Wrapped lines that wait for the end of their sentence.
    paragraph: String,
    flush_at: usize,
}

impl<Emit: FnMut(&str) -> Result<(), String>> LineReader<Emit> {
    pub(super) fn new(settings: TextSettings, emit: Emit) -> Self {
        Self { settings, emit, has_lines: false, paragraph: String::new(), flush_at: LONG_PARAGRAPH }
    }

    pub(super) fn push(&mut self, line: &str) -> Result<(), String> {
        let follows_line = std::mem::replace(&mut self.has_lines, true);
        if self.settings.alphabet == Some(Alphabet::Jayrnn) {
            // A line break is outside this alphabet, so the one that merely ends the file is dropped.
            if follows_line {
                (self.emit)("\n")?;
            }
            return self.emit_tokens(line).map(drop);
        }
        if self.settings.alphabet.is_some() || line.trim_start().is_empty() {
            self.end_paragraph()?;
            self.emit_tokens(line)?;
            let is_kept = self.settings.alphabet.is_some() || self.settings.keep_blank_lines;
            return if is_kept { (self.emit)(self.settings.line_end()) } else { Ok(()) };
        }
        if !self.settings.tokenize {
            return self.emit_sentences(line);
        }
        self.paragraph.extend([line, " "]);
        if self.paragraph.len() < self.flush_at {
            return Ok(());
        }
        let unfinished = self.paragraph.split_sentence_bound_indices().last().map_or(0, |(start, _)| start);
        let finished: String = self.paragraph.drain(..unfinished).collect();
        self.flush_at = LONG_PARAGRAPH.max(2 * self.paragraph.len());
        self.emit_sentences(&finished)
    }

    /// Passes on all that waits. The end of a text needs this too.
    pub(super) fn end_paragraph(&mut self) -> Result<(), String> {
        if self.paragraph.is_empty() {
            return Ok(());
        }
        let paragraph = std::mem::take(&mut self.paragraph);
        self.emit_sentences(&paragraph)
    }

    fn emit_sentences(&mut self, text: &str) -> Result<(), String> {
        let has_tokens = self.emit_tokens(text)?;
        if has_tokens { (self.emit)(self.settings.line_end()) } else { Ok(()) }
    }

    /// Returns whether there were any.
    fn emit_tokens(&mut self, text: &str) -> Result<bool, String> {
        let mut refusal = None;
        let mut has_tokens = false;
        self.settings.split(text, |token| {
            has_tokens = true;
            if refusal.is_none()
                && let Err(cause) = check_length(token).and_then(|()| (self.emit)(token))
            {
                refusal = Some(cause);
            }
        });
        refusal.map_or(Ok(has_tokens), Err)
    }
}
