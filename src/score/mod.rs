//! Putting a model to use: probabilities, and what is built on them.
//!
//! A text goes through these files in order:
//!
//! | File | Job |
//! | --- | --- |
//! | [`evaluate`], [`stream`], [`nbest`] | cut a text, some lines or an n-best list into parts |
//! | [`passage`], [`piece`] | turn the parts into ids on all cores, and pass the scores on in order |
//! | [`start`] | supplies the context before a line's first word |
//! | [`engine`], [`histories`], [`normalize`] | give each token its exact log probability |
//! | [`fitted`] | does the same with the fitted normaliser |
//! | [`cache`], [`unknown`], [`mixture`] | mix in recent words, charge for spelling, and mix in an n-gram model |
//!
//! [`state`] scores a word at a time. [`predict`], [`generate`], [`up_down`] and [`features`] use the engine
//! directly.

mod cache;
mod engine;
mod evaluate;
mod features;
mod fitted;
mod generate;
mod histories;
mod meter;
mod mixture;
mod nbest;
mod normalize;
mod passage;
mod piece;
mod predict;
mod start;
mod state;
mod stream;
mod unknown;
mod up_down;

use std::sync::{Arc, Mutex, OnceLock};

use cache::CacheSetup;
pub(crate) use cache::{Keys, Memory};
pub(crate) use engine::{Engine, History, Token, pass_bytes, pass_size};
pub use evaluate::Evaluation;
pub use features::Features;
pub(crate) use fitted::{ContextScorer, Fitted, MOST_WORDS, Outputs, ScoredWords, Tables, Upcoming};
use frbm_kernels::{Isa, MatMut};
pub use generate::Generation;
pub use meter::Meter;
use mixture::Mixture;
pub(crate) use mixture::best_weight;
pub use nbest::NbestFormat;
use piece::LogProbabilities;
pub use predict::Prediction;
use serde::{Deserialize, Serialize};
use state::Owner;
pub use state::{State, Word};
pub use stream::{LineScore, ScoreStream, Scored};
pub use unknown::Unknown;
pub use up_down::TraceStep;

use crate::{
    Error, Model, Result,
    error::require_support,
    message::{message, term},
    text::{Spelling, UnknownWords},
};

/// Scores text under a model, alone or mixed with an n-gram model.
///
/// Probabilities are exact unless the [`Normalizer`] is changed. A token's score does not
/// depend on what it is batched with, or on the thread count.
#[derive(Debug)]
pub struct Scorer {
    model: Model,
    engine: Engine,
    /// Set under [`Normalizer::Fitted`].
    fitted: Option<Fitted>,
    cache: Option<Arc<CacheSetup>>,
    /// Marks the [`State`]s that are valid under the present settings.
    owner: Owner,
    mixture: Option<Mixture>,
    unknown: Unknown,
    /// Built when the first unknown word is met.
    spelling: OnceLock<Spelling>,
    /// The count of unknown words. It is kept only on request, so that threads otherwise share no lock.
    unknown_words: Option<Mutex<UnknownWords>>,
    /// g_w of each word that [`unnormalized_log10`](Self::unnormalized_log10) has been asked about.
    inputs: OnceLock<Vec<OnceLock<Box<[f32]>>>>,
}

/// How the scores of a context's words become probabilities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Normalizer {
    /// By their sum over the whole vocabulary
    #[default]
    Exact,
    /// By a small function that was fitted to that sum: hundreds of times as fast, and about 0.1 nats off
    Fitted,
}

/// Whether lines are whole sentences or fragments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boundaries {
    /// The line starts a sentence. Otherwise the words before it are taken to be average ones.
    pub bos: bool,
    /// The line ends a sentence, so `</s>` is scored. For characters that is the line break. A `</s>`
    /// that is written in the line is scored either way.
    pub eos: bool,
}

impl Boundaries {
    /// Whole sentences.
    pub const SENTENCE: Self = Self { bos: true, eos: true };
}

/// A scored line.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sentence {
    /// The log10 probability of the whole.
    pub log10: f64,
    /// Its tokens, in order.
    pub tokens: Vec<TokenScore>,
}

/// A scored token.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TokenScore {
    /// The token, after the model's normalisation.
    pub word: String,
    /// Its log10 probability.
    pub log10: f64,
    /// Whether it is outside the vocabulary, or is a literal `<unk>`.
    pub oov: bool,
}

