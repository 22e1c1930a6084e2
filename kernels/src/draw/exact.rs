//! The `f32` draw: scores, log-sum-exp and draw, fused over blocks of words that stay in cache.
//!
//! It is reservoir sampling by blocks. For each query:
//!
//! 1. Score a block of words, and add its mass to the mass seen so far.
//! 2. With probability (the block's mass) / (the mass seen so far), replace the word that is held by a draw from
//!    the block.
//!
//! At the end each block holds the word with its share of the whole mass, and no score was stored for long.

use super::{GROUP, QuantizedWords, uniform};
use crate::{Isa, LogSum, MatRef, Matrix, Rng, log_sum_exp::draw_given, multiply_add};

/// The most groups scored at a time. Their scores take 2 KiB for each query.
const BLOCK_GROUPS: usize = 8;

/// One query's draw from among the words seen so far.
#[derive(Clone, Copy, Debug)]
pub(super) struct ExactDraw {
    mass: LogSum,
    word: Option<u32>,
}

impl ExactDraw {
    /// The log of the words' total weight.
    pub(super) fn ln_mass(self) -> f64 {
        self.mass.value()
    }

    /// `None` if the words are no distribution.
    pub(super) fn word(self) -> Option<u32> {
        self.word.filter(|_| self.ln_mass().is_finite())
    }

    fn add_block(&mut self, isa: Isa, first_word: usize, scores: &[f32], rng: &mut impl Rng) {
        let block_mass = LogSum::of(isa, scores);
        self.mass.merge(block_mass);
        let block_share = (block_mass.value() - self.ln_mass()).exp();
        if uniform(rng) < block_share {
            let drawn = draw_given(isa, scores, block_mass, uniform(rng));
            self.word = drawn.map(|index| (first_word + index) as u32);
        }
    }
}

/// Reusable buffers for the `f32` draw.
#[derive(Debug, Default)]
pub(super) struct ExactDraws {
    scores: Matrix,
    /// One for each query.
    pub(super) draws: Vec<ExactDraw>,
}

impl ExactDraws {
    /// Draws a word for each query from among the groups that `chosen` names, in ascending order.
    pub(super) fn draw(
        &mut self,
        isa: Isa,
        groups: &[QuantizedWords],
        chosen: impl Iterator<Item = usize>,
        queries: MatRef<'_>,
        rngs: &mut [impl Rng],
    ) {
        self.draws.clear();
        self.draws.resize(queries.rows(), ExactDraw { mass: LogSum::EMPTY, word: None });
        let mut chosen = chosen.peekable();
        while let Some(first) = chosen.next() {
            // A block is a run of consecutive groups.
            let mut end = first + 1;
            while end < first + BLOCK_GROUPS && chosen.next_if_eq(&end).is_some() {
                end += 1;
            }
            let words = self.score(isa, &groups[first..end], queries);
            for (row, rng) in rngs.iter_mut().enumerate() {
                self.draws[row].add_block(isa, first * GROUP, &self.scores.row(row)[..words], rng);
            }
        }
    }

    /// Scores a block into the first columns of `self.scores`, and returns how many words it has.
    fn score(&mut self, isa: Isa, block: &[QuantizedWords], queries: MatRef<'_>) -> usize {
        self.scores.reshape_for_overwrite(queries.rows(), BLOCK_GROUPS * GROUP);
        let mut words = 0;
        for group in block {
            let mut scores = self.scores.view_mut().slice_cols(words..words + group.words());
            for row in 0..queries.rows() {
                scores.row(row).copy_from_slice(&group.biases);
            }
            multiply_add(isa, queries, group.embeddings.view().t(), scores);
            words += group.words();
        }
        words
    }
}
