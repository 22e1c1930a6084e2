//! The list of workloads.

use frbm_kernels::Isa;

use super::{
    Sizes, Subject,
    kernels::{bytes, fixed, hidden, projection, sparse, tabulated, vocabulary},
    tasks,
};
use crate::{Estimator, Kind, Result};

/// A kernel, with the means to judge it. Its operations are counted by the kernels' own meter.
pub(super) trait Kernel: Send {
    fn run(&mut self);
    /// All that a run reads or writes, each byte once.
    fn bytes(&self) -> usize;
    /// After a run, how right its result is.
    fn accuracy(&mut self) -> Accuracy;
    fn baseline(&self) -> Baseline;
    /// Returns the share of the job that it did, as some baselines are too slow to run whole.
    fn run_baseline(&mut self) -> f64;
    /// What [`run`](Self::run) leaves out because a step does it only once. Needed if the baseline packs.
    fn pack_weights(&mut self) {}
}

/// The fastest way to do a kernel's job without it: plain Rust, a library, or the kernel that it replaces.
pub(super) struct Baseline {
    pub name: &'static str,
    /// Whether it packs the weights on every run. The speed-up over it then counts the kernel's packing too.
    pub packs_weights: bool,
}

impl Baseline {
    pub(super) const fn named(name: &'static str) -> Self {
        Self { name, packs_weights: false }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Accuracy {
    /// The largest error against `f64`.
    pub error: f64,
    pub allowed: f64,
    /// What the error means, if it is not that of a value.
    pub note: Option<&'static str>,
}

impl Accuracy {
    pub(super) fn new(error: f64, allowed: f64) -> Self {
        Self { error, allowed, note: None }
    }
}

/// Work on rayon's current pool.
pub(super) type Task = Box<dyn FnMut() + Send>;

type MakeKernel = fn(Isa, &Subject) -> Box<dyn Kernel>;
type MakeJob = fn(Isa, &Subject) -> Result<Task>;

/// A workload with its inputs ready.
pub struct Work(Task);

impl Work {
    /// Does the work once.
    pub fn run(&mut self) {
        (self.0)();
    }
}

/// Something to time.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// Its name, which with a shape's makes a benchmark's id.
    pub name: &'static str,
    /// What it counts.
    pub unit: &'static str,
    /// How many of those one run handles.
    pub items: fn(Sizes) -> usize,
    /// How many of [`Sizes::NAMED`] criterion runs it at. The rest would be too slow, or no different.
    pub shapes: usize,
    make: Make,
}

#[derive(Clone, Copy, Debug)]
enum Make {
    Kernel(MakeKernel),
    Job(MakeJob),
    Step(Kind, Estimator),
}

impl Workload {
    /// Builds its inputs.
    pub fn prepare(&self, isa: Isa, subject: &Subject) -> Result<Work> {
        Ok(Work(match self.make {
            Make::Kernel(make) => {
                let mut kernel = make(isa, subject);
                Box::new(move || kernel.run())
            }
            Make::Job(make) => make(isa, subject)?,
            Make::Step(kind, estimator) => {
                let mut trainer = tasks::trainer(isa, subject, kind, estimator)?;
                // The first step allocates.
                _ = trainer.step();
                Box::new(move || _ = trainer.step())
            }
        }))
    }

    /// Whether it is a kernel, which runs on one thread. The others use all of rayon's current pool.
    pub fn is_kernel(&self) -> bool {
        self.as_kernel().is_some()
    }

    pub(super) fn as_kernel(&self) -> Option<MakeKernel> {
        if let Make::Kernel(make) = self.make { Some(make) } else { None }
    }

    pub(super) fn as_job(&self) -> Option<MakeJob> {
        if let Make::Job(make) = self.make { Some(make) } else { None }
    }

