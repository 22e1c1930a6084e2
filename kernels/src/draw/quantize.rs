//! Rounds vectors to bytes, and measures what the rounding lost.
//!
//! A lane holds four features of one word, and sums their byte products in two wrapping 16-bit halves.
//! Wrapping is harmless if the final sum fits. By Cauchy–Schwarz it does when the norms of the two
//! vectors' halves multiply to under 2¹⁵, so vectors are scaled by norm as well as by their largest value.

use crate::{
    Isa, MatRef,
    isa::dispatch,
    matrix::Aligned,
    simd::{MAX_LANES, Vector},
    tile::for_vectors,
};

/// The range that a vector is scaled into.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    largest: f32,
    half_norm: f32,
}

/// Queries have seven bits, so that two products never saturate 16.
pub(super) const QUERY: Budget = Budget { largest: 63.0, half_norm: 160.0 };
const WORD: Budget = Budget { largest: 127.0, half_norm: 204.0 };
const _: () = assert!(QUERY.half_norm * WORD.half_norm < i16::MAX as f32);

/// Added to a query's bytes, since x86 multiplies unsigned bytes by signed ones.
pub(super) const QUERY_OFFSET: i8 = 64;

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

/// Writes `values` as bytes, padded with zeros to whole lanes.
pub(super) fn quantize(isa: Isa, values: &[f32], budget: Budget, bytes: &mut Vec<i8>) -> Rounding {
    bytes.clear();
    bytes.resize(values.len().next_multiple_of(MAX_LANES), 0);
    let rounding = dispatch!(isa, V => quantize_lanes::<V>(values, budget, bytes));
    bytes.truncate(values.len().next_multiple_of(4));
    rounding
}

#[inline(always)]
fn quantize_lanes<V: Vector>(values: &[f32], budget: Budget, bytes: &mut [i8]) -> Rounding {
    const LOW_HALF: [f32; MAX_LANES] = [1., 1., 0., 0., 1., 1., 0., 0., 1., 1., 0., 0., 1., 1., 0., 0.];
    let (mut largest, mut squares) = (V::zero(), V::zero());
    for_vectors!(V, lanes in values.len() => {
        let x = V::load_or(&values[lanes], 0.0);
        (largest, squares) = (largest.max(x.abs()), x.mul_add(x, squares))
    });
    let (both, low) = (squares.reduce_add(), (squares * V::load(&LOW_HALF)).reduce_add());
    // Rounding moves each value by up to a half, which the norm must leave room for.
    let room = budget.half_norm - 0.5 * (values.len() as f32 / 2.0 + 1.0).sqrt();
    if !both.is_finite() || room < 1.0 {
        return Rounding { scale: f32::INFINITY, norm: 1.0, error: 1.0 };
    }
    let scale = (largest.reduce_max() / budget.largest).max(low.max(both - low).sqrt() / room).max(1e-12);

    let (inverse, mut errors) = (V::splat(scale.recip()), V::zero());
    for_vectors!(V, lanes in values.len() => {
        let scaled = V::load_or(&values[lanes.clone()], 0.0) * inverse;
        let rounded = scaled.round();
        let residue = scaled - V::from_ints(rounded);
        errors = residue.mul_add(residue, errors);
        let ints = V::from_bits(rounded).to_array();
        for (byte, int) in bytes[lanes.start..][..V::LANES].iter_mut().zip(ints) {
            *byte = int.to_bits() as i8;
        }
    });
    let error = errors.reduce_add().sqrt();
    Rounding { scale, norm: both.sqrt() / scale + error, error }
}

/// Up to 64 consecutive words' embeddings as bytes, for [`WordSampler`](crate::WordSampler).
#[derive(Clone, Debug, Default)]
pub struct QuantizedWords {
    /// Rows of one lane a word: the scales, the biases, the sums' starting values, then the bytes.
    lanes: Aligned,
    roundings: Vec<Rounding>,
    bytes: Vec<i8>,
    /// The largest of each field, over the words.
    pub(super) worst: Rounding,
    pub(super) largest_bias: f32,
    /// Words and features.
    pub(super) shape: (usize, usize),
}

impl QuantizedWords {
    /// The words in a group.
    pub const WORDS: usize = 64;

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
        let fresh = shape != self.shape;
        if fresh {
            *self = Self { shape, roundings: vec![Rounding::default(); shape.0], ..Self::default() };
            self.lanes.grow((3 + shape.1.div_ceil(4)) * Self::WORDS);
            self.lanes.values_mut()[Self::WORDS..][..Self::WORDS].fill(f32::NEG_INFINITY);
        }
        let mut touched = false;
        for word in (0..shape.0).filter(|&word| fresh || changed(word)) {
            self.set_word(isa, word, embeddings.row(word), biases[word]);
            touched = true;
        }
        if touched {
            self.largest_bias = biases.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            self.worst = self.roundings.iter().fold(Rounding::default(), |worst, word| worst.max(*word));
        }
    }

    fn set_word(&mut self, isa: Isa, word: usize, embedding: &[f32], bias: f32) {
        let rounding = &mut self.roundings[word];
        *rounding = quantize(isa, embedding, WORD, &mut self.bytes);
        if bias.is_nan() || bias == f32::INFINITY {
            rounding.scale = f32::INFINITY;
        }
        let (header, rows) = self.lanes.values_mut().split_at_mut(3 * Self::WORDS);
        // The sums start at minus what the query's offset will add to them.
        let mut starts = [0i16; 2];
        for (quad, row) in self.bytes.as_chunks::<4>().0.iter().zip(rows.chunks_exact_mut(Self::WORDS)) {
            row[word] = bytemuck::cast(*quad);
            for (start, pair) in starts.iter_mut().zip(quad.as_chunks::<2>().0) {
                *start =
                    start.wrapping_sub((i16::from(pair[0]) + i16::from(pair[1])) * i16::from(QUERY_OFFSET));
            }
        }
        header[word] = rounding.scale;
        header[Self::WORDS + word] = bias;
        header[2 * Self::WORDS + word] = bytemuck::cast(starts);
    }

    /// The scales, the biases and the sums' starting values; then a row for each four features.
    #[inline(always)]
    pub(super) fn rows(&self) -> ([&[f32; Self::WORDS]; 3], &[[f32; Self::WORDS]]) {
        let (rows, _) = self.lanes.values().as_chunks();
        ([&rows[0], &rows[1], &rows[2]], &rows[3..])
    }
}

impl Rounding {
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
