//! Options, checked and completed.

use serde::{Deserialize, Serialize};

use super::{
    Estimator, Optimizer, Options, Preset,
    recipes::{Recipe, rounded},
};
use crate::{Alphabet, Error, Kind, Model, Result, Shape, TextSettings, error::require, limits};

/// Every choice of a training run, as the model file records it. [`Options`] explains each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Settings {
    pub preset: Option<Preset>,
    pub estimator: Estimator,
    pub epochs: u32,
    pub iterations: Option<u32>,
    pub batch: usize,
    pub cd_steps: usize,
    pub candidates: usize,
    pub bptt: usize,
    pub rao_blackwell: bool,
    pub optimizer: Optimizer,
    pub learning_rate: f64,
    pub momentum: f64,
    pub weight_decay: f64,
    pub dropout: f64,
    pub state_dropout: f64,
    pub singleton_dropout: f64,
    pub max_norm: f64,
    pub patience: u32,
    pub seed: u64,
}

impl Options {
    fn is_jayrnn(&self) -> bool {
        self.preset == Some(Preset::Jayrnn)
    }

    pub(super) fn kind(&self, init: Option<&Model>) -> Kind {
        let implied = if self.is_jayrnn() { Some(Kind::CharRbm) } else { init.map(|model| model.shape.kind) };
        self.model.or(implied).unwrap_or_default()
    }

    pub(crate) fn text_settings(&self, init: Option<&Model>) -> TextSettings {
        let default = if self.is_jayrnn() { Alphabet::Jayrnn } else { Alphabet::Text };
        let alphabet = (self.kind(init) == Kind::CharRbm).then_some(self.alphabet.unwrap_or(default));
        init.map_or(TextSettings { tokenize: self.tokenize, lowercase: self.lowercase, alphabet }, |model| {
            model.text
        })
    }

    /// Refuses options that would be ignored, or that contradict each other.
    fn check_combination(&self, init: Option<&Model>) -> Result<()> {
        let kind = self.kind(init);
        let characters = kind == Kind::CharRbm;
        for (flag, given, applies) in [
            ("--preset jayrnn", self.is_jayrnn(), characters),
            ("--preset paper", self.preset == Some(Preset::Paper), !characters),
            ("--features", self.features.is_some(), !characters),
            ("--hidden", self.hidden.is_some(), kind != Kind::Lbl),
            ("--max-norm", self.max_norm.is_some(), kind != Kind::Lbl),
            ("--vocab", self.vocab.is_some(), !characters),
            ("--tokenize", self.tokenize, !characters),
            ("--bptt", self.bptt.is_some(), kind.is_recurrent()),
            ("--state-dropout", self.state_dropout.is_some(), kind.is_recurrent()),
            ("--window", self.window.is_some(), characters),
            ("--stride", self.stride.is_some(), characters),
            ("--stack", self.stack.is_some(), characters),
            ("--alphabet", self.alphabet.is_some(), characters),
            ("--iterations", self.iterations.is_some(), characters),
            ("--rao-blackwell", self.rao_blackwell.is_some(), characters),
        ] {
            require!(applies || !given, "{flag} does not apply to --model {kind}");
        }
        require!(self.window.is_none() || self.context.is_none(), "give --window or --context, not both");
        require!(self.window.is_none_or(|window| window >= 2), "window must be at least 2");
        require!(
            self.max_vocab.is_none_or(|most| (2..=limits::WORDS).contains(&most)),
            "max-vocab must be between 2 and {}",
            limits::WORDS
        );
        let counted = self.max_vocab.is_some() || self.min_count.is_some();
        require!(
            !counted || self.vocab.is_none(),
            "--vocab cannot be combined with --max-vocab or --min-count"
        );
        if let Some(Model { shape, text, .. }) = init {
            require!(
                !counted && self.vocab.is_none() && self.alphabet.is_none(),
                "--init brings its own vocabulary"
            );
            require!(
                (text.tokenize || !self.tokenize) && (text.lowercase || !self.lowercase),
                "--init brings its own text settings"
            );
            let grows_state = (shape.kind, kind) == (Kind::Frbm, Kind::Temporal);
            require!(
                shape.kind == kind || grows_state,
                "--model {kind} cannot start from a model of kind {}",
                shape.kind
            );
        }
        Ok(())
    }

