//! The likelihood gradient with the hidden units summed out, over the observed word and some candidates.
//!
//! With every word a candidate it is exact. Otherwise the observed word is masked among them and enters
//! once, and every score loses the log of its word's probability of inclusion. Correcting the observed
//! word too makes this the posterior of which word was the observed one, whose optimum is the true model.

use std::ops::Range;

use frbm_kernels::{MatMut, MatRef, Matrix, blend, hidden_gradient, multiply_add, sigmoid_of_sum, softmax};
use rand::RngExt;

use super::{Estimate, PROBABILITY_VALUES, Step, TargetGradient, candidates::Proposal};
use crate::{
    Kind,
    model::{ContextBlock, Layer, WordBlock},
    parallel::{
        Columns, RowGroups, Scratch, add_column_sums, add_outer_products, blocks, for_blocks, row_block,
    },
    random::Purpose,
    train::conditional::Job,
};

/// The candidates in a task: one panel of the widest level.
const WORD_BLOCK: usize = 64;
/// The hidden units in a task of the gradient: one cache line.
const UNIT_BLOCK: usize = 16;

pub(super) struct Likelihood {
    proposal: Proposal,
    candidates: Vec<u32>,
    /// Each candidate's g_w.
    inputs: Matrix,
    blocks: Vec<WordBlock>,
    contexts: Scratch<ContextBlock>,
    /// For each row of a chunk, minus each candidate's probability, and then the observed word's.
    weights: Matrix,
    gradient: Matrix,
}

impl Likelihood {
    pub(super) fn new(counts: &[u64], candidates: usize) -> Self {
        Self {
            proposal: Proposal::inclusion(counts, candidates),
            candidates: Vec::new(),
            inputs: Matrix::default(),
            blocks: Vec::new(),
            contexts: Scratch::default(),
            weights: Matrix::default(),
            gradient: Matrix::default(),
        }
    }

    /// Projects the candidates, and clears their part of the target gradient.
    fn project_candidates(&mut self, step: &Step<'_>, gradient: MatMut<'_>) {
        let (isa, model, slot) = (step.job.isa, step.job.model, step.job.model.shape.target());
        let count = self.candidates.len();
        self.inputs.reshape(count, model.shape.hidden);
        self.blocks.resize_with(count.div_ceil(WORD_BLOCK), WordBlock::default);
        let outputs = (
            RowGroups(self.inputs.view_mut(), WORD_BLOCK),
            RowGroups(gradient, WORD_BLOCK),
            &mut self.blocks[..],
        );
        for_blocks(
            count.div_ceil(WORD_BLOCK),
            1,
            outputs,
            |index, (RowGroups(mut inputs, _), mut gradient, block)| {
                let words = &self.candidates[index.start * WORD_BLOCK..][..inputs.rows()];
                let mut terms = [0.0; WORD_BLOCK];
                for (term, &word) in terms.iter_mut().zip(words) {
                    *term = model.word_term(isa, word) - self.proposal.ln_weight(word);
                }
                step.forward.project(model, slot, model.features(slot).gather(words), inputs.reborrow());
                block[0].set(isa, model.shape.kind, inputs.view(), &terms[..words.len()]);
                gradient.0.fill(0.0);
            },
        );
    }

