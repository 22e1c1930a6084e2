//! From word ids to their inputs to the hidden units.

use frbm_kernels::{Isa, MatMut, MatRef, Operand, Packed, add_scaled, dot, multiply_add, project};
use rayon::prelude::*;

use super::{Kind, Model};
use crate::parallel::for_blocks;

/// A matrix, packed as the forward pass multiplies it and, if asked for, as the backward pass does.
#[derive(Debug, Default)]
pub(crate) struct Packings {
    pub forward: Packed,
    pub backward: Packed,
}

impl Packings {
    fn set(&mut self, isa: Isa, forward: Operand<'_>, backward: Option<Operand<'_>>) {
        let backward = backward.map(|source| self.backward.jobs(isa, source));
        let jobs: Vec<_> = self.forward.jobs(isa, forward).chain(backward.into_iter().flatten()).collect();
        jobs.into_par_iter().with_min_len(2).for_each(|job| job());
    }
}

/// A model's weights, packed.
#[derive(Debug, Default)]
pub(crate) struct Projector {
    pub isa: Isa,
    /// Each slot's W.
    pub slots: Vec<Packings>,
    /// Each layer's Aᵀ.
    pub recurrent: Vec<Packings>,
}

impl Projector {
    pub(crate) fn new(isa: Isa, model: &Model) -> Self {
        let mut projector = Self::default();
        projector.set(isa, model, false);
        projector
    }

    /// Packs the weights, and with `backward` their transposes too.
    pub(crate) fn set(&mut self, isa: Isa, model: &Model, backward: bool) {
        let shape = model.shape;
        self.isa = isa;
        self.slots
            .resize_with(if shape.kind == Kind::CharRbm { 0 } else { shape.context + 1 }, Packings::default);
        for_blocks(self.slots.len(), 1, &mut self.slots[..], |slot, packings| {
            if shape.is_factored(slot.start) {
                let weights = model.layer().slot(shape, slot.start);
                packings[0].set(isa, weights.into(), backward.then(|| weights.t()));
            }
        });
        self.recurrent
            .resize_with(if shape.kind.is_recurrent() { shape.stack } else { 0 }, Packings::default);
        for (packings, layer) in self.recurrent.iter_mut().zip(&model.parameters.layers) {
            let weights = layer.recurrent.view();
            packings.set(isa, weights.t(), backward.then(|| weights.into()));
        }
    }

    /// The inputs of words in a slot, from their [`features`](Model::features).
    pub(crate) fn project(&self, model: &Model, slot: usize, features: MatRef<'_>, mut out: MatMut<'_>) {
        if model.shape.is_factored(slot) {
            project(features, &self.slots[slot].forward, out)
        } else {
            out.copy_from(features)
        }
    }

    /// Adds the inputs of `words` in a slot to `out`.
    pub(crate) fn add_inputs(&self, model: &Model, slot: usize, words: &[u32], out: MatMut<'_>) {
        self.add_projection(model, slot, model.features(slot).gather(words), out);
    }

    /// [`project`](Self::project), adding to `out`.
    pub(crate) fn add_projection(
        &self,
        model: &Model,
        slot: usize,
        features: MatRef<'_>,
        mut out: MatMut<'_>,
    ) {
        if model.shape.is_factored(slot) {
            multiply_add(self.isa, features, &self.slots[slot].forward, out);
        } else {
            (0..features.rows()).for_each(|row| add_scaled(self.isa, out.row(row), 1.0, features.row(row)));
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
