//! The defaults, tuned on validation text. `docs/training.md` lists them.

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
    pub dropout: f64,
    pub state_dropout: f64,
    pub singleton_dropout: f64,
    pub max_norm: f64,
    /// Weight decay times the steps of an epoch, for a million tokens. Stated so, it suits any batch.
    epoch_decay: f64,
    /// The epochs that dropout and decay are meant for. A shorter run overfits less, and gets less.
    regularized_epochs: u32,
}

/// For each size of text: the tokens that it stays below; n, D, H, batch, candidates and epochs; dropout.
const SIZES: [(usize, [usize; 6], f64); 6] = [
    (30_000, [3, 48, 96, 100, 256, 12], 0.35),
    (300_000, [4, 96, 128, 200, 384, 16], 0.4),
    (1_500_000, [5, 128, 192, 500, 384, 8], 0.25),
    (6_000_000, [6, 160, 256, 500, 384, 6], 0.15),
    (30_000_000, [6, 192, 384, 1000, 512, 3], 0.05),
    (usize::MAX, [8, 256, 512, 2000, 768, 2], 0.0),
];

/// Even the smallest text gets about this many steps.
const FEWEST_STEPS: usize = 300;

impl Recipe {
    pub(super) fn new(kind: Kind, preset: Option<Preset>, estimator: Estimator, tokens: usize) -> Self {
        Self::for_size(tokens).for_kind(kind).for_estimator(kind, estimator).for_preset(kind, preset)
    }

    fn for_size(tokens: usize) -> Self {
        let (_, [context, features, hidden, batch, candidates, epochs], dropout) =
            SIZES[SIZES.partition_point(|size| size.0 <= tokens).min(SIZES.len() - 1)];
        Self {
            context,
            features,
            hidden,
            batch,
            candidates,
            bptt: 1,
            epochs: epochs.max(FEWEST_STEPS / tokens.div_ceil(batch)) as u32,
            learning_rate: 8e-3,
            momentum: 0.9,
            dropout,
            state_dropout: 0.0,
            // In a toy text, most words are singletons and are meant to be learnt.
            singleton_dropout: if tokens < 2000 { 0.0 } else { 0.4 },
            max_norm: 0.0,
            epoch_decay: 110.0,
            regularized_epochs: epochs as u32,
        }
    }

    fn for_kind(self, kind: Kind) -> Self {
        // Whole groups of streams, and an even number of them.
        let streams = Self {
            batch: self.batch / 25 * 24,
            bptt: if self.batch < 500 { 8 } else { 10 },
            context: 3,
            ..self
        };
        match kind {
            Kind::Frbm => self,
            Kind::Lbl => Self { candidates: 2 * self.candidates, learning_rate: 4e-3, ..self },
            Kind::Temporal => Self { state_dropout: self.dropout / 2.0, ..streams },
            Kind::CharRbm => Self {
                hidden: 2 * self.hidden,
                batch: 2 * streams.batch,
                bptt: 2 * streams.bptt,
                epochs: self.epochs.max(2 * self.regularized_epochs),
                learning_rate: 0.02,
                dropout: 0.0,
                state_dropout: self.dropout / 4.0,
                epoch_decay: 50.0,
                ..streams
            },
        }
    }

    fn for_estimator(self, kind: Kind, estimator: Estimator) -> Self {
        match estimator {
            Estimator::Cd if kind == Kind::CharRbm => {
                Self { learning_rate: 2e-3, state_dropout: 0.0, ..self }
            }
            // Sampling is noise enough.
            Estimator::Cd => Self { dropout: self.dropout / 2.0, ..self },
            Estimator::SampledCd => Self {
                dropout: self.dropout / 2.0,
                candidates: 2 * self.candidates,
                epochs: (3 * self.epochs).div_ceil(4),
                ..self
            },
            // Its bias acts like a negative weight decay on W_n, which only a cap holds.
            Estimator::MeanField => {
                Self { max_norm: 1.5, dropout: 0.0, epochs: self.epochs.div_ceil(3), ..self }
            }
            Estimator::Sampled | Estimator::Exact => self,
        }
    }

    fn for_preset(self, kind: Kind, preset: Option<Preset>) -> Self {
        match preset {
            None => self,
            Some(Preset::Fast) => {
                Self { epochs: self.epochs.div_ceil(4), candidates: self.candidates / 3 * 2, ..self }
            }
            Some(Preset::Best) => Self {
                context: if kind.is_recurrent() { self.context + 1 } else { self.context + 3 },
                features: 2 * self.features,
                hidden: (self.hidden * 3 / 2).next_multiple_of(64),
                candidates: self.candidates / 3 * 4,
                bptt: self.bptt * if kind.is_recurrent() { 2 } else { 1 },
                epochs: 2 * self.epochs,
                dropout: 1.5 * self.dropout,
                state_dropout: 1.5 * self.state_dropout,
                epoch_decay: 1.3 * self.epoch_decay,
                regularized_epochs: 2 * self.regularized_epochs,
                ..self
            },
            Some(Preset::Paper) => Self { context: 2, features: 100, hidden: 1000, batch: 1000, ..self },
            Some(Preset::Jayrnn) => Self {
                context: 4,
                hidden: 180,
                epochs: 100,
                learning_rate: 0.1,
                momentum: 0.5,
                singleton_dropout: 0.0,
                ..self
            },
        }
    }

    /// A smaller batch has a noisier gradient, and takes smaller steps.
    pub(super) fn learning_rate_for(self, batch: usize) -> f64 {
        (self.learning_rate * (batch as f64 / self.batch as f64).sqrt()).clamp(5e-4, self.learning_rate)
    }

    /// The share of the recipe's dropout that a run of `epochs` needs: none for a single pass.
    pub(super) fn dropout_share(self, epochs: u32) -> f64 {
        (f64::from(epochs.saturating_sub(1)) / f64::from(self.regularized_epochs - 1)).min(1.0)
    }

    pub(super) fn weight_decay(self, tokens: usize, batch: usize, epochs: u32) -> f64 {
        let per_epoch =
            self.epoch_decay * (tokens as f64 / 1e6).powf(0.3) * (0.4 + 0.6 * self.dropout_share(epochs));
        (per_epoch / tokens.div_ceil(batch.max(1)) as f64).min(0.2)
    }
}

/// To four decimals, so that a derived default reads well and is the same on every machine.
pub(super) fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}
