//! From a batch's summed gradient to new parameters: AdamW or SGD with momentum.
//!
//! AdamW centres the hidden units. With λ their running mean, W_n and A step on h − λ, and b_r and b_h
//! move so that the model stays the same function. Otherwise the mean, which every example shares,
//! swamps those gradients.

use frbm_kernels::{AdamStep, Isa, MatMut, Matrix, MomentumStep, add_scaled, blend, dot};

use super::{
    Optimizer, Settings,
    lazy_rows::{RowGradient, RowState, RowStep, Rows},
};
use crate::{
    Kind, Shape,
    model::{Layer, Parameters},
    parallel::{Split, for_blocks},
};

const BETA2: f64 = 0.995;
/// A rare word's row is touched once in thousands of steps, so its second moment needs a longer memory.
const ROW_BETA2: f64 = 0.9995;
/// Multiples of the learning rate and of the weight decay, tuned on validation text. R overfits first.
const ROW_RATE: f64 = 1.5;
const ROW_DECAY: f64 = 2.0;
const TARGET_RATE: f64 = 0.5;
/// For a gradient that is a mean over the batch.
const EPSILON: f64 = 1e-8;
/// The share of λ that each batch replaces.
const CENTER_RATE: f32 = 0.05;
/// The values in a task.
const TASK_VALUES: usize = 8192;

/// All that the optimiser carries from step to step.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OptimizerState {
    /// AdamW's first moments, or SGD's velocities.
    pub first: Vec<Layer>,
    pub second: Vec<Layer>,
    pub rows: Vec<RowState>,
    /// λ.
    pub center: Matrix,
    /// The log of all the weight decay so far.
    pub decayed: f64,
}

/// One step's inputs.
pub(super) struct Update<'a> {
    pub isa: Isa,
    pub shape: Shape,
    pub settings: &'a Settings,
    /// The steps taken, with this one.
    pub step: u64,
    pub rate: f64,
    pub batch: usize,
    pub rows: &'a [&'a RowGradient],
    /// The hidden units' mean in this batch, if they are to be centred.
    pub hidden_mean: Option<&'a [f32]>,
}

/// The same rows of a tensor, its gradient and its moments.
struct Slices<'a>([MatMut<'a>; 4]);

impl Split for Slices<'_> {
    fn split(self, at: usize) -> (Self, Self) {
        let [a, b, c, d] = self.0.map(|matrix| matrix.split_rows(at));
        (Self([a.0, b.0, c.0, d.0]), Self([a.1, b.1, c.1, d.1]))
    }
}

impl OptimizerState {
    pub(super) fn new(shape: Shape) -> Self {
        Self {
            first: Layer::zeros(shape),
            second: Layer::zeros(shape),
            rows: vec![RowState::default(); if shape.kind == Kind::CharRbm { 0 } else { shape.words + 1 }],
            center: Matrix::from_fn(1, shape.hidden, |_, _| 0.5),
            decayed: 0.0,
        }
    }

    /// Ascends the gradients, and zeroes the dense ones.
    pub(super) fn apply(
        &mut self,
        update: &Update<'_>,
        parameters: &mut Parameters,
        gradients: &mut [Layer],
    ) {
        self.decayed -= update.rate * update.settings.weight_decay;
        let hidden_mean = update.hidden_mean.filter(|_| update.settings.optimizer == Optimizer::Adamw);
        if let Some(mean) = hidden_mean {
            blend(update.isa, self.center.row_mut(0), 1.0 - CENTER_RATE, CENTER_RATE, mean);
        }
        let center = hidden_mean.map(|_| self.center.row(0));
        let Parameters { embeddings, word_bias, layers } = parameters;
        for (index, (values, gradient)) in layers.iter_mut().zip(gradients).enumerate() {
            update.layer([values, gradient, &mut self.first[index], &mut self.second[index]], center);
        }
        update.cap_norm(&mut layers[0], center);
        if update.shape.kind != Kind::CharRbm {
            let (embeddings, biases) = (embeddings.view_mut(), word_bias.row_mut(0));
            update
                .row_step(self.decayed)
                .apply(update.rows, Rows { first: 0, embeddings, biases, states: &mut self.rows });
        }
    }
}

