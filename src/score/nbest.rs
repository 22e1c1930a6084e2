//! Rescoring the n-best lists of Moses and Kaldi.

use std::{f64::consts::LN_10, io::Write};

use serde::Deserialize;

use super::{Boundaries, Scorer};
use crate::{Error, Result, Text, error::excerpt};

const SEPARATOR: &str = "|||";

/// The layout of an n-best list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum NbestFormat {
    /// `id ||| hypothesis ||| features ||| total`; gains the feature `FRBM0=`, a natural log probability.
    Moses,
    /// `utterance-id words…`; becomes `utterance-id cost`, the negated natural log probability.
    Kaldi,
}

/// A line of a list, cut where its score goes.
struct Entry<'a> {
    hypothesis: &'a str,
    before: &'a str,
    after: &'a str,
}

/// Alignments may follow it.
fn starts_with_total(fields: &str) -> bool {
    fields.split(SEPARATOR).next().is_some_and(|total| total.trim().parse::<f64>().is_ok())
}

impl NbestFormat {
    fn of(line: &str) -> Self {
        if line.contains(SEPARATOR) { Self::Moses } else { Self::Kaldi }
    }

    fn parse(self, line: &str) -> Result<Entry<'_>, String> {
        let line = line.trim();
        if self == Self::Kaldi {
            if Self::of(line) == Self::Moses {
                return Err(format!("expected Kaldi's `utterance-id words…`, but found `{SEPARATOR}`"));
            }
            let (id, hypothesis) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            return Ok(Entry { hypothesis, before: id, after: "" });
        }
        match line.splitn(4, SEPARATOR).collect::<Vec<_>>()[..] {
            [id, hypothesis, _, rest] if !id.is_empty() && starts_with_total(rest) => {
                let before = line[..line.len() - rest.len() - SEPARATOR.len()].trim_end();
                Ok(Entry { hypothesis, before, after: rest })
            }
            _ => Err(format!(
                "expected `id ||| hypothesis ||| features ||| total`, but found {}",
                excerpt(line)
            )),
        }
    }

    fn write(
        self,
        out: &mut dyn Write,
        Entry { before, after, .. }: &Entry<'_>,
        ln: f64,
    ) -> std::io::Result<()> {
        match self {
            Self::Moses => writeln!(out, "{before} FRBM0= {ln:.6} {SEPARATOR}{after}"),
            Self::Kaldi => writeln!(out, "{before} {:.6}", -ln),
        }
    }
}

impl Scorer {
    /// Writes an n-best list with each hypothesis's score, as its format has it. Without a format, the
    /// first line decides. Blank lines are dropped.
    pub fn rescore(&self, list: Text, mut format: Option<NbestFormat>, out: &mut dyn Write) -> Result<()> {
        let file = list.name().to_string();
        list.for_batches(|first, lines| {
            let mut lines = (first..).zip(lines).filter(|(_, line)| !line.trim().is_empty()).peekable();
            let Some((_, line)) = lines.peek() else { return Ok(()) };
            let format = *format.get_or_insert(NbestFormat::of(line));
            let error = |line, cause| Error::Content { file: file.clone(), line: Some(line), cause };
            let entries =
                lines.map(|(number, line)| format.parse(line).map_err(|cause| error(number, cause)));
            let entries: Vec<Entry<'_>> = entries.collect::<Result<_>>()?;

            // Spaces around a field belong to the layout, which matters to a character model.
            let hypotheses: Vec<&str> = entries.iter().map(|entry| entry.hypothesis.trim()).collect();
            let totals = self.independent_stream(Boundaries::SENTENCE).totals(&hypotheses)?;
            let mut scored = entries.iter().zip(totals);
            let written = scored.try_for_each(|(entry, total)| format.write(out, entry, total.log10 * LN_10));
            written.and_then(|()| out.flush()).map_err(Error::io("<output>"))
        })
    }
}
