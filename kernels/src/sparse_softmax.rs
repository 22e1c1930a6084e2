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
    dispatch::dispatch,
    log_sum_exp::{largest, shifted_exp},
    meter::span,
    simd::{FloatVector, IntVector, MAX_LANES, Simd},
    tile::for_vectors,
};

/// Lengths are integers, with a floor as 2 to this power, so that running sums are exact. An `f32`
/// holds each such length exactly.
const FLOOR_BITS: i32 = 22;
const FLOOR: i32 = 1 << FLOOR_BITS;
/// The weights whose marks are collected at a time, as the bits of a `u64`.
const CHUNK: usize = u64::BITS as usize;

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
    dispatch!(isa, simd => {
        let max = largest(simd, scores);
        let total = exponentiate(simd, scores, max);
        let log_sum = max + total.ln();
        if log_sum.is_finite() {
            if let Some(index) = left_out {
                scores[index] = 0.0;
            }
            select(simd, scores, total, floor, uniform, kept);
        }
        log_sum
    })
}

/// Replaces each score by exp(score − `max`), and returns their sum.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, scores: &mut [f32], max: f32) -> f32 {
    let mut sum = simd.zero();
    for_vectors!(simd, lanes in scores.len() => {
        let scores = &mut scores[lanes];
        let weights = shifted_exp(simd, scores, max);
        sum = sum + weights;
        weights.store_some(scores)
    });
    sum.reduce_add()
}

/// Each weight's length. One that is a whole floor long always holds a mark, and moves no other's.
#[inline(always)]
fn lengths<S: Simd>(simd: S, weights: &[f32], scale: S::Floats) -> S::Ints {
    (simd.load_or(weights, 0.0) * scale).min(simd.splat(FLOOR as f32)).round()
}

/// Where each lane's running sum starts: at the random offset, plus the lengths of all the lanes before it.
#[inline(always)]
fn lane_starts<S: Simd>(simd: S, weights: &[f32], scale: S::Floats, uniform: f32) -> S::Ints {
    // Only the distance past the last mark matters, so sums may wrap.
    let mut totals = simd.splat_int(0);
    for_vectors!(simd, lanes in weights.len() => totals = totals + lengths(simd, &weights[lanes], scale));
    let mut lane_lengths = [0i32; MAX_LANES];
    totals.store_ints(&mut lane_lengths);

    let mut starts = [0i32; MAX_LANES];
    let mut position = (uniform * FLOOR as f32) as i32;
    for lane in 0..S::LANES {
        starts[lane] = position;
        position = position.wrapping_add(lane_lengths[lane]);
    }
    simd.load_ints(&starts)
}

/// Keeps the weights that hold a mark. `total` turns a weight into a probability.
#[inline(always)]
fn select<S: Simd>(simd: S, weights: &[f32], total: f32, floor: f32, uniform: f32, kept: &mut Vec<Weighted>) {
    let scale = simd.splat(FLOOR as f32 / (floor * total));
    let per_total = total.recip();
    let mut positions = lane_starts(simd, weights, scale, uniform);
    for (chunk, weights) in weights.chunks(CHUNK).enumerate() {
        let mut marked = 0u64;
        for_vectors!(simd, lanes in weights.len() => {
            let past_last_mark = positions & simd.splat_int(FLOOR - 1);
            positions = past_last_mark + lengths(simd, &weights[lanes.clone()], scale);
            // A position is now under two floors. So it has passed a mark if its `FLOOR` bit is set.
            let passed = positions.shift_left(31 - FLOOR_BITS).signs();
            marked |= u64::from(passed) << lanes.start
        });
        while marked != 0 {
            let at = marked.trailing_zeros() as usize;
            // Clears the lowest bit that is set.
            marked &= marked - 1;
            let probability = weights[at] * per_total;
            let weight = if probability > floor { probability } else { floor };
            kept.push(Weighted { index: (CHUNK * chunk + at) as u32, weight });
        }
    }
}
