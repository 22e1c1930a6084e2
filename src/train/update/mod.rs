//! From a step's gradient to new parameters: Shampoo, AdamW or SGD with momentum.
//!
//! The dense tensors are updated in [`tiles`], and R and b_w in ranges of [`words`]. Each task sums its own
//! part of the gradient.
//!
//! Shampoo and AdamW *centre* the hidden units. The gradients of W_n and of A are products with the hidden
//! probabilities h, whose mean λ is the same for every example and would swamp them. So a row of those
//! weights steps as if it multiplied h − λ:
//!
//! 1. λ times the gradient of the row's bias, in b_r or b_h, is taken from the row's gradient.
//! 2. The row takes its step.
//! 3. The bias loses the dot product of that step and λ, so that the step changes nothing where h = λ.

mod blocks;
mod schedule;
mod shampoo;
mod tiles;
mod words;

use frbm_kernels::{Isa, Matrix, blend, dot};
pub(super) use schedule::Schedule;
pub(super) use shampoo::Preconditioner;
pub(super) use words::RowState;

use super::{
    Optimizer, Settings,
    gradient::Totals,
    phase::{Phase, PhaseRunner},
};
use crate::{
    Shape,
    model::{Layer, Parameters},
    parallel::PerCore,
};

/// Adam's ε, for a gradient that is a mean over the batch.
const EPSILON: f64 = 1e-8;
/// The share of λ that each step replaces. Large steps move the mean fast, and a λ that lags costs more
/// than one that is noisy.
const CENTER_RATE: f32 = 0.5;

/// All that the optimiser carries from step to step.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OptimizerState {
    /// The first moments, or SGD's velocities.
    pub first: Vec<Layer>,
    /// AdamW's second moments.
    pub second: Vec<Layer>,
    pub preconditioners: Vec<Preconditioner>,
    /// One for each row of R.
    pub rows: Vec<RowState>,
    /// λ, the running mean of the hidden probabilities.
    pub center: Matrix,
    /// The log of the factor by which weight decay has shrunk a weight since the run began.
    pub decayed: f64,
}

impl OptimizerState {
    pub(super) fn new(shape: Shape, optimizer: Optimizer) -> Self {
        let embedding_rows = if shape.kind.has_embeddings() { shape.words + 1 } else { 0 };
        Self {
            first: Layer::stack(shape, Matrix::zeros),
            second: Layer::stack(shape, Matrix::zeros),
            preconditioners: preconditioned_blocks(shape, optimizer).map(Preconditioner::new).collect(),
            rows: vec![RowState::default(); embedding_rows],
            center: Matrix::from_fn(1, shape.hidden, |_, _| 0.5),
            decayed: 0.0,
        }
    }

    /// Adds the tasks that are due once `steps` steps have been taken.
    pub(super) fn refresh_preconditioners<'a>(&'a mut self, isa: Isa, steps: u64, phase: &mut Phase<'a>) {
        shampoo::refresh(isa, steps, &mut self.preconditioners, &self.first, phase);
    }
}

/// The blocks of weights that have a preconditioner.
pub(super) fn preconditioned_blocks(
    shape: Shape,
    optimizer: Optimizer,
) -> impl Iterator<Item = blocks::Block> {
    blocks::blocks(shape, optimizer).into_iter().filter(|block| block.is_preconditioned)
}

/// One step's inputs.
pub(super) struct Update<'a> {
    pub isa: Isa,
    pub shape: Shape,
    pub settings: &'a Settings,
    /// The steps taken, with this one.
    pub step: u64,
    pub rate: f64,
    pub gradient: &'a Totals<'a>,
}

impl Update<'_> {
    /// Adam's bias correction 1 − βᵗ: the share of its true value that a moment which started at zero has
    /// reached.
    fn bias_correction(&self, beta: f64) -> f64 {
        1.0 - beta.powf(self.step as f64)
    }

    /// [`EPSILON`] for the gradient that is in hand, which is a sum over the batch.
    fn epsilon(&self) -> f32 {
        (EPSILON * self.settings.batch as f64) as f32
    }
}

/// The update's buffers.
#[derive(Default)]
pub(super) struct Updater {
    tiles: PerCore<tiles::Buffers>,
    words: PerCore<words::Buffers>,
    /// For each tile, what each of its rows' biases must gain to make up for centring.
    bias_shifts: Vec<tiles::BiasShift>,
}

impl Updater {
    /// Ascends the gradient, and marks the words that change.
    pub(super) fn apply(
        &mut self,
        update: &Update<'_>,
        state: &mut OptimizerState,
        parameters: &mut Parameters,
        changed_words: &mut [bool],
        runner: &mut PhaseRunner,
    ) {
        state.decayed -= update.rate * update.settings.weight_decay;
        let hidden_mean = update.gradient.hidden_mean.filter(|_| update.settings.optimizer != Optimizer::Sgd);
        if let Some(mean) = hidden_mean {
            blend(update.isa, state.center.row_mut(0), 1.0 - CENTER_RATE, CENTER_RATE, mean);
        }
        let center = hidden_mean.map(|_| state.center.row(0));

        let mut phase = Phase::default();
        let tensors = tiles::Tensors {
            values: &mut parameters.layers,
            first: &mut state.first,
            second: &mut state.second,
            preconditioners: &state.preconditioners,
            center,
        };
        tiles::add_tasks(update, tensors, &self.tiles, &mut self.bias_shifts, &mut phase);
        if let Some(tensors) = &mut parameters.words {
            let rows = words::Rows {
                first: 0,
                embeddings: tensors.embeddings.view_mut(),
                biases: tensors.bias.row_mut(0),
                states: &mut state.rows,
                changed: changed_words,
            };
            words::add_tasks(update, state.decayed, rows, &self.words, &mut phase);
        }
        runner.run(phase);

        for shift in &self.bias_shifts {
            shift.apply(update.isa, &mut parameters.layers[0]);
        }
        if update.settings.max_norm > 0.0 {
            cap_norm(update, &mut parameters.layers[0], center);
        }
    }
}

/// Scales W_n down if its norm is above `max_norm`. Mean-field's gradient is biased, and would grow it
/// without end. Under centring, b_r makes up for the change, as it does for a step.
fn cap_norm(update: &Update<'_>, layer: &mut Layer, center: Option<&[f32]>) {
    let Update { isa, shape, settings, .. } = *update;
    let rows = shape.slot(shape.target());
    let square = |row: usize| dot(isa, layer.weights.row(row), layer.weights.row(row));
    let norm = rows.clone().map(square).sum::<f32>().sqrt();
    let scale = (settings.max_norm as f32 / norm).min(1.0);
    for (row, bias) in rows.zip(&mut layer.input_bias.row_mut(0)[shape.target_bias()]) {
        let values = layer.weights.row_mut(row);
        *bias += center.map_or(0.0, |center| (1.0 - scale) * dot(isa, values, center));
        frbm_kernels::scale(isa, values, scale);
    }
}
