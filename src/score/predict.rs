//! What comes next after a piece of text.

use std::{f64::consts::LN_10, sync::OnceLock};

use serde::Serialize;

use super::{History, LogProbabilities, Scorer};
use crate::{Result, error::require, ranking::top_indices, text::END};

/// A possible next token.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// The token.
    pub word: String,
    /// Its probability.
    pub probability: f64,
    /// Its log10 probability.
    pub log10: f64,
}

/// The end of a text that is being continued.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    scorer: &'a Scorer,
    history: History,
    ngram_history: Vec<u32>,
}

impl<'a> Cursor<'a> {
    pub(super) fn after(scorer: &'a Scorer, tokens: &[String]) -> Self {
        let ngram_history = scorer.ngram_start(true);
        let mut cursor = Self { scorer, history: History::new(&scorer.model, true), ngram_history };
        cursor.advance(tokens);
        cursor
    }

    pub(super) fn advance(&mut self, tokens: &[String]) {
        let Scorer { model, engine, mixture, .. } = self.scorer;
        let ids: Vec<u32> = tokens.iter().map(|token| model.vocabulary.id_or_unknown(token)).collect();
        engine.advance(model, &mut self.history, &ids);
        if let Some(mixture) = mixture {
            for token in tokens.iter() {
                mixture.advance(&mut self.ngram_history, token);
            }
        }
    }

    /// Every token's natural log probability.
    pub(super) fn distribution(&self) -> Result<Vec<f64>> {
        let Scorer { model, engine, mixture, .. } = self.scorer;
        let mut scores = engine.distribution(model, &self.history)?;
        if let Some(mixture) = mixture {
            for (word, ln) in (0..).zip(&mut scores) {
                let ngram = mixture.ln_probability(&self.ngram_history, word);
                *ln = self.scorer.mixed(LogProbabilities { own: *ln, ngram, oov: false });
            }
        }
        Ok(scores)
    }
}

impl Scorer {
    /// The tokens of a sentence that is to be continued.
    pub(super) fn prompt_tokens(&self, prompt: &str) -> Vec<String> {
        let mut tokens = Vec::new();
        let has_written_end = self.model.text.split(prompt, |token| {
            self.count(token, self.model.vocabulary.id_or_unknown(token));
            tokens.push(token.to_string());
        });
        if has_written_end {
            tokens.push(END.to_string());
        }
        tokens
    }

    /// The `count` likeliest tokens after `context`, the start of a sentence, likeliest first.
    pub fn predict(&self, context: &str, count: usize) -> Result<Vec<Prediction>> {
        let scores = Cursor::after(self, &self.prompt_tokens(context)).distribution()?;
        let prediction = |word: usize| Prediction {
            word: self.model.vocabulary.words()[word].clone(),
            probability: scores[word].exp(),
            log10: scores[word] / LN_10,
        };
        Ok(top_indices(&scores, count).into_iter().map(prediction).collect())
    }

    /// Each candidate's log10 probability after `context`, plus one constant that depends only on the
    /// context. It skips the normaliser, and takes H operations for a word that it has seen before.
    pub fn unnormalized_log10(&self, context: &str, candidates: &[impl AsRef<str>]) -> Result<Vec<f64>> {
        require!(self.mixture.is_none(), "unnormalised scores cannot be mixed with an n-gram model");
        let model = &self.model;
        let network = self.engine.network(model);
        let cursor = Cursor::after(self, &self.prompt_tokens(context));
        let drive = self.engine.next_drive(model, &cursor.history)?;
        let inputs = self.inputs.get_or_init(|| (0..model.shape.words).map(|_| OnceLock::new()).collect());
        let score = |word: u32| {
            let input = inputs[word as usize].get_or_init(|| self.engine.input(model, word));
            let gain = model.shape.kind.head().gain(network.isa, drive.row(0), input);
            gain + network.word_term(word)
        };
        let log10 = |candidate: &str| {
            let word = model.text.normalize_word(candidate);
            let id = model.vocabulary.id_or_unknown(&word);
            (f64::from(score(id)) + self.ln_spelling(&word, id)) / LN_10
        };
        Ok(candidates.iter().map(|candidate| log10(candidate.as_ref())).collect())
    }
}
