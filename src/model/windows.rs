//! What a pass through a model is asked for: each row's context words, and where its state comes from.

use std::ops::Range;

use super::Model;

// A *stand-in* is an id that takes the place of a context word that the user has not given. The stand-ins
// have the two highest ids, and scoring works out their embeddings when it first needs them.

/// The stand-in for any word at all. Its embedding is the mean one.
pub(crate) const ANY_WORD: u32 = u32::MAX;
/// The stand-in for the last word of the sentence before. In text with punctuation that word is nearly always
/// a full stop, which is far from the average word.
pub(crate) const LAST_WORD: u32 = u32::MAX - 1;
const STAND_INS: u32 = 2;

/// How many different ids a context can hold: the vocabulary's words, `<s>` and the stand-ins.
pub(crate) fn context_id_count(vocabulary: usize) -> usize {
    vocabulary + 1 + STAND_INS as usize
}

/// An id's place in a table of [`context_id_count`] entries. The stand-ins wrap round to the first places.
#[inline]
pub(crate) fn context_id_index(word: u32) -> usize {
    word.wrapping_add(STAND_INS) as usize
}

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

/// The contexts of a pass, one a row.
///
/// The rows are grouped into *levels*. A row's state never comes from its own level or a later one, so a
/// whole level can be computed at once. In training, a level is one moment of several parallel streams of
/// text.
#[derive(Debug, Default)]
pub(crate) struct Windows {
    /// For each context slot, each row's word.
    pub slots: Vec<Vec<u32>>,
    /// Where each row's recurrent state comes from.
    pub origins: Vec<Origin>,
    /// The rows of each level.
    pub levels: Vec<Range<usize>>,
}

impl Windows {
    /// Makes room for `rows` rows, all of which must then be [`set`](Self::set).
    pub(crate) fn reshape(&mut self, context: usize, rows: usize) {
        self.slots.resize_with(context, Vec::new);
        for words in &mut self.slots {
            words.resize(rows, 0);
        }
        self.origins.resize(rows, Origin::Fresh);
        self.levels.clear();
    }

    pub(crate) fn set(&mut self, row: usize, context: &[u32], origin: Origin) {
        for (words, &word) in self.slots.iter_mut().zip(context) {
            words[row] = word;
        }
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
        // Each word moves one slot towards the oldest. For so few words this beats a call to `memmove`.
        let mut newer = word;
        for slot in context.iter_mut().rev() {
            newer = std::mem::replace(slot, newer);
        }
        true
    }
}
