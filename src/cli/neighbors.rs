//! `frbm neighbors`.

use std::path::PathBuf;

use serde_json::json;

use super::Out;
use crate::{Model, Result};

#[derive(clap::Args)]
pub struct Neighbors {
    /// The model file
    model: PathBuf,
    /// The word
    word: String,
    /// How many words to print
    #[arg(short = 'k', long, alias = "top-k", value_name = "K", default_value_t = 10)]
    top: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Neighbors {
    pub fn run(self, out: &mut Out) -> Result<()> {
        let neighbors = Model::load(&self.model)?.neighbors(&self.word, self.top)?;
        if self.json {
            return out.json(&json!({ "word": self.word, "neighbors": neighbors }));
        }
        neighbors.iter().try_for_each(|near| out.line(format_args!("{}\t{:.6}", near.word, near.cosine)))
    }
}
