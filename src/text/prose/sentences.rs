//! Finding the sentences of a paragraph.
//!
//! 1. Unicode's rules give the [`boundaries`].
//! 2. Those after an abbreviation, and the like, are dropped.
//! 3. A sentence that spans several lines is cut at them if they do not look wrapped.
//!
//! The [first rules](Rules::First) stop after the first step.

use super::{
    CLOSING, OPENING, abbreviations::sentence_goes_on, boundaries, simplify, wrapping::split_unwrapped_lines,
};
use crate::text::{Rules, spaces};

/// Lines of prose that may have been hard-wrapped.
pub(in crate::text) struct Paragraph {
    rules: Rules,
    /// Each word is followed by one space, or by LF if it ends its line. Unicode's boundaries depend on the
    /// kind of space, which must not matter here.
    text: String,
    /// Whether `text` starts where a line does.
    starts_line: bool,
}

impl Paragraph {
    pub(in crate::text) fn new(rules: Rules) -> Self {
        Self { rules, text: String::new(), starts_line: true }
    }

    pub(in crate::text) fn bytes(&self) -> usize {
        self.text.len()
    }

    pub(in crate::text) fn push_line(&mut self, line: &str) {
        let line = if self.rules == Rules::First { line.into() } else { simplify(line) };
        spaces::for_each_word(&line, |word| {
            self.text.push_str(word);
            self.text.push(' ');
        });
        if self.text.pop().is_some() {
            self.text.push('\n');
        }
    }

    /// Whether a sentence ends between two lines, whatever comes before and after them.
    pub(in crate::text) fn surely_breaks(rules: Rules, line: &str, next_line: &str) -> bool {
        // Only if the next line starts with a capital is it certain that nothing further on can change the
        // answer.
        let Some(next_word) = next_line.split_whitespace().next() else { return false };
        if !next_word.starts_with(char::is_uppercase) {
            return false;
        }
        let mut join = Self::new(rules);
        join.push_line(line.split_whitespace().next_back().unwrap_or_default());
        let line_end = join.bytes();
        join.push_line(next_word);
        join.sentence_ends().contains(&line_end)
    }

    /// Removes all its sentences, and passes each to `visit`.
    pub(in crate::text) fn take_all(&mut self, visit: impl FnMut(&str)) {
        if !self.text.is_empty() {
            self.take(&self.sentence_ends(), visit);
        }
    }

    /// Removes the sentences that no further line can change, and passes each to `visit`.
    pub(in crate::text) fn take_finished(&mut self, visit: impl FnMut(&str)) {
        // That is all but two. The last may go on, and how it does may show that it is a part of the one
        // before.
        let ends = self.sentence_ends();
        self.take(&ends[..ends.len().saturating_sub(2)], visit);
    }

    /// Removes the first sentences, which end at `ends`, and passes each to `visit`.
    fn take(&mut self, ends: &[usize], mut visit: impl FnMut(&str)) {
        let mut start = 0;
        for &end in ends {
            let sentence = &self.text[start..end];
            if self.rules == Rules::First {
                visit(sentence);
            } else {
                split_unwrapped_lines(sentence, self.starts_line, &mut visit);
            }
            self.starts_line = sentence.ends_with('\n');
            start = end;
        }
        self.text.drain(..start);
    }

    fn sentence_ends(&self) -> Vec<usize> {
        let mut ends = boundaries::sentence_ends(&self.text);
        if self.rules != Rules::First {
            let mut start = 0;
            ends.retain(|&end| {
                let ending = self.text[start..end].trim_end();
                let next = &self.text[end..];
                start = end;
                next.is_empty() || !goes_on(ending, next)
            });
        }
        ends
    }
}

/// Whether a sentence goes on with `next`, though Unicode's rules end it with `ending`.
fn goes_on(ending: &str, next: &str) -> bool {
    if let Some(before) = ending.strip_suffix('.') {
        return sentence_goes_on(before, next.trim_start_matches(OPENING));
    }
    // As in `"Why?" she asked` and `Oh! dear`.
    let last_word = || ending.rsplit([' ', '\n']).next().unwrap_or_default();
    next.starts_with(char::is_lowercase)
        && (ending.ends_with(CLOSING) || last_word().contains(char::is_uppercase))
}
