//! The `f32` draw: scores, log-sum-exp and draw fused over blocks of words that stay in cache.

use super::{GROUP, uniform};
use crate::{Isa, LogSum, MatRef, Matrix, Rng, log_sum_exp::draw_given, multiply_add};

/// The most groups scored at a time.
const BLOCK_GROUPS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct ExactDraws {
    scores: Matrix,
    /// For each query, the mass of the words seen so far and a draw from among them.
    draws: Vec<(LogSum, Option<u32>)>,
}

impl ExactDraws {
    /// Draws a word for each query from among the ascending `groups`. Each block replaces the word
    /// held so far with the block's share of the mass seen so far.
    pub(super) fn draw(
        &mut self,
        isa: Isa,
        (embeddings, biases): (MatRef<'_>, &[f32]),
        groups: impl Iterator<Item = usize>,
        queries: MatRef<'_>,
        rngs: &mut [impl Rng],
    ) {
        self.draws.clear();
        self.draws.resize(queries.rows(), (LogSum::EMPTY, None));
        let mut groups = groups.peekable();
        while let Some(first) = groups.next() {
            let mut end = first + 1;
            while end < first + BLOCK_GROUPS && groups.next_if_eq(&end).is_some() {
                end += 1;
            }
            let words = first * GROUP..biases.len().min(end * GROUP);
            self.scores.reshape(queries.rows(), words.len());
            (0..queries.rows())
                .for_each(|row| self.scores.row_mut(row).copy_from_slice(&biases[words.clone()]));
            multiply_add(isa, queries, embeddings.slice_rows(words.clone()).t(), self.scores.view_mut());

            for (row, ((total, word), rng)) in self.draws.iter_mut().zip(&mut *rngs).enumerate() {
                let scores = self.scores.row(row);
                let block = LogSum::of(isa, scores);
                total.merge(block);
                if uniform(rng) < (block.value() - total.value()).exp() {
                    *word = draw_given(isa, scores, block, uniform(rng)).map(|at| (words.start + at) as u32);
                }
            }
        }
    }

    /// The log of a query's mass, and its word.
    pub(super) fn result(&self, row: usize) -> (f64, Option<u32>) {
        let (total, word) = self.draws[row];
        (total.value(), word.filter(|_| total.value().is_finite()))
    }
}
