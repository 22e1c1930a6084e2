//! Rescoring the n-best lists of Moses, Marian and Kaldi.

mod kaldi;
mod moses;

use std::{borrow::Cow, f64::consts::LN_10, io::Write};

use serde::Deserialize;

use super::{Boundaries, Scorer};
use crate::{Error, Message, Result, Text};

/// The layout of an n-best list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NbestFormat {
    /// `id ||| hypothesis ||| features ||| total`; gains the feature `FRBM0=`, a natural log probability.
    Moses,
    /// `utterance-id words…`; becomes `utterance-id cost`, the negated natural log probability.
    Kaldi,
}

/// A line of a list, cut where its score goes.
struct Entry<'a> {
    hypothesis: Cow<'a, str>,
    /// The text before the score. In Kaldi's format that is the utterance's id.
    before: &'a str,
    /// The text after the score.
    after: &'a str,
}

/// Reads the lines of one list.
struct Parser<'m> {
    format: Option<NbestFormat>,
    /// Set if the user gave no format. Any line parses as Kaldi's, so this checks that the lines really look
    /// like it.
    guess: Option<kaldi::Guess<'m>>,
    /// Whether the lines come from a field of JSON records.
    has_records: bool,
}

impl Parser<'_> {
    /// Parses the next line, which is one of `batch`.
    fn parse<'a>(&mut self, line: &'a str, batch: &[String]) -> Result<Entry<'a>, Message> {
        let line = line.trim();
        let apparent = if line.contains(moses::SEPARATOR) { NbestFormat::Moses } else { NbestFormat::Kaldi };
        if self.has_records && line.contains('\n') {
            return Err("a record must hold one line of the list, and this one has several".into());
        }
        if *self.format.get_or_insert(apparent) == NbestFormat::Moses {
            return Ok(moses::parse(line)?);
        }
        if apparent == NbestFormat::Moses {
            return Err(
                format!("expected Kaldi's `utterance-id words…`, but found `{}`", moses::SEPARATOR).into()
            );
        }
        let entry = kaldi::parse(line);
        if let Some(guess) = &mut self.guess {
            guess.check(line, entry.before, batch)?;
        }
        Ok(entry)
    }

    fn write(&self, out: &mut dyn Write, entry: &Entry<'_>, ln: f64) -> std::io::Result<()> {
        match self.format {
            Some(NbestFormat::Moses) => moses::write(out, entry, ln),
            _ => writeln!(out, "{} {:.6}", entry.before, -ln),
        }
    }
}

impl Scorer {
    /// Writes an n-best list with each hypothesis's score, as its format has it. Without a format, the
    /// first line decides. Blank lines are dropped.
    pub fn rescore(&self, list: Text, format: Option<NbestFormat>, out: &mut dyn Write) -> Result<()> {
        let file = list.name().to_string();
        let mut list = list.into_nbest_list();
        list.look_ahead()?;
        let has_records = list.has_records();
        let guess = format.is_none().then(|| kaldi::Guess::new(&self.model, has_records));
        let mut parser = Parser { format, guess, has_records };
        list.for_batches(|first, batch| {
            let lines = (first..).zip(batch).filter(|(_, line)| !line.trim().is_empty());
            let error = |line, cause| Error::at_line(&file, line, cause);
            let entries =
                lines.map(|(number, line)| parser.parse(line, batch).map_err(|cause| error(number, cause)));
            let entries: Vec<Entry<'_>> = entries.collect::<Result<_>>()?;

            // Spaces around a field belong to the layout, which matters to a character model.
            let hypotheses: Vec<&str> = entries.iter().map(|entry| entry.hypothesis.trim()).collect();
            let totals = self.independent_stream(Boundaries::SENTENCE).totals(&hypotheses)?;
            for (entry, total) in entries.iter().zip(totals) {
                parser.write(out, entry, total.log10 * LN_10).map_err(Error::io("<output>"))?;
            }
            out.flush().map_err(Error::io("<output>"))
        })
    }
}
