//! `frbm rescore`.

use std::path::PathBuf;

use super::{
    Global, Out,
    scoring::{Cached, Scoring},
    unknown_note::UnknownNote,
    waiting::Watch,
};
use crate::{NbestFormat, Result};

#[derive(clap::Args)]
pub struct Rescore {
    #[command(flatten)]
    model: Scoring,
    /// The n-best list, or - for standard input
    #[arg(default_value = "-")]
    list: PathBuf,
    /// The list's layout [default: moses if its first line has |||, else kaldi]
    #[arg(long)]
    format: Option<NbestFormat>,
}

impl Rescore {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let list = global.open(&self.list)?;
        let mut scorer = self.model.load(global, Cached::default())?;
        let mut unknown_note = UnknownNote::watch(&mut scorer, list.name());
        Watch::new(&scorer, &list).run(|| scorer.rescore(list, self.format, out.writer()))?;
        unknown_note.at_the_end(&scorer);
        Ok(())
    }
}
