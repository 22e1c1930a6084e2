//! A model together with its packed weights, which is what a pass through it reads.
//!
//! To *pack* a matrix is to copy it into the layout that the product kernels read fastest. Scoring packs
//! once. Training packs again at every step, as the weights change.

use std::sync::OnceLock;

use frbm_kernels::{Isa, MatMut, MatRef, Matrix, dot};
use rayon::prelude::*;

use super::{
    ANY_WORD, LAST_WORD, Model, Shape,
    products::{PackedMatrix, PackingJob, Precision},
};

/// Two packed copies of one matrix: for the forward pass, and transposed for the backward pass.
#[derive(Debug)]
pub(crate) struct Packings {
    pub forward: PackedMatrix,
    /// Empty unless it is packed for training.
    pub backward: PackedMatrix,
}

/// What is derived from a model's weights, and must follow any change to them.
#[derive(Debug)]
pub(crate) struct PackedWeights {
    isa: Isa,
    precision: Precision,
    /// Each factored slot's W.
    slots: Vec<Packings>,
    /// Each layer's Aᵀ.
    recurrent: Vec<Packings>,
    stand_ins: StandIns,
}

/// The embeddings of [`ANY_WORD`] and [`LAST_WORD`], which must be set before a pass meets them.
#[derive(Debug, Default)]
pub(crate) struct StandIns {
    pub any_word: OnceLock<Vec<f32>>,
    pub last_word: OnceLock<Vec<f32>>,
}

impl PackedWeights {
    /// Room for a model's weights, to be filled by [`training_jobs`](Self::training_jobs).
    pub(crate) fn empty(isa: Isa, shape: Shape, precision: Precision) -> Self {
        let empty_packings =
            || Packings { forward: PackedMatrix::new(precision), backward: PackedMatrix::new(precision) };
        let recurrent_layers = if shape.kind.is_recurrent() { shape.stack } else { 0 };
        Self {
            isa,
            precision,
            slots: (0..shape.factored_slots()).map(|_| empty_packings()).collect(),
            recurrent: (0..recurrent_layers).map(|_| empty_packings()).collect(),
            stand_ins: StandIns::default(),
        }
    }

    /// A model's weights in `f32`, for the forward pass.
    pub(crate) fn for_scoring(isa: Isa, model: &Model) -> Self {
        let mut packed = Self::empty(isa, model.shape, Precision::Float);
        packed.jobs(model, false).into_par_iter().with_min_len(2).for_each(|job| job());
        packed
    }

    /// The jobs that pack `model`'s weights for both passes.
    pub(crate) fn training_jobs<'a>(&'a mut self, model: &'a Model) -> Vec<PackingJob<'a>> {
        self.jobs(model, true)
    }

    fn jobs<'a>(&'a mut self, model: &'a Model, with_backward: bool) -> Vec<PackingJob<'a>> {
        let isa = self.isa;
        let mut jobs = Vec::new();
        let mut add = |packings: &'a mut Packings, forward, backward| {
            packings.forward.add_jobs(isa, forward, &mut jobs);
            if with_backward {
                packings.backward.add_jobs(isa, backward, &mut jobs);
            }
        };
        for (slot, packings) in self.slots.iter_mut().enumerate() {
            let weights = model.layer().slot(model.shape, slot);
            add(packings, weights.into(), weights.t());
        }
        let recurrent = model.parameters.layers.iter().filter_map(|layer| layer.recurrent.as_ref());
        for (packings, weights) in self.recurrent.iter_mut().zip(recurrent) {
            add(packings, weights.view().t(), weights.view().into());
        }
        jobs
    }

    /// Pairs these weights with `model`, which must be the one that they were packed from.
    pub(crate) fn with<'a>(&'a self, model: &'a Model) -> Network<'a> {
        Network { isa: self.isa, shape: model.shape, model, packed: self }
    }
}

/// A view of a model and its packed weights, which is cheap to copy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Network<'a> {
    pub isa: Isa,
    pub shape: Shape,
    pub model: &'a Model,
    packed: &'a PackedWeights,
}

impl<'a> Network<'a> {
    pub(crate) fn precision(self) -> Precision {
        self.packed.precision
    }

    /// A slot's packed W, if it is [factored](Shape::factored_slots). Otherwise the slot takes a word's
    /// features as its input, with no product.
    pub(crate) fn slot(self, slot: usize) -> Option<&'a Packings> {
        self.packed.slots.get(slot)
    }

    /// A recurrent layer's Aᵀ.
    pub(crate) fn recurrent(self, layer: usize) -> &'a Packings {
        &self.packed.recurrent[layer]
    }

    /// The table in which a slot looks its words up: R, or for characters the slot's own weights.
    pub(crate) fn features(self, slot: usize) -> MatRef<'a> {
        match &self.model.parameters.words {
            Some(words) => words.embeddings.view(),
            None => self.model.layer().slot(self.shape, slot),
        }
    }

    /// The features of `words` in a slot: a view of the table, or a copy in `buffer` if one is a stand-in.
    pub(crate) fn features_of<'b>(self, slot: usize, words: &'b [u32], buffer: &'b mut Matrix) -> MatRef<'b>
    where
        'a: 'b,
    {
        let table = self.features(slot);
        let has_stand_in = words.iter().any(|&word| matches!(word, ANY_WORD | LAST_WORD));
        if !has_stand_in {
            return table.gather(words);
        }
        buffer.reshape_for_overwrite(words.len(), table.cols());
        for (row, &word) in words.iter().enumerate() {
            let features = match word {
                ANY_WORD => self.stand_ins().any_word.get().expect("stand-ins are prepared before a pass"),
                LAST_WORD => self.stand_ins().last_word.get().expect("stand-ins are prepared before a pass"),
                _ => table.row(word as usize),
            };
            buffer.row_mut(row).copy_from_slice(features);
        }
        buffer.view()
    }

    pub(crate) fn stand_ins(self) -> &'a StandIns {
        &self.packed.stand_ins
    }

    /// From the features of words in a slot to their inputs to the hidden units.
    pub(crate) fn project(self, slot: usize, features: MatRef<'_>, mut out: MatMut<'_>) {
        match self.slot(slot) {
            Some(weights) => weights.forward.multiply(self.isa, features, out),
            None => out.copy_from(features),
        }
    }

    /// Sets `out` to the input g_w of each of `words`.
    pub(crate) fn inputs_of(self, words: &[u32], out: &mut Matrix) {
        let slot = self.shape.target();
        out.reshape_for_overwrite(words.len(), self.shape.hidden);
        self.project(slot, self.features(slot).gather(words), out.view_mut());
    }

    /// b_r, the bias of the predicted word's features.
    pub(crate) fn feature_bias(self) -> &'a [f32] {
        &self.model.layer().input_bias.row(0)[self.shape.target_bias()]
    }

    /// a_w = b_r·r_w + b_w.
    pub(crate) fn word_term(self, word: u32) -> f32 {
        self.term_from(word, self.features(self.shape.target()).row(word as usize))
    }

    /// a_w, with `features` for r_w. A character's term has no part that depends on them.
    pub(super) fn term_from(self, word: u32, features: &[f32]) -> f32 {
        let word = word as usize;
        match &self.model.parameters.words {
            Some(words) => dot(self.isa, self.feature_bias(), features) + words.bias.row(0)[word],
            None => self.feature_bias()[word],
        }
    }
}
