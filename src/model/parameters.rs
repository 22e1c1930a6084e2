//! A model's tensors, by name. A tensor that a kind of model lacks is `None`.

use std::fmt;

use frbm_kernels::{MatRef, Matrix};
use rayon::prelude::*;

use super::Shape;
use crate::tensor_file::all_finite;

/// Names a tensor of a [`Layer`]. They are called *dense* because every training step updates all of their
/// values, where it touches only a few rows of R.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dense {
    Weights,
    Recurrent,
    HiddenBias,
    InputBias,
    StateBias,
}

impl Dense {
    const ALL: [Self; 5] =
        [Self::Weights, Self::Recurrent, Self::HiddenBias, Self::InputBias, Self::StateBias];

    pub(crate) fn is_bias(self) -> bool {
        !matches!(self, Self::Weights | Self::Recurrent)
    }
}

/// Names a tensor of the [`Parameters`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TensorName {
    Embeddings,
    WordBias,
    Layer(usize, Dense),
}

impl TensorName {
    /// Every name that a model of `layers` layers may have.
    pub(crate) fn all(layers: usize) -> impl Iterator<Item = Self> {
        let dense = (0..layers).flat_map(|layer| Dense::ALL.map(|tensor| Self::Layer(layer, tensor)));
        [Self::Embeddings, Self::WordBias].into_iter().chain(dense)
    }

    pub(crate) fn is_bias(self) -> bool {
        match self {
            Self::Embeddings => false,
            Self::WordBias => true,
            Self::Layer(_, tensor) => tensor.is_bias(),
        }
    }
}

impl fmt::Display for TensorName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Embeddings => write!(f, "embeddings"),
            Self::WordBias => write!(f, "word_bias"),
            Self::Layer(layer, Dense::Weights) => write!(f, "layers.{layer}.input_weights"),
            Self::Layer(layer, Dense::Recurrent) => write!(f, "layers.{layer}.recurrent_weights"),
            Self::Layer(layer, Dense::HiddenBias) => write!(f, "layers.{layer}.hidden_bias"),
            Self::Layer(layer, Dense::InputBias) => write!(f, "layers.{layer}.input_bias"),
            Self::Layer(layer, Dense::StateBias) => write!(f, "layers.{layer}.state_bias"),
        }
    }
}

/// The dense tensors of one RBM, or something for each of them, such as its gradient.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layer<T = Matrix> {
    /// Inputs × H: each slot's W_i, one under the other.
    pub weights: T,
    /// A: the drive gains A·p.
    pub recurrent: Option<T>,
    /// b_h.
    pub hidden_bias: Option<T>,
    /// b_r, or the biases of a character RBM's visible inputs.
    pub input_bias: T,
    /// The biases of a character RBM's visible state units.
    pub state_bias: Option<T>,
}

impl<T> Layer<T> {
    /// Each layer of a model, with `make(rows, cols)` for each tensor.
    pub(crate) fn stack(shape: Shape, make: impl Fn(usize, usize) -> T) -> Vec<Self> {
        let layer = |layer| {
            let tensor =
                |name| shape.size_of(TensorName::Layer(layer, name)).map(|(rows, cols)| make(rows, cols));
            Self {
                weights: tensor(Dense::Weights).expect("every layer has weights"),
                recurrent: tensor(Dense::Recurrent),
                hidden_bias: tensor(Dense::HiddenBias),
                input_bias: tensor(Dense::InputBias).expect("every layer has an input bias"),
                state_bias: tensor(Dense::StateBias),
            }
        };
        (0..shape.stack).map(layer).collect()
    }

    pub(crate) fn tensors(&self) -> impl Iterator<Item = (Dense, &T)> {
        let tensors = [
            (Dense::Weights, Some(&self.weights)),
            (Dense::Recurrent, self.recurrent.as_ref()),
            (Dense::HiddenBias, self.hidden_bias.as_ref()),
            (Dense::InputBias, Some(&self.input_bias)),
            (Dense::StateBias, self.state_bias.as_ref()),
        ];
        tensors.into_iter().filter_map(|(name, tensor)| Some((name, tensor?)))
    }

