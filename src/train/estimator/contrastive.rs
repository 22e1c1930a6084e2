//! CD-k. A block of rows runs its whole chain in one task, so the hidden units never leave the cache.

use std::ops::Range;

use frbm_kernels::{MatMut, MatRef, Matrix, add_scaled, bernoulli, multiply_add, scale, sigmoid_of_sum};

use super::{Estimate, Step, TargetGradient, word_step::WordStep};
use crate::{
    model::Layer,
    parallel::{Scratch, for_blocks},
    random::{Purpose, Stream},
    train::conditional::Job,
};

/// The rows in a task. A draw may depend on its neighbours, so this follows from the batch alone.
pub(super) fn chain_block(rows: usize) -> usize {
    rows.div_ceil(8).next_multiple_of(6).min(42)
}

/// The Gibbs chains of a block of rows.
#[derive(Default)]
pub(super) struct Chains {
    pub rngs: Vec<Stream>,
    /// The hidden units' sample, and then the new word's input.
    work: Matrix,
    pub queries: Matrix,
}

impl Chains {
    /// Starts the chains at the observed words, whose hidden probabilities go to `hidden`.
    pub(super) fn start(
        &mut self,
        step: &Step<'_>,
        rows: Range<usize>,
        drives: MatRef<'_>,
        mut hidden: MatMut<'_>,
    ) {
        let key = step.job.key(Purpose::Chain);
        self.rngs.clear();
        self.rngs.extend(rows.clone().map(|row| key.stream(row)));
        for (at, row) in rows.enumerate() {
            sigmoid_of_sum(step.job.isa, drives.row(at), step.observed.input(row), hidden.row(at));
        }
    }

    /// Samples the hidden units, and sets the queries from them.
    pub(super) fn sample_hidden(&mut self, step: &Step<'_>, probabilities: MatRef<'_>) {
        self.work.reshape(probabilities.rows(), probabilities.cols());
        for (row, rng) in self.rngs.iter_mut().enumerate() {
            bernoulli(step.job.isa, probabilities.row(row), rng, self.work.row_mut(row));
        }
        self.queries.reshape(probabilities.rows(), step.job.model.shape.features);
        queries(step, self.work.view(), self.queries.view_mut());
    }

    /// Sets `hidden` to its probabilities given each row's new embedding.
    pub(super) fn infer_hidden(
        &mut self,
        step: &Step<'_>,
        drives: MatRef<'_>,
        embeddings: MatRef<'_>,
        mut hidden: MatMut<'_>,
    ) {
        step.projector.project(
            step.job.model,
            step.job.model.shape.target(),
            embeddings,
            self.work.view_mut(),
        );
        for row in 0..drives.rows() {
            sigmoid_of_sum(step.job.isa, drives.row(row), self.work.row(row), hidden.row(row));
        }
    }
}

/// W_n·h + b_r for each row h.
pub(super) fn queries(step: &Step<'_>, hidden: MatRef<'_>, mut out: MatMut<'_>) {
    let model = step.job.model;
    (0..out.rows()).for_each(|row| out.row(row).copy_from_slice(model.feature_bias()));
    multiply_add(step.job.isa, hidden, &step.projector.slots[model.shape.target()].backward, out);
}

/// Sets each drive to its gradient, `data` − `model`, and negates `model` into the gradient of its word's input.
pub(super) fn contrast(job: &Job<'_>, data: MatRef<'_>, mut model: MatMut<'_>, mut drives: MatMut<'_>) {
    for row in 0..data.rows() {
        let (drive, model) = (drives.row(row), model.row(row));
        drive.copy_from_slice(data.row(row));
        scale(job.isa, model, -1.0);
        add_scaled(job.isa, drive, 1.0, model);
    }
}

pub(super) struct Contrastive<W> {
    word_step: W,
    chains: Scratch<Chains>,
}

impl<W> Contrastive<W> {
    pub(super) fn new(word_step: W) -> Self {
        Self { word_step, chains: Scratch::default() }
    }
}

impl<W: WordStep> Estimate for Contrastive<W> {
    fn prepare(&mut self, job: &Job<'_>) {
        self.word_step.prepare(job);
    }

    fn estimate(&mut self, step: &Step<'_>, drives: &mut Matrix, target: &mut TargetGradient, _: &mut Layer) {
        let (job, rows) = (step.job, drives.rows());
        target.reset(job, rows);
        target.words.copy_within(..rows, rows);
        target.terms[..rows].fill(1.0);
        target.terms[rows..].fill(-1.0);
        let (data, model) = target.inputs.view_mut().split_rows(rows);
        let outputs = (drives.view_mut(), data, model, &mut target.words[rows..]);
        for_blocks(rows, chain_block(rows), outputs, |rows, (drives, mut data, mut model, words)| {
            self.chains.with(|chains| {
                chains.start(step, rows, drives.view(), data.reborrow());
                for round in 0..job.settings.cd_steps {
                    chains.sample_hidden(step, if round == 0 { data.view() } else { model.view() });
                    self.word_step.step(job, round, chains.queries.view(), &mut chains.rngs, words);
                    let embeddings = job.model.parameters.embeddings.view().gather(words);
                    chains.infer_hidden(step, drives.view(), embeddings, model.reborrow());
                }
            });
            contrast(job, data.view(), model, drives);
        });
    }
}
