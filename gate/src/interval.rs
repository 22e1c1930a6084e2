//! A robust estimate of a ratio, with a confidence interval that assumes no distribution.

use serde::Serialize;

/// The chance that the true ratio lies beyond one given end of the interval.
const TAIL: f64 = 0.025;

/// The fewest ratios that give a 95% interval: six agree by luck once in 64.
pub const MIN_RATIOS: usize = 6;

/// A ratio and its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    pub low: f64,
    pub estimate: f64,
    pub high: f64,
}

impl Interval {
    /// The Hodges-Lehmann estimate and Wilcoxon's signed-rank interval, on a log scale. With equal code
    /// and alternating order a log ratio is symmetric about zero, which is all that they need.
    ///
    /// Returns `None` for fewer than [`MIN_RATIOS`].
    pub fn of(ratios: &[f64]) -> Option<Self> {
        let trim = rank_sums_in_tail(ratios.len()).checked_sub(1)?;
        let mut means: Vec<f64> = ratios
            .iter()
            .enumerate()
            .flat_map(|(i, a)| ratios[i..].iter().map(move |b| (a * b).sqrt()))
            .collect();
        means.sort_by(f64::total_cmp);
        let last = means.len() - 1;
        let estimate = (means[last / 2] * means[last.div_ceil(2)]).sqrt();
        Some(Self { low: means[trim], estimate, high: means[last - trim] })
    }
}

/// How many of the smallest signed-rank sums of `n` values are together no likelier than [`TAIL`].
fn rank_sums_in_tail(n: usize) -> usize {
    let mut chance = vec![0.0; n * (n + 1) / 2 + 1];
    chance[0] = 1.0;
    for rank in 1..=n {
        for sum in (0..chance.len()).rev() {
            let with_rank = sum.checked_sub(rank).map_or(0.0, |rest| chance[rest]);
            chance[sum] = (chance[sum] + with_rank) / 2.0;
        }
    }
    let mut total = 0.0;
    chance
        .iter()
        .take_while(|&&p| {
            total += p;
            total <= TAIL
        })
        .count()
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
    fn too_few_ratios_give_no_interval() {
        assert!((0..MIN_RATIOS).all(|n| Interval::of(&vec![1.0; n]).is_none()));
        assert!(Interval::of(&[1.0; MIN_RATIOS]).is_some());
    }

    #[test]
    fn an_outlier_does_not_move_the_interval() {
        let mut ratios = [1.0; 12];
        ratios[3] = 50.0;
        assert_eq!(Interval::of(&ratios), Some(Interval { low: 1.0, estimate: 1.0, high: 1.0 }));
    }
}
