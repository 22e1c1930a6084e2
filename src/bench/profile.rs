//! The profiler behind `frbm bench`.

use std::time::{Duration, Instant};

use frbm_kernels::Isa;
use serde::Serialize;

use super::{
    Limits, Machine, Sizes, Subject, WORKLOADS, Workload, tasks,
    timing::{time, time_together},
    workload::{Kernel, Limit, Prepared},
};
use crate::{Error, Result, error::require, parallel::for_blocks, train::Task};

/// What to profile.
#[derive(Clone, Debug)]
pub struct Profiler {
    /// The instruction level.
    pub isa: Isa,
    /// The workloads to run, by name. Empty for all.
    pub only: Vec<String>,
    /// Whether to sweep threads, instruction levels and sizes too.
    pub sweeps: bool,
    /// The time to spend on each measurement.
    pub budget: Duration,
}

/// All that was measured.
#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    /// The machine.
    pub machine: Machine,
    /// Its limits.
    pub limits: Limits,
    /// The sizes.
    pub shape: Sizes,
    /// The kernels, on one thread.
    pub kernels: Vec<Measurement>,
    /// Whole tasks, on every thread.
    pub tasks: Vec<Measurement>,
    /// Training steps, by phase.
    pub phases: Vec<StepPhases>,
    /// Tasks at each thread count.
    pub thread_sweep: Vec<Measurement>,
    /// Kernels at each instruction level.
    pub isa_sweep: Vec<Measurement>,
    /// Kernels at vocabularies that fill each cache level in turn.
    pub size_sweep: Vec<Measurement>,
}

/// One workload's speed. The optional fields are for kernels.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Measurement {
    /// The workload.
    pub name: &'static str,
    /// The instruction level.
    pub isa: &'static str,
    /// The threads.
    pub threads: usize,
    /// V.
    pub vocabulary: usize,
    /// The median time of one run.
    pub seconds: f64,
    /// The interquartile range of that time, as a share of it.
    pub spread: f64,
    /// What `per_second` counts.
    pub unit: &'static str,
    /// The throughput.
    pub per_second: f64,
    /// Billions of operations executed a second. A multiply-add counts two.
    pub gflops: Option<f64>,
    /// The bytes that one run must move.
    pub bytes: Option<usize>,
    /// The limit that binds it.
    pub limit: Option<&'static str>,
    /// The operations that it really executes, against that limit measured in the same rounds.
    pub percent_of_limit: Option<f64>,
    /// How many times faster than its baseline it is.
    pub speedup: Option<f64>,
    /// Its largest error against `f64`.
    pub max_error: Option<f64>,
}

/// Where a training step's time goes.
#[derive(Clone, Debug, Serialize)]
pub struct StepPhases {
    /// The workload.
    pub name: &'static str,
    /// The mean time of a step, on a clock of its own.
    pub seconds: f64,
    /// The phases.
    pub phases: Vec<PhaseShare>,
    /// The time to fork and join an empty phase.
    pub join_seconds: f64,
}

/// A phase of a training step.
#[derive(Clone, Debug, Serialize)]
pub struct PhaseShare {
    /// The phase.
    pub name: &'static str,
    /// Its mean time in a step.
    pub seconds: f64,
}

/// Runs `work` on a pool of its own.
fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| Error::Memory(format!("cannot start the threads: {error}")))?.install(work)
}

impl Profiler {
    /// Measures, telling `progress` what it is about to do. Fails if a kernel's result is wrong.
    pub fn run(&self, subject: &Subject, progress: impl Fn(&str)) -> Result<Profile> {
        let names: Vec<&str> = WORKLOADS.iter().map(|workload| workload.name).collect();
        for name in &self.only {
            require!(
                names.contains(&name.as_str()),
                "there is no workload {name:?}; there are {}",
                names.join(", ")
            );
        }
        let threads = rayon::current_num_threads();
        let measure = |workload: &Workload, isa: Isa, threads: usize, subject: &Subject| {
            progress(workload.name);
            on_threads(if workload.is_kernel() { 1 } else { threads }, || {
                self.measure(workload, isa, subject)
            })
        };
        let chosen =
            |names: &'static [&str]| self.chosen().filter(move |workload| names.contains(&workload.name));
        // First, so that the memory probe does not come on top of what the workloads leave on the heap.
        let limits = Limits::measure(self.isa, self.budget);
        let all = self.chosen().map(|workload| measure(workload, self.isa, threads, subject));
        let (kernels, tasks) =
            all.collect::<Result<Vec<_>>>()?.into_iter().partition(|row| row.limit.is_some());
        let phases = chosen(&["step-cd", "step-sampled"])
            .filter_map(|workload| self.phases(workload, subject).transpose());
        let mut profile = Profile {
            machine: Machine::detect(self.isa),
            limits,
            shape: subject.sizes,
            kernels,
            tasks,
            phases: phases.collect::<Result<_>>()?,
            thread_sweep: Vec::new(),
            isa_sweep: Vec::new(),
            size_sweep: Vec::new(),
        };
        if !self.sweeps {
            return Ok(profile);
        }

        for workload in chosen(&["step-cd", "step-sampled", "eval"]) {
            for threads in (0..).map(|power| 1 << power).take_while(|&count| count < threads).chain([threads])
            {
                profile.thread_sweep.push(measure(workload, self.isa, threads, subject)?);
            }
        }
        for workload in chosen(&["projection", "hidden-product", "hidden-gradient", "log-sum-exp", "draw"]) {
            for isa in Isa::available() {
                profile.isa_sweep.push(measure(workload, isa, 1, subject)?);
            }
        }
        for workload in chosen(&["hidden-product-one", "log-sum-exp"]) {
            // From 16 KiB to 64 MiB. Only the table's size matters, so the rest is as small as can be.
            let hidden = if workload.name == "log-sum-exp" { 1 } else { 64 };
            for values in (6..=11 + usize::from(hidden > 1)).map(|power| 1 << (2 * power)) {
                let sizes = Sizes { vocabulary: values / hidden, features: 1, hidden, context: 1, batch: 1 };
                profile.size_sweep.push(measure(workload, self.isa, 1, &Subject::new(sizes, None)?)?);
            }
        }
        Ok(profile)
    }

