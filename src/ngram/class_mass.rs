//! The total probability, or *mass*, of a class of words after any history, without summing over the class.
//!
//! Most of the class's words back off, and so have their probability after the shorter context times one
//! back-off weight. Only the words that have an n-gram with this context differ from that. So
//!
//! ```text
//! mass(context) = backoff(context) · mass(shorter context) + what the context's own n-grams add
//! ```
//!
//! and the last part is worked out once for every context.

use super::{
    BATCH, Link, Ngram, exp10,
    node_set::{NodeSet, SparseValues},
};

#[derive(Debug)]
pub(crate) struct ClassMass {
    /// The mass after the empty context.
    of_unigrams: f64,
    /// What each context's own n-grams add, by its order less one and its node.
    added: Vec<SparseValues>,
}

impl ClassMass {
    pub(crate) fn new(ngram: &Ngram, contains: impl Fn(&str) -> bool) -> Self {
        // The n-grams of the order in hand that end in a word of the class.
        let mut members = NodeSet::new(ngram.slots(1));
        for (_, &id) in ngram.ids.iter().filter(|(word, _)| contains(word)) {
            members.insert(id);
        }
        let words = (0..ngram.slots(1) as u32).filter(|&id| members.contains(id));
        let of_unigrams = words.map(|id| ngram.probability(&[], id)).sum();

        let mut added = Vec::new();
        let mut batch = Vec::with_capacity(BATCH);
        for order in 2..=ngram.order() {
            let table = ngram.table(order);
            let parents = std::mem::replace(&mut members, NodeSet::new(table.slots()));
            let mut by_context = vec![0.0; ngram.slots(order - 1)];
            // An n-gram ends in the same word as its parent.
            for node in table.nodes().filter(|&node| parents.contains(table.link(node).parent)) {
                members.insert(node);
                if !table.weights(node).is_pruned() {
                    batch.push(node);
                }
                if batch.len() == BATCH {
                    add_to_contexts(ngram, order, &batch, &mut by_context);
                    batch.clear();
                }
            }
            add_to_contexts(ngram, order, &batch, &mut by_context);
            batch.clear();
            added.push(SparseValues::new(by_context));
        }
        Self { of_unigrams, added }
    }

    /// The probability that the word after `history` is in the class.
    pub(crate) fn after(&self, ngram: &Ngram, history: &[u32]) -> f64 {
        let mut mass = self.of_unigrams;
        for (order, node) in ngram.contexts(history) {
            mass *= exp10(ngram.weights(order, node).backoff);
            mass += f64::from(self.added[order - 1].get(node));
        }
        mass.max(0.0)
    }
}

/// Credits each n-gram's context with what the n-gram has beyond the probability that backing off gives.
fn add_to_contexts(ngram: &Ngram, order: usize, nodes: &[u32], by_context: &mut [f32]) {
    let words = spell_out(ngram, order, nodes);
    let contexts = find_contexts(ngram, order, &words);
    let table = ngram.table(order);
    for ((&node, words), context) in nodes.iter().zip(words.chunks_exact(order)).zip(contexts) {
        let Some(context) = context else { continue };
        let parent = ngram.weights(order - 1, table.link(node).parent);
        let after_shorter_context = if parent.is_pruned() {
            ngram.probability(&words[1..order - 1], words[order - 1])
        } else {
            exp10(parent.log10)
        };
        let backed_off = exp10(ngram.weights(order - 1, context).backoff) * after_shorter_context;
        by_context[context as usize] += (exp10(table.weights(node).log10) - backed_off) as f32;
    }
}

/// The words of each n-gram, oldest first. All take each step together, so their cache misses overlap.
fn spell_out(ngram: &Ngram, order: usize, nodes: &[u32]) -> Vec<u32> {
    // Each step splits a node into its oldest word and its parent's node. The parent waits in the next place,
    // to be split in turn. The last one is a unigram, whose node is its word.
    let mut words = vec![0; nodes.len() * order];
    for (place, &node) in words.iter_mut().step_by(order).zip(nodes) {
        *place = node;
    }
    for place in 0..order - 1 {
        let table = ngram.table(order - place);
        for words in words.chunks_exact_mut(order) {
            let link = table.link(words[place]);
            words[place] = link.word;
            words[place + 1] = link.parent;
        }
    }
    words
}

/// The node of each n-gram without its newest word, if the model has it.
fn find_contexts(ngram: &Ngram, order: usize, words: &[u32]) -> Vec<Option<u32>> {
    let mut nodes: Vec<_> = words.chunks_exact(order).map(|words| Some(words[order - 2])).collect();
    let mut links = Vec::with_capacity(nodes.len());
    for length in 2..order {
        let table = ngram.table(length);
        let older_words = words.chunks_exact(order).map(|words| words[order - 1 - length]);
        links.clear();
        links.extend(nodes.iter().zip(older_words).map(|(&node, word)| Some(Link { parent: node?, word })));
        table.warm(links.iter().flatten().copied());
        for (node, link) in nodes.iter_mut().zip(&links) {
            *node = link.and_then(|link| table.find(link));
        }
    }
    nodes
}
