//! Timing on a noisy machine: rivals take turns, and medians are compared.

use std::time::{Duration, Instant};

const ROUNDS: usize = 15;
const FEWEST_ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    /// The median seconds of one run.
    pub median: f64,
    /// The interquartile range, as a share of the median.
    pub spread: f64,
}

/// Times each job in turn, over and over, for about `budget` each.
pub(super) fn time_together<const N: usize>(budget: Duration, mut run: impl FnMut(usize)) -> [Timing; N] {
    let (started, mut samples) = (Instant::now(), [const { Vec::new() }; N]);
    for round in 0..ROUNDS {
        if round >= FEWEST_ROUNDS && started.elapsed() > 2 * N as u32 * budget {
            break;
        }
        for (job, samples) in samples.iter_mut().enumerate() {
            // The last job has taken the caches.
            if N > 1 || round == 0 {
                run(job);
            }
            let (start, mut runs) = (Instant::now(), 0);
            while runs == 0 || start.elapsed() < budget / ROUNDS as u32 {
                // Doubling keeps the clock's own cost out of short runs.
                let batch = (runs / 4).max(1);
                (0..batch).for_each(|_| run(job));
                runs += batch;
            }
            samples.push(start.elapsed().as_secs_f64() / f64::from(runs));
        }
    }
    samples.map(|samples| {
        let quartile = |which: usize| quartile(samples.iter().copied(), which);
        Timing { median: quartile(2), spread: (quartile(3) - quartile(1)) / quartile(2) }
    })
}

pub(super) fn time(budget: Duration, mut run: impl FnMut()) -> Timing {
    time_together::<1>(budget, |_| run())[0]
}

/// The value with this many quarters of the others below it, rounded down.
fn quartile(values: impl Iterator<Item = f64>, quarters: usize) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) * quarters / 4]
}

pub(super) fn median(values: impl Iterator<Item = f64>) -> f64 {
    quartile(values, 2)
}

pub(super) fn lower_quartile(values: impl Iterator<Item = f64>) -> f64 {
    quartile(values, 1)
}
