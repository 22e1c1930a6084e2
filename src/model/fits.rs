//! What is fitted to a trained model's weights and stored beside them: a normaliser, and the cache's
//! settings.

use std::collections::BTreeMap;

use frbm_kernels::{Matrix, add_scaled};
use serde::{Deserialize, Serialize};

use super::{Model, Network, Shape};
use crate::{
    Result,
    tensor_file::{Tensor, TensorFile},
};

// The names of a fitted normaliser's tensors in the model file.
const SHIFT: &str = "normalizer.shift";
const CENTER: &str = "normalizer.center";
const WEIGHTS: &str = "normalizer.weights";
const BIASES: &str = "normalizer.biases";
const SHORTLISTS: &str = "normalizer.shortlists";

/// The most words in a *shortlist*: the words that most often follow one given word.
pub(crate) const SHORTLIST: usize = 4;
/// Fills the unused places at the end of a shortlist. The file stores it as −1.
pub(crate) const NO_WORD: u32 = u32::MAX;

/// How far a model's fitted scores were from its exact ones, on text that the fit had not seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NormalizerError {
    /// The root mean square of a token's error, in nats.
    #[serde(rename = "normalizer_error")]
    pub rms: f64,
    /// The tokens that it was measured on.
    #[serde(rename = "normalizer_error_tokens")]
    pub tokens: usize,
}

/// The settings of the continuous cache.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CacheSettings {
    /// How many tokens it remembers.
    #[serde(rename = "cache_tokens")]
    pub tokens: usize,
    /// Its share of the mixture.
    #[serde(rename = "cache_weight")]
    pub weight: f64,
    /// What the cosine of two contexts is multiplied by.
    #[serde(rename = "cache_sharpness")]
    pub sharpness: f64,
}

/// The part of a fitted normaliser that lies in the file's metadata.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct NormalizerHeader {
    /// The checksum of the weights that it was fitted to.
    pub weights_crc: u32,
    /// Added to ln Z, so that the mean error is zero.
    pub offset: f64,
    #[serde(flatten)]
    pub error: NormalizerError,
}

/// A small function of a context that approximates Z, the sum of exp(score) over the whole vocabulary:
///
/// ```text
/// Z ≈ exp(offset) · ( Σ_k exp(W_k·x + b_k) + Σ_{w in the last word's shortlist} exp(score(w)) )
/// ```
///
/// x is σ(u + shift), or a log-bilinear model's drive. Each W_k·x + b_k is a learnt *term*. The terms are
/// smooth, so they cannot follow a word that takes nearly all the probability after one particular word, as
/// *street* does after *wall*. Such words are in the shortlist, and are scored exactly.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FittedNormalizer {
    pub header: NormalizerHeader,
    /// The mean input g of running text. It is added to each drive and taken from each input, which changes
    /// no probability, but leaves scores that are closer to linear in x.
    pub shift: Matrix,
    /// The mean of x.
    pub center: Matrix,
    /// W_k, a row for each term.
    pub weights: Matrix,
    /// b_k, in one row.
    pub biases: Matrix,
    /// For each word and then `<s>`, the words that follow it most often.
    pub shortlists: Vec<[u32; SHORTLIST]>,
}

impl FittedNormalizer {
    /// The shortlist of a context that ends in `last`. A stand-in's is empty.
    pub(crate) fn shortlist(&self, last: u32) -> &[u32] {
        let Some(words) = self.shortlists.get(last as usize) else { return &[] };
        let used = words.iter().filter(|&&word| word != NO_WORD).count();
        &words[..used]
    }

    /// Sets `out` to g_w − shift for each of `words`.
    pub(crate) fn shifted_inputs(&self, network: Network<'_>, words: &[u32], out: &mut Matrix) {
        network.inputs_of(words, out);
        for row in 0..words.len() {
            add_scaled(network.isa, out.row_mut(row), -1.0, self.shift.row(0));
        }
    }

