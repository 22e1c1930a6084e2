//! Proposal weights: for each word, a cheap number that is never below exp(score).
//!
//! A query is q = s·(a + e) and an embedding is r = t·(b + f). Here s and t are scales, a and b are bytes, and e and
//! f are what rounding lost.
//!
//! 1. **Bound the score.** q·r = s·t·(a·b + (a + e)·f + e·b). The byte product a·b is exact. By Cauchy–Schwarz, the
//!    rest is at most ‖a + e‖·‖f‖ + ‖e‖·‖b‖, which is the *slack*. A group uses the largest norms of its words.
//! 2. **Shift it**, by the same amount for all of a query's words, so that the largest possible bound is
//!    [`CEILING`]. That spares the pass that would find the largest score.
//! 3. **Take exp.** Write x · log2 e as n + φ, with a whole n and 0 ≤ φ < 1. The float whose bits are
//!    2²³·(n + φ + bias) is 2ⁿ·(1 + φ). That is the chord of 2^φ, which lies above it by at most 6.2%. Rejection
//!    needs only an upper bound, so this one conversion to an integer is the whole exp.
//!
//! Steps 2 and 3 are linear, so they fold into the scales and the bias: two multiply-adds a word in all.

use super::{GROUP, QuantizedWords, quantize::Rounding};
use crate::{
    Isa, MatMut,
    bytes::round::{LEFT, padded_quads, round_row, row_multiplier},
    dispatch::{dispatch, dispatch_bytes},
    element::Quad,
    math::{EXPONENT_BIAS, MANTISSA_BITS},
    simd::{ByteSimd, FloatVector, IntVector, Simd},
    tile::{Tile, cover_rows, load_vectors},
};

/// What one nat adds to a float's bits.
pub(super) const BITS_PER_NAT: f32 = std::f32::consts::LOG2_E * (1 << MANTISSA_BITS) as f32;
/// The log of the largest possible weight. e⁶⁶ is about 2⁹⁵, so even 2³² such weights sum to a finite `f32`. The
/// smallest normal one, e⁻⁸⁷, is still 153 nats below.
const CEILING: f32 = 66.0;
/// Nats added to each bound for the rounding of a float's bits, which are themselves held as a float. They are
/// under 2³¹, where floats are 128 apart. So one rounding is about 1e-5 nats at most, and this allows a hundred.
const FIXED_MARGIN: f32 = 1e-3;
/// The share of a score's largest possible size that is added for the rounding of the `f32` score. One rounding is
/// at most 6e-8 of it, so this allows over 150.
const RELATIVE_MARGIN: f32 = 1e-5;
/// A group whose largest bias or largest possible product is beyond ±this is scored in `f32`. That holds each one's
/// margin to a tenth of a nat. A large margin would loosen every group's bounds, and lift a weight so far above
/// [`CEILING`] that it overflowed.
const TERM_LIMIT: f32 = 1e4;

/// A query as bytes.
#[derive(Debug, Default)]
pub(super) struct Query {
    quads: Vec<Quad>,
    rounding: Rounding,
    /// A word's true weight is exp(score + `shift`).
    shift: f32,
    /// `shift` and the margins as a float's bits, with the exponent's bias.
    shift_bits: f32,
}

impl Query {
    pub(super) fn set(&mut self, isa: Isa, values: &[f32]) {
        self.quads.resize(padded_quads(values.len()), Quad::default());
        dispatch!(isa, simd => {
            let multiplier = row_multiplier(simd, values, LEFT);
            round_row(simd, values, multiplier, LEFT, &mut self.quads);
            self.rounding = Rounding::measure(simd, values, multiplier);
        })
    }

    /// The true weight of a score, on the scale of the proposal weights.
    pub(super) fn weight_of(&self, score: f64) -> f64 {
        (score + f64::from(self.shift)).exp()
    }

