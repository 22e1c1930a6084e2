//! Putting a model to use: exact probabilities, and what is built on them.

mod engine;
mod evaluate;
mod generate;
mod histories;
mod mixture;
mod nbest;
mod normalize;
mod predict;
mod up_down;

use std::{f64::consts::LN_10, sync::OnceLock};

pub(crate) use engine::{Engine, History, Token};
pub use evaluate::Evaluation;
use frbm_kernels::Isa;
pub use generate::Generation;
use mixture::Mixture;
pub use nbest::NbestFormat;
pub use predict::Prediction;
pub(crate) use predict::top_indices;
use serde::Serialize;
pub use up_down::TraceStep;

use crate::{Model, Result};

/// Scores text under a model, alone or mixed with an n-gram model.
///
/// Probabilities are exact: each is normalised over the whole vocabulary. A token's score does not
/// depend on what it is batched with, or on the thread count.
#[derive(Debug)]
pub struct Scorer {
    model: Model,
    engine: Engine,
    mixture: Option<Mixture>,
    /// g_w of each word that has been scored without the normaliser.
    inputs: OnceLock<Vec<OnceLock<Box<[f32]>>>>,
}

/// Whether lines are whole sentences or fragments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boundaries {
    /// The line starts a sentence. Otherwise the words before it count as unknown.
    pub bos: bool,
    /// The line ends a sentence, so `</s>` is scored. For characters that is the line break.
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
    /// Whether it was scored as the unknown word.
    pub oov: bool,
}

impl Sentence {
    /// The perplexity of its tokens.
    pub fn perplexity(&self) -> f64 {
        10f64.powf(-self.log10 / self.tokens.len().max(1) as f64)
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
            inputs: OnceLock::new(),
        }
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
        ScoreStream { independent: true, ..self.stream(boundaries) }.score(lines)
    }

    /// For the consecutive lines of one text: a continuous model carries its context across them.
    pub fn stream(&self, boundaries: Boundaries) -> ScoreStream<'_> {
        ScoreStream {
            scorer: self,
            boundaries,
            independent: !self.model.continuous,
            history: History::new(&self.model, boundaries.bos),
            ngram_history: self.mixture.as_ref().map_or(Vec::new(), |mixture| mixture.start(boundaries.bos)),
            tokens: Vec::new(),
            ngram: Vec::new(),
        }
    }
}

/// Scores the lines of one text, a batch at a time.
#[derive(Debug)]
pub struct ScoreStream<'a> {
    scorer: &'a Scorer,
    boundaries: Boundaries,
    independent: bool,
    history: History,
    ngram_history: Vec<u32>,
    /// The tokens that wait to be scored, and under a mixture their n-gram probabilities.
    tokens: Vec<Token>,
    ngram: Vec<f64>,
}

impl ScoreStream<'_> {
    /// Scores the next lines. A blank one is an empty sentence.
    pub fn score(&mut self, lines: &[impl AsRef<str>]) -> Result<Vec<Sentence>> {
        let (model, Boundaries { bos, eos }) = (&self.scorer.model, self.boundaries);
        let mut sentences = Vec::with_capacity(lines.len());
        for line in lines {
            let mut padding = self.independent.then(|| History::padding(model, bos));
            if let Some(mixture) = &self.scorer.mixture {
                self.ngram_history = mixture.start(bos);
            }
            let mut tokens = Vec::new();
            let mut push = |word: &str| {
                let oov = self.push(word, padding.take());
                tokens.push(TokenScore { word: word.to_string(), log10: 0.0, oov });
            };
            model.text.split(line.as_ref(), &mut push);
            if eos {
                push(model.text.line_end());
            }
            sentences.push(Sentence { log10: 0.0, tokens });
        }

        let mut scores = self.flush()?.into_iter();
        for sentence in &mut sentences {
            for (token, score) in sentence.tokens.iter_mut().zip(&mut scores) {
                token.log10 = self.scorer.mixed(score) / LN_10;
                sentence.log10 += token.log10;
            }
        }
        Ok(sentences)
    }

    /// Queues a token, after a fresh context of `padding` if given. Returns whether it is unknown.
    fn push(&mut self, word: &str, padding: Option<u32>) -> bool {
        let vocabulary = &self.scorer.model.vocabulary;
        let id = vocabulary.id_or_unknown(word);
        self.tokens.push(Token { word: id, padding });
        if let Some(mixture) = &self.scorer.mixture {
            self.ngram.push(mixture.probability(&self.ngram_history, id));
            mixture.advance(&mut self.ngram_history, word);
        }
        id == vocabulary.unknown()
    }

    /// Scores the queued tokens.
    fn flush(&mut self) -> Result<Vec<Parts>> {
        let Scorer { model, engine, .. } = self.scorer;
        let scores = engine.score(model, &mut self.history, &self.tokens);
        let ngram = self.ngram.drain(..).chain(std::iter::repeat(0.0));
        let parts = self.tokens.drain(..).zip(scores?).zip(ngram);
        Ok(parts
            .map(|((token, ln), ngram)| Parts { ln, ngram, oov: token.word == model.vocabulary.unknown() })
            .collect())
    }
}

/// A token's score before mixing.
#[derive(Clone, Copy, Debug)]
struct Parts {
    /// The model's natural log probability.
    ln: f64,
    /// The n-gram model's probability.
    ngram: f64,
    oov: bool,
}
