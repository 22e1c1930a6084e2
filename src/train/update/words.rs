//! Updates only the rows of R and b_w that a step touched, so that its cost does not grow with V.
//!
//! The vocabulary is cut into ranges of words, a task each. A task finds its words in each shard's sorted
//! list, adds up their gradients, and moves each word's embedding and bias.
//!
//! A row has one second moment and no first. The decay of that moment and of the weights is not applied at
//! every step: it catches up when the row is next touched. Until then the stored row *is* the model's, so
//! saving or validating needs no catching up.

use frbm_kernels::{Isa, MatMut, Matrix, blend, dot, prefetch, scatter_add};

use super::Update;
use crate::{
    model::WordIndex,
    parallel::PerCore,
    train::{
        Optimizer,
        gradient::WordGradient,
        phase::{Phase, Task},
    },
};

/// A rare word's row is touched once in thousands of steps, so its second moment needs a long memory.
const BETA2: f64 = 0.9995;
/// Multiples of the learning rate for R and for b_w, tuned on validation text. Under Shampoo's high rates,
/// b_w does best to stay near the log frequencies that it starts from.
const ADAMW_RATES: [f64; 2] = [1.5, 1.5];
const SHAMPOO_RATES: [f64; 2] = [3.0, 0.15];
/// R's multiple of the weight decay. It has more, since it overfits before the other weights do.
const DECAY: f64 = 2.0;
/// The shards' rows that a task adds up.
const TASK_ROWS: usize = 256;
/// Fewer words would not pay for a task.
const FEWEST_TASK_WORDS: usize = 4;
/// A lower log of a decay is raised to this, so that no product with its exp is a denormal, which is slow.
const LEAST_LN_DECAY: f32 = -30.0;
/// Added to a second moment, for the same reason.
const LEAST_MOMENT: f32 = 1e-20;
/// How many words ahead a task asks for its rows, which lie all over R.
const PREFETCH_DISTANCE: usize = 4;

/// What the optimiser keeps for one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(in crate::train) struct RowState {
    /// The steps taken when it was last updated.
    updated: u64,
    /// The log of all the decay that had been due by then.
    decayed: f64,
    /// The second moments of the embedding and of the bias.
    moments: [f32; 2],
}

/// Rows of R, from word `first`, with all that goes with them. b_w has no entry for the last row, `<s>`.
pub(super) struct Rows<'a> {
    pub first: u32,
    pub embeddings: MatMut<'a>,
    pub biases: &'a mut [f32],
    pub states: &'a mut [RowState],
    pub changed: &'a mut [bool],
}

impl Rows<'_> {
    fn prefetch(&self, word: u32) {
        let row = (word - self.first) as usize;
        prefetch(self.embeddings.view().row(row));
        prefetch(&self.states[row..=row]);
    }

    /// The words before `word`, and the rest.
    fn split(self, word: u32) -> (Self, Self) {
        let at = (word - self.first) as usize;
        let embeddings = self.embeddings.split_rows(at);
        let biases = self.biases.split_at_mut(at);
        let states = self.states.split_at_mut(at);
        let changed = self.changed.split_at_mut(at);
        (
            Self {
                first: self.first,
                embeddings: embeddings.0,
                biases: biases.0,
                states: states.0,
                changed: changed.0,
            },
            Self {
                first: word,
                embeddings: embeddings.1,
                biases: biases.1,
                states: states.1,
                changed: changed.1,
            },
        )
    }
}

/// A core's buffers: the distinct words of a range, and their summed gradients.
pub(super) struct Buffers {
    index: WordIndex,
    places: Vec<u32>,
    words: Vec<u32>,
    embeddings: Matrix,
    biases: Vec<f32>,
}

impl Buffers {
    fn new(vocabulary: usize) -> Self {
        Self {
            index: WordIndex::new(vocabulary),
            places: Vec::new(),
            words: Vec::new(),
            embeddings: Matrix::default(),
            biases: Vec::new(),
        }
    }

    /// Steps each word that [`sum`](Self::sum) found.
    fn apply(&self, isa: Isa, rule: RowStep, rows: &mut Rows<'_>) {
        for (at, &word) in self.words.iter().enumerate() {
            if let Some(&later) = self.words.get(at + PREFETCH_DISTANCE) {
                rows.prefetch(later);
            }
            rule.apply(isa, rows, word, self.embeddings.row(at), self.biases[at]);
        }
    }

