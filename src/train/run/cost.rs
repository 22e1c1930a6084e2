//! What a run will cost, from its shapes alone, so that plans made from it never depend on a clock.
//!
//! The unit of *work* is one `f32` multiply-add in a matrix product, or whatever takes as long. The estimates
//! decide how much a run validates and how large its fit is, so changing one changes the models that runs
//! give.

use super::{Training, start::Start};
use crate::{
    Estimator, Result, Settings, Shape,
    model::Precision,
    train::{Trainer, estimator::precision, fit::FitPlan, order::Order},
};

/// A model's sizes, as floats.
struct Sizes {
    words: f64,
    /// A character model's projections are look-ups, which cost as if it had one feature.
    features: f64,
    hidden: f64,
    context: f64,
}

impl Sizes {
    fn of(shape: Shape) -> Self {
        let features = if shape.kind.has_embeddings() { shape.features } else { 1 };
        Self {
            words: shape.words as f64,
            features: features as f64,
            hidden: shape.hidden as f64,
            context: shape.context as f64,
        }
    }
}

/// The words whose g_w a step needs beyond the batch's own.
fn candidates(shape: Shape, settings: &Settings) -> usize {
    match settings.estimator {
        Estimator::Exact => shape.words,
        Estimator::Sampled => settings.candidates.min(shape.words),
        _ => 0,
    }
}

/// A low estimate of the work that training spends on a token.
pub(super) fn training_work(shape: Shape, settings: &Settings, order: &Order) -> f64 {
    /// A product is taken forward, and then backward for each of its two operands.
    const PASSES: f64 = 3.0;
    /// The work of summing and applying one dense parameter's gradient.
    const UPDATE_WORK: f64 = 30.0;

    let Sizes { words, features, hidden, context } = Sizes::of(shape);
    let shard = order.shard_windows() as f64;
    // A slot projects only its distinct words, which are about half of a shard's tokens.
    let distinct_share = (words / shard).min(0.5);
    let projected_words = (context + 1.0) * distinct_share + candidates(shape, settings) as f64 / shard;
    let projections = PASSES * projected_words * features * hidden;
    let recurrence = if shape.kind.is_recurrent() { PASSES * hidden * hidden } else { 0.0 };
    let update = UPDATE_WORK * shape.dense_parameters() as f64 / order.batch as f64;
    product_work(shape, settings) * (projections + recurrence) + estimator_work(shape, settings) + update
}

/// The work of a multiply-add in the run's precision. With their rounding, bytes take about a third of the
/// time.
fn product_work(shape: Shape, settings: &Settings) -> f64 {
    match precision(shape, settings) {
        Precision::Byte => 0.35,
        Precision::Float => 1.0,
    }
}

/// The work of turning a token's drive into its gradient.
fn estimator_work(shape: Shape, settings: &Settings) -> f64 {
    let Sizes { words, features, hidden, .. } = Sizes::of(shape);
    let candidates = candidates(shape, settings) as f64;
    let rounds = settings.cd_steps as f64;
    // Each round of a chain goes down through W_n, moves the word, and goes up again.
    let down_and_up = 2.0 * product_work(shape, settings) * features * hidden;
    let chain = |word_step: f64| rounds * (word_step + down_and_up);
    match settings.estimator {
        // Down, up and the statistics each take every weight.
        _ if settings.learns_whole_layer(shape.kind) => rounds * 3.0 * shape.weights() as f64,
        // One product with R, in bytes.
        Estimator::Cd => chain(words * features / 3.0),
        // Three with R: the scores, the expected embedding and the gradient.
        Estimator::MeanField => chain(3.0 * words * features),
        Estimator::SampledCd => chain(settings.candidates as f64 * features),
        // The candidates' scores, and the gradient over the few that thinning leaves.
        Estimator::Sampled => (1.2 * candidates + 100.0) * hidden,
        // Every word's score, and its gradient, which costs three times as much.
        Estimator::Exact => 4.0 * candidates * hidden,
    }
}

/// The work of exact scoring: for each token, and once for each call.
pub(in crate::train) fn scoring_work(shape: Shape) -> (f64, f64) {
    let Sizes { words, features, hidden, context } = Sizes::of(shape);
    // Each word's score, with its part in the log-sum-exp.
    let normalizer = 1.15 * words * (hidden + 20.0);
    let projections = context * features * hidden;
    // A state follows from the one before, so A multiplies one row at a time on one thread, which is far
    // slower.
    let recurrence = if shape.kind.is_recurrent() { 12.0 * hidden * hidden } else { 0.0 };
    // Each call projects the whole vocabulary, and takes the exp of the result.
    let preparing_words = words * hidden * (features + 40.0);
    (normalizer + projections + recurrence, preparing_words)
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
