//! The flags that load a model and say how it scores, which several commands share.

use std::{ffi::OsString, path::PathBuf};

use super::{Global, note, unknown_note::UnknownNote, waiting::Watch};
use crate::{Error, Model, Ngram, Normalizer, Result, Scorer, Unknown};

/// A model, perhaps mixed with an n-gram model.
#[derive(clap::Args)]
pub struct Mixed {
    /// The model file
    model: PathBuf,
    /// Average probabilities with this back-off n-gram model
    #[arg(long, value_name = "ARPA")]
    mix: Option<PathBuf>,
    /// The n-gram model's share [default: 0.5]
    #[arg(long, value_name = "X", requires = "mix")]
    mix_weight: Option<f64>,
    /// Fit the n-gram model's share on this held-out text
    #[arg(long, value_name = "TEXT", requires = "mix", conflicts_with = "mix_weight")]
    mix_fit: Option<PathBuf>,
}

impl Mixed {
    /// `configure` comes before the mixture, whose weight is fitted to the scores that it leads to.
    pub fn load(&self, global: &Global, configure: impl FnOnce(&mut Scorer) -> Result<()>) -> Result<Scorer> {
        let mut scorer = Scorer::try_with_isa(Model::load(&self.model)?, global.isa)?;
        configure(&mut scorer)?;
        if let Some(arpa) = &self.mix {
            // An ARPA file is plain text, whatever `--field` says of the other inputs.
            let ngram = Ngram::read_arpa(global.open(arpa)?.field(""))?;
            scorer.mix(ngram, self.mix_weight.unwrap_or(0.5))?;
        }
        if let Some(held_out) = &self.mix_fit {
            let text = global.open(held_out)?;
            let mut unknown_note = UnknownNote::watch(&mut scorer, text.name());
            let weight = Watch::new(&scorer, &text).run(|| scorer.fit_mix_weight(text))?;
            note(format_args!("fitted mix weight: {weight:.4}"));
            unknown_note.at_the_end(&scorer);
        }
        Ok(scorer)
    }
}

/// A model that gives probabilities to whole texts.
#[derive(clap::Args)]
pub struct Scoring {
    #[command(flatten)]
    model: Mixed,
    /// What a word outside the vocabulary costs
    #[arg(long, value_name = "COST", default_value = "spelling")]
    unknown: Unknown,
    /// How scores become probabilities
    #[arg(long, alias = "normaliser", value_name = "KIND", default_value = "exact")]
    normalizer: Normalizer,
}

/// The cache of recent words.
#[derive(clap::Args, Clone, Copy, Default)]
pub struct Cached {
    /// Mix in a cache of the last tokens [default: as many as its weight was fitted for]
    #[arg(long, value_name = "TOKENS")]
    cache: Option<Option<usize>>,
}

impl Scoring {
    pub fn load(&self, global: &Global, Cached { cache }: Cached) -> Result<Scorer> {
        self.model.load(global, |scorer| {
            scorer.set_unknown(self.unknown);
            // A scorer does not know its model's file.
            let in_model_file = |error: Error| Error::content(self.model.model.display(), error.message());
            scorer.set_normalizer(self.normalizer).map_err(in_model_file)?;
            let usual_tokens = scorer.model().cache_settings().tokens;
            scorer.set_cache(cache.map(|tokens| tokens.unwrap_or(usual_tokens)))
        })
    }
}

/// Moves a `--cache` that no number follows to the end, where it cannot take a file's name for its value.
pub fn without_greedy_cache(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let options_end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    let is_number = |argument: &OsString| argument.to_str().is_some_and(|text| text.parse::<f64>().is_ok());
    let is_bare = |pair: &[OsString]| pair[0] == "--cache" && !is_number(&pair[1]);
    if let Some(at) = arguments[..options_end].windows(2).position(is_bare) {
        arguments[at..options_end].rotate_left(1);
    }
    arguments
}
