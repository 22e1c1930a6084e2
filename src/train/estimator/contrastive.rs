//! Contrastive divergence, CD-k. Each row runs a Gibbs chain from its observed word:
//!
//! 1. Sample the hidden units, given the context and the chain's word.
//! 2. Draw a new word, given those hidden units. That is the [`WordStep`].
//! 3. After k rounds, the gradient is the hidden probabilities under the observed word (the *data*) less
//!    those under the chain's last word (the *model*).
//!
//! A block of rows runs all its rounds at once, so its hidden units never leave the cache.

use std::ops::Range;

use frbm_kernels::{Isa, MatMut, MatRef, Matrix, add_rows, bernoulli, hidden_gain, scatter_add};

use super::{BLOCK_ROWS, Estimate, Shard, TargetGradient, word_step::WordStep};
use crate::{
    Model,
    model::{Forward, Network, PackingJob, repeat_row},
    parallel::{PerCore, blocks},
    random::{Purpose, Stream},
    train::{
        Settings,
        diagnostics::{Sums, measured},
    },
};

/// The Gibbs chains of a block of rows.
#[derive(Default)]
pub(in crate::train) struct Chains {
    /// Each row has its own stream, so its chain does not depend on the block that it falls in.
    pub rngs: Vec<Stream>,
    /// The hidden probabilities given the observed word.
    data: Matrix,
    /// The hidden probabilities given the chain's present word.
    pub model: Matrix,
    /// The sampled hidden units h.
    sample: Matrix,
    /// W_n·h + b_r, whose dot product with a word's embedding scores that word.
    pub queries: Matrix,
}

impl Chains {
    /// Starts the chains at the observed words.
    pub(super) fn start(&mut self, shard: &Shard<'_>, forward: &Forward, rows: Range<usize>) {
        let key = shard.key.purpose(Purpose::Chain);
        self.rngs.clear();
        self.rngs.extend(rows.clone().map(|row| key.stream(row)));
        for matrix in [&mut self.data, &mut self.model, &mut self.sample] {
            matrix.reshape_for_overwrite(rows.len(), shard.network.shape.hidden);
        }
        for (at, row) in rows.enumerate() {
            forward.hidden(shard.network.isa, 0, row, shard.observed[row], self.data.row_mut(at));
        }
    }

    /// Samples the hidden units, and sets the queries from them. `round` counts the Gibbs steps.
    pub(super) fn sample_hidden(&mut self, network: Network<'_>, round: usize) {
        let probabilities = if round == 0 { &self.data } else { &self.model };
        for (row, rng) in self.rngs.iter_mut().enumerate() {
            bernoulli(network.isa, probabilities.row(row), rng, self.sample.row_mut(row));
        }
        set_queries(network, self.sample.view(), &mut self.queries);
    }

    /// Sets each drive to its gradient, data − model, and adds the observed words' gradients.
    pub(super) fn contrast(
        &self,
        isa: Isa,
        observed: &[u32],
        mut drives: MatMut<'_>,
        gradient: &mut TargetGradient,
    ) {
        drives.copy_from(self.data.view());
        add_rows(isa, drives, -1.0, self.model.view());
        add_word_gradients(isa, observed, 1.0, self.data.view(), gradient);
    }
}

/// W_n·h + b_r for each row h.
pub(super) fn set_queries(network: Network<'_>, hidden: MatRef<'_>, queries: &mut Matrix) {
    queries.reshape_for_overwrite(hidden.rows(), network.shape.features);
    repeat_row(network.feature_bias(), queries.view_mut());
    let weights = network.slot(network.shape.target()).expect("a factored RBM");
    weights.backward.multiply_add(network.isa, hidden, queries.view_mut());
}

/// The negative free energy of one of the forward pass's targets after a row's context, up to a constant of
/// that context.
pub(super) fn score(network: Network<'_>, forward: &Forward, row: usize, target: u32) -> f32 {
    let input = forward.targets.inputs.row(target as usize);
    let term = network.word_term(forward.targets.words[target as usize]);
    hidden_gain(network.isa, forward.drives.row(row), input) + term
}

/// Adds one side of the contrast to the gradients of each row's target: `sign` times the row's hidden
/// probabilities to that of g_w, and `sign` to that of a_w.
fn add_word_gradients(
    isa: Isa,
    targets: &[u32],
    sign: f32,
    hidden: MatRef<'_>,
    gradient: &mut TargetGradient,
) {
    scatter_add(isa, gradient.inputs.view_mut(), targets, sign, hidden);
    for &target in targets {
        gradient.terms[target as usize] += sign;
    }
}

pub(super) struct Contrastive<W: WordStep> {
    rounds: usize,
    word_step: W,
    buffers: PerCore<Buffers<W::Buffers>>,
}

#[derive(Default)]
struct Buffers<B> {
    chains: Chains,
    /// Each chain's word, and its row of the forward pass's targets.
    words: Vec<u32>,
    targets: Vec<u32>,
    word_step: B,
}

impl<W: WordStep> Contrastive<W> {
    pub(super) fn new(settings: &Settings, word_step: W) -> Self {
        Self { rounds: settings.cd_steps, word_step, buffers: PerCore::new(settings.shards) }
    }
}

impl<W: WordStep> Estimate for Contrastive<W> {
    fn prepare<'a>(&'a mut self, isa: Isa, model: &'a Model, changed: &'a mut [bool]) -> Vec<PackingJob<'a>> {
        self.word_step.prepare(isa, model, changed)
    }

    fn estimate(&self, shard: &Shard<'_>, forward: &mut Forward, gradient: &mut TargetGradient) -> Sums {
        let network = shard.network;
        let isa = network.isa;
        let mut buffers = self.buffers.take(Buffers::default);
        let Buffers { chains, words, targets, word_step } = &mut *buffers;
        self.word_step.start_shard(isa, network.model, shard.key, word_step);

        let mut sums = Sums::default();
        for rows in blocks(shard.observed.len(), BLOCK_ROWS) {
            let observed = &shard.observed[rows.clone()];
            words.clear();
            words.extend(observed.iter().map(|&target| forward.targets.words[target as usize]));
            chains.start(shard, forward, rows.clone());
            for round in 0..self.rounds {
                chains.sample_hidden(network, round);
                self.word_step.step(isa, network.model, round, chains, words, word_step);
                forward.targets.add(network, shard.mode, words, targets);
                for (at, row) in rows.clone().enumerate() {
                    forward.hidden(isa, 0, row, targets[at], chains.model.row_mut(at));
                }
            }
            for (at, row) in measured(rows.clone()) {
                let data_score = score(network, forward, row, observed[at]);
                let model_score = score(network, forward, row, targets[at]);
                let gap = data_score - model_score;
                sums.free_energy_gap.add(gap.into());
                sums.reconstruction_error.add(f64::from(targets[at] != observed[at]));
            }
            // The chains may have reached words that were no targets before.
            gradient.grow(forward.targets.words.len(), network.shape.hidden);
            chains.contrast(isa, observed, forward.drives.view_mut().slice_rows(rows), gradient);
            add_word_gradients(isa, targets, -1.0, chains.model.view(), gradient);
        }
        sums
    }
}
