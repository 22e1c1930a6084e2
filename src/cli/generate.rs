//! `frbm generate`.

use std::{ops::ControlFlow, path::PathBuf};

use super::{Global, Out, unknown_note::UnknownNote};
use crate::{Generation, Model, Result, Scorer, error::require_support};

#[derive(clap::Args)]
pub struct Generate {
    /// The model file
    model: PathBuf,
    #[command(flatten)]
    generation: Generation,
    /// With --greedy and a character model, print each step's input window and predicted window
    #[arg(long, requires = "greedy")]
    trace: bool,
}

impl Generate {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let mut scorer = Scorer::try_with_isa(Model::load(&self.model)?, global.isa)?;
        let mut unknown_note = UnknownNote::watch(&mut scorer, "the prompt");
        let has_words = scorer.model().shape().kind.has_embeddings();
        require_support!(
            !(self.trace && has_words),
            "--trace shows a character model's windows, and this is a word model"
        );
        let mut written = Ok(());
        let text = scorer.generate_observed(&self.generation, |step| {
            if let Some(step) = step.filter(|_| self.trace) {
                written = out.line(format_args!("{:?} -> {:?}", step.input, step.predicted));
            }
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        unknown_note.at_the_end(&scorer);
        written?;
        out.line(text?)
    }
}
