//! Times the same steps over and over, on each number of threads in turn.
//!
//! A task does the same work every time, and other work can only add to its time. So the lower quartile
//! of its times leaves out what the host did to it, and keeps the real differences between one shard and the next.

use std::time::{Duration, Instant};

use frbm_kernels::Isa;
use rayon::ThreadPool;

use super::Links;
use crate::{
    Result,
    bench::timing::{lower_quartile, median},
    error::require,
    train::{Task, Trainer},
};

/// The steps that are timed: from one refresh of the preconditioners to the next.
pub(in crate::bench) const STEPS: usize = 16;
const FEWEST_ROUNDS: usize = 3;

/// The times of one step.
#[derive(Clone, Debug)]
pub(super) struct StepTimes {
    /// Each phase's tasks, with their seconds.
    pub phases: Vec<Vec<(Task, f64)>>,
    /// What is left of the step's time. On one thread, that is its serial part.
    pub outside_tasks: f64,
}

impl StepTimes {
    pub(super) fn tasks(&self) -> impl Iterator<Item = (Task, f64)> {
        self.phases.iter().flatten().copied()
    }

    pub(super) fn seconds(&self) -> f64 {
        self.outside_tasks + self.tasks().map(|(_, seconds)| seconds).sum::<f64>()
    }

    fn take(trainer: &mut Trainer) -> Result<Self> {
        trainer.phases.timeline = Some(Vec::new());
        let start = Instant::now();
        let is_finite = trainer.step();
        let seconds = start.elapsed().as_secs_f64();
        require!(is_finite, "training diverged in its first steps, so they cannot be timed");

        let timeline = trainer.phases.timeline.take().unwrap_or_default();
        let in_seconds = |phase: &Vec<(Task, Duration)>| {
            phase.iter().map(|(task, time)| (*task, time.as_secs_f64())).collect()
        };
        let mut times = Self { phases: timeline.iter().map(in_seconds).collect(), outside_tasks: 0.0 };
        times.outside_tasks = seconds - times.seconds();
        Ok(times)
    }

    /// The lower quartile of each time over `repeats` of one step.
    fn typical(repeats: &[&Self]) -> Self {
        let mut typical = repeats[0].clone();
        for (phase, tasks) in typical.phases.iter_mut().enumerate() {
            for (task, (_, seconds)) in tasks.iter_mut().enumerate() {
                *seconds = lower_quartile(repeats.iter().map(|repeat| repeat.phases[phase][task].1));
            }
        }
        typical.outside_tasks = lower_quartile(repeats.iter().map(|repeat| repeat.outside_tasks));
        typical
    }
}

/// What the rounds found.
pub(super) struct Replay {
    pub rounds: usize,
    /// The steps on one thread.
    pub steps: Vec<StepTimes>,
    /// The seconds of a step on each pool: the mean over the steps of each one's median.
    pub seconds: Vec<f64>,
    pub links: Option<Links>,
}

impl Replay {
    /// `pools` go from one thread to the most. `trainer` has taken no step.
    pub(super) fn run(
        isa: Isa,
        trainer: &mut Trainer,
        pools: &[ThreadPool],
        budget: Duration,
    ) -> Result<Self> {
        let widest = &pools[pools.len() - 1];
        // The first steps allocate, and refresh the preconditioners more often than the later ones.
        widest.install(|| take_steps(trainer, STEPS - 1))?;
        let bookmark = trainer.bookmark();

        let mut rounds_on = vec![Vec::new(); pools.len()];
        let mut links = Vec::new();
        let started = Instant::now();
        while rounds_on[0].len() < FEWEST_ROUNDS || started.elapsed() < budget {
            for (pool, rounds) in pools.iter().zip(&mut rounds_on) {
                rounds.push(pool.install(|| {
                    trainer.go_back(&bookmark);
                    // This one fills the caches.
                    take_steps(trainer, 1)?;
                    take_steps(trainer, STEPS)
                })?);
                if pool.current_num_threads() > 1 {
                    links.extend(Links::measure(isa, pool));
                }
            }
        }

        let waiting = Instant::now();
        while links.is_empty() && pools.len() > 1 && waiting.elapsed() < budget {
            links.extend(Links::measure(isa, widest));
        }
        // The most cores that were free at once tell the most about more.
        let most_cores = links.iter().map(|links| links.cores).max();
        links.retain(|links| Some(links.cores) == most_cores);

        let mean_seconds = |rounds: &Vec<Vec<StepTimes>>| {
            let typical = |step: usize| median(rounds.iter().map(|round| round[step].seconds()));
            (0..STEPS).map(typical).sum::<f64>() / STEPS as f64
        };
        let typical_step = |step: usize| {
            StepTimes::typical(&rounds_on[0].iter().map(|round| &round[step]).collect::<Vec<_>>())
        };
        Ok(Self {
            rounds: rounds_on[0].len(),
            steps: (0..STEPS).map(typical_step).collect(),
            seconds: rounds_on.iter().map(mean_seconds).collect(),
            links: Links::typical(&links),
        })
    }
}

fn take_steps(trainer: &mut Trainer, count: usize) -> Result<Vec<StepTimes>> {
    (0..count).map(|_| StepTimes::take(trainer)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Estimator, Kind,
        bench::{Sizes, Subject, tasks},
    };

    fn trainer(kind: Kind, estimator: Estimator) -> Trainer {
        let sizes = Sizes {
            vocabulary: 200,
            features: 8,
            hidden: 8,
            context: 1,
            batch: 2400,
            shards: Some(2),
            ..Sizes::SMALL
        };
        tasks::trainer(Isa::best(), &Subject::new(sizes, None).unwrap(), kind, estimator).unwrap()
    }

    #[test]
    fn the_timed_steps_span_one_refresh_of_the_preconditioners() {
        let steps = take_steps(&mut trainer(Kind::Frbm, Estimator::Sampled), 2 * STEPS + 1).unwrap();
        let refreshes = |&step: &usize| steps[step].tasks().any(|(task, _)| task == Task::Precondition);
        assert_eq!((STEPS..steps.len()).filter(refreshes).collect::<Vec<_>>(), [STEPS, 2 * STEPS]);
    }

    #[test]
    fn going_back_repeats_the_steps() {
        for (kind, estimator) in [(Kind::Frbm, Estimator::Cd), (Kind::Temporal, Estimator::Sampled)] {
            let mut trainer = trainer(kind, estimator);
            take_steps(&mut trainer, 2).unwrap();
            let bookmark = trainer.bookmark();
            let start = trainer.model.clone();
            take_steps(&mut trainer, 3).unwrap();
            let end = trainer.model.clone();
            trainer.go_back(&bookmark);
            take_steps(&mut trainer, 3).unwrap();
            assert!(trainer.model == end && end != start, "{kind}");
        }
    }

    #[test]
    fn one_slow_repeat_does_not_count() {
        let repeat = |first, second| StepTimes {
            phases: vec![vec![(Task::Shard, first), (Task::Shard, second)]],
            outside_tasks: 0.5,
        };
        let typical = StepTimes::typical(&[&repeat(9.0, 2.0), &repeat(1.0, 9.0), &repeat(1.0, 2.0)]);
        assert_eq!(typical.seconds(), 3.5);
    }
}