    /// Step 2, for words whose rounding is at most `worst_word` and whose biases are at most `largest_bias`.
    fn shift_for(&mut self, worst_word: Rounding, largest_bias: f32) {
        let largest_product = self.rounding.largest_product(worst_word);
        self.shift = CEILING - largest_bias - largest_product;
        let margin = FIXED_MARGIN + RELATIVE_MARGIN * (largest_product + largest_bias.abs());
        self.shift_bits = (self.shift + margin) * BITS_PER_NAT + (EXPONENT_BIAS << MANTISSA_BITS) as f32;
    }
}

/// Marks in `in_bytes` the groups whose error is within `loosest` nats for every query. Then shifts each query's
/// weights so that none in those groups overflows.
pub(super) fn choose(
    groups: &[QuantizedWords],
    queries: &mut [Query],
    loosest: f32,
    in_bytes: &mut Vec<bool>,
) {
    let worst_query = queries.iter().map(|query| query.rounding).fold(Rounding::default(), Rounding::max);
    let mut worst_word = Rounding::default();
    let mut largest_bias = f32::NEG_INFINITY;
    in_bytes.clear();
    for group in groups {
        let error = worst_query.slack(group.worst) * worst_query.scale * group.worst.scale;
        // A small error does not imply a small product: some vectors round to bytes with no loss at any size.
        let worst_with_group = worst_word.max(group.worst);
        let largest_product = worst_query.largest_product(worst_with_group);
        let is_tight =
            error <= loosest && largest_product < TERM_LIMIT && group.largest_bias.abs() < TERM_LIMIT;
        in_bytes.push(is_tight);
        if is_tight {
            worst_word = worst_with_group;
            largest_bias = largest_bias.max(group.largest_bias);
        }
    }
    for query in queries {
        query.shift_for(worst_word, largest_bias);
    }
}

/// Writes the group's total weight for each query to the one column of `sums`.
pub(super) fn group_sums(isa: Isa, group: &QuantizedWords, queries: &[Query], sums: MatMut<'_>) {
    #[inline(always)]
    fn run<S: Simd, B: ByteSimd<S>>(mut tile: GroupSums<'_, B>) {
        let simd = tile.bytes.simd();
        let rows = tile.queries.len();
        // A group is always whole tiles wide, so only the widest tile is compiled.
        if const { S::TILE_VECTORS == 4 } {
            cover_rows::<S, 4>(simd, &mut tile, rows)
        } else {
            cover_rows::<S, 2>(simd, &mut tile, rows)
        }
    }
    dispatch_bytes!(isa, bytes => run(GroupSums { bytes, group, queries, sums }))
}

/// Each word's weight for one query, and their sum.
pub(super) fn word_weights(isa: Isa, group: &QuantizedWords, query: &Query) -> ([f32; GROUP], f32) {
    #[inline(always)]
    fn run<S: Simd, B: ByteSimd<S>>(bytes: B, group: &QuantizedWords, query: &Query, out: &mut [f32]) -> f32 {
        /// A tile of one row has room for the whole group at the widest level.
        const VECTORS: usize = 4;
        let mut sum = bytes.simd().zero();
        for first in (0..GROUP).step_by(VECTORS * S::LANES) {
            let [weights] =
                tile_weights::<S, B, 1, VECTORS>(bytes, group, std::slice::from_ref(query), first);
            for v in 0..VECTORS {
                weights[v].store(&mut out[first + v * S::LANES..]);
                sum = sum + weights[v];
            }
        }
        sum.reduce_add()
    }
    let mut out = [0.0; GROUP];
    let sum = dispatch_bytes!(isa, bytes => run(bytes, group, query, &mut out));
    (out, sum)
}

struct GroupSums<'a, B> {
    bytes: B,
    group: &'a QuantizedWords,
    queries: &'a [Query],
    sums: MatMut<'a>,
}

