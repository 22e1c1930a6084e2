//! The profiler behind `frbm bench`.

use std::time::{Duration, SystemTime};

use frbm_kernels::Isa;
use rayon::ThreadPool;
use serde::Serialize;

use super::{
    Limits, Machine, Measurement, Scaling, Sizes, Split, Subject, WORKLOADS, Workload,
    measurement::TimedKernel, tasks, timing::time,
};
use crate::{Error, Options, Result, Text, Training, error::require, train::Trainer, usable_threads};

/// The steps whose scaling is shown, unless others are named. The first is the default one.
const USUAL_STEPS: [&str; 4] = ["step-sampled", "step-cd", "step-temporal", "step-char-rbm"];
/// The steps that are split by kernel, unless others are named.
const SPLIT_STEPS: [&str; 2] = ["step-sampled", "step-cd"];
/// The jobs that are split by kernel, unless others are named, and swept over the threads.
const USUAL_JOBS: [&str; 2] = ["eval", "eval-fitted"];
const KERNELS_AT_EACH_LEVEL: [&str; 7] = [
    "projection",
    "byte-projection",
    "hidden-product",
    "hidden-gradient",
    "sparse-gradient",
    "log-sum-exp",
    "draw",
];
/// The kernels that are swept over sizes, each with the values that it reads for a word.
const KERNELS_AT_EACH_SIZE: [(&str, usize); 2] = [("hidden-product-one", 64), ("log-sum-exp", 1)];
/// The sizes of their tables.
const SWEPT_KIB: [usize; 7] = [16, 64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10];

/// The time for a step's scaling and for a split, in budgets. Their rounds are long.
const SCALING_BUDGETS: u32 = 15;
const SPLIT_BUDGETS: u32 = 12;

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
    /// This library's version.
    pub version: &'static str,
    /// The commit that it was built from. Only a program can know that, so the profiler leaves it unset.
    pub commit: Option<&'static str>,
    /// When the profile was begun, in RFC 3339 and UTC.
    pub date: String,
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
    /// Training steps and jobs by kernel, on one thread.
    pub splits: Vec<Split>,
    /// Training steps by task, and their speed-up on more cores.
    pub scaling: Vec<Scaling>,
    /// Evaluation at each thread count.
    pub thread_sweep: Vec<Measurement>,
    /// Kernels at each instruction level, against that level's own limits.
    pub isa_sweep: Vec<Measurement>,
    /// Kernels at vocabularies that fill each cache level in turn.
    pub size_sweep: Vec<Measurement>,
}

impl Profiler {
    /// Measures, telling `progress` what it is about to do. Fails if a kernel's result is wrong.
    pub fn run(&self, subject: &Subject, progress: impl Fn(&str)) -> Result<Profile> {
        self.check_names(|_| true, "workload")?;
        let mut run = Run::start(self, subject.sizes, &progress)?;
        // The sweeps take the most memory, so they come before the tasks leave theirs on the heap.
        if self.sweeps {
            run.sweep_levels(subject)?;
        }
        run.kernels(subject)?;
        run.tasks(subject)?;
        for workload in self.named_or(&USUAL_STEPS) {
            let Some((kind, estimator)) = workload.as_step() else { continue };
            progress(workload.name);
            let trainer = run.widest().install(|| tasks::trainer(self.isa, subject, kind, estimator))?;
            run.step(workload.name, trainer)?;
        }
        run.split_jobs(subject)?;
        if self.sweeps {
            run.sweep_threads(subject)?;
        }
        Ok(run.profile)
    }

