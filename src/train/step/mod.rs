//! One training step, in three [phases](super::phase) with a barrier after each.
//!
//! 1. **Prepare.** Pack the weights, and now and then refresh the optimiser's preconditioners.
//! 2. **Shards.** Each [`shard`] of a few hundred tokens goes from its words to its gradients on one core:
//!    its [`order`](super::order) names its windows, then come the model's forward pass, the estimator and
//!    the [`backward`] pass.
//! 3. **Update.** Tiles of the dense tensors and ranges of words each sum their [`gradient`](super::gradient)
//!    and apply it.

mod backward;
mod bookmark;
mod dropouts;
mod shard;
mod traffic;

use frbm_kernels::{Isa, MatMut, Matrix};
use shard::{Outputs, Workspace};
pub(crate) use traffic::{Flow, Pattern};

use super::{
    Settings,
    diagnostics::Tally,
    estimator::{self, Learner},
    gradient::{DenseSum, Gradient},
    order::{Order, Tokens},
    phase::{Phase, PhaseRunner, Task},
    update::{OptimizerState, Schedule, Update, Updater},
};
use crate::{
    Model,
    model::PackedWeights,
    parallel::PerCore,
    random::{Key, Purpose},
};

/// With the parameters, all that the next step depends on.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct State {
    /// The steps taken.
    pub step: u64,
    pub schedule: Schedule,
    pub optimizer: OptimizerState,
    /// For each layer, the state of each stream.
    pub carried: Vec<Matrix>,
    /// The diagnostics of the round so far, which no step depends on.
    pub tally: Tally,
}

/// A model in training, with its text and all the buffers that a step needs.
pub(crate) struct Trainer {
    pub(crate) model: Model,
    pub(super) settings: Settings,
    pub(super) order: Order,
    pub(super) state: State,
    pub(super) tokens: Tokens,
    pub(crate) phases: PhaseRunner,
    pub(super) gradient: Gradient,
    isa: Isa,
    learner: Learner,
    packed: PackedWeights,
    workspaces: PerCore<Workspace>,
    updater: Updater,
    /// Whether the last step changed each word's row of R.
    changed_words: Vec<bool>,
}

impl Trainer {
    /// Keeps the model and the training text's ids, and frees everything else.
    pub(super) fn into_model_and_text(self) -> (Model, Vec<u32>) {
        (self.model, self.tokens.ids)
    }

    /// `counts` are how often each word is a target, with the singletons that stand in for unknown words.
    pub(super) fn new(isa: Isa, model: Model, settings: Settings, tokens: Tokens, counts: &[u64]) -> Self {
        let shape = model.shape;
        let order = Order::new(shape, &settings, tokens.ids.len());
        let learner = Learner::new(shape, &settings, counts);
        let is_centered = matches!(learner, Learner::NextToken(_));
        Self {
            state: State {
                step: 0,
                schedule: Schedule::new(settings.planned_steps(order.epoch_steps())),
                optimizer: OptimizerState::new(shape, settings.optimizer),
                carried: vec![Matrix::zeros(order.streams(), shape.hidden); shape.stack],
                tally: Tally::default(),
            },
            phases: PhaseRunner::new(order.shards),
            gradient: Gradient::new(shape, &order, is_centered),
            packed: PackedWeights::empty(isa, shape, estimator::precision(shape, &settings)),
            workspaces: PerCore::new(order.shards),
            updater: Updater::default(),
            changed_words: vec![true; shape.words + 1],
            model,
            settings,
            order,
            tokens,
            isa,
            learner,
        }
    }

    /// Takes a step. Returns false, with the parameters as they were, if the gradient is not finite.
    #[must_use]
    pub(crate) fn step(&mut self) -> bool {
        self.find_gradient();
        if !self.gradient.is_finite() {
            return false;
        }
        self.update();
        self.state.tally.add_step(&self.gradient.measured, self.gradient.hidden_mean.as_deref());
        if self.settings.takes_whole_text() {
            pass_states_on(&mut self.state.carried);
        }
        self.state.step += 1;
        true
    }

    /// The first two phases.
    pub(super) fn find_gradient(&mut self) {
        self.prepare();
        self.run_shards();
    }

    fn prepare(&mut self) {
        let mut phase = Phase::default();
        self.state.optimizer.refresh_preconditioners(self.isa, self.state.step, &mut phase);
        phase.extend(Task::Pack, self.packed.training_jobs(&self.model));
        if let Learner::NextToken(estimator) = &mut self.learner {
            phase.extend(Task::Pack, estimator.prepare(self.isa, &self.model, &mut self.changed_words));
        }
        self.phases.run(phase);
    }

    fn run_shards(&mut self) {
        let Self { ref model, ref settings, ref order, ref tokens, ref learner, ref workspaces, .. } = *self;
        let network = self.packed.with(model);
        let step = self.state.step;
        let step_key = Key::new(settings.seed).purpose(Purpose::Step).child(step);
        let progress = self.state.schedule.progress(step);

        self.gradient.clear();
        let format = self.gradient.format;
        let sums = &self.gradient.sums;
        let mut hidden_mean = self.gradient.hidden_mean.as_deref_mut();
        let mut states: Vec<MatMut<'_>> = self.state.carried.iter_mut().map(Matrix::view_mut).collect();
        let mut phase = Phase::default();
        // The last shard is listed first, and so measures the hidden units' mean. Only it is sure to have
        // some tokens.
        let of_shards = self.gradient.words.iter_mut().zip(&mut self.gradient.measured);
        for (shard, (words, measured)) in of_shards.enumerate().rev() {
            // Cut this shard's streams off the end of each layer's states.
            let first_stream = order.share(order.streams(), shard).start;
            let (earlier, own) = states.into_iter().map(|rest| rest.split_rows(first_stream)).unzip();
            states = earlier;
            let outputs = Outputs { states: own, words, measured, hidden_mean: hidden_mean.take() };
            phase.add(Task::Shard, move || {
                let mut workspace = workspaces.take(|| Workspace::new(network));
                let mut dense = sums.take(|| DenseSum::new(network.isa, network.shape, format));
                order.fill(&mut workspace.examples, model, tokens, step, shard);
                let key = step_key.child(shard as u64);
                let dropouts = dropouts::of_shard(settings, progress, key);
                workspace.run(network, learner, dropouts, key, &mut dense, outputs);
            });
        }
        self.phases.run(phase);
    }

    fn update(&mut self) {
        let update = Update {
            isa: self.isa,
            shape: self.model.shape,
            settings: &self.settings,
            step: self.state.step + 1,
            rate: self.state.schedule.rate(&self.settings, self.state.step),
            gradient: &self.gradient.totals(),
        };
        let parameters = &mut self.model.parameters;
        let optimizer = &mut self.state.optimizer;
        self.updater.apply(&update, optimizer, parameters, &mut self.changed_words, &mut self.phases);
    }
}

/// After a step over the whole text, hands each window's state to the next window. The first has none.
fn pass_states_on(layers: &mut [Matrix]) {
    for states in layers {
        for row in (1..states.rows()).rev() {
            let (earlier, mut later) = states.view_mut().split_rows(row);
            later.row(0).copy_from_slice(earlier.view().row(row - 1));
        }
        states.row_mut(0).fill(0.0);
    }
}
