//! Kaldi's lines, `utterance-id words…`, and how to tell them from other lists.
//!
//! Any line at all parses as Kaldi's. Rescoring some other list that way would give wrong scores and no
//! error, so unless the user has named the format, [`Guess`] refuses a list that is plainly something else.

use super::Entry;
use crate::{
    Message, Model,
    error::excerpt,
    message::{message, term},
    text::is_number,
};

/// The lines whose layout is checked. It is more than one because a heading may come first. It is few because
/// a real hypothesis may look like anything now and then.
const LINES_JUDGED: usize = 3;
/// Sentences without ids repeat a first word well within this many lines.
const IDS_COMPARED: usize = 100;
const FAIRSEQ: &str =
    "fairseq's output, whose hypotheses `grep ^H- | cut -f 1,3 | tr '\\t' ' '` turns into Kaldi's";
const SCORES: &str = "a list with a column of scores or ranks, which must be cut out";

pub(super) fn parse(line: &str) -> Entry<'_> {
    let (id, hypothesis) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Entry { hypothesis: hypothesis.into(), before: id, after: "" }
}

/// Checks the guess that a list is Kaldi's.
pub(super) struct Guess<'m> {
    model: &'m Model,
    has_records: bool,
    /// The ids of the first lines.
    ids: Vec<String>,
}

impl<'m> Guess<'m> {
    pub(super) fn new(model: &'m Model, has_records: bool) -> Self {
        Self { model, has_records, ids: Vec::new() }
    }

    /// Takes the list's next line, which is one of `batch`.
    pub(super) fn check(&mut self, line: &str, id: &str, batch: &[String]) -> Result<(), Message> {
        if let Some(resemblance) = self.resemblance(line, id, batch) {
            let line = excerpt(line);
            return Err(message!(
                "{line} is neither Moses's `id ||| hypothesis ||| features ||| total` nor Kaldi's \
                 `utterance-id words…`, but looks like {}; if it is Kaldi's after all, \
                 pass {}",
                resemblance,
                term("NbestFormat::Kaldi", "--format kaldi", "format=\"kaldi\"")
            ));
        }
        if self.ids.len() < IDS_COMPARED {
            self.ids.push(id.to_string());
        }
        Ok(())
    }

    /// What other kind of list the line looks like, if any.
    fn resemblance(&self, line: &str, id: &str, batch: &[String]) -> Option<Message> {
        // fairseq's log comes before its hypotheses, and may be long.
        if is_fairseq(line) {
            return Some(FAIRSEQ.into());
        }
        if self.ids.len() == IDS_COMPARED {
            return None;
        }
        // A first field of letters that is followed by a space may be a sentence's first word, and no id. It
        // is taken for one if it is in a JSON record, or if it is a known word that has begun a line before.
        let is_word = id.chars().all(char::is_alphabetic) && line[id.len()..].starts_with(' ');
        let is_known = self.model.shape.kind.has_embeddings() && self.model.knows(id);
        let is_repeat = is_known && self.ids.iter().any(|earlier| earlier == id);
        if is_word && (self.has_records || is_repeat) {
            let is_in_log = batch.iter().any(|line| is_fairseq(line));
            return Some(if is_in_log {
                FAIRSEQ.into()
            } else {
                message!(
                    "a hypothesis without an id, which {} takes",
                    term("Scorer::score", "`frbm score`", "Model.score")
                )
            });
        }
        // One hypothesis may start with a fraction, but not all.
        let mut second_words = batch.iter().filter_map(|line| line.split_whitespace().nth(1)).peekable();
        let has_scores =
            self.ids.is_empty() && second_words.peek().is_some() && second_words.all(is_fraction);
        if has_scores {
            return Some(SCORES.into());
        }
        if self.ids.len() < LINES_JUDGED { other_layout(line, id).map(Message::from) } else { None }
    }
}

fn is_fraction(word: &str) -> bool {
    is_number(word) && word.contains('.') && !word.ends_with('.')
}

/// Whether a line is from fairseq's output, where each starts with a tag such as `H-0` and then a tab.
fn is_fairseq(line: &str) -> bool {
    let number = line.strip_prefix(['S', 'T', 'H', 'D', 'P']).and_then(|rest| rest.strip_prefix('-'));
    number.and_then(|rest| rest.split_once('\t')).is_some_and(|(number, _)| number.parse::<u64>().is_ok())
}

/// The name of another tool's layout that the line has, if it has one.
fn other_layout(line: &str, id: &str) -> Option<&'static str> {
    let is_log_score = |word: &str| is_fraction(word) && word.starts_with('-');
    let words: Vec<&str> = line.split_whitespace().collect();
    let columns: Vec<&str> = line.split('\t').map(str::trim).collect();
    let last_word = words[words.len() - 1];

    let has_number_column = columns.len() > 2 && columns[1..].iter().any(|column| is_number(column));
    let has_score_column = columns[1..].iter().any(|column| is_fraction(column));
    let mut outer_words = words.iter().take(2).chain([&last_word]);
    let has_score = has_score_column || outer_words.any(|word| is_log_score(word));
    let has_times = words.len() >= 5 && is_number(words[1]) && is_fraction(words[2]) && is_fraction(words[3]);
    let ends_with_id = last_word.starts_with('(')
        && last_word.ends_with(')')
        && last_word.contains(['-', '_'])
        && last_word.contains(|character: char| character.is_ascii_digit());

    if id.starts_with(['{', '[']) {
        Some("JSON or a log")
    } else if id.starts_with("NBestList") {
        Some("SRILM's list, which has scores and no ids")
    } else if id.contains([',', ';', '"', '|']) || matches!(words.get(1), Some(&"|" | &"||")) {
        Some("a table with another separator")
    } else if has_times {
        Some("a CTM file, which has a word a line")
    } else if has_score || has_number_column {
        Some(SCORES)
    } else if ends_with_id {
        Some("a trn file, which has the id last")
    } else {
        None
    }
}
