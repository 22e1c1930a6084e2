//! Which windows of the text each shard of each step sees.
//!
//! A *window* is a token with its context. An epoch sees each window once. A static model takes them in a
//! shuffled order, and a recurrent one reads several *streams* of consecutive windows side by side. Any
//! shard's windows can be worked out from the step's number alone, so nothing needs to be stored or saved.

use std::ops::Range;

use crate::{
    Model, Shape,
    model::{Origin, Windows},
    random::{Key, Purpose},
    train::{Settings, singletons::Singletons},
};

/// A shuffled step takes about this many *runs* of neighbouring windows, each from its own place in the text.
const RUNS_IN_A_STEP: usize = 500;
/// A step that is too large for that takes more runs, and not longer ones.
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
    /// The windows in the text.
    pub windows: usize,
    /// The windows in a step.
    pub batch: usize,
    /// The shards in a step.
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
        let whole_epochs = steps / self.epoch_steps();
        let further_steps = steps % self.epoch_steps();
        whole_epochs * self.windows as u64 + further_steps * self.batch as u64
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
        let place = Place {
            epoch_key,
            offset: epoch_key.shuffled(0, self.windows),
            step: (step % self.epoch_steps()) as usize,
            shard,
        };
        // No round of the shuffle uses this branch of the key.
        let hiding_key = epoch_key.child(u64::MAX);
        let mut reader = Reader::new(model, tokens, hiding_key);
        match self.feed {
            Feed::Shuffled { run } => self.fill_shuffled(examples, &mut reader, place, run),
            Feed::Streams { steps } => self.fill_streams(examples, &mut reader, place, steps),
            Feed::WholeText => {
                let windows = self.share(self.windows, shard);
                examples.reshape(model, windows.len(), 1);
                for (row, window) in windows.enumerate() {
                    reader.read(window, examples, row, Origin::Given(row as u32));
                }
            }
        }
    }

    /// The epoch's order is a shuffle of runs of `run` windows. Any windows that are left over come last.
    fn fill_shuffled(&self, examples: &mut Examples, reader: &mut Reader<'_>, place: Place, run: usize) {
        let step_start = place.step * self.batch;
        let step_windows = self.batch.min(self.windows - step_start);
        let share = self.share(step_windows, place.shard);
        examples.reshape(reader.model, share.len(), 1);

        let whole_runs = self.windows / run;
        let mut window = 0;
        for (row, position) in (step_start + share.start..step_start + share.end).enumerate() {
            let run_index = position / run;
            let within_run = position % run;
            if run_index == whole_runs {
                window = position;
            } else if row == 0 || within_run == 0 {
                window = place.epoch_key.shuffled(run_index, whole_runs) * run + within_run;
            } else {
                window += 1;
            }
            reader.read((place.offset + window) % self.windows, examples, row, Origin::Fresh);
        }
    }

    /// Each stream has its own stretch of the text, and reads the next `steps` windows of it. The rows are in
    /// order of time, so that each level holds one moment of all the shard's streams.
    fn fill_streams(&self, examples: &mut Examples, reader: &mut Reader<'_>, place: Place, steps: usize) {
        let streams = self.share(self.streams(), place.shard);
        let width = streams.len();
        let stream_length = self.epoch_steps() as usize * steps;
        examples.reshape(reader.model, width, steps);

        for (column, stream) in streams.enumerate() {
            let first_window = place.offset + stream * stream_length + place.step * steps;
            let mut origin = if place.step == 0 { Origin::Fresh } else { Origin::Given(column as u32) };
            for time in 0..steps {
                let row = time * width + column;
                reader.read((first_window + time) % self.windows, examples, row, origin);
                origin = Origin::After { row: row as u32, word: examples.targets[row] };
            }
        }
    }
}

/// Where a shard lies in its epoch.
#[derive(Clone, Copy)]
struct Place {
    epoch_key: Key,
    /// The text is read as a ring from this window, so that each epoch cuts it at other places.
    offset: usize,
    /// The step within the epoch.
    step: usize,
    shard: usize,
}

impl Examples {
    /// Each slot's word in each row: the context slots, and then the predicted word's.
    pub(super) fn slots(&self) -> impl Iterator<Item = &Vec<u32>> {
        self.windows.slots.iter().chain([&self.targets])
    }

    /// Makes room for `levels` levels of `width` rows each.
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
    /// The position in the text of the token that follows `context`.
    position: usize,
}

impl<'a> Reader<'a> {
    fn new(model: &'a Model, tokens: &'a Tokens, hiding: Key) -> Self {
        Self { model, tokens, hiding, context: [0; crate::limits::CONTEXT], position: usize::MAX }
    }

    /// The token at `position` as this epoch sees it. A strided model's last window may reach past the text,
    /// into padding.
    fn token(&self, position: usize) -> u32 {
        match self.tokens.ids.get(position) {
            Some(&word) if self.tokens.singletons.hides(self.hiding, word) => self.model.vocabulary.unknown(),
            Some(&word) => word,
            None => self.model.vocabulary.start(),
        }
    }

    /// Sets a row of `examples`. Its state comes from `origin`, unless a sentence or the text starts here.
    fn read(&mut self, window: usize, examples: &mut Examples, row: usize, origin: Origin) {
        let Shape { context: context_len, stride, .. } = self.model.shape;
        let target = (window + 1) * stride - 1;
        let oldest = target.saturating_sub(context_len);
        // The context that is in hand helps only if it ends within this window's.
        if !(oldest..target).contains(&self.position) {
            self.context[..context_len].fill(self.model.vocabulary.start());
            self.position = oldest;
        }
        let mut continues = false;
        while self.position < target {
            let word = self.token(self.position);
            continues = self.model.shift(&mut self.context[..context_len], word);
            self.position += 1;
        }
        let origin = if continues && window > 0 { origin } else { Origin::Fresh };
        examples.windows.set(row, &self.context[..context_len], origin);
        examples.targets[row] = self.token(target);
    }
}
