//! An estimate of the memory that a run takes, so that one that would not fit is refused before it starts.
//!
//! It adds up the buffers of the other modules, and must follow any large change to them.

use super::{
    cost::fit_plan,
    identity::Identity,
    text::RunText,
    validation::{PROBE_TOKENS, Rounds},
};
use crate::{
    Estimator, Shape, Vocabulary,
    model::{Precision, matrix_bytes},
    train::{
        estimator::{BLOCK_ROWS, precision, probability_rows},
        order::Order,
        settings::Setup,
        update::{RowState, preconditioned_blocks},
    },
};

/// The program's code, with its libraries and its small buffers.
const PROGRAM: u64 = 7 << 20;
/// A thread's stack, and the free end of its heap.
const THREAD: u64 = 1 << 19;
/// A buffer that grows leaves its old place free, and the heap keeps about this share more.
const HEAP_WASTE: f64 = 0.1;

/// A run's memory, in bytes.
pub(super) struct Memory {
    /// What it allocates once its text has been read.
    pub still_needed: u64,
    /// The most that the process holds at once.
    pub peak: u64,
}

impl Memory {
    /// `counts` are those of the training text's words.
    pub(super) fn of_run(identity: &Identity, text: &RunText, counts: &[u64]) -> Self {
        let setup = &identity.setup;
        let tokens = text.training.tokens.len();
        let run = Run {
            setup,
            shape: setup.shape,
            order: Order::new(setup.shape, &setup.settings, tokens),
            counts,
            tokens,
            threads: rayon::current_num_threads(),
        };
        let cores = run.threads.min(run.order.shards) as u64;
        let buffers = run.model_and_optimizer()
            + run.shared_tables()
            + cores * run.each_core()
            + run.order.shards as u64 * run.each_shard()
            + run.validating(validated_tokens(identity, text))
            + run.saving(&text.training.vocabulary);
        // The trainer's buffers are freed before the fit starts.
        let largest = buffers.max(run.fitting());
        let still_needed = (largest as f64 * (1.0 + HEAP_WASTE)) as u64;
        let held = PROGRAM + run.threads as u64 * THREAD + held_text(text);
        Self { still_needed, peak: held + run.reading(text).max(still_needed) }
    }
}

/// The most tokens that a round scores. Without validation, it scores its probe of the training text.
fn validated_tokens(identity: &Identity, text: &RunText) -> usize {
    let Setup { shape, settings, .. } = &identity.setup;
    let rounds = Rounds::plan(&identity.setup, text.training.tokens.len(), identity.is_fine_tuning());
    match &text.validation {
        Some(valid) => valid.corpus.tokens.len().min(rounds.affordable_tokens),
        None if settings.learns_whole_layer(shape.kind) => 0,
        None => PROBE_TOKENS,
    }
}

/// The bytes of a `Vec<T>` of `len` items.
fn list<T>(len: usize) -> u64 {
    len as u64 * size_of::<T>() as u64
}

fn vocabulary_bytes(vocabulary: &Vocabulary) -> u64 {
    Vocabulary::bytes_for(vocabulary.words().iter().map(String::as_str))
}

/// The tokens and the vocabulary. The validation text has its own of both, and each token's spelling.
fn held_text(text: &RunText) -> u64 {
    let vocabulary = vocabulary_bytes(&text.training.vocabulary);
    let validation =
        text.validation.as_ref().map(|valid| vocabulary + list::<(u32, f64)>(valid.corpus.tokens.len()));
    list::<u32>(text.training.tokens.len()) + vocabulary + validation.unwrap_or(0)
}

/// What the estimate is made from. Its methods give bytes, unless they say otherwise.
struct Run<'a> {
    setup: &'a Setup,
    shape: Shape,
    order: Order,
    counts: &'a [u64],
    tokens: usize,
    threads: usize,
}

