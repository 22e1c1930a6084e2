//! Log-sum-exp, and the softmax and the categorical draw that are built on it.
//!
//! For each block of scores:
//!
//! 1. Find its largest. If that is the largest so far, rescale the running sum to it.
//! 2. Sum exp(score − largest) in `f32`. No term is above one, so nothing overflows.
//! 3. Add that to the running sum in `f64`, so that the error does not grow with the vocabulary.
//!
//! The result is largest + ln(sum). A block stays in L1 between steps 1 and 2, so memory is read once.

use crate::{
    Isa, MatRef,
    dispatch::dispatch,
    math::{exp_bounded, flush_below, ln_lanes},
    meter::span,
    simd::{FloatVector, MAX_LANES, Simd},
    tile::{blocks, for_vectors, load_vectors},
};

/// The scores of a block: 8 KiB.
const BLOCK: usize = 2048;
/// The scores that a draw skips at a time.
const DRAW_GROUP: usize = 64;
/// Probabilities under this become zero, so that their products with anything above 1e-12 are not denormal.
const SMALLEST_PROBABILITY: f32 = 1e-25;

/// A running ln Σ exp(score), for scores that are never all stored at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogSum {
    max: f32,
    /// Σ exp(score − max).
    sum: f64,
}

impl LogSum {
    /// The sum of no scores.
    pub const EMPTY: Self = Self { max: f32::NEG_INFINITY, sum: 0.0 };

    /// The sum of `scores`.
    pub fn of(isa: Isa, scores: &[f32]) -> Self {
        let mut total = Self::EMPTY;
        total.add(isa, scores);
        total
    }

    /// Takes in more scores.
    pub fn add(&mut self, isa: Isa, scores: &[f32]) {
        span!("LogSum::add", Exp: scores.len(), bytes: 4 * scores.len());
        dispatch!(isa, simd => for block in scores.chunks(BLOCK) {
            self.raise(largest(simd, block));
            self.sum += if self.max.is_finite() {
                f64::from(sum_of_exps(simd, block, self.max))
            } else if block.iter().any(|score| score.is_nan()) {
                f64::NAN
            } else {
                0.0
            };
        })
    }

    /// Takes in another sum.
    pub fn merge(&mut self, mut other: Self) {
        self.raise(other.max);
        other.raise(self.max);
        self.sum += other.sum;
    }

    /// ln Σ exp(score). It is NaN if any score was NaN, and −∞ if all were −∞.
    pub fn value(self) -> f64 {
        if self.sum.is_nan() {
            f64::NAN
        } else if self.max.is_finite() {
            f64::from(self.max) + self.sum.ln()
        } else {
            f64::from(self.max)
        }
    }

    /// Rescales the sum to `max`, if that is larger.
    #[inline(always)]
    fn raise(&mut self, max: f32) {
        if max > self.max {
            if self.sum > 0.0 {
                self.sum *= (f64::from(self.max) - f64::from(max)).exp();
            }
            self.max = max;
        }
    }

    fn is_distribution(self) -> bool {
        self.max.is_finite() && !self.sum.is_nan()
    }
}

/// ln Σ exp(score), within 1e-6 and the result's own rounding.
pub fn log_sum_exp(isa: Isa, scores: &[f32]) -> f32 {
    LogSum::of(isa, scores).value() as f32
}

/// [`log_sum_exp`] of each row, for rows so short that a call for each would cost as much as its work.
/// It sums in `f32`, and gives NaN unless a row's largest score is finite.
pub fn log_sum_exp_rows(isa: Isa, scores: MatRef<'_>, out: &mut [f32]) {
    assert_eq!(scores.rows(), out.len(), "the lengths differ");
    span!("log_sum_exp_rows", Exp: out.len() * scores.cols(), bytes: 4 * out.len() * scores.cols());
    dispatch!(isa, simd => for rows in blocks(scores.rows(), simd.lanes()) {
        // A row for each lane, so that one log serves them all.
        let mut maxima = [0.0; MAX_LANES];
        let mut sums = [1.0; MAX_LANES];
        for (lane, row) in rows.clone().enumerate() {
            maxima[lane] = largest(simd, scores.row(row));
        }
        for (lane, row) in rows.clone().enumerate() {
            sums[lane] = sum_of_exps(simd, scores.row(row), maxima[lane]);
        }
        (simd.load(&maxima) + ln_lanes(simd, simd.load(&sums))).store_some(&mut out[rows]);
    })
}

/// Turns scores into probabilities, and returns their log-sum-exp. Probabilities under 1e-25 become
/// zero. All are NaN unless the log-sum-exp is finite.
pub fn softmax(isa: Isa, scores: &mut [f32]) -> f64 {
    span!("softmax", Exp: scores.len(), bytes: 4 * scores.len());
    let total = LogSum::of(isa, scores);
    if total.is_distribution() {
        dispatch!(isa, simd => normalize(simd, scores, total));
    } else {
        scores.fill(f32::NAN);
    }
    total.value()
}

