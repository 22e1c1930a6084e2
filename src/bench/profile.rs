//! The profiler behind `frbm bench`.

use std::time::Duration;

use frbm_kernels::Isa;
use rayon::ThreadPool;
use serde::Serialize;

use super::{
    Limits, Machine, Scaling, Sizes, Subject, WORKLOADS, Workload, tasks,
    timing::{time, time_together},
    workload::{Kernel, Limit, Prepared},
};
use crate::{Error, Options, Result, Text, Training, error::require, train::Trainer, usable_threads};

/// The steps whose scaling is shown unless others are named. The first is the default one.
const SCALED_STEPS: [&str; 4] = ["step-sampled", "step-cd", "step-temporal", "step-char-rbm"];
const KERNELS_AT_EACH_LEVEL: [&str; 7] = [
    "projection",
    "byte-projection",
    "hidden-product",
    "hidden-gradient",
    "sparse-gradient",
    "log-sum-exp",
    "draw",
];
/// The time for a step's scaling, in budgets. Each round takes dozens of steps.
const SCALING_BUDGETS: u32 = 15;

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
    /// Training steps by task, and their speed-up on more cores.
    pub scaling: Vec<Scaling>,
    /// Evaluation at each thread count.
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

/// Pools of 1, 2, 4 and so on threads, up to all that can run at once. They serve every measurement, since
/// each new thread's heap would hold on to what it had used.
fn thread_pools() -> Result<Vec<ThreadPool>> {
    let most = usable_threads(rayon::current_num_threads());
    let counts = (0..).map(|power| 1 << power).take_while(|&count| count < most).chain([most]);
    let pools = counts.map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
    pools
        .collect::<Result<_, _>>()
        .map_err(|error| Error::memory(format!("cannot start the threads: {error}")))
}

fn widest(pools: &[ThreadPool]) -> &ThreadPool {
    &pools[pools.len() - 1]
}

impl Profiler {
    /// Measures, telling `progress` what it is about to do. Fails if a kernel's result is wrong.
    pub fn run(&self, subject: &Subject, progress: impl Fn(&str)) -> Result<Profile> {
        self.check_names(|_| true, "workload")?;
        let pools = thread_pools()?;
        let measure = |workload: &Workload, isa: Isa, pool: &ThreadPool, subject: &Subject| {
            progress(workload.name);
            pool.install(|| self.measure(workload, isa, subject))
        };
        // First, so that the memory probe does not come on top of what the workloads leave on the heap.
        let mut profile = self.empty_profile(&pools, subject.sizes);
        // For the same reason, since its tables are as large.
        for workload in self.chosen_among(&["hidden-product-one", "log-sum-exp"]).filter(|_| self.sweeps) {
            // From 16 KiB to 64 MiB.
            let hidden = if workload.name == "log-sum-exp" { 1 } else { 64 };
            for values in (6..=11 + usize::from(hidden > 1)).map(|power| 1 << (2 * power)) {
                let subject = Subject::of_table(values, hidden)?;
                profile.size_sweep.push(measure(workload, self.isa, &pools[0], &subject)?);
            }
        }

        for workload in self.chosen() {
            if workload.is_kernel() {
                profile.kernels.push(measure(workload, self.isa, &pools[0], subject)?);
            } else {
                profile.tasks.push(measure(workload, self.isa, widest(&pools), subject)?);
            }
        }
        for workload in self.steps_or(&SCALED_STEPS) {
            let Some((kind, estimator)) = workload.as_step() else { continue };
            progress(workload.name);
            let trainer = widest(&pools).install(|| tasks::trainer(self.isa, subject, kind, estimator))?;
            profile.scaling.push(self.scaling(workload, trainer, &pools)?);
        }
        if !self.sweeps {
            return Ok(profile);
        }

        for workload in self.chosen_among(&["eval", "eval-fitted"]) {
            for pool in &pools {
                profile.thread_sweep.push(measure(workload, self.isa, pool, subject)?);
            }
        }
        for workload in self.chosen_among(&KERNELS_AT_EACH_LEVEL) {
            for isa in Isa::available() {
                let isa = if self.isa.has_byte_dot() { isa } else { isa.without_byte_dot() };
                profile.isa_sweep.push(measure(workload, isa, &pools[0], subject)?);
            }
        }
        Ok(profile)
    }

    /// Measures only the scaling of the step that training on a text would take, under `options`. Each of
    /// the steps that are named takes its own kind of model and estimator, and opens the text again.
    pub fn run_on_text(
        &self,
        open: impl Fn() -> Result<Vec<Text>>,
        options: &Options,
        progress: impl Fn(&str),
    ) -> Result<Profile> {
        self.check_names(|workload| workload.as_step().is_some(), "training step")?;
        let pools = thread_pools()?;
        let mut profile = self.empty_profile(&pools, Sizes::SMALL);
        for workload in self.steps_or(&SCALED_STEPS[..1]) {
            progress(workload.name);
            let mut options = options.clone();
            if let Some((kind, estimator)) = workload.as_step().filter(|_| !self.only.is_empty()) {
                options.model = Some(kind);
                options.estimator = Some(estimator);
            }
            let training = Training { texts: open()?, options, isa: self.isa, ..Training::default() };
            let trainer = widest(&pools).install(|| training.into_trainer())?;
            if profile.scaling.is_empty() {
                profile.shape = Sizes::of_model(&trainer.model);
            }
            let mut scaling = self.scaling(workload, trainer, &pools)?;
            // A preset may have chosen another estimator.
            let ran = Some((scaling.shape.kind, scaling.settings.estimator));
            scaling.name = WORKLOADS.iter().find(|step| step.as_step() == ran).unwrap_or(workload).name;
            profile.scaling.push(scaling);
        }
        Ok(profile)
    }

    /// Refuses a name that is not among the `allowed` workloads, which are each a `noun`.
    fn check_names(&self, allowed: fn(&Workload) -> bool, noun: &str) -> Result<()> {
        let allowed = WORKLOADS.iter().filter(|workload| allowed(workload));
        let names: Vec<&str> = allowed.map(|workload| workload.name).collect();
        for name in &self.only {
            require!(
                names.contains(&name.as_str()),
                "there is no {noun} {name:?}; there are {}",
                names.join(", ")
            );
        }
        Ok(())
    }

    fn empty_profile(&self, pools: &[ThreadPool], shape: Sizes) -> Profile {
        Profile {
            machine: Machine::detect(self.isa, widest(pools).current_num_threads()),
            limits: Limits::measure(self.isa, self.budget),
            shape,
            kernels: Vec::new(),
            tasks: Vec::new(),
            scaling: Vec::new(),
            thread_sweep: Vec::new(),
            isa_sweep: Vec::new(),
            size_sweep: Vec::new(),
        }
    }

    fn scaling(&self, workload: &Workload, trainer: Trainer, pools: &[ThreadPool]) -> Result<Scaling> {
        Scaling::measure(workload.name, self.isa, trainer, pools, SCALING_BUDGETS * self.budget)
    }

    /// The workloads that are named, or if none are, the `default` ones.
    fn steps_or(&self, default: &[&str]) -> impl Iterator<Item = &'static Workload> {
        self.chosen().filter(|workload| !self.only.is_empty() || default.contains(&workload.name))
    }

    fn chosen_among(&self, names: &[&str]) -> impl Iterator<Item = &'static Workload> {
        self.chosen().filter(|workload| names.contains(&workload.name))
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
}
