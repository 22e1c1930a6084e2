//! Scores a few words in one context, from its drive and the words' tabulated inputs.

use frbm_kernels::{HiddenUnits, TableLine, dot};

use super::Tables;
use crate::model::{Network, SHORTLIST};

/// The most words that are scored for one token: its own, and those of its context's shortlist.
pub(crate) const MOST_WORDS: usize = 1 + SHORTLIST;

/// The next token's rows, to be prefetched.
#[derive(Clone, Copy, Default)]
pub(crate) struct Upcoming<'a> {
    pub context: &'a [&'a [TableLine]],
    pub words: &'a [&'a [TableLine]],
}

/// Holds the hidden units of the context that was scored last.
#[derive(Debug, Default)]
pub(crate) struct ContextScorer {
    pub(super) units: HiddenUnits,
}

impl ContextScorer {
    /// Takes a drive that has the normaliser's shift in it. Sets the unnormalised score of each of `words`,
    /// which must be in the tables, and returns x, the input of the normaliser's terms.
    #[inline]
    pub(crate) fn score<'a>(
        &'a mut self,
        network: Network<'_>,
        tables: &Tables,
        drive: &'a [f32],
        words: &[u32],
        scores: &mut [f32],
        upcoming: Upcoming<'_>,
    ) -> &'a [f32] {
        let has_hidden_units = network.shape.kind.has_hidden_units();
        if has_hidden_units {
            self.units.set(network.isa, drive, upcoming.context);
        }
        self.score_more(network, tables, drive, words, scores, upcoming);
        if has_hidden_units { self.units.probabilities() } else { drive }
    }

    /// [`score`](Self::score), for the same drive as last time.
    #[inline]
    pub(super) fn score_more(
        &self,
        network: Network<'_>,
        tables: &Tables,
        drive: &[f32],
        words: &[u32],
        scores: &mut [f32],
        upcoming: Upcoming<'_>,
    ) {
        let isa = network.isa;
        let scores = &mut scores[..words.len()];
        if !network.shape.kind.has_hidden_units() {
            let embeddings = network.features(network.shape.target());
            for (score, &word) in scores.iter_mut().zip(words) {
                *score = tables.target(word).term + dot(isa, drive, embeddings.row(word as usize));
            }
            return;
        }

        let mut inputs: [&[TableLine]; MOST_WORDS] = [&[]; MOST_WORDS];
        let mut terms = [0.0; MOST_WORDS];
        for (index, &word) in words.iter().enumerate() {
            let target = tables.target(word);
            inputs[index] = &target.input;
            terms[index] = target.term;
        }
        self.units.gains(isa, &inputs[..words.len()], scores, upcoming.words);
        for (score, term) in scores.iter_mut().zip(terms) {
            *score += term;
        }
    }
}

/// The words that are scored for a token: its own, and then its context's shortlist.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ScoredWords {
    words: [u32; MOST_WORDS],
    len: usize,
}

impl ScoredWords {
    #[inline]
    pub(crate) fn new(word: u32, shortlist: &[u32]) -> Self {
        let mut words = [word; MOST_WORDS];
        for (slot, &listed) in words[1..].iter_mut().zip(shortlist) {
            *slot = listed;
        }
        Self { words, len: 1 + shortlist.len() }
    }

    #[inline]
    pub(crate) fn as_slice(&self) -> &[u32] {
        &self.words[..self.len]
    }
}