impl Run<'_> {
    /// A matrix of `rows` rows, each with a value for each hidden unit.
    fn hidden_rows(&self, rows: usize) -> u64 {
        matrix_bytes(rows, self.shape.hidden)
    }

    /// A matrix of `rows` words' features. A character's features are its row of the weights.
    fn feature_rows(&self, rows: usize) -> u64 {
        let Shape { kind, features, hidden, .. } = self.shape;
        matrix_bytes(rows, if kind.has_embeddings() { features } else { hidden })
    }

    /// One copy of the tensors that every step updates.
    fn dense(&self) -> u64 {
        let Shape { kind, words, .. } = self.shape;
        let of_words =
            if kind.has_embeddings() { self.feature_rows(words + 1) + matrix_bytes(1, words) } else { 0 };
        self.shape.parameter_bytes() - of_words
    }

    /// The weights that are packed, in `f32`.
    fn packed(&self) -> u64 {
        let recurrent_rows =
            if self.shape.kind.is_recurrent() { self.shape.stack * self.shape.hidden } else { 0 };
        self.hidden_rows(self.shape.factored_slots() * self.shape.features + recurrent_rows)
    }

    /// What `floats` bytes of an operand become in the run's precision.
    fn rounded(&self, floats: u64) -> u64 {
        match precision(self.shape, &self.setup.settings) {
            Precision::Float => floats,
            Precision::Byte => floats / size_of::<f32>() as u64,
        }
    }

    /// How many distinct words are among `draws` random tokens, on average.
    fn distinct(&self, draws: usize) -> usize {
        let per_count = draws as f64 / self.tokens as f64;
        // A word's occurrences are about Poisson, so this is the chance that it has any.
        let chance = |&count: &u64| 1.0 - (-per_count * count as f64).exp();
        self.counts.iter().map(chance).sum::<f64>().ceil() as usize
    }

    /// How many words a shard projects in the predicted word's slot.
    fn targets(&self) -> usize {
        let rows = self.order.shard_windows();
        let settings = &self.setup.settings;
        let targets = match settings.estimator {
            Estimator::Exact => self.shape.words,
            Estimator::Sampled => settings.candidates + self.distinct(rows),
            Estimator::Cd | Estimator::SampledCd => self.distinct(rows * (1 + settings.cd_steps)),
            Estimator::MeanField => self.distinct(rows),
        };
        targets.min(self.shape.words)
    }

    /// The parameters and their best copy, the moments, the preconditioners and the streams' states.
    fn model_and_optimizer(&self) -> u64 {
        let blocks = preconditioned_blocks(self.shape, self.setup.settings.optimizer);
        let squares: Vec<u64> =
            blocks.map(|block| matrix_bytes(block.rows.len(), block.rows.len())).collect();
        // A preconditioner keeps two squares, and takes four more while it is refreshed.
        let preconditioners =
            2 * squares.iter().sum::<u64>() + 4 * squares.iter().take(self.threads).sum::<u64>();
        2 * self.shape.parameter_bytes()
            + 2 * self.dense()
            + preconditioners
            + list::<RowState>(self.shape.words)
            + self.hidden_rows(self.shape.stack * self.order.streams())
    }

    /// What every shard reads: the weights packed for both passes, and the estimator's tables of words.
    fn shared_tables(&self) -> u64 {
        let words = self.shape.words;
        let estimator = match self.setup.settings.estimator {
            Estimator::Sampled | Estimator::SampledCd => list::<f32>(words) + list::<f64>(words),
            // Each word in `f32` and in bytes, with its scale, bias and rounding.
            Estimator::Cd => self.feature_rows(words) * 5 / 4 + list::<[f32; 5]>(words),
            Estimator::MeanField => 2 * self.feature_rows(words),
            Estimator::Exact => 0,
        };
        // Each thread numbers the words of the ranges that it updates.
        let indexes = self.threads as u64 * list::<u32>(words);
        2 * self.rounded(self.packed()) + estimator + indexes + list::<u64>(words)
    }

    /// A core's workspace, its sum of the dense gradients and its buffers for the estimator.
    fn each_core(&self) -> u64 {
        let Shape { kind, words, features, hidden, context, .. } = self.shape;
        let rows = self.order.shard_windows();
        let slot_words = self.distinct(rows);
        let targets = self.targets();

        // The ids and places of the rows' words, and three tables that number distinct words.
        let windows = list::<u32>(2 * rows * (context + 4)) + 3 * list::<u32>(words);
        // The states before and after dropout, and the two operands of A's gradient.
        let states = if kind.is_recurrent() {
            2 * self.hidden_rows(rows) + 2 * self.rounded(self.hidden_rows(rows))
        } else {
            0
        };
        let dropped_targets = if self.setup.settings.target_dropout() > 0.0 { targets } else { 0 };
        let forward = self.hidden_rows(rows + slot_words + targets)
            + self.feature_rows(slot_words + dropped_targets)
            + self.rounded(self.feature_rows(self.shape.factored_slots() * slot_words));
        let weight_rows = if kind.is_recurrent() { features.max(hidden) } else { features };
        let backward = self.hidden_rows(slot_words + targets + weight_rows)
            + self.feature_rows(targets)
            + self.rounded(self.feature_rows(targets) + self.hidden_rows(targets));
        self.dense() + windows + states + forward + backward + self.estimator_buffers(rows, targets)
    }

    fn estimator_buffers(&self, rows: usize, targets: usize) -> u64 {
        let Shape { kind, words, features, .. } = self.shape;
        let settings = &self.setup.settings;
        let candidates = settings.candidates;
        // The hidden units of the data, of the model and as sampled, and the queries.
        let chains = |rows: usize| self.hidden_rows(3 * rows) + self.feature_rows(rows);
        let chunk = rows.min(probability_rows(words));
        match settings.estimator {
            _ if settings.learns_whole_layer(kind) => {
                let inputs = self.shape.weighted_slots() * features;
                self.hidden_rows(6 * rows + inputs) + matrix_bytes(rows, inputs.max(self.shape.hidden))
            }
            Estimator::Sampled => {
                self.hidden_rows(candidates + targets + 2 * BLOCK_ROWS) + matrix_bytes(BLOCK_ROWS, candidates)
            }
            Estimator::Cd => {
                chains(BLOCK_ROWS) + matrix_bytes(BLOCK_ROWS, words / frbm_kernels::QuantizedWords::WORDS)
            }
            Estimator::SampledCd => {
                chains(BLOCK_ROWS)
                    + self.feature_rows(settings.cd_steps * candidates)
                    + matrix_bytes(BLOCK_ROWS, candidates)
            }
            Estimator::MeanField => {
                chains(chunk)
                    + self.hidden_rows(chunk + features)
                    + self.feature_rows(chunk + words)
                    + matrix_bytes(chunk + 1, words)
            }
            Estimator::Exact => self.hidden_rows(words + 3 * chunk) + matrix_bytes(chunk + 2, words),
        }
    }

    /// A shard's gradients of the words that it met.
    fn each_shard(&self) -> u64 {
        let Shape { kind, words, context, .. } = self.shape;
        if !kind.has_embeddings() {
            return 0;
        }
        let rows = self.order.shard_windows();
        let settings = &self.setup.settings;
        // Neighbouring windows share their words.
        let tokens = rows + (rows * context).div_ceil(self.order.neighbors());
        let met = match settings.estimator {
            Estimator::Exact | Estimator::MeanField => words,
            Estimator::Cd | Estimator::SampledCd => self.distinct(tokens + rows * settings.cd_steps),
            // A candidate is drawn from a flatter distribution, so it counts as two tokens.
            Estimator::Sampled => self.distinct(tokens + 2 * settings.candidates).max(settings.candidates),
        };
        self.feature_rows(met) + list::<(u32, f32)>(met)
    }

    /// The fit at the end of the run, with the model that it is for.
    fn fitting(&self) -> u64 {
        let settings = &self.setup.settings;
        let trained_tokens = self.order.seen(settings.planned_steps(self.order.epoch_steps()));
        let Some(plan) = fit_plan(self.shape, settings, &self.order, trained_tokens) else { return 0 };
        self.shape.parameter_bytes() + plan.bytes(self.shape) + self.validating(plan.measured_tokens)
    }

    /// Scoring `tokens` exactly.
    fn validating(&self, tokens: usize) -> u64 {
        /// A token with its history, its request and its score.
        const TOKEN: u64 = 100;
        /// A thread's block of words, before and after it is prepared.
        const WORD_BLOCKS: u64 = 1 << 20;
        if tokens == 0 {
            return 0;
        }
        let rows = tokens.min(crate::score::pass_size(self.shape));
        let pass = crate::score::pass_bytes(self.shape, rows, self.distinct(rows));
        self.packed() + pass + TOKEN * tokens as u64 + self.threads as u64 * WORD_BLOCKS
    }

    /// Tensors go to and from a file a row at a time. Resuming reads the rows' states whole.
    fn saving(&self, vocabulary: &Vocabulary) -> u64 {
        // A slice for each row of R, and the vocabulary's text with room to spare.
        let writing = list::<&[u8]>(self.shape.words) + 2 * vocabulary.file_bytes() as u64;
        writing.max(list::<RowState>(self.shape.words))
    }

    /// What reading takes beyond the text that it leaves.
    fn reading(&self, text: &RunText) -> u64 {
        /// A distinct word while it is numbered: its spelling, and its place in a table that has just grown.
        const WORD: u64 = 140;
        /// A thread's chunks of text, with their tokens and their words.
        const CHUNKS: u64 = 8 << 20;
        /// A line while its repeats are found.
        const LINE: u64 = 32;
        let vocabulary = &text.training.vocabulary;
        // The words that the vocabulary left out are gone by now, and were at most as many as their tokens.
        let words = self.shape.words as u64 + self.counts[vocabulary.unknown() as usize];
        let lines = vocabulary.end().map_or(0, |end| self.counts[end as usize]);
        let chunks = (self.threads as u64 * CHUNKS).min(16 * self.tokens as u64);
        WORD * words + LINE * lines + chunks + list::<u32>(text.repeated_tokens)
    }
}
