//! Words seen once, which stand in at random for the unknown word.
//!
//! A vocabulary that is counted from a text knows that text better than the next one. The share of words
//! seen once is Good and Turing's estimate of the difference: how much more often the next text has an
//! unknown word. That holds however many unknown words the text has already.

use rand::RngExt;

use crate::random::Key;

#[derive(Debug, Default)]
pub(super) struct Singletons {
    is_singleton: Vec<bool>,
    rate: f64,
}

impl Singletons {
    /// Adds the expected number of stand-ins to the unknown word's count. The first `trained_words` words
    /// were learnt from another text, so they are not rare for being seen once in this one.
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

    /// `key` is the epoch's, so a word is hidden from all of its windows or from none.
    pub(super) fn hides(&self, key: Key, word: u32) -> bool {
        self.is_singleton.get(word as usize) == Some(&true)
            && key.stream(word as usize).random_bool(self.rate)
    }
}

/// From 0 to 1: how far singletons must stand in under a vocabulary that was given. If it was made from
/// this text, the text has no unknown words and needs them all. If it was made from another, the text's own
/// unknown words are as common as the next text's, and teach that by themselves.
pub(super) fn need_under_given_vocabulary(counts: &[u64], unknown: u32) -> f64 {
    let singletons = counts.iter().filter(|&&count| count == 1).count();
    let unknown_tokens = counts[unknown as usize];
    (1.0 - unknown_tokens as f64 / singletons.max(1) as f64).max(0.0)
}
