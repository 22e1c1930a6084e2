//! The pass over the vocabulary: every word's score in every context, and each context's log-sum-exp. The
//! scores go straight into the sums, and only those of the words that really came are kept.
//!
//! 1. Cut the vocabulary into *blocks* that fit the L2 cache, and group those into *sections*.
//! 2. A task takes one section and some of the contexts. Each block stays in the cache while all of those
//!    contexts pass over it.
//! 3. Merge the sections' sums in order, and subtract the totals from the scores that were kept.
//!
//! The blocks and the sections follow from the model's shape alone, so neither the thread count nor the batch
//! changes a result.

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
    Shape,
    model::{ContextBlock, Network, WordBlock, matrix_bytes},
    parallel::{PerCore, TILED_ROWS, blocks, for_blocks},
};

/// The values in a block of words: 512 KiB.
const BLOCK_VALUES: usize = 1 << 17;
/// The words in a block are a multiple of this, which fills whole packed panels at every instruction level.
const PANEL_WORDS: usize = frbm_kernels::PANEL_COLS;
/// It bounds the scores that a task holds at once, however few hidden units there are.
const MOST_BLOCK_WORDS: usize = 4 * PANEL_WORDS;
/// Each section has a partial sum for each context, so this bounds their memory.
const MOST_SECTIONS: usize = 128;
/// The contexts scored at a time.
const CONTEXT_BLOCK: usize = TILED_ROWS;
/// Enough tasks that the threads finish at about the same time.
const TASKS_PER_THREAD: usize = 4;
/// From this many contexts, preparing the words costs under a tenth of the pass, and keeping them gains
/// little.
const CONTEXTS_WITHOUT_TABLE: usize = 1200;

/// A token whose score is wanted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Request {
    history: u32,
    word: u32,
    /// Its position among the tokens.
    token: u32,
}

/// The tokens that follow each history.
pub(super) struct Requests {
    /// By history, and then by word.
    sorted: Vec<Request>,
    /// Where each history's requests start, and then where the last one's end.
    starts: Vec<usize>,
}

impl Requests {
    pub(super) fn new(histories: &Histories, tokens: &[Token]) -> Self {
        let mut sorted = Vec::with_capacity(tokens.len());
        for (position, (token, &history)) in (0..).zip(tokens.iter().zip(&histories.of_token)) {
            sorted.push(Request { history, word: token.word, token: position });
        }
        sorted.sort_unstable();

        let mut starts = vec![0];
        let mut end = 0;
        for of_history in sorted.chunk_by(|a, b| a.history == b.history) {
            end += of_history.len();
            starts.push(end);
        }
        Self { sorted, starts }
    }

    /// How many tokens follow `histories`.
    pub(super) fn count(&self, histories: Range<usize>) -> usize {
        self.starts[histories.end] - self.starts[histories.start]
    }

    fn after(&self, history: usize) -> &[Request] {
        &self.sorted[self.starts[history]..self.starts[history + 1]]
    }

    /// The tokens after `history` whose word is among `words`.
    fn among(&self, history: usize, words: &Range<usize>) -> impl Iterator<Item = &Request> {
        let all = self.after(history);
        let first = all.partition_point(|request| (request.word as usize) < words.start);
        all[first..].iter().take_while(|request| (request.word as usize) < words.end)
    }
}

/// The words in each block but the last.
fn block_words(shape: Shape) -> usize {
    let whole_panels = BLOCK_VALUES / shape.hidden / PANEL_WORDS * PANEL_WORDS;
    whole_panels.clamp(PANEL_WORDS, MOST_BLOCK_WORDS)
}

/// The vocabulary's blocks.
fn word_blocks(shape: Shape) -> Vec<Range<usize>> {
    blocks(shape.words, block_words(shape)).collect()
}

/// The memory of the sections' sums in a pass over `contexts` contexts.
pub(super) fn partial_sum_bytes(shape: Shape, contexts: usize) -> u64 {
    let sections = shape.words.div_ceil(block_words(shape)).min(MOST_SECTIONS);
    (size_of::<LogSum>() * contexts * sections) as u64
}

/// The memory in which one thread prepares a block: the words' inputs, their packed copy and their factors.
pub(super) fn word_block_bytes(shape: Shape) -> u64 {
    3 * matrix_bytes(block_words(shape), shape.hidden)
}

/// Scratch for preparing blocks of words.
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

