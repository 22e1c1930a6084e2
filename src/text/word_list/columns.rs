//! A list with a word on each line, and perhaps numbers beside it.
//!
//! 1. Undo what a spreadsheet adds when it saves a file.
//! 2. Cut the lines with each [`Splitter`] in turn, and find the column that has the words.
//! 3. Take the table that fits the most lines. If none fits most of them, each whole line is a word.
//! 4. Refuse the first line that does not fit.

use std::cmp::Reverse;

use super::{Listed, cells::Splitter};
use crate::{Error, Result, error::excerpt, text::is_number};

/// The columns in which the word is looked for. An id and a count may come before it.
const WORD_COLUMNS: usize = 3;

/// The word of each of `lines`, which are those of the file `name`.
pub(super) fn words(mut lines: Vec<Listed>, name: &str) -> Result<Vec<Listed>> {
    // Excel's note of the separator.
    if lines.first().is_some_and(|line| matches!(&*line.word, "sep=," | "sep=;")) {
        lines.remove(0);
    }
    remove_spreadsheet_quotes(&mut lines);

    let tables = Splitter::all().into_iter().filter_map(|splitter| words_in_table(&lines, splitter));
    let best = tables.min_by_key(|words| words.iter().filter(|word| word.is_none()).count());
    let expected = if best.is_some() { "a word and a number" } else { "one word" };
    let whole_line = |line: &Listed| is_one_word(&line.word).then(|| line.word.clone());
    let words = best.unwrap_or_else(|| lines.iter().map(whole_line).collect());

    let listed = |(word, Listed { word: content, line }): (Option<String>, Listed)| match word {
        Some(word) => Ok(Listed { word, line }),
        None => Err(Error::Content {
            file: name.to_string(),
            line,
            cause: format!("expected {expected} a line, but found {}", excerpt(&content)).into(),
        }),
    };
    words.into_iter().zip(lines).map(listed).collect()
}

/// Each line's word, if `splitter` makes a table of most of the lines. A line that does not fit gets `None`,
/// and a heading or a comment gets an empty word.
fn words_in_table(lines: &[Listed], mut splitter: Splitter) -> Option<Vec<Option<String>>> {
    let mut rows: Vec<Vec<String>> = lines.iter().map(|line| splitter.cells(&line.word)).collect();
    let allows_notes = matches!(splitter, Splitter::Csv(..));
    if let Some(first) = rows.first_mut().filter(|row| is_heading(row)) {
        first.clear();
    }
    let words_in = |column| rows.iter().filter_map(move |row| word_in(row, column, allows_notes));
    // The first column with the most cells that are not numbers.
    let non_numbers_in = |column| words_in(column).filter(|word| !is_amount(word)).count();
    let column = (0..WORD_COLUMNS).min_by_key(|&column| Reverse(non_numbers_in(column)))?;

    let filled_rows = rows.iter().filter(|row| !row.is_empty()).count();
    let fits_most_rows = 2 * words_in(column).count() > filled_rows;
    let word_of = |row: &Vec<String>| {
        if row.is_empty() {
            return Some(String::new());
        }
        word_in(row, column, allows_notes).map(String::from)
    };
    fits_most_rows.then(|| rows.iter().map(word_of).collect())
}

/// The word in `column`, if the other cells of `row` are numbers. With `allows_notes`, any cells may follow
/// the word as long as the row has a number, as in `cat,noun,4`.
fn word_in(row: &[String], column: usize, allows_notes: bool) -> Option<&str> {
    let word = row.get(column).filter(|word| row.len() > 1 && is_one_word(word))?;
    let after = &row[column + 1..];
    let has_number = column > 0 || after.iter().any(|cell| is_amount(cell));
    let fits_after =
        (allows_notes && has_number) || after.iter().all(|cell| cell.is_empty() || is_amount(cell));
    let fits_before = row[..column].iter().all(|cell| is_amount(cell));
    (fits_before && fits_after).then_some(word.as_str())
}

fn is_one_word(word: &str) -> bool {
    !word.trim().contains(char::is_whitespace)
}

/// Whether `cell` is a number, in which a comma may mark decimals or thousands.
fn is_amount(cell: &str) -> bool {
    is_number(&cell.trim_matches([' ', '"']).replace(',', ""))
}

/// Whether `row` names several columns, as `word,count` does.
fn is_heading(row: &[String]) -> bool {
    let names = row.iter().filter(|cell| !cell.is_empty()).count();
    names > 1 && !row.iter().any(|cell| is_amount(cell))
}

/// What is inside `line`, if it is one quoted cell. There a quote is doubled.
fn unquoted(line: &str) -> Option<String> {
    let inner = line.strip_prefix('"')?.strip_suffix('"')?;
    (!inner.replace("\"\"", "").contains('"')).then(|| inner.replace("\"\"", "\""))
}

/// Takes off the quotes that a spreadsheet adds when it saves whole lines as one column. It quotes either
/// every cell or just those that need it. If the quotes follow neither pattern, they belong to the words and
/// stay.
fn remove_spreadsheet_quotes(lines: &mut [Listed]) {
    let needs_quotes =
        |line: &Listed| unquoted(&line.word).is_some_and(|cell| cell.contains([',', ';', '"']));
    let are_all_quoted = lines.iter().all(|line| unquoted(&line.word).is_some());
    if are_all_quoted || lines.iter().filter(|line| line.word.contains('"')).all(needs_quotes) {
        for line in lines {
            if let Some(cell) = unquoted(&line.word) {
                line.word = cell;
            }
        }
    }
}
