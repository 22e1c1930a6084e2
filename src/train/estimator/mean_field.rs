//! CD with the word's probabilities in place of its sample, as the paper trains its static FRBM.

use frbm_kernels::{Matrix, Packed, multiply, multiply_add, scale, softmax};
use rayon::prelude::*;

use super::{
    Estimate, Step, TargetGradient,
    contrastive::{Chains, chain_block, contrast, queries},
    probability_rows,
    word_step::targets,
};
use crate::{
    model::Layer,
    parallel::{Scratch, add_column_sums, add_outer_products, blocks, for_blocks},
    train::{conditional::Job, lazy_rows::RowGradient},
};

#[derive(Default)]
pub(super) struct MeanField {
    /// Rᵀ, for the scores, and R, for the expected embedding.
    embeddings: [Packed; 2],
    chains: Scratch<Chains>,
    /// For each row of a chunk: P(w | h), the embedding that it expects, the hidden probabilities given
    /// that (negated), and their query (negated).
    probabilities: Matrix,
    expected: Matrix,
    hidden: Matrix,
    queries: Matrix,
    rows: RowGradient,
}

impl Estimate for MeanField {
    fn prepare(&mut self, job: &Job<'_>) {
        let (embeddings, _) = targets(job);
        self.embeddings.par_iter_mut().zip([embeddings.t(), embeddings.into()]).for_each(
            |(packed, source)| {
                packed.jobs(job.isa, source).collect::<Vec<_>>().into_par_iter().for_each(|job| job());
            },
        );
        self.rows.words.clear();
        self.rows.words.extend(0..embeddings.rows() as u32);
        self.rows.biases.resize(embeddings.rows(), 0.0);
        self.rows.biases.fill(0.0);
        self.rows.embeddings.reshape(embeddings.rows(), embeddings.cols());
        for_blocks(embeddings.rows(), 256, self.rows.embeddings.view_mut(), |_, mut rows| rows.fill(0.0));
    }

    fn estimate(
        &mut self,
        step: &Step<'_>,
        drives: &mut Matrix,
        target: &mut TargetGradient,
        dense: &mut Layer,
    ) {
        let (job, isa, shape) = (step.job, step.job.isa, step.job.model.shape);
        target.reset(job, 0);
        target.terms.fill(1.0);
        for chunk in blocks(drives.rows(), probability_rows(shape.words)) {
            self.run_chains(step, chunk, drives, &mut target.inputs);
            let (probabilities, expected) = (self.probabilities.view(), self.expected.view());
            add_outer_products(isa, probabilities, self.queries.view(), self.rows.embeddings.view_mut());
            add_column_sums(isa, probabilities, -1.0, &mut self.rows.biases);
            add_outer_products(
                isa,
                expected,
                self.hidden.view(),
                dense.weights.view_mut().slice_rows(shape.slot(shape.target())),
            );
            add_column_sums(isa, expected, -1.0, dense.input_bias.row_mut(0));
        }
    }

    fn direct_rows(&self) -> Option<&RowGradient> {
        Some(&self.rows)
    }
}

impl MeanField {
    fn run_chains(
        &mut self,
        step: &Step<'_>,
        chunk: std::ops::Range<usize>,
        drives: &mut Matrix,
        data: &mut Matrix,
    ) {
        let (job, isa, shape, rows) = (step.job, step.job.isa, step.job.model.shape, chunk.len());
        self.probabilities.reshape(rows, shape.words);
        self.expected.reshape(rows, shape.features);
        self.hidden.reshape(rows, shape.hidden);
        self.queries.reshape(rows, shape.features);
        let outputs = (
            (drives.view_mut().slice_rows(chunk.clone()), data.view_mut().slice_rows(chunk.clone())),
            (
                self.probabilities.view_mut(),
                self.expected.view_mut(),
                self.hidden.view_mut(),
                self.queries.view_mut(),
            ),
        );
        for_blocks(rows, chain_block(rows), outputs, |rows, ((drives, mut data), buffers)| {
            let (mut probabilities, mut expected, mut hidden, mut final_queries) = buffers;
            self.chains.with(|chains| {
                chains.start(
                    step,
                    chunk.start + rows.start..chunk.start + rows.end,
                    drives.view(),
                    data.reborrow(),
                );
                for round in 0..job.settings.cd_steps {
                    chains.sample_hidden(step, if round == 0 { data.view() } else { hidden.view() });
                    (0..rows.len()).for_each(|row| probabilities.row(row).copy_from_slice(targets(job).1));
                    multiply_add(isa, chains.queries.view(), &self.embeddings[0], probabilities.reborrow());
                    (0..rows.len()).for_each(|row| _ = softmax(isa, probabilities.row(row)));
                    multiply(isa, probabilities.view(), &self.embeddings[1], expected.reborrow());
                    chains.infer_hidden(step, drives.view(), expected.view(), hidden.reborrow());
                }
            });
            queries(step, hidden.view(), final_queries.reborrow());
            (0..rows.len()).for_each(|row| scale(isa, final_queries.row(row), -1.0));
            contrast(job, data.view(), hidden, drives);
        });
    }
}
