//! Putting a model to use: exact probabilities, and what is built on them.

mod engine;
mod evaluate;
mod generate;
mod histories;
mod mixture;
mod nbest;
mod normalize;
mod predict;
mod start;
mod stream;
mod unknown;
mod up_down;

use std::sync::{Mutex, OnceLock};

pub(crate) use engine::{Engine, History, Token};
pub use evaluate::Evaluation;
use frbm_kernels::Isa;
pub use generate::Generation;
use mixture::Mixture;
pub use nbest::NbestFormat;
pub use predict::Prediction;
use serde::Serialize;
pub use stream::{LineScore, ScoreStream, Scored};
use stream::{Parts, Queue};
pub use unknown::Unknown;
pub use up_down::TraceStep;

use crate::{
    Model, Result,
    text::{Spelling, UnknownWords},
};

/// Scores text under a model, alone or mixed with an n-gram model.
///
/// Probabilities are exact: each is normalised over the whole vocabulary. A token's score does not
/// depend on what it is batched with, or on the thread count.
#[derive(Debug)]
pub struct Scorer {
    model: Model,
    engine: Engine,
    mixture: Option<Mixture>,
    unknown: Unknown,
    /// Built when the first unknown word is met.
    spelling: OnceLock<Spelling>,
    /// Kept only on request, so that threads otherwise share no lock.
    unknown_words: Option<Mutex<UnknownWords>>,
    /// g_w of each word that has been scored without the normaliser.
    inputs: OnceLock<Vec<OnceLock<Box<[f32]>>>>,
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
pub struct Sentence {
    /// The log10 probability of the whole.
    pub log10: f64,
    /// Its tokens, in order.
    pub tokens: Vec<TokenScore>,
}

/// A scored token.
#[derive(Clone, Debug, PartialEq, Serialize)]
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
        crate::limits::check_memory_if_large("packing the model's weights", packed_bytes as u64)?;
        Ok(Self::with_isa(model, isa))
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.model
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
        ScoreStream::new(self, boundaries, !self.model.continuous)
    }

    /// For lines that each stand on their own, as in [`score_batch`](Self::score_batch).
    pub fn independent_stream(&self, boundaries: Boundaries) -> ScoreStream<'_> {
        ScoreStream::new(self, boundaries, true)
    }
}
