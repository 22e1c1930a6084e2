//! Chooses the text that a normaliser is fitted on, and counts the shortlists.
//!
//! The text is cut into short *spans*, which are taken in a shuffled order. A decoder scores many hypotheses
//! that are not good text, so some of the spans that are learnt from are spoilt on purpose.

use rand::{RngExt, seq::SliceRandom};
use rayon::prelude::*;

use super::Branch;
use crate::{
    Model,
    model::{NO_WORD, SHORTLIST},
    random::{Key, Stream},
    score::{History, Token},
    text::count,
};

/// The tokens in a span: enough for a recurrent state to settle.
const SPAN_TOKENS: usize = 64;
/// The share of spans whose words are shuffled.
const SHUFFLED_SPANS: f64 = 0.15;
/// The share of spans in which some words are replaced: half by `<unk>`, and half by any word of the
/// vocabulary.
const DAMAGED_SPANS: f64 = 0.1;
/// The share of such a span's words that are replaced.
const DAMAGED_WORDS: f64 = 0.3;
/// One span in this many starts as a fragment does, and not as a sentence.
const FRAGMENT_EVERY: usize = 8;

pub(super) struct Sampler<'a> {
    model: &'a Model,
    text: &'a [u32],
    key: Key,
}

impl<'a> Sampler<'a> {
    /// `text` must not be empty.
    pub(super) fn new(model: &'a Model, text: &'a [u32], key: Key) -> Self {
        Self { model, text, key }
    }

    /// How often each word occurs.
    pub(super) fn counts(&self) -> Vec<u64> {
        count(self.text, self.model.shape.words)
    }

    /// Up to `tokens` tokens, as the text has them.
    pub(super) fn plain(&self, tokens: usize) -> Vec<Token> {
        let spans = (0..self.spans()).flat_map(|index| self.as_tokens(self.span(index), true));
        spans.take(tokens).collect()
    }

    /// The tokens of one group of examples. No span comes twice before all have come.
    pub(super) fn varied(&self, group: usize, tokens: usize) -> Vec<Token> {
        let mut random = Branch::Variation.of(self.key).stream(group);
        let first = group * tokens.div_ceil(SPAN_TOKENS.min(self.text.len()));
        let spans = (first..).flat_map(|index| {
            let mut words = self.span(index % self.spans()).to_vec();
            // A text that comes round again teaches more if it is changed.
            let is_repeat = index >= self.spans();
            let strength = if is_repeat { 2.0 } else { 1.0 };
            self.vary(&mut words, strength, &mut random);
            let is_fragment = (index + 1).is_multiple_of(FRAGMENT_EVERY);
            self.as_tokens(&words, !is_fragment)
        });
        spans.take(tokens).collect()
    }

    fn spans(&self) -> usize {
        (self.text.len() / SPAN_TOKENS).max(1)
    }

    /// The span at `index` of the shuffled order. It is moved back to the start of a sentence, if one is
    /// near.
    fn span(&self, index: usize) -> &[u32] {
        let place = self.key.shuffled(index, self.spans()) * SPAN_TOKENS;
        let mut before = self.text[..place].iter().rev().take(SPAN_TOKENS);
        let since_sentence_start = before.position(|&word| Some(word) == self.model.vocabulary.end());
        let start = place - since_sentence_start.unwrap_or(0);
        &self.text[start..self.text.len().min(start + SPAN_TOKENS)]
    }

    fn as_tokens(&self, words: &[u32], sentence_start: bool) -> Vec<Token> {
        Token::span(words, History::padding(self.model, sentence_start)).collect()
    }

    /// Perhaps spoils a span. `strength` multiplies the chance of that.
    fn vary(&self, words: &mut [u32], strength: f64, random: &mut Stream) {
        let choice = random.random::<f64>() / strength;
        if choice < SHUFFLED_SPANS {
            words.shuffle(random);
        } else if choice < SHUFFLED_SPANS + DAMAGED_SPANS {
            for word in words {
                let choice = random.random::<f64>();
                if choice < DAMAGED_WORDS / 2.0 {
                    *word = self.model.vocabulary.unknown();
                } else if choice < DAMAGED_WORDS {
                    *word = random.random_range(0..self.model.shape.words as u32);
                }
            }
        }
    }

    /// For each word and then `<s>`, the words that follow it most often in about `tokens` tokens. A pair
    /// must occur twice.
    pub(super) fn shortlists(&self, tokens: usize) -> Vec<[u32; SHORTLIST]> {
        /// Stretches of this length are taken evenly from the whole text.
        const STRETCH: usize = 4096;
        let vocabulary = &self.model.vocabulary;
        let words = self.model.shape.words;
        let pairs = || {
            let stretches = self.text.chunks(STRETCH).step_by(self.text.len().div_ceil(tokens));
            stretches.flat_map(|stretch| stretch.windows(2)).map(|pair| {
                let last = if self.model.restarts_after(pair[0]) { vocabulary.start() } else { pair[0] };
                (last as usize, pair[1])
            })
        };

        // A counting sort puts each word's followers together. First count them.
        let mut ends = vec![0; words + 1];
        for (last, _) in pairs() {
            ends[last] += 1;
        }
        // Then turn each count into the place where that word's followers start.
        let mut total = 0;
        for end in &mut ends {
            let count = *end;
            *end = total;
            total += count;
        }
        // Placing the followers moves each of those on to where they end.
        let mut followers = vec![0; total];
        for (last, next) in pairs() {
            followers[ends[last]] = next;
            ends[last] += 1;
        }

        let of_word = |last: usize| {
            let start = last.checked_sub(1).map_or(0, |before| ends[before]);
            commonest(followers[start..ends[last]].to_vec())
        };
        (0..words + 1).into_par_iter().with_max_len(16).map(of_word).collect()
    }
}

/// The words that are repeated most often, commonest first.
fn commonest(mut words: Vec<u32>) -> [u32; SHORTLIST] {
    words.sort_unstable();
    let mut repeats: Vec<&[u32]> = words.chunk_by(|a, b| a == b).filter(|run| run.len() >= 2).collect();
    repeats.sort_by_key(|run| std::cmp::Reverse(run.len()));
    std::array::from_fn(|place| repeats.get(place).map_or(NO_WORD, |run| run[0]))
}
