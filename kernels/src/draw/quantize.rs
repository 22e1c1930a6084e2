//! Words as bytes, with a measure of what the rounding lost.

use crate::{
    Isa, MatRef, Matrix,
    bytes::panel::{BytePanel, COLUMNS, Lanes},
    isa::dispatch,
    meter::span,
    simd::Vector,
    tile::for_vectors,
};

/// A vector is `scale` · (bytes + residue).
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
    const UNUSABLE: Self = Self { scale: f32::INFINITY, norm: 1.0, error: 1.0 };

    /// What rounding `values · multiplier` to whole numbers loses.
    #[inline(always)]
    pub(super) fn measure<V: Vector>(values: &[f32], multiplier: f32) -> Self {
        if multiplier.is_nan() {
            return Self::UNUSABLE;
        }
        let mut squares = V::zero();
        let mut errors = V::zero();
        for_vectors!(V, lanes in values.len() => {
            let scaled = V::load_or(&values[lanes], 0.0) * V::splat(multiplier);
            let residue = scaled - V::from_ints(scaled.round());
            squares = scaled.mul_add(scaled, squares);
            errors = residue.mul_add(residue, errors)
        });
        let error = errors.reduce_add().sqrt();
        Self { scale: multiplier.recip(), norm: squares.reduce_add().sqrt() + error, error }
    }

    pub(super) fn max(self, other: Self) -> Self {
        Self {
            scale: self.scale.max(other.scale),
            norm: self.norm.max(other.norm),
            error: self.error.max(other.error),
        }
    }

    /// How far the product of two vectors' bytes can be from the true one, before scaling.
    #[inline(always)]
    pub(super) fn slack(self, other: Self) -> f32 {
        self.norm * other.error + self.error * other.norm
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
        let group = |words: std::ops::Range<usize>| {
            let mut group = Self::default();
            group.update(isa, embeddings.slice_rows(words.clone()), &biases[words], |_| true);
            group
        };
        crate::tile::blocks(biases.len(), Self::WORDS).map(group).collect()
    }

    /// Quantises the words for which `changed` holds, or all of them if the shape is new.
    pub fn update(
        &mut self,
        isa: Isa,
        embeddings: MatRef<'_>,
        biases: &[f32],
        changed: impl Fn(usize) -> bool,
    ) {
        let shape = (embeddings.rows(), embeddings.cols());
        assert!(
            shape.0 == biases.len() && shape.0 <= Self::WORDS,
            "a group is up to 64 words, each with a bias"
        );
        let fresh = shape != (self.embeddings.rows(), self.embeddings.cols());
        let cells = || shape.1 * (0..shape.0).filter(|&word| fresh || changed(word)).count();
        span!("QuantizedWords::update", MultiplyAdd: 5 * cells(), bytes: 5 * cells());
        if fresh {
            *self = Self {
                embeddings: Matrix::zeros(shape.0, shape.1),
                biases: vec![0.0; shape.0],
                roundings: vec![Rounding::default(); shape.0],
                ..Self::default()
            };
            self.panel.reshape(shape.1);
            self.bias_bits.0.fill(f32::NEG_INFINITY);
        }
        let mut touched = false;
        for word in (0..shape.0).filter(|&word| fresh || changed(word)) {
            dispatch!(isa, V => self.set_word::<V>(word, embeddings.row(word), biases[word]));
            touched = true;
        }
        if touched {
            self.panel.finish(isa);
            self.largest_bias = self.biases.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            self.worst = self.roundings.iter().fold(Rounding::default(), |worst, word| worst.max(*word));
        }
    }

    #[inline(always)]
    fn set_word<V: Vector>(&mut self, word: usize, embedding: &[f32], bias: f32) {
        self.embeddings.row_mut(word).copy_from_slice(embedding);
        self.biases[word] = bias;
        let multiplier = self.panel.set_column::<V>(word, embedding);
        self.bias_bits.0[word] = bias * super::envelope::BITS_PER_NAT;
        self.roundings[word] = match bias < f32::INFINITY {
            true => Rounding::measure::<V>(embedding, multiplier),
            false => Rounding::UNUSABLE,
        };
    }
}
