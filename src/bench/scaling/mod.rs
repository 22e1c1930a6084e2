//! How a training step scales: measured on the cores at hand, and predicted for more.
//!
//! [`replay`] times every task on one thread, and [`links`] measures what working together costs. The
//! [`prediction`] adds those costs to the tasks, and has [`layout`] share them among simulated cores.

mod layout;
mod links;
mod prediction;
mod replay;

use std::time::Duration;

use frbm_kernels::Isa;
pub use links::Links;
pub use prediction::Prediction;
use rayon::ThreadPool;
pub(super) use replay::STEPS;
use serde::Serialize;

use self::{
    prediction::Evidence,
    replay::{Replay, StepTimes},
};
use crate::{
    Result, Settings, Shape,
    train::{Pattern, Task, Trainer},
};

const PREDICTED_CORES: [usize; 6] = [2, 4, 8, 16, 32, 64];

const LEFT_OUT: &str = "the bandwidth of memory and of links that cores share, cores further apart than those \
    measured, scattered reads being slower than streamed ones, the adds that total each core's sum, buffers \
    that change cores, lower clocks under load, uneven cores, the gain from more cache in all, and a run's \
    reading, validating and saving";

const TASK_NAMES: [(Task, &str); 5] = [
    (Task::Pack, "packing"),
    (Task::Precondition, "preconditioners"),
    (Task::Shard, "shards"),
    (Task::UpdateTile, "dense update"),
    (Task::UpdateWords, "update of R"),
];

/// How one kind of training step scales.
#[derive(Clone, Debug, Serialize)]
pub struct Scaling {
    /// The workload.
    pub name: &'static str,
    /// The model.
    pub shape: Shape,
    /// How it is trained.
    pub settings: Settings,
    /// The steps that were timed.
    pub steps: usize,
    /// How often each was timed.
    pub rounds: usize,
    /// The mean time of a step on one thread.
    pub seconds: f64,
    /// The barriers in a step.
    pub barriers: usize,
    /// Where one thread's time goes. The last is the serial part.
    pub tasks: Vec<TaskTime>,
    /// The bytes that a step's tasks hand to each other.
    pub traffic: Vec<Traffic>,
    /// What working together costs. Measuring it takes two free cores, and without it nothing is predicted.
    pub links: Option<Links>,
    /// The speed-up on each number of cores.
    pub cores: Vec<Speedup>,
    /// What the predictions do not model.
    pub left_out: &'static str,
}

/// The tasks of one kind.
#[derive(Clone, Debug, Serialize)]
pub struct TaskTime {
    /// The kind.
    pub name: &'static str,
    /// The most that a step has.
    pub count: usize,
    /// Their mean time in a step.
    pub seconds: f64,
    /// The time of the longest.
    pub longest_seconds: f64,
}

/// Bytes that may cross between cores in a step.
#[derive(Clone, Debug, Serialize)]
pub struct Traffic {
    /// What they are.
    pub name: &'static str,
    /// How many.
    pub bytes: usize,
    /// Whether that many go to or from each core.
    pub per_core: bool,
}

/// A step on some number of cores.
#[derive(Clone, Debug, Serialize)]
pub struct Speedup {
    /// The cores.
    pub cores: usize,
    /// The measured speed-up over one thread, if the machine has that many.
    pub measured: Option<f64>,
    /// The prediction, if the [`Links`] could be measured.
    pub predicted: Option<Prediction>,
}

impl Scaling {
    /// `pools` go from one thread to the most, and `trainer` was built on the last.
    pub(super) fn measure(
        name: &'static str,
        isa: Isa,
        trainer: &mut Trainer,
        pools: &[ThreadPool],
        budget: Duration,
    ) -> Result<Self> {
        let replay = Replay::run(isa, trainer, pools, budget)?;
        let flows = trainer.traffic();
        let threads: Vec<usize> = pools.iter().map(ThreadPool::current_num_threads).collect();
        let mut core_counts = [&PREDICTED_CORES[..], &threads[1..]].concat();
        core_counts.sort_unstable();
        core_counts.dedup();

        // A step of one shard stays on one core.
        let most_cores = if trainer.settings().shards > 1 { usize::MAX } else { 1 };
        let evidence = replay.links.map(|links| Evidence { steps: &replay.steps, flows: &flows, links });
        let speedup = |cores: usize| {
            let pool = threads.iter().position(|&count| count == cores);
            let measured = pool.map(|pool| replay.seconds[0] / replay.seconds[pool]);
            let predicted = evidence.as_ref().map(|evidence| evidence.predict(cores.min(most_cores)));
            (measured.is_some() || predicted.is_some()).then_some(Speedup { cores, measured, predicted })
        };
        let traffic = flows.iter().map(|flow| Traffic {
            name: flow.name,
            bytes: flow.bytes,
            per_core: flow.pattern != Pattern::OneToOne,
        });
        Ok(Self {
            name,
            shape: trainer.model.shape,
            settings: trainer.settings().clone(),
            steps: STEPS,
            rounds: replay.rounds,
            seconds: replay.steps.iter().map(StepTimes::seconds).sum::<f64>() / STEPS as f64,
            barriers: replay.steps[0].phases.len(),
            tasks: task_times(&replay.steps),
            traffic: traffic.collect(),
            links: replay.links,
            cores: core_counts.into_iter().filter_map(speedup).collect(),
            left_out: LEFT_OUT,
        })
    }
}

fn task_times(steps: &[StepTimes]) -> Vec<TaskTime> {
    let total = |name, times: Vec<Vec<f64>>| TaskTime {
        name,
        count: times.iter().map(Vec::len).max().unwrap_or(0),
        seconds: times.iter().flatten().sum::<f64>() / steps.len() as f64,
        longest_seconds: times.iter().flatten().copied().fold(0.0, f64::max),
    };
    let of_kind = |(kind, name): (Task, &'static str)| {
        let times = |step: &StepTimes| {
            step.tasks().filter(|&(other, _)| other == kind).map(|(_, seconds)| seconds).collect()
        };
        total(name, steps.iter().map(times).collect())
    };
    let serial = total("serial part", steps.iter().map(|step| vec![step.outside_tasks]).collect());
    TASK_NAMES.into_iter().map(of_kind).filter(|tasks| tasks.count > 0).chain([serial]).collect()
}
