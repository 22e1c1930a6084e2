//! *Singletons* are words that the training text has just once. Each epoch reads a random share of them as
//! the unknown word, so that the model learns how often to expect one.
//!
//! A vocabulary that is counted from a text knows that text better than the next one. The share of words
//! seen once is Good and Turing's estimate of the difference: how much more often the next text has an
//! unknown word. That holds however many unknown words the text has already.

use rand::RngExt;

use crate::random::Key;

#[derive(Debug, Default)]
pub(super) struct Singletons {
    is_singleton: Vec<bool>,
    /// The chance that an epoch hides a singleton.
    rate: f64,
}

impl Singletons {
    /// Also adds the expected number of hidden singletons to the unknown word's count. The first
    /// `trained_words` words were learnt from another text, so they are not rare for being seen once in this
    /// one.
    pub(super) fn new(counts: &mut [u64], unknown: u32, rate: f64, trained_words: usize) -> Self {
        if rate == 0.0 {
            return Self::default();
        }
        let mut is_singleton: Vec<bool> = counts.iter().map(|&count| count == 1).collect();
        is_singleton[..trained_words].fill(false);
        let singletons = is_singleton.iter().filter(|&&once| once).count();
        counts[unknown as usize] += (rate * singletons as f64) as u64;
        Self { is_singleton, rate }
    }

    /// Whether `word` is read as the unknown word. `key` is the epoch's, so a word is hidden from all of its
    /// windows or from none.
    pub(super) fn hides(&self, key: Key, word: u32) -> bool {
        self.is_singleton.get(word as usize) == Some(&true)
            && key.stream(word as usize).random_bool(self.rate)
    }
}

/// How much of the usual hiding is needed when the user has given the vocabulary, from 0 to 1.
///
/// If the vocabulary was made from this text, the text has no unknown words, and needs all of it. If it was
/// made from another, this text's own unknown words are as common as the next text's, and none is needed.
pub(super) fn need_under_given_vocabulary(counts: &[u64], unknown: u32) -> f64 {
    let singletons = counts.iter().filter(|&&count| count == 1).count();
    let unknown_tokens = counts[unknown as usize];
    (1.0 - unknown_tokens as f64 / singletons.max(1) as f64).max(0.0)
}