#[derive(Debug, Default)]
pub(super) struct ExactNormalizer {
    pub may_keep_table: bool,
    /// Set by the one caller that builds the table.
    table_is_claimed: AtomicBool,
    /// Every block of words, prepared once. Without it, each pass prepares them again.
    table: OnceLock<Vec<WordBlock>>,
}

impl ExactNormalizer {
    /// The table, which is built now if a pass over so few `contexts` would mostly be spent on preparing
    /// words.
    ///
    /// While one caller builds it, the others do without and get the same scores. They must not wait: a
    /// thread that stole another caller's task during the build would wait for itself.
    fn table(&self, network: Network<'_>, contexts: usize) -> Option<&[WordBlock]> {
        let is_wanted = self.may_keep_table && contexts < CONTEXTS_WITHOUT_TABLE;
        if is_wanted && self.claim_table(network.shape) {
            let build = |builder: &mut BlockBuilder, words| {
                let mut block = WordBlock::new(network.shape.kind.head());
                builder.build(network, words, &mut block);
                block
            };
            let table = word_blocks(network.shape).into_par_iter().map_init(BlockBuilder::default, build);
            self.table.set(table.collect()).ok();
        }
        self.table.get().map(Vec::as_slice)
    }

    /// True for just one caller, and only if the table fits in memory.
    fn claim_table(&self, shape: Shape) -> bool {
        if self.table_is_claimed.load(Ordering::Relaxed) {
            return false;
        }
        // A word has its input and that input's factors.
        let bytes = 2 * size_of::<f32>() as u64 * shape.words as u64 * shape.hidden as u64;
        let fits = crate::limits::check_memory("the table", bytes).is_ok();
        fits && !self.table_is_claimed.swap(true, Ordering::Relaxed)
    }

    /// Sets `scores` to the log probability of each token that follows one of `histories`. `drives` has a row
    /// for each of those histories, and `contexts` is scratch.
    pub(super) fn score(
        &self,
        network: Network<'_>,
        drives: MatRef<'_>,
        requests: &Requests,
        histories: Range<usize>,
        contexts: &mut Vec<ContextBlock>,
        scores: &mut [f64],
    ) {
        prepare_contexts(network, drives, contexts);
        let pass = Pass {
            network,
            table: self.table(network, drives.rows()),
            word_blocks: word_blocks(network.shape),
            contexts,
            requests,
            first_history: histories.start,
        };
        let buffers = PerCore::default();
        let run_task = |task| pass.run(task, &mut buffers.take(|| TaskBuffers::new(network.shape)));
        let results: Vec<TaskResult> = pass.tasks().into_par_iter().with_max_len(1).map(run_task).collect();

        for result in &results {
            for &(token, score) in &result.kept_scores {
                scores[token as usize] = score.into();
            }
        }
        for (history, total) in histories.zip(merge_sums(&results, drives.rows())) {
            let ln_total = total.value();
            for request in requests.after(history) {
                scores[request.token as usize] -= ln_total;
            }
        }
    }

    /// Every word's log probability, for one drive.
    pub(super) fn distribution(&self, network: Network<'_>, drive: MatRef<'_>) -> Vec<f64> {
        let Network { isa, shape, .. } = network;
        let mut context = ContextBlock::new(shape.kind.head());
        context.set(isa, drive);
        let table = self.table(network, 1);
        let block_words = block_words(shape);
        let mut scores = vec![0.0; shape.words];
        for_blocks(shape.words, block_words, &mut scores[..], |words, out| {
            let mut built = WordBlock::new(shape.kind.head());
            let block = match table {
                Some(table) => &table[words.start / block_words],
                None => {
                    BlockBuilder::default().build(network, words.clone(), &mut built);
                    &built
                }
            };
            block.scores(&context, MatMut::new(out, 1, words.len()));
        });
        let ln_total = LogSum::of(isa, &scores).value();
        scores.into_iter().map(|score| f64::from(score) - ln_total).collect()
    }
}

/// Sets `contexts` to the blocks of `drives`.
fn prepare_contexts(network: Network<'_>, drives: MatRef<'_>, contexts: &mut Vec<ContextBlock>) {
    let head = network.shape.kind.head();
    contexts.resize_with(drives.rows().div_ceil(CONTEXT_BLOCK), || ContextBlock::new(head));
    contexts.par_iter_mut().enumerate().for_each(|(index, block)| {
        let first = index * CONTEXT_BLOCK;
        let end = drives.rows().min(first + CONTEXT_BLOCK);
        block.set(network.isa, drives.slice_rows(first..end));
    });
}

