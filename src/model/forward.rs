//! The forward pass, from each row's context to its drive. Training, scoring and generation all run this one.
//!
//! ```text
//! u = b_h + Σ_i W_iᵀ r_{c_i} + A·p        p = σ(u + g_w) of the token before
//! ```

use std::ops::Range;

use frbm_kernels::{
    Isa, MatMut, MatRef, Matrix, add_rows, dropout, dropout_rows, math, multiply_add, sigmoid_of_sum,
};

use super::{KeptRows, Network, Origin, Shape, Windows, WordIndex};
use crate::{
    parallel::{Split, for_blocks, row_block},
    random::Key,
};

/// Dropout, with a mask for each place where it is applied.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dropout {
    pub rate: f32,
    pub key: Key,
}

impl Dropout {
    /// The same `place` gives the same mask, so this takes a gradient back through it too.
    pub(crate) fn apply(self, isa: Isa, place: usize, values: MatMut<'_>) {
        if self.rate > 0.0 {
            dropout_rows(isa, values, self.rate, &mut self.key.stream(place));
        }
    }

    /// Drops the same columns of every row, so that all the words of a softmax lose the same features.
    pub(crate) fn apply_to_columns(self, isa: Isa, mut values: MatMut<'_>) {
        if self.rate > 0.0 {
            let mask = self.key.stream(0);
            (0..values.rows()).for_each(|row| dropout(isa, values.row(row), self.rate, &mut mask.clone()));
        }
    }
}

/// All that a training pass drops out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dropouts {
    /// Of the context words' features.
    pub context: Dropout,
    /// Of the state, as A sees it.
    pub states: Dropout,
    /// Of the features of the words in the predicted word's slot, in both g_w and a_w.
    pub targets: Dropout,
}

/// What a pass is for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mode {
    /// It uses every core.
    Scoring,
    /// It stays on one core, drops values out, and keeps what the backward pass needs.
    Training(Dropouts),
}

impl Mode {
    fn for_blocks<T: Split>(self, rows: usize, outputs: T, work: impl Fn(Range<usize>, T) + Sync) {
        match self {
            Self::Scoring => for_blocks(rows, row_block(rows, 96).max(24), outputs, work),
            Self::Training(_) => work(0..rows, outputs),
        }
    }
}

/// The words of one context slot.
#[derive(Debug, Default)]
pub(crate) struct Slot {
    pub distinct: Vec<u32>,
    /// Each row's place in `distinct`.
    pub places: Vec<u32>,
    /// The distinct words' features after dropout, in training.
    pub features: Option<KeptRows>,
}

/// Distinct words in the predicted word's slot, with their inputs g.
#[derive(Debug)]
pub(crate) struct Targets {
    pub words: Vec<u32>,
    pub inputs: Matrix,
    /// Their features after dropout, if there is any.
    dropped_features: Option<Matrix>,
    index: WordIndex,
    buffer: Matrix,
}

impl Targets {
    pub(crate) fn new(shape: Shape) -> Self {
        Self {
            words: Vec::new(),
            inputs: Matrix::default(),
            dropped_features: None,
            index: WordIndex::new(shape.words),
            buffer: Matrix::default(),
        }
    }

    pub(crate) fn clear(&mut self) {
        self.words.clear();
    }

    /// Projects those of `words` that are new, and sets `places` to the row of each.
    pub(crate) fn add(&mut self, network: Network<'_>, mode: Mode, words: &[u32], places: &mut Vec<u32>) {
        let known = self.words.len();
        places.clear();
        self.index.add(&mut self.words, words, places);
        self.inputs.reshape(self.words.len(), network.shape.hidden);

        let slot = network.shape.target();
        let mut features = network.features_of(slot, &self.words[known..], &mut self.buffer);
        if let Mode::Training(Dropouts { targets: dropout, .. }) = mode
            && dropout.rate > 0.0
        {
            let dropped = self.dropped_features.get_or_insert_default();
            dropped.reshape(self.words.len(), features.cols());
            let mut rows = dropped.view_mut().slice_rows(known..self.words.len());
            rows.copy_from(features);
            dropout.apply_to_columns(network.isa, rows);
            features = dropped.view().slice_rows(known..self.words.len());
        }
        let new_inputs = self.inputs.view_mut().slice_rows(known..self.words.len());
        mode.for_blocks(features.rows(), new_inputs, |rows, out| {
            network.project(slot, features.slice_rows(rows), out);
        });
    }