    pub(super) fn as_step(&self) -> Option<(Kind, Estimator)> {
        if let Make::Step(kind, estimator) = self.make { Some((kind, estimator)) } else { None }
    }
}

const fn kernel(
    name: &'static str,
    unit: &'static str,
    items: fn(Sizes) -> usize,
    make: MakeKernel,
) -> Workload {
    Workload { name, unit, items, shapes: 3, make: Make::Kernel(make) }
}

const fn step(name: &'static str, shapes: usize, kind: Kind, estimator: Estimator) -> Workload {
    let items =
        if matches!(kind, Kind::Frbm | Kind::Lbl) { |sizes: Sizes| sizes.batch } else { tasks::stream_batch };
    Workload { name, unit: "tokens", items, shapes, make: Make::Step(kind, estimator) }
}

const fn job(name: &'static str, shapes: usize, tokens: fn(Sizes) -> usize, make: MakeJob) -> Workload {
    Workload { name, unit: "tokens", items: tokens, shapes, make: Make::Job(make) }
}

/// Every workload: the kernels, which run on one thread, and then whole tasks.
pub const WORKLOADS: &[Workload] = &[
    kernel("projection", "MAC", projection::multiply_adds, projection::forward),
    kernel("projection-batch", "tokens", Sizes::kernel_rows, projection::batch),
    kernel("projection-backward", "MAC", |sizes| 2 * projection::multiply_adds(sizes), projection::backward),
    kernel("byte-projection", "MAC", projection::multiply_adds, bytes::forward),
    kernel("byte-backward", "MAC", |sizes| 2 * projection::multiply_adds(sizes), bytes::backward),
    kernel(
        "hidden-product",
        "elements",
        |s| hidden::CONTEXTS * s.vocabulary * s.hidden,
        |isa, s| hidden::product(isa, s, hidden::CONTEXTS),
    ),
    kernel(
        "hidden-product-one",
        "elements",
        |s| s.vocabulary * s.hidden,
        |isa, s| hidden::product(isa, s, 1),
    ),
    kernel(
        "hidden-gradient",
        "elements",
        |s| s.kernel_rows() * hidden::candidates(s) * s.hidden,
        hidden::gradient,
    ),
    kernel("sparse-softmax", "scores", |s| s.kernel_rows() * hidden::candidates(s), sparse::thinned_softmax),
    kernel("sparse-gradient", "tokens", Sizes::kernel_rows, sparse::gradient),
    kernel("fixed-sum", "elements", |sizes| fixed::TERMS * sizes.features * sizes.hidden, fixed::sum),
    kernel("log-sum-exp", "elements", |sizes| sizes.vocabulary, vocabulary::log_sum_exp),
    kernel("draw", "scores", |sizes| vocabulary::QUERIES * sizes.vocabulary, vocabulary::draw),
    kernel("tabulated-gains", "tokens", |_| tabulated::TOKENS, tabulated::gains),
    kernel("byte-affine", "MAC", tabulated::multiply_adds, tabulated::affine),
    step("step-cd", 3, Kind::Frbm, Estimator::Cd),
    step("step-mean-field", 2, Kind::Frbm, Estimator::MeanField),
    step("step-sampled-cd", 3, Kind::Frbm, Estimator::SampledCd),
    step("step-sampled", 3, Kind::Frbm, Estimator::Sampled),
    step("step-exact", 1, Kind::Frbm, Estimator::Exact),
    step("step-temporal", 1, Kind::Temporal, Estimator::Sampled),
    step("step-lbl", 1, Kind::Lbl, Estimator::Sampled),
    step("step-char-rbm", 1, Kind::CharRbm, Estimator::Sampled),
    step("step-char-rbm-cd", 1, Kind::CharRbm, Estimator::Cd),
    job("eval", 2, |_| tasks::EVAL_TOKENS, tasks::eval),
    job("eval-cached", 1, |_| tasks::EVAL_TOKENS, tasks::eval_cached),
    job("eval-fitted", 3, |_| tasks::TEXT_TOKENS, tasks::eval_fitted),
    job("advance-fitted", 1, |_| tasks::EVAL_TOKENS, tasks::advance),
    job("score-sentence", 3, |_| tasks::SENTENCE_TOKENS, tasks::score),
    job("read-text", 3, |_| tasks::TEXT_TOKENS, tasks::read),
];
