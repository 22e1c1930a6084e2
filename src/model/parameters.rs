//! One set of tensors for every kind of model.
//!
//! A window's positions are *slots*: the n context words, oldest first, then the predicted word. Each
//! has a block of weights. The character RBM is the temporal FRBM with one-hot embeddings, so its D is
//! V and its projections are gathers.

use std::{fmt, ops::Range};

use frbm_kernels::{MatRef, Matrix};
use serde::{Deserialize, Serialize};

use crate::{limits, tensor_file::all_finite};

/// The kinds of model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The factored RBM.
    #[default]
    Frbm,
    /// The factored RBM, with a hidden state carried from word to word.
    Temporal,
    /// The log-bilinear model.
    Lbl,
    /// The recurrent character RBM.
    CharRbm,
}

impl Kind {
    pub(crate) fn is_recurrent(self) -> bool {
        matches!(self, Self::Temporal | Self::CharRbm)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(clap::ValueEnum::to_possible_value(self).ok_or(fmt::Error)?.get_name())
    }
}

/// A model's kind and sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// Rows and columns.
type Size = (usize, usize);

/// The memory of a [`Matrix`], whose rows are whole cache lines, and one more if they are whole kibibytes.
fn matrix_bytes(rows: usize, cols: usize) -> u64 {
    const CACHE_LINE: u64 = 64;
    let row = (4 * cols as u64).next_multiple_of(CACHE_LINE);
    let spacing = if row.is_multiple_of(1024) { CACHE_LINE } else { 0 };
    rows as u64 * (row + spacing)
}

impl Shape {
    pub(crate) fn check(self) -> Result<Self, String> {
        let characters = self.kind == Kind::CharRbm;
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

    /// A slot's rows of the first layer's weights.
    pub(crate) fn slot(self, slot: usize) -> Range<usize> {
        slot * self.features..(slot + 1) * self.features
    }

    /// Whether a slot's words go through R and then a weight matrix. Otherwise their inputs are rows
    /// of one or the other.
    pub(crate) fn is_factored(self, slot: usize) -> bool {
        self.kind != Kind::CharRbm && (self.kind != Kind::Lbl || slot != self.target())
    }

    /// Where b_r lies in the first layer's input bias.
    pub(crate) fn target_bias(self) -> Range<usize> {
        self.slot(if self.kind == Kind::CharRbm { self.target() } else { 0 })
    }

    /// The sizes of a layer's tensors, in the order of [`Layer::tensors`].
    fn layer_sizes(self, layer: usize) -> [Size; 5] {
        let Self { kind, features, hidden, context, .. } = self;
        let inputs = if layer > 0 { hidden } else { features * (context + usize::from(kind != Kind::Lbl)) };
        [
            (inputs, hidden),
            (if kind.is_recurrent() { hidden } else { 0 }, hidden),
            (usize::from(kind != Kind::Lbl), hidden),
            (1, if kind == Kind::CharRbm { inputs } else { features }),
            (usize::from(kind == Kind::CharRbm), hidden),
        ]
    }

    /// The sizes of R and b_w.
    fn word_sizes(self) -> [Size; 2] {
        if self.kind == Kind::CharRbm {
            [(0, 0); 2]
        } else {
            [(self.words + 1, self.features), (1, self.words)]
        }
    }

    fn count(self, word_tensors: usize, layer_tensors: usize) -> usize {
        let layers =
            (0..self.stack).flat_map(|layer| self.layer_sizes(layer).into_iter().take(layer_tensors));
        self.word_sizes().into_iter().take(word_tensors).chain(layers).map(|(rows, cols)| rows * cols).sum()
    }

    /// The number of weights, without biases.
    pub fn weights(self) -> usize {
        self.count(1, 2)
    }

    /// The number of weights and biases.
    pub fn parameters(self) -> usize {
        self.count(2, 5)
    }

    /// The memory that the parameters take, with the padding of their rows.
    pub(crate) fn parameter_bytes(self) -> u64 {
        let layers = (0..self.stack).flat_map(|layer| self.layer_sizes(layer));
        self.word_sizes().into_iter().chain(layers).map(|(rows, cols)| matrix_bytes(rows, cols)).sum()
    }

    /// The number of parameters that every step updates.
    pub(crate) fn dense_parameters(self) -> usize {
        self.count(0, 5)
    }
}

/// The dense tensors of one RBM, or their gradients or moments. A tensor that a kind lacks has no rows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layer {
    /// Inputs × H: each slot's W_i, one under the other.
    pub weights: Matrix,
    /// A: the drive gains A·p.
    pub recurrent: Matrix,
    /// b_h.
    pub hidden_bias: Matrix,
    /// b_r, or the biases of a character RBM's visible inputs.
    pub input_bias: Matrix,
    /// The biases of a character RBM's visible state units.
    pub state_bias: Matrix,
}

impl Layer {
    pub(crate) fn zeros(shape: Shape) -> Vec<Self> {
        let layer = |layer| {
            let [weights, recurrent, hidden_bias, input_bias, state_bias] =
                shape.layer_sizes(layer).map(|(rows, cols)| Matrix::zeros(rows, cols));
            Self { weights, recurrent, hidden_bias, input_bias, state_bias }
        };
        (0..shape.stack).map(layer).collect()
    }

    pub(crate) fn tensors(&self) -> [&Matrix; 5] {
        [&self.weights, &self.recurrent, &self.hidden_bias, &self.input_bias, &self.state_bias]
    }

    pub(crate) fn tensors_mut(&mut self) -> [&mut Matrix; 5] {
        [
            &mut self.weights,
            &mut self.recurrent,
            &mut self.hidden_bias,
            &mut self.input_bias,
            &mut self.state_bias,
        ]
    }

    pub(crate) fn slot(&self, shape: Shape, slot: usize) -> MatRef<'_> {
        self.weights.view().slice_rows(shape.slot(slot))
    }

    /// Starts a drive at b_h.
    pub(crate) fn start_drive(&self, drive: &mut [f32]) {
        if self.hidden_bias.rows() == 0 {
            drive.fill(0.0)
        } else {
            drive.copy_from_slice(self.hidden_bias.row(0))
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Parameters {
    /// R. Its last row is `<s>`.
    pub embeddings: Matrix,
    /// b_w.
    pub word_bias: Matrix,
    pub layers: Vec<Layer>,
}

impl Parameters {
    pub(crate) fn zeros(shape: Shape) -> Self {
        let [embeddings, word_bias] = shape.word_sizes().map(|(rows, cols)| Matrix::zeros(rows, cols));
        Self { embeddings, word_bias, layers: Layer::zeros(shape) }
    }

    pub(crate) fn tensors(&self) -> impl Iterator<Item = &Matrix> {
        [&self.embeddings, &self.word_bias].into_iter().chain(self.layers.iter().flat_map(Layer::tensors))
    }

    pub(crate) fn tensors_mut(&mut self) -> impl Iterator<Item = &mut Matrix> {
        let layers = self.layers.iter_mut().flat_map(Layer::tensors_mut);
        [&mut self.embeddings, &mut self.word_bias].into_iter().chain(layers)
    }

    pub(crate) fn is_finite(&self) -> bool {
        self.tensors().all(|tensor| (0..tensor.rows()).all(|row| all_finite(tensor.row(row))))
    }
}
