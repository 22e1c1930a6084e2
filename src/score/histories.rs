//! The distinct histories of a run of tokens, so that each is normalised once.

use foldhash::HashMap;

use super::{Token, start};
use crate::Model;

/// Where a recurrent model's state comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// The tokens before this run.
    Carried,
    /// The start of a sentence.
    Fresh,
    /// Another history, followed by this one's last context word.
    After(u32),
}

#[derive(Debug, Default)]
pub(super) struct Histories {
    /// For each slot, each history's word.
    pub slots: Vec<Vec<u32>>,
    pub origins: Vec<Origin>,
    /// Each token's history.
    pub of_token: Vec<u32>,
}

impl Histories {
    /// A static model's history is its n context words; a recurrent model's is all since its start.
    /// `context` holds the words before the first token, and ends with those after the last.
    pub(super) fn new(model: &Model, context: &mut [u32], tokens: &[Token]) -> Self {
        let order = context.len();
        let mut windows = Vec::with_capacity(tokens.len() * order);
        for token in tokens {
            if let Some(padding) = token.padding {
                start::fill_context(model, context, padding);
            }
            windows.extend_from_slice(context);
            shift(model, context, token.word);
        }

        let mut histories = Self { slots: vec![Vec::new(); order], ..Self::default() };
        let mut known = HashMap::with_capacity_and_hasher(tokens.len(), Default::default());
        let mut origin = Origin::Carried;
        for (token, window) in tokens.iter().zip(windows.chunks_exact(order)) {
            if token.padding.is_some() || !model.shape.kind.is_recurrent() {
                origin = Origin::Fresh;
            }
            let history = *known.entry((origin, window)).or_insert_with(|| {
                histories.slots.iter_mut().zip(window).for_each(|(slot, &word)| slot.push(word));
                histories.origins.push(origin);
                histories.origins.len() as u32 - 1
            });
            histories.of_token.push(history);
            origin = if model.restarts_after(token.word) { Origin::Fresh } else { Origin::After(history) };
        }
        histories
    }

    pub(super) fn len(&self) -> usize {
        self.origins.len()
    }

    /// The histories by their distance from a start. Each level needs only the one before it.
    pub(super) fn levels(&self) -> Vec<Vec<u32>> {
        let (mut levels, mut depths) = (Vec::<Vec<u32>>::new(), Vec::with_capacity(self.len()));
        for (history, origin) in (0..).zip(&self.origins) {
            let depth = if let Origin::After(parent) = *origin { depths[parent as usize] + 1 } else { 0 };
            depths.push(depth);
            levels.resize_with(levels.len().max(depth + 1), Vec::new);
            levels[depth].push(history);
        }
        levels
    }
}

/// Moves a context on by one word.
fn shift(model: &Model, context: &mut [u32], word: u32) {
    if model.restarts_after(word) {
        context.fill(model.vocabulary.start());
    } else {
        context.copy_within(1.., 0);
        context[context.len() - 1] = word;
    }
}
