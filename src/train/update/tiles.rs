//! The dense tensors' update. They are cut into [`Block`]s of rows that follow one rule, and each block into
//! tiles that are a task each. The cuts follow from the model's shape alone.

use std::ops::Range;

use frbm_kernels::{AdamStep, Isa, MatMut, Matrix, MomentumStep, add_scaled, dot};

use super::{
    Preconditioner, Update,
    shampoo::{self, ShampooStep},
};
use crate::{
    Shape,
    model::{Dense, Layer, TensorName},
    parallel::{self, PerCore},
    train::{
        Optimizer,
        phase::{Phase, Task},
    },
};

const BETA2: f64 = 0.995;
/// The multiples of the learning rate for W_n and b_h, tuned on validation text. b_h has far to go.
const TARGET_RATE: f64 = 0.5;
const HIDDEN_BIAS_RATE: f64 = 5.0;
/// A temporal FRBM's multiple of the weight decay for A. A sigmoid passes little on, so the state needs large
/// weights to remember with.
const RECURRENT_DECAY: f64 = 0.5;
/// The values in a tile of whole rows.
const TILE_VALUES: usize = 8192;

/// Rows of one tensor that follow one rule.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::train) struct Block {
    pub layer: usize,
    pub tensor: Dense,
    pub rows: Range<usize>,
    pub is_preconditioned: bool,
    /// Its multiple of the learning rate.
    rate: f64,
    /// If its rows multiply the hidden units: the bias that has an entry for each, and the first row's.
    bias: Option<(Dense, usize)>,
}

/// Every block, in the order of the tensors and their rows.
pub(super) fn blocks(shape: Shape, optimizer: Optimizer) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut add = |whole: Block, cols: usize| {
        let size = match whole.is_preconditioned {
            true => shampoo::block_rows(whole.rows.len()),
            false => TILE_VALUES.div_ceil(cols),
        };
        for part in parallel::blocks(whole.rows.len(), size) {
            let rows = whole.rows.start + part.start..whole.rows.start + part.end;
            let bias = whole.bias.map(|(tensor, first)| (tensor, first + part.start));
            blocks.push(Block { rows, bias, ..whole.clone() });
        }
    };
    let shampoo = optimizer == Optimizer::Shampoo;
    for (name, (rows, cols)) in shape.tensors() {
        let TensorName::Layer(layer, tensor) = name else { continue };
        let is_preconditioned = shampoo && !tensor.is_bias();
        let whole = Block { layer, tensor, rows: 0..rows, is_preconditioned, rate: 1.0, bias: None };
        match tensor {
            Dense::Weights if layer == 0 => {
                // A character's row is its embedding, and has nothing to do with its neighbours'.
                let is_preconditioned = shampoo && shape.kind.has_embeddings();
                for slot in 0..shape.weighted_slots() {
                    let mut block = Block { rows: shape.slot(slot), is_preconditioned, ..whole.clone() };
                    if slot == shape.target() {
                        block.rate = TARGET_RATE;
                        block.bias = Some((Dense::InputBias, shape.target_bias().start));
                    }
                    add(block, cols);
                }
            }
            Dense::Recurrent => add(Block { bias: Some((Dense::HiddenBias, 0)), ..whole }, cols),
            Dense::HiddenBias => add(Block { rate: HIDDEN_BIAS_RATE, ..whole }, cols),
            _ => add(whole, cols),
        }
    }
    blocks
}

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
    bias: Option<(Dense, usize)>,
    shifts: Vec<f32>,
}

impl BiasShift {
    pub(super) fn apply(&self, isa: Isa, layer: &mut Layer) {
        if let Some((tensor, first)) = self.bias {
            add_scaled(
                isa,
                &mut layer.get_mut(tensor).row_mut(0)[first..][..self.shifts.len()],
                1.0,
                &self.shifts,
            );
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
            let preconditioner = block.is_preconditioned.then(|| preconditioners.next()).flatten();
            for cols in parallel::blocks(cols, if block.is_preconditioned { shampoo::STRIP } else { cols }) {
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
        let Block { layer, tensor, ref rows, bias, .. } = self.block;
        buffers.gradient.reshape(rows.len(), self.cols.len());
        update.gradient.dense(
            isa,
            layer,
            tensor,
            rows.clone(),
            self.cols.clone(),
            buffers.gradient.view_mut(),
        );

        shift.bias = bias.filter(|_| center.is_some());
        let Some(((bias, first), center)) = bias.zip(center) else {
            return self.step(update, center.is_some(), buffers);
        };
        let center = &center[self.cols.clone()];
        let entries = first / 16 * 16..first + rows.len();
        buffers.bias_gradient.reshape(1, entries.len());
        update.gradient.dense(isa, layer, bias, 0..1, entries.clone(), buffers.bias_gradient.view_mut());

        shift.shifts.clear();
        for (row, bias_gradient) in buffers.bias_gradient.row(0)[first - entries.start..].iter().enumerate() {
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
        // The multiples were tuned along with centring, which SGD and the character RBM's CD do without.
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
            (0..values.rows())
                .for_each(|row| rule.apply(isa, values.row(row), gradient.row_mut(row), first.row(row)));
        } else {
            let corrected = rate * update.filled(BETA2).sqrt() / update.filled(settings.momentum);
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
