//! A training step or a whole job on one thread, kernel by kernel.
//!
//! The same *lap* of the work is run in three ways. One counts each kernel's operations and bytes, one is
//! sampled for each kernel's share of the time, and one is only timed. So the [`meter`] adds nothing to the total.

use std::time::{Duration, Instant};

use frbm_kernels::meter::{self, Samples, Tally};
use serde::Serialize;

use super::{
    Limits,
    limits::{Demand, Resource},
    scaling::STEPS,
    timing::{Timing, mean_seconds, median},
    workload::Task,
};
use crate::{Result, error::require, train::Trainer};

const FEWEST_ROUNDS: usize = 3;
/// With fewer samples, a share can be out by ten points or more. With none, all the time counts as outside.
const ENOUGH_SAMPLES: u64 = 100;
/// A job's lap repeats it for about this long, which is a few hundred samples.
const SHORTEST_LAP: Duration = Duration::from_millis(30);
/// A sampled lap that took this many times the fastest has lost its core for a while. All the samples of that
/// while went to one kernel, so the lap is left out, unless it is among the faster half.
const DISTURBED: f64 = 1.1;

/// Where one thread's time goes in a step or a job. All figures are for one step, or one run of the job.
#[derive(Clone, Debug, Serialize)]
pub struct Split {
    /// The workload.
    pub name: &'static str,
    /// Its median time, with nothing recorded.
    pub seconds: f64,
    /// The interquartile range of that time, as a share of it.
    pub spread: f64,
    /// Whether the spread is above [`NOISY_SPREAD`](super::NOISY_SPREAD).
    pub noisy: bool,
    /// Its median time while it was sampled.
    pub sampled_seconds: f64,
    /// The samples that the shares rest on.
    pub samples: u64,
    /// Each kernel, from the largest saving to the smallest.
    pub kernels: Vec<KernelTime>,
    /// The time outside every kernel. With theirs it adds up to `seconds`.
    pub outside_seconds: f64,
}

/// One kernel's part in a [`Split`].
#[derive(Clone, Debug, Serialize)]
pub struct KernelTime {
    /// Its function in the kernels' crate.
    pub name: &'static str,
    /// Its calls.
    pub calls: f64,
    /// Its time.
    pub seconds: f64,
    /// Twice the standard error of that time, from the number of samples.
    pub error_seconds: f64,
    /// The kind of operation that it spends most on.
    pub operation: &'static str,
    /// How many of those it does.
    pub operations: f64,
    /// The bytes that its calls read or write.
    pub bytes: f64,
    /// What binds a call of its mean size, if that call's data are in the nearest caches that can hold them.
    pub limit: &'static str,
    /// Its time at that limit.
    pub limit_seconds: f64,
    /// What reaching that limit would save.
    pub saving_seconds: f64,
}

/// Work that does the same each time.
trait Lap {
    /// The steps, or the runs of the job, in a lap.
    fn runs(&self) -> usize;
    /// Gets ready for a lap. This is not measured.
    fn rewind(&mut self) {}
    fn run_once(&mut self);

    fn run(&mut self) {
        (0..self.runs()).for_each(|_| self.run_once());
    }

    /// Returns the seconds of a run.
    fn run_timed(&mut self) -> f64 {
        mean_seconds(Duration::ZERO, || self.run()) / self.runs() as f64
    }
}

struct JobLap {
    job: Task,
    runs: usize,
}

impl Lap for JobLap {
    fn runs(&self) -> usize {
        self.runs
    }

    fn run_once(&mut self) {
        (self.job)();
    }
}

/// As many steps as take in one refresh of the preconditioners.
struct StepLap<'a, Rewind> {
    trainer: &'a mut Trainer,
    rewind: Rewind,
    is_finite: bool,
}

impl<Rewind: Fn(&mut Trainer)> Lap for StepLap<'_, Rewind> {
    fn runs(&self) -> usize {
        STEPS
    }

    fn rewind(&mut self) {
        (self.rewind)(self.trainer);
    }

    fn run_once(&mut self) {
        self.is_finite &= self.trainer.step();
    }
}

impl Split {
    /// Whether its shares rest on too few samples to go by.
    pub fn has_too_few_samples(&self) -> bool {
        self.samples < ENOUGH_SAMPLES
    }

    /// Rayon's current pool must have one thread, as the meter sees no other.
    pub(super) fn of_job(name: &'static str, mut job: Task, limits: &Limits, budget: Duration) -> Self {
        let runs = (SHORTEST_LAP.as_secs_f64() / mean_seconds(SHORTEST_LAP, &mut job)).ceil() as usize;
        Self::measure(name, &mut JobLap { job, runs }, limits, budget)
    }