impl Update<'_> {
    /// 1 − βᵗ, by which a moment that starts at zero falls short.
    fn filled(&self, beta: f64) -> f64 {
        1.0 - beta.powf(self.step as f64)
    }

    fn epsilon(&self) -> f32 {
        (EPSILON * self.batch as f64) as f32
    }

    fn row_step(&self, decayed: f64) -> RowStep {
        let (rate, adaptive) = match self.settings.optimizer {
            Optimizer::Adamw => (
                ROW_RATE * self.rate * self.filled(ROW_BETA2).sqrt(),
                Some((ROW_BETA2 as f32, self.epsilon())),
            ),
            // A row has no velocity, and moves at once as far as one would have carried it.
            Optimizer::Sgd => (self.rate / self.batch as f64 / (1.0 - self.settings.momentum), None),
        };
        RowStep { isa: self.isa, step: self.step, decayed: ROW_DECAY * decayed, rate: rate as f32, adaptive }
    }

    /// The rule for a row of a dense tensor.
    fn rule(&self, scale: f64, weight_decay: f64) -> impl Fn([&mut [f32]; 4]) + Sync {
        let (isa, optimizer, momentum) = (self.isa, self.settings.optimizer, self.settings.momentum);
        let keep = (-scale * self.rate * weight_decay).exp() as f32;
        let corrected = scale * self.rate * self.filled(BETA2).sqrt() / self.filled(momentum);
        let adam = AdamStep {
            rate: corrected as f32,
            beta1: momentum as f32,
            beta2: BETA2 as f32,
            epsilon: self.epsilon(),
            keep,
        };
        let sgd =
            MomentumStep { rate: (self.rate / self.batch as f64) as f32, momentum: momentum as f32, keep };
        move |[values, gradient, first, second]| match optimizer {
            Optimizer::Adamw => adam.apply(isa, values, gradient, first, second),
            Optimizer::Sgd => sgd.apply(isa, values, gradient, first),
        }
    }

    fn layer(&self, layers: [&mut Layer; 4], center: Option<&[f32]>) {
        let mut tensors = layers.map(|layer| layer.tensors_mut().map(Some));
        let mut slices = |tensor: usize| {
            Slices(tensors.each_mut().map(|layer| layer[tensor].take().expect("taken once").view_mut()))
        };
        let [weights, recurrent, mut hidden_bias, mut input_bias, mut state_bias] =
            std::array::from_fn(&mut slices);

        let first_target =
            if center.is_some() { self.shape.slot(self.shape.target()).start } else { weights.0[0].rows() };
        let (context, target) = weights.split(first_target);
        let target_bias = center.map(|center| (center, bias_of(&mut input_bias, self.shape.target_bias())));
        let recurrent_bias = center.map(|center| (center, bias_of(&mut hidden_bias, 0..self.shape.hidden)));
        let (early, late) =
            context.split(first_target.min(self.shape.slot(self.shape.context.div_ceil(2)).start));
        let centered = || {
            rayon::join(
                || self.weights(target, target_bias, TARGET_RATE),
                || self.weights(recurrent, recurrent_bias, 1.0),
            )
        };
        rayon::join(
            || self.weights(early, None, 1.0),
            || rayon::join(centered, || self.weights(late, None, 1.0)),
        );
        let rule = self.rule(1.0, 0.0);
        for Slices(bias) in [&mut hidden_bias, &mut input_bias, &mut state_bias] {
            if bias[0].rows() > 0 {
                rule(bias.each_mut().map(|matrix| matrix.row(0)));
            }
        }
    }

    /// Steps a weight matrix. With `centering`, each row multiplies the hidden units and has a bias.
    fn weights(&self, weights: Slices<'_>, centering: Option<(&[f32], Bias<'_>)>, scale: f64) {
        let (isa, rule) = (self.isa, self.rule(scale, self.settings.weight_decay));
        let (rows, block) = (weights.0[0].rows(), TASK_VALUES.div_ceil(weights.0[0].cols()));
        let Some((center, (biases, bias_gradients))) = centering.filter(|_| rows > 0) else {
            return for_blocks(rows, block, weights, |rows, Slices(mut slices)| {
                (0..rows.len()).for_each(|row| rule(slices.each_mut().map(|matrix| matrix.row(row))));
            });
        };
        for_blocks(rows, block, (weights, biases), |rows, (Slices(mut slices), biases)| {
            for (row, (bias, bias_gradient)) in biases.iter_mut().zip(&bias_gradients[rows]).enumerate() {
                let [values, gradient, first, second] = slices.each_mut().map(|matrix| matrix.row(row));
                add_scaled(isa, gradient, -bias_gradient, center);
                let before = dot(isa, values, center);
                rule([values, gradient, first, second]);
                *bias += before - dot(isa, values, center);
            }
        });
    }

    /// Scales W_n back to `max_norm`. Mean-field's bias grows it without end otherwise.
    fn cap_norm(&self, layer: &mut Layer, center: Option<&[f32]>) {
        if self.settings.max_norm == 0.0 {
            return;
        }
        let rows = self.shape.slot(self.shape.target());
        let square = |row: usize| dot(self.isa, layer.weights.row(row), layer.weights.row(row));
        let scale = (self.settings.max_norm as f32 / rows.clone().map(square).sum::<f32>().sqrt()).min(1.0);
        for (row, bias) in rows.zip(&mut layer.input_bias.row_mut(0)[self.shape.target_bias()]) {
            let values = layer.weights.row_mut(row);
            *bias += center.map_or(0.0, |center| (1.0 - scale) * dot(self.isa, values, center));
            frbm_kernels::scale(self.isa, values, scale);
        }
    }
}

/// Part of a bias, and its gradient.
type Bias<'a> = (&'a mut [f32], &'a [f32]);

fn bias_of<'a>(bias: &'a mut Slices<'_>, range: std::ops::Range<usize>) -> Bias<'a> {
    let [values, gradient, ..] = &mut bias.0;
    (&mut values.row(0)[range.clone()], &gradient.row(0)[range])
}
