//! What training sees of itself: its loss, and the health of its hidden units.
//!
//! Estimators note a few of each shard's tokens in [`Sums`]. A [`Tally`] adds those up over a round of steps,
//! in the order of the shards, and its means are the [`Diagnostics`]. None of it changes the model.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// One token in this many is measured. It is prime, so that it meets every stream and every moment of a step.
const MEASURED_EVERY: usize = 13;
/// A unit whose mean probability is this close to 0 is dead, and this close to 1 is saturated.
const STUCK_MARGIN: f64 = 0.01;

/// Means over the steps of a round, from a sample of their tokens, and with dropout on. A figure that the
/// run's estimator or model does not have is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnostics {
    /// Under `sampled` and `exact`: −ln P(w | context), in nats a token. `sampled` estimates the normaliser
    /// from its candidates.
    pub training_loss: Option<f64>,
    /// Under CD: the share of chains that end on another word than the observed one. For a character RBM, the
    /// mean squared error of the window's reconstructed units.
    pub reconstruction_error: Option<f64>,
    /// Under CD: the free energy at the chain's end less that of the data, in nats a token.
    pub free_energy_gap: Option<f64>,
    /// The share of hidden units whose mean probability is under 0.01.
    pub dead_units: Option<f64>,
    /// The share of hidden units whose mean probability is over 0.99.
    pub saturated_units: Option<f64>,
}

/// Whether a row of a shard is among those that are measured.
pub(super) fn is_measured(row: usize) -> bool {
    row.is_multiple_of(MEASURED_EVERY)
}

/// The measured rows among `rows`, as pairs of the place in that range and the row itself.
pub(super) fn measured(rows: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    rows.enumerate().filter(|&(_, row)| is_measured(row))
}

/// A running mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mean {
    sum: f64,
    count: u64,
}

impl Mean {
    /// A value that is not finite is left out: a checkpoint could not hold it, and divergence has its own
    /// checks.
    pub(super) fn add(&mut self, value: f64) {
        if value.is_finite() {
            self.merge(Self { sum: value, count: 1 });
        }
    }

    fn merge(&mut self, other: Self) {
        self.sum += other.sum;
        self.count += other.count;
    }

    fn value(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

/// What an estimator has measured. [`Diagnostics`] defines each figure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sums {
    pub loss: Mean,
    pub reconstruction_error: Mean,
    pub free_energy_gap: Mean,
}

/// The measurements of the round so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    sums: Sums,
    /// Each hidden unit's probability.
    units: Vec<Mean>,
}

impl Tally {
    pub(super) fn add_step(&mut self, shards: &[Sums], hidden_mean: Option<&[f32]>) {
        for shard in shards {
            self.sums.loss.merge(shard.loss);
            self.sums.reconstruction_error.merge(shard.reconstruction_error);
            self.sums.free_energy_gap.merge(shard.free_energy_gap);
        }
        if let Some(probabilities) = hidden_mean {
            self.units.resize(probabilities.len(), Mean::default());
            for (unit, &probability) in self.units.iter_mut().zip(probabilities) {
                unit.add(probability.into());
            }
        }
    }

    pub(super) fn diagnostics(&self) -> Diagnostics {
        Diagnostics {
            training_loss: self.sums.loss.value(),
            reconstruction_error: self.sums.reconstruction_error.value(),
            free_energy_gap: self.sums.free_energy_gap.value(),
            dead_units: self.share_of_units(|mean| mean < STUCK_MARGIN),
            saturated_units: self.share_of_units(|mean| mean > 1.0 - STUCK_MARGIN),
        }
    }

    /// The share of the hidden units whose mean probability passes `is_counted`, if there are any units.
    fn share_of_units(&self, is_counted: impl Fn(f64) -> bool) -> Option<f64> {
        let counted = self.units.iter().filter(|unit| unit.value().is_some_and(&is_counted)).count();
        (!self.units.is_empty()).then(|| counted as f64 / self.units.len() as f64)
    }
}