    /// In training, each word's features as the pass saw them.
    pub(crate) fn features<'a>(&'a self, network: Network<'a>) -> MatRef<'a> {
        match &self.dropped_features {
            Some(dropped) => dropped.view(),
            None => network.features(network.shape.target()).gather(&self.words),
        }
    }

    /// In training, each word's term a_w from those features.
    pub(crate) fn terms<'a>(&'a self, network: Network<'a>) -> impl Iterator<Item = f32> {
        let features = self.features(network);
        self.words.iter().enumerate().map(move |(row, &word)| network.term_from(word, features.row(row)))
    }
}

/// A pass's results, and buffers that the next pass reuses.
#[derive(Debug)]
pub(crate) struct Forward {
    pub slots: Vec<Slot>,
    pub targets: Targets,
    /// Each row's u.
    pub drives: Matrix,
    /// The state p that enters each row of a recurrent model.
    pub states: Matrix,
    /// The same after dropout, if there is any.
    dropped_states: Option<Matrix>,
    index: WordIndex,
    /// One slot's distinct words, before and after the projection.
    features: Matrix,
    inputs: Matrix,
    /// For the rows that follow another: the word in between, and its row of `targets`.
    words_before: Vec<u32>,
    places_before: Vec<u32>,
}

impl Forward {
    pub(crate) fn new(shape: Shape) -> Self {
        Self {
            slots: (0..shape.context).map(|_| Slot::default()).collect(),
            targets: Targets::new(shape),
            drives: Matrix::default(),
            states: Matrix::default(),
            dropped_states: None,
            index: WordIndex::new(shape.words),
            features: Matrix::default(),
            inputs: Matrix::default(),
            words_before: Vec::new(),
            places_before: Vec::new(),
        }
    }

    /// Sets each row's drive in the first layer. `given` holds the states that [`Origin::Given`] names.
    pub(crate) fn run(&mut self, network: Network<'_>, mode: Mode, windows: &Windows, given: MatRef<'_>) {
        self.start_drives(network, mode, 0, windows.rows());
        for (slot, words) in windows.slots.iter().enumerate() {
            self.add_slot(network, mode, slot, words);
        }
        if network.shape.kind.is_recurrent() {
            self.words_before.clear();
            self.words_before.extend(windows.origins.iter().filter_map(|origin| match origin {
                Origin::After { word, .. } => Some(word),
                _ => None,
            }));
            self.targets.add(network, mode, &self.words_before, &mut self.places_before);
            self.add_recurrence(network, mode, 0, windows, given);
        }
    }

    /// [`run`](Self::run) for a higher layer of a stack, whose input is the hidden probabilities `below`.
    pub(crate) fn run_above(
        &mut self,
        network: Network<'_>,
        mode: Mode,
        layer: usize,
        windows: &Windows,
        given: MatRef<'_>,
        below: MatRef<'_>,
    ) {
        self.start_drives(network, mode, layer, windows.rows());
        let weights = network.model.parameters.layers[layer].weights.view();
        multiply_add(network.isa, below, weights, self.drives.view_mut());
        self.add_recurrence(network, mode, layer, windows, given);
    }

    /// The hidden probabilities of a row of `layer`, once followed by the word in row `target` of `targets`.
    pub(crate) fn hidden(&self, isa: Isa, layer: usize, row: usize, target: u32, out: &mut [f32]) {
        activate(isa, layer, self.drives.row(row), self.targets.inputs.row(target as usize), out);
    }