    /// Sets the weights of `chunk`, and the observed word's share of each gradient.
    fn weigh(
        &mut self,
        step: &Step<'_>,
        chunk: Range<usize>,
        drives: MatRef<'_>,
        inputs: MatMut<'_>,
        terms: &mut [f32],
    ) {
        let (isa, model, kind) = (step.job.isa, step.job.model, step.job.model.shape.kind);
        let count = self.candidates.len();
        self.weights.reshape(chunk.len(), count + 1);
        let outputs =
            (self.weights.view_mut(), self.gradient.view_mut().slice_rows(chunk.clone()), inputs, terms);
        for_blocks(
            chunk.len(),
            row_block(chunk.len(), 24),
            outputs,
            |rows, (mut weights, mut gradient, mut inputs, terms)| {
                let drives = drives.slice_rows(rows.clone());
                self.contexts.with(|contexts| {
                    contexts.set(isa, kind, drives);
                    for (block, cols) in self.blocks.iter().zip(blocks(count, WORD_BLOCK)) {
                        block.scores(contexts, weights.reborrow().slice_cols(cols));
                    }
                });
                for (at, row) in (chunk.start + rows.start..chunk.start + rows.end).enumerate() {
                    let (word, weights) = (step.job.batch.word(row, model.shape.target()), weights.row(at));
                    let (drive, input) = (drives.row(at), step.observed.input(row));
                    if let Ok(candidate) = self.candidates.binary_search(&word) {
                        weights[candidate] = f32::NEG_INFINITY;
                    }
                    weights[count] = kind.gain(isa, drive, input) + model.word_term(isa, word)
                        - self.proposal.ln_weight(word);
                    softmax(isa, weights);
                    terms[at] = 1.0 - weights[count];
                    weights.iter_mut().for_each(|weight| *weight = -*weight);

                    let (drive_gradient, input_gradient) = (gradient.row(at), inputs.row(at));
                    if kind == Kind::Lbl {
                        drive_gradient.copy_from_slice(input);
                        input_gradient.copy_from_slice(drive);
                    } else {
                        sigmoid_of_sum(isa, drive, input, drive_gradient);
                        input_gradient.copy_from_slice(drive_gradient);
                    }
                    blend(isa, drive_gradient, terms[at], 0.0, drive);
                    blend(isa, input_gradient, terms[at], 0.0, drive);
                }
            },
        );
    }

    /// Adds the candidates' share of each gradient.
    fn add_candidates(
        &mut self,
        job: &Job<'_>,
        chunk: Range<usize>,
        drives: MatRef<'_>,
        inputs: MatMut<'_>,
        terms: &mut [f32],
    ) {
        let (isa, weights) = (job.isa, self.weights.view().slice_cols(0..self.candidates.len()));
        let (gradient, candidates) = (self.gradient.view_mut().slice_rows(chunk), self.inputs.view());
        let through_inputs = || {
            if job.model.shape.kind == Kind::Lbl {
                for_blocks(drives.rows(), row_block(drives.rows(), 96), gradient, |rows, gradient| {
                    multiply_add(isa, weights.slice_rows(rows), candidates, gradient);
                });
                add_outer_products(isa, weights, drives, inputs);
            } else {
                for_blocks(
                    drives.cols(),
                    UNIT_BLOCK,
                    (Columns(gradient), Columns(inputs)),
                    |units, (gradient, inputs)| {
                        let (drives, candidates) =
                            (drives.slice_cols(units.clone()), candidates.slice_cols(units));
                        hidden_gradient(isa, drives, candidates, weights, gradient.0, inputs.0);
                    },
                );
            }
        };
        rayon::join(|| add_column_sums(isa, weights, 1.0, terms), through_inputs);
    }
}

impl Estimate for Likelihood {
    fn prepare(&mut self, job: &Job<'_>) {
        self.proposal.distinct(job.key(Purpose::Candidates).stream(0).random(), &mut self.candidates);
    }

    fn estimate(&mut self, step: &Step<'_>, drives: &mut Matrix, target: &mut TargetGradient, _: &mut Layer) {
        let (rows, count) = (drives.rows(), self.candidates.len());
        target.reset(step.job, count);
        target.words[rows..].copy_from_slice(&self.candidates);
        let (mut observed_inputs, mut candidate_inputs) = target.inputs.view_mut().split_rows(rows);
        let (observed_terms, candidate_terms) = target.terms.split_at_mut(rows);
        candidate_terms.fill(0.0);
        self.project_candidates(step, candidate_inputs.reborrow());

        self.gradient.reshape(rows, drives.cols());
        for chunk in blocks(rows, (PROBABILITY_VALUES / count).max(12)) {
            let (drives, inputs) = (
                drives.view().slice_rows(chunk.clone()),
                observed_inputs.reborrow().slice_rows(chunk.clone()),
            );
            self.weigh(step, chunk.clone(), drives, inputs, &mut observed_terms[chunk.clone()]);
            self.add_candidates(step.job, chunk, drives, candidate_inputs.reborrow(), candidate_terms);
        }
        std::mem::swap(drives, &mut self.gradient);
    }
}
