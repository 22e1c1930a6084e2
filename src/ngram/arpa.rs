//! Reads the ARPA format, as KenLM, SRILM and IRSTLM write it.
//!
//! A file has a `\data\` line, a line `ngram N=COUNT` for each order, a section `\N-grams:` for each order,
//! and an `\end\` line. A section's lines each hold a log10 probability, N words and perhaps a log10
//! back-off.

use std::fmt::Display;

use super::{IMPOSSIBLE, Ngram, Weights, builder::Builder};
use crate::{Error, Message, Result, Text, error::excerpt, limits};

/// The toolkits allow every other kind of space inside a word.
const SEPARATORS: [char; 2] = [' ', '\t'];
const LAST_LINE: &str = "\\end\\";
/// IRSTLM's rounding can leave a log probability this far above zero.
const ROUNDING_ALLOWANCE: f32 = 1e-3;
/// No real model has a log10 this large.
const LARGEST_LOGARITHM: f32 = 100.0;

impl Ngram {
    /// Reads an ARPA file. Its words are taken as they are, except that accents are composed.
    pub fn read_arpa(text: Text) -> Result<Self> {
        let mut lines = Lines { text, line: String::new() };
        skip_preamble(&mut lines)?;
        let counts = read_counts(&mut lines)?;
        let mut builder = Builder::new(lines.text.name(), counts.len());
        let read = read_sections(&mut lines, &counts, &mut builder);
        // The builder holds back a batch of n-grams. A fault among those is on an earlier line than any that
        // stopped the reading, so it is reported first.
        builder.flush()?;
        read?;
        // A compressed file's checksum is checked only once all of it has been read.
        while lines.read()? {}
        builder.finish()
    }
}

/// A text, with its current line.
struct Lines {
    text: Text,
    line: String,
}

impl Lines {
    /// False at the end of the text.
    fn read(&mut self) -> Result<bool> {
        self.text.read_line(&mut self.line)
    }

    /// Moves to the next line that is not blank. False if that line ends the section.
    fn next_in_section(&mut self) -> Result<bool> {
        while self.read()? {
            if let Some(first) = self.line.bytes().find(|&byte| !is_separator(byte)) {
                return Ok(first != b'\\');
            }
        }
        Err(self.error(format!("is truncated: it has no `{LAST_LINE}` line")))
    }

    fn trimmed(&self) -> &str {
        self.line.trim_matches(SEPARATORS)
    }

    fn error(&self, cause: impl Into<Message>) -> Error {
        self.text.error(cause)
    }

    fn expected(&self, what: impl Display) -> Error {
        self.error(format!("expected {what}, but found {}", excerpt(self.trimmed())))
    }
}

/// Toolkits put a blank line or comments first.
fn skip_preamble(lines: &mut Lines) -> Result<()> {
    while lines.read()? {
        match lines.line.trim() {
            "\\data\\" => return Ok(()),
            "iARPA" => {
                return Err(
                    lines.error("is IRSTLM's intermediate format; convert it with `compile-lm --text=yes`")
                );
            }
            _ => {}
        }
    }
    Err(Error::content(lines.text.name(), "is not an ARPA file: it has no `\\data\\` line"))
}

/// The n-grams that the header announces for each order.
fn read_counts(lines: &mut Lines) -> Result<Vec<u64>> {
    let mut counts = Vec::new();
    while lines.next_in_section()? {
        let order = counts.len() + 1;
        let count = parse_count(lines.trimmed(), order);
        counts.push(count.ok_or_else(|| lines.expected(format!("`ngram {order}=COUNT`")))?);
        if order > limits::NGRAM_ORDER {
            return Err(lines.error(format!("the order is above the limit of {}", limits::NGRAM_ORDER)));
        }
    }
    if counts.is_empty() {
        return Err(lines.error("expected `ngram 1=COUNT` after `\\data\\`"));
    }
    Ok(counts)
}

/// The count in the line `ngram ORDER=COUNT`, if it is that line.
fn parse_count(line: &str, order: usize) -> Option<u64> {
    let (written_order, count) = line.strip_prefix("ngram")?.split_once('=')?;
    if written_order.trim().parse() != Ok(order) {
        return None;
    }
    count.trim().parse().ok()
}

/// Reads from the first section's heading to the last line.
fn read_sections(lines: &mut Lines, counts: &[u64], builder: &mut Builder) -> Result<()> {
    for (order, &announced) in (1..).zip(counts) {
        let heading = format!("\\{order}-grams:");
        if lines.trimmed() != heading {
            return Err(lines.expected(format!("`{heading}`")));
        }
        builder.start_next_order(announced)?;
        let mut words = vec![0; order];
        let mut seen = 0;
        while lines.next_in_section()? {
            let weights = read_entry(lines, builder, &mut words)?;
            builder.add(&words, weights, lines.text.line_number())?;
            seen += 1;
        }
        if seen != announced {
            return Err(
                lines.error(format!("the header announces {announced} {order}-grams, but {seen} precede"))
            );
        }
        // Sections announced as empty may be left out.
        if lines.trimmed() == LAST_LINE && counts[order..].iter().all(|&count| count == 0) {
            return Ok(());
        }
    }
    Err(lines.expected(format!("`{LAST_LINE}`")))
}

/// Parses the current line as an n-gram, whose ids go to `words`.
fn read_entry(lines: &Lines, builder: &mut Builder, words: &mut [u32]) -> Result<Weights> {
    let order = words.len();
    let malformed = || lines.expected(format!("a log10 probability, {order} word(s) and perhaps a back-off"));
    let mut fields = Fields(&lines.line);

    let log10 = fields.next().and_then(logarithm).ok_or_else(malformed)?;
    if log10 > ROUNDING_ALLOWANCE {
        return Err(lines.error(format!("the log10 probability {log10} is above zero")));
    }
    for id in words {
        let word = fields.next().ok_or_else(malformed)?;
        let unlisted = || lines.error(format!("the word {} is not among the 1-grams", excerpt(word)));
        *id = builder.id(word)?.ok_or_else(unlisted)?;
    }
    let backoff = fields.next().map_or(Some(0.0), logarithm).ok_or_else(malformed)?;
    if fields.next().is_some() {
        return Err(malformed());
    }
    Ok(Weights { log10: log10.min(0.0), backoff })
}

/// Parses a log10. `-inf` becomes [`IMPOSSIBLE`], and a NaN or a huge value is refused.
fn logarithm(field: &str) -> Option<f32> {
    let value: f32 = field.parse().ok()?;
    (value < LARGEST_LOGARITHM).then_some(value.max(IMPOSSIBLE))
}

fn is_separator(byte: u8) -> bool {
    SEPARATORS.contains(&char::from(byte))
}

/// The fields of what is left of a line. It looks at bytes, where `str::split` would decode characters.
struct Fields<'a>(&'a str);

impl<'a> Iterator for Fields<'a> {
    type Item = &'a str;

    #[inline]
    fn next(&mut self) -> Option<&'a str> {
        let start = self.0.bytes().position(|byte| !is_separator(byte))?;
        let rest = &self.0[start..];
        let length = rest.bytes().position(is_separator).unwrap_or(rest.len());
        self.0 = &rest[length..];
        Some(&rest[..length])
    }
}
