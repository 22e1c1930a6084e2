//! The defaults, tuned on validation text. `docs/training.md` lists them.
//!
//! A [`Recipe`] starts from a row of [`SIZES`], and is adjusted for the kind of model, the estimator, the
//! preset and fine-tuning, in that order. [`Recipe::complete`] then lays the user's options over it.

use super::{Estimator, Optimizer, Options, Preset, Settings, TextFacts, batching};
use crate::{Kind, Result, Shape, limits};

/// The defaults for texts of one size.
struct Size {
    /// The tokens that the text stays below.
    below: usize,
    context: usize,
    features: usize,
    hidden: usize,
    shards: usize,
    shard_tokens: usize,
    candidates: usize,
    epochs: f64,
    dropout: f64,
    /// See [`Recipe::epoch_decay`].
    epoch_decay: f64,
    /// See [`Recipe::rate_limit`].
    rate_limit: f64,
}

#[rustfmt::skip]
const SIZES: [Size; 6] = [
    Size { below:     30_000, context: 3, features:  48, hidden:  96, shards:  1, shard_tokens: 100, candidates: 256, epochs: 12.0, dropout: 0.5,  epoch_decay: 200.0, rate_limit: 3.0 },
    Size { below:    300_000, context: 4, features:  96, hidden: 128, shards:  4, shard_tokens: 250, candidates: 256, epochs: 16.0, dropout: 0.55, epoch_decay: 110.0, rate_limit: 3.0 },
    Size { below:  1_500_000, context: 5, features: 128, hidden: 192, shards:  8, shard_tokens: 500, candidates: 256, epochs:  8.0, dropout: 0.3,  epoch_decay: 110.0, rate_limit: 2.4 },
    Size { below:  6_000_000, context: 6, features: 160, hidden: 256, shards: 16, shard_tokens: 500, candidates: 320, epochs:  6.0, dropout: 0.2,  epoch_decay: 110.0, rate_limit: 2.0 },
    Size { below: 30_000_000, context: 6, features: 192, hidden: 384, shards: 32, shard_tokens: 500, candidates: 384, epochs:  3.0, dropout: 0.07, epoch_decay: 110.0, rate_limit: 2.0 },
    Size { below: usize::MAX, context: 8, features: 256, hidden: 512, shards: 64, shard_tokens: 500, candidates: 512, epochs:  2.0, dropout: 0.0,  epoch_decay: 110.0, rate_limit: 1.5 },
];

/// What `--preset best` adds to the defaults, and what it multiplies them by.
struct Growth {
    added_context: usize,
    added_dropout: f64,
    hidden: f64,
    candidates: f64,
    epochs: f64,
    decay: f64,
}

impl Growth {
    #[rustfmt::skip]
    fn of(kind: Kind) -> Self {
        match kind {
            Kind::Frbm     => Self { added_context: 5, added_dropout: 0.1, hidden: 2.0,  candidates: 3.0, epochs: 3.0,  decay: 0.95 },
            Kind::Temporal => Self { added_context: 0, added_dropout: 0.3, hidden: 1.75, candidates: 1.5, epochs: 3.25, decay: 0.85 },
            Kind::Lbl      => Self { added_context: 3, added_dropout: 0.1, hidden: 1.0,  candidates: 2.0, epochs: 2.0,  decay: 1.3 },
            Kind::CharRbm  => Self { added_context: 1, added_dropout: 0.0, hidden: 1.5,  candidates: 2.0, epochs: 2.0,  decay: 1.3 },
        }
    }
}

/// Even the smallest text gets about this many steps.
const FEWEST_STEPS: usize = 300;
/// In a text below this many tokens, most words are singletons and are meant to be learnt.
const TOY_TOKENS: usize = 2000;
/// From this many tokens, a new text can train a model as hard as it would a fresh one.
const FINE_TUNING_BELOW: usize = 600_000;
/// From this many tokens in a step, Shampoo gains more than it costs.
const LARGE_STEP: usize = 960;
/// A recipe's learning rate is for a batch of this size, or for its own if that is smaller.
const BASE_BATCH: usize = 500;
/// The power of the batch that the rate grows by.
const RATE_GROWTH: f64 = 0.42;
/// With more features than this, a step of the usual size moves the scores too far, and the rate falls.
const MANY_FEATURES: usize = 160;
/// The least dropout of the rows for small texts.
const SMALL_TEXT_DROPOUT: f64 = 0.5;
/// Beyond this, dropout leaves too little of a word to learn from.
const STRONGEST_DROPOUT: f64 = 0.65;
/// No batch takes a higher rate than this.
const HIGHEST_RATE: f64 = 0.03;

