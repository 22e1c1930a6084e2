//! The distinct histories of a run of tokens, so that each is normalised once.
//!
//! A static model's history is its n context words. A recurrent model's is those and the origin of its state,
//! so two tokens share one only if all the words since the start of their sentences are the same.

use std::ops::Range;

use foldhash::HashMap;

use super::{History, Token, start};
use crate::{
    Model,
    model::{Origin, Windows},
};

/// Histories in order of their level, as [`Windows`] has its rows.
#[derive(Debug, Default)]
pub(super) struct Histories {
    /// The context words of each token, one after the other.
    contexts: Vec<u32>,
    /// For each history: a token that has it, and where its state comes from.
    distinct: Vec<(u32, Origin)>,
    levels: Vec<Range<usize>>,
    /// Each token's history.
    pub of_token: Vec<u32>,
    /// Where the state of the token after the last would come from.
    pub next_origin: Option<Origin>,
}

impl Histories {
    /// The histories of consecutive `tokens`. `context` holds the words before the first token, and is moved
    /// past the last.
    pub(super) fn new(model: &Model, context: &mut [u32], tokens: &[Token]) -> Self {
        let context_len = context.len();
        // First move the context over the tokens, noting each one's context and whether its sentence goes on.
        let mut contexts = Vec::with_capacity(tokens.len() * context_len);
        let mut continues = Vec::with_capacity(tokens.len());
        for token in tokens {
            if let Some(padding) = token.padding {
                start::fill_context(model, context, padding);
            }
            contexts.extend_from_slice(context);
            continues.push(model.shift(context, token.word));
        }

        // Then number the distinct pairs of an origin and a context.
        let mut histories = Self::default();
        let mut known = HashMap::with_capacity_and_hasher(tokens.len(), Default::default());
        let mut origin = Origin::Given(0);
        for (at, (token, context)) in tokens.iter().zip(contexts.chunks_exact(context_len)).enumerate() {
            if token.padding.is_some() || !model.shape.kind.is_recurrent() {
                origin = Origin::Fresh;
            }
            let history = *known.entry((origin, context)).or_insert_with(|| {
                histories.distinct.push((at as u32, origin));
                histories.distinct.len() as u32 - 1
            });
            histories.of_token.push(history);
            origin =
                if continues[at] { Origin::After { row: history, word: token.word } } else { Origin::Fresh };
            histories.next_origin = Some(origin);
        }
        histories.contexts = contexts;
        if model.shape.kind.is_recurrent() {
            histories.sort_by_level();
        }
        histories
    }

    pub(super) fn len(&self) -> usize {
        self.distinct.len()
    }

    /// The histories of tokens that do not follow each other. It also returns the distinct ones themselves,
    /// in the order in which the forward pass must be given their states.
    pub(super) fn apart<'a>(of_tokens: impl Iterator<Item = &'a History>) -> (Self, Vec<&'a History>) {
        let mut histories = Self::default();
        let mut given = Vec::new();
        let mut known = HashMap::default();
        for (token, history) in (0..).zip(of_tokens) {
            histories.contexts.extend_from_slice(&history.context);
            let state_bits: &[u32] = bytemuck::cast_slice(&history.state);
            let row = *known.entry((&history.context, state_bits)).or_insert(given.len() as u32);
            if row as usize == given.len() {
                histories.distinct.push((token, Origin::Given(row)));
                given.push(history);
            }
            histories.of_token.push(row);
        }
        histories.levels.push(0..given.len());
        (histories, given)
    }

    /// Sets `windows` to a range of the histories. A recurrent model's depend on each other, so it must
    /// take them all.
    pub(super) fn fill(&self, range: Range<usize>, windows: &mut Windows) {
        let context_len = self.contexts.len() / self.of_token.len();
        windows.reshape(context_len, range.len());
        windows.levels.clone_from(&self.levels);
        for (row, &(token, origin)) in self.distinct[range].iter().enumerate() {
            windows.set(row, &self.contexts[token as usize * context_len..][..context_len], origin);
        }
    }

    /// Renumbers the histories so that each level's are together. A history's level is the number of
    /// histories that its state has come through.
    fn sort_by_level(&mut self) {
        let mut level_of = Vec::with_capacity(self.len());
        for &(_, origin) in &self.distinct {
            let level = match origin {
                Origin::After { row, .. } => level_of[row as usize] + 1,
                Origin::Fresh | Origin::Given(_) => 0,
            };
            level_of.push(level);
        }
        let mut sorted: Vec<usize> = (0..self.len()).collect();
        sorted.sort_by_key(|&history| level_of[history]);
        let mut start = 0;
        for level in sorted.chunk_by(|&a, &b| level_of[a] == level_of[b]) {
            self.levels.push(start..start + level.len());
            start += level.len();
        }

        let mut new_number = vec![0; self.len()];
        for (new, &old) in (0..).zip(&sorted) {
            new_number[old] = new;
        }
        self.distinct = sorted.into_iter().map(|old| self.distinct[old]).collect();
        for history in &mut self.of_token {
            *history = new_number[*history as usize];
        }
        let origins = self.distinct.iter_mut().map(|(_, origin)| origin);
        for origin in origins.chain(&mut self.next_origin) {
            if let Origin::After { row, .. } = origin {
                *row = new_number[*row as usize];
            }
        }
    }
}