    /// `None` if its tensors do not suit `shape`, as when a user has edited the model and left them in.
    pub(super) fn read(file: &TensorFile<'_>, header: NormalizerHeader, shape: Shape) -> Option<Self> {
        let terms = *file.shape(WEIGHTS).ok()?.first()?;
        if terms == 0 {
            return None;
        }
        let floats = |name: &str, dims: &[usize]| -> Result<Matrix> {
            file.check_shape(name, dims)?;
            let (cols, rows) = dims.split_last().expect("each has a dimension");
            let mut matrix = Matrix::zeros(rows.iter().product(), *cols);
            file.read(name, matrix.view_mut())?;
            Ok(matrix)
        };
        file.check_shape(SHORTLISTS, &[shape.words + 1, SHORTLIST]).ok()?;
        let shortlists = file.integers(SHORTLISTS).ok()?.as_chunks().0.to_vec();
        // A valid shortlist has words of the vocabulary, and after them only unused places.
        let is_valid = |words: &[u32; SHORTLIST]| {
            words.iter().skip_while(|&&word| (word as usize) < shape.words).all(|&word| word == NO_WORD)
        };
        if !shortlists.iter().all(is_valid) {
            return None;
        }
        Some(Self {
            header,
            shift: floats(SHIFT, &[shape.hidden]).ok()?,
            center: floats(CENTER, &[shape.hidden]).ok()?,
            weights: floats(WEIGHTS, &[terms, shape.hidden]).ok()?,
            biases: floats(BIASES, &[terms]).ok()?,
            shortlists,
        })
    }

    pub(super) fn add_tensors<'a>(&'a self, tensors: &mut BTreeMap<String, Tensor<'a>>) {
        for (name, row) in [(SHIFT, &self.shift), (CENTER, &self.center), (BIASES, &self.biases)] {
            tensors.insert(name.into(), Tensor::Floats(vec![row.cols()], row.view()));
        }
        tensors.insert(WEIGHTS.into(), Tensor::matrix(self.weights.view()));
        let dims = vec![self.shortlists.len(), SHORTLIST];
        tensors.insert(SHORTLISTS.into(), Tensor::Integers(dims, self.shortlists.as_flattened()));
    }
}

/// What has been fitted to a model's weights. A model in training, or one written by hand, has nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fits {
    /// It may be stale: see [`Model::current_normalizer`].
    pub normalizer: Option<FittedNormalizer>,
    pub cache: Option<CacheSettings>,
}

impl CacheSettings {
    /// The largest sharpness that is accepted. exp(sharpness) must stay far inside the range of `f32`.
    const SHARPEST: f64 = 50.0;

    /// The settings for a model that has none fitted.
    pub(crate) fn usual(shape: Shape) -> Self {
        // 100 tokens for each 2,000 words. A larger vocabulary has more rare words to remember, and its exact
        // scores are slow enough to hide the cost of a longer cache.
        let tokens = (shape.words / 2000 * 100).clamp(500, 2000);
        Self { tokens, weight: 0.1, sharpness: 9.0 }
    }

    pub(crate) fn check(self) -> Result<Self, String> {
        let most = crate::limits::CACHE_TOKENS;
        if !(1..=most).contains(&self.tokens) {
            return Err(format!("the cache must hold between 1 and {most} tokens, not {}", self.tokens));
        }
        if !(0.0..1.0).contains(&self.weight) || !(0.0..=Self::SHARPEST).contains(&self.sharpness) {
            return Err(format!(
                "the cache's weight must be from 0 to below 1, and its sharpness from 0 to {}",
                Self::SHARPEST
            ));
        }
        Ok(self)
    }
}

impl Model {
    /// Whether it has a fitted normaliser. [`info`](Self::info) also checks that it suits the weights.
    pub fn has_normalizer(&self) -> bool {
        self.fits.normalizer.is_some()
    }

    /// Its fitted normaliser, unless the weights have been edited since the fit.
    pub(crate) fn current_normalizer(&self) -> Option<&FittedNormalizer> {
        self.fits.normalizer.as_ref().filter(|fit| fit.header.weights_crc == self.parameters.checksum())
    }
}
