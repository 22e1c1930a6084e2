//! The character RBM's own CD, which reconstructs its whole visible layer: the window and the previous state.
//!
//! 1. Sample the hidden units from their probabilities given the data.
//! 2. Go down to the visible units' probabilities, which are the *reconstruction*, and up again from those.
//! 3. After k rounds, a weight's gradient is the product of its two units under the data, less that under the
//!    reconstruction. Those products are the *statistics*.
//!
//! Each RBM of a stack takes the hidden probabilities below it in place of the window.

use frbm_kernels::{
    Isa, MatRef, Matrix, add_scaled, bernoulli, dot, math, multiply, multiply_add, scale, scatter_add,
    sum_rows,
};

use super::Shard;
use crate::{
    model::{Dense, Forward, Layer, Network, copy_matrix, repeat_row},
    parallel::PerCore,
    random::{Purpose, Stream},
    train::{
        Settings,
        diagnostics::{Sums, is_measured},
        gradient::DenseSum,
        order::Examples,
    },
};

pub(in crate::train) struct WholeLayerCd {
    rounds: usize,
    /// Whether the statistics take the hidden probabilities, and not their samples.
    rao_blackwell: bool,
    buffers: PerCore<Buffers>,
}

#[derive(Default)]
struct Buffers {
    /// The hidden probabilities given the data.
    observed: Matrix,
    /// The hidden units in the data's statistics, and in the model's.
    data: Matrix,
    model: Matrix,
    sample: Matrix,
    /// The reconstruction of the window, and of the previous state.
    inputs: Matrix,
    state: Matrix,
    /// For each measured row, Σ_j softplus(field_j) under the reconstruction. A unit's *field* is its total
    /// input.
    hidden_scores: Vec<f32>,
    /// One row's hidden fields.
    fields: Vec<f32>,
    of_weights: Matrix,
    of_bias: Vec<f32>,
}

impl WholeLayerCd {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            rounds: settings.cd_steps,
            rao_blackwell: settings.rao_blackwell,
            buffers: PerCore::new(settings.shards),
        }
    }

    /// Adds one layer's gradient. `hidden` holds the hidden probabilities of the layer below, if there is
    /// one, and is left with this layer's. The first layer adds to `measured`.
    #[expect(clippy::too_many_arguments, reason = "each is another part of the shard's workspace")]
    pub(in crate::train) fn add_gradient(
        &self,
        shard: &Shard<'_>,
        layer: usize,
        examples: &Examples,
        forward: &Forward,
        hidden: &mut Matrix,
        dense: &mut DenseSum,
        measured: &mut Sums,
    ) {
        let network = shard.network;
        let mut buffers = self.buffers.take(Buffers::default);
        buffers.observed.reshape(shard.observed.len(), network.shape.hidden);
        for (row, &target) in shard.observed.iter().enumerate() {
            forward.hidden(network.isa, layer, row, target, buffers.observed.row_mut(row));
        }
        let mut rng = shard.key.purpose(Purpose::Chain).stream(layer);
        self.reconstruct(network, layer, &mut rng, &mut buffers);
        if layer == 0 {
            buffers.measure(shard, examples, forward, measured);
        }
        buffers.add_input_statistics(network, layer, examples, hidden.view(), dense);
        buffers.add_state_statistics(network.isa, layer, forward.dropped_states(), dense);
        std::mem::swap(hidden, &mut buffers.observed);
    }

    /// Runs the chains, and leaves the model's hidden units negated, since their term is subtracted.
    fn reconstruct(&self, network: Network<'_>, index: usize, rng: &mut Stream, buffers: &mut Buffers) {
        let isa = network.isa;
        let layer: &Layer = &network.model.parameters.layers[index];
        let Buffers { observed, data, model, sample, inputs, state, hidden_scores, fields, .. } = buffers;
        let rows = observed.rows();
        let recurrent = network.recurrent(index);
        for round in 0..self.rounds {
            draw(isa, if round == 0 { observed } else { model }, rng, sample);
            if round == 0 {
                let data_units = if self.rao_blackwell { observed.view() } else { sample.view() };
                copy_matrix(data_units, data);
            }

            // Down.
            start_at(&layer.input_bias, rows, inputs);
            multiply_add(isa, sample.view(), layer.weights.view().t(), inputs.view_mut());
            sigmoid(isa, inputs);
            start_at(layer.get(Dense::StateBias), rows, state);
            recurrent.backward.multiply_add(isa, sample.view(), state.view_mut());
            sigmoid(isa, state);

            // Up.
            start_at(layer.get(Dense::HiddenBias), rows, model);
            multiply_add(isa, inputs.view(), layer.weights.view(), model.view_mut());
            recurrent.forward.multiply_add(isa, state.view(), model.view_mut());
            hidden_scores.clear();
            for row in (0..rows).filter(|&row| is_measured(row)) {
                model.row(row).clone_into(fields);
                hidden_scores.push(softplus_sum(isa, fields));
            }
            sigmoid(isa, model);
        }
        if !self.rao_blackwell {
            draw(isa, model, rng, sample);
            std::mem::swap(model, sample);
        }
        for row in 0..rows {
            scale(isa, model.row_mut(row), -1.0);
        }
    }
}

