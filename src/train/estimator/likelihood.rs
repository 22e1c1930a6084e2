//! The likelihood gradient with the hidden units summed out, over the observed word and some candidates.
//!
//! With every word a candidate it is exact. Otherwise the observed word is masked among them and enters
//! once, and every score loses the log of its word's probability of inclusion. Correcting the observed
//! word too makes this the posterior of which word was observed, and removes most of the bias.

use std::ops::Range;

use frbm_kernels::{MatMut, MatRef, Matrix, hidden_gradient, multiply_add, scale, sigmoid_of_sum, softmax};
use rand::RngExt;

use super::{Estimate, Step, TargetGradient, candidates::Proposal, probability_rows};
use crate::{
    Kind,
    model::{ContextBlock, Layer, WordBlock},
    parallel::{
        Columns, Grouped, Scratch, add_column_sums, add_outer_products, blocks, for_blocks, row_block,
    },
    random::Purpose,
    train::conditional::Job,
};

/// The candidates in a task: one panel of the widest level.
const WORD_BLOCK: usize = 64;
/// The hidden units in a task of the gradient: one cache line.
const UNIT_BLOCK: usize = 16;
/// The batch is cut into bands of about this many rows, each with its own sums for the candidates. A
/// band tends to stay on one core, and bands multiply the tasks of the gradient.
const BAND_ROWS: usize = 240;
/// With more candidates than this, one set of sums is large enough.
const BANDED_CANDIDATES: usize = 2048;

pub(super) struct Likelihood {
    candidates: Candidates,
    /// For each band's rows, minus each candidate's probability, and then the observed word's.
    weights: Vec<Matrix>,
    gradient: Matrix,
}

struct Candidates {
    proposal: Proposal,
    words: Vec<u32>,
    /// Each word's g_w.
    inputs: Matrix,
    blocks: Vec<WordBlock>,
    contexts: Scratch<ContextBlock>,
}

/// The gradients of some words' g_w and a_w.
type WordGradients<'a> = (MatMut<'a>, &'a mut [f32]);

impl Likelihood {
    pub(super) fn new(counts: &[u64], candidates: usize) -> Self {
        let candidates = Candidates {
            proposal: Proposal::inclusion(counts, candidates),
            words: Vec::new(),
            inputs: Matrix::default(),
            blocks: Vec::new(),
            contexts: Scratch::default(),
        };
        Self { candidates, weights: Vec::new(), gradient: Matrix::default() }
    }
}

impl Estimate for Likelihood {
    fn prepare(&mut self, job: &Job<'_>) {
        let Candidates { proposal, words, .. } = &mut self.candidates;
        proposal.distinct(job.key(Purpose::Candidates).stream(0).random(), words);
    }

    fn estimate(&mut self, step: &Step<'_>, drives: &mut Matrix, target: &mut TargetGradient, _: &mut Layer) {
        self.candidates.project(step);
        let (candidates, rows, count) = (&self.candidates, drives.rows(), self.candidates.words.len());
        let bands = if count <= BANDED_CANDIDATES { (rows / BAND_ROWS).max(1) } else { 1 };
        let band_rows = rows.div_ceil(bands).next_multiple_of(6);
        let bands = rows.div_ceil(band_rows);
        target.reset(step.job, bands * count);
        target.words[rows..].chunks_mut(count).for_each(|words| words.copy_from_slice(&candidates.words));
        self.weights.resize_with(bands, Matrix::default);
        self.gradient.reshape(rows, drives.cols());

        let (inputs, terms) = (target.inputs.view_mut().split_rows(rows), target.terms.split_at_mut(rows));
        let of_rows = Grouped((self.gradient.view_mut(), inputs.0, terms.0), band_rows);
        let outputs = (of_rows, Grouped((inputs.1, terms.1), count), &mut self.weights[..]);
        for_blocks(bands, 1, outputs, |band, (of_rows, of_candidates, weights)| {
            let ((mut gradient, mut inputs, terms), (mut sums, term_sums)) = (of_rows.0, of_candidates.0);
            for_blocks(count, 4 * WORD_BLOCK, sums.reborrow(), |_, mut sums| sums.fill(0.0));
            term_sums.fill(0.0);
            let (first, weights) = (band.start * band_rows, &mut weights[0]);
            for chunk in blocks(terms.len(), probability_rows(count)) {
                let rows = first + chunk.start..first + chunk.end;
                let (drives, mut gradient) =
                    (drives.view().slice_rows(rows.clone()), gradient.reborrow().slice_rows(chunk.clone()));
                weights.reshape(chunk.len(), count + 1);
                let observed = (inputs.reborrow().slice_rows(chunk.clone()), &mut terms[chunk]);
                candidates.weigh(step, rows, drives, weights.view_mut(), gradient.reborrow(), observed);
                let weights = weights.view().slice_cols(0..count);
                candidates.add_gradients(step.job, drives, weights, gradient, (sums.reborrow(), term_sums));
            }
        });
        std::mem::swap(drives, &mut self.gradient);
    }
}

