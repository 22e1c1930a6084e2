//! Words as bytes, with a measure of what the rounding lost.

use std::ops::Range;

use super::envelope::BITS_PER_NAT;
use crate::{
    Isa, MatRef, Matrix,
    bytes::panel::{BytePanel, COLUMNS, Lanes},
    dispatch::dispatch,
    meter::span,
    simd::{FloatVector, IntVector, Simd},
    tile::{blocks, for_vectors},
};

/// How a vector was rounded: it is `scale` · (bytes + residue).
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rounding {
    /// Infinite for a vector that bytes cannot stand for.
    pub(super) scale: f32,
    /// At least the norm of the bytes, with or without the residue.
    pub(super) norm: f32,
    /// The norm of the residue.
    pub(super) error: f32,
}

impl Rounding {
    /// Its infinite scale sends the group to the `f32` draw.
    const UNUSABLE: Self = Self { scale: f32::INFINITY, norm: 1.0, error: 1.0 };

    /// What rounding `values · multiplier` to whole numbers loses.
    #[inline(always)]
    pub(super) fn measure<S: Simd>(simd: S, values: &[f32], multiplier: f32) -> Self {
        if multiplier.is_nan() {
            return Self::UNUSABLE;
        }
        let mut squares = simd.zero();
        let mut errors = simd.zero();
        for_vectors!(simd, lanes in values.len() => {
            let scaled = simd.load_or(&values[lanes], 0.0) * simd.splat(multiplier);
            let residue = scaled - scaled.round().to_floats();
            squares = scaled.mul_add(scaled, squares);
            errors = residue.mul_add(residue, errors)
        });
        let error = errors.reduce_add().sqrt();
        Self { scale: multiplier.recip(), norm: squares.reduce_add().sqrt() + error, error }
    }

    /// The larger of each field, which bounds both vectors.
    pub(super) fn max(self, other: Self) -> Self {
        Self {
            scale: self.scale.max(other.scale),
            norm: self.norm.max(other.norm),
            error: self.error.max(other.error),
        }
    }

    /// How far the product of two vectors' bytes can be from the true one, before scaling. It is
    /// derived in [`envelope`](super::envelope).
    #[inline(always)]
    pub(super) fn slack(self, other: Self) -> f32 {
        self.norm * other.error + self.error * other.norm
    }

    /// The most that the bound on two vectors' product can be, after scaling. By Cauchy–Schwarz, no product of
    /// their bytes is above the product of the norms.
    pub(super) fn largest_product(self, other: Self) -> f32 {
        (self.norm * other.norm + self.slack(other)) * self.scale * other.scale
    }
}

/// A group of up to 64 consecutive words, for [`WordSampler`](crate::WordSampler).
///
/// It holds each word twice: as it was given, and rounded to bytes. A draw reads nothing else, so the two cannot
/// disagree.
#[derive(Clone, Debug, Default)]
pub struct QuantizedWords {
    pub(super) embeddings: Matrix,
    pub(super) biases: Vec<f32>,
    /// A column for each word.
    pub(super) panel: BytePanel,
    /// Each word's bias, in what it adds to a float's bits. Minus infinity past the last word.
    pub(super) bias_bits: Lanes<f32>,
    roundings: Vec<Rounding>,
    /// The largest of each field, over the words.
    pub(super) worst: Rounding,
    pub(super) largest_bias: f32,
}

impl QuantizedWords {
    /// The words in a group.
    pub const WORDS: usize = COLUMNS;

    /// The number of words.
    pub fn words(&self) -> usize {
        self.biases.len()
    }

    /// Quantises a whole vocabulary.
    pub fn groups(isa: Isa, embeddings: MatRef<'_>, biases: &[f32]) -> Vec<Self> {
        assert_eq!(embeddings.rows(), biases.len(), "each word needs one bias");
        let group = |words: Range<usize>| {
            let mut group = Self::default();
            group.update(isa, embeddings.slice_rows(words.clone()), &biases[words], |_| true);
            group
        };
        blocks(biases.len(), Self::WORDS).map(group).collect()
    }

    /// Takes new values for the words for which `changed` holds, or for all of them if the shape is new.
    /// The other words keep the values that they were last given, and are drawn by those.
    pub fn update(
        &mut self,
        isa: Isa,
        embeddings: MatRef<'_>,
        biases: &[f32],
        changed: impl Fn(usize) -> bool,
    ) {
        let words = embeddings.rows();
        let features = embeddings.cols();
        assert!(words == biases.len() && words <= Self::WORDS, "a group is up to 64 words, each with a bias");
        let is_new_shape = words != self.words() || features != self.embeddings.cols();
        let new_words = || (0..words).filter(|&word| is_new_shape || changed(word));
        let cells = || features * new_words().count();
        span!("QuantizedWords::update", MultiplyAdd: 5 * cells(), bytes: 9 * cells());

        if is_new_shape {
            *self = Self::blank(words, features);
        }
        let mut any_changed = false;
        for word in new_words() {
            dispatch!(isa, simd => self.set_word(simd, word, embeddings.row(word), biases[word]));
            any_changed = true;
        }
        if any_changed {
            self.panel.finish(isa);
            self.largest_bias = self.biases.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            self.worst = self.roundings.iter().copied().fold(Rounding::default(), Rounding::max);
        }
    }

    /// A group whose words are all still to be set.
    fn blank(words: usize, features: usize) -> Self {
        let mut panel = BytePanel::default();
        panel.reshape(features);
        Self {
            embeddings: Matrix::zeros(words, features),
            biases: vec![0.0; words],
            panel,
            bias_bits: Lanes([f32::NEG_INFINITY; COLUMNS]),
            roundings: vec![Rounding::default(); words],
            ..Self::default()
        }
    }

    #[inline(always)]
    fn set_word<S: Simd>(&mut self, simd: S, word: usize, embedding: &[f32], bias: f32) {
        self.embeddings.row_mut(word).copy_from_slice(embedding);
        self.biases[word] = bias;
        let multiplier = self.panel.set_column(simd, word, embedding);
        self.bias_bits.0[word] = bias * BITS_PER_NAT;
        // A bias of NaN or +∞ has no upper bound.
        self.roundings[word] = if bias < f32::INFINITY {
            Rounding::measure(simd, embedding, multiplier)
        } else {
            Rounding::UNUSABLE
        };
    }
}