impl<S: Simd, B: ByteSimd<S>> Tile<S> for GroupSums<'_, B> {
    #[inline(always)]
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, first_row: usize) {
        let mut sums = [simd.zero(); ROWS];
        for first in (0..GROUP).step_by(VECTORS * S::LANES) {
            let queries = &self.queries[first_row..];
            let weights = tile_weights::<S, B, ROWS, VECTORS>(self.bytes, self.group, queries, first);
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    sums[r] = sums[r] + weights[r][v];
                }
            }
        }
        for r in 0..ROWS {
            self.sums.row(first_row + r)[0] = sums[r].reduce_add();
        }
    }
}

/// The weights of `VECTORS` vectors of words, from word `first`, for the first `ROWS` queries.
#[inline(always)]
fn tile_weights<S: Simd, B: ByteSimd<S>, const ROWS: usize, const VECTORS: usize>(
    bytes: B,
    group: &QuantizedWords,
    queries: &[Query],
    first: usize,
) -> [[S::Floats; VECTORS]; ROWS] {
    let simd = bytes.simd();
    let queries = &queries[..ROWS];
    let mut quads: [&[Quad]; ROWS] = [&[]; ROWS];
    for r in 0..ROWS {
        quads[r] = &queries[r].quads;
    }
    let products = group.panel.products::<S, B, ROWS, VECTORS>(bytes, quads, first);

    let word_scales: [S::Floats; VECTORS] = load_vectors(simd, &group.panel.scales.0[first..]);
    let biases: [S::Floats; VECTORS] = load_vectors(simd, &group.bias_bits.0[first..]);
    // Below these bits a weight would be denormal, and then negative. Raising it keeps it a bound.
    let smallest_normal_bits = simd.splat((1 << MANTISSA_BITS) as f32);
    let mut weights = [[simd.zero(); VECTORS]; ROWS];
    for r in 0..ROWS {
        let query = &queries[r];
        let scale = query.rounding.scale * BITS_PER_NAT;
        let slack = simd.splat(query.rounding.slack(group.worst) * scale);
        for v in 0..VECTORS {
            let bound = products[r][v].to_floats().mul_add(simd.splat(scale), slack);
            let bias = biases[v] + simd.splat(query.shift_bits);
            let bits = bound.mul_add(word_scales[v], bias).max(smallest_normal_bits);
            weights[r][v] = bits.round().reinterpret_as_floats();
        }
    }
    weights
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;
    use rand_xoshiro::{Xoshiro256PlusPlus, rand_core::SeedableRng};

    use super::*;
    use crate::{Matrix, draw::uniform, reference};

    /// Exactness rests on this, and a distribution test could miss a slight or rare breach.
    #[test]
    fn no_weight_is_below_the_true_one() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for (isa, features) in iproduct!(Isa::available(), [1, 2, 3, 17, 100, 515]) {
            let size = 2.5 / (features as f32).sqrt();
            // Even words are constant, and the queries include every word: the worst case for 16-bit sums.
            let words = Matrix::from_fn(61, features, |word, _| match word % 2 {
                0 => size * (word as f32 / 30.0 - 1.0),
                _ => size * (2.0 * uniform(&mut rng) as f32 - 1.0),
            });
            let biases: Vec<f32> = (0..61).map(|_| -20.0 * uniform(&mut rng) as f32).collect();
            let groups = QuantizedWords::groups(isa, words.view(), &biases);
            for values in (0..61).map(|row| words.row(row)) {
                let mut queries = [Query::default()];
                let mut in_bytes = Vec::new();
                queries[0].set(isa, values);
                choose(&groups, &mut queries, 3.0, &mut in_bytes);
                assert_eq!(in_bytes, [true]);
                let (weights, _) = word_weights(isa, &groups[0], &queries[0]);
                for word in 0..61 {
                    let score = reference::dot(values, words.row(word)) + f64::from(biases[word]);
                    let exact = queries[0].weight_of(score);
                    let ratio = f64::from(weights[word]) / exact;
                    assert!((1.0..8.0).contains(&ratio), "{isa}, {features} features, word {word}: {ratio}");
                }
            }
        }
    }
}
