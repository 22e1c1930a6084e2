//! A softmax that keeps only a few of its probabilities, without bias.
//!
//! 1. A probability at or above the floor is kept as it is.
//! 2. The others are laid end to end, and a mark is set at a random offset and at every floor's length
//!    from it. One that holds a mark becomes the floor, and the rest are dropped.
//!
//! So each keeps its expected value, and the total moves by less than one floor. This is systematic
//! sampling. The order is lane by lane, so that each lane keeps a running sum of its own.

use crate::{
    Isa,
    isa::dispatch,
    log_sum_exp::{largest, shifted_exp},
    meter::span,
    simd::{IntVector, MAX_LANES, Vector},
    tile::for_vectors,
};

/// Lengths are integers, with a floor as 2 to this power, so that running sums are exact.
const FLOOR_BITS: i32 = 22;
const FLOOR: i32 = 1 << FLOOR_BITS;

/// A position in a list, with its weight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weighted {
    /// The position.
    pub index: u32,
    /// The weight.
    pub weight: f32,
}

/// Replaces `kept` by a sparse form of softmax(`scores`), in ascending order: at most 1 / `floor` + 1
/// weights, each at least `floor`, whose expected values over `uniform` in [0, 1) are the probabilities.
///
/// The score at `left_out` counts in the softmax, but is never kept. `scores` is used as scratch. Returns
/// the log-sum-exp, and keeps nothing unless that is finite.
pub fn sparse_softmax(
    isa: Isa,
    scores: &mut [f32],
    left_out: Option<usize>,
    floor: f32,
    uniform: f32,
    kept: &mut Vec<Weighted>,
) -> f32 {
    assert!(floor > 0.0 && floor <= 1.0, "the floor must be above 0 and at most 1");
    assert!(left_out.is_none_or(|index| index < scores.len()), "no such score");
    assert!(u32::try_from(scores.len()).is_ok(), "there are too many scores");
    span!("sparse_softmax", Exp: scores.len(), bytes: 4 * scores.len());
    kept.clear();
    dispatch!(isa, V => {
        let max = largest::<V>(scores);
        let total = exponentiate::<V>(scores, max);
        let log_sum = max + total.ln();
        if log_sum.is_finite() {
            if let Some(index) = left_out {
                scores[index] = 0.0;
            }
            select::<V>(scores, total, floor, uniform, kept);
        }
        log_sum
    })
}

/// Replaces each score by exp(score − `max`), and returns their sum.
#[inline(always)]
fn exponentiate<V: Vector>(scores: &mut [f32], max: f32) -> f32 {
    let mut sum = V::zero();
    for_vectors!(V, lanes in scores.len() => {
        let scores = &mut scores[lanes];
        let weights = shifted_exp::<V>(scores, max);
        sum = sum + weights;
        weights.store_some(scores)
    });
    sum.reduce_add()
}

/// Each weight's length. One that is a whole floor long always holds a mark, and moves no other's.
#[inline(always)]
fn lengths<V: Vector>(weights: &[f32], scale: V) -> V::Ints {
    (V::load_or(weights, 0.0) * scale).min(V::splat(FLOOR as f32)).round()
}

#[inline(always)]
fn select<V: Vector>(weights: &[f32], total: f32, floor: f32, uniform: f32, kept: &mut Vec<Weighted>) {
    let scale = V::splat(FLOOR as f32 / (floor * total));
    // Only the distance past the last mark matters, so sums may wrap.
    let mut lane_lengths = V::Ints::splat(0);
    for_vectors!(V, lanes in weights.len() => lane_lengths = lane_lengths + lengths(&weights[lanes], scale));

    let mut starts = [0i32; MAX_LANES];
    V::store_ints(lane_lengths, &mut starts);
    let mut position = (uniform * FLOOR as f32) as i32;
    for start in &mut starts[..V::LANES] {
        let length = std::mem::replace(start, position);
        position = position.wrapping_add(length);
    }

    let per_total = total.recip();
    let mut positions = V::load_ints(&starts);
    for (chunk, weights) in weights.chunks(64).enumerate() {
        let mut marked = 0u64;
        for_vectors!(V, lanes in weights.len() => {
            positions = (positions & V::Ints::splat(FLOOR - 1)) + lengths(&weights[lanes.clone()], scale);
            marked |= u64::from(positions.shift_left(31 - FLOOR_BITS).signs()) << lanes.start
        });
        while marked != 0 {
            let at = marked.trailing_zeros() as usize;
            marked &= marked - 1;
            let probability = weights[at] * per_total;
            let weight = if probability > floor { probability } else { floor };
            kept.push(Weighted { index: (64 * chunk + at) as u32, weight });
        }
    }
}
