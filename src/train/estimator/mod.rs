//! An estimator maps each row's drive to its gradient and to the target side's gradients. It knows
//! nothing of how the drive was made.

mod candidates;
mod contrastive;
mod likelihood;
mod mean_field;
pub(super) mod word_step;

use frbm_kernels::Matrix;

use super::{Estimator, Settings, conditional::Job, lazy_rows::RowGradient, side::Side};
use crate::model::{Layer, Projector};

/// The rows taken at a time by an estimator that holds a probability for each row and each of `words`.
pub(super) fn probability_rows(words: usize) -> usize {
    const MOST_VALUES: usize = 1 << 24;
    (MOST_VALUES / words.max(1)).max(12)
}

pub(super) struct Step<'a> {
    pub job: &'a Job<'a>,
    pub projector: &'a Projector,
    /// The observed words, projected.
    pub observed: &'a Side,
}

/// Gradients of g_w and a_w, as a list in which words may repeat. It starts with the observed words,
/// one for each row of the batch.
#[derive(Debug, Default)]
pub(super) struct TargetGradient {
    pub words: Vec<u32>,
    pub inputs: Matrix,
    pub terms: Vec<f32>,
}

impl TargetGradient {
    /// Lists the observed words, with room for `others` more.
    fn reset(&mut self, job: &Job<'_>, others: usize) {
        let len = job.batch.rows() + others;
        self.words.clear();
        self.words.extend(job.batch.slot(job.model.shape.target()));
        self.words.resize(len, 0);
        self.inputs.reshape(len, job.model.shape.hidden);
        self.terms.resize(len, 0.0);
    }
}

pub(super) trait Estimate: Send {
    /// Work that needs no drive. It runs beside the projections.
    fn prepare(&mut self, _job: &Job<'_>) {}

    /// Replaces each drive by its gradient, and fills `target`. Gradients that do not pass through a
    /// word's g_w and a_w go to `dense` and [`direct_rows`](Self::direct_rows).
    fn estimate(
        &mut self,
        step: &Step<'_>,
        drives: &mut Matrix,
        target: &mut TargetGradient,
        dense: &mut Layer,
    );

    fn direct_rows(&self) -> Option<&RowGradient> {
        None
    }
}

pub(super) fn new(settings: &Settings, counts: &[u64]) -> Box<dyn Estimate> {
    use {contrastive::Contrastive, likelihood::Likelihood};
    match settings.estimator {
        Estimator::Cd => Box::new(Contrastive::new(word_step::WholeVocabulary::default())),
        Estimator::SampledCd => Box::new(Contrastive::new(word_step::AmongCandidates::new(counts))),
        Estimator::MeanField => Box::<mean_field::MeanField>::default(),
        Estimator::Sampled => Box::new(Likelihood::new(counts, settings.candidates)),
        Estimator::Exact => Box::new(Likelihood::new(counts, counts.len())),
    }
}
