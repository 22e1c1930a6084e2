//! Proposal weights: for each word, a cheap number that is never below exp(score).
//!
//! Writing x · log2 e into a float's bits gives the chords of 2ˣ, which lie above it by at most 6%.
//! An upper bound is all that rejection needs, so that is the whole exp.

use std::marker::PhantomData;

use super::{GROUP, QuantizedWords, quantize::Rounding};
use crate::{
    Isa, MatMut,
    bytes::round::{LEFT, padded_quads, round_row, row_multiplier},
    element::{ByteElement, Quad},
    isa::{dispatch, dispatch_bytes},
    math::{EXPONENT_BIAS, MANTISSA_BITS},
    simd::Vector,
    tile::{Tile, cover_rows, load_vectors},
};

/// What one nat adds to a float's bits.
pub(super) const BITS_PER_NAT: f32 = std::f32::consts::LOG2_E * (1 << MANTISSA_BITS) as f32;
/// The log of the largest possible weight. Sums of weights stay finite, and 150 nats remain below.
const CEILING: f32 = 66.0;

#[derive(Debug, Default)]
pub(super) struct Query {
    quads: Vec<Quad>,
    rounding: Rounding,
    /// A word's true weight is exp(score + `shift`).
    shift: f32,
    /// `shift` in a float's bits, with a margin for the rounding of `f32` scores.
    shift_bits: f32,
}

impl Query {
    pub(super) fn set(&mut self, isa: Isa, values: &[f32]) {
        self.quads.resize(padded_quads(values.len()), Quad::default());
        dispatch!(isa, V => {
            let multiplier = row_multiplier::<V>(values, LEFT);
            round_row::<V>(values, multiplier, LEFT, &mut self.quads);
            self.rounding = Rounding::measure::<V>(values, multiplier);
        })
    }

    /// The true weight of a score, on the scale of the proposal weights.
    pub(super) fn weight_of(&self, score: f64) -> f64 {
        (score + f64::from(self.shift)).exp()
    }
}

/// Marks the groups whose error is within `loosest` nats for every query, and shifts each query's
/// weights so that none in those groups overflows.
pub(super) fn choose(
    groups: &[QuantizedWords],
    queries: &mut [Query],
    loosest: f32,
    bounded: &mut Vec<bool>,
) {
    let query = queries.iter().fold(Rounding::default(), |worst, query| worst.max(query.rounding));
    let mut word = Rounding::default();
    let mut bias = f32::NEG_INFINITY;
    bounded.clear();
    for group in groups {
        let error = query.slack(group.worst) * query.scale * group.worst.scale;
        // Far from zero, a bias leaves too few bits for the rest of the score.
        let is_bounded = error <= loosest && group.largest_bias.abs() < 1e4;
        bounded.push(is_bounded);
        if is_bounded {
            word = word.max(group.worst);
            bias = bias.max(group.largest_bias);
        }
    }
    for query in queries {
        let own = query.rounding;
        let reach = (own.norm * word.norm + own.slack(word)) * own.scale * word.scale;
        query.shift = CEILING - bias - reach;
        let margin = 1e-3 + 1e-5 * (reach + bias.abs());
        query.shift_bits = (query.shift + margin) * BITS_PER_NAT + (EXPONENT_BIAS << MANTISSA_BITS) as f32;
    }
}

/// Writes the group's total weight for each query to the one column of `sums`.
pub(super) fn group_sums(isa: Isa, group: &QuantizedWords, queries: &[Query], sums: MatMut<'_>) {
    #[inline(always)]
    fn run<B: ByteElement>(mut tile: GroupSums<'_, B>) {
        let rows = tile.queries.len();
        if const { B::Vector::TILE_VECTORS == 4 } {
            cover_rows::<B::Vector, 4>(&mut tile, rows)
        } else {
            cover_rows::<B::Vector, 2>(&mut tile, rows)
        }
    }
    dispatch_bytes!(isa, B => run::<B>(GroupSums { group, queries, sums, element: PhantomData }))
}

