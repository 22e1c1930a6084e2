//! `frbm tokenize`.

use std::path::PathBuf;

use crate::{Layout, Model, Result, TextSettings};

use super::{Global, Out};

#[derive(clap::Args)]
pub struct Tokenize {
    /// Text files, or - for standard input
    #[arg(default_value = "-", value_name = "TEXT")]
    texts: Vec<PathBuf>,
    /// Read the text as this model does
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["tokenize", "lowercase", "drop_punctuation"])]
    model: Option<PathBuf>,
    /// Split raw prose into sentences and words, joining hard-wrapped lines
    #[arg(long)]
    tokenize: bool,
    /// Lower-case the text
    #[arg(long)]
    lowercase: bool,
    /// Leave out punctuation and symbols, as speech does
    #[arg(long)]
    drop_punctuation: bool,
    #[command(flatten)]
    layout: Layout,
}

impl Tokenize {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let settings = match &self.model {
            Some(path) => Model::load(path)?.info().text,
            None => TextSettings {
                tokenize: self.tokenize,
                lowercase: self.lowercase,
                drop_punctuation: self.drop_punctuation,
                ..TextSettings::default()
            },
        };
        for path in &self.texts {
            settings.write_tokens(global.open(path)?.layout(self.layout), out.writer())?;
        }
        Ok(())
    }
}
