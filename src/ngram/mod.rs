//! A back-off n-gram model, to mix with.

mod arpa;

use foldhash::HashMap;

use crate::text::is_marker;

/// The log10 probability of an unknown word under a model without `<unk>`, as in KenLM.
const IMPOSSIBLE: f32 = -100.0;
const ROOT: u32 = u32::MAX;

/// A back-off n-gram model, read from an ARPA file.
///
/// It is a trie of n-grams read backwards, so one walk from the newest word finds the longest match.
#[derive(Debug)]
pub struct Ngram {
    /// What errors call it.
    name: String,
    order: usize,
    /// Every word but the unknown one.
    ids: HashMap<Box<str>, u32>,
    /// The ids of `<unk>` and `<UNK>`, the likelier first. A file may have both, and there is at least one.
    unknowns: Vec<u32>,
    /// A word's id is its unigram's position.
    nodes: Vec<Node>,
    children: HashMap<(u32, u32), u32>,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    /// The n-gram without its oldest word, and that word.
    parent: u32,
    word: u32,
    /// NaN for an n-gram that was pruned but lies on the way to a longer one.
    log10: f32,
    backoff: f32,
}

impl Ngram {
    /// The length of its longest n-grams.
    pub fn order(&self) -> usize {
        self.order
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
        words.iter_mut().for_each(|(_, probability)| *probability /= total);
        words
    }

    /// The nodes of `newest`, then of it with each older word of `history` in front, while they exist.
    fn walk(&self, history: &[u32], newest: u32) -> impl Iterator<Item = u32> {
        let mut older = history.iter().rev();
        std::iter::successors(Some(newest), move |&node| self.children.get(&(node, *older.next()?)).copied())
    }

    /// The nodes of the contexts that `history` ends in, shortest first.
    fn contexts(&self, history: &[u32]) -> impl Iterator<Item = u32> {
        history
            .split_last()
            .into_iter()
            .flat_map(|(&newest, older)| self.walk(older, newest))
            .take(self.order - 1)
    }

    pub(crate) fn probability(&self, history: &[u32], word: u32) -> f64 {
        let matches = self.walk(history, word).map(|node| self.nodes[node as usize].log10).enumerate();
        let (context, log10) = matches.filter(|(_, log10)| !log10.is_nan()).last().unwrap_or((0, IMPOSSIBLE));
        let backoff: f64 = self.contexts(history).skip(context).map(|node| self.backoff(node)).sum();
        10f64.powf(f64::from(log10) + backoff)
    }

    fn backoff(&self, node: u32) -> f64 {
        self.nodes[node as usize].backoff.into()
    }
}

/// The total probability of a class of words after any history, without summing over the class.
///
/// mass(context) = backoff(context) · mass(shorter context) + what the context's own n-grams add.
#[derive(Debug)]
pub(crate) struct ClassMass {
    /// For each context, what its own n-grams add. [`ROOT`] has the unigrams' mass.
    added: HashMap<u32, f64>,
}

impl ClassMass {
    pub(crate) fn new(ngram: &Ngram, contains: impl Fn(&str) -> bool) -> Self {
        let mut member = vec![false; ngram.nodes.len()];
        ngram.ids.iter().for_each(|(word, &id)| member[id as usize] = contains(word));
        let (mut added, mut words) = (HashMap::default(), Vec::new());
        for (index, node) in ngram.nodes.iter().enumerate() {
            // A parent comes before its children and ends in the same word.
            member[index] |= node.parent != ROOT && member[node.parent as usize];
            if !member[index] || node.log10.is_nan() {
                continue;
            }
            words.clear();
            let ancestors = std::iter::successors(Some(node), |node| ngram.nodes.get(node.parent as usize));
            words.extend(ancestors.map(|node| node.word));
            let (history, word) = (&words[..words.len() - 1], words[words.len() - 1]);
            let probability = 10f64.powf(node.log10.into());
            if history.is_empty() {
                *added.entry(ROOT).or_default() += probability;
            } else if let Some(context) = ngram.contexts(history).nth(history.len() - 1) {
                let backed_off = 10f64.powf(ngram.backoff(context)) * ngram.probability(&history[1..], word);
                *added.entry(context).or_default() += probability - backed_off;
            }
        }
        Self { added }
    }

    pub(crate) fn after(&self, ngram: &Ngram, history: &[u32]) -> f64 {
        let added = |context: u32| self.added.get(&context).copied().unwrap_or(0.0);
        let longer = |mass: f64, context| 10f64.powf(ngram.backoff(context)) * mass + added(context);
        ngram.contexts(history).fold(added(ROOT), longer).max(0.0)
    }
}