fn corrected_term(job: &Job<'_>, proposal: &Proposal, word: u32) -> f32 {
    job.model.word_term(job.isa, word) - proposal.ln_weight(word)
}

impl Candidates {
    fn project(&mut self, step: &Step<'_>) {
        let (isa, model, slot) = (step.job.isa, step.job.model, step.job.model.shape.target());
        self.inputs.reshape(self.words.len(), model.shape.hidden);
        self.blocks.resize_with(self.words.len().div_ceil(WORD_BLOCK), WordBlock::default);
        let outputs = (Grouped(self.inputs.view_mut(), WORD_BLOCK), &mut self.blocks[..]);
        for_blocks(
            self.words.len().div_ceil(WORD_BLOCK),
            1,
            outputs,
            |index, (Grouped(mut inputs, _), block)| {
                let words = &self.words[index.start * WORD_BLOCK..][..inputs.rows()];
                let mut terms = [0.0; WORD_BLOCK];
                for (term, &word) in terms.iter_mut().zip(words) {
                    *term = corrected_term(step.job, &self.proposal, word);
                }
                step.projector.project(model, slot, model.features(slot).gather(words), inputs.reborrow());
                block[0].set(isa, model.shape.kind, inputs.view(), &terms[..words.len()]);
            },
        );
    }

    /// Sets the weights of `rows`, and the observed word's share of each gradient.
    fn weigh(
        &self,
        step: &Step<'_>,
        rows: Range<usize>,
        drives: MatRef<'_>,
        weights: MatMut<'_>,
        gradient: MatMut<'_>,
        observed: WordGradients<'_>,
    ) {
        let (isa, shape, count) = (step.job.isa, step.job.model.shape, self.words.len());
        let outputs = (weights, gradient, observed);
        for_blocks(
            rows.len(),
            row_block(rows.len(), 24),
            outputs,
            |block, (mut weights, mut gradient, (mut inputs, terms))| {
                let drives = drives.slice_rows(block.clone());
                self.contexts.with(|contexts| {
                    contexts.set(isa, shape.kind, drives);
                    for (words, cols) in self.blocks.iter().zip(blocks(count, WORD_BLOCK)) {
                        words.scores(contexts, weights.reborrow().slice_cols(cols));
                    }
                });
                for (at, row) in (rows.start + block.start..rows.start + block.end).enumerate() {
                    let (word, weights) = (step.job.batch.word(row, shape.target()), weights.row(at));
                    let (drive, input) = (drives.row(at), step.observed.input(row));
                    if let Ok(candidate) = self.words.binary_search(&word) {
                        weights[candidate] = f32::NEG_INFINITY;
                    }
                    weights[count] =
                        shape.kind.gain(isa, drive, input) + corrected_term(step.job, &self.proposal, word);
                    softmax(isa, weights);
                    terms[at] = 1.0 - weights[count];
                    scale(isa, weights, -1.0);

                    let (drive_gradient, input_gradient) = (gradient.row(at), inputs.row(at));
                    if shape.kind == Kind::Lbl {
                        drive_gradient.copy_from_slice(input);
                        input_gradient.copy_from_slice(drive);
                    } else {
                        sigmoid_of_sum(isa, drive, input, drive_gradient);
                        input_gradient.copy_from_slice(drive_gradient);
                    }
                    scale(isa, drive_gradient, terms[at]);
                    scale(isa, input_gradient, terms[at]);
                }
            },
        );
    }

    /// Adds the candidates' share of each gradient.
    fn add_gradients(
        &self,
        job: &Job<'_>,
        drives: MatRef<'_>,
        weights: MatRef<'_>,
        gradient: MatMut<'_>,
        (inputs, terms): WordGradients<'_>,
    ) {
        let (isa, candidates) = (job.isa, self.inputs.view());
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
