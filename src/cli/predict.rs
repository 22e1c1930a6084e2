//! `frbm predict`.

use std::path::Path;

use serde_json::json;

use super::{Global, Out, scoring::Mixed, unknown_note::UnknownNote};
use crate::{Result, Scorer};

#[derive(clap::Args)]
pub struct Predict {
    #[command(flatten)]
    model: Mixed,
    /// The start of a sentence [default: each line of standard input]
    context: Vec<String>,
    /// How many words to print
    #[arg(short = 'k', long, alias = "top-k", value_name = "K", default_value_t = 10)]
    top: usize,
    /// Print JSON for each context
    #[arg(long)]
    json: bool,
}

impl Predict {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let mut scorer = self.model.load(global, |_| Ok(()))?;
        let mut unknown_note = UnknownNote::watch(&mut scorer, "the context");
        if self.context.is_empty() || self.context == ["-"] {
            global.open(Path::new("-"))?.for_batches(|_, contexts| {
                for context in contexts {
                    self.answer(&scorer, context, out)?;
                    unknown_note.on_the_way(&scorer);
                }
                // The sender may be waiting for these answers.
                out.flush()
            })?;
        } else {
            self.answer(&scorer, &self.context.join(" "), out)?;
            out.flush()?;
        }
        unknown_note.at_the_end(&scorer);
        Ok(())
    }

    fn answer(&self, scorer: &Scorer, context: &str, out: &mut Out) -> Result<()> {
        let predictions = scorer.predict(context, self.top)?;
        if self.json {
            return out.json(&json!({ "context": context, "predictions": predictions }));
        }
        let has_words = scorer.model().shape().kind.has_embeddings();
        out.line("word\tprobability\tlog10")?;
        for next in predictions {
            // A character is quoted, so that a space or a line break shows.
            let word = if has_words { next.word } else { format!("{:?}", next.word) };
            out.line(format_args!("{word}\t{:.8}\t{:.6}", next.probability, next.log10))?;
        }
        Ok(())
    }
}
