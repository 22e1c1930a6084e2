//! Each word's products with the slots' weights, worked out when the word is first met and kept in 16 bits.
//!
//! With them a drive is a sum of n rows, and needs no matrix product. Full tables would be large, and most
//! texts use a small part of the vocabulary, so the tables grow as they are used and check the memory as they
//! do.

use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering},
};

use frbm_kernels::{Matrix, TableLine, add_scaled, tabulate_drive, tabulate_input};

use crate::{
    Result, Shape, limits,
    model::{FittedNormalizer, Network, context_id_count, context_id_index},
    parallel::TILED_ROWS,
};

/// The words that are projected at a time.
const FILLED_WORDS: usize = TILED_ROWS;
/// How much the tables may grow between two checks of the memory. A check takes far less time than filling
/// this much does.
const UNCHECKED_BYTES: usize = 1 << 24;

/// A word in the predicted slot.
#[derive(Debug)]
pub(super) struct Target {
    /// a_w.
    pub term: f32,
    /// exp(g_w − shift). It is empty in a model without hidden units, which reads R itself.
    pub input: Box<[TableLine]>,
}

/// The rows of the words met so far. Threads fill them without a lock: if two project the same word, they get
/// the same values.
#[derive(Debug)]
pub(crate) struct Tables {
    /// A word's share of the drive in each context slot, one after the other. The newest slot's includes
    /// b_h and the shift.
    contexts: Vec<OnceLock<Box<[TableLine]>>>,
    targets: Vec<OnceLock<Target>>,
    /// The lines in a row.
    lines: usize,
    /// The bytes that may still be added before the memory is checked again.
    allowance: AtomicUsize,
}

impl Tables {
    /// Empty tables.
    pub(crate) fn new(shape: Shape) -> Result<Self> {
        let context_ids = context_id_count(shape.words);
        let entry_bytes = size_of::<OnceLock<Box<[TableLine]>>>() + size_of::<OnceLock<Target>>();
        check_room(context_ids * entry_bytes)?;
        Ok(Self {
            contexts: (0..context_ids).map(|_| OnceLock::new()).collect(),
            targets: (0..shape.words).map(|_| OnceLock::new()).collect(),
            lines: shape.hidden.div_ceil(TableLine::UNITS),
            allowance: AtomicUsize::new(UNCHECKED_BYTES),
        })
    }

    /// The memory that one word takes.
    pub(crate) fn word_bytes(shape: Shape) -> usize {
        shape.weighted_slots() * shape.hidden.div_ceil(TableLine::UNITS) * size_of::<TableLine>()
    }

    /// A word's row in a context slot, once it has been [filled](Self::fill).
    #[inline]
    pub(super) fn context(&self, word: u32, slot: usize) -> &[TableLine] {
        let rows = self.contexts[context_id_index(word)].get().expect("the word has been tabulated");
        &rows[slot * self.lines..][..self.lines]
    }

    #[inline]
    pub(super) fn target(&self, word: u32) -> &Target {
        self.targets[word as usize].get().expect("the word has been tabulated")
    }

    /// Tabulates whichever of `words` are new: for every slot, and with the words of their shortlists. It
    /// fails if they would not fit in memory.
    #[inline]
    pub(super) fn fill(
        &self,
        network: Network<'_>,
        fit: &FittedNormalizer,
        words: impl Iterator<Item = u32>,
    ) -> Result<()> {
        let missing = distinct(words.filter(|&word| self.contexts[context_id_index(word)].get().is_none()));
        if missing.is_empty() { Ok(()) } else { self.fill_missing(network, fit, &missing) }
    }

    fn fill_missing(&self, network: Network<'_>, fit: &FittedNormalizer, missing: &[u32]) -> Result<()> {
        self.reserve(missing.len() * Self::word_bytes(network.shape))?;
        // The context rows are filled last. So a thread that finds them knows that the rest is there too.
        let predicted = missing.iter().filter(|&&word| (word as usize) < network.shape.words);
        let shortlisted = missing.iter().flat_map(|&word| fit.shortlist(word));
        self.fill_targets(network, fit, predicted.chain(shortlisted).copied());
        for words in missing.chunks(FILLED_WORDS) {
            self.fill_contexts(network, fit, words);
        }
        Ok(())
    }

    /// Takes `bytes` out of the allowance. When that runs out, checks that there is room for them and for a
    /// new one.
    fn reserve(&self, bytes: usize) -> Result<()> {
        let take = |allowance: usize| allowance.checked_sub(bytes);
        if self.allowance.try_update(Ordering::Relaxed, Ordering::Relaxed, take).is_err() {
            // Twice as much leaves room for what is not counted: shortlists, scratch and other threads'
            // words.
            check_room(2 * (bytes + UNCHECKED_BYTES))?;
            self.allowance.store(UNCHECKED_BYTES, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Tabulates whichever of `words` are new, for the predicted slot alone.
    pub(crate) fn fill_targets(
        &self,
        network: Network<'_>,
        fit: &FittedNormalizer,
        words: impl Iterator<Item = u32>,
    ) {
        let Network { isa, shape, .. } = network;
        let missing = distinct(words.filter(|&word| self.targets[word as usize].get().is_none()));
        let mut inputs = Matrix::default();
        for words in missing.chunks(FILLED_WORDS) {
            fit.shifted_inputs(network, words, &mut inputs);
            for (row, &word) in words.iter().enumerate() {
                let mut input = Vec::new();
                if shape.kind.has_hidden_units() {
                    input.resize(self.lines, TableLine::default());
                    tabulate_input(isa, inputs.row(row), &mut input);
                }
                let target = Target { term: network.word_term(word), input: input.into() };
                // Another thread may have been first, with the same values.
                self.targets[word as usize].set(target).ok();
            }
        }
    }

    fn fill_contexts(&self, network: Network<'_>, fit: &FittedNormalizer, words: &[u32]) {
        let Network { isa, shape, model, .. } = network;
        let mut rows = vec![vec![TableLine::default(); shape.context * self.lines]; words.len()];
        let mut buffer = Matrix::default();
        let mut shares = Matrix::zeros(words.len(), shape.hidden);
        for slot in 0..shape.context {
            network.project(slot, network.features_of(slot, words, &mut buffer), shares.view_mut());
            let is_newest = slot + 1 == shape.context;
            let bias = model.layer().hidden_bias.as_ref().filter(|_| is_newest);
            for (index, row) in rows.iter_mut().enumerate() {
                let share = shares.row_mut(index);
                if let Some(bias) = bias {
                    add_scaled(isa, share, 1.0, bias.row(0));
                    add_scaled(isa, share, 1.0, fit.shift.row(0));
                }
                tabulate_drive(isa, share, &mut row[slot * self.lines..][..self.lines]);
            }
        }
        for (&word, row) in words.iter().zip(rows) {
            self.contexts[context_id_index(word)].set(row.into()).ok();
        }
    }
}

fn check_room(bytes: usize) -> Result<()> {
    limits::check_memory("fitted scoring's table of words", bytes as u64)
}

#[inline]
fn distinct(words: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut words: Vec<u32> = words.collect();
    words.sort_unstable();
    words.dedup();
    words
}