    /// The states as A saw them.
    pub(crate) fn dropped_states(&self) -> MatRef<'_> {
        self.dropped_states.as_ref().unwrap_or(&self.states).view()
    }

    fn start_drives(&mut self, network: Network<'_>, mode: Mode, layer: usize, rows: usize) {
        self.drives.reshape(rows, network.shape.hidden);
        let bias = network.model.parameters.layers[layer].hidden_bias.as_ref();
        mode.for_blocks(rows, self.drives.view_mut(), |_, mut drives| match bias {
            Some(bias) => (0..drives.rows()).for_each(|row| drives.row(row).copy_from_slice(bias.row(0))),
            None => drives.fill(0.0),
        });
    }

    /// Projects each distinct word of a slot, and adds its input to the drives of its rows.
    fn add_slot(&mut self, network: Network<'_>, mode: Mode, slot: usize, words: &[u32]) {
        let isa = network.isa;
        let Slot { distinct, places, features: kept } = &mut self.slots[slot];
        distinct.clear();
        places.clear();
        self.index.add(distinct, words, places);

        let features = match mode {
            Mode::Training(Dropouts { context: dropout, .. }) if dropout.rate > 0.0 => {
                let table = network.features(slot);
                self.features.reshape(distinct.len(), table.cols());
                self.features.view_mut().copy_from(table.gather(distinct));
                dropout.apply(isa, slot, self.features.view_mut());
                self.features.view()
            }
            _ => network.features_of(slot, distinct, &mut self.features),
        };
        if matches!(mode, Mode::Training(_)) && network.slot(slot).is_some() {
            kept.get_or_insert_with(|| KeptRows::new(network.precision())).set(isa, features);
        }

        self.inputs.reshape(distinct.len(), network.shape.hidden);
        mode.for_blocks(distinct.len(), self.inputs.view_mut(), |rows, out| {
            network.project(slot, features.slice_rows(rows), out);
        });
        let inputs = self.inputs.view().gather(places);
        mode.for_blocks(words.len(), self.drives.view_mut(), |rows, drives| {
            add_rows(isa, drives, 1.0, inputs.slice_rows(rows));
        });
    }

    /// Adds A·p to the drives, a level at a time.
    fn add_recurrence(
        &mut self,
        network: Network<'_>,
        mode: Mode,
        layer: usize,
        windows: &Windows,
        given: MatRef<'_>,
    ) {
        let isa = network.isa;
        self.states.reshape(windows.rows(), network.shape.hidden);
        let mut places_before = self.places_before.iter();
        for (index, level) in windows.levels.iter().enumerate() {
            for row in level.clone() {
                let state = self.states.row_mut(row);
                match windows.origins[row] {
                    Origin::Fresh => state.fill(0.0),
                    Origin::Given(at) => state.copy_from_slice(given.row(at as usize)),
                    Origin::After { row: before, .. } => {
                        let place = *places_before.next().expect("each such row has one");
                        let input = self.targets.inputs.row(place as usize);
                        activate(isa, layer, self.drives.row(before as usize), input, state);
                    }
                }
            }

            let mut states = self.states.view().slice_rows(level.clone());
            if let Mode::Training(Dropouts { states: dropout, .. }) = mode
                && dropout.rate > 0.0
            {
                let dropped = self.dropped_states.get_or_insert_default();
                dropped.reshape(windows.rows(), network.shape.hidden);
                let mut rows = dropped.view_mut().slice_rows(level.clone());
                rows.copy_from(states);
                dropout.apply(isa, layer * windows.levels.len() + index, rows);
                states = dropped.view().slice_rows(level.clone());
            }

            let drives = self.drives.view_mut().slice_rows(level.clone());
            mode.for_blocks(level.len(), drives, |rows, drives| {
                network.recurrent(layer).forward.multiply_add(isa, states.slice_rows(rows), drives);
            });
        }
    }
}

/// Only the first layer sees the predicted word's input. In the others it came through the layer below.
fn activate(isa: Isa, layer: usize, drive: &[f32], input: &[f32], out: &mut [f32]) {
    if layer == 0 {
        sigmoid_of_sum(isa, drive, input, out);
    } else {
        out.copy_from_slice(drive);
        math::sigmoid(isa, out);
    }
}
