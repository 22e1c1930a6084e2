//! CD with the word's probabilities in place of its sample, as the paper trains its static FRBM.
//!
//! A chain samples the hidden units h as in [CD](super::contrastive). It then draws no word, but takes the
//! mean embedding under P(w | h). So the model's side of the gradient reaches every word of the vocabulary.

use std::ops::Range;

use frbm_kernels::{
    Isa, Matrix, Packed, dot, hidden_gain, multiply, multiply_add, scale, sigmoid_of_sum, softmax, sum_rows,
};

use super::{
    Estimate, Shard, TargetGradient,
    contrastive::{Chains, score, set_queries},
    probability_rows,
    word_step::predicted_words,
};
use crate::{
    Model, Shape,
    model::{Forward, Network, PackingJob, repeat_row},
    parallel::{PerCore, blocks},
    train::{
        Settings,
        diagnostics::{Sums, measured},
    },
};

/// The model's side of the gradient of R, b_w, W_n and b_r. It does not pass through the forward pass's
/// targets, so the backward pass adds it as it is.
#[derive(Debug, Default)]
pub(in crate::train) struct ExpectedGradient {
    pub embeddings: Matrix,
    pub word_bias: Vec<f32>,
    pub target_weights: Matrix,
    pub feature_bias: Vec<f32>,
}

impl ExpectedGradient {
    fn reset(&mut self, shape: Shape) {
        self.embeddings.reshape(shape.words, shape.features);
        self.embeddings.view_mut().fill(0.0);
        self.target_weights.reshape(shape.features, shape.hidden);
        self.target_weights.view_mut().fill(0.0);
        self.word_bias.clear();
        self.word_bias.resize(shape.words, 0.0);
        self.feature_bias.clear();
        self.feature_bias.resize(shape.features, 0.0);
    }
}

pub(super) struct MeanField {
    rounds: usize,
    /// Rᵀ, for the scores, and R, for the expected embedding.
    transposed: Packed,
    embeddings: Packed,
    buffers: PerCore<Buffers>,
}

#[derive(Default)]
struct Buffers {
    chains: Chains,
    /// For each row of a chunk: P(w | h), the embedding that it expects, and that embedding's input.
    probabilities: Matrix,
    expected: Matrix,
    inputs: Matrix,
}

impl Buffers {
    /// Compares the ends of the chains of `rows` with their observed words.
    fn measure(&self, shard: &Shard<'_>, forward: &Forward, rows: Range<usize>, sums: &mut Sums) {
        let Network { isa, model, .. } = shard.network;
        let (_, word_biases) = predicted_words(model);
        for (at, row) in measured(rows) {
            let observed = shard.observed[row];
            let probabilities = self.probabilities.row(at);
            let word = forward.targets.words[observed as usize];
            sums.reconstruction_error.add(1.0 - f64::from(probabilities[word as usize]));

            let gain = hidden_gain(isa, forward.drives.row(row), self.inputs.row(at));
            let term = dot(isa, shard.network.feature_bias(), self.expected.row(at))
                + dot(isa, word_biases, probabilities);
            let data_score = score(shard.network, forward, row, observed);
            sums.free_energy_gap.add(f64::from(data_score - gain - term));
        }
    }

    /// Subtracts the model's side of the gradient, for chains that have ended.
    fn subtract_model_side(&mut self, network: Network<'_>, gradient: &mut ExpectedGradient) {
        let isa = network.isa;
        let Self { chains, probabilities, expected, .. } = self;
        set_queries(network, chains.model.view(), &mut chains.queries);
        // The products can only add, so one operand of each is negated.
        for row in 0..expected.rows() {
            scale(isa, chains.queries.row_mut(row), -1.0);
            scale(isa, expected.row_mut(row), -1.0);
        }
        multiply_add(isa, probabilities.view().t(), chains.queries.view(), gradient.embeddings.view_mut());
        sum_rows(isa, &mut gradient.word_bias, -1.0, probabilities.view());
        multiply_add(isa, expected.view().t(), chains.model.view(), gradient.target_weights.view_mut());
        sum_rows(isa, &mut gradient.feature_bias, 1.0, expected.view());
    }
}

impl MeanField {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            rounds: settings.cd_steps,
            transposed: Packed::default(),
            embeddings: Packed::default(),
            buffers: PerCore::new(settings.shards),
        }
    }

    /// From each chain's query to the input of its expected embedding.
    fn expect_word(&self, network: Network<'_>, buffers: &mut Buffers) {
        let Network { isa, shape, model, .. } = network;
        let Buffers { chains, probabilities, expected, inputs } = buffers;
        let rows = chains.queries.rows();
        probabilities.reshape(rows, shape.words);
        let (_, word_biases) = predicted_words(model);
        repeat_row(word_biases, probabilities.view_mut());
        multiply_add(isa, chains.queries.view(), &self.transposed, probabilities.view_mut());
        for row in 0..rows {
            softmax(isa, probabilities.row_mut(row));
        }
        expected.reshape(rows, shape.features);
        multiply(isa, probabilities.view(), &self.embeddings, expected.view_mut());
        inputs.reshape(rows, shape.hidden);
        network.project(shape.target(), expected.view(), inputs.view_mut());
    }
}

impl Estimate for MeanField {
    fn prepare<'a>(
        &'a mut self,
        isa: Isa,
        model: &'a Model,
        _changed: &'a mut [bool],
    ) -> Vec<PackingJob<'a>> {
        let (embeddings, _) = predicted_words(model);
        let jobs =
            self.transposed.jobs(isa, embeddings.t()).chain(self.embeddings.jobs(isa, embeddings.into()));
        jobs.map(|job| Box::new(job) as PackingJob<'a>).collect()
    }

    fn estimate(&self, shard: &Shard<'_>, forward: &mut Forward, gradient: &mut TargetGradient) -> Sums {
        let network = shard.network;
        let isa = network.isa;
        let mut buffers = self.buffers.take(Buffers::default);
        let mut model_side = gradient.expected.take().unwrap_or_default();
        model_side.reset(network.shape);

        let mut measurements = Sums::default();
        for rows in blocks(shard.observed.len(), probability_rows(network.shape.words)) {
            buffers.chains.start(shard, forward, rows.clone());
            for round in 0..self.rounds {
                buffers.chains.sample_hidden(network, round);
                self.expect_word(network, &mut buffers);
                let Buffers { chains, inputs, .. } = &mut *buffers;
                for (at, row) in rows.clone().enumerate() {
                    sigmoid_of_sum(isa, forward.drives.row(row), inputs.row(at), chains.model.row_mut(at));
                }
            }
            buffers.measure(shard, forward, rows.clone(), &mut measurements);
            let drives = forward.drives.view_mut().slice_rows(rows.clone());
            buffers.chains.contrast(isa, &shard.observed[rows], drives, gradient);
            buffers.subtract_model_side(network, &mut model_side);
        }
        gradient.expected = Some(model_side);
        measurements
    }
}
