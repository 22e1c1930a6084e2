//! Finding the sentences of a paragraph.

use super::{abbreviations::sentence_goes_on, boundaries, is_in_word, simplify};
use crate::text::{Rules, spaces};

/// Lines that run on for longer than this without the end of a sentence are not one sentence.
const LONGEST_WRAPPED_SENTENCE_BYTES: usize = 4096;
const OPENING: [char; 6] = ['"', '\'', '(', '[', '«', '‹'];
const CLOSING: [char; 7] = ['"', '\'', ')', ']', '>', '»', '›'];

/// Lines of prose that may have been hard-wrapped.
pub(in crate::text) struct Paragraph {
    rules: Rules,
    /// Each word is followed by one space, or by LF if it ends its line. Unicode's boundaries depend on the
    /// kind of space, which must not matter here.
    text: String,
}

impl Paragraph {
    pub(in crate::text) fn new(rules: Rules) -> Self {
        Self { rules, text: String::new() }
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
        // A capital settles it without looking further ahead.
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

    /// The same for those that no further line can change.
    pub(in crate::text) fn take_finished(&mut self, visit: impl FnMut(&str)) {
        // The last may go on, and what it goes on with may show that it is a part of the one before.
        let ends = self.sentence_ends();
        self.take(&ends[..ends.len().saturating_sub(2)], visit);
    }

    fn take(&mut self, ends: &[usize], mut visit: impl FnMut(&str)) {
        let mut start = 0;
        for &end in ends {
            let sentence = &self.text[start..end];
            if self.rules == Rules::First {
                visit(sentence);
            } else {
                let starts_line = start == 0 || self.text[..start].ends_with('\n');
                split_unwrapped_lines(sentence, starts_line, &mut visit);
            }
            start = end;
        }
        self.text.drain(..start);
    }

    fn sentence_ends(&self) -> Vec<usize> {
        let mut ends = boundaries::sentence_ends(&self.text);
        if self.rules != Rules::First {
            let mut start = 0;
            ends.retain(|&end| {
                let ending = &self.text[std::mem::replace(&mut start, end)..end];
                end == self.text.len() || !goes_on(ending.trim_end(), &self.text[end..])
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

/// Passes on what seems one sentence, or its lines where those were not wrapped but are sentences themselves.
fn split_unwrapped_lines(sentence: &str, starts_line: bool, visit: &mut impl FnMut(&str)) {
    if !sentence.trim_end().contains('\n') {
        return visit(sentence);
    }
    let is_unpunctuated = starts_line && without_closing(sentence).ends_with(is_in_word);
    if is_unpunctuated || sentence.len() > LONGEST_WRAPPED_SENTENCE_BYTES {
        return sentence.lines().for_each(visit);
    }
    if sentence.contains(char::is_uppercase) {
        return visit(sentence);
    }
    // Without capitals Unicode's rules end no sentence at a full stop, but one that ends a line is clear.
    let mut start = 0;
    let mut end = 0;
    for line in sentence.split_inclusive('\n') {
        end += line.len();
        let before_full_stop = without_closing(line).strip_suffix('.');
        if end == sentence.len() || before_full_stop.is_some_and(|before| !sentence_goes_on(before, "")) {
            visit(&sentence[start..end]);
            start = end;
        }
    }
}

fn without_closing(text: &str) -> &str {
    text.trim_end_matches(|character: char| character.is_whitespace() || CLOSING.contains(&character))
}
