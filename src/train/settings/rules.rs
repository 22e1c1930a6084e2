//! The values that an option may take, and the runs that it applies to.

use serde::{Deserialize, Serialize};

use super::Estimator;
use crate::{
    Alphabet, Error, Info, Kind, Message, Result,
    message::{choice, message, option},
};

/// The smallest dropout rate that the kernels' random masks can honour.
const SMALLEST_DROPOUT: f64 = 1e-4;

/// The values that an option may take.
pub(super) enum Range {
    /// From the first to the second, with both.
    Between(usize, usize),
    /// From 0 to below 1.
    Share,
    /// A share that is 0 or large enough to have an effect.
    DropoutRate,
    NotNegative,
    Positive,
}

impl Range {
    pub(super) fn check(self, field: &'static str, value: f64) -> Result<()> {
        // Training is in `f32`, where a value just below 1 is 1.
        let is_share = (0.0..1.0).contains(&(value as f32));
        let (holds, wanted) = match self {
            Self::Between(least, most) => {
                ((least as f64..=most as f64).contains(&value), format!("between {least} and {most}"))
            }
            Self::Share => (is_share, "at least 0 and below 1".into()),
            Self::DropoutRate => (
                is_share && (value == 0.0 || value >= SMALLEST_DROPOUT),
                format!("0, or at least {SMALLEST_DROPOUT} and below 1"),
            ),
            Self::NotNegative => (value >= 0.0 && value.is_finite(), "at least 0".into()),
            Self::Positive => (value > 0.0 && value.is_finite(), "above 0".into()),
        };
        if holds {
            return Ok(());
        }
        Err(Error::out_of_range(field, message!("{} must be {wanted}, not {value}", option(field))))
    }
}

/// What decides which options apply to a run.
pub(crate) struct Situation {
    pub kind: Kind,
    pub estimator: Estimator,
    pub alphabet: Option<Alphabet>,
    /// Whether each step takes the whole text, as under `--iterations`.
    pub whole_text_steps: bool,
    pub validates: bool,
    pub has_init: bool,
    /// Whether `--min-count` leaves words that are seen once in the vocabulary.
    pub keeps_singletons: bool,
}

impl Situation {
    /// The run that made a model, as far as its file tells. Where it does not, options are taken to apply.
    pub(crate) fn of_trained(info: &Info) -> Self {
        let training = info.training.clone().unwrap_or_default();
        let validation_checksum = training.pointer("/finished_run/checksums/validation_text_crc");
        Self {
            kind: info.shape.kind,
            estimator: Estimator::deserialize(&training["estimator"]).unwrap_or(Estimator::Sampled),
            alphabet: info.text.alphabet,
            whole_text_steps: !training["iterations"].is_null(),
            validates: validation_checksum.is_none_or(|checksum| !checksum.is_null()),
            has_init: false,
            keeps_singletons: true,
        }
    }
}

/// The runs that an option applies to.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    WordModels,
    CharacterModels,
    HiddenUnits,
    /// The vocabulary is chosen by counting the text.
    CountedVocabulary,
    /// The text is not upper-cased anyway.
    CasedText,
    /// Steps take a part of the text.
    Batches,
    /// A recurrent model's batches.
    Streams,
    GibbsChains,
    SampledEstimators,
    /// The character RBM's CD, which models the whole window.
    CharacterCd,
    /// All but the character RBM's CD.
    Dropout,
    StateDropout,
    Singletons,
    Validation,
}

impl Scope {
    pub(super) fn check(self, field: &'static str, value: &impl Serialize, run: &Situation) -> Result<()> {
        // Zero switches a setting off, which is what a run that lacks it does.
        let is_off = serde_json::to_value(value).is_ok_and(|value| value.as_f64() == Some(0.0));
        match self.obstacle(run) {
            Some(obstacle) if !is_off => Err(Error::does_not_apply(
                field,
                message!("{} does not apply to {}", option(field), obstacle),
            )),
            _ => Ok(()),
        }
    }

    /// What it is about `run` that puts it out of scope, if anything.
    pub(super) fn obstacle(self, run: &Situation) -> Option<Message> {
        let characters = !run.kind.has_embeddings();
        let model = |applies: bool| (!applies).then(|| choice("model", run.kind));
        let estimator = |applies: bool| (!applies).then(|| choice("estimator", run.estimator));
        let when = |blocked: bool, obstacle: Message| blocked.then_some(obstacle);
        match self {
            Self::WordModels => model(!characters),
            Self::CharacterModels => model(characters),
            Self::HiddenUnits => model(run.kind.has_hidden_units()),
            Self::CountedVocabulary => Self::CasedText.obstacle(run).or(when(
                characters && run.has_init,
                message!("a character model under {}, whose alphabet is fixed", option("init")),
            )),
            Self::CasedText => {
                when(run.alphabet == Some(Alphabet::Jayrnn), choice("alphabet", Alphabet::Jayrnn))
            }
            Self::Batches => when(
                run.whole_text_steps,
                message!("{}, whose steps take the whole text", option("iterations")),
            ),
            Self::Streams => model(run.kind.is_recurrent()).or(Self::Batches.obstacle(run)),
            Self::GibbsChains => estimator(!run.estimator.is_likelihood()),
            Self::SampledEstimators => {
                estimator(matches!(run.estimator, Estimator::Sampled | Estimator::SampledCd))
            }
            Self::CharacterCd => model(characters).or(estimator(run.estimator == Estimator::Cd)),
            Self::Dropout => {
                when(characters && run.estimator == Estimator::Cd, "a character RBM's CD".into())
            }
            Self::StateDropout => model(run.kind.is_recurrent()).or(Self::Dropout.obstacle(run)),
            Self::Singletons => Self::Batches
                .obstacle(run)
                .or(when(!run.keeps_singletons, "a vocabulary without the words that are seen once".into())),
            Self::Validation => when(!run.validates, "a run without validation".into()),
        }
    }
}
