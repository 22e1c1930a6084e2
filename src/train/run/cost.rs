//! What a run will cost, from its shapes alone, so that plans made from it never depend on a clock.

use crate::{
    Estimator, Settings, Shape,
    model::Precision,
    train::{
        estimator::{precision, probability_rows},
        step::Order,
    },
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
        _ if settings.is_joint(shape.kind) => settings.cd_steps as f64 * 3.0 * shape.weights() as f64,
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
pub(super) fn scoring_work(shape: Shape) -> (f64, f64) {
    let [v, d, h, n] = sizes(shape);
    // One state at a time is bound by the cache, on one thread.
    let recurrence = if shape.kind.is_recurrent() { 12.0 * h * h } else { 0.0 };
    (1.15 * v * (h + 20.0) + n * d * h + recurrence, v * h * (d + 40.0))
}

/// The bytes that a run allocates once its text has been read.
pub(super) fn training_memory(shape: Shape, settings: &Settings, order: &Order) -> u64 {
    const VALIDATION_AND_SMALL_BUFFERS: f64 = 60e6;
    let [v, d, h, n] = sizes(shape);
    let whole_text = settings.takes_whole_text();
    let batch = (order.shard_windows() * order.shards.min(rayon::current_num_threads())) as f64;
    let (dense, k) = (shape.dense_parameters() as f64, candidates(shape, settings) as f64);
    let embeddings = v * (d / 16.0).ceil() * 16.0;
    let probabilities = |words: f64| words * batch.min(probability_rows(words as usize) as f64);
    let estimator = match settings.estimator {
        _ if settings.is_joint(shape.kind) => batch * v * (n + 1.0),
        Estimator::Cd => embeddings / 4.0,
        Estimator::MeanField => 3.0 * embeddings + probabilities(v),
        Estimator::SampledCd => settings.candidates as f64 * (settings.cd_steps as f64 * d + 100.0),
        Estimator::Sampled | Estimator::Exact => {
            k * (4.0 * h + d) + probabilities(k) + k.min(2048.0) * batch * (1.0 + h / 240.0)
        }
    };
    let stored_states = if whole_text { (order.windows * shape.stack) as f64 * h } else { 0.0 };
    // Dense tensors have a best copy, a gradient, two moments and two packings; embeddings a best copy.
    let values = 7.0 * dense
        + 2.0 * embeddings
        + 14.0 * v
        + batch * (n + 8.0) * (h + 2.0 * d)
        + estimator
        + stored_states;
    (4.0 * values + VALIDATION_AND_SMALL_BUFFERS) as u64
}