    pub(crate) fn tensors_mut(&mut self) -> impl Iterator<Item = (Dense, &mut T)> {
        let tensors = [
            (Dense::Weights, Some(&mut self.weights)),
            (Dense::Recurrent, self.recurrent.as_mut()),
            (Dense::HiddenBias, self.hidden_bias.as_mut()),
            (Dense::InputBias, Some(&mut self.input_bias)),
            (Dense::StateBias, self.state_bias.as_mut()),
        ];
        tensors.into_iter().filter_map(|(name, tensor)| Some((name, tensor?)))
    }

    /// A tensor that this kind of model is known to have.
    pub(crate) fn get(&self, name: Dense) -> &T {
        let (_, tensor) =
            self.tensors().find(|&(other, _)| other == name).expect("this kind of model has the tensor");
        tensor
    }

    /// [`get`](Self::get), to write.
    pub(crate) fn get_mut(&mut self, name: Dense) -> &mut T {
        let (_, tensor) =
            self.tensors_mut().find(|(other, _)| *other == name).expect("this kind of model has the tensor");
        tensor
    }

    /// The tensors of all `layers`.
    pub(crate) fn all_tensors(layers: &[Self]) -> impl Iterator<Item = (TensorName, &T)> {
        layers.iter().enumerate().flat_map(|(index, layer)| {
            layer.tensors().map(move |(name, tensor)| (TensorName::Layer(index, name), tensor))
        })
    }

    /// [`all_tensors`](Self::all_tensors), to write.
    pub(crate) fn all_tensors_mut(layers: &mut [Self]) -> impl Iterator<Item = (TensorName, &mut T)> {
        layers.iter_mut().enumerate().flat_map(|(index, layer)| {
            layer.tensors_mut().map(move |(name, tensor)| (TensorName::Layer(index, name), tensor))
        })
    }
}

impl Layer {
    /// A slot's weights.
    pub(crate) fn slot(&self, shape: Shape, slot: usize) -> MatRef<'_> {
        self.weights.view().slice_rows(shape.slot(slot))
    }
}

/// The tensors that have an entry for each word.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WordTensors {
    /// R. Its last row is `<s>`.
    pub embeddings: Matrix,
    /// b_w.
    pub bias: Matrix,
}

/// All of a model's weights and biases.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Parameters {
    /// A character model has none.
    pub words: Option<WordTensors>,
    /// Only a stacked character model has more than one.
    pub layers: Vec<Layer>,
}

impl Parameters {
    pub(crate) fn zeros(shape: Shape) -> Self {
        let zeros = |name| shape.size_of(name).map(|(rows, cols)| Matrix::zeros(rows, cols));
        let words = zeros(TensorName::Embeddings).zip(zeros(TensorName::WordBias));
        Self {
            words: words.map(|(embeddings, bias)| WordTensors { embeddings, bias }),
            layers: Layer::stack(shape, Matrix::zeros),
        }
    }

    /// R and b_w, of a model that is known to have words.
    pub(crate) fn word_tensors(&self) -> &WordTensors {
        self.words.as_ref().expect("a word model")
    }

    pub(crate) fn tensors(&self) -> impl Iterator<Item = (TensorName, &Matrix)> {
        let words = self.words.iter().flat_map(|words| {
            [(TensorName::Embeddings, &words.embeddings), (TensorName::WordBias, &words.bias)]
        });
        words.chain(Layer::all_tensors(&self.layers))
    }

    pub(crate) fn tensors_mut(&mut self) -> impl Iterator<Item = (TensorName, &mut Matrix)> {
        let words = self.words.iter_mut().flat_map(|words| {
            [(TensorName::Embeddings, &mut words.embeddings), (TensorName::WordBias, &mut words.bias)]
        });
        words.chain(Layer::all_tensors_mut(&mut self.layers))
    }

    /// The CRC-32 of every value.
    pub(crate) fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for (_, tensor) in self.tensors() {
            for row in 0..tensor.rows() {
                hasher.update(bytemuck::cast_slice(tensor.row(row)));
            }
        }
        hasher.finalize()
    }

    pub(crate) fn is_finite(&self) -> bool {
        /// Checking fewer rows would not pay for handing them to a thread.
        const TASK_ROWS: usize = 1024;
        self.tensors().all(|(_, tensor)| {
            let rows = (0..tensor.rows()).into_par_iter().with_min_len(TASK_ROWS);
            rows.all(|row| all_finite(tensor.row(row)))
        })
    }
}
