//! The ways to estimate a shard's gradient.
//!
//! An estimator maps each row's drive to its gradient and to the gradients of the target words. It knows
//! nothing of how the drive was made.
//!
//! | File | Estimator |
//! | --- | --- |
//! | [`sampled`] | the likelihood's gradient, over some [`candidates`] |
//! | [`exact`] | the likelihood's gradient, over every word |
//! | [`contrastive`], [`word_step`] | `cd` and `sampled-cd` |
//! | [`mean_field`] | `mean-field` |
//! | [`whole_layer`] | the character RBM's `cd`, which has a backward pass of its own |

mod candidates;
mod contrastive;
mod exact;
mod mean_field;
mod sampled;
mod whole_layer;
pub(super) mod word_step;

pub(super) use candidates::Proposal;
use frbm_kernels::{Isa, Matrix};
pub(super) use mean_field::ExpectedGradient;
pub(crate) use sampled::THINNING_FLOOR;
pub(super) use whole_layer::WholeLayerCd;

use self::{
    contrastive::Contrastive,
    exact::Exact,
    mean_field::MeanField,
    sampled::Sampled,
    word_step::{AmongCandidates, WholeVocabulary},
};
use super::{Estimator, Settings, diagnostics::Sums};
use crate::{
    Model, Shape,
    model::{Forward, Mode, Network, PackingJob, Precision},
    random::Key,
};

/// The rows that are scored, or drawn for, at a time.
pub(super) const BLOCK_ROWS: usize = crate::parallel::TILED_ROWS;

/// The rows taken at a time by an estimator that holds a probability for each row and each of `words`.
pub(super) fn probability_rows(words: usize) -> usize {
    /// 32 MiB for each core.
    const MOST_VALUES: usize = 1 << 23;
    /// Two register tiles, however large the vocabulary is.
    const FEWEST_ROWS: usize = 12;
    (MOST_VALUES / words.max(1)).max(FEWEST_ROWS)
}

/// What a run learns to predict.
pub(super) enum Learner {
    /// The next token, given those before.
    NextToken(Box<dyn Estimate>),
    /// A character RBM's whole visible layer.
    WholeLayer(WholeLayerCd),
}

impl Learner {
    pub(super) fn new(shape: Shape, settings: &Settings, counts: &[u64]) -> Self {
        if settings.learns_whole_layer(shape.kind) {
            return Self::WholeLayer(WholeLayerCd::new(settings));
        }
        Self::NextToken(match settings.estimator {
            Estimator::Cd => Box::new(Contrastive::new(settings, WholeVocabulary::default())),
            Estimator::SampledCd => {
                Box::new(Contrastive::new(settings, AmongCandidates::new(settings, counts)))
            }
            Estimator::MeanField => Box::new(MeanField::new(settings)),
            Estimator::Sampled => Box::new(Sampled::new(settings, counts)),
            Estimator::Exact => Box::new(Exact::new(settings, shape.words)),
        })
    }
}

/// The numbers in which a run takes its products. Sampling is far noisier than rounding to bytes, so the
/// estimators that sample words can afford it.
pub(super) fn precision(shape: Shape, settings: &Settings) -> Precision {
    match settings.estimator {
        _ if settings.learns_whole_layer(shape.kind) => Precision::Float,
        Estimator::Sampled | Estimator::Cd | Estimator::SampledCd => Precision::Byte,
        Estimator::Exact | Estimator::MeanField => Precision::Float,
    }
}

/// What an estimator is told of a shard, beside its forward pass.
pub(super) struct Shard<'a> {
    pub network: Network<'a>,
    pub mode: Mode,
    pub key: Key,
    /// The forward pass's first targets are this many candidates.
    pub candidates: usize,
    /// Each row's observed word, as a row of those targets.
    pub observed: &'a [u32],
}

/// The gradients of g_w and a_w, for each of the forward pass's targets.
#[derive(Debug, Default)]
pub(super) struct TargetGradient {
    pub inputs: Matrix,
    pub terms: Vec<f32>,
    /// What mean-field adds, which passes through no single word.
    pub expected: Option<ExpectedGradient>,
}

impl TargetGradient {
    /// Sets the gradients of `words` targets to zero.
    pub(super) fn reset(&mut self, words: usize, hidden: usize) {
        self.terms.clear();
        self.grow(words, hidden);
    }

    /// Extends the gradients with zeros, to `words` targets in all.
    fn grow(&mut self, words: usize, hidden: usize) {
        self.inputs.reshape_for_overwrite(words, hidden);
        self.inputs.view_mut().slice_rows(self.terms.len()..words).fill(0.0);
        self.terms.resize(words, 0.0);
    }
}

/// An estimator of the gradient of the next token's log probability.
pub(super) trait Estimate: Send + Sync {
    /// Jobs that run before a step's shards. `changed` marks the words whose embeddings or biases have
    /// changed, and is the estimator's to clear.
    fn prepare<'a>(
        &'a mut self,
        _isa: Isa,
        _model: &'a Model,
        _changed: &'a mut [bool],
    ) -> Vec<PackingJob<'a>> {
        Vec::new()
    }

    /// Lists the distinct words that a shard's rows are all scored against, if any.
    fn draw_candidates(&self, _key: Key, _words: &mut Vec<u32>) {}

    /// Replaces each drive by its gradient, and adds to `gradient`. Returns what it measured on the way.
    fn estimate(&self, shard: &Shard<'_>, forward: &mut Forward, gradient: &mut TargetGradient) -> Sums;
}