/// The index that `uniform`, in [0, 1), selects from softmax(`scores`). `None` unless the log-sum-exp
/// is finite.
pub fn draw(isa: Isa, scores: &[f32], uniform: f64) -> Option<usize> {
    span!("draw", Exp: scores.len(), bytes: 4 * scores.len());
    draw_given(isa, scores, LogSum::of(isa, scores), uniform)
}

/// [`draw`], for scores whose sum is known.
pub(crate) fn draw_given(isa: Isa, scores: &[f32], total: LogSum, uniform: f64) -> Option<usize> {
    if !total.is_distribution() {
        return None;
    }
    dispatch!(isa, simd => search(simd, scores, total.max, uniform * total.sum))
}

/// The index at which the running sum of exp(score − `max`) passes `target`. It finds the group by the groups'
/// sums, and then the score within it.
#[inline(always)]
fn search<S: Simd>(simd: S, scores: &[f32], max: f32, target: f64) -> Option<usize> {
    let mut groups = Search::new(target);
    for (index, group) in scores.chunks(DRAW_GROUP).enumerate() {
        if groups.reaches(index, sum_of_exps(simd, group, max)) {
            break;
        }
    }
    let (group, target) = groups.found?;
    let scores = scores.chunks(DRAW_GROUP).nth(group)?;
    let mut weights = [0.0; DRAW_GROUP];
    for_vectors!(simd, lanes in scores.len() => {
        shifted_exp(simd, &scores[lanes.clone()], max).store(&mut weights[lanes.start..])
    });
    Some(group * DRAW_GROUP + Search::through(&weights, target)?)
}

/// Finds where a running sum of weights passes a target. If rounding leaves the target beyond the
/// end, it settles on the last weight above zero.
pub(crate) struct Search {
    remaining: f64,
    /// The index, and how far into its weight the target lies.
    found: Option<(usize, f64)>,
}

impl Search {
    #[inline(always)]
    fn new(target: f64) -> Self {
        Self { remaining: target, found: None }
    }

    /// Adds one weight, and tells whether the sum has passed the target.
    #[inline(always)]
    fn reaches(&mut self, index: usize, weight: f32) -> bool {
        if weight > 0.0 {
            self.found = Some((index, self.remaining));
        }
        self.remaining -= f64::from(weight);
        self.remaining < 0.0
    }

    /// The index of the weight that `target` falls in. `None` if none is above zero.
    #[inline(always)]
    pub(crate) fn through(weights: &[f32], target: f64) -> Option<usize> {
        let mut search = Self::new(target);
        for (index, &weight) in weights.iter().enumerate() {
            if search.reaches(index, weight) {
                break;
            }
        }
        search.found.map(|(index, _)| index)
    }
}

/// The largest score that is not NaN.
#[inline(always)]
pub(crate) fn largest<S: Simd>(simd: S, scores: &[f32]) -> f32 {
    // Four chains, to hide the latency of `max`.
    let mut max = [simd.splat(f32::NEG_INFINITY); 4];
    let mut fours = scores.chunks_exact(4 * S::LANES);
    for four in &mut fours {
        let four: [S::Floats; 4] = load_vectors(simd, four);
        for v in 0..4 {
            max[v] = max[v].max(four[v]);
        }
    }
    for rest in fours.remainder().chunks(S::LANES) {
        max[0] = max[0].max(simd.load_or(rest, f32::NEG_INFINITY));
    }
    max[0].max(max[1]).max(max[2].max(max[3])).reduce_max()
}

/// exp(score − `max`) for up to a vector of scores. The other lanes are zero.
#[inline(always)]
pub(crate) fn shifted_exp<S: Simd>(simd: S, scores: &[f32], max: f32) -> S::Floats {
    exp_bounded(simd, simd.load_or(scores, f32::NEG_INFINITY) - simd.splat(max))
}

#[inline(always)]
fn sum_of_exps<S: Simd>(simd: S, scores: &[f32], max: f32) -> f32 {
    let mut sum = simd.zero();
    // Four exps at a time, so that their long chains overlap.
    let mut fours = scores.chunks_exact(4 * S::LANES);
    for four in &mut fours {
        let mut exps = [simd.zero(); 4];
        for v in 0..4 {
            exps[v] = shifted_exp(simd, &four[v * S::LANES..], max);
        }
        sum = sum + ((exps[0] + exps[1]) + (exps[2] + exps[3]));
    }
    for rest in fours.remainder().chunks(S::LANES) {
        sum = sum + shifted_exp(simd, rest, max);
    }
    sum.reduce_add()
}

#[inline(always)]
fn normalize<S: Simd>(simd: S, scores: &mut [f32], total: LogSum) {
    let scale = simd.splat(total.sum.recip() as f32);
    let smallest_weight = SMALLEST_PROBABILITY * total.sum as f32;
    for_vectors!(simd, lanes in scores.len() => {
        let scores = &mut scores[lanes];
        let weights = shifted_exp(simd, scores, total.max);
        (flush_below(simd, weights, smallest_weight) * scale).store_some(scores)
    })
}
