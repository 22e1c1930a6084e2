//! A back-off n-gram model, to mix with.
//!
//! | Word | Meaning |
//! | --- | --- |
//! | node | the number of an n-gram among those of its order |
//! | parent | the same n-gram without its oldest word |
//! | context | the same n-gram without its newest word |
//! | pruned | an n-gram that the file lacks, but that is kept because a longer one has it as its parent |

mod arpa;
mod builder;
mod class_mass;
mod node_set;
mod table;
#[cfg(test)]
mod tests;

use std::f64::consts::LN_10;

pub(crate) use class_mass::ClassMass;
use foldhash::HashMap;
use table::{Link, Table};

use crate::text::is_marker;

/// The log10 probability of an unknown word under a model without `<unk>`, as in KenLM.
const IMPOSSIBLE: f32 = -100.0;
/// How many n-grams are looked up together: enough to hide the wait for memory, and few enough that their
/// slots stay in the cache.
const BATCH: usize = 256;

/// A back-off n-gram model, read from an ARPA file. It takes about 18 bytes an n-gram.
///
/// It is a trie of n-grams read backwards, so one walk from the newest word finds the longest match.
#[derive(Debug)]
pub struct Ngram {
    /// What errors call it.
    name: String,
    /// Every word but the unknown one.
    ids: HashMap<Box<str>, u32>,
    /// The ids of `<unk>` and `<UNK>`, the likelier first. A file may have both, and there is at least one.
    unknowns: Vec<u32>,
    /// A word's id is its position here, and is its unigram's node.
    unigrams: Vec<Weights>,
    /// The 2-grams, the 3-grams and so on.
    tables: Vec<Table>,
}

/// What the file says of an n-gram.
#[derive(Clone, Copy, Debug)]
struct Weights {
    log10: f32,
    backoff: f32,
}

impl Weights {
    /// Those of an n-gram that the file lacks, but that lies on the way to a longer one.
    const PRUNED: Self = Self { log10: f32::NAN, backoff: 0.0 };

    fn is_pruned(self) -> bool {
        self.log10.is_nan()
    }
}

fn exp10(log10: impl Into<f64>) -> f64 {
    (log10.into() * LN_10).exp()
}

impl Ngram {
    /// The length of its longest n-grams.
    pub fn order(&self) -> usize {
        self.tables.len() + 1
    }

    pub(crate) fn id(&self, word: &str) -> u32 {
        self.ids.get(word).copied().unwrap_or(self.unknown())
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The id of every word that it lacks.
    pub(crate) fn unknown(&self) -> u32 {
        self.unknowns[0]
    }

    /// The probability of the unknown word, in all of its spellings.
    pub(crate) fn unknown_probability(&self, history: &[u32]) -> f64 {
        self.unknowns.iter().map(|&id| self.probability(history, id)).sum()
    }

    /// Each ordinary word, with its share of their unigram probability.
    pub(crate) fn word_frequencies(&self) -> Vec<(&str, f64)> {
        let words = self.ids.iter().filter(|(word, _)| !is_marker(word));
        let mut words: Vec<_> = words.map(|(word, &id)| (&**word, self.probability(&[], id))).collect();
        let total: f64 = words.iter().map(|(_, probability)| probability).sum();
        for (_, probability) in words.iter_mut() {
            *probability /= total;
        }
        words
    }

    /// P(`word` | `history`): that of the longest n-gram that matches, times the back-off weight of each
    /// context that is longer than that n-gram's.
    pub(crate) fn probability(&self, history: &[u32], word: u32) -> f64 {
        let mut log10 = IMPOSSIBLE;
        let mut matched_context = 0;
        for (context, node) in self.walk(history, word).enumerate() {
            let weights = self.weights(context + 1, node);
            if !weights.is_pruned() {
                log10 = weights.log10;
                matched_context = context;
            }
        }
        let unmatched = self.contexts(history).skip(matched_context);
        let backoff: f64 = unmatched.map(|(order, node)| f64::from(self.weights(order, node).backoff)).sum();
        exp10(f64::from(log10) + backoff)
    }

    /// The nodes of `newest`, then of it with each older word of `history` in front, while they exist.
    fn walk(&self, history: &[u32], newest: u32) -> impl Iterator<Item = u32> {
        let steps = self.tables.iter().zip(history.iter().rev());
        let longer = steps.scan(newest, |node, (table, &word)| {
            *node = table.find(Link { parent: *node, word })?;
            Some(*node)
        });
        std::iter::once(newest).chain(longer)
    }

    /// The orders and nodes of the contexts that `history` ends in, shortest first.
    fn contexts(&self, history: &[u32]) -> impl Iterator<Item = (usize, u32)> {
        let nodes = history.split_last().into_iter().flat_map(|(&newest, older)| self.walk(older, newest));
        (1..self.order()).zip(nodes)
    }

    fn weights(&self, order: usize, node: u32) -> Weights {
        if order == 1 { self.unigrams[node as usize] } else { self.table(order).weights(node) }
    }

    /// The n-grams of an order from two up.
    fn table(&self, order: usize) -> &Table {
        &self.tables[order - 2]
    }

    /// One more than the largest node of an order.
    fn slots(&self, order: usize) -> usize {
        if order == 1 { self.unigrams.len() } else { self.table(order).slots() }
    }
}
