//! `frbm features`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{Global, Out};
use crate::{
    Error, Existing, Layout, Model, Result, Scorer, check_output, output::place_of, write_atomically,
};

#[derive(clap::Args)]
pub struct Features {
    /// The model file
    model: PathBuf,
    /// The text, or - for standard input
    text: PathBuf,
    #[command(flatten)]
    layout: Layout,
    /// The .npy file for the hidden probabilities: a row for each token, with each `</s>`
    #[arg(short, long, value_name = "FILE", required_unless_present = "free_energies")]
    output: Option<PathBuf>,
    /// The .npy file for each token's free energy
    #[arg(long, value_name = "FILE")]
    free_energies: Option<PathBuf>,
    /// Replace the files if they exist
    #[arg(long)]
    overwrite: bool,
}

impl Features {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let outputs = [&self.output, &self.free_energies];
        for output in outputs.into_iter().flatten().filter(|&path| path != "-") {
            check_output(output, Existing::from_overwrite(self.overwrite), &[&self.model, &self.text])?;
        }
        if self.output.as_deref().map(place_of) == self.free_energies.as_deref().map(place_of) {
            return Err(Error::Invalid("--output and --free-energies name the same file".into()));
        }

        let text = global.open(&self.text)?.layout(self.layout);
        let scorer = Scorer::try_with_isa(Model::load(&self.model)?, global.isa)?;
        let features = scorer.features(text)?;
        let mut write = |path: &Path, content: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
            if path == "-" { out.with(content) } else { write_atomically(path, content) }
        };
        if let Some(path) = &self.output {
            write(path, &|out| features.write_hidden(out))?;
        }
        if let Some(path) = &self.free_energies {
            write(path, &|out| features.write_free_energies(out))?;
        }
        Ok(())
    }
}
