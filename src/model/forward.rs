//! The forward pass, from each row's context to its drive. Training, scoring and generation all run this one.
//!
//! ```text
//! u = b_h + Σ_i W_iᵀ r_{c_i} + A·p        p = σ(u + g_w) of the token before
//! ```
//!
//! 1. Start each row's drive u at the hidden bias b_h.
//! 2. For each context slot i, list the distinct words that the rows have there, multiply their features by
//!    W_i, and add each product to the drives of that word's rows. Common words repeat, so this takes far
//!    fewer products than there are rows.
//! 3. In a recurrent model, go through the [levels](Windows) in order. Work out each row's state p from the
//!    row before it, and add A·p.

use std::ops::Range;

use frbm_kernels::{Isa, MatRef, Matrix, add_rows, math, multiply_add, sigmoid_of_sum};

use super::{
    Dropouts, KeptRows, Network, Origin, Shape, Windows, WordIndex, append_rows, copy_matrix, repeat_row,
};
use crate::parallel::{Split, TILED_ROWS, for_blocks, row_block};

/// The bounds on the rows in one task of a scoring pass. Fewer would not pay for handing the task to a
/// thread.
const FEWEST_TASK_ROWS: usize = TILED_ROWS / 2;
const MOST_TASK_ROWS: usize = 2 * TILED_ROWS;

/// What a pass is for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mode {
    /// It uses every core.
    Scoring,
    /// It stays on one core, drops values out, and keeps what the backward pass needs.
    Training(Dropouts),
}

impl Mode {
    /// Runs `work` over `rows` rows of `outputs`: in parallel blocks when scoring, and all at once in
    /// training.
    fn for_blocks<T: Split>(self, rows: usize, outputs: T, work: impl Fn(Range<usize>, T) + Sync) {
        match self {
            Self::Scoring => {
                let task_rows = row_block(rows, MOST_TASK_ROWS).max(FEWEST_TASK_ROWS);
                for_blocks(rows, task_rows, outputs, work);
            }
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

/// A pass's *targets*: the distinct words that it puts in the predicted word's slot. In training they are
/// the candidates and the observed words.
#[derive(Debug)]
pub(crate) struct Targets {
    pub words: Vec<u32>,
    /// Each word's g_w.
    pub inputs: Matrix,
    /// Their features after dropout, if there is any.
    dropped_features: Option<Matrix>,
    index: WordIndex,
    /// Scratch for [`Network::features_of`].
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
        self.inputs.reshape_for_overwrite(self.words.len(), network.shape.hidden);

        let slot = network.shape.target();
        let mut features = network.features_of(slot, &self.words[known..], &mut self.buffer);
        if let Mode::Training(Dropouts { targets: dropout, .. }) = mode
            && dropout.rate > 0.0
        {
            let dropped = self.dropped_features.get_or_insert_default();
            dropout.apply_to_columns(network.isa, append_rows(dropped, known, features));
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
    /// The states after dropout, if there is any.
    dropped_states: Option<Matrix>,
    index: WordIndex,
    /// The features of one slot's distinct words, and their products with that slot's weights.
    features: Matrix,
    inputs: Matrix,
    /// For each row whose origin is [`Origin::After`], in order: the word that it comes after, and that
    /// word's row of `targets`.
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

    /// Sets `out` to the hidden probabilities σ(u + g_w), for the drive of `row` and the word in row `target`
    /// of the targets. `layer` is the one that was run last.
    pub(crate) fn hidden(&self, isa: Isa, layer: usize, row: usize, target: u32, out: &mut [f32]) {
        activate(isa, layer, self.drives.row(row), self.targets.inputs.row(target as usize), out);
    }

    /// The states that A was multiplied by: after dropout, if there is any.
    pub(crate) fn dropped_states(&self) -> MatRef<'_> {
        self.dropped_states.as_ref().unwrap_or(&self.states).view()
    }

    fn start_drives(&mut self, network: Network<'_>, mode: Mode, layer: usize, rows: usize) {
        self.drives.reshape_for_overwrite(rows, network.shape.hidden);
        let bias = network.model.parameters.layers[layer].hidden_bias.as_ref();
        mode.for_blocks(rows, self.drives.view_mut(), |_, mut drives| match bias {
            Some(bias) => repeat_row(bias.row(0), drives),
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
                copy_matrix(network.features(slot).gather(distinct), &mut self.features);
                dropout.apply(isa, slot, self.features.view_mut());
                self.features.view()
            }
            _ => network.features_of(slot, distinct, &mut self.features),
        };
        // The gradient of the slot's weights will need these features.
        if matches!(mode, Mode::Training(_)) && network.slot(slot).is_some() {
            kept.get_or_insert_with(|| KeptRows::new(network.precision())).set(isa, features);
        }

        self.inputs.reshape_for_overwrite(distinct.len(), network.shape.hidden);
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
        self.states.reshape_for_overwrite(windows.rows(), network.shape.hidden);
        let mut places_before = self.places_before.iter();
        for (index, level) in windows.levels.iter().enumerate() {
            for row in level.clone() {
                let state = self.states.row_mut(row);
                match windows.origins[row] {
                    Origin::Fresh => state.fill(0.0),
                    Origin::Given(at) => state.copy_from_slice(given.row(at as usize)),
                    Origin::After { row: before, .. } => {
                        let place = *places_before
                            .next()
                            .expect("each row that follows another has a word before it");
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
                dropped.reshape_for_overwrite(windows.rows(), network.shape.hidden);
                let mut rows = dropped.view_mut().slice_rows(level.clone());
                rows.copy_from(states);
                let mask_number = layer * windows.levels.len() + index;
                dropout.apply(isa, mask_number, rows);
                states = dropped.view().slice_rows(level.clone());
            }

            let drives = self.drives.view_mut().slice_rows(level.clone());
            mode.for_blocks(level.len(), drives, |rows, drives| {
                network.recurrent(layer).forward.multiply_add(isa, states.slice_rows(rows), drives);
            });
        }
    }
}

/// Sets `out` to a layer's hidden probabilities. Only the first layer adds the predicted word's `input`: the
/// others have had that word through the layer below.
fn activate(isa: Isa, layer: usize, drive: &[f32], input: &[f32], out: &mut [f32]) {
    if layer == 0 {
        sigmoid_of_sum(isa, drive, input, out);
    } else {
        out.copy_from_slice(drive);
        math::sigmoid(isa, out);
    }
}
