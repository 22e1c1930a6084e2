//! `frbm fit-normalizer`.

use std::path::PathBuf;

use super::{Global, Out, summary};
use crate::{Existing, Model, Result, check_output};

#[derive(clap::Args)]
pub struct FitNormalizer {
    /// The model file
    model: PathBuf,
    /// The training text, or much text like it, or - for standard input
    text: PathBuf,
    /// The model file to write
    #[arg(short, long, value_name = "NEW")]
    output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    overwrite: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl FitNormalizer {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        check_output(&self.output, Existing::from_overwrite(self.overwrite), &[&self.model, &self.text])?;
        let text = global.open(&self.text)?;
        let mut model = Model::load(&self.model)?;
        let error = model.fit_normalizer(text, global.isa)?;
        model.save(&self.output)?;
        summary::print(out, &error, self.json)
    }
}
