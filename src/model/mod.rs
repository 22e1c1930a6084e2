//! The models: their [`kind`], [`shape`] and [`parameters`], their [`file`], and the [`forward`] pass that
//! scoring and training share.
//!
//! The code uses the symbols and the words of `docs/models.md`:
//!
//! | Word | Symbol | Meaning |
//! | --- | --- | --- |
//! | features | r_w, a row of R | a word's embedding |
//! | slot | i | a position in the window: each context word, oldest first, and then the predicted word |
//! | drive | u | all that the context adds to the hidden units |
//! | input | g_w | what the predicted word adds to the hidden units |
//! | term | a_w | the part of a word's score that does not depend on the context |
//! | gain | | the part that does, which the [`head`] makes from u and g_w |
//! | state | p | in a recurrent model, the hidden probabilities of the token before |

mod distinct;
mod dropout;
mod embeddings;
mod file;
mod fits;
mod forward;
mod head;
mod kind;
mod matrices;
mod network;
mod parameters;
mod products;
mod shape;
mod windows;

pub(crate) use distinct::WordIndex;
pub(crate) use dropout::{Dropout, Dropouts};
pub use embeddings::Neighbor;
pub use fits::{CacheSettings, NormalizerError};
pub(crate) use fits::{Fits, FittedNormalizer, NO_WORD, NormalizerHeader, SHORTLIST};
pub(crate) use forward::{Forward, Mode, Targets};
pub(crate) use head::{ContextBlock, Head, SparseWords, WordBlock};
pub use kind::Kind;
pub(crate) use matrices::{append_rows, copy_matrix, matrix_bytes, repeat_row};
pub(crate) use network::{Network, PackedWeights, StandIns};
pub(crate) use parameters::{Dense, Layer, Parameters, TensorName};
pub(crate) use products::{KeptRows, PackingJob, Precision};
use serde::Serialize;
pub use shape::Shape;
pub(crate) use windows::{ANY_WORD, LAST_WORD, Origin, Windows, context_id_count, context_id_index};

use crate::{TextSettings, Vocabulary};

/// A trained model of any [`Kind`]. A [`Scorer`](crate::Scorer) puts it to use.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub(crate) shape: Shape,
    pub(crate) continuous: bool,
    pub(crate) text: TextSettings,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) parameters: Parameters,
    /// The settings that it was trained with. They are only ever shown, so they stay JSON, which can hold
    /// those of any release.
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
        // A softmax of the biases. Subtracting the highest keeps each exp in range.
        let highest = words().map(bias).fold(f64::NEG_INFINITY, f64::max);
        let weight = move |word: u32| (bias(word) - highest).exp();
        let total: f64 = words().map(weight).sum();
        words().map(move |word| (word, weight(word) / total))
    }

    /// Turns numbers from 0 to 1 into words. Evenly spread `quantiles` give each word about as often as its
    /// [frequency](Self::word_frequencies) says.
    pub(crate) fn words_at(&self, quantiles: impl Iterator<Item = f64>) -> impl Iterator<Item = u32> {
        let mut total = 0.0;
        let mut running_totals = Vec::new();
        for (word, share) in self.word_frequencies() {
            total += share;
            running_totals.push((word, total));
        }
        quantiles.map(move |quantile| {
            let place = running_totals.partition_point(|&(_, so_far)| so_far < quantile * total);
            running_totals.get(place).map_or(self.vocabulary.unknown(), |&(word, _)| word)
        })
    }

    /// The layer that reads the words. Only a stacked character model has others.
    pub(crate) fn layer(&self) -> &Layer {
        &self.parameters.layers[0]
    }
}
