//! From word ids to their inputs to the hidden units.

use frbm_kernels::{Isa, MatMut, MatRef, Operand, Packed, add_scaled, dot, multiply_add, project};
use rayon::prelude::*;

use super::{Kind, Model};

/// A model's weights, packed for the products of a forward pass.
#[derive(Debug, Default)]
pub(crate) struct Projector {
    pub isa: Isa,
    /// Each slot's W, then each layer's Aᵀ.
    packed: Vec<Packed>,
    slots: usize,
}

impl Projector {
    pub(crate) fn new(isa: Isa, model: &Model) -> Self {
        let mut projector = Self::default();
        projector.set(isa, model, false);
        projector
    }

    /// Packs the weights, or with `backward` their transposes.
    pub(crate) fn set(&mut self, isa: Isa, model: &Model, backward: bool) {
        let shape = model.shape;
        (self.isa, self.slots) = (isa, shape.context + 1);
        self.packed.resize_with(self.slots + shape.stack, Packed::default);
        self.packed.par_iter_mut().with_max_len(1).enumerate().for_each(|(index, packed)| {
            let (matrix, transposed) = match index.checked_sub(self.slots) {
                None if shape.is_factored(index) => (model.layer().slot(shape, index), backward),
                None => return,
                Some(layer) => (model.parameters.layers[layer].recurrent.view(), !backward),
            };
            let jobs: Vec<_> =
                packed.jobs(isa, if transposed { matrix.t() } else { Operand::from(matrix) }).collect();
            jobs.into_par_iter().with_min_len(2).for_each(|job| job());
        });
    }

    pub(crate) fn slot(&self, slot: usize) -> &Packed {
        &self.packed[slot]
    }

    pub(crate) fn recurrent(&self, layer: usize) -> &Packed {
        &self.packed[self.slots + layer]
    }

    /// The inputs of words in a slot, from their [`features`](Model::features).
    pub(crate) fn project(&self, model: &Model, slot: usize, features: MatRef<'_>, mut out: MatMut<'_>) {
        if model.shape.is_factored(slot) {
            project(features, self.slot(slot), out)
        } else {
            out.copy_from(features)
        }
    }

    /// Adds the inputs of `words` in a slot to `out`.
    pub(crate) fn add_inputs(&self, model: &Model, slot: usize, words: &[u32], mut out: MatMut<'_>) {
        let features = model.features(slot).gather(words);
        if model.shape.is_factored(slot) {
            multiply_add(self.isa, features, self.slot(slot), out);
        } else {
            (0..words.len()).for_each(|row| add_scaled(self.isa, out.row(row), 1.0, features.row(row)));
        }
    }
}

impl Model {
    /// The table in which a slot looks its words up: R, or for characters the slot's own weights.
    pub(crate) fn features(&self, slot: usize) -> MatRef<'_> {
        match self.shape.kind {
            Kind::CharRbm => self.layer().slot(self.shape, slot),
            _ => self.parameters.embeddings.view(),
        }
    }

    /// b_r.
    pub(crate) fn feature_bias(&self) -> &[f32] {
        &self.layer().input_bias.row(0)[self.shape.target_bias()]
    }

    /// a_w = b_r·r_w + b_w.
    pub(crate) fn word_term(&self, isa: Isa, word: u32) -> f32 {
        let word = word as usize;
        match self.shape.kind {
            Kind::CharRbm => self.feature_bias()[word],
            _ => {
                dot(isa, self.feature_bias(), self.parameters.embeddings.row(word))
                    + self.parameters.word_bias.row(0)[word]
            }
        }
    }
}
