//! Words outside the vocabulary: what they cost, and telling the user when there are many.

use std::sync::{Mutex, PoisonError};

use serde::Deserialize;

use super::{Scorer, piece::Piece};
use crate::{
    Message,
    text::{Spelling, UnknownWords},
};

/// What a word outside the vocabulary costs. A literal `<unk>` gets the whole class's probability in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Unknown {
    /// The probability of `<unk>`, times that of the word's spelling
    #[default]
    Spelling,
    /// The whole probability of `<unk>`, as in KenLM, which lets a misspelt word beat the right one
    Class,
}

impl Scorer {
    /// Sets what a word outside the vocabulary costs.
    pub fn set_unknown(&mut self, unknown: Unknown) {
        self.unknown = unknown;
    }

    /// What a word outside the vocabulary costs.
    pub fn unknown(&self) -> Unknown {
        self.unknown
    }

    /// From now on, and from zero, counts the unknown words of all the text that it is given, for
    /// [`unknown_words_note`](Self::unknown_words_note).
    pub fn count_unknown_words(&mut self) {
        self.unknown_words = Some(Mutex::new(UnknownWords::default()));
    }

    /// If at least `least_words` have been counted and a large share of them is unknown, a sentence that
    /// says so and guesses why.
    pub fn unknown_words_note(&self, least_words: u64) -> Option<Message> {
        let count = self.unknown_words.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        if count.words < least_words { None } else { count.note(&self.model.vocabulary) }
    }

    /// [`unknown_words_note`](Self::unknown_words_note) for a scorer that is given one text after another: if
    /// there were words enough to judge by, the count starts again from zero.
    pub fn take_unknown_words_note(&self, least_words: u64) -> Option<Message> {
        let mut count = self.unknown_words.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        if count.words < least_words {
            return None;
        }
        std::mem::take(&mut *count).note(&self.model.vocabulary)
    }

    /// Counts a token of the user's text, if that was asked for.
    pub(super) fn count(&self, token: &str, id: u32) {
        if let Some(count) = &self.unknown_words {
            count.lock().unwrap_or_else(PoisonError::into_inner).add(&self.model.vocabulary, token, id);
        }
    }

    /// [`count`](Self::count) for each token of a piece.
    pub(super) fn count_piece(&self, piece: &Piece) {
        let Some(count) = &self.unknown_words else { return };
        let vocabulary = &self.model.vocabulary;
        let mut count = count.lock().unwrap_or_else(PoisonError::into_inner);
        let known_words = piece.tokens.len() - piece.sentence_ends - piece.lacking.len();
        count.words += known_words as u64;
        for at in 0..piece.lacking.len() {
            count.add(vocabulary, piece.lacking.get(at), vocabulary.unknown());
        }
    }

    /// Whether a token has a probability of its own within the unknown class.
    pub(super) fn is_spelt_out(&self, token: &str, id: u32) -> bool {
        self.unknown == Unknown::Spelling && self.model.vocabulary.lacks(token, id)
    }

    /// What a token's spelling adds to the natural log probability of its `id`.
    pub(super) fn ln_spelling(&self, token: &str, id: u32) -> f64 {
        if !self.is_spelt_out(token, id) {
            return 0.0;
        }
        self.spelling.get_or_init(|| Spelling::new(&self.model.vocabulary)).ln_probability(token)
    }
}
