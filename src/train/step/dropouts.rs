//! How much a step drops out.
//!
//! The settings give the rates of the last step. Each rate starts at zero and rises in a line to that, since
//! a young model has nothing to overfit and learns faster without the noise.

use crate::{
    model::{Dropout, Dropouts},
    random::{Key, Purpose},
    train::Settings,
};

/// The dropout on the predicted words' features is `--dropout` less this, if that is above zero. It helps
/// only a run that overfits so much as to need strong dropout.
const SPARED_TARGET_RATE: f64 = 0.3;

/// A shard's dropouts, once `progress` of the planned steps have been taken. `key` is the shard's own.
pub(super) fn of_shard(settings: &Settings, progress: f64, key: Key) -> Dropouts {
    let masks = key.purpose(Purpose::Dropout);
    let dropout =
        |last_rate: f64, index: u64| Dropout { rate: (progress * last_rate) as f32, key: masks.child(index) };
    Dropouts {
        context: dropout(settings.dropout, 0),
        states: dropout(settings.state_dropout, 1),
        targets: dropout(settings.target_dropout(), 2),
    }
}

impl Settings {
    /// The last step's dropout on the predicted words' features. A Gibbs chain draws its words from R itself,
    /// so it can have none.
    pub(in crate::train) fn target_dropout(&self) -> f64 {
        if self.estimator.is_likelihood() { (self.dropout - SPARED_TARGET_RATE).max(0.0) } else { 0.0 }
    }
}
