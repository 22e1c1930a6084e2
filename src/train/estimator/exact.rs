//! The likelihood gradient with the hidden units summed out, over every word.
//!
//! Each row scores the whole vocabulary. The gradient of a word's score is one for the observed word, less
//! the word's probability. The [`Head`] takes those gradients back to the drives and the words' inputs.

use frbm_kernels::{Matrix, scale, softmax, sum_rows};

use super::{BLOCK_ROWS, Estimate, Shard, TargetGradient, probability_rows};
use crate::{
    model::{ContextBlock, Forward, Head, WordBlock},
    parallel::{PerCore, blocks},
    random::Key,
    train::{
        Settings,
        diagnostics::{Sums, is_measured},
    },
};

/// The rows that are scored together: enough to pay for reading the whole vocabulary from memory.
const SCORED_ROWS: usize = 4 * BLOCK_ROWS;

pub(super) struct Exact {
    words: usize,
    buffers: PerCore<Buffers>,
}

struct Buffers {
    terms: Vec<f32>,
    words: WordBlock,
    contexts: ContextBlock,
    /// For each row of a chunk: each word's score, and then that score's gradient.
    scores: Matrix,
    of_drives: Matrix,
}

impl Buffers {
    fn new(head: Head) -> Self {
        Self {
            terms: Vec::new(),
            words: WordBlock::new(head),
            contexts: ContextBlock::new(head),
            scores: Matrix::default(),
            of_drives: Matrix::default(),
        }
    }
}

impl Exact {
    pub(super) fn new(settings: &Settings, words: usize) -> Self {
        Self { words, buffers: PerCore::new(settings.shards) }
    }
}

impl Estimate for Exact {
    fn draw_candidates(&self, _: Key, words: &mut Vec<u32>) {
        words.extend(0..self.words as u32);
    }

    fn estimate(&self, shard: &Shard<'_>, forward: &mut Forward, gradient: &mut TargetGradient) -> Sums {
        let network = shard.network;
        let isa = network.isa;
        let head = network.shape.kind.head();
        let mut buffers = self.buffers.take(|| Buffers::new(head));
        let Buffers { terms, words, contexts, scores, of_drives } = &mut *buffers;

        let inputs = forward.targets.inputs.view();
        terms.clear();
        terms.extend(forward.targets.terms(network));
        words.set(isa, inputs, terms);

        let mut sums = Sums::default();
        for chunk in blocks(shard.observed.len(), probability_rows(self.words)) {
            let drives = forward.drives.view().slice_rows(chunk.clone());
            scores.reshape(chunk.len(), self.words);
            for rows in blocks(chunk.len(), SCORED_ROWS) {
                contexts.set(isa, drives.slice_rows(rows.clone()));
                words.scores(contexts, scores.view_mut().slice_rows(rows));
            }
            for (at, &observed) in shard.observed[chunk.clone()].iter().enumerate() {
                let scores = scores.row_mut(at);
                let own_score = scores[observed as usize];
                let log_sum = softmax(isa, scores);
                if is_measured(chunk.start + at) {
                    sums.loss.add(log_sum - f64::from(own_score));
                }
                // The softmax has left probabilities, which become the scores' gradients.
                scale(isa, scores, -1.0);
                scores[observed as usize] += 1.0;
            }

            sum_rows(isa, &mut gradient.terms, 1.0, scores.view());
            of_drives.reshape(chunk.len(), drives.cols());
            let of_inputs = gradient.inputs.view_mut();
            head.gradient(isa, drives, inputs, scores.view(), of_drives.view_mut(), of_inputs);
            forward.drives.view_mut().slice_rows(chunk).copy_from(of_drives.view());
        }
        sums
    }
}
