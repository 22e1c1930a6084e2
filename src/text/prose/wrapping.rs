//! Telling hard-wrapped lines from lines that are each a sentence, as a transcript's are.

use super::{CLOSING, abbreviations::sentence_goes_on};
use crate::text::Rules;

/// The columns at which people wrap text.
const WRAP_WIDTHS: std::ops::RangeInclusive<usize> = 40..=132;
/// Lines that run on for longer than this without the end of a sentence are not one sentence.
const LONGEST_SENTENCE_BYTES: usize = 4096;
/// Nor are those that run on for longer than this without so much as a comma.
const LONGEST_CLAUSE_BYTES: usize = 400;
/// [Open lines](OpenLines) beyond this length end their paragraph.
const LONGEST_OPEN_BYTES: usize = 4 * LONGEST_SENTENCE_BYTES;
const TERMINATORS: [char; 8] = ['.', '!', '?', '。', '！', '？', '।', '؟'];
const PAUSES: [char; 8] = [',', ';', ':', '…', '，', '、', '；', '،'];

/// Measures the *open* lines: the latest ones, in which no sentence has ended. A transcript without
/// punctuation is all open lines, and would otherwise be held in memory as one paragraph.
#[derive(Default)]
pub(in crate::text) struct OpenLines {
    bytes: usize,
}

impl OpenLines {
    /// Takes the next line. Returns true if the open lines are now too long to be prose, so that the
    /// paragraph ends with this one.
    pub(in crate::text) fn push(&mut self, line: &str, rules: Rules) -> bool {
        if rules == Rules::First || line.trim_start().is_empty() || may_end_sentence(line) {
            self.bytes = 0;
            return false;
        }
        self.bytes += line.len();
        let is_too_long = self.bytes > LONGEST_OPEN_BYTES;
        if is_too_long {
            self.bytes = 0;
        }
        is_too_long
    }

    pub(in crate::text) fn is_empty(&self) -> bool {
        self.bytes == 0
    }
}

/// Whether `line` has a terminator that no lower-case letter or digit follows.
fn may_end_sentence(line: &str) -> bool {
    let continues = |character: char| character.is_lowercase() || character.is_numeric();
    line.split(TERMINATORS).skip(1).any(|after| !after.trim_start().starts_with(continues))
}

/// Passes on `sentence` whole if its lines were wrapped, and otherwise each of its lines as a sentence.
/// `starts_line` says whether it begins at the start of a line.
pub(super) fn split_unwrapped_lines(sentence: &str, starts_line: bool, visit: &mut impl FnMut(&str)) {
    if !sentence.trim_end().contains('\n') {
        return visit(sentence);
    }
    // Without capitals Unicode's rules end no sentence at a full stop, but one that ends a line is clear.
    let has_capitals = sentence.contains(char::is_uppercase);
    let mut start = 0;
    let mut end = 0;
    for line in sentence.split_inclusive('\n') {
        end += line.len();
        if end < sentence.len() && (has_capitals || !ends_with_full_stop(line)) {
            continue;
        }
        let lines = &sentence[start..end];
        if were_wrapped(lines, starts_line || start > 0) {
            visit(lines);
        } else {
            lines.lines().for_each(&mut *visit);
        }
        start = end;
    }
}

fn ends_with_full_stop(line: &str) -> bool {
    without_closing(line).strip_suffix('.').is_some_and(|before| !sentence_goes_on(before, ""))
}

/// Whether `lines` look like one sentence that was wrapped.
///
/// Lines that are too wide, or that go on for too long, do not. Lines that are evenly wide, at a usual width,
/// need one more sign of prose. Any others need two.
fn were_wrapped(lines: &str, starts_line: bool) -> bool {
    // The last line may have any length, so only those before it are measured.
    let Some((full_lines, _)) = lines.trim_end().rsplit_once('\n') else { return true };
    let widths: Vec<usize> = full_lines.lines().map(|line| line.chars().count()).collect();
    let widest = widths.iter().copied().max().unwrap_or(0);
    let has_pause = full_lines.contains(is_punctuation);
    let most_bytes = if has_pause { LONGEST_SENTENCE_BYTES } else { LONGEST_CLAUSE_BYTES };
    if widest > *WRAP_WIDTHS.end() || full_lines.len() > most_bytes {
        return false;
    }

    let is_cased = lines.contains(char::is_uppercase) && lines.contains(char::is_lowercase);
    let runs_on = lines.lines().skip(1).any(|line| line.starts_with(char::is_lowercase));
    let is_punctuated = !starts_line || without_closing(lines).ends_with(is_punctuation);
    // A sentence that starts within a line has only a part of that line.
    let whole_widths = widths.iter().skip(usize::from(!starts_line));
    // Wrapping leaves no line under two thirds of the widest.
    let is_even = whole_widths.min().is_some_and(|narrowest| 3 * narrowest >= 2 * widest);
    if is_even && WRAP_WIDTHS.contains(&widest) {
        return is_punctuated || has_pause || (is_cased && runs_on);
    }
    // Verse and narrow columns show themselves only by how they are written.
    let is_uncased_script = !lines.contains(char::is_uppercase) && !lines.contains(char::is_lowercase);
    let reads_as_prose = is_uncased_script || (is_cased && (runs_on || has_pause));
    is_punctuated && (widths.len() == 1 || reads_as_prose)
}

fn is_punctuation(character: char) -> bool {
    TERMINATORS.contains(&character) || PAUSES.contains(&character)
}

fn without_closing(text: &str) -> &str {
    text.trim_end_matches(|character: char| character.is_whitespace() || CLOSING.contains(&character))
}
