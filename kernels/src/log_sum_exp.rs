//! Log-sum-exp, and the softmax and the categorical draw that are built on it.

use crate::{
    Isa, MatRef,
    isa::dispatch,
    math::{exp_bounded, ln_lanes},
    meter::span,
    simd::{MAX_LANES, Vector},
    tile::{blocks, for_vectors, load_vectors},
};

/// The scores read twice, for their maximum and then their sum, while they are in L1. Sums across
/// blocks are in `f64`.
const BLOCK: usize = 2048;
/// The scores that a draw skips at a time.
const DRAW_GROUP: usize = 64;
/// Probabilities under this become zero, so that products with them are not denormal.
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
        dispatch!(isa, V => for block in scores.chunks(BLOCK) {
            self.raise(largest::<V>(block));
            self.sum += if self.max.is_finite() {
                f64::from(sum_of_exps::<V>(block, self.max))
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

    /// ln Σ exp(score). It is NaN if any score was, and −∞ if all were.
    pub fn value(self) -> f64 {
        f64::from(self.max) + if self.max.is_finite() { self.sum.ln() } else { self.sum * 0.0 }
    }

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
    dispatch!(isa, V => for rows in blocks(scores.rows(), V::LANES) {
        // A row for each lane, so that one log serves them all.
        let mut maxima = [0.0; MAX_LANES];
        let mut sums = [1.0; MAX_LANES];
        for (lane, row) in rows.clone().enumerate() {
            maxima[lane] = largest::<V>(scores.row(row));
        }
        for (lane, row) in rows.clone().enumerate() {
            sums[lane] = sum_of_exps::<V>(scores.row(row), maxima[lane]);
        }
        (V::load(&maxima) + ln_lanes(V::load(&sums))).store_some(&mut out[rows]);
    })
}

/// Turns scores into probabilities, and returns their log-sum-exp. Probabilities under 1e-25 become
/// zero. All are NaN unless the log-sum-exp is finite.
pub fn softmax(isa: Isa, scores: &mut [f32]) -> f64 {
    span!("softmax", Exp: scores.len(), bytes: 4 * scores.len());
    let total = LogSum::of(isa, scores);
    if total.is_distribution() {
        dispatch!(isa, V => normalize::<V>(scores, total));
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
    dispatch!(isa, V => search::<V>(scores, total.max, uniform * total.sum))
}

#[inline(always)]
fn search<V: Vector>(scores: &[f32], max: f32, target: f64) -> Option<usize> {
    let mut groups = Search::new(target);
    for (index, group) in scores.chunks(DRAW_GROUP).enumerate() {
        if groups.reaches(index, sum_of_exps::<V>(group, max)) {
            break;
        }
    }
    let (group, target) = groups.found?;
    let scores = scores.chunks(DRAW_GROUP).nth(group)?;
    let mut weights = [0.0; DRAW_GROUP];
    for_vectors!(V, lanes in scores.len() => {
        shifted_exp::<V>(&scores[lanes.clone()], max).store(&mut weights[lanes.start..])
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

    #[inline(always)]
    fn reaches(&mut self, index: usize, weight: f32) -> bool {
        if weight > 0.0 {
            self.found = Some((index, self.remaining));
        }
        self.remaining -= f64::from(weight);
        self.remaining < 0.0
    }

    #[inline(always)]
    pub(crate) fn through(weights: &[f32], target: f64) -> Option<usize> {
        let mut search = Self::new(target);
        weights.iter().enumerate().any(|(index, &weight)| search.reaches(index, weight));
        search.found.map(|(index, _)| index)
    }
}

/// The largest score that is not NaN.
#[inline(always)]
pub(crate) fn largest<V: Vector>(scores: &[f32]) -> f32 {
    // Four chains, to hide the latency of `max`.
    let mut max = [V::splat(f32::NEG_INFINITY); 4];
    let mut fours = scores.chunks_exact(4 * V::LANES);
    for four in &mut fours {
        let four: [V; 4] = load_vectors(four);
        for v in 0..4 {
            max[v] = max[v].max(four[v]);
        }
    }
    for rest in fours.remainder().chunks(V::LANES) {
        max[0] = max[0].max(V::load_or(rest, f32::NEG_INFINITY));
    }
    max[0].max(max[1]).max(max[2].max(max[3])).reduce_max()
}

#[inline(always)]
pub(crate) fn shifted_exp<V: Vector>(scores: &[f32], max: f32) -> V {
    exp_bounded(V::load_or(scores, f32::NEG_INFINITY) - V::splat(max))
}

#[inline(always)]
fn sum_of_exps<V: Vector>(scores: &[f32], max: f32) -> f32 {
    let mut sum = V::zero();
    let mut fours = scores.chunks_exact(4 * V::LANES);
    for four in &mut fours {
        let mut exps = [V::zero(); 4];
        for v in 0..4 {
            exps[v] = shifted_exp(&four[v * V::LANES..], max);
        }
        sum = sum + ((exps[0] + exps[1]) + (exps[2] + exps[3]));
    }
    for rest in fours.remainder().chunks(V::LANES) {
        sum = sum + shifted_exp(rest, max);
    }
    sum.reduce_add()
}

#[inline(always)]
fn normalize<V: Vector>(scores: &mut [f32], total: LogSum) {
    let (scale, smallest) = (V::splat(total.sum.recip() as f32), SMALLEST_PROBABILITY * total.sum as f32);
    for_vectors!(V, lanes in scores.len() => {
        let scores = &mut scores[lanes];
        (shifted_exp::<V>(scores, total.max).flush_below(smallest) * scale).store_some(scores)
    })
}
