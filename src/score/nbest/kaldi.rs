//! Kaldi's lines, `utterance-id words…`, and the other lists that would pass for them.

use super::Entry;
use crate::error::excerpt;

/// A heading may come first, so more than one line is looked at. Later on, a number is just a word.
const LINES_JUDGED: usize = 3;

pub(super) fn parse(line: &str) -> Entry<'_> {
    let (id, hypothesis) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Entry { hypothesis: hypothesis.into(), before: id, after: "" }
}

/// Any line at all parses as Kaldi's, so this refuses one that is plainly something else. `position` counts
/// the list's entries from one.
pub(super) fn check_guess(
    line: &str,
    entry: &Entry<'_>,
    position: usize,
    is_record: bool,
) -> Result<(), String> {
    let id = entry.before;
    // fairseq's log comes before its hypotheses, and may be long.
    let resemblance = if is_fairseq(line) {
        Some("fairseq's output, whose hypotheses `grep ^H- | cut -f 1,3 | tr '\\t' ' '` turns into Kaldi's")
    } else if position > LINES_JUDGED {
        None
    } else if is_record && !id.contains(|character: char| character.is_ascii_digit()) {
        Some("a hypothesis without an id, which `frbm score` takes")
    } else {
        other_layout(line, id)
    };
    let Some(resemblance) = resemblance else { return Ok(()) };
    Err(format!(
        "{} is neither Moses's `id ||| hypothesis ||| features ||| total` nor Kaldi's `utterance-id words…`, \
         but looks like {resemblance}; if it is Kaldi's after all, pass --format kaldi",
        excerpt(line)
    ))
}

/// Each of its lines starts as `H-0` does, and goes on after a tab.
fn is_fairseq(line: &str) -> bool {
    let number = line.strip_prefix(['S', 'T', 'H', 'D', 'P']).and_then(|rest| rest.strip_prefix('-'));
    number.and_then(|rest| rest.split_once('\t')).is_some_and(|(number, _)| number.parse::<u64>().is_ok())
}

fn other_layout(line: &str, id: &str) -> Option<&'static str> {
    let is_number = |word: &str| word.contains(|c: char| c.is_ascii_digit()) && word.parse::<f64>().is_ok();
    let is_fraction = |word: &str| is_number(word) && word.contains('.') && !word.ends_with('.');
    let is_log_score = |word: &str| is_fraction(word) && word.starts_with('-');
    let words: Vec<&str> = line.split_whitespace().collect();
    let columns: Vec<&str> = line.split('\t').map(str::trim).collect();
    let last_word = words[words.len() - 1];

    let has_number_column = columns.len() > 2 && columns[1..].iter().any(|column| is_number(column));
    let has_score = columns.iter().any(|column| is_fraction(column))
        || words.iter().take(2).chain([&last_word]).any(|word| is_log_score(word));
    let has_times = words.len() >= 5 && is_number(words[1]) && is_fraction(words[2]) && is_fraction(words[3]);
    let ends_with_id = last_word.starts_with('(')
        && last_word.ends_with(')')
        && last_word.contains(['-', '_'])
        && last_word.contains(|character: char| character.is_ascii_digit());

    if id.starts_with(['{', '[']) {
        Some("JSON or a log")
    } else if id.contains([',', ';', '"']) || matches!(words.get(1), Some(&"|" | &"||")) {
        Some("a table with another separator")
    } else if has_times {
        Some("a CTM file, which has a word a line")
    } else if has_score || has_number_column {
        Some("a list with a column of scores or ranks, which must be cut out")
    } else if ends_with_id {
        Some("a trn file, which has the id last")
    } else {
        None
    }
}
