//! A list with a word on each line, and perhaps numbers beside it.

use std::borrow::Cow;

use super::Listed;
use crate::{Error, Result, error::excerpt};

const BLANKS: [char; 2] = [' ', '\t'];

/// How each line holds its word.
#[derive(Clone, Copy)]
enum Columns {
    /// `cat: 4`, which is Marian's.
    Yaml,
    /// `cat 4`: Kaldi's id, fairseq's count or SentencePiece's score.
    WordThenNumber,
    /// `4 cat`, as `uniq -c` writes it.
    NumberThenWord,
    /// `cat,4`, with this separator and any further cells.
    WordCellFirst(char),
    /// `4,cat`, likewise.
    NumberCellFirst(char),
}

/// In the order in which they are tried, since a line of one may also be a line of a later one.
const COLUMNS: [Columns; 9] = [
    Columns::Yaml,
    Columns::WordCellFirst(';'),
    Columns::WordCellFirst(','),
    Columns::WordCellFirst('\t'),
    Columns::WordThenNumber,
    Columns::NumberThenWord,
    Columns::NumberCellFirst(';'),
    Columns::NumberCellFirst(','),
    Columns::NumberCellFirst('\t'),
];

/// The word of each of `lines`, which are those of the file `name`.
pub(super) fn words(mut lines: Vec<Listed>, name: &str) -> Result<Vec<Listed>> {
    let headings = lines.iter().take(2).take_while(|line| is_heading(&line.word)).count();
    lines.drain(..headings);
    remove_spreadsheet_quotes(&mut lines);

    let fitting =
        |columns: Columns| lines.iter().filter(|line| columns.word_in(&line.word).is_some()).count();
    // Of equals, `max_by_key` takes the last.
    let counts = COLUMNS.into_iter().rev().map(|columns| (columns, fitting(columns)));
    let best = counts.max_by_key(|&(_, count)| count);
    let columns = best.filter(|&(_, count)| 2 * count > lines.len()).map(|(columns, _)| columns);

    let word_of = |Listed { word: content, line }: &Listed| {
        let word = match columns {
            Some(columns) => columns.word_in(content),
            None => one_word(content.into()),
        };
        let expected = if columns.is_some() { "a word and a number" } else { "one word" };
        let word = word.ok_or_else(|| Error::Content {
            file: name.to_string(),
            line: *line,
            cause: format!("expected {expected} a line, but found {}", excerpt(content)),
        })?;
        Ok(Listed { word: word.into_owned(), line: *line })
    };
    lines.iter().map(word_of).collect()
}

impl Columns {
    fn word_in(self, line: &str) -> Option<Cow<'_, str>> {
        let (word, number): (Cow<'_, str>, Cow<'_, str>) = match self {
            Self::Yaml => {
                let (key, number) = line.rsplit_once(": ")?;
                (yaml_string(key)?, number.into())
            }
            Self::WordThenNumber => {
                let line = line.strip_suffix(" #fairseq:overwrite").unwrap_or(line);
                line.rsplit_once(BLANKS).map(|(word, number)| (word.into(), number.into()))?
            }
            Self::NumberThenWord => {
                line.trim().split_once(BLANKS).map(|(number, word)| (word.into(), number.into()))?
            }
            // An empty row of a spreadsheet.
            Self::WordCellFirst(separator) | Self::NumberCellFirst(separator)
                if line.chars().all(|character| character == separator) =>
            {
                return Some("".into());
            }
            Self::WordCellFirst(separator) => first_two_cells(line, separator)?,
            Self::NumberCellFirst(separator) => {
                first_two_cells(line, separator).map(|(number, word)| (word, number))?
            }
        };
        one_word(word).filter(|_| is_number(&number))
    }
}

fn one_word(word: Cow<'_, str>) -> Option<Cow<'_, str>> {
    (!word.trim().contains(char::is_whitespace)).then_some(word)
}

fn is_number(text: &str) -> bool {
    // A comma may mark decimals or thousands. Rust would also take the words "inf" and "nan".
    text.contains(|character: char| character.is_ascii_digit())
        && text.trim().replace(',', "").parse::<f64>().is_ok()
}

/// Whether `line` names columns, as `word,count` does, or is Excel's note of the separator.
fn is_heading(line: &str) -> bool {
    let names: Vec<&str> = line.split([' ', '\t', ',', ';']).map(|name| name.trim_matches('"')).collect();
    let has = |wanted: &[&str]| names.iter().any(|name| wanted.contains(&name.to_lowercase().as_str()));
    let names_columns = has(&["word", "words", "token", "term", "piece"])
        && has(&["count", "freq", "frequency", "id", "index", "rank", "score", "n"]);
    names_columns || matches!(line, "sep=," | "sep=;")
}

fn yaml_string(key: &str) -> Option<Cow<'_, str>> {
    match key.strip_prefix('\'').and_then(|key| key.strip_suffix('\'')) {
        Some(inner) => Some(inner.replace("''", "'").into()),
        None if key.starts_with('"') => serde_json::from_str::<String>(key).ok().map(Cow::Owned),
        None => Some(key.into()),
    }
}

fn first_two_cells(line: &str, separator: char) -> Option<(Cow<'_, str>, Cow<'_, str>)> {
    let (first, rest) = first_cell(line, separator);
    Some((first, first_cell(rest?.trim_start_matches(' '), separator).0))
}

/// Also gives what follows its separator. A quote that is not closed is a part of the cell, as SentencePiece
/// writes it, which a CSV parser would not allow.
fn first_cell(line: &str, separator: char) -> (Cow<'_, str>, Option<&str>) {
    let (cell, rest) = match quoted_length(line).map(|length| line.split_at(length)) {
        Some((cell, rest)) if rest.is_empty() || rest.starts_with(separator) => (unquoted(cell), rest),
        _ => {
            let (cell, rest) = line.split_at(line.find(separator).unwrap_or(line.len()));
            (cell.into(), rest)
        }
    };
    (cell, rest.strip_prefix(separator))
}

/// The length of the quoted cell that `line` starts with, if it does. Inside it a quote is doubled.
fn quoted_length(line: &str) -> Option<usize> {
    let mut rest = line.strip_prefix('"')?;
    loop {
        rest = rest.split_once('"')?.1;
        match rest.strip_prefix('"') {
            Some(after_pair) => rest = after_pair,
            None => return Some(line.len() - rest.len()),
        }
    }
}

fn unquoted(cell: &str) -> Cow<'_, str> {
    cell[1..cell.len() - 1].replace("\"\"", "\"").into()
}

/// Undoes the saving of whole lines as one column. A spreadsheet quotes every cell, or just those that need
/// it. Quotes that belong to words are not so neat.
fn remove_spreadsheet_quotes(lines: &mut [Listed]) {
    let is_quoted = |line: &Listed| quoted_length(&line.word) == Some(line.word.len());
    let needs_quotes = |line: &Listed| unquoted(&line.word).contains([',', ';', '"']);
    let mut with_quotes = lines.iter().filter(|line| line.word.contains('"'));
    if lines.iter().all(is_quoted) || with_quotes.all(|line| is_quoted(line) && needs_quotes(line)) {
        for line in lines.iter_mut().filter(|line| is_quoted(line)) {
            line.word = unquoted(&line.word).into_owned();
        }
    }
}
