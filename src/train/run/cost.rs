//! What a run will cost, from its shapes alone, so that plans made from it never depend on a clock.

use super::{Training, start::Start};
use crate::{
    Estimator, Result, Settings, Shape,
    model::Precision,
    train::{Trainer, estimator::precision, fit::FitPlan, order::Order},
};

/// V, D, H and n. A character model's projections are gathers, as if D were one.
fn sizes(shape: Shape) -> [f64; 4] {
    let features = if shape.kind.has_embeddings() { shape.features } else { 1 };
    [shape.words, features, shape.hidden, shape.context].map(|size| size as f64)
}

/// The words whose g_w a step needs beyond the batch's own.
fn candidates(shape: Shape, settings: &Settings) -> usize {
    match settings.estimator {
        Estimator::Exact => shape.words,
        Estimator::Sampled => settings.candidates.min(shape.words),
        _ => 0,
    }
}

/// A low estimate of the multiply-adds, or their equal in time, that training spends on a token.
pub(super) fn training_work(shape: Shape, settings: &Settings, order: &Order) -> f64 {
    let [v, d, h, n] = sizes(shape);
    let k = candidates(shape, settings) as f64;
    let shard = order.shard_windows() as f64;
    // With their rounding, products in bytes take about a third of the time.
    let product = if precision(shape, settings) == Precision::Byte { 0.35 } else { 1.0 };
    let chain = |word_step: f64| settings.cd_steps as f64 * (word_step + 2.0 * product * d * h);
    let estimator = match settings.estimator {
        _ if settings.learns_whole_layer(shape.kind) => {
            settings.cd_steps as f64 * 3.0 * shape.weights() as f64
        }
        Estimator::Cd => chain(v * d / 3.0),
        Estimator::MeanField => chain(3.0 * v * d),
        Estimator::SampledCd => chain(settings.candidates as f64 * d),
        Estimator::Sampled => (1.2 * k + 100.0) * h,
        Estimator::Exact => 4.0 * k * h,
    };
    let distinct = (v / shard).min(0.5);
    let projections = 3.0 * ((n + 1.0) * distinct + k / shard) * d * h;
    let recurrence = if shape.kind.is_recurrent() { 3.0 * h * h } else { 0.0 };
    let update = 30.0 * shape.dense_parameters() as f64 / order.batch as f64;
    product * (projections + recurrence) + estimator + update
}

/// The work of scoring, for each token and for each call.
pub(in crate::train) fn scoring_work(shape: Shape) -> (f64, f64) {
    let [v, d, h, n] = sizes(shape);
    // One state at a time is bound by the cache, on one thread.
    let recurrence = if shape.kind.is_recurrent() { 12.0 * h * h } else { 0.0 };
    (1.15 * v * (h + 20.0) + n * d * h + recurrence, v * h * (d + 40.0))
}

/// The fit at the end of a run that trains on `tokens` in all. A character model has none.
pub(super) fn fit_plan(shape: Shape, settings: &Settings, order: &Order, tokens: u64) -> Option<FitPlan> {
    /// The share of training's work that it may add.
    const SHARE: f64 = 0.07;
    let work = SHARE * tokens as f64 * training_work(shape, settings, order);
    shape.kind.has_embeddings().then(|| FitPlan::new(shape, work))
}

impl Training {
    /// The trainer that this run would start with, for the profiler to put a time on its steps.
    pub(crate) fn into_trainer(self) -> Result<Trainer> {
        match self.start()? {
            Start::Ready(run, _) => Ok(run.trainer),
            Start::Finished(..) => Err(crate::Error::Invalid("the run has finished already".into())),
        }
    }
}