impl Buffers {
    /// Compares the first layer's reconstruction with its data. A free energy is −b·v − Σ_j
    /// softplus(field_j).
    fn measure(&mut self, shard: &Shard<'_>, examples: &Examples, forward: &Forward, sums: &mut Sums) {
        let Network { isa, shape, model, .. } = shard.network;
        let input_bias = model.layer().input_bias.row(0);
        let state_bias = model.layer().get(Dense::StateBias).row(0);
        let rows = (0..shard.observed.len()).filter(|&row| is_measured(row));
        for (row, hidden_score) in rows.zip(&self.hidden_scores) {
            let inputs = self.inputs.row(row);
            let model_score =
                hidden_score + dot(isa, input_bias, inputs) + dot(isa, state_bias, self.state.row(row));

            forward.drives.row(row).clone_into(&mut self.fields);
            add_scaled(isa, &mut self.fields, 1.0, forward.targets.inputs.row(shard.observed[row] as usize));
            let mut data_score =
                softplus_sum(isa, &mut self.fields) + dot(isa, state_bias, forward.states.row(row));
            let mut squared_error = dot(isa, inputs, inputs);
            for (slot, symbols) in examples.slots().enumerate() {
                let unit = shape.slot(slot).start + symbols[row] as usize;
                data_score += input_bias[unit];
                // This unit's error is (1 − p)², and p² has been counted.
                squared_error += 1.0 - 2.0 * inputs[unit];
            }
            sums.free_energy_gap.add(f64::from(data_score - model_score));
            sums.reconstruction_error.add(f64::from(squared_error) / inputs.len() as f64);
        }
    }

    /// Adds the gradients of W, of the input bias and of b_h. `below` is the input of a layer above the
    /// first.
    fn add_input_statistics(
        &mut self,
        network: Network<'_>,
        layer: usize,
        examples: &Examples,
        below: MatRef<'_>,
        dense: &mut DenseSum,
    ) {
        let isa = network.isa;
        self.of_weights.reshape(self.inputs.cols(), self.data.cols());
        multiply(isa, self.inputs.view().t(), self.model.view(), self.of_weights.view_mut());
        set_sum(isa, &mut self.of_bias, -1.0, self.inputs.view());
        if layer > 0 {
            multiply_add(isa, below.t(), self.data.view(), self.of_weights.view_mut());
            sum_rows(isa, &mut self.of_bias, 1.0, below);
        } else {
            for (slot, symbols) in examples.slots().enumerate() {
                let units = network.shape.slot(slot);
                for &symbol in symbols {
                    self.of_bias[units.start + symbol as usize] += 1.0;
                }
                let of_slot = self.of_weights.view_mut().slice_rows(units);
                scatter_add(isa, of_slot, symbols, 1.0, self.data.view());
            }
        }
        dense.add(layer, Dense::Weights, 0, self.of_weights.view());
        dense.add_bias(layer, Dense::InputBias, &self.of_bias);

        set_sum(isa, &mut self.of_bias, 1.0, self.data.view());
        sum_rows(isa, &mut self.of_bias, 1.0, self.model.view());
        dense.add_bias(layer, Dense::HiddenBias, &self.of_bias);
    }

    /// Adds the gradients of A and of the state's bias.
    fn add_state_statistics(&mut self, isa: Isa, layer: usize, previous: MatRef<'_>, dense: &mut DenseSum) {
        self.of_weights.reshape(previous.cols(), previous.cols());
        multiply(isa, self.data.view().t(), previous, self.of_weights.view_mut());
        multiply_add(isa, self.model.view().t(), self.state.view(), self.of_weights.view_mut());
        dense.add(layer, Dense::Recurrent, 0, self.of_weights.view());

        set_sum(isa, &mut self.of_bias, 1.0, previous);
        sum_rows(isa, &mut self.of_bias, -1.0, self.state.view());
        dense.add_bias(layer, Dense::StateBias, &self.of_bias);
    }
}

/// Σ_j softplus(field_j). It overwrites `fields`.
fn softplus_sum(isa: Isa, fields: &mut [f32]) -> f32 {
    math::softplus(isa, fields);
    fields.iter().sum()
}

/// `out = scale · Σ rows`.
fn set_sum(isa: Isa, out: &mut Vec<f32>, scale: f32, rows: MatRef<'_>) {
    out.clear();
    out.resize(rows.cols(), 0.0);
    sum_rows(isa, out, scale, rows);
}

/// Sets `out` to `rows` copies of `bias`.
fn start_at(bias: &Matrix, rows: usize, out: &mut Matrix) {
    out.reshape(rows, bias.cols());
    repeat_row(bias.row(0), out.view_mut());
}

fn sigmoid(isa: Isa, units: &mut Matrix) {
    for row in 0..units.rows() {
        math::sigmoid(isa, units.row_mut(row));
    }
}

/// Samples binary units from their probabilities.
fn draw(isa: Isa, probabilities: &Matrix, rng: &mut Stream, out: &mut Matrix) {
    out.reshape(probabilities.rows(), probabilities.cols());
    for row in 0..out.rows() {
        bernoulli(isa, probabilities.row(row), rng, out.row_mut(row));
    }
}
