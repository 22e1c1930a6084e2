//! The original recipe of the JayRnn character RBM: the options that `--preset jayrnn` stands for, and all
//! that `--iterations` changes about a run.
//!
//! Each step takes the whole text, with every window as a stream of its own. No state runs along the text
//! within a step. Instead, each window's hidden probabilities become the next window's previous state in
//! the following step.

use frbm_kernels::Matrix;

use super::{Optimizer, Options, Settings};
use crate::{Alphabet, Kind};

/// `has_init` leaves out what a model to start from decides.
pub(super) fn options(has_init: bool) -> Options {
    let training = Options {
        model: Some(Kind::CharRbm),
        iterations: Some(10),
        epochs: Some(100),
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
    pub(super) fn takes_whole_text(&self) -> bool {
        self.iterations.is_some()
    }

    /// Whether the learning rate stays as it is, with no warm-up and no fall.
    pub(super) fn has_constant_rate(&self) -> bool {
        self.iterations.is_some()
    }

    /// The steps of an iteration, if the run has any. Each iteration is a round, and ends with a checkpoint.
    pub(super) fn iteration_steps(&self) -> Option<u64> {
        self.iterations.map(|_| self.epochs.into())
    }

    /// The passes over the text that the run plans.
    pub(super) fn passes(&self) -> u64 {
        u64::from(self.epochs) * u64::from(self.iterations.unwrap_or(1))
    }
}

/// After a step, hands each window's state to the next window. The first has none.
pub(super) fn pass_states_on(layers: &mut [Matrix]) {
    for states in layers {
        for row in (1..states.rows()).rev() {
            let (earlier, mut later) = states.view_mut().split_rows(row);
            later.row(0).copy_from_slice(earlier.view().row(row - 1));
        }
        states.row_mut(0).fill(0.0);
    }
}
