//! Timing on a noisy machine: rivals take turns, and medians are compared.

use std::time::{Duration, Instant};

/// A time with a larger spread than this is flagged as noisy.
pub const NOISY_SPREAD: f64 = 0.05;

const ROUNDS: u32 = 15;
const FEWEST_ROUNDS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Timing {
    /// The median seconds of one run.
    pub median: f64,
    /// The distance between the quartiles, as a share of the median.
    pub spread: f64,
}

impl Timing {
    /// The quartiles are rounded outwards, so that of three times the spread takes in all.
    pub(super) fn of(times: &[f64]) -> Self {
        let times = sorted(times.iter().copied());
        let last = times.len() - 1;
        let median = times[last / 2];
        Self { median, spread: (times[last - last / 4] - times[last / 4]) / median }
    }

    pub(super) fn is_noisy(self) -> bool {
        self.spread > NOISY_SPREAD
    }
}

/// Times each of `jobs` in turn, over and over, for about `budget` each. `after_round` is not timed.
pub(super) fn time_together<J: Copy>(
    budget: Duration,
    jobs: &[J],
    mut run: impl FnMut(J),
    mut after_round: impl FnMut(),
) -> Vec<Timing> {
    let started = Instant::now();
    let patience = 2 * jobs.len() as u32 * budget;
    let mut times = vec![Vec::new(); jobs.len()];
    for round in 0..ROUNDS {
        if round >= FEWEST_ROUNDS && started.elapsed() > patience {
            break;
        }
        for (&job, times) in jobs.iter().zip(&mut times) {
            // The job before has taken the caches.
            if jobs.len() > 1 || round == 0 {
                run(job);
            }
            times.push(mean_seconds(budget / ROUNDS, || run(job)));
        }
        after_round();
    }
    times.iter().map(|times| Timing::of(times)).collect()
}

pub(super) fn time(budget: Duration, mut run: impl FnMut()) -> Timing {
    time_together(budget, &[()], |()| run(), || {})[0]
}

/// Runs at least once, and until `duration` has passed.
pub(super) fn mean_seconds(duration: Duration, mut run: impl FnMut()) -> f64 {
    let start = Instant::now();
    let mut runs = 0u32;
    while runs == 0 || start.elapsed() < duration {
        // Growing batches keep the clock's own cost out of short runs.
        let batch = (runs / 4).max(1);
        (0..batch).for_each(|_| run());
        runs += batch;
    }
    start.elapsed().as_secs_f64() / f64::from(runs)
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

pub(super) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let values = sorted(values);
    values[(values.len() - 1) / 2]
}

pub(super) fn lower_quartile(values: impl Iterator<Item = f64>) -> f64 {
    let values = sorted(values);
    values[(values.len() - 1) / 4]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_makes_few_times_noisy_but_not_many() {
        assert_eq!(Timing::of(&[2.0, 3.0, 2.0]), Timing { median: 2.0, spread: 0.5 });
        assert_eq!(Timing::of(&[2.0, 3.0, 2.0, 2.0, 1.0]), Timing { median: 2.0, spread: 0.0 });
    }
}
