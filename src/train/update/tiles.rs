//! The dense tensors' update, a *tile* for each task.
//!
//! A [`Block`] with a preconditioner is cut into strips of columns, each of which is a tile. Any other block
//! is one tile. A tile's task sums its part of every core's gradient, centres it, and steps by its
//! optimiser's rule.

use std::ops::Range;

use frbm_kernels::{AdamStep, Isa, MatMut, Matrix, MomentumStep, add_scaled, dot};

use super::{
    Preconditioner, Update,
    blocks::{Block, RowBiases, blocks},
    shampoo::{self, ShampooStep},
};
use crate::{
    model::{Dense, Layer},
    parallel::{self, PerCore},
    train::{
        Optimizer,
        gradient::COLUMN_ALIGNMENT,
        phase::{Phase, Task},
    },
};

/// The share of AdamW's second moment that each step keeps.
const BETA2: f64 = 0.995;
/// A temporal FRBM's multiple of the weight decay for A. A sigmoid passes little on, so the state needs large
/// weights to remember with.
const RECURRENT_DECAY: f64 = 0.5;

/// The dense tensors, and the optimiser's state for them.
pub(super) struct Tensors<'a> {
    pub values: &'a mut [Layer],
    pub first: &'a mut [Layer],
    pub second: &'a mut [Layer],
    pub preconditioners: &'a [Preconditioner],
    /// The hidden units' running mean, if they are to be centred.
    pub center: Option<&'a [f32]>,
}

/// The same block of a tensor and of its two moments.
struct Views<'a> {
    values: MatMut<'a>,
    first: MatMut<'a>,
    second: MatMut<'a>,
}

impl<'a> Views<'a> {
    fn split(self, split: impl Fn(MatMut<'a>) -> (MatMut<'a>, MatMut<'a>)) -> (Self, Self) {
        let values = split(self.values);
        let first = split(self.first);
        let second = split(self.second);
        (
            Self { values: values.0, first: first.0, second: second.0 },
            Self { values: values.1, first: first.1, second: second.1 },
        )
    }
}

/// What a tile's step adds to the biases of its rows.
#[derive(Debug, Default)]
pub(super) struct BiasShift {
    biases: Option<RowBiases>,
    shifts: Vec<f32>,
}

impl BiasShift {
    pub(super) fn apply(&self, isa: Isa, layer: &mut Layer) {
        if let Some(RowBiases { tensor, first }) = self.biases {
            let biases = &mut layer.get_mut(tensor).row_mut(0)[first..][..self.shifts.len()];
            add_scaled(isa, biases, 1.0, &self.shifts);
        }
    }
}

/// A core's buffers.
#[derive(Default)]
pub(super) struct Buffers {
    gradient: Matrix,
    bias_gradient: Matrix,
    shampoo: shampoo::Buffers,
}

struct Tile<'a> {
    block: Block,
    cols: Range<usize>,
    views: Views<'a>,
    preconditioner: Option<&'a Preconditioner>,
}

/// Adds a task for each tile. Tiles of the same rows share their biases, so each leaves its change to them in
/// `shifts`, for the caller to apply after the phase.
pub(super) fn add_tasks<'a>(
    update: &'a Update<'a>,
    tensors: Tensors<'a>,
    buffers: &'a PerCore<Buffers>,
    shifts: &'a mut Vec<BiasShift>,
    phase: &mut Phase<'a>,
) {
    let center = tensors.center;
    let tiles = cut(update, tensors);
    shifts.resize_with(tiles.len(), BiasShift::default);
    for (tile, shift) in tiles.into_iter().zip(shifts) {
        phase.add(Task::UpdateTile, move || {
            tile.update(update, center, shift, &mut buffers.take(Buffers::default))
        });
    }
}

