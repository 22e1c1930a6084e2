//! One shard, from its words to its gradients, on one core.
//!
//! 1. Draw the candidates, and project them and the observed words as the forward pass's targets.
//! 2. Run the forward pass, and keep each stream's last state for the next step.
//! 3. Let the estimator replace each drive by its gradient.
//! 4. Run the backward pass.
//!
//! The character RBM's CD replaces the last two.

use frbm_kernels::{MatMut, Matrix, add_scaled};

use super::backward::{Backward, Pass};
use crate::{
    model::{Dropouts, Forward, Mode, Network},
    random::Key,
    train::{
        diagnostics::Sums,
        estimator::{Estimate, Learner, Shard, TargetGradient, WholeLayerCd},
        gradient::{DenseSum, WordGradient},
        order::Examples,
    },
};

/// The tokens from which the hidden units' mean is estimated.
const MEAN_ROWS: usize = 32;

/// What a shard writes, besides its core's [`DenseSum`].
pub(super) struct Outputs<'a> {
    /// For each layer, the states of the shard's streams: before the step, and then after it.
    pub states: Vec<MatMut<'a>>,
    pub words: &'a mut WordGradient,
    pub measured: &'a mut Sums,
    /// Where the mean hidden probabilities go. Only one shard of a step measures them.
    pub hidden_mean: Option<&'a mut [f32]>,
}

/// A core's buffers, which stay in its cache from one shard to the next.
pub(super) struct Workspace {
    pub examples: Examples,
    forward: Forward,
    backward: Backward,
    targets: TargetGradient,
    candidates: Vec<u32>,
    /// Each row's observed word, as a row of the forward pass's targets.
    observed: Vec<u32>,
    /// Hidden probabilities: of the layer below in a stack, or of one row while the mean is measured.
    hidden: Matrix,
}

impl Workspace {
    pub(super) fn new(network: Network<'_>) -> Self {
        Self {
            examples: Examples::default(),
            forward: Forward::new(network.shape),
            backward: Backward::new(network.shape, network.precision()),
            targets: TargetGradient::default(),
            candidates: Vec::new(),
            observed: Vec::new(),
            hidden: Matrix::default(),
        }
    }

    /// Finds the gradient of `examples`. `key` is the shard's own.
    pub(super) fn run(
        &mut self,
        network: Network<'_>,
        learner: &Learner,
        dropouts: Dropouts,
        key: Key,
        dense: &mut DenseSum,
        mut outputs: Outputs<'_>,
    ) {
        outputs.words.words.clear();
        *outputs.measured = Sums::default();
        if self.examples.targets.is_empty() {
            return;
        }
        let mode = Mode::Training(dropouts);

        self.candidates.clear();
        if let Learner::NextToken(estimator) = learner {
            estimator.draw_candidates(key, &mut self.candidates);
        }
        let Self { examples, forward, observed, .. } = self;
        forward.targets.clear();
        // The candidates take the first rows. The second call overwrites their places with the observed
        // words'.
        forward.targets.add(network, mode, &self.candidates, observed);
        forward.targets.add(network, mode, &examples.targets, observed);
        forward.run(network, mode, &examples.windows, outputs.states[0].view());
        if let Some(mean) = outputs.hidden_mean {
            self.measure_mean(network, mean);
        }

        match learner {
            Learner::NextToken(estimator) => {
                self.carry_states(network, 0, &mut outputs.states[0]);
                *outputs.measured = self.estimate(network, &**estimator, mode, key);
                let pass =
                    Pass { network, windows: &self.examples.windows, observed: &self.observed, dropouts };
                self.backward.run(&pass, &mut self.forward, &mut self.targets, dense, outputs.words);
            }
            Learner::WholeLayer(cd) => {
                *outputs.measured = self.train_each_layer(network, cd, mode, key, dense, &mut outputs.states);
            }
        }
    }

    fn estimate(&mut self, network: Network<'_>, estimator: &dyn Estimate, mode: Mode, key: Key) -> Sums {
        self.targets.reset(self.forward.targets.words.len(), network.shape.hidden);
        let shard = Shard { network, mode, key, candidates: self.candidates.len(), observed: &self.observed };
        estimator.estimate(&shard, &mut self.forward, &mut self.targets)
    }

    /// Each RBM of a stack learns alone, from the hidden probabilities of the one below.
    fn train_each_layer(
        &mut self,
        network: Network<'_>,
        cd: &WholeLayerCd,
        mode: Mode,
        key: Key,
        dense: &mut DenseSum,
        states: &mut [MatMut<'_>],
    ) -> Sums {
        let mut measured = Sums::default();
        for (layer, states) in states.iter_mut().enumerate() {
            if layer > 0 {
                let windows = &self.examples.windows;
                self.forward.run_above(network, mode, layer, windows, states.view(), self.hidden.view());
            }
            self.carry_states(network, layer, states);
            let Self { examples, forward, hidden, observed, .. } = self;
            let shard = Shard { network, mode, key, candidates: 0, observed };
            cd.add_gradient(&shard, layer, examples, forward, hidden, dense, &mut measured);
        }
        measured
    }

    /// Keeps each stream's last hidden probabilities for the next step.
    fn carry_states(&self, network: Network<'_>, layer: usize, states: &mut MatMut<'_>) {
        let first = self.observed.len() - states.rows();
        for (stream, row) in (first..self.observed.len()).enumerate() {
            self.forward.hidden(network.isa, layer, row, self.observed[row], states.row(stream));
        }
    }

    /// Sets `mean` to the mean hidden probabilities of a few rows, spread evenly from the first to the last.
    fn measure_mean(&mut self, network: Network<'_>, mean: &mut [f32]) {
        let rows = self.observed.len();
        let samples = rows.min(MEAN_ROWS);
        self.hidden.reshape(1, mean.len());
        mean.fill(0.0);
        let gaps = (samples - 1).max(1);
        for sample in 0..samples {
            let row = sample * (rows - 1) / gaps;
            self.forward.hidden(network.isa, 0, row, self.observed[row], self.hidden.row_mut(0));
            add_scaled(network.isa, mean, 1.0 / samples as f32, self.hidden.row(0));
        }
    }
}