impl Sentence {
    /// The perplexity of its tokens.
    pub fn perplexity(&self) -> f64 {
        LineScore { log10: self.log10, tokens: self.tokens.len() }.perplexity()
    }
}

impl Scorer {
    /// A scorer at the CPU's best instruction level.
    pub fn new(model: Model) -> Self {
        Self::with_isa(model, Isa::best())
    }

    /// A scorer at a given instruction level.
    pub fn with_isa(model: Model, isa: Isa) -> Self {
        Self {
            engine: Engine::new(isa, &model).keeping_table(),
            model,
            fitted: None,
            cache: None,
            owner: Owner::new(),
            mixture: None,
            unknown: Unknown::default(),
            spelling: OnceLock::new(),
            unknown_words: None,
            inputs: OnceLock::new(),
        }
    }

    /// [`with_isa`](Self::with_isa), which fails if there is no room for its packed copy of the weights.
    pub fn try_with_isa(model: Model, isa: Isa) -> Result<Self> {
        let packed_bytes = size_of::<f32>() * model.shape.dense_parameters();
        crate::limits::check_memory("packing the model's weights", packed_bytes as u64)?;
        Ok(Self::with_isa(model, isa))
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Sets the normaliser of all that scores a text or a word. [`predict`](Self::predict) and
    /// [`generate`](Self::generate) need every word's score, and so stay exact.
    pub fn set_normalizer(&mut self, normalizer: Normalizer) -> Result<()> {
        if normalizer == self.normalizer() {
            return Ok(());
        }
        let model = &self.model;
        if normalizer == Normalizer::Fitted {
            require_support!(model.shape.kind.has_embeddings(), "only word models have a fitted normaliser");
            if model.current_normalizer().is_none() {
                let cause = match model.fits.normalizer {
                    None => "the model has no fitted normaliser, or a damaged one",
                    Some(_) => "the model's weights have changed since its normaliser was fitted",
                };
                let fit = term("Model::fit_normalizer", "`frbm fit-normalizer`", "Model.fit_normalizer");
                return Err(Error::NotFitted(message!("{cause}; add one with {}", fit)));
            }
        }
        self.fitted = match normalizer {
            Normalizer::Exact => None,
            Normalizer::Fitted => Some(Fitted::new(self.engine.network(model).isa, model)?),
        };
        self.owner = Owner::new();
        Ok(())
    }

    /// The normaliser.
    pub fn normalizer(&self) -> Normalizer {
        if self.fitted.is_some() { Normalizer::Fitted } else { Normalizer::Exact }
    }

    /// A handle on how far exact scoring has come.
    pub(crate) fn meter(&self) -> Meter {
        self.engine.meter.clone()
    }

    /// Each token's natural log probability by the chosen normaliser, and its drive if `drives` is given.
    /// Moves `history` past the tokens.
    fn score_tokens(
        &self,
        history: &mut History,
        tokens: &[Token],
        drives: Option<MatMut<'_>>,
    ) -> Result<Vec<f64>> {
        let Some(fitted) = &self.fitted else {
            engine::check_room(self.model.shape, tokens.len())?;
            return self.engine.score_with_drives(&self.model, history, tokens, drives);
        };
        let mut scores = vec![0.0; tokens.len()];
        fitted.score(&self.engine, &self.model, history, tokens, Outputs { scores: &mut scores, drives })?;
        Ok(scores)
    }

    /// Scores one sentence.
    pub fn score(&self, sentence: &str) -> Result<Sentence> {
        Ok(self.score_batch(&[sentence], Boundaries::SENTENCE)?.remove(0))
    }

    /// Scores each line on its own, even under a continuous model. A context that lines share is
    /// normalised once.
    pub fn score_batch(&self, lines: &[impl AsRef<str>], boundaries: Boundaries) -> Result<Vec<Sentence>> {
        self.independent_stream(boundaries).score(lines)
    }

    /// For the consecutive lines of one text: a continuous model carries its context across them.
    pub fn stream(&self, boundaries: Boundaries) -> ScoreStream<'_> {
        ScoreStream::new(self, boundaries, false)
    }

    /// For lines that each stand on their own, as in [`score_batch`](Self::score_batch).
    pub fn independent_stream(&self, boundaries: Boundaries) -> ScoreStream<'_> {
        ScoreStream::new(self, boundaries, true)
    }
}
