//! `frbm export`.

use std::path::{Path, PathBuf};

use super::Out;
use crate::{Existing, Model, Result, check_output, write_atomically};

#[derive(clap::Args)]
pub struct Export {
    /// The model file
    model: PathBuf,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    overwrite: bool,
}

impl Export {
    pub fn run(self, out: &mut Out) -> Result<()> {
        let model = Model::load(&self.model)?;
        // A model without embeddings is refused before any file is touched.
        model.embeddings()?;
        let Some(path) = self.output.filter(|path| path != Path::new("-")) else {
            return out.with(|out| model.write_word2vec(out));
        };
        check_output(&path, Existing::from_overwrite(self.overwrite), &[&self.model])?;
        write_atomically(&path, |out| model.write_word2vec(out))
    }
}
