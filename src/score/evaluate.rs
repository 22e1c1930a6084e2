//! A text's perplexity.

use std::f64::consts::{LN_2, LN_10};

use serde::Serialize;

use super::{Engine, Parts, Queue, Scorer, stream::perplexity};
use crate::{Error, Result, Text};

/// How well a model predicts a text.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    /// The tokens scored, with each `</s>`.
    pub tokens: u64,
    /// Those outside the vocabulary, and each literal `<unk>`.
    pub oovs: u64,
    /// The log10 probability of the text.
    pub log10: f64,
    /// The perplexity of all tokens.
    pub perplexity: f64,
    /// The perplexity of the known tokens.
    pub perplexity_excluding_oovs: f64,
    /// For a character model, log2 of the perplexity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bits_per_character: Option<f64>,
    /// Under a mixture, the n-gram model's share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mix_weight: Option<f64>,
}

impl Scorer {
    /// The exact perplexity of a text, whose blank lines are skipped.
    pub fn evaluate(&self, text: Text) -> Result<Evaluation> {
        // For the known tokens and then the unknown: their count and their log probability.
        let mut totals = [(0, 0.0); 2];
        self.for_each_token(text, |parts| {
            let (count, ln) = &mut totals[usize::from(parts.oov)];
            *count += 1;
            *ln += self.mixed(parts);
        })?;
        let [(known, known_ln), (oovs, oov_ln)] = totals;
        let (tokens, ln): (u64, f64) = (known + oovs, known_ln + oov_ln);
        Ok(Evaluation {
            tokens,
            oovs,
            log10: ln / LN_10,
            perplexity: perplexity(ln, tokens),
            perplexity_excluding_oovs: perplexity(known_ln, known),
            bits_per_character: (!self.model.shape.kind.has_embeddings()).then(|| -ln / LN_2 / tokens as f64),
            mix_weight: self.mix_weight(),
        })
    }

    pub(super) fn for_each_token(&self, mut text: Text, mut visit: impl FnMut(Parts)) -> Result<()> {
        Engine::check(self.model.shape)?;
        let mut queue = Queue::new(self, true);
        let mut empty = true;
        self.model.text.read(&mut text, |word| {
            empty = false;
            queue.push(word);
            if queue.is_full() {
                queue.flush().map_err(|error| error.to_string())?.into_iter().for_each(&mut visit);
            }
            Ok(())
        })?;
        if empty {
            return Err(Error::content(text.name(), "is empty: it has no words"));
        }
        queue.flush()?.into_iter().for_each(visit);
        Ok(())
    }
}
