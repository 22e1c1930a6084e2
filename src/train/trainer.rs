//! One training step, and the state that steps carry.

use frbm_kernels::{Isa, Matrix};

use super::{
    Settings,
    batch::{Batch, Order, WHOLE_TEXT_CHUNK},
    conditional::{Conditional, Job},
    cost,
    joint::{Joint, Previous},
    optimizer::{OptimizerState, Update},
    phases::{Phase, Stopwatch},
    schedule::Schedule,
    singletons::Singletons,
};
use crate::{Kind, Model, model::Layer, parallel::blocks};

/// With the parameters, all that the next step depends on.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct State {
    /// The steps taken.
    pub step: u64,
    pub schedule: Schedule,
    pub optimizer: OptimizerState,
    /// For each layer, the state of each stream, or in the original recipe of each window.
    pub carried: Vec<Matrix>,
}

enum Learner {
    Conditional(Box<Conditional>),
    Joint(Box<Joint>),
}

pub(crate) struct Trainer {
    pub(crate) model: Model,
    pub(super) settings: Settings,
    pub(super) order: Order,
    pub(super) state: State,
    pub(super) tokens: Vec<u32>,
    pub(super) singletons: Singletons,
    pub(crate) clock: Stopwatch,
    isa: Isa,
    learner: Learner,
    batch: Batch,
    gradients: Vec<Layer>,
}

impl Trainer {
    /// `counts` are how often each word is a target, with the `singletons` that stand in for unknown words.
    pub(super) fn new(
        isa: Isa,
        model: Model,
        settings: Settings,
        tokens: Vec<u32>,
        counts: &[u64],
        singletons: Singletons,
    ) -> Self {
        let shape = model.shape;
        let order = Order::new(shape, &settings, tokens.len());
        let carried = if settings.iterations.is_some() {
            order.windows + 1
        } else {
            order.streams.map_or(0, |streams| streams.count())
        };
        Self {
            model,
            state: State {
                step: 0,
                schedule: Schedule::new(settings.passes() * order.epoch_steps()),
                optimizer: OptimizerState::new(shape),
                carried: vec![Matrix::zeros(carried, shape.hidden); shape.stack],
            },
            learner: match settings.is_joint(shape.kind) {
                true => Learner::Joint(Box::default()),
                false => Learner::Conditional(Box::new(Conditional::new(shape, &settings, counts))),
            },
            settings,
            order,
            tokens,
            singletons,
            clock: Stopwatch::default(),
            isa,
            batch: Batch::default(),
            gradients: Layer::zeros(shape),
        }
    }

    /// The multiply-adds of a step, roughly.
    pub(super) fn step_work(&self) -> f64 {
        self.order.batch as f64 * cost::training_work(self.model.shape, &self.settings, self.order.batch)
    }

    pub(crate) fn step(&mut self) {
        self.add_gradient();
        let (rows, hidden_mean) = match &self.learner {
            Learner::Conditional(learner) => (learner.rows(), Some(&learner.hidden_mean[..])),
            Learner::Joint(_) => (Vec::new(), None),
        };
        let update = Update {
            isa: self.isa,
            shape: self.model.shape,
            settings: &self.settings,
            step: self.state.step + 1,
            rate: self.state.schedule.rate(&self.settings, self.state.step),
            batch: self.order.batch,
            rows: &rows,
            hidden_mean: hidden_mean.filter(|_| self.model.shape.kind != Kind::Lbl),
        };
        self.clock.time(Phase::Update, || {
            self.state.optimizer.apply(&update, &mut self.model.parameters, &mut self.gradients)
        });
        self.state.step += 1;
    }

    fn add_gradient(&mut self) {
        let State { step, optimizer, carried, .. } = &mut self.state;
        let (model, whole_text) = (&self.model, self.settings.iterations.is_some());
        // Backwards, so that a chunk's new states overwrite only those that have been used.
        for chunk in blocks(if whole_text { self.order.windows } else { 1 }, WHOLE_TEXT_CHUNK).rev() {
            self.clock.time(Phase::Prepare, || match whole_text {
                true => self.batch.fill_in_order(model, &self.tokens, chunk.clone()),
                false => self.order.fill(&mut self.batch, model, &self.tokens, &self.singletons, *step),
            });
            let (isa, settings, batch, streams) = (self.isa, &self.settings, &self.batch, self.order.streams);
            let job = Job { isa, model, settings, batch, streams, step: *step, rows: &optimizer.rows };
            match &mut self.learner {
                Learner::Conditional(learner) => {
                    learner.gradient(&job, carried[0].view_mut(), &mut self.gradients[0], &mut self.clock)
                }
                Learner::Joint(learner) => {
                    let previous = if whole_text {
                        Previous::LastEpoch(carried, chunk.start)
                    } else {
                        Previous::Streams(carried)
                    };
                    learner.gradient(&job, previous, &mut self.gradients, &mut self.clock);
                }
            }
        }
    }

    /// The next step's gradient, laid out like the parameters.
    #[cfg(test)]
    pub(super) fn gradient(&mut self) -> crate::model::Parameters {
        self.add_gradient();
        let mut gradient = crate::model::Parameters::zeros(self.model.shape);
        std::mem::swap(&mut gradient.layers, &mut self.gradients);
        let Learner::Conditional(learner) = &self.learner else { return gradient };
        for source in learner.rows().into_iter().filter(|_| self.model.shape.kind != Kind::CharRbm) {
            for (at, &word) in source.words.iter().enumerate() {
                frbm_kernels::add_scaled(
                    self.isa,
                    gradient.embeddings.row_mut(word as usize),
                    1.0,
                    source.embeddings.row(at),
                );
                gradient
                    .word_bias
                    .row_mut(0)
                    .get_mut(word as usize)
                    .into_iter()
                    .for_each(|bias| *bias += source.biases[at]);
            }
        }
        gradient
    }
}
