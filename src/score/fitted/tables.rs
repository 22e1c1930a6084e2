//! Each word's projections, taken when the word is first met and kept in 16 bits.

use std::sync::OnceLock;

use frbm_kernels::{Matrix, TableLine, add_scaled, tabulate_drive, tabulate_input};

use crate::{
    model::{FittedNormalizer, Network},
    parallel::TILED_ROWS,
};

/// The words that are projected at a time.
const FILLED_WORDS: usize = TILED_ROWS;
/// `<s>` and the two stand-ins.
const PADDINGS: usize = 3;

/// A word in the predicted slot.
#[derive(Debug)]
pub(super) struct Target {
    /// a_w.
    pub term: f32,
    /// exp(g_w − shift). It is empty in a model without hidden units, which reads R itself.
    pub input: Box<[TableLine]>,
}

/// Threads fill them without a lock. Two may project the same word, and then get the same values.
#[derive(Debug)]
pub(crate) struct Tables {
    /// A word's share of the drive in each context slot, one after the other. The newest slot's includes
    /// b_h and the shift.
    contexts: Vec<OnceLock<Box<[TableLine]>>>,
    targets: Vec<OnceLock<Target>>,
    /// The lines in a row.
    lines: usize,
}

/// The stand-ins have the two highest ids, which this wraps round to the first entries.
fn entry(word: u32) -> usize {
    word.wrapping_add(2) as usize
}

impl Tables {
    pub(crate) fn new(shape: crate::Shape) -> Self {
        Self {
            contexts: (0..shape.words + PADDINGS).map(|_| OnceLock::new()).collect(),
            targets: (0..shape.words).map(|_| OnceLock::new()).collect(),
            lines: shape.hidden.div_ceil(TableLine::UNITS),
        }
    }

    /// The memory that one word takes.
    pub(crate) fn word_bytes(shape: crate::Shape) -> usize {
        shape.weighted_slots() * shape.hidden.div_ceil(TableLine::UNITS) * size_of::<TableLine>()
    }

    /// A word's row in a context slot, once it has been [filled](Self::fill).
    #[inline]
    pub(super) fn context(&self, word: u32, slot: usize) -> &[TableLine] {
        &self.contexts[entry(word)].get().expect("it was filled")[slot * self.lines..][..self.lines]
    }

    #[inline]
    pub(super) fn target(&self, word: u32) -> &Target {
        self.targets[word as usize].get().expect("it was filled")
    }

    /// Makes sure of all that `words` need, in any slot and for their shortlists.
    #[inline]
    pub(super) fn fill(
        &self,
        network: Network<'_>,
        fit: &FittedNormalizer,
        words: impl Iterator<Item = u32>,
    ) {
        let missing = distinct(words.filter(|&word| self.contexts[entry(word)].get().is_none()));
        if missing.is_empty() {
            return;
        }
        // The targets come first, so that a word's context rows vouch for the rest.
        let predicted = missing.iter().filter(|&&word| (word as usize) < network.shape.words);
        let shortlisted = missing.iter().flat_map(|&word| fit.shortlist(word));
        self.fill_targets(network, fit, predicted.chain(shortlisted).copied());
        missing.chunks(FILLED_WORDS).for_each(|words| self.fill_contexts(network, fit, words));
    }

    /// Makes sure of `words` in the predicted slot alone.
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
                self.targets[word as usize]
                    .set(Target { term: network.word_term(word), input: input.into() })
                    .ok();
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
            let bias = model.layer().hidden_bias.as_ref().filter(|_| slot + 1 == shape.context);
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
            self.contexts[entry(word)].set(row.into()).ok();
        }
    }
}

#[inline]
fn distinct(words: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut words: Vec<u32> = words.collect();
    words.sort_unstable();
    words.dedup();
    words
}
