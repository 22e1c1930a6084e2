//! The character RBM's own CD, which reconstructs its whole visible layer: the window and the previous
//! state. Each RBM of a stack takes the hidden probabilities below it in place of the window.

use frbm_kernels::{
    Isa, MatRef, Matrix, bernoulli, math, multiply, multiply_add, scale, scatter_add, sum_rows,
};

use super::Shard;
use crate::{
    model::{Dense, Forward, Layer, Network},
    parallel::PerCore,
    random::{Purpose, Stream},
    train::{Settings, gradient::DenseSum, order::Examples},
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
    /// The reconstruction.
    inputs: Matrix,
    state: Matrix,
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
    /// one, and is left with this layer's.
    pub(in crate::train) fn add_gradient(
        &self,
        shard: &Shard<'_>,
        layer: usize,
        examples: &Examples,
        forward: &Forward,
        hidden: &mut Matrix,
        dense: &mut DenseSum,
    ) {
        let network = shard.network;
        let mut buffers = self.buffers.take(Buffers::default);
        buffers.observed.reshape(shard.observed.len(), network.shape.hidden);
        for (row, &target) in shard.observed.iter().enumerate() {
            forward.hidden(network.isa, layer, row, target, buffers.observed.row_mut(row));
        }
        self.reconstruct(network, layer, &mut shard.key.purpose(Purpose::Chain).stream(layer), &mut buffers);
        buffers.add_input_statistics(network, layer, examples, hidden.view(), dense);
        buffers.add_state_statistics(network.isa, layer, forward.dropped_states(), dense);
        std::mem::swap(hidden, &mut buffers.observed);
    }

    /// Runs the chains, and leaves the model's hidden units negated, since their term is subtracted.
    fn reconstruct(&self, network: Network<'_>, index: usize, rng: &mut Stream, buffers: &mut Buffers) {
        let isa = network.isa;
        let layer: &Layer = &network.model.parameters.layers[index];
        let Buffers { observed, data, model, sample, inputs, state, .. } = buffers;
        let rows = observed.rows();
        let recurrent = network.recurrent(index);
        for round in 0..self.rounds {
            draw(isa, if round == 0 { observed } else { model }, rng, sample);
            if round == 0 {
                data.reshape(rows, observed.cols());
                data.view_mut().copy_from(if self.rao_blackwell { observed.view() } else { sample.view() });
            }

            start_at(&layer.input_bias, rows, inputs);
            multiply_add(isa, sample.view(), layer.weights.view().t(), inputs.view_mut());
            sigmoid(isa, inputs);
            start_at(layer.get(Dense::StateBias), rows, state);
            recurrent.backward.multiply_add(isa, sample.view(), state.view_mut());
            sigmoid(isa, state);

            start_at(layer.get(Dense::HiddenBias), rows, model);
            multiply_add(isa, inputs.view(), layer.weights.view(), model.view_mut());
            recurrent.forward.multiply_add(isa, state.view(), model.view_mut());
            sigmoid(isa, model);
        }
        if !self.rao_blackwell {
            draw(isa, model, rng, sample);
            std::mem::swap(model, sample);
        }
        (0..rows).for_each(|row| scale(isa, model.row_mut(row), -1.0));
    }
}

impl Buffers {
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
            for (slot, symbols) in examples.windows.slots.iter().chain([&examples.targets]).enumerate() {
                let units = network.shape.slot(slot);
                symbols.iter().for_each(|&symbol| self.of_bias[units.start + symbol as usize] += 1.0);
                scatter_add(
                    isa,
                    self.of_weights.view_mut().slice_rows(units),
                    symbols,
                    1.0,
                    self.data.view(),
                );
            }
        }
        dense.add(layer, Dense::Weights, 0, self.of_weights.view());
        dense.add_bias(layer, Dense::InputBias, &self.of_bias);

        set_sum(isa, &mut self.of_bias, 1.0, self.data.view());
        sum_rows(isa, &mut self.of_bias, 1.0, self.model.view());
        dense.add_bias(layer, Dense::HiddenBias, &self.of_bias);
    }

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

/// `out = scale · Σ rows`.
fn set_sum(isa: Isa, out: &mut Vec<f32>, scale: f32, rows: MatRef<'_>) {
    out.clear();
    out.resize(rows.cols(), 0.0);
    sum_rows(isa, out, scale, rows);
}

fn start_at(bias: &Matrix, rows: usize, out: &mut Matrix) {
    out.reshape(rows, bias.cols());
    (0..rows).for_each(|row| out.row_mut(row).copy_from_slice(bias.row(0)));
}

fn sigmoid(isa: Isa, units: &mut Matrix) {
    (0..units.rows()).for_each(|row| math::sigmoid(isa, units.row_mut(row)));
}

fn draw(isa: Isa, probabilities: &Matrix, rng: &mut Stream, out: &mut Matrix) {
    out.reshape(probabilities.rows(), probabilities.cols());
    (0..out.rows()).for_each(|row| bernoulli(isa, probabilities.row(row), rng, out.row_mut(row)));
}
