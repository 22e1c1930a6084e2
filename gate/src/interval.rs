//! The ratio of two sets of times, with a confidence interval that assumes no distribution.
//!
//! There are two ways to take it, for two kinds of noise:
//!
//! - If the machine's speed wanders slowly, neighbouring runs share it, and the ratios of *pairs* agree.
//! - If a neighbour on the same core comes and goes, a run is either undisturbed or far slower. Pairs then
//!   scatter widely, but each side's *fastest* runs agree.

use serde::Serialize;

/// The chance that the true ratio lies beyond one given end of the interval.
const TAIL: f64 = 0.025;

/// The fewest ratios that give a 95% interval: six agree by luck once in 64.
pub const MIN_RATIOS: usize = 6;

/// One run in this many may be faster than the code usually is.
const RUNS_FOR_A_LUCKY_ONE: usize = 20;

/// A ratio and its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    pub low: f64,
    pub estimate: f64,
    pub high: f64,
}

impl Interval {
    /// The head's time over the base's, in whichever way is more precise. Equal indices ran back to back.
    ///
    /// Returns `None` for fewer than [`MIN_RATIOS`] pairs.
    pub fn between(base: &[f64], head: &[f64]) -> Option<Self> {
        let by_pairs = Self::of_pairs(&ratios(head, base))?;
        let by_fastest = Self::of_fastest(base, head);
        Some(by_fastest.filter(|fastest| fastest.width() < by_pairs.width()).unwrap_or(by_pairs))
    }

    fn width(self) -> f64 {
        self.high / self.low
    }

    /// A precedence test: were the sides equally fast, many runs of one would seldom beat the best of the other.
    fn of_fastest(base: &[f64], head: &[f64]) -> Option<Self> {
        let count = base.len().min(head.len());
        let base = sorted(&base[..count]);
        let head = sorted(&head[..count]);
        // With many runs the very best are passed over, as they may be lucky ones.
        let best = count / RUNS_FOR_A_LUCKY_ONE;
        // Half the tail, since choosing between two ways gives chance two tries.
        let many = (best..count).find(|&many| chance_to_precede(count, many, best) <= TAIL / 2.0)?;
        Some(Self {
            low: head[best] / base[many],
            estimate: median(&ratios(&head[best..=many], &base[best..=many])),
            high: head[many] / base[best],
        })
    }

    /// The Hodges-Lehmann estimate and Wilcoxon's signed-rank interval, on a log scale. With equal code
    /// and alternating order a log ratio is symmetric about zero, which is all that they need.
    fn of_pairs(ratios: &[f64]) -> Option<Self> {
        // Both come from the means of all pairs of ratios, in order. The estimate is the middle one, and the
        // interval is what remains when this many are dropped from each end.
        let dropped = rank_sums_in_tail(ratios.len()).checked_sub(1)?;
        let mut means = Vec::new();
        for (index, first) in ratios.iter().enumerate() {
            means.extend(ratios[index..].iter().map(|second| (first * second).sqrt()));
        }
        means.sort_by(f64::total_cmp);
        Some(Self { low: means[dropped], estimate: median(&means), high: means[means.len() - 1 - dropped] })
    }
}

/// The middle of some positive values, or the geometric mean of the middle two. There must be at least one.
fn median(values: &[f64]) -> f64 {
    let sorted = sorted(values);
    let last = sorted.len() - 1;
    (sorted[last / 2] * sorted[last.div_ceil(2)]).sqrt()
}

/// The time that stands for some times, of which there must be at least one.
///
/// Other work only ever adds time, so a fast one says most about the code. The very fastest may be lucky.
pub fn typical(times: &[f64]) -> f64 {
    sorted(times)[times.len() / 10]
}

/// From the smallest up.
pub fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// Each value of `over` divided by its partner in `under`.
fn ratios(over: &[f64], under: &[f64]) -> Vec<f64> {
    over.iter().zip(under).map(|(over, under)| over / under).collect()
}

/// The chance that one side's run of rank `own` beats the other's of rank `other`, if both sides have `count`
/// runs and are equally fast. The fastest has rank 0.
fn chance_to_precede(count: usize, own: usize, other: usize) -> f64 {
    // It does if no more than `other` of this many fastest runs are the other side's.
    let fastest = own + other + 1;
    let ways: f64 = (0..=other).map(|others| choose(count, others) * choose(count, fastest - others)).sum();
    ways / choose(2 * count, fastest)
}

/// The binomial coefficient.
fn choose(all: usize, some: usize) -> f64 {
    (0..some).map(|taken| all.saturating_sub(taken) as f64 / (taken + 1) as f64).product()
}

/// How many of the smallest signed-rank sums of `count` values are together no likelier than [`TAIL`].
fn rank_sums_in_tail(count: usize) -> usize {
    // Each rank joins the sum on the toss of a coin. This is the chance of each sum.
    // The tail ends before the middle sum, so larger ones are left out.
    let mut chances = vec![0.0; count * (count + 1) / 4 + 1];
    chances[0] = 1.0;
    for rank in 1..=count {
        for sum in (0..chances.len()).rev() {
            let with_rank = sum.checked_sub(rank).map_or(0.0, |rest| chances[rest]);
            chances[sum] = (chances[sum] + with_rank) / 2.0;
        }
    }
    let mut tail = 0.0;
    for (sum, chance) in chances.iter().enumerate() {
        tail += chance;
        if tail > TAIL {
            return sum;
        }
    }
    chances.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tails_match_the_signed_rank_table() {
        for (n, critical) in [(6, 0), (8, 3), (10, 8), (20, 52), (30, 137)] {
            assert_eq!(rank_sums_in_tail(n), critical + 1, "n = {n}");
        }
    }

    #[test]
    fn chances_to_precede_match_a_count_of_orders() {
        // Of the 924 orders of six and six, 7 start with five of one side's, and 37 have five before the
        // other's second.
        assert!((chance_to_precede(6, 4, 0) - 7.0 / 924.0).abs() < 1e-12);
        assert!((chance_to_precede(6, 4, 1) - 37.0 / 924.0).abs() < 1e-12);
    }

    #[test]
    fn the_more_precise_way_is_taken() {
        let wandering: Vec<f64> = (10..30).map(f64::from).collect();
        let doubled: Vec<f64> = wandering.iter().map(|time| 2.0 * time).collect();
        let exactly_double = Some(Interval { low: 2.0, estimate: 2.0, high: 2.0 });
        assert_eq!(Interval::between(&wandering, &doubled), exactly_double);
        // No pair is undisturbed on both sides.
        assert_eq!(Interval::between(&[1.0, 1.5].repeat(10), &[3.0, 2.0].repeat(10)), exactly_double);
    }

    #[test]
    fn too_few_ratios_give_no_interval() {
        assert!((0..MIN_RATIOS).all(|n| Interval::of_pairs(&vec![1.0; n]).is_none()));
        assert!(Interval::of_pairs(&[1.0; MIN_RATIOS]).is_some());
    }

    #[test]
    fn an_outlier_does_not_move_the_interval() {
        let mut ratios = [1.0; 12];
        ratios[3] = 50.0;
        assert_eq!(Interval::of_pairs(&ratios), Some(Interval { low: 1.0, estimate: 1.0, high: 1.0 }));
    }
}
