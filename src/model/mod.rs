//! The models: their [`kind`], [`shape`] and [`parameters`], their [`file`], and the [`forward`] pass that
//! scoring and training share.

mod distinct;
mod embeddings;
mod file;
mod fits;
mod forward;
mod head;
mod kind;
mod network;
mod parameters;
mod products;
mod shape;
mod windows;

pub(crate) use distinct::WordIndex;
pub use embeddings::Neighbor;
pub use fits::{CacheSettings, NormalizerError};
pub(crate) use fits::{Fits, FittedNormalizer, NO_WORD, NormalizerHeader, SHORTLIST};
pub(crate) use forward::{Dropout, Dropouts, Forward, Mode, Targets};
pub(crate) use head::{ContextBlock, Head, SparseWords, WordBlock};
pub use kind::Kind;
pub(crate) use network::{Network, PackedWeights, StandIns};
pub(crate) use parameters::{Dense, Layer, Parameters, TensorName};
pub(crate) use products::{KeptRows, PackingJob, Precision};
use serde::Serialize;
pub use shape::Shape;
pub(crate) use shape::matrix_bytes;
pub(crate) use windows::{ANY_WORD, LAST_WORD, Origin, Windows};

use crate::{TextSettings, Vocabulary};

/// A trained model of any [`Kind`]. A [`Scorer`](crate::Scorer) puts it to use.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub(crate) shape: Shape,
    pub(crate) continuous: bool,
    pub(crate) text: TextSettings,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) parameters: Parameters,
    /// The settings that it was trained with. Only shown, so any release's may stand here.
    pub(crate) training: Option<serde_json::Value>,
    pub(crate) fits: Fits,
}

/// What a model is, and how it was made.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// Its kind and sizes.
    #[serde(flatten)]
    pub shape: Shape,
    /// The number of weights, without biases.
    pub weights: usize,
    /// The number of weights and biases.
    pub parameters: usize,
    /// Whether context and state run on across lines.
    pub continuous: bool,
    /// How it reads text.
    pub text: TextSettings,
    /// The error of its fitted normaliser, if it has one that suits its weights.
    pub normalizer: Option<NormalizerError>,
    /// The cache's settings, if training fitted them.
    pub cache: Option<CacheSettings>,
    /// The [`Settings`](crate::Settings) that it was trained with, if its file has them.
    pub training: Option<serde_json::Value>,
}

impl Model {
    /// Its kind and sizes.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The tokens that it knows.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    /// Whether `word`, once normalised as the model's text is, scores as itself and not as unknown.
    pub fn knows(&self, word: &str) -> bool {
        self.vocabulary.id_or_unknown(&self.text.normalize_word(word)) != self.vocabulary.unknown()
    }

    /// A description of the model.
    pub fn info(&self) -> Info {
        Info {
            shape: self.shape,
            weights: self.shape.weights(),
            parameters: self.shape.parameters(),
            continuous: self.continuous,
            text: self.text,
            normalizer: self.current_normalizer().map(|fit| fit.header.error),
            cache: self.fits.cache,
            training: self.training.clone(),
        }
    }

    /// A word model's estimate of each ordinary word's share of running text. No file holds counts, but
    /// b_w starts at the log of that share and stays near it.
    pub(crate) fn word_frequencies(&self) -> impl Iterator<Item = (u32, f64)> {
        let bias = |word: u32| f64::from(self.parameters.word_tensors().bias.row(0)[word as usize]);
        let words = || self.vocabulary.ordinary_words().map(|(word, _)| word);
        let highest = words().map(bias).fold(f64::NEG_INFINITY, f64::max);
        let weight = move |word: u32| (bias(word) - highest).exp();
        let total: f64 = words().map(weight).sum();
        words().map(move |word| (word, weight(word) / total))
    }

    /// The word at each of `quantiles`, from 0 to 1, of its [frequencies](Self::word_frequencies).
    pub(crate) fn words_at(&self, quantiles: impl Iterator<Item = f64>) -> impl Iterator<Item = u32> {
        let mut total = 0.0;
        let running = |(word, share): (u32, f64)| {
            total += share;
            (word, total)
        };
        let ends: Vec<(u32, f64)> = self.word_frequencies().map(running).collect();
        quantiles.map(move |quantile| {
            let place = ends.partition_point(|&(_, end)| end < quantile * total);
            ends.get(place).map_or(self.vocabulary.unknown(), |&(word, _)| word)
        })
    }

    /// The layer that reads the words. Only a stacked character model has others.
    pub(crate) fn layer(&self) -> &Layer {
        &self.parameters.layers[0]
    }
}
