//! Which windows of the text a step sees: a shuffle, or parallel streams in order.

use std::ops::Range;

use rayon::prelude::*;

use super::{Settings, singletons::Singletons};
use crate::{
    Model, Shape,
    random::{Key, Purpose},
};

/// The windows that the original recipe's whole-text batch takes at a time.
pub(super) const WHOLE_TEXT_CHUNK: usize = 4096;

/// The rows of a batch of streams. A *group* of streams lies together, step by step, so that one task
/// can run it through time with a whole tile at each step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Streams {
    pub groups: usize,
    /// The streams in a group.
    pub width: usize,
    pub steps: usize,
}

impl Streams {
    fn new(batch: usize, bptt: usize) -> Self {
        let steps = bptt.min(batch);
        let count = batch / steps;
        let widest = if count >= 24 { 12 } else { 6 };
        let width = (1..=widest).rfind(|&width| count.is_multiple_of(width)).unwrap_or(1);
        Self { groups: count / width, width, steps }
    }

    pub(super) fn count(self) -> usize {
        self.groups * self.width
    }

    pub(super) fn group_rows(self) -> usize {
        self.width * self.steps
    }
}

/// The order in which a run visits the text's windows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Order {
    key: Key,
    pub windows: usize,
    pub batch: usize,
    pub streams: Option<Streams>,
}

impl Order {
    pub(super) fn new(shape: Shape, settings: &Settings, tokens: usize) -> Self {
        let windows = tokens.div_ceil(shape.stride);
        let whole_text = settings.iterations.is_some();
        let batch = if whole_text { windows } else { settings.batch.min(windows) };
        let streams = (shape.kind.is_recurrent() && !whole_text).then(|| Streams::new(batch, settings.bptt));
        let batch = streams.map_or(batch, |streams| streams.count() * streams.steps);
        Self { key: Key::new(settings.seed).purpose(Purpose::Order), windows, batch, streams }
    }

    pub(super) fn epoch_steps(&self) -> u64 {
        self.windows.div_ceil(self.batch) as u64
    }

    /// The windows seen in the first `steps` steps.
    pub(super) fn seen(&self, steps: u64) -> u64 {
        steps / self.epoch_steps() * self.windows as u64 + steps % self.epoch_steps() * self.batch as u64
    }

    pub(super) fn fill(
        &self,
        batch: &mut Batch,
        model: &Model,
        tokens: &[u32],
        singletons: &Singletons,
        step: u64,
    ) {
        let (key, step) = (self.key.child(step / self.epoch_steps()), (step % self.epoch_steps()) as usize);
        let (hiding, unknown) = (key.child(u64::MAX), model.vocabulary.unknown());
        let tokens = |at: usize| {
            tokens.get(at).map(|&word| if singletons.hides(hiding, word) { unknown } else { word })
        };
        let Some(streams) = self.streams else {
            let rows = self.batch.min(self.windows - step * self.batch);
            return batch.fill(model, tokens, rows, |row| {
                (key.shuffled(step * self.batch + row, self.windows), true)
            });
        };
        // Each epoch cuts the text, as a ring, at other places.
        let (offset, length) = (key.shuffled(0, self.windows), self.epoch_steps() as usize * streams.steps);
        batch.fill(model, tokens, self.batch, |row| {
            let stream = row / streams.group_rows() * streams.width + row % streams.width;
            let time = step * streams.steps + row % streams.group_rows() / streams.width;
            ((offset + stream * length + time) % self.windows, time == 0)
        });
    }
}

#[derive(Debug, Default)]
pub(super) struct Batch {
    /// A row for each window: its context words, oldest first, then its target.
    words: Vec<u32>,
    slots: usize,
    /// Whether each row starts without a state.
    pub fresh: Vec<bool>,
}

impl Batch {
    pub(super) fn rows(&self) -> usize {
        self.fresh.len()
    }

    pub(super) fn word(&self, row: usize, slot: usize) -> u32 {
        self.words[row * self.slots + slot]
    }

    pub(super) fn slot(&self, slot: usize) -> impl Iterator<Item = u32> {
        self.words[slot..].iter().step_by(self.slots).copied()
    }

    pub(super) fn fill_in_order(&mut self, model: &Model, tokens: &[u32], windows: Range<usize>) {
        self.fill(model, |at| tokens.get(at).copied(), windows.len(), |row| (windows.start + row, false));
    }

    /// `window` gives each row's window of the text, and whether a stream starts there.
    fn fill(
        &mut self,
        model: &Model,
        tokens: impl Fn(usize) -> Option<u32> + Sync,
        rows: usize,
        window: impl Fn(usize) -> (usize, bool) + Sync,
    ) {
        let (Shape { context, stride, .. }, padding) = (model.shape, model.vocabulary.start());
        self.slots = context + 1;
        self.words.resize(rows * self.slots, 0);
        self.fresh.resize(rows, false);
        let rows = self.words.par_chunks_mut(self.slots).zip(&mut self.fresh).enumerate();
        rows.with_min_len(64).for_each(|(row, (words, fresh))| {
            let (window, starts_stream) = window(row);
            let target = (window + 1) * stride - 1;
            let token = |at: usize| tokens(at).unwrap_or(padding);
            let sentence = (0..target).rev().map(token).take_while(|&word| !model.restarts_after(word));
            words.fill(padding);
            words[context] = token(target);
            let filled =
                words[..context].iter_mut().rev().zip(sentence).map(|(slot, word)| *slot = word).count();
            *fresh = starts_stream || window == 0 || filled == 0;
        });
    }
}
