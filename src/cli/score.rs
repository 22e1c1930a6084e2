//! `frbm score`.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use serde_json::json;

use super::{
    Global, Out, note,
    scoring::{Cached, Scoring},
    unknown_note::UnknownNote,
    waiting::Watch,
};
use crate::{Boundaries, Result, Scored};

#[derive(clap::Args)]
pub struct Score {
    #[command(flatten)]
    model: Scoring,
    /// The text, or - for standard input
    #[arg(default_value = "-")]
    text: PathBuf,
    #[command(flatten)]
    cached: Cached,
    /// Print JSON for each line: its tokens with their log10 probabilities, its OOVs and its perplexity
    #[arg(long)]
    json: bool,
    /// Lines do not start sentences: the words before them are taken to be average ones
    #[arg(long)]
    no_bos: bool,
    /// Lines do not end sentences: `</s>` is scored only where it is written
    #[arg(long)]
    no_eos: bool,
}

impl Score {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let text = global.open(&self.text)?;
        let mut scorer = self.model.load(global, self.cached)?;
        let mut unknown_note = UnknownNote::watch(&mut scorer, text.name());
        if !self.json && io::stdout().is_terminal() {
            note("log10 probability of each line:");
        }
        let mut stream = scorer.stream(Boundaries { bos: !self.no_bos, eos: !self.no_eos });
        let score_batch = |_, lines: &[String]| {
            if self.json {
                let mut json = JsonLines::default();
                stream.score_each(lines, |scored| out.with(|out| json.write(out, scored)))?;
            } else {
                for line in stream.totals(lines)? {
                    out.line(format_args!("{:.6}", line.log10))?;
                }
            }
            unknown_note.on_the_way(&scorer);
            out.flush()
        };
        Watch::new(&scorer, &text).run(|| text.for_batches(score_batch))?;
        unknown_note.at_the_end(&scorer);
        Ok(())
    }
}

/// Writes each line as a [`Sentence`] with its OOVs and perplexity, a token at a time, so that a long line is never held whole.
#[derive(Default)]
struct JsonLines {
    is_inside_line: bool,
    oovs: usize,
}

/// A [`TokenScore`] that borrows its word.
#[derive(serde::Serialize)]
struct JsonToken<'a> {
    word: &'a str,
    log10: f64,
    oov: bool,
}

impl JsonLines {
    fn write(&mut self, out: &mut dyn Write, scored: Scored<'_>) -> io::Result<()> {
        let is_first = !self.is_inside_line;
        self.is_inside_line = true;
        if is_first {
            out.write_all(br#"{"tokens":["#)?;
        }
        match scored {
            Scored::Token { word, log10, oov } => {
                if !is_first {
                    out.write_all(b",")?;
                }
                self.oovs += usize::from(oov);
                Ok(serde_json::to_writer(out, &JsonToken { word, log10, oov })?)
            }
            Scored::Line(line) => {
                let oovs = self.oovs;
                *self = Self::default();
                let log10 = json!(line.log10);
                let perplexity = json!(line.perplexity());
                writeln!(out, r#"],"log10":{log10},"oovs":{oovs},"perplexity":{perplexity}}}"#)
            }
        }
    }
}
