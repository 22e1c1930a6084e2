//! Which lines of a text occur more than once, and which of those are mere copies.
//!
//! A held-out line that is also in the training text would make validation look better than it is, so only
//! unique lines are held out. And a text that was pasted together from copies should train as one copy does.

use std::{hash::BuildHasher, ops::Range};

use rayon::prelude::*;

use super::TokenizedText;

/// A line of this many words, or characters, is hardly ever written twice by chance.
const LONG_LINE_WORDS: usize = 8;
const LONG_LINE_CHARACTERS: usize = 40;
/// A text is heavily repeated once this share of its tokens are in copies of long lines.
const HEAVY_SHARE: f64 = 0.2;
/// A text with fewer tokens in distinct lines is a toy, which is repeated in order to be learnt by heart.
const TOY_TOKENS: usize = 2000;

#[derive(Clone, Copy)]
struct Line {
    start: u32,
    end: u32,
    /// The lines that are equal to this one, with itself.
    occurrences: u32,
    /// Those of them that come before it.
    earlier: u32,
}

impl Line {
    fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The lines of a text, each with how often it occurs.
pub(crate) struct Repeats {
    lines: Vec<Line>,
    /// A line of more tokens than this is long.
    long_line: usize,
}

impl Repeats {
    pub(crate) fn find(text: &TokenizedText) -> Self {
        let mut lines = lines_of(text);

        // Sorting by hash brings equal lines together, in the order of the text.
        let hasher = foldhash::quality::FixedState::default();
        let hash = |(index, line): (usize, &Line)| (hasher.hash_one(&text.tokens[line.span()]), index);
        let mut by_hash: Vec<(u64, usize)> = lines.par_iter().enumerate().map(hash).collect();
        by_hash.par_sort_unstable();
        for equal in by_hash.chunk_by(|a, b| a.0 == b.0).filter(|equal| equal.len() > 1) {
            for (earlier, &(_, index)) in (0..).zip(equal) {
                lines[index].occurrences = equal.len() as u32;
                lines[index].earlier = earlier;
            }
        }
        let long_line = if text.settings.alphabet.is_some() { LONG_LINE_CHARACTERS } else { LONG_LINE_WORDS };
        Self { lines, long_line }
    }

    /// The lines that occur once.
    pub(crate) fn unique_lines(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.lines.iter().filter(|line| line.occurrences == 1).map(Line::span)
    }

    /// The lines that only copy others, if the text is heavily repeated. A few repeats, and repeats of
    /// short lines, are how language is, and tell what is likely.
    pub(crate) fn copies(&self) -> Vec<Range<usize>> {
        if self.tokens_in(|line| line.earlier == 0) < TOY_TOKENS {
            return Vec::new();
        }
        // If every line comes a multiple of n times, the whole text was written out n times, in any order.
        // Those are its editions, and all but the first are copies.
        let editions = self.lines.iter().map(|line| line.occurrences).fold(0, greatest_common_divisor);
        let in_first_edition = |line: &Line| line.earlier < line.occurrences / editions;
        let is_long = |line: &Line| line.span().len() > self.long_line;
        // Within the first edition, long passages count as copies only if there are a great many of them.
        let copied = self.tokens_in(|line| in_first_edition(line) && line.earlier > 0 && is_long(line));
        let is_heavy = copied as f64 >= HEAVY_SHARE * self.tokens_in(in_first_edition) as f64;

        let mut copies: Vec<Range<usize>> = Vec::new();
        for line in &self.lines {
            // A short line that follows a copy is part of the copied passage.
            let follows_copy = copies.last().is_some_and(|copy| copy.end == line.span().start);
            let is_passage = is_heavy && line.earlier > 0 && (is_long(line) || follows_copy);
            if is_passage || !in_first_edition(line) {
                copies.push(line.span());
            }
        }
        copies
    }

    fn tokens_in(&self, chosen: impl Fn(&Line) -> bool) -> usize {
        self.lines.iter().filter(|line| chosen(line)).map(|line| line.span().len()).sum()
    }
}

/// The lines of `text`, each taken to be unique so far. The last may lack its line end.
fn lines_of(text: &TokenizedText) -> Vec<Line> {
    let line_end = text.line_end();
    let ends_line = |&at: &usize| Some(text.tokens[at]) == line_end || at + 1 == text.tokens.len();
    let last_tokens = (0..text.tokens.len()).into_par_iter().filter(ends_line);
    let ends: Vec<u32> = last_tokens.map(|at| at as u32 + 1).collect();
    let line = |index: usize| {
        let start = if index == 0 { 0 } else { ends[index - 1] };
        Line { start, end: ends[index], occurrences: 1, earlier: 0 }
    };
    (0..ends.len()).into_par_iter().map(line).collect()
}

fn greatest_common_divisor(a: u32, b: u32) -> u32 {
    if a == 0 { b } else { greatest_common_divisor(b % a, a) }
}
