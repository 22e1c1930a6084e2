//! The distinct histories of a run of tokens, so that each is normalised once.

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
    /// A static model's history is its n context words; a recurrent model's is all since its start.
    /// `context` holds the words before the first token, and ends with those after the last.
    pub(super) fn new(model: &Model, context: &mut [u32], tokens: &[Token]) -> Self {
        let order = context.len();
        let mut contexts = Vec::with_capacity(tokens.len() * order);
        let mut continues = Vec::with_capacity(tokens.len());
        for token in tokens {
            if let Some(padding) = token.padding {
                start::fill_context(model, context, padding);
            }
            contexts.extend_from_slice(context);
            continues.push(model.shift(context, token.word));
        }

        let mut histories = Self::default();
        let mut known = HashMap::with_capacity_and_hasher(tokens.len(), Default::default());
        let mut origin = Origin::Given(0);
        for (at, (token, context)) in tokens.iter().zip(contexts.chunks_exact(order)).enumerate() {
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

    /// For tokens that do not follow each other. It also lists the distinct histories, whose states the
    /// forward pass must be given in that order.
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
        let order = self.contexts.len() / self.of_token.len();
        windows.reshape(order, range.len());
        windows.levels.clone_from(&self.levels);
        for (row, &(token, origin)) in self.distinct[range].iter().enumerate() {
            windows.set(row, &self.contexts[token as usize * order..][..order], origin);
        }
    }

    /// Numbers the histories again, by their distance from a start.
    fn sort_by_level(&mut self) {
        let mut depths = Vec::with_capacity(self.len());
        for (_, origin) in &self.distinct {
            depths.push(if let Origin::After { row, .. } = origin { depths[*row as usize] + 1 } else { 0 });
        }
        let mut sorted: Vec<usize> = (0..self.len()).collect();
        sorted.sort_by_key(|&history| depths[history]);
        for level in sorted.chunk_by(|&a, &b| depths[a] == depths[b]) {
            let start = self.levels.last().map_or(0, |last| last.end);
            self.levels.push(start..start + level.len());
        }

        let mut numbers = vec![0; self.len()];
        sorted.iter().zip(0..).for_each(|(&old, new)| numbers[old] = new);
        self.distinct = sorted.into_iter().map(|old| self.distinct[old]).collect();
        self.of_token.iter_mut().for_each(|history| *history = numbers[*history as usize]);
        for origin in self.distinct.iter_mut().map(|(_, origin)| origin).chain(&mut self.next_origin) {
            if let Origin::After { row, .. } = origin {
                *row = numbers[*row as usize];
            }
        }
    }
}