/// What all the tasks of one pass read.
struct Pass<'a> {
    network: Network<'a>,
    table: Option<&'a [WordBlock]>,
    word_blocks: Vec<Range<usize>>,
    contexts: &'a [ContextBlock],
    requests: &'a Requests,
    /// The history of the first context.
    first_history: usize,
}

/// Some blocks of words, and some blocks of contexts to score them in.
struct Task {
    section: Range<usize>,
    context_blocks: Range<usize>,
}

struct TaskResult {
    /// The context that the first of `sums` belongs to.
    first_context: usize,
    /// Each context's sum over the task's words.
    sums: Vec<LogSum>,
    /// The position and the unnormalised score of each requested token that the task met.
    kept_scores: Vec<(u32, f32)>,
}

struct TaskBuffers {
    builder: BlockBuilder,
    /// The block in hand, if there is no table.
    built: WordBlock,
    /// The scores of one block of words in one block of contexts.
    scores: Matrix,
}

impl TaskBuffers {
    fn new(shape: Shape) -> Self {
        Self {
            builder: BlockBuilder::default(),
            built: WordBlock::new(shape.kind.head()),
            scores: Matrix::default(),
        }
    }
}

impl Pass<'_> {
    /// The tasks, in the order of their sections. The contexts are split only if there are too few sections
    /// to keep every thread busy.
    fn tasks(&self) -> Vec<Task> {
        let blocks_per_section = self.word_blocks.len().div_ceil(MOST_SECTIONS);
        let sections = self.word_blocks.len().div_ceil(blocks_per_section);
        let groups = (TASKS_PER_THREAD * rayon::current_num_threads()).div_ceil(sections);
        let blocks_per_group = self.contexts.len().div_ceil(groups);

        let mut tasks = Vec::with_capacity(sections * groups);
        for section in blocks(self.word_blocks.len(), blocks_per_section) {
            for context_blocks in blocks(self.contexts.len(), blocks_per_group) {
                tasks.push(Task { section: section.clone(), context_blocks });
            }
        }
        tasks
    }

    fn run(&self, task: Task, buffers: &mut TaskBuffers) -> TaskResult {
        let TaskBuffers { builder, built, scores } = buffers;
        let first_context = task.context_blocks.start * CONTEXT_BLOCK;
        let context_blocks = &self.contexts[task.context_blocks];
        let context_count = context_blocks.iter().map(ContextBlock::len).sum();
        let mut sums = vec![LogSum::EMPTY; context_count];
        let mut kept_scores = Vec::new();

        for index in task.section {
            let words = &self.word_blocks[index];
            let block = match self.table {
                Some(table) => &table[index],
                None => {
                    builder.build(self.network, words.clone(), built);
                    &*built
                }
            };
            let mut history = self.first_history + first_context;
            for (contexts, sums) in context_blocks.iter().zip(sums.chunks_mut(CONTEXT_BLOCK)) {
                scores.reshape(contexts.len(), words.len());
                block.scores(contexts, scores.view_mut());
                for (row, sum) in sums.iter_mut().enumerate() {
                    let scores = scores.row(row);
                    sum.add(self.network.isa, scores);
                    for request in self.requests.among(history, words) {
                        kept_scores.push((request.token, scores[request.word as usize - words.start]));
                    }
                    history += 1;
                }
            }
        }
        TaskResult { first_context, sums, kept_scores }
    }
}

/// Each context's sum over the whole vocabulary. The sections are merged in the order of `results`.
fn merge_sums(results: &[TaskResult], contexts: usize) -> Vec<LogSum> {
    let mut totals = vec![LogSum::EMPTY; contexts];
    totals.par_chunks_mut(CONTEXT_BLOCK).enumerate().for_each(|(index, totals)| {
        for result in results {
            // A task has either all of this block of contexts or none of it.
            let Some(offset) = (index * CONTEXT_BLOCK).checked_sub(result.first_context) else { continue };
            let sums = result.sums.get(offset..).unwrap_or_default();
            for (total, &sum) in totals.iter_mut().zip(sums) {
                total.merge(sum);
            }
        }
    });
    totals
}
