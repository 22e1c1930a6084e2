//! `frbm eval`.

use std::path::PathBuf;

use super::{
    Global, Out,
    scoring::{Cached, Scoring},
    summary,
    unknown_note::UnknownNote,
    waiting::Watch,
};
use crate::{Layout, Result};

#[derive(clap::Args)]
pub struct Eval {
    #[command(flatten)]
    model: Scoring,
    /// The text, or - for standard input
    text: PathBuf,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    cached: Cached,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Eval {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let text = global.open(&self.text)?.layout(self.layout);
        let mut scorer = self.model.load(global, self.cached)?;
        let mut unknown_note = UnknownNote::watch(&mut scorer, text.name());
        let evaluation = Watch::new(&scorer, &text).run(|| scorer.evaluate(text))?;
        unknown_note.at_the_end(&scorer);
        summary::print(out, &evaluation, self.json)
    }
}
