//! A step's gradient, as its shards leave it for the update.
//!
//! The dense tensors' gradients are summed in fixed point, where the order of a sum changes no bit. So
//! each core adds the shards that fall to it into one sum of its own, which stays in its cache. The
//! gradients of R and b_w are short lists, one for each shard, and are added up in the shards' order.

use std::ops::Range;

use frbm_kernels::{FixedPoint, FixedSum, Isa, MatMut, MatRef, Matrix};

use super::{diagnostics::Sums, order::Order};
use crate::{
    Shape,
    model::{Dense, Layer},
    parallel::PerCore,
};

// These two set the range of the fixed-point numbers, so that no sum can overflow.

/// A shard's gradient is clipped to this many times its tokens. Healthy training stays a hundred times below.
const LARGEST_MEAN: f32 = 16.0;
/// The most times that a shard adds to any one value.
const TERMS: usize = 2;

/// A fixed-point sum is read in whole vectors of this many columns.
pub(super) const COLUMN_ALIGNMENT: usize = 16;

/// The gradient of the log likelihood, summed over a step's tokens.
pub(super) struct Gradient {
    pub(super) sums: PerCore<DenseSum>,
    /// One for each shard.
    pub words: Vec<WordGradient>,
    /// What each shard has measured on the way.
    pub measured: Vec<Sums>,
    /// The mean hidden probabilities over a few of the step's tokens, if the model has hidden units.
    pub hidden_mean: Option<Vec<f32>>,
    /// Whether the optimiser is to [centre](super::update) the hidden units on that mean.
    is_centered: bool,
    pub(super) format: FixedPoint,
}

impl Gradient {
    pub(super) fn new(shape: Shape, order: &Order, is_centered: bool) -> Self {
        Self {
            sums: PerCore::new(order.shards),
            words: (0..order.shards).map(|_| WordGradient::default()).collect(),
            measured: vec![Sums::default(); order.shards],
            hidden_mean: shape.kind.has_hidden_units().then(|| vec![0.0; shape.hidden]),
            is_centered,
            format: FixedPoint::new(TERMS * order.shards, LARGEST_MEAN * order.shard_windows() as f32),
        }
    }

    /// Starts a step's gradient from zero. A core clears its own sum when it first adds to it, in its own
    /// cache.
    pub(super) fn clear(&mut self) {
        for sum in self.sums.iter_mut() {
            sum.is_in_use = false;
        }
    }

    /// False if a shard met a NaN or an infinity.
    pub(super) fn is_finite(&mut self) -> bool {
        self.sums.iter_mut().all(|sum| !sum.is_in_use || sum.is_finite)
    }

    /// The gradient, to read.
    pub(super) fn totals(&mut self) -> Totals<'_> {
        let in_use = self.sums.iter_mut().filter(|sum| sum.is_in_use);
        Totals {
            sums: in_use.map(|sum| &sum.layers[..]).collect(),
            format: self.format,
            words: &self.words,
            hidden_mean: self.hidden_mean.as_deref().filter(|_| self.is_centered),
        }
    }
}

/// A finished [`Gradient`].
pub(super) struct Totals<'a> {
    sums: Vec<&'a [Layer<FixedSum>]>,
    format: FixedPoint,
    pub words: &'a [WordGradient],
    pub hidden_mean: Option<&'a [f32]>,
}

impl Totals<'_> {
    /// Writes a block of a dense tensor's gradient. Its first column must be a multiple of
    /// [`COLUMN_ALIGNMENT`].
    pub(super) fn dense(
        &self,
        isa: Isa,
        layer: usize,
        tensor: Dense,
        rows: Range<usize>,
        cols: Range<usize>,
        out: MatMut<'_>,
    ) {
        let sums: Vec<&FixedSum> = self.sums.iter().map(|layers| layers[layer].get(tensor)).collect();
        FixedSum::total(isa, self.format, &sums, rows, cols, out);
    }
}

/// One core's sum of its shards' dense gradients.
pub(super) struct DenseSum {
    isa: Isa,
    format: FixedPoint,
    layers: Vec<Layer<FixedSum>>,
    /// Whether a shard of this step has come here.
    is_in_use: bool,
    is_finite: bool,
}

impl DenseSum {
    pub(super) fn new(isa: Isa, shape: Shape, format: FixedPoint) -> Self {
        Self { isa, format, layers: Layer::stack(shape, FixedSum::new), is_in_use: false, is_finite: true }
    }

    /// Adds `term` to a tensor's rows from `first_row`.
    pub(super) fn add(&mut self, layer: usize, tensor: Dense, first_row: usize, term: MatRef<'_>) {
        if !self.is_in_use {
            for (_, sum) in Layer::all_tensors_mut(&mut self.layers) {
                sum.clear();
            }
            self.is_in_use = true;
            self.is_finite = true;
        }
        self.is_finite &= self.layers[layer].get_mut(tensor).add(self.isa, self.format, first_row, term);
    }

    /// Adds to a bias.
    pub(super) fn add_bias(&mut self, layer: usize, tensor: Dense, term: &[f32]) {
        self.add(layer, tensor, 0, MatRef::new(term, 1, term.len()));
    }
}

/// The gradients of some words' embeddings and biases. The words are distinct and ascending.
#[derive(Debug, Default)]
pub(super) struct WordGradient {
    pub words: Vec<u32>,
    pub embeddings: Matrix,
    pub biases: Vec<f32>,
}
