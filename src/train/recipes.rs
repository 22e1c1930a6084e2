//! The defaults, tuned on validation text. `docs/training.md` says how they follow the text's size.

use super::{Estimator, Preset};
use crate::Kind;

#[derive(Clone, Copy, Debug)]
pub(super) struct Recipe {
    pub context: usize,
    pub features: usize,
    pub hidden: usize,
    pub batch: usize,
    pub candidates: usize,
    pub bptt: usize,
    pub epochs: u32,
    pub learning_rate: f64,
    pub momentum: f64,
    pub weight_decay: f64,
    pub dropout: f64,
    pub state_dropout: f64,
    pub singleton_dropout: f64,
    pub max_norm: f64,
}

/// For the FRBM, the `sampled` estimator and about a million tokens.
const BASE: Recipe = Recipe {
    context: 5,
    features: 100,
    hidden: 256,
    batch: 500,
    candidates: 256,
    bptt: 1,
    epochs: 10,
    learning_rate: 8e-3,
    momentum: 0.9,
    weight_decay: 0.05,
    dropout: 0.2,
    state_dropout: 0.0,
    singleton_dropout: 0.0,
    max_norm: 0.0,
};

const JAYRNN: Recipe = Recipe {
    context: 4,
    hidden: 180,
    epochs: 100,
    learning_rate: 0.1,
    momentum: 0.5,
    weight_decay: 0.0,
    dropout: 0.0,
    ..BASE
};

impl Recipe {
    pub(super) fn new(kind: Kind, preset: Option<Preset>, estimator: Estimator, tokens: usize) -> Self {
        let _ = (tokens, estimator);
        match (kind, preset) {
            (_, Some(Preset::Jayrnn)) => JAYRNN,
            (Kind::Temporal, _) => Self { bptt: 10, context: 2, ..BASE },
            (Kind::CharRbm, _) => Self { bptt: 16, batch: 768, dropout: 0.0, ..BASE },
            _ => BASE,
        }
    }
}