/// Each word's weight for one query, and their sum.
pub(super) fn word_weights(isa: Isa, group: &QuantizedWords, query: &Query) -> ([f32; GROUP], f32) {
    #[inline(always)]
    fn run<V: Vector, B: ByteElement<Vector = V>>(
        group: &QuantizedWords,
        query: &Query,
        out: &mut [f32],
    ) -> f32 {
        let mut sum = V::zero();
        for first in (0..GROUP).step_by(4 * V::LANES) {
            let [weights] = tile_weights::<V, B, 1, 4>(group, std::slice::from_ref(query), first);
            for v in 0..4 {
                weights[v].store(&mut out[first + v * V::LANES..]);
                sum = sum + weights[v];
            }
        }
        sum.reduce_add()
    }
    let mut out = [0.0; GROUP];
    let sum = dispatch_bytes!(isa, B => run::<_, B>(group, query, &mut out));
    (out, sum)
}

struct GroupSums<'a, B> {
    group: &'a QuantizedWords,
    queries: &'a [Query],
    sums: MatMut<'a>,
    element: PhantomData<B>,
}

impl<V: Vector, B: ByteElement<Vector = V>> Tile<V> for GroupSums<'_, B> {
    #[inline(always)]
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, first_row: usize) {
        let mut sums = [V::zero(); ROWS];
        for first in (0..GROUP).step_by(VECTORS * V::LANES) {
            let weights = tile_weights::<V, B, ROWS, VECTORS>(self.group, &self.queries[first_row..], first);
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
fn tile_weights<V: Vector, B: ByteElement<Vector = V>, const ROWS: usize, const VECTORS: usize>(
    group: &QuantizedWords,
    queries: &[Query],
    first: usize,
) -> [[V; VECTORS]; ROWS] {
    let queries = &queries[..ROWS];
    let mut quads: [&[Quad]; ROWS] = [&[]; ROWS];
    for r in 0..ROWS {
        quads[r] = &queries[r].quads;
    }
    let dots = group.panel.products::<B, ROWS, VECTORS>(quads, first);

    let scales: [V; VECTORS] = load_vectors(&group.panel.scales.0[first..]);
    let biases: [V; VECTORS] = load_vectors(&group.bias_bits.0[first..]);
    let smallest_normal = V::splat((1 << MANTISSA_BITS) as f32);
    let mut weights = [[V::zero(); VECTORS]; ROWS];
    for r in 0..ROWS {
        let query = &queries[r];
        let scale = query.rounding.scale * BITS_PER_NAT;
        let slack = V::splat(query.rounding.slack(group.worst) * scale);
        for v in 0..VECTORS {
            let bound = V::from_ints(dots[r][v]).mul_add(V::splat(scale), slack);
            let bias = biases[v] + V::splat(query.shift_bits);
            weights[r][v] = V::from_bits(bound.mul_add(scales[v], bias).max(smallest_normal).round());
        }
    }
    weights
}

#[cfg(test)]
mod tests {
    use rand_xoshiro::{Xoshiro256PlusPlus, rand_core::SeedableRng};

    use super::*;
    use crate::{Matrix, draw::uniform, reference};

    /// Exactness rests on this, and a distribution test could miss a slight or rare breach.
    #[test]
    fn no_weight_is_below_the_true_one() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for (isa, features) in Isa::available().flat_map(|isa| [1, 2, 3, 17, 100, 515].map(|d| (isa, d))) {
            let size = 2.5 / (features as f32).sqrt();
            // Even words are constant, and the queries include every word: the worst case for 16-bit sums.
            let words = Matrix::from_fn(61, features, |word, _| match word % 2 {
                0 => size * (word as f32 / 30.0 - 1.0),
                _ => size * (2.0 * uniform(&mut rng) as f32 - 1.0),
            });
            let biases: Vec<f32> = (0..61).map(|_| -20.0 * uniform(&mut rng) as f32).collect();
            let groups = QuantizedWords::groups(isa, words.view(), &biases);
            for values in (0..61).map(|row| words.row(row)) {
                let (mut queries, mut bounded) = ([Query::default()], Vec::new());
                queries[0].set(isa, values);
                choose(&groups, &mut queries, 3.0, &mut bounded);
                assert_eq!(bounded, [true]);
                let (weights, _) = word_weights(isa, &groups[0], &queries[0]);
                for word in 0..61 {
                    let exact = queries[0]
                        .weight_of(reference::dot(values, words.row(word)) + f64::from(biases[word]));
                    let ratio = f64::from(weights[word]) / exact;
                    assert!((1.0..8.0).contains(&ratio), "{isa}, {features} features, word {word}: {ratio}");
                }
            }
        }
    }
}
