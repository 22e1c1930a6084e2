//! A phase: tasks that share no output, and the barrier after them. No task forks.

use std::time::{Duration, Instant};

use rayon::prelude::*;

use crate::model::Job;

/// What a task does, for the profiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    /// Packs some weights, or some of the estimator's table of words.
    Pack,
    /// Brings one preconditioner up to date.
    Precondition,
    /// Takes a shard from its words to its gradients.
    Shard,
    /// Sums and applies the gradient of a tile of a dense tensor.
    UpdateTile,
    /// Sums and applies the gradients of a range of words.
    UpdateWords,
}

#[derive(Default)]
pub(in crate::train) struct Phase<'a> {
    jobs: Vec<(Task, Job<'a>)>,
}

impl<'a> Phase<'a> {
    pub(in crate::train) fn add(&mut self, task: Task, job: impl FnOnce() + Send + 'a) {
        self.jobs.push((task, Box::new(job)));
    }

    pub(in crate::train) fn extend(&mut self, task: Task, jobs: Vec<Job<'a>>) {
        self.jobs.extend(jobs.into_iter().map(|job| (task, job)));
    }
}

/// Runs phases.
#[derive(Debug)]
pub(crate) struct PhaseRunner {
    /// A step of one shard stays on one core, where its weights are. Sharing out its small tasks would
    /// cost more in moved data than it saved.
    is_parallel: bool,
    /// If set, each phase adds the time of each of its tasks.
    pub timeline: Option<Vec<Vec<(Task, Duration)>>>,
}

impl PhaseRunner {
    pub(super) fn new(shards: usize) -> Self {
        Self { is_parallel: shards > 1, timeline: None }
    }

    pub(in crate::train) fn run(&mut self, phase: Phase<'_>) {
        let tasks_together = if self.is_parallel { 1 } else { usize::MAX };
        let jobs = phase.jobs.into_par_iter().with_min_len(tasks_together).with_max_len(1);
        let Some(timeline) = &mut self.timeline else {
            return jobs.for_each(|(_, job)| job());
        };
        let timed = |(task, job): (Task, Job<'_>)| {
            let start = Instant::now();
            job();
            (task, start.elapsed())
        };
        timeline.push(jobs.map(timed).collect());
    }
}