    fn chosen(&self) -> impl Iterator<Item = &'static Workload> {
        WORKLOADS
            .iter()
            .filter(|workload| self.only.is_empty() || self.only.iter().any(|name| name == workload.name))
    }

    fn measure(&self, workload: &Workload, isa: Isa, subject: &Subject) -> Result<Measurement> {
        let measured = match workload.prepare(isa, subject)?.0 {
            Prepared::Kernel(mut kernel) => self.measure_kernel(workload.name, isa, &mut *kernel)?,
            Prepared::Task(task) => {
                let timing = time(2 * self.budget, task);
                Measurement { seconds: timing.median, spread: timing.spread, ..Measurement::default() }
            }
        };
        Ok(Measurement {
            name: workload.name,
            isa: isa.name(),
            threads: rayon::current_num_threads(),
            vocabulary: subject.sizes.vocabulary,
            unit: workload.unit,
            per_second: (workload.items)(subject.sizes) as f64 / measured.seconds,
            ..measured
        })
    }

    fn measure_kernel(&self, name: &str, isa: Isa, kernel: &mut dyn Kernel) -> Result<Measurement> {
        kernel.run();
        let ((error, tolerance), cost) = (kernel.error(), kernel.cost());
        require!(
            error <= tolerance,
            "{name} is wrong at level {isa}: its error is {error:.1e}, above {tolerance:.1e}"
        );

        let (probe, mut probed, mut share) = (cost.limit.probe(isa, cost.bytes), 0, 1.0);
        let [own, baseline, limit] = time_together(self.budget, |job| match job {
            0 => kernel.run(),
            1 => share = kernel.baseline(),
            _ => probed = probe(),
        });
        let executed = if cost.limit == Limit::Memory { cost.bytes } else { cost.operations };
        Ok(Measurement {
            seconds: own.median,
            spread: own.spread,
            gflops: Some(2e-9 * cost.operations as f64 / own.median),
            bytes: Some(cost.bytes),
            limit: Some(cost.limit.name()),
            percent_of_limit: Some(100.0 * (executed as f64 / own.median) / (probed as f64 / limit.median)),
            speedup: Some(baseline.median / share / own.median),
            max_error: Some(error),
            ..Measurement::default()
        })
    }

    fn phases(&self, workload: &Workload, subject: &Subject) -> Result<Option<StepPhases>> {
        let Some((kind, estimator)) = workload.as_step() else { return Ok(None) };
        let mut trainer = tasks::trainer(self.isa, subject, kind, estimator)?;
        trainer.phases.timeline = Some(Vec::new());
        let (started, mut steps) = (Instant::now(), 0.0);
        while steps == 0.0 || started.elapsed() < 3 * self.budget {
            _ = trainer.step();
            steps += 1.0;
        }
        let seconds = started.elapsed().as_secs_f64() / steps;
        let timeline = trainer.phases.timeline.take().unwrap_or_default().concat();
        let share = |(task, name): (Task, &'static str)| {
            let total: Duration =
                timeline.iter().filter(|(other, _)| *other == task).map(|(_, time)| *time).sum();
            PhaseShare { name, seconds: total.as_secs_f64() / steps / rayon::current_num_threads() as f64 }
        };
        let tasks = [
            (Task::Pack, "packing"),
            (Task::Precondition, "preconditioners"),
            (Task::Shard, "shards"),
            (Task::UpdateTile, "dense update"),
            (Task::UpdateWords, "update of R"),
        ];
        let phases = tasks.into_iter().map(share).filter(|phase| phase.seconds > 0.0).collect();
        let mut items = vec![0; 8 * rayon::current_num_threads()];
        let join =
            time(self.budget / 4, || for_blocks(items.len(), 1, &mut items[..], |_, item| item[0] = 1));
        Ok(Some(StepPhases { name: workload.name, seconds, phases, join_seconds: join.median }))
    }
}
