//! Blocks of text, written as plain text or as Markdown. Names, subjects and messages come from the code
//! under test, so all text is escaped for each.

/// What Markdown, or GitHub on top of it, may take for markup or a mention.
const MARKUP: &str = r"\`*_[]<>|~&#$!@";

pub enum Block {
    /// The first row is the header.
    Table(Vec<Vec<String>>),
    /// A sentence, and the items that it introduces.
    Statement(String, Vec<String>),
    /// A label, and text to be shown as it is.
    Verbatim(&'static str, String),
}

impl Block {
    pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        let header = header.iter().map(ToString::to_string).collect();
        Self::Table([header].into_iter().chain(rows).collect())
    }

    pub fn sentence(text: String) -> Self {
        Self::Statement(text, Vec::new())
    }

    /// Its lines, for a terminal or a log.
    pub fn text(&self) -> Vec<String> {
        match self {
            Self::Table(rows) => aligned(rows).into_iter().chain([String::new()]).collect(),
            Self::Statement(text, items) => {
                let items = items.iter().map(|item| format!("    {}", printable(item)));
                [printable(text)].into_iter().chain(items).collect()
            }
            Self::Verbatim(label, text) => vec![format!("{label}: {}", printable(text))],
        }
    }

    /// Its lines, for a CI job's summary.
    pub fn markdown(&self) -> Vec<String> {
        match self {
            Self::Table(rows) => {
                let line = |cells: &Vec<String>| {
                    let cells: Vec<String> = cells.iter().map(|cell| escaped(cell)).collect();
                    format!("| {} |", cells.join(" | "))
                };
                let mut lines: Vec<String> = rows.iter().map(line).collect();
                lines.insert(1, line(&vec!["---".to_owned(); rows[0].len()]));
                lines
            }
            Self::Statement(text, items) => {
                let items = items.iter().map(|item| format!("- {}", escaped(item)));
                [escaped(text)].into_iter().chain(items).collect()
            }
            Self::Verbatim(label, text) => {
                // Indented, because no content can close that as it could a fence.
                let lines = text.lines().map(|line| format!("    {}", printable(line)));
                [format!("{label}:"), String::new()].into_iter().chain(lines).collect()
            }
        }
    }
}

fn aligned(rows: &[Vec<String>]) -> Vec<String> {
    let mut lines = vec![String::new(); rows.len()];
    for column in 0..rows[0].len() {
        let cells: Vec<String> = rows.iter().map(|row| printable(&row[column])).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            line.push_str(&format!("{cell:width$}  "));
        }
    }
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}

/// One line, with nothing that a terminal would act on or that XML forbids.
pub fn printable(text: &str) -> String {
    let mut line = String::new();
    for letter in text.chars() {
        if letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}') {
            line.extend(letter.escape_default());
        } else {
            line.push(letter);
        }
    }
    line
}

/// One line of Markdown that shows `text` as it is.
pub fn escaped(text: &str) -> String {
    let mut line = String::new();
    for letter in printable(text).chars() {
        if MARKUP.contains(letter) {
            line.push('\\');
        }
        line.push(letter);
    }
    line
}