/// The estimator, for a model that can be trained by any.
pub(super) fn estimator(kind: Kind, preset: Option<Preset>) -> Estimator {
    match (preset, kind) {
        (Some(Preset::Paper), Kind::Frbm) => Estimator::MeanField,
        (Some(Preset::Paper), Kind::Temporal) => Estimator::Cd,
        (Some(Preset::Paper), Kind::Lbl) => Estimator::Exact,
        _ => Estimator::Sampled,
    }
}

#[derive(Clone, Debug)]
pub(super) struct Recipe {
    pub context: usize,
    pub features: usize,
    pub hidden: usize,
    settings: Settings,
    /// Weight decay times the steps of an epoch, for a million tokens. Stated so, it suits any batch.
    epoch_decay: f64,
    /// The most that a large batch multiplies the learning rate by. A wider model is unsteady sooner.
    rate_limit: f64,
    /// The epochs that dropout and decay are meant for. A shorter run overfits less, and gets less.
    regularized_epochs: f64,
    /// The optimiser from [`LARGE_STEP`] tokens in a step.
    large_step_optimizer: Optimizer,
    /// The learning rate under `--optimizer sgd`.
    sgd_rate: f64,
}

impl Recipe {
    pub(super) fn new(kind: Kind, preset: Option<Preset>, estimator: Estimator, text: &TextFacts) -> Self {
        let mut recipe = Self::for_text(estimator, text);
        recipe.adjust_for_kind(kind);
        recipe.adjust_for_estimator(kind, estimator);
        recipe.adjust_for_preset(kind, preset);
        recipe
    }

    fn for_text(estimator: Estimator, text: &TextFacts) -> Self {
        let size = SIZES.iter().find(|size| text.tokens < size.below).unwrap_or(&SIZES[SIZES.len() - 1]);
        let batch = size.shards * size.shard_tokens;
        let fewest_epochs = FEWEST_STEPS / text.tokens.div_ceil(batch);
        let settings = Settings {
            preset: None,
            iterations: None,
            estimator,
            epochs: size.epochs.max(fewest_epochs as f64),
            batch,
            shards: size.shards,
            cd_steps: 1,
            candidates: size.candidates,
            bptt: 1,
            rao_blackwell: true,
            optimizer: Optimizer::Adamw,
            learning_rate: 8e-3,
            momentum: 0.9,
            // `complete` derives it from `epoch_decay`.
            weight_decay: 0.0,
            dropout: size.dropout,
            state_dropout: 0.0,
            singleton_dropout: if text.tokens < TOY_TOKENS {
                0.0
            } else {
                rounded(0.4 * text.singleton_need)
            },
            max_norm: 0.0,
            patience: 3,
            seed: 1,
        };
        Self {
            context: size.context,
            features: size.features,
            hidden: size.hidden,
            settings,
            epoch_decay: size.epoch_decay,
            rate_limit: size.rate_limit,
            regularized_epochs: size.epochs,
            large_step_optimizer: Optimizer::Shampoo,
            sgd_rate: 0.1,
        }
    }

    fn adjust_for_kind(&mut self, kind: Kind) {
        let settings = &mut self.settings;
        if kind.is_recurrent() {
            settings.bptt = if settings.batch < 500 { 8 } else { 10 };
            // The streams then come in twelves, which fill the kernels' tiles.
            settings.batch = settings.batch / 25 * 24;
        }
        match kind {
            Kind::Frbm => {}
            Kind::Lbl => {
                settings.candidates *= 2;
                settings.learning_rate = 2.5e-3;
                self.epoch_decay *= 1.6;
            }
            // It has no state dropout, which costs it more memory than it saves overfitting.
            Kind::Temporal => {
                self.context = 2;
                self.hidden = (self.hidden * 4 / 3).next_multiple_of(32);
                // On a small text it overfits as much as an FRBM does.
                if settings.dropout < SMALL_TEXT_DROPOUT {
                    settings.dropout *= 2.0 / 3.0;
                }
            }
            Kind::CharRbm => {
                self.context = 3;
                self.hidden *= 2;
                self.epoch_decay = 20.0;
                settings.bptt *= 2;
                settings.epochs = settings.epochs.max(3.0 * self.regularized_epochs);
                settings.learning_rate = 0.02;
                // Its window is short, so it relies on its state. Only a small text is worth dropping much of that.
                let is_small_text = settings.dropout >= SMALL_TEXT_DROPOUT;
                let divisor = if is_small_text { 4.0 } else { 10.0 };
                settings.state_dropout = settings.dropout / divisor;
                settings.dropout = 0.0;
            }
        }
    }

