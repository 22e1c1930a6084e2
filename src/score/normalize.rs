//! The pass over the vocabulary: scores and their log-sum-exp, fused so that none is stored.
//!
//! A block of words stays in L2 while every context passes over it. Blocks are grouped into sections by
//! the model's shape alone, and the sections' sums are merged in order, so neither the thread count nor
//! the batch changes a result.

use std::{
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use frbm_kernels::{LogSum, MatMut, MatRef, Matrix};
use rayon::prelude::*;

use super::{Token, histories::Histories};
use crate::{
    Model,
    model::{ContextBlock, Network, WordBlock},
    parallel::{PerCore, TILED_ROWS, blocks, for_blocks},
};

/// The values in a block of words: 512 KiB.
const BLOCK_VALUES: usize = 1 << 17;
const MOST_SECTIONS: usize = 128;
/// The contexts scored at a time.
const CONTEXT_BLOCK: usize = TILED_ROWS;
/// From this many contexts, building the table on the way costs under a tenth of the pass.
const PAYS_FOR_TABLE: usize = 1200;

/// The tokens that follow each history.
pub(super) struct Requests {
    /// (history, word, token), sorted.
    sorted: Vec<(u32, u32, u32)>,
    starts: Vec<usize>,
}

impl Requests {
    pub(super) fn new(histories: &Histories, tokens: &[Token]) -> Self {
        let requests = histories.of_token.iter().zip(tokens).zip(0..);
        let mut sorted: Vec<_> = requests.map(|((&history, token), at)| (history, token.word, at)).collect();
        sorted.sort_unstable();
        let mut starts = vec![0];
        sorted
            .chunk_by(|a, b| a.0 == b.0)
            .for_each(|group| starts.push(starts[starts.len() - 1] + group.len()));
        Self { sorted, starts }
    }

    /// How many tokens follow `histories`.
    pub(super) fn count(&self, histories: Range<usize>) -> usize {
        self.starts[histories.end] - self.starts[histories.start]
    }

    /// The word and the position of each token after `history` whose word is among `words`.
    fn among(&self, history: usize, words: &Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let all = &self.sorted[self.starts[history]..self.starts[history + 1]];
        let from = all[all.partition_point(|request| (request.1 as usize) < words.start)..].iter();
        from.map(|&(_, word, token)| (word as usize, token as usize))
            .take_while(|(word, _)| *word < words.end)
    }
}

#[derive(Debug, Default)]
pub(super) struct ExactNormalizer {
    pub may_keep_table: bool,
    /// Set by the one caller that builds the table.
    table_is_claimed: AtomicBool,
    table: OnceLock<Vec<WordBlock>>,
}

/// The vocabulary's blocks.
fn word_blocks(model: &Model) -> Vec<Range<usize>> {
    blocks(model.shape.words, (BLOCK_VALUES / model.shape.hidden / 64).clamp(1, 4) * 64).collect()
}

#[derive(Default)]
struct BlockBuilder {
    inputs: Matrix,
    terms: Vec<f32>,
}

impl BlockBuilder {
    fn build(&mut self, network: Network<'_>, words: Range<usize>, block: &mut WordBlock) {
        let Network { isa, shape, .. } = network;
        let slot = shape.target();
        self.inputs.reshape(words.len(), shape.hidden);
        network.project(slot, network.features(slot).slice_rows(words.clone()), self.inputs.view_mut());
        self.terms.clear();
        self.terms.extend(words.map(|word| network.word_term(word as u32)));
        block.set(isa, self.inputs.view(), &self.terms);
    }
}

impl ExactNormalizer {
    /// The kept table, built now if this call is too small to build it in passing.
    ///
    /// While one caller builds it, the others do without and get the same scores. They must not wait: a
    /// thread that stole another caller's task during the build would wait for itself.
    fn table(&self, network: Network<'_>, contexts: usize) -> Option<&[WordBlock]> {
        let model = network.model;
        let bytes = 4 * model.shape.words as u64 * model.shape.hidden as u64;
        let fits = || crate::limits::check_memory_if_large("the table", 2 * bytes).is_ok();
        let is_wanted = self.may_keep_table && contexts < PAYS_FOR_TABLE;
        let is_claimed = &self.table_is_claimed;
        if is_wanted
            && !is_claimed.load(Ordering::Relaxed)
            && fits()
            && !is_claimed.swap(true, Ordering::Relaxed)
        {
            let build = |builder: &mut BlockBuilder, words| {
                let mut block = WordBlock::new(model.shape.kind.head());
                builder.build(network, words, &mut block);
                block
            };
            self.table
                .set(word_blocks(model).into_par_iter().map_init(BlockBuilder::default, build).collect())
                .ok();
        }
        self.table.get().map(Vec::as_slice)
    }

    /// Sets `scores` for the tokens that follow `histories`, whose drives are given.
    pub(super) fn score(
        &self,
        network: Network<'_>,
        drives: MatRef<'_>,
        (requests, histories): (&Requests, Range<usize>),
        contexts: &mut Vec<ContextBlock>,
        scores: &mut [f64],
    ) {
        let Network { isa, model, .. } = network;
        let head = model.shape.kind.head();
        contexts.resize_with(drives.rows().div_ceil(CONTEXT_BLOCK), || ContextBlock::new(head));
        contexts.par_iter_mut().enumerate().for_each(|(index, block)| {
            let rows = index * CONTEXT_BLOCK..drives.rows().min((index + 1) * CONTEXT_BLOCK);
            block.set(isa, drives.slice_rows(rows));
        });

        let (table, words) = (self.table(network, drives.rows()), word_blocks(model));
        let sections: Vec<_> = blocks(words.len(), words.len().div_ceil(MOST_SECTIONS)).collect();
        // With few sections, the contexts are split too.
        let groups = (4 * rayon::current_num_threads()).div_ceil(sections.len());
        let groups: Vec<_> = blocks(contexts.len(), contexts.len().div_ceil(groups)).collect();
        let tasks: Vec<_> =
            sections.iter().flat_map(|section| groups.iter().map(move |group| (section, group))).collect();

        let buffers = PerCore::default();
        let run = |&(section, group): &(&Range<usize>, &Range<usize>)| {
            let first = group.start * CONTEXT_BLOCK;
            let mut sums = vec![LogSum::EMPTY; contexts[group.clone()].iter().map(ContextBlock::len).sum()];
            let mut picked = Vec::new();
            let mut buffers =
                buffers.take(|| (BlockBuilder::default(), WordBlock::new(head), Matrix::default()));
            let (builder, built, tile) = &mut *buffers;
            for index in section.clone() {
                let words = &words[index];
                let block = table.map(|table| &table[index]).unwrap_or_else(|| {
                    builder.build(network, words.clone(), built);
                    built
                });
                let mut sums = (histories.start + first..).zip(&mut sums);
                for contexts in &contexts[group.clone()] {
                    tile.reshape(contexts.len(), words.len());
                    block.scores(contexts, tile.view_mut());
                    for (row, (history, sum)) in (0..contexts.len()).zip(&mut sums) {
                        let row = tile.row(row);
                        sum.add(isa, row);
                        picked.extend(
                            requests.among(history, words).map(|(word, at)| (at, row[word - words.start])),
                        );
                    }
                }
            }
            (first, sums, picked)
        };
        let results: Vec<_> = tasks.par_iter().with_max_len(1).map(run).collect();

        let mut totals = vec![LogSum::EMPTY; drives.rows()];
        totals.par_chunks_mut(CONTEXT_BLOCK).enumerate().for_each(|(index, totals)| {
            for (first, sums, _) in &results {
                let sums =
                    (index * CONTEXT_BLOCK).checked_sub(*first).and_then(|at| sums.get(at..)).unwrap_or(&[]);
                totals.iter_mut().zip(sums).for_each(|(total, &sum)| total.merge(sum));
            }
        });
        results.iter().flat_map(|result| &result.2).for_each(|&(token, score)| scores[token] = score.into());
        for (history, total) in histories.zip(totals) {
            let total = total.value();
            requests.among(history, &(0..model.shape.words)).for_each(|(_, token)| scores[token] -= total);
        }
    }

    /// Every word's log probability, for one drive.
    pub(super) fn distribution(&self, network: Network<'_>, drive: MatRef<'_>) -> Vec<f64> {
        let Network { isa, model, .. } = network;
        let mut context = ContextBlock::new(model.shape.kind.head());
        context.set(isa, drive);
        let mut scores = vec![0.0; model.shape.words];
        let (table, size) = (self.table(network, 1), word_blocks(model)[0].len());
        for_blocks(model.shape.words, size, &mut scores[..], |words, out| {
            let mut built = WordBlock::new(model.shape.kind.head());
            let block = table.map(|table| &table[words.start / size]).unwrap_or_else(|| {
                BlockBuilder::default().build(network, words.clone(), &mut built);
                &built
            });
            block.scores(&context, MatMut::new(out, 1, words.len()));
        });
        let total = LogSum::of(isa, &scores).value();
        scores.into_iter().map(|score| f64::from(score) - total).collect()
    }
}
