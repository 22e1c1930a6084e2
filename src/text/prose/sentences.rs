//! Finding the sentences of a paragraph.

use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

use super::{abbreviations::sentence_goes_on, is_in_word, simplify};
use crate::text::{Rules, spaces};

/// Lines that run on for longer than this without the end of a sentence are not one sentence.
const LONGEST_WRAPPED_SENTENCE_BYTES: usize = 4096;
/// What Unicode's splitter gets to see of each end of a long run of symbols.
const RUN_END_BYTES: usize = 64;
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
        let mut ends = unicode_sentence_ends(&self.text);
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
    let last_word = ending.rsplit([' ', '\n']).next().unwrap_or_default();
    let is_aside = ending.ends_with(CLOSING) || last_word.contains(char::is_uppercase);
    is_aside && next.starts_with(char::is_lowercase)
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

/// Where each sentence of `text` ends by Unicode's rules, to which a line break is here a space.
///
/// After a full stop the library looks ahead from each closing bracket anew, which takes quadratic time.
/// So it is not shown the middle of a long run of symbols.
fn unicode_sentence_ends(text: &str) -> Vec<usize> {
    let mut shown = String::with_capacity(text.len());
    // For each gap, its place in `shown` and the bytes that are left out up to its end.
    let mut gaps = Vec::new();
    let mut copied = 0;
    let mut run_start = 0;
    let run_ends = text.char_indices().filter(|&(_, character)| ends_run(character));
    for (at, character) in run_ends.chain([(text.len(), '.')]) {
        if at - run_start > 4 * RUN_END_BYTES {
            shown.push_str(&text[copied..text.floor_char_boundary(run_start + RUN_END_BYTES)]);
            copied = text.floor_char_boundary(at - RUN_END_BYTES);
            gaps.push((shown.len(), copied - shown.len()));
        }
        run_start = at + character.len_utf8();
    }
    shown.push_str(&text[copied..]);

    let in_text = |at: usize| {
        let gaps_before = &gaps[..gaps.partition_point(|&(place, _)| place < at)];
        at + gaps_before.last().map_or(0, |&(_, left_out)| left_out)
    };
    let unwrapped = shown.replace('\n', " ");
    unwrapped
        .split_sentence_bound_indices()
        .map(|(start, sentence)| in_text(start + sentence.len()))
        .collect()
}

/// Whether `character` is more than a symbol or an accent, as far as sentences go.
fn ends_run(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_alphanumeric() || matches!(character, '.' | '!' | '?');
    }
    // Two marks of half-width kana count as letters elsewhere.
    let is_accent = is_combining_mark(character) || matches!(character, '\u{ff9e}' | '\u{ff9f}');
    character.is_alphanumeric() && !is_accent
}