    fn adjust_for_estimator(&mut self, kind: Kind, estimator: Estimator) {
        let settings = &mut self.settings;
        match estimator {
            // It needs many steps, and under Shampoo it learns no more than the letters' frequencies.
            Estimator::Cd if kind == Kind::CharRbm => {
                self.large_step_optimizer = Optimizer::Adamw;
                settings.batch /= 2;
                settings.epochs = (2.0 * settings.epochs / 3.0).ceil();
                settings.learning_rate = 4e-3;
                settings.state_dropout = 0.0;
            }
            // Sampling is noise enough.
            Estimator::Cd => settings.dropout /= 2.0,
            Estimator::SampledCd => {
                settings.dropout /= 2.0;
                settings.candidates *= 3;
                settings.epochs = (0.75 * settings.epochs).ceil();
            }
            // Its bias acts like a negative weight decay on W_n, which only a cap holds.
            Estimator::MeanField => {
                settings.max_norm = 1.5;
                settings.dropout = 0.0;
                settings.epochs = (settings.epochs / 3.0).ceil();
            }
            Estimator::Sampled | Estimator::Exact => {}
        }
    }

    fn adjust_for_preset(&mut self, kind: Kind, preset: Option<Preset>) {
        let settings = &mut self.settings;
        match preset {
            None | Some(Preset::Jayrnn) => {}
            Some(Preset::Fast) => {
                settings.epochs = (settings.epochs / 4.0).ceil();
                settings.candidates = settings.candidates.min(256);
            }
            Some(Preset::Best) => self.enlarge(kind),
            Some(Preset::Paper) => {
                self.context = 2;
                self.features = 100;
                self.hidden = 1000;
                settings.batch = 1000;
                settings.bptt = 1;
                settings.dropout = 0.0;
                settings.state_dropout = 0.0;
                settings.optimizer = Optimizer::Sgd;
                self.large_step_optimizer = Optimizer::Sgd;
                settings.shards = batching::shards_for(settings.batch, settings.bptt);
            }
        }
    }

    /// For `--preset best`: a larger model, trained for longer under more regularisation.
    fn enlarge(&mut self, kind: Kind) {
        let growth = Growth::of(kind);
        self.context += growth.added_context;
        self.features *= 2;
        self.hidden = ((growth.hidden * self.hidden as f64) as usize).next_multiple_of(64);
        self.epoch_decay *= growth.decay;
        self.rate_limit *= 0.75;
        self.regularized_epochs *= growth.epochs;

        let settings = &mut self.settings;
        settings.candidates = (growth.candidates * settings.candidates as f64) as usize;
        settings.epochs = (growth.epochs * settings.epochs).round();
        // A text that needs little dropout by default needs little more here.
        let added_dropout = growth.added_dropout * (settings.dropout / 0.15).min(1.0);
        settings.dropout = (settings.dropout + added_dropout).min(STRONGEST_DROPOUT);
        settings.state_dropout *= 1.5;
        if kind.is_recurrent() {
            settings.bptt *= 2;
        }
    }

    /// The less new text there is, the smaller the steps that a trained model can take on it, and the less
    /// weight decay, which wears away the words that the new text lacks.
    pub(super) fn adjust_for_fine_tuning(&mut self, text: &TextFacts) {
        if text.tokens >= FINE_TUNING_BELOW {
            return;
        }
        // Without validation to stop it, a small text needs steps that are too small to do harm.
        let least = if text.validates { 1.0 / 8.0 } else { 1.0 / 64.0 };
        let strength = (text.tokens as f64 / FINE_TUNING_BELOW as f64).max(least);
        self.epoch_decay *= strength * strength;
        self.regularized_epochs = (self.regularized_epochs / 2.0).ceil();
        self.sgd_rate *= strength;
        self.settings.learning_rate = (self.settings.learning_rate * strength).max(1e-4);
        self.settings.epochs = (self.settings.epochs / 2.0).ceil();
        self.settings.patience = 2;
    }

