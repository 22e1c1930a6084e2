//! The list of workloads.

use frbm_kernels::Isa;

use super::{
    Sizes, Subject,
    kernels::{bytes, fixed, hidden, projection, sparse, tabulated, vocabulary},
    tasks,
};
use crate::{Estimator, Kind, Result};

/// What a kernel can go no faster than.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    MultiplyAdd,
    AddAndMultiply,
    ByteMultiplyAdd,
    /// Reading as many bytes as the kernel does.
    Memory,
}

/// What one run of a kernel really executes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cost {
    pub limit: Limit,
    /// Operations of the limit's kind. Under [`Limit::Memory`], adds and multiplies.
    pub operations: usize,
    /// The bytes that it must read and write at the least.
    pub bytes: usize,
}

/// A kernel, with the means to judge it.
pub(super) trait Kernel: Send {
    fn run(&mut self);
    fn cost(&self) -> Cost;
    /// The same job in plain Rust, with `matrixmultiply` or by the kernel that this one replaces. Returns
    /// the share of the job that it did, as some baselines are too slow to run whole.
    fn baseline(&mut self) -> f64;
    /// After a run, the largest error against `f64` and the most that is allowed.
    fn error(&mut self) -> (f64, f64);
}

/// Work on rayon's current pool.
pub(super) type Task = Box<dyn FnMut() + Send>;

pub(super) enum Prepared {
    Kernel(Box<dyn Kernel>),
    Task(Task),
}

/// A workload with its inputs ready.
pub struct Work(pub(super) Prepared);

impl Work {
    /// Does the work once.
    pub fn run(&mut self) {
        match &mut self.0 {
            Prepared::Kernel(kernel) => kernel.run(),
            Prepared::Task(task) => task(),
        }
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
    Kernel(fn(Isa, &Subject) -> Box<dyn Kernel>),
    Task(fn(Isa, &Subject) -> Result<Task>),
    Step(Kind, Estimator),
}

impl Workload {
    /// Builds its inputs.
    pub fn prepare(&self, isa: Isa, subject: &Subject) -> Result<Work> {
        Ok(Work(match self.make {
            Make::Kernel(make) => Prepared::Kernel(make(isa, subject)),
            Make::Task(make) => Prepared::Task(make(isa, subject)?),
            Make::Step(kind, estimator) => {
                let mut trainer = tasks::trainer(isa, subject, kind, estimator)?;
                // The first step allocates.
                _ = trainer.step();
                Prepared::Task(Box::new(move || _ = trainer.step()))
            }
        }))
    }

    pub(super) fn is_kernel(&self) -> bool {
        matches!(self.make, Make::Kernel(_))
    }

    pub(super) fn as_step(&self) -> Option<(Kind, Estimator)> {
        if let Make::Step(kind, estimator) = self.make { Some((kind, estimator)) } else { None }
    }
}

const fn kernel(
    name: &'static str,
    unit: &'static str,
    items: fn(Sizes) -> usize,
    make: fn(Isa, &Subject) -> Box<dyn Kernel>,
) -> Workload {
    Workload { name, unit, items, shapes: 3, make: Make::Kernel(make) }
}

const fn step(name: &'static str, shapes: usize, kind: Kind, estimator: Estimator) -> Workload {
    let items =
        if matches!(kind, Kind::Frbm | Kind::Lbl) { |sizes: Sizes| sizes.batch } else { tasks::stream_batch };
    Workload { name, unit: "tokens", items, shapes, make: Make::Step(kind, estimator) }
}

const fn job(
    name: &'static str,
    shapes: usize,
    tokens: fn(Sizes) -> usize,
    make: fn(Isa, &Subject) -> Result<Task>,
) -> Workload {
    Workload { name, unit: "tokens", items: tokens, shapes, make: Make::Task(make) }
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
