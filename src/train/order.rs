//! Which windows of the text each shard of each step sees.

use std::ops::Range;

use crate::{
    Model, Shape,
    model::{Origin, Windows},
    random::{Key, Purpose},
    train::{Settings, singletons::Singletons},
};

/// A step's windows come from about this many places in the text, or from more once runs are at their longest.
const RUNS_IN_A_STEP: usize = 500;
const LONGEST_RUN: usize = 16;

/// How a step's windows are taken from the text.
#[derive(Clone, Copy, Debug)]
enum Feed {
    /// From all over it, in runs of this many neighbours. Neighbours share their words, so a shard has
    /// fewer rows of R to read and to update.
    Shuffled { run: usize },
    /// From parallel streams that each move this many windows on. A shard is a group of streams.
    Streams { steps: usize },
    /// All of them in order, each as a stream of one step, for `--iterations`.
    WholeText,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Order {
    key: Key,
    feed: Feed,
    pub windows: usize,
    pub batch: usize,
    pub shards: usize,
}

/// A shard's windows, with the word that follows each.
#[derive(Debug, Default)]
pub(super) struct Examples {
    pub windows: Windows,
    pub targets: Vec<u32>,
}

/// The training text.
#[derive(Debug)]
pub(super) struct Tokens {
    pub ids: Vec<u32>,
    pub singletons: Singletons,
}

impl Order {
    pub(super) fn new(shape: Shape, settings: &Settings, tokens: usize) -> Self {
        let feed = if settings.takes_whole_text() {
            Feed::WholeText
        } else if shape.kind.is_recurrent() {
            Feed::Streams { steps: settings.bptt }
        } else {
            Feed::Shuffled { run: (settings.batch / RUNS_IN_A_STEP).clamp(1, LONGEST_RUN) }
        };
        Self {
            key: Key::new(settings.seed).purpose(Purpose::Order),
            feed,
            windows: tokens.div_ceil(shape.stride),
            batch: settings.batch,
            shards: settings.shards,
        }
    }

    pub(super) fn epoch_steps(&self) -> u64 {
        self.windows.div_ceil(self.batch) as u64
    }

    /// The windows seen in the first `steps` steps.
    pub(super) fn seen(&self, steps: u64) -> u64 {
        steps / self.epoch_steps() * self.windows as u64 + steps % self.epoch_steps() * self.batch as u64
    }

    /// The streams whose states are carried from step to step.
    pub(super) fn streams(&self) -> usize {
        match self.feed {
            Feed::Shuffled { .. } => 0,
            Feed::Streams { steps } => self.batch / steps,
            Feed::WholeText => self.windows,
        }
    }

    /// The neighbouring windows that a shard takes together.
    pub(super) fn neighbors(&self) -> usize {
        match self.feed {
            Feed::Shuffled { run } => run,
            Feed::Streams { steps } => steps,
            Feed::WholeText => self.shard_windows(),
        }
    }

    /// The most windows in a shard.
    pub(super) fn shard_windows(&self) -> usize {
        match self.feed {
            Feed::Streams { steps } => self.streams().div_ceil(self.shards) * steps,
            Feed::Shuffled { .. } | Feed::WholeText => self.batch.div_ceil(self.shards),
        }
    }

    /// A shard's even share of `items`.
    pub(super) fn share(&self, items: usize, shard: usize) -> Range<usize> {
        shard * items / self.shards..(shard + 1) * items / self.shards
    }

    /// Sets `examples` to those of a shard. At the end of an epoch there may be none.
    pub(super) fn fill(
        &self,
        examples: &mut Examples,
        model: &Model,
        tokens: &Tokens,
        step: u64,
        shard: usize,
    ) {
        let epoch_key = self.key.child(step / self.epoch_steps());
        let step = (step % self.epoch_steps()) as usize;
        let mut reader = Reader::new(model, tokens, epoch_key.child(u64::MAX));
        // Each epoch cuts the text, as a ring, at other places.
        let offset = epoch_key.shuffled(0, self.windows);
        let streams = self.share(self.streams(), shard);
        match self.feed {
            Feed::Shuffled { run } => {
                let first = step * self.batch;
                let places = self.share(self.batch.min(self.windows - first), shard);
                examples.reshape(model, places.len(), 1);
                let whole_runs = self.windows / run;
                let mut window = 0;
                for (row, place) in (first + places.start..first + places.end).enumerate() {
                    window = match place / run {
                        index if index == whole_runs => place,
                        index if row == 0 || place % run == 0 => {
                            epoch_key.shuffled(index, whole_runs) * run + place % run
                        }
                        _ => window + 1,
                    };
                    reader.read((offset + window) % self.windows, examples, row, Origin::Fresh);
                }
            }
            Feed::Streams { steps } => {
                let width = streams.len();
                let stream_length = self.epoch_steps() as usize * steps;
                examples.reshape(model, width, steps);
                for (column, stream) in streams.enumerate() {
                    let mut origin = if step == 0 { Origin::Fresh } else { Origin::Given(column as u32) };
                    for time in 0..steps {
                        let window = (offset + stream * stream_length + step * steps + time) % self.windows;
                        let row = time * width + column;
                        reader.read(window, examples, row, origin);
                        origin = Origin::After { row: row as u32, word: examples.targets[row] };
                    }
                }
            }
            Feed::WholeText => {
                examples.reshape(model, streams.len(), 1);
                for (row, window) in streams.enumerate() {
                    reader.read(window, examples, row, Origin::Given(row as u32));
                }
            }
        }
    }
}

impl Examples {
    fn reshape(&mut self, model: &Model, width: usize, levels: usize) {
        self.windows.reshape(model.shape.context, width * levels);
        self.windows.levels.extend((0..levels).map(|level| level * width..(level + 1) * width));
        self.targets.resize(width * levels, 0);
    }
}

/// Reads windows of the text, and keeps its context for the next if that is a neighbour.
struct Reader<'a> {
    model: &'a Model,
    tokens: &'a Tokens,
    /// Decides which singletons are hidden.
    hiding: Key,
    context: [u32; crate::limits::CONTEXT],
    /// The token that follows `context`.
    position: usize,
}

impl<'a> Reader<'a> {
    fn new(model: &'a Model, tokens: &'a Tokens, hiding: Key) -> Self {
        Self { model, tokens, hiding, context: [0; crate::limits::CONTEXT], position: usize::MAX }
    }

    /// A strided model's last window may reach past the text, into padding.
    fn token(&self, position: usize) -> u32 {
        match self.tokens.ids.get(position) {
            Some(&word) if self.tokens.singletons.hides(self.hiding, word) => self.model.vocabulary.unknown(),
            Some(&word) => word,
            None => self.model.vocabulary.start(),
        }
    }

    /// Sets a row of `examples`. Its state comes from `origin`, unless a sentence or the text starts here.
    fn read(&mut self, window: usize, examples: &mut Examples, row: usize, origin: Origin) {
        let Shape { context: order, stride, .. } = self.model.shape;
        let target = (window + 1) * stride - 1;
        let oldest = target.saturating_sub(order);
        if !(oldest..target).contains(&self.position) {
            self.context[..order].fill(self.model.vocabulary.start());
            self.position = oldest;
        }
        let mut continues = false;
        while self.position < target {
            let word = self.token(self.position);
            continues = self.model.shift(&mut self.context[..order], word);
            self.position += 1;
        }
        let origin = if continues && window > 0 { origin } else { Origin::Fresh };
        examples.windows.set(row, &self.context[..order], origin);
        examples.targets[row] = self.token(target);
    }
}