    /// For a model that the user made wider than the recipe's.
    pub(super) fn adjust_for_width(&mut self, shape: Shape) {
        let usual = self.features.max(MANY_FEATURES);
        if shape.kind.has_embeddings() && shape.features > usual {
            self.settings.learning_rate *= usual as f64 / shape.features as f64;
        }
        // A recipe with many features is already at the highest steady rate, so more hidden units need a lower one.
        let is_frbm = shape.kind.has_hidden_units() && shape.kind.has_embeddings();
        let has_many_features = self.features > MANY_FEATURES;
        if is_frbm && has_many_features && shape.hidden > self.hidden {
            self.settings.learning_rate *= self.hidden as f64 / shape.hidden as f64;
        }
    }

    /// The settings under `given`. The defaults that depend on the batch and the epochs follow them.
    pub(super) fn complete(&self, given: &Options, tokens: usize) -> Result<Settings> {
        let mut settings = self.settings.clone();
        settings.override_with(given);
        if let (Some(shards), None) = (given.shards, given.batch) {
            settings.batch = self.batch_for(shards, settings.bptt);
        }
        batching::fit_streams(&mut settings, given)?;
        if given.optimizer.is_none() && settings.batch >= LARGE_STEP {
            settings.optimizer = self.large_step_optimizer;
        }

        let regularization = self.regularization(settings.epochs);
        settings.dropout = rounded(self.settings.dropout * regularization);
        settings.state_dropout = rounded(self.settings.state_dropout * regularization);
        if settings.optimizer == Optimizer::Sgd {
            settings.learning_rate = rounded(self.sgd_rate);
            settings.weight_decay = 1e-4;
        } else {
            settings.learning_rate = rounded(self.learning_rate(settings.batch));
            settings.weight_decay = rounded(self.weight_decay(tokens, settings.batch, regularization));
        }
        settings.override_with(given);
        Ok(settings)
    }

    /// Fewer shards than the recipe's keep their size. More first get smaller, since a step that is too large
    /// for its text costs perplexity.
    fn batch_for(&self, shards: usize, bptt: usize) -> usize {
        let usual_tokens = self.settings.batch / self.settings.shards;
        let tokens = (self.settings.batch / shards).max(batching::SMALLEST_SHARD).min(usual_tokens);
        let tokens = tokens.min(limits::BATCH / shards);
        shards * (tokens / bptt).max(1) * bptt
    }

    /// A larger batch has a surer gradient, and takes larger steps.
    fn learning_rate(&self, batch: usize) -> f64 {
        let base = self.settings.learning_rate;
        let growth = batch as f64 / self.settings.batch.min(BASE_BATCH) as f64;
        if growth < 1.0 {
            (base * growth.sqrt()).max(5e-4).min(base)
        } else {
            // The limit is for the recipe's own batch. A smaller one is noisier, and must stay further below.
            let share = (batch as f64 / self.settings.batch as f64).min(1.0);
            let limit = (self.rate_limit * share.powf(RATE_GROWTH)).max(1.0);
            (base * growth.powf(RATE_GROWTH).min(limit)).min(HIGHEST_RATE)
        }
    }

    /// The share of the recipe's regularisation that a run of `epochs` needs: none for a single pass.
    fn regularization(&self, epochs: f64) -> f64 {
        ((epochs - 1.0) / (self.regularized_epochs - 1.0)).clamp(0.0, 1.0)
    }

    fn weight_decay(&self, tokens: usize, batch: usize, regularization: f64) -> f64 {
        let per_epoch = self.epoch_decay * (tokens as f64 / 1e6).powf(0.3) * (0.4 + 0.6 * regularization);
        let most = if tokens < TOY_TOKENS { 0.2 } else { 0.6 };
        // Decay is a share of the rate. It should not grow with a large step's higher one, but for the fifth
        // more that such steps need, as they have less noise to regularise them.
        let for_rate = (1.2 * self.settings.learning_rate / self.learning_rate(batch)).min(1.0);
        (for_rate * per_epoch / tokens.div_ceil(batch) as f64).min(most)
    }
}

/// To four decimals, so that a derived value reads well and is the same on every machine.
pub(in crate::train) fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}