    /// Measures only the step that training on a text would take, under `options`. Each of the steps that
    /// are named takes its own kind of model and estimator, and opens the text again.
    pub fn run_on_text(
        &self,
        open: impl Fn() -> Result<Vec<Text>>,
        options: &Options,
        progress: impl Fn(&str),
    ) -> Result<Profile> {
        self.check_names(|workload| workload.as_step().is_some(), "training step")?;
        let mut run = Run::start(self, Sizes::SMALL, &progress)?;
        for workload in self.named_or(&USUAL_STEPS[..1]) {
            progress(workload.name);
            let mut options = options.clone();
            if let Some((kind, estimator)) = workload.as_step().filter(|_| !self.only.is_empty()) {
                options.model = Some(kind);
                options.estimator = Some(estimator);
            }
            let training = Training { texts: open()?, options, isa: self.isa, ..Training::default() };
            let trainer = run.widest().install(|| training.into_trainer())?;
            if run.profile.scaling.is_empty() {
                run.profile.shape = Sizes::of_trainer(&trainer);
            }
            // A preset may have chosen another estimator.
            let chosen = Some((trainer.model.shape.kind, trainer.settings().estimator));
            let name = WORKLOADS.iter().find(|step| step.as_step() == chosen).unwrap_or(workload).name;
            run.step(name, trainer)?;
        }
        Ok(run.profile)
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

    /// The workloads that are named, or if none are, the `usual` ones.
    fn named_or(&self, usual: &[&str]) -> Vec<&'static Workload> {
        if self.only.is_empty() { self.chosen_among(usual) } else { self.chosen().collect() }
    }

    /// In the order of `names`.
    fn chosen_among(&self, names: &[&str]) -> Vec<&'static Workload> {
        names.iter().filter_map(|&name| self.chosen().find(|workload| workload.name == name)).collect()
    }

    fn chosen(&self) -> impl Iterator<Item = &'static Workload> {
        WORKLOADS
            .iter()
            .filter(|workload| self.only.is_empty() || self.only.iter().any(|name| name == workload.name))
    }

    /// For a kernel's row in a sweep, of which there are dozens.
    fn sweep_budget(&self) -> Duration {
        self.budget / 2
    }

    fn limits(&self, isa: Isa, machine: &Machine) -> Limits {
        // A highest rate is found sooner than a median.
        Limits::measure(isa, &machine.caches, self.budget / 4)
    }
}

/// A profile in the making.
struct Run<'a> {
    profiler: &'a Profiler,
    progress: &'a dyn Fn(&str),
    /// Pools of 1, 2, 4 and so on threads, up to all that can run at once. They serve every measurement,
    /// since each new thread's heap would hold on to what it had used.
    pools: Vec<ThreadPool>,
    profile: Profile,
}

