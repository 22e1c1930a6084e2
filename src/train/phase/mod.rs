//! A *phase* is a list of tasks that write to different places, and the barrier after the last of them.
//!
//! A task runs on one thread from start to end, and must not call rayon.

mod team;

use std::time::{Duration, Instant};

pub(crate) use team::{Team, dealt};

type Work<'a> = Box<dyn FnOnce() + Send + 'a>;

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
pub(super) struct Phase<'a> {
    /// What each task is, for the profiler.
    tasks: Vec<Task>,
    /// What each task runs.
    work: Vec<Work<'a>>,
}

impl<'a> Phase<'a> {
    pub(super) fn add(&mut self, task: Task, work: impl FnOnce() + Send + 'a) {
        self.tasks.push(task);
        self.work.push(Box::new(work));
    }

    pub(super) fn extend(&mut self, task: Task, work: Vec<Work<'a>>) {
        self.work.extend(work);
        self.tasks.resize(self.work.len(), task);
    }
}

/// Runs phases.
#[derive(Debug)]
pub(crate) struct PhaseRunner {
    /// A step of one shard has no team, and stays on the core where its weights are. Sharing out its small
    /// tasks would cost more in moved data than it saved.
    team: Option<Team>,
    /// If the profiler has set it, each phase appends a list of its tasks with their times.
    pub timeline: Option<Vec<Vec<(Task, Duration)>>>,
}

impl PhaseRunner {
    pub(super) fn new(shards: usize) -> Self {
        Self { team: (shards > 1).then(Team::default), timeline: None }
    }

    pub(super) fn run(&mut self, phase: Phase<'_>) {
        let Some(timeline) = &mut self.timeline else {
            return run_all(self.team.as_ref(), phase.work);
        };
        let mut times: Vec<_> = phase.tasks.iter().map(|&task| (task, Duration::ZERO)).collect();
        let timed = phase.work.into_iter().zip(&mut times).map(|(work, (_, time))| {
            move || {
                let start = Instant::now();
                work();
                *time = start.elapsed();
            }
        });
        run_all(self.team.as_ref(), timed.collect());
        timeline.push(times);
    }
}

fn run_all(team: Option<&Team>, tasks: Vec<impl FnOnce() + Send>) {
    match team {
        Some(team) => team.run(tasks),
        None => tasks.into_iter().for_each(|task| task()),
    }
}