/// Cuts the tensors into tiles: each block off the top of its tensor, and then each strip off that block's
/// left.
fn cut<'a>(update: &Update<'_>, tensors: Tensors<'a>) -> Vec<Tile<'a>> {
    let mut tiles = Vec::new();
    let mut blocks = blocks(update.shape, update.settings.optimizer).into_iter();
    let mut preconditioners = tensors.preconditioners.iter();
    let moments = Layer::all_tensors_mut(tensors.first).zip(Layer::all_tensors_mut(tensors.second));
    for ((_, values), ((_, first), (_, second))) in Layer::all_tensors_mut(tensors.values).zip(moments) {
        let cols = values.cols();
        let mut below =
            Views { values: values.view_mut(), first: first.view_mut(), second: second.view_mut() };
        while below.values.rows() > 0 {
            let block = blocks.next().expect("the blocks cover every tensor");
            let mut right;
            (right, below) = below.split(|view| view.split_rows(block.rows.len()));
            let preconditioner = if block.is_preconditioned { preconditioners.next() } else { None };
            let tile_cols = if block.is_preconditioned { shampoo::STRIP } else { cols };
            for cols in parallel::blocks(cols, tile_cols) {
                let views;
                (views, right) = right.split(|view| view.split_cols(cols.len()));
                tiles.push(Tile { block: block.clone(), cols, views, preconditioner });
            }
        }
    }
    tiles
}

impl Tile<'_> {
    fn update(
        mut self,
        update: &Update<'_>,
        center: Option<&[f32]>,
        shift: &mut BiasShift,
        buffers: &mut Buffers,
    ) {
        let isa = update.isa;
        let Block { layer, tensor, ref rows, biases, .. } = self.block;
        buffers.gradient.reshape_for_overwrite(rows.len(), self.cols.len());
        let gradient = buffers.gradient.view_mut();
        update.gradient.dense(isa, layer, tensor, rows.clone(), self.cols.clone(), gradient);

        shift.biases = biases.filter(|_| center.is_some());
        let Some((biases, center)) = biases.zip(center) else {
            return self.step(update, center.is_some(), buffers);
        };
        let center = &center[self.cols.clone()];
        let unwanted = biases.first % COLUMN_ALIGNMENT;
        let entries = biases.first - unwanted..biases.first + rows.len();
        buffers.bias_gradient.reshape_for_overwrite(1, entries.len());
        update.gradient.dense(isa, layer, biases.tensor, 0..1, entries, buffers.bias_gradient.view_mut());

        // Each bias gains its row's dot product with λ before the step, and loses that after it.
        shift.shifts.clear();
        for (row, bias_gradient) in buffers.bias_gradient.row(0)[unwanted..].iter().enumerate() {
            add_scaled(isa, buffers.gradient.row_mut(row), -bias_gradient, center);
            shift.shifts.push(dot(isa, self.views.values.row(row), center));
        }
        self.step(update, true, buffers);
        for (row, shift) in shift.shifts.iter_mut().enumerate() {
            *shift -= dot(isa, self.views.values.row(row), center);
        }
    }

    /// Steps along the gradient in `buffers`.
    fn step(&mut self, update: &Update<'_>, is_centered: bool, buffers: &mut Buffers) {
        let Update { isa, settings, .. } = *update;
        // A block's multiple of the rate was tuned with centring. SGD and the character RBM's CD use neither.
        let rate = if is_centered { self.block.rate * update.rate } else { update.rate };
        let weight_decay = match self.block.tensor {
            Dense::Recurrent if update.shape.kind.has_embeddings() => RECURRENT_DECAY * settings.weight_decay,
            tensor if tensor.is_bias() => 0.0,
            _ => settings.weight_decay,
        };
        let keep = (-update.rate * weight_decay).exp() as f32;
        let momentum = settings.momentum as f32;
        let Views { values, first, second } = &mut self.views;
        let gradient = &mut buffers.gradient;

        if let Some(preconditioner) = self.preconditioner {
            let rule = ShampooStep { rate: rate as f32, momentum, keep, epsilon: update.epsilon() };
            rule.apply(isa, preconditioner, values, gradient, first, &mut buffers.shampoo);
        } else if settings.optimizer == Optimizer::Sgd {
            let rule = MomentumStep { rate: (rate / settings.batch as f64) as f32, momentum, keep };
            for row in 0..values.rows() {
                rule.apply(isa, values.row(row), gradient.row_mut(row), first.row(row));
            }
        } else {
            let corrected =
                rate * update.bias_correction(BETA2).sqrt() / update.bias_correction(settings.momentum);
            let rule = AdamStep {
                rate: corrected as f32,
                beta1: momentum,
                beta2: BETA2 as f32,
                epsilon: update.epsilon(),
                keep,
            };
            for row in 0..values.rows() {
                rule.apply(isa, values.row(row), gradient.row_mut(row), first.row(row), second.row(row));
            }
        }
    }
}
