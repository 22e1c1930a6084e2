//! Cutting a text into chunks, which can be tokenised on all cores.

use super::{
    Alphabet, Layout, Text, TextSettings,
    line_reader::{Checked, LineReader},
    prose::{OpenLines, Paragraph},
};
use crate::{Error, Result};

/// Whole lines, whose tokens do not depend on the lines around them.
#[derive(Default)]
pub(crate) struct Chunk {
    /// The lines, with nothing between them.
    text: String,
    lines: Vec<Line>,
    layout: Layout,
    /// Whether each line is the text of a JSON record.
    has_records: bool,
    /// Follows the lines as a [`LineReader`] will, to know where that will end a paragraph.
    open_lines: OpenLines,
    /// Whether `open_lines` ended the paragraph at the last line.
    ends_paragraph: bool,
}

#[derive(Clone, Copy)]
struct Line {
    /// Where it ends in the chunk's text.
    end: usize,
    /// Its number in the file.
    number: u64,
}

impl Chunk {
    /// Passes every token to `emit`, which may refuse one with a cause. Errors call the text `name`.
    pub(crate) fn read(
        &self,
        name: &str,
        settings: TextSettings,
        emit: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<()> {
        let error = |line: u64, cause| Error::at_line(name, line, cause);
        let mut reader = LineReader::new(settings.with_layout(self.layout));
        let mut checked = Checked::new(emit);
        let mut start = 0;
        for line in &self.lines {
            reader.push(&self.text[start..line.end], self.has_records, &mut |token| checked.take(token));
            checked.result().map_err(|cause| error(line.number, cause))?;
            start = line.end;
        }
        let last_number = self.lines.last().map_or(1, |line| line.number);
        reader.end_paragraph(&mut |token| checked.take(token));
        checked.result().map_err(|cause| error(last_number, cause))
    }

    /// Its size in the file, where each line has an ending.
    pub(crate) fn bytes(&self) -> usize {
        self.text.len() + self.lines.len()
    }

    /// Whether it and a text that starts with `next_line` give the same tokens apart as together.
    fn can_end_before(&self, next_line: &str, settings: TextSettings) -> bool {
        // In JayRnn's alphabet a line break is a token only between two lines, so a cut would lose one.
        if settings.alphabet == Some(Alphabet::Jayrnn) {
            return false;
        }
        let joins_lines = settings.finds_sentences() && !self.has_records;
        let is_between_paragraphs = self.ends_paragraph || next_line.trim().is_empty();
        if !joins_lines || is_between_paragraphs {
            return true;
        }
        let before_last = self.lines.iter().nth_back(1);
        let last_line = &self.text[before_last.map_or(0, |line| line.end)..];
        self.open_lines.is_empty() && Paragraph::surely_breaks(settings.rules, last_line, next_line)
    }
}

/// The chunks of a text, in order. An error comes after the lines before it, and is the last item.
pub(crate) struct Chunks<'a> {
    text: &'a mut Text,
    settings: TextSettings,
    chunk_bytes: usize,
    /// The chunk that is being filled. `None` once the text has ended or failed.
    open: Option<Chunk>,
    /// The error that ended the text, which waits until the last chunk has been taken.
    failure: Option<Error>,
}

impl<'a> Chunks<'a> {
    /// A chunk ends at the first place after `chunk_bytes` where the text can be cut.
    pub(crate) fn new(text: &'a mut Text, settings: TextSettings, chunk_bytes: usize) -> Self {
        let layout = text.chosen_layout();
        let open = Some(Chunk { layout, ..Chunk::default() });
        Self { text, settings: settings.with_layout(layout), chunk_bytes, open, failure: None }
    }

    /// As [`Text::share_read`].
    pub(crate) fn share_read(&self) -> Option<f64> {
        self.text.share_read()
    }

    /// Enough chunks to keep every thread busy. It is empty at the end.
    pub(crate) fn next_wave(&mut self) -> Vec<Result<Chunk>> {
        self.take(2 * rayon::current_num_threads()).collect()
    }
}

impl Iterator for Chunks<'_> {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        let mut line = String::new();
        while let Some(open) = &mut self.open {
            let more = self.text.read_line(&mut line);
            if !matches!(more, Ok(true)) {
                self.failure = more.err();
                return self.open.take().map(Ok);
            }
            let is_full = open.bytes() >= self.chunk_bytes.max(1);
            let mut finished = None;
            if is_full && open.can_end_before(&line, self.settings) {
                let next = Chunk { layout: open.layout, ..Chunk::default() };
                finished = Some(std::mem::replace(open, next));
            }
            if self.settings.finds_sentences() {
                open.ends_paragraph = open.open_lines.push(&line, self.settings.rules);
            }
            open.has_records = self.text.has_records();
            open.text.push_str(&line);
            open.lines.push(Line { end: open.text.len(), number: self.text.line_number() });
            if finished.is_some() {
                return finished.map(Ok);
            }
        }
        self.failure.take().map(Err)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::Rules;

    #[test]
    fn a_text_gives_the_same_tokens_wherever_it_may_be_cut() {
        let pieces =
            ["a", "The", "Smith", "Mr.", "etc.", "J.", "b.", "c!", "d?”", "_E_", "5", ",", "\n", "\n", "\n"];
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let mut piece = |_| [pieces[rng.random_range(0..pieces.len())], " "];
        let text: String = (0..20_000).flat_map(&mut piece).collect();
        for rules in [Rules::First, Rules::Second] {
            let settings =
                TextSettings { tokenize: true, keep_blank_lines: true, rules, ..Default::default() };
            let (whole, _) = tokens_and_chunks(&text, settings, usize::MAX);
            let (apart, chunks) = tokens_and_chunks(&text, settings, 1);
            assert!(chunks > 500 && apart == whole, "{rules:?}");
        }
    }

    #[test]
    fn a_transcript_is_cut_too() {
        let text = "said mr. fox\nto me\n".repeat(10_000);
        let settings = TextSettings { tokenize: true, ..Default::default() };
        let (apart, chunks) = tokens_and_chunks(&text, settings, 1);
        assert!(chunks > 5 && apart == tokens_and_chunks(&text, settings, usize::MAX).0);
    }

    fn tokens_and_chunks(text: &str, settings: TextSettings, chunk_bytes: usize) -> (Vec<String>, usize) {
        let chunks: Vec<_> = Chunks::new(&mut text.into(), settings, chunk_bytes).collect();
        let mut tokens = Vec::new();
        for chunk in &chunks {
            let keep = |token: &str| {
                tokens.push(token.to_string());
                Ok(())
            };
            chunk.as_ref().unwrap().read("text", settings, keep).unwrap();
        }
        (tokens, chunks.len())
    }
}
