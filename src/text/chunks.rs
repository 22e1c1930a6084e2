//! Cutting a text into chunks, which can be tokenised on all cores.

use unicode_segmentation::UnicodeSegmentation;

use super::{Alphabet, Layout, Text, TextSettings, line_reader::LineReader};
use crate::{Error, Result};

/// Whole lines, whose tokens do not depend on the lines around them.
#[derive(Default)]
pub(crate) struct Chunk {
    /// The lines, with nothing between them.
    text: String,
    lines: Vec<Line>,
    layout: Layout,
}

#[derive(Clone, Copy)]
struct Line {
    /// In the chunk's text.
    end: usize,
    /// In the file.
    number: u64,
}

impl Chunk {
    /// Passes every token to `emit`, as [`TextSettings::read`] does. Errors call the text `name`.
    pub(crate) fn read(
        &self,
        name: &str,
        settings: TextSettings,
        emit: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<()> {
        let error = |line: u64, cause| Error::Content { file: name.to_string(), line: Some(line), cause };
        let mut reader = LineReader::new(settings.with_layout(self.layout), emit);
        let mut start = 0;
        for line in &self.lines {
            reader.push(&self.text[start..line.end]).map_err(|cause| error(line.number, cause))?;
            start = line.end;
        }
        let last_number = self.lines.last().map_or(1, |line| line.number);
        reader.end_paragraph().map_err(|cause| error(last_number, cause))
    }

    /// Its size in the file, where each line has an ending.
    fn bytes(&self) -> usize {
        self.text.len() + self.lines.len()
    }

    fn last_line(&self) -> &str {
        let before_last = self.lines.iter().nth_back(1);
        &self.text[before_last.map_or(0, |line| line.end)..]
    }
}

/// The chunks of a text, in order. An error comes after the lines before it, and is the last item.
pub(crate) struct Chunks<'a> {
    text: &'a mut Text,
    settings: TextSettings,
    chunk_bytes: usize,
    /// The chunk that is being filled. `None` once the text has ended or failed.
    open: Option<Chunk>,
    failure: Option<Error>,
}

impl<'a> Chunks<'a> {
    /// A chunk ends at the first place after `chunk_bytes` where the text can be cut.
    pub(crate) fn new(text: &'a mut Text, settings: TextSettings, chunk_bytes: usize) -> Self {
        let layout = text.chosen_layout();
        let open = Some(Chunk { layout, ..Chunk::default() });
        Self { text, settings: settings.with_layout(layout), chunk_bytes, open, failure: None }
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
            let finished = (is_full && can_cut(self.settings, open.last_line(), &line))
                .then(|| std::mem::replace(open, Chunk { layout: open.layout, ..Chunk::default() }));
            open.text.push_str(&line);
            open.lines.push(Line { end: open.text.len(), number: self.text.line_number() });
            if finished.is_some() {
                return finished.map(Ok);
            }
        }
        self.failure.take().map(Err)
    }
}

/// Whether a text that ends with `last_line` and one that starts with `next_line` give the same tokens
/// apart as together.
fn can_cut(settings: TextSettings, last_line: &str, next_line: &str) -> bool {
    // There a line break is a token only between two lines.
    if settings.alphabet == Some(Alphabet::Jayrnn) {
        return false;
    }
    if !settings.tokenize || next_line.trim().is_empty() {
        return true;
    }
    // Within a paragraph, a sentence must end here. A letter settles that without looking further ahead.
    let Some(letter) = next_line.trim_start().chars().next().filter(|first| first.is_uppercase()) else {
        return false;
    };
    let last_word = last_line.split_whitespace().next_back().unwrap_or_default();
    let join = format!("{last_word} {letter}");
    join.split_sentence_bound_indices().any(|(start, _)| start == last_word.len() + 1)
}