impl<'a> Run<'a> {
    fn start(profiler: &'a Profiler, shape: Sizes, progress: &'a dyn Fn(&str)) -> Result<Self> {
        let most_threads = usable_threads(rayon::current_num_threads());
        let fewer = (0..).map(|power| 1 << power).take_while(|&threads| threads < most_threads);
        let pools = fewer
            .chain([most_threads])
            .map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build())
            .collect::<Result<_, _>>()
            .map_err(|error| Error::memory(format!("cannot start the threads: {error}")))?;
        let machine = Machine::detect(profiler.isa, most_threads);
        let profile = Profile {
            version: env!("CARGO_PKG_VERSION"),
            commit: None,
            date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            limits: profiler.limits(profiler.isa, &machine),
            machine,
            shape,
            kernels: Vec::new(),
            tasks: Vec::new(),
            splits: Vec::new(),
            scaling: Vec::new(),
            thread_sweep: Vec::new(),
            isa_sweep: Vec::new(),
            size_sweep: Vec::new(),
        };
        Ok(Self { profiler, progress, pools, profile })
    }

    fn one_thread(&self) -> &ThreadPool {
        &self.pools[0]
    }

    fn widest(&self) -> &ThreadPool {
        &self.pools[self.pools.len() - 1]
    }

    /// The kernels and the sweep over sizes. After this, the profile's limits stay as they are.
    fn kernels(&mut self, subject: &Subject) -> Result<()> {
        let profiler = self.profiler;
        let mut limits = self.profile.limits.clone();
        let mut at_each_size = Vec::new();
        for (name, values_a_word) in KERNELS_AT_EACH_SIZE.into_iter().filter(|_| profiler.sweeps) {
            for workload in profiler.chosen_among(&[name]) {
                for kib in SWEPT_KIB {
                    let table = Subject::of_table((kib << 10) / size_of::<f32>(), values_a_word)?;
                    at_each_size.extend(self.time_kernel(
                        workload,
                        profiler.isa,
                        &table,
                        &mut limits,
                        profiler.sweep_budget(),
                    )?);
                }
            }
        }
        let mut kernels = Vec::new();
        for workload in profiler.chosen() {
            kernels.extend(self.time_kernel(
                workload,
                profiler.isa,
                subject,
                &mut limits,
                profiler.budget,
            )?);
        }
        self.profile.size_sweep = judged(at_each_size, &limits);
        self.profile.kernels = judged(kernels, &limits);
        self.profile.limits = limits;
        Ok(())
    }

    fn sweep_levels(&mut self, subject: &Subject) -> Result<()> {
        let workloads = self.profiler.chosen_among(&KERNELS_AT_EACH_LEVEL);
        for isa in Isa::available().filter(|_| !workloads.is_empty()) {
            let isa = if self.profiler.isa.has_byte_dot() { isa } else { isa.without_byte_dot() };
            let mut limits = self.profiler.limits(isa, &self.profile.machine);
            let mut kernels = Vec::new();
            for workload in &workloads {
                kernels.extend(self.time_kernel(
                    workload,
                    isa,
                    subject,
                    &mut limits,
                    self.profiler.sweep_budget(),
                )?);
            }
            self.profile.isa_sweep.extend(judged(kernels, &limits));
        }
        let place = |row: &Measurement| workloads.iter().position(|workload| workload.name == row.name);
        self.profile.isa_sweep.sort_by_key(place);
        Ok(())
    }

    fn tasks(&mut self, subject: &Subject) -> Result<()> {
        for workload in self.profiler.chosen().filter(|workload| !workload.is_kernel()) {
            let row = self.time_task(workload, subject, self.widest())?;
            self.profile.tasks.push(row);
        }
        Ok(())
    }

    fn sweep_threads(&mut self, subject: &Subject) -> Result<()> {
        for workload in self.profiler.chosen_among(&USUAL_JOBS) {
            for pool in &self.pools {
                let row = self.time_task(workload, subject, pool)?;
                self.profile.thread_sweep.push(row);
            }
        }
        Ok(())
    }

    /// A step's scaling and its split. `trainer` was built on the widest pool, and has taken no step.
    fn step(&mut self, name: &'static str, mut trainer: Trainer) -> Result<()> {
        let Profiler { isa, budget, .. } = *self.profiler;
        let scaling = Scaling::measure(name, isa, &mut trainer, &self.pools, SCALING_BUDGETS * budget)?;
        self.profile.scaling.push(scaling);
        if self.profiler.only.is_empty() && !SPLIT_STEPS.contains(&name) {
            return Ok(());
        }
        let limits = &self.profile.limits;
        let split = self
            .one_thread()
            .install(|| Split::of_step(name, &mut trainer, limits, SPLIT_BUDGETS * budget))?;
        self.profile.splits.push(split);
        Ok(())
    }

    fn split_jobs(&mut self, subject: &Subject) -> Result<()> {
        let Profiler { isa, budget, .. } = *self.profiler;
        for workload in self.profiler.named_or(&USUAL_JOBS) {
            let Some(make_job) = workload.as_job() else { continue };
            (self.progress)(workload.name);
            let limits = &self.profile.limits;
            let split = |job| Split::of_job(workload.name, job, limits, SPLIT_BUDGETS * budget);
            let split = self.one_thread().install(|| make_job(isa, subject).map(split))?;
            self.profile.splits.push(split);
        }
        Ok(())
    }

    /// `None` unless the workload is a kernel.
    fn time_kernel(
        &self,
        workload: &Workload,
        isa: Isa,
        subject: &Subject,
        limits: &mut Limits,
        budget: Duration,
    ) -> Result<Option<TimedKernel>> {
        let Some(make_kernel) = workload.as_kernel() else { return Ok(None) };
        (self.progress)(workload.name);
        self.one_thread().install(|| {
            let mut kernel = make_kernel(isa, subject);
            TimedKernel::measure(workload, isa, subject.sizes, &mut *kernel, limits, budget).map(Some)
        })
    }

    fn time_task(&self, workload: &Workload, subject: &Subject, pool: &ThreadPool) -> Result<Measurement> {
        (self.progress)(workload.name);
        let Profiler { isa, budget, .. } = *self.profiler;
        pool.install(|| {
            let mut work = workload.prepare(isa, subject)?;
            Ok(Measurement::new(workload, isa, subject.sizes, time(2 * budget, || work.run())))
        })
    }
}

fn judged(kernels: Vec<TimedKernel>, limits: &Limits) -> Vec<Measurement> {
    kernels.into_iter().map(|kernel| kernel.judge(limits)).collect()
}
