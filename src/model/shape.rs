//! A model's sizes, and the size of each tensor that follows from them.
//!
//! A window's positions are *slots*: the n context words, oldest first, then the predicted word. Each
//! has a block of weights.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Dense, Kind, TensorName, matrix_bytes};
use crate::limits;

/// A model's kind and sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shape {
    /// The kind.
    pub kind: Kind,
    /// V, the tokens that it predicts.
    #[serde(rename = "vocabulary")]
    pub words: usize,
    /// D, the features of an embedding. V for a character model.
    pub features: usize,
    /// H, the hidden units. D for a log-bilinear model, whose drive is a predicted embedding.
    pub hidden: usize,
    /// n, the context tokens. A character model's window is one more.
    pub context: usize,
    /// The characters by which a window moves. One for word models.
    pub stride: usize,
    /// The RBMs in a stack. One for word models.
    pub stack: usize,
}

impl Shape {
    /// Refuses a size of zero, or one beyond its [limit](limits).
    pub(crate) fn check(self) -> Result<Self, String> {
        let characters = !self.kind.has_embeddings();
        for (name, size, most) in [
            ("vocabulary", self.words, limits::WORDS),
            ("features", self.features, if characters { limits::WORDS } else { limits::FEATURES }),
            ("hidden", self.hidden, limits::HIDDEN),
            ("context", self.context, limits::CONTEXT),
            ("stride", self.stride, if characters { self.context.max(1) } else { 1 }),
            ("stack", self.stack, if characters { limits::STACK } else { 1 }),
        ] {
            if !(1..=most).contains(&size) {
                return Err(format!("{name} must be between 1 and {most}, not {size}"));
            }
        }
        Ok(self)
    }

    /// The predicted word's slot.
    pub(crate) fn target(self) -> usize {
        self.context
    }

    /// The slots that have weights. A dot product takes the predicted word's embedding as it is.
    pub(crate) fn weighted_slots(self) -> usize {
        self.context + usize::from(self.kind.has_hidden_units())
    }

    /// The slots whose words go through R and then a matrix product.
    pub(crate) fn factored_slots(self) -> usize {
        if self.kind.has_embeddings() { self.weighted_slots() } else { 0 }
    }

    /// A slot's rows of the first layer's weights.
    pub(crate) fn slot(self, slot: usize) -> Range<usize> {
        slot * self.features..(slot + 1) * self.features
    }

    /// Where b_r lies in the first layer's input bias. A word model has only b_r there, and a character model
    /// has a part for each slot.
    pub(crate) fn target_bias(self) -> Range<usize> {
        if self.kind.has_embeddings() { 0..self.features } else { self.slot(self.target()) }
    }

    /// A tensor's rows and columns, if this kind of model has it.
    pub(crate) fn size_of(self, name: TensorName) -> Option<(usize, usize)> {
        let Self { kind, words, features, hidden, .. } = self;
        let inputs = |layer: usize| if layer == 0 { self.weighted_slots() * features } else { hidden };
        match name {
            TensorName::Embeddings => kind.has_embeddings().then_some((words + 1, features)),
            TensorName::WordBias => kind.has_embeddings().then_some((1, words)),
            TensorName::Layer(layer, tensor) => match tensor {
                Dense::Weights => Some((inputs(layer), hidden)),
                Dense::Recurrent => kind.is_recurrent().then_some((hidden, hidden)),
                Dense::HiddenBias => kind.has_hidden_units().then_some((1, hidden)),
                Dense::InputBias if kind.has_embeddings() => Some((1, features)),
                Dense::InputBias => Some((1, inputs(layer))),
                Dense::StateBias => (!kind.has_embeddings()).then_some((1, hidden)),
            },
        }
    }

    /// Each tensor that it has, with its rows and columns.
    pub(crate) fn tensors(self) -> impl Iterator<Item = (TensorName, (usize, usize))> {
        TensorName::all(self.stack).filter_map(move |name| Some((name, self.size_of(name)?)))
    }

    /// The number of values in the tensors that `is_counted` picks.
    fn count(self, is_counted: impl Fn(TensorName) -> bool) -> usize {
        let counted = self.tensors().filter(|&(name, _)| is_counted(name));
        counted.map(|(_, (rows, cols))| rows * cols).sum()
    }

    /// The number of weights, without biases.
    pub fn weights(self) -> usize {
        self.count(|name| !name.is_bias())
    }

    /// The number of weights and biases.
    pub fn parameters(self) -> usize {
        self.count(|_| true)
    }

    /// The number of parameters that every step updates.
    pub(crate) fn dense_parameters(self) -> usize {
        self.count(|name| matches!(name, TensorName::Layer(..)))
    }

    /// The memory that the parameters take, with the padding of their rows.
    pub(crate) fn parameter_bytes(self) -> u64 {
        self.tensors().map(|(_, (rows, cols))| matrix_bytes(rows, cols)).sum()
    }
}
