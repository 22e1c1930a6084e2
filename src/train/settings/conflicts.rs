//! Options that are each in range, but cannot be followed together.

use super::{Estimator, Options, Preset};
use crate::{
    Error, Kind, Model, Result,
    message::{choice, message, option},
};

/// Refuses an estimator that cannot train this model.
pub(super) fn check_estimator(estimator: Estimator, kind: Kind, needs_cd: bool) -> Result<()> {
    let model = choice("model", kind);
    let cd = choice("estimator", Estimator::Cd);
    let sampled = choice("estimator", Estimator::Sampled);
    let exact = choice("estimator", Estimator::Exact);
    let cause = if !kind.has_hidden_units() && !estimator.is_likelihood() {
        message!("{} has no hidden units to sample; use {} or {}", model, sampled, exact)
    } else if !kind.has_embeddings() && !estimator.is_likelihood() && estimator != Estimator::Cd {
        message!("{} takes {}, {} or {}", model, exact, sampled, cd)
    } else if needs_cd && estimator != Estimator::Cd {
        let jayrnn = choice("preset", Preset::Jayrnn);
        message!("stacked and strided models, {} and {} train only by {}", option("iterations"), jayrnn, cd)
    } else {
        return Ok(());
    };
    Err(Error::conflict("estimator", cause))
}

impl Options {
    /// Refuses options that contradict each other.
    pub(super) fn check_combination(&self, kind: Kind) -> Result<()> {
        let unfit_preset = if kind.has_embeddings() { Preset::Jayrnn } else { Preset::Paper };
        if self.preset == Some(unfit_preset) {
            let cause =
                message!("{} does not apply to {}", choice("preset", unfit_preset), choice("model", kind));
            return Err(Error::does_not_apply("preset", cause));
        }
        if self.window.is_some() && self.context.is_some() {
            let cause = message!("give {} or {}, not both", option("window"), option("context"));
            return Err(Error::conflict("window", cause));
        }
        if self.vocab.is_some() && (self.max_vocab.is_some() || self.min_count.is_some()) {
            let cause = message!(
                "{} cannot be combined with {} or {}",
                option("vocab"),
                option("max_vocab"),
                option("min_count")
            );
            return Err(Error::conflict("vocab", cause));
        }
        Ok(())
    }

    /// Refuses part of an epoch where a step cannot take less than the whole text.
    pub(super) fn check_whole_epochs(&self) -> Result<()> {
        let has_fraction = self.fractional_epochs.is_some_and(|epochs| epochs.fract() != 0.0);
        if self.iterations.is_some() && has_fraction {
            let cause = message!(
                "{} must be a whole number under {}, whose steps take the whole text",
                option("epochs"),
                option("iterations")
            );
            return Err(Error::conflict("epochs", cause));
        }
        Ok(())
    }

    /// Refuses options that contradict the model to start from.
    pub(super) fn check_init(&self, model: &Model, kind: Kind) -> Result<()> {
        let Model { shape, text, .. } = model;
        let changes_text = (self.tokenize && !text.tokenize)
            || (self.lowercase && !text.lowercase)
            || (self.drop_punctuation && !text.drop_punctuation)
            || (self.alphabet.is_some() && self.alphabet != text.alphabet);
        if changes_text {
            return Err(Error::conflict("init", message!("{} brings its own text settings", option("init"))));
        }
        let words = shape.words;
        if self.max_vocab.is_some_and(|most| most < words) {
            let cause = message!(
                "{} brings a vocabulary of {words} words, which {} can add to but not cut",
                option("init"),
                option("max_vocab")
            );
            return Err(Error::conflict("max_vocab", cause));
        }
        let start = shape.kind;
        let grows_state = start == Kind::Frbm && kind == Kind::Temporal;
        if start != kind && !grows_state {
            let cause = message!("{} cannot start from a model of kind {start}", choice("model", kind));
            return Err(Error::conflict("model", cause));
        }
        Ok(())
    }
}