    /// The shape and settings for a text of `tokens` tokens over `words` words. Whether it fails does
    /// not depend on those two.
    pub(crate) fn resolve(
        &self,
        init: Option<&Model>,
        tokens: usize,
        words: usize,
    ) -> Result<(Shape, Settings)> {
        self.check_combination(init)?;
        let kind = self.kind(init);
        let stride = self.stride.or(init.map(|model| model.shape.stride)).unwrap_or(1);
        let stack = self.stack.or(init.map(|model| model.shape.stack)).unwrap_or(1);
        let iterations = self.iterations.or(self.is_jayrnn().then_some(10));
        let needs_cd = stride > 1 || stack > 1 || iterations.is_some();
        let estimator = self.estimator.unwrap_or(match kind {
            Kind::CharRbm if needs_cd => Estimator::Cd,
            Kind::CharRbm if words <= 512 => Estimator::Exact,
            Kind::Frbm | Kind::Temporal if self.preset == Some(Preset::Paper) => Estimator::Cd,
            _ => Estimator::Sampled,
        });
        let likelihood = matches!(estimator, Estimator::Sampled | Estimator::Exact);
        require!(
            kind != Kind::Lbl || likelihood,
            "--model lbl has no hidden units to sample; use --estimator sampled or exact"
        );
        require!(
            kind != Kind::CharRbm || likelihood || estimator == Estimator::Cd,
            "--model char-rbm takes --estimator exact, sampled or cd"
        );
        require!(
            !needs_cd || estimator == Estimator::Cd,
            "stacked and strided models, --iterations and --preset jayrnn train only by --estimator cd"
        );

        let recipe = Recipe::new(kind, self.preset, estimator, tokens);
        let sizes = init
            .map_or([recipe.context, recipe.features, recipe.hidden], |Model { shape, .. }| {
                [shape.context, shape.features, shape.hidden]
            });
        let context = self.window.map(|window| window - 1).or(self.context).unwrap_or(sizes[0]);
        let features = if kind == Kind::CharRbm { words } else { self.features.unwrap_or(sizes[1]) };
        let hidden = if kind == Kind::Lbl { features } else { self.hidden.unwrap_or(sizes[2]) };
        let shape = Shape { kind, words, features, hidden, context, stride, stack }
            .check()
            .map_err(Error::Invalid)?;
        require!(
            init.is_none_or(|model| Shape { kind, ..model.shape } == shape),
            "--init brings its own sizes"
        );

        let optimizer =
            self.optimizer.unwrap_or(if self.is_jayrnn() { Optimizer::Sgd } else { Optimizer::Adamw });
        let (epochs, batch) = (self.epochs.unwrap_or(recipe.epochs), self.batch.unwrap_or(recipe.batch));
        let share = |dropout: f64| rounded(dropout * recipe.dropout_share(epochs));
        let (learning_rate, weight_decay) = match optimizer {
            Optimizer::Sgd if !self.is_jayrnn() => (0.1, 1e-4),
            _ if self.is_jayrnn() => (recipe.learning_rate, 0.0),
            _ => (
                rounded(recipe.learning_rate_for(batch)),
                rounded(recipe.weight_decay(tokens, batch, epochs)),
            ),
        };
        let settings = Settings {
            preset: self.preset,
            estimator,
            epochs,
            iterations,
            batch,
            cd_steps: self.cd_steps.unwrap_or(1),
            candidates: self.candidates.unwrap_or(recipe.candidates),
            bptt: self.bptt.unwrap_or(recipe.bptt),
            rao_blackwell: self.rao_blackwell.unwrap_or(true),
            optimizer,
            learning_rate: self.learning_rate.unwrap_or(learning_rate),
            momentum: self.momentum.unwrap_or(recipe.momentum),
            weight_decay: self.weight_decay.unwrap_or(weight_decay),
            dropout: self.dropout.unwrap_or(share(recipe.dropout)),
            state_dropout: self.state_dropout.unwrap_or(share(recipe.state_dropout)),
            singleton_dropout: self.singleton_dropout.unwrap_or(recipe.singleton_dropout),
            max_norm: self.max_norm.unwrap_or(recipe.max_norm),
            patience: self.patience.unwrap_or(3),
            seed: self.seed.unwrap_or(1),
        };
        settings.check()?;
        require!(
            !settings.is_joint(kind) || settings.dropout == 0.0,
            "--dropout does not apply to a character RBM's CD"
        );
        Ok((shape, settings))
    }
}

impl Settings {
    /// Whether it is the character RBM's CD, which models its whole visible layer.
    pub(super) fn is_joint(&self, kind: Kind) -> bool {
        kind == Kind::CharRbm && self.estimator == Estimator::Cd
    }

    fn check(&self) -> Result<()> {
        for (name, count, most) in [
            ("epochs", self.epochs as usize, 1_000_000),
            ("iterations", self.iterations.unwrap_or(1) as usize, 1_000_000),
            ("batch", self.batch, limits::BATCH),
            ("cd-steps", self.cd_steps, 10_000),
            ("candidates", self.candidates, limits::WORDS),
            ("bptt", self.bptt, limits::BATCH),
        ] {
            require!((1..=most).contains(&count), "{name} must be between 1 and {most}, not {count}");
        }
        for (name, share) in [
            ("momentum", self.momentum),
            ("dropout", self.dropout),
            ("state-dropout", self.state_dropout),
            ("singleton-dropout", self.singleton_dropout),
        ] {
            require!(
                (0.0..1.0).contains(&(share as f32)),
                "{name} must be at least 0 and below 1, not {share}"
            );
        }
        for (name, value) in [("weight-decay", self.weight_decay), ("max-norm", self.max_norm)] {
            require!(value >= 0.0 && value.is_finite(), "{name} must be at least 0, not {value}");
        }
        let rate = self.learning_rate;
        require!(rate > 0.0 && rate.is_finite(), "learning-rate must be above 0, not {rate}");
        Ok(())
    }
}
