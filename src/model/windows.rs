//! What a pass through a model is asked for: each row's context words, and where its state comes from.

use std::ops::Range;

use super::Model;

/// Stands for a context word that is not given. Its embedding is the mean one.
pub(crate) const ANY_WORD: u32 = u32::MAX;
/// Stands for the last word of a sentence that is not given. In text with punctuation it is nearly always a
/// full stop, and so far from the average word.
pub(crate) const LAST_WORD: u32 = u32::MAX - 1;

/// Where a row's recurrent state comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    /// Nowhere: it is zero, as at the start of a sentence.
    Fresh,
    /// A row of the states that the caller supplies.
    Given(u32),
    /// The hidden units of an earlier row, once that row's context has been followed by `word`.
    After { row: u32, word: u32 },
}

/// Rows in order of their *level*. A row's origin lies in an earlier level, so a whole level can be
/// computed at once. In training a level is one moment of several streams.
#[derive(Debug, Default)]
pub(crate) struct Windows {
    /// For each context slot, each row's word.
    pub slots: Vec<Vec<u32>>,
    pub origins: Vec<Origin>,
    pub levels: Vec<Range<usize>>,
}

impl Windows {
    /// Makes room for `rows` rows, all of which must then be [`set`](Self::set).
    pub(crate) fn reshape(&mut self, context: usize, rows: usize) {
        self.slots.resize_with(context, Vec::new);
        self.slots.iter_mut().for_each(|words| words.resize(rows, 0));
        self.origins.resize(rows, Origin::Fresh);
        self.levels.clear();
    }

    pub(crate) fn set(&mut self, row: usize, context: &[u32], origin: Origin) {
        self.slots.iter_mut().zip(context).for_each(|(words, &word)| words[row] = word);
        self.origins[row] = origin;
    }

    pub(crate) fn rows(&self) -> usize {
        self.origins.len()
    }
}

impl Model {
    /// Whether context and state start afresh after `word`.
    pub(crate) fn restarts_after(&self, word: u32) -> bool {
        !self.continuous && Some(word) == self.vocabulary.end()
    }

    /// Moves a context past `word`. Returns false if that ends a sentence, after which context and state
    /// start afresh.
    pub(crate) fn shift(&self, context: &mut [u32], word: u32) -> bool {
        if self.restarts_after(word) {
            context.fill(self.vocabulary.start());
            return false;
        }
        // The context is a few words, for which this beats a call to `memmove`.
        context.iter_mut().rfold(word, |newer, slot| std::mem::replace(slot, newer));
        true
    }
}