    /// As [`of_job`](Self::of_job), for a trainer that is past its first steps.
    pub(super) fn of_step(
        name: &'static str,
        trainer: &mut Trainer,
        limits: &Limits,
        budget: Duration,
    ) -> Result<Self> {
        let bookmark = trainer.bookmark();
        let rewind = |trainer: &mut Trainer| trainer.go_back(&bookmark);
        let mut lap = StepLap { trainer, rewind, is_finite: true };
        let split = Self::measure(name, &mut lap, limits, budget);
        require!(lap.is_finite, "training diverged in its first steps, so they cannot be timed");
        Ok(split)
    }

    fn measure(name: &'static str, lap: &mut impl Lap, limits: &Limits, budget: Duration) -> Self {
        lap.rewind();
        let tallies = meter::count(|| lap.run());

        let mut plain_times = Vec::new();
        let mut sampled_times = Vec::new();
        let mut lap_samples = Vec::new();
        let started = Instant::now();
        while plain_times.len() < FEWEST_ROUNDS || started.elapsed() < budget {
            lap.rewind();
            plain_times.push(lap.run_timed());
            lap.rewind();
            lap_samples.push(meter::sample(|| sampled_times.push(lap.run_timed())));
        }

        let timing = Timing::of(&plain_times);
        let samples = sum_of_undisturbed(&lap_samples, &sampled_times);
        let total = samples.outside + samples.kernels.values().sum::<u64>();
        let kernel_time = |(&name, tally): (&&'static str, &Tally)| {
            let seen = samples.kernels.get(name).copied().unwrap_or(0);
            KernelTime::new(
                name,
                tally,
                lap.runs(),
                Estimate::from_samples(seen, total, timing.median),
                limits,
            )
        };
        let mut kernels: Vec<KernelTime> = tallies.iter().map(kernel_time).collect();
        kernels.sort_by(|a, b| b.saving_seconds.total_cmp(&a.saving_seconds));
        let inside_seconds: f64 = kernels.iter().map(|kernel| kernel.seconds).sum();
        Self {
            name,
            seconds: timing.median,
            spread: timing.spread,
            noisy: timing.is_noisy(),
            sampled_seconds: Timing::of(&sampled_times).median,
            samples: total,
            kernels,
            outside_seconds: (timing.median - inside_seconds).max(0.0),
        }
    }
}

fn sum_of_undisturbed(laps: &[Samples], times: &[f64]) -> Samples {
    let fastest = times.iter().copied().fold(f64::INFINITY, f64::min);
    let slowest_kept = median(times.iter().copied()).max(DISTURBED * fastest);
    let mut sum = Samples::default();
    for (lap, _) in laps.iter().zip(times).filter(|&(_, &time)| time <= slowest_kept) {
        sum.outside += lap.outside;
        for (name, seen) in &lap.kernels {
            *sum.kernels.entry(name).or_default() += seen;
        }
    }
    sum
}

/// A time that is known from samples.
struct Estimate {
    seconds: f64,
    error_seconds: f64,
}

impl Estimate {
    /// For what was `seen` in that many of a `total` of samples, taken over runs of `run_seconds`.
    fn from_samples(seen: u64, total: u64, run_seconds: f64) -> Self {
        let total = total.max(1) as f64;
        let share = seen as f64 / total;
        // The binomial's, and one more: a kernel that was never seen may still have taken a sample's time.
        let variance = total * share * (1.0 - share) + 1.0;
        Self { seconds: share * run_seconds, error_seconds: 2.0 * variance.sqrt() / total * run_seconds }
    }
}

impl KernelTime {
    /// `tally` is of `runs` runs, and `time` of one.
    fn new(name: &'static str, tally: &Tally, runs: usize, time: Estimate, limits: &Limits) -> Self {
        let all_calls = limits.demand([tally].into_iter(), tally.bytes as f64);
        let mean_call = Demand {
            operations: all_calls.operations / tally.calls as f64,
            bytes: all_calls.bytes / tally.calls as f64,
            ..all_calls
        };
        let bound = limits.bound(mean_call);
        let calls = tally.calls as f64 / runs as f64;
        let limit_seconds = calls * bound.seconds;
        Self {
            name,
            calls,
            seconds: time.seconds,
            error_seconds: time.error_seconds,
            operation: limits.name(Resource::Operations(mean_call.operation)),
            operations: calls * mean_call.operations,
            bytes: calls * mean_call.bytes,
            limit: limits.name(bound.resource),
            limit_seconds,
            saving_seconds: (time.seconds - limit_seconds).max(0.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lap_that_lost_its_core_is_left_out() {
        let lap = |dot, outside| Samples { kernels: [("dot", dot)].into(), outside };
        let laps = [lap(10, 1), lap(90, 1), lap(11, 2)];
        assert_eq!(sum_of_undisturbed(&laps, &[1.0, 8.0, 1.05]), lap(21, 3));
    }
}
