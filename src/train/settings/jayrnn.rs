//! The original recipe of the JayRnn character RBM: the options that `--preset jayrnn` stands for, and all
//! that `--iterations` changes about a run.
//!
//! Each step takes the whole text, with every window as a stream of its own. No state runs along the text
//! within a step. Instead, each window's hidden probabilities become the next window's previous state in
//! the following step.

use super::{Optimizer, Options, Settings};
use crate::{Alphabet, Kind};

/// `has_init` leaves out what a model to start from decides.
pub(super) fn options(has_init: bool) -> Options {
    let training = Options {
        model: Some(Kind::CharRbm),
        iterations: Some(10),
        fractional_epochs: Some(100.0),
        optimizer: Some(Optimizer::Sgd),
        learning_rate: Some(0.1),
        momentum: Some(0.5),
        weight_decay: Some(0.0),
        singleton_dropout: Some(0.0),
        ..Options::default()
    };
    if has_init {
        return training;
    }
    Options { alphabet: Some(Alphabet::Jayrnn), context: Some(4), hidden: Some(180), ..training }
}

impl Settings {
    /// Whether each step takes every window of the text.
    pub(in crate::train) fn takes_whole_text(&self) -> bool {
        self.iterations.is_some()
    }

    /// Whether the learning rate stays as it is, with no warm-up and no fall.
    pub(in crate::train) fn has_constant_rate(&self) -> bool {
        self.iterations.is_some()
    }

    /// The steps of an iteration, if the run has any. Each iteration is a round, and ends with a checkpoint.
    pub(in crate::train) fn iteration_steps(&self) -> Option<u64> {
        self.iterations.map(|_| self.epochs as u64)
    }

    /// The steps that the run plans, given those of an epoch.
    pub(in crate::train) fn planned_steps(&self, epoch_steps: u64) -> u64 {
        let passes = self.epochs * f64::from(self.iterations.unwrap_or(1));
        ((passes * epoch_steps as f64).round() as u64).max(1)
    }
}