    /// Sums the gradients of the words of `rows`, in the order of the shards.
    fn sum(&mut self, isa: Isa, shards: &[WordGradient], rows: &Rows<'_>) {
        let end = rows.first + rows.states.len() as u32;
        self.words.clear();
        self.biases.clear();
        self.embeddings.reshape_for_overwrite(0, rows.embeddings.cols());
        for shard in shards.iter().filter(|shard| !shard.words.is_empty()) {
            let part_start = shard.words.partition_point(|&word| word < rows.first);
            let part_end = shard.words.partition_point(|&word| word < end);
            let part = part_start..part_end;
            let known = self.words.len();
            self.places.clear();
            self.index.add(&mut self.words, &shard.words[part.clone()], &mut self.places);
            self.biases.resize(self.words.len(), 0.0);
            self.embeddings.reshape_for_overwrite(self.words.len(), rows.embeddings.cols());
            self.embeddings.view_mut().slice_rows(known..self.words.len()).fill(0.0);

            let gradients = shard.embeddings.view().slice_rows(part.clone());
            scatter_add(isa, self.embeddings.view_mut(), &self.places, 1.0, gradients);
            for (&place, bias) in self.places.iter().zip(&shard.biases[part]) {
                self.biases[place as usize] += bias;
            }
        }
    }
}

/// Adds a task for each range of words. `decayed` is the log of all the dense tensors' weight decay so far.
pub(super) fn add_tasks<'a>(
    update: &'a Update<'a>,
    decayed: f64,
    mut rows: Rows<'a>,
    buffers: &'a PerCore<Buffers>,
    phase: &mut Phase<'a>,
) {
    let rule = RowStep::new(update, decayed);
    let shards = update.gradient.words;
    let mut add = |mut rows: Rows<'a>| {
        phase.add(Task::UpdateWords, move || {
            let mut sums = buffers.take(|| Buffers::new(update.shape.words));
            sums.sum(update.isa, shards, &rows);
            sums.apply(update.isa, rule, &mut rows);
        });
    };

    // The shards have much the same words, so cutting one shard's list evenly shares all the work out evenly.
    // The last shard is never empty.
    let sample = &shards[shards.len() - 1].words;
    let words_per_task = TASK_ROWS.div_ceil(shards.len()).max(FEWEST_TASK_WORDS);
    for &word in sample.iter().step_by(words_per_task).skip(1) {
        let before;
        (before, rows) = rows.split(word);
        add(before);
    }
    add(rows);
}

/// One step's rule for a row.
#[derive(Clone, Copy)]
struct RowStep {
    /// The steps taken, with this one.
    step: u64,
    decayed: f64,
    /// For the embedding and for the bias.
    rates: [f32; 2],
    /// β₂ and ε, if the step is divided by the root of the second moment.
    adaptive: Option<(f32, f32)>,
}

impl RowStep {
    fn new(update: &Update<'_>, decayed: f64) -> Self {
        let settings = update.settings;
        let corrected = update.rate * update.bias_correction(BETA2).sqrt();
        let rates = match settings.optimizer {
            Optimizer::Shampoo => SHAMPOO_RATES.map(|multiple| multiple * corrected),
            Optimizer::Adamw => ADAMW_RATES.map(|multiple| multiple * corrected),
            // A row has no velocity, and moves at once as far as one would have carried it.
            Optimizer::Sgd => [update.rate / settings.batch as f64 / (1.0 - settings.momentum); 2],
        };
        let adaptive = (settings.optimizer != Optimizer::Sgd).then(|| (BETA2 as f32, update.epsilon()));
        Self { step: update.step, decayed: DECAY * decayed, rates: rates.map(|rate| rate as f32), adaptive }
    }

    fn apply(self, isa: Isa, rows: &mut Rows<'_>, word: u32, gradient: &[f32], bias_gradient: f32) {
        let row = (word - rows.first) as usize;
        let state = &mut rows.states[row];
        let mut rates = self.rates;
        if let Some((beta, epsilon)) = self.adaptive {
            // βⁿ ≈ exp(n·(β − 1)), for the n steps since the row was last touched.
            let missed_steps = (self.step - state.updated) as f32;
            let kept = (missed_steps * (beta - 1.0)).max(LEAST_LN_DECAY).exp();
            let squares =
                [dot(isa, gradient, gradient) / gradient.len() as f32, bias_gradient * bias_gradient];
            for ((moment, square), rate) in state.moments.iter_mut().zip(squares).zip(&mut rates) {
                *moment = kept * *moment + (1.0 - beta) * square + LEAST_MOMENT;
                *rate /= moment.sqrt() + epsilon;
            }
        }
        let ln_decay_due = (self.decayed - state.decayed) as f32;
        let keep = ln_decay_due.max(LEAST_LN_DECAY).exp();
        state.updated = self.step;
        state.decayed = self.decayed;
        rows.changed[row] = true;

        let [embedding_rate, bias_rate] = rates;
        blend(isa, rows.embeddings.row(row), keep, embedding_rate, gradient);
        if let Some(bias) = rows.biases.get_mut(row) {
            *bias += bias_rate * bias_gradient;
        }
    }
}
