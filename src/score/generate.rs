//! Continuing a prompt.

use std::ops::ControlFlow;

use rand::RngExt;
use serde::Deserialize;

use super::{Scorer, TraceStep, predict::Cursor};
use crate::{
    Alphabet, Error, Model, Result,
    message::{message, option},
    random::{Key, Purpose},
    ranking::top_indices,
};

/// How to continue a prompt.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
pub struct Generation {
    /// The text to continue
    #[cfg_attr(
        feature = "cli",
        arg(long, default_value = "", hide_default_value = true, allow_hyphen_values = true)
    )]
    pub prompt: String,
    /// Tokens to add, with a line break after each sentence [default: one sentence, or 200 characters]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub length: Option<usize>,
    /// Take the likeliest word; for a character model, the argmax of one pass up and down
    #[cfg_attr(feature = "cli", arg(long))]
    pub greedy: bool,
    /// Below 1 sharpens the distribution, above 1 flattens it
    #[cfg_attr(feature = "cli", arg(long, value_name = "T", default_value_t = 1.0))]
    pub temperature: f64,
    /// Sample among the K likeliest tokens only
    #[cfg_attr(feature = "cli", arg(long, value_name = "K"))]
    pub top_k: Option<usize>,
    /// Sample among the fewest tokens whose probabilities reach P
    #[cfg_attr(feature = "cli", arg(long, value_name = "P"))]
    pub top_p: Option<f64>,
    /// The same seed gives the same text
    #[cfg_attr(feature = "cli", arg(long, value_name = "S", default_value_t = 1))]
    pub seed: u64,
    #[doc(hidden)]
    #[serde(skip)]
    #[cfg_attr(feature = "cli", arg(skip))]
    pub _more: crate::MoreFields,
}

impl Default for Generation {
    fn default() -> Self {
        Self {
            prompt: String::new(),
            length: None,
            greedy: false,
            temperature: 1.0,
            top_k: None,
            top_p: None,
            seed: 1,
            _more: crate::MoreFields,
        }
    }
}

/// Where generation stops when no length is given.
const DEFAULT_LENGTH: usize = 200;
/// The most tokens that may be asked for, all of which are kept in memory.
const LONGEST: usize = 100_000_000;

impl Generation {
    fn check(&self) -> Result<()> {
        let check = |name: &'static str, holds: bool, wanted: &str| match holds {
            true => Ok(()),
            false => Err(Error::out_of_range(name, message!("{} must be {wanted}", option(name)))),
        };
        check("temperature", self.temperature > 0.0 && self.temperature.is_finite(), "above 0")?;
        check("top_k", self.top_k != Some(0), "at least 1")?;
        check("top_p", self.top_p.is_none_or(|p| p > 0.0 && p <= 1.0), "above 0 and at most 1")?;
        check("length", self.length.is_none_or(|length| length <= LONGEST), &format!("at most {LONGEST}"))?;
        Ok(())
    }

    /// Picks a token, given log probabilities and a uniform draw.
    fn choose(&self, scores: &[f64], uniform: f64) -> usize {
        let candidates = match (self.greedy, self.top_k, self.top_p) {
            (true, ..) => top_indices(scores, 1),
            (false, None, None) => (0..scores.len()).collect(),
            (false, top_k, _) => top_indices(scores, top_k.unwrap_or(usize::MAX)),
        };
        let highest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut total = 0.0;
        let mut running_totals = Vec::with_capacity(candidates.len());
        for &word in &candidates {
            total += ((scores[word] - highest) / self.temperature).exp();
            running_totals.push(total);
        }

        // Keep the fewest candidates that reach top-p, and draw among those.
        let wanted_total = self.top_p.unwrap_or(1.0) * total;
        let last_kept = running_totals.partition_point(|&so_far| so_far < wanted_total);
        let point = uniform * running_totals[last_kept];
        let drawn = running_totals[..last_kept].partition_point(|&so_far| so_far <= point);
        candidates[drawn]
    }
}

/// Keeps the unknown class, which is no word, from being chosen. JayRnn's `^` is a symbol like the others.
pub(super) fn bar_unknown(model: &Model, scores: &mut [f64]) {
    if model.text.alphabet != Some(Alphabet::Jayrnn) {
        for id in model.vocabulary.unknown_ids() {
            scores[id as usize] = f64::NEG_INFINITY;
        }
    }
}

impl Scorer {
    /// The prompt and its continuation, in which there is no `<unk>`.
    pub fn generate(&self, generation: &Generation) -> Result<String> {
        self.generate_observed(generation, |_| ControlFlow::Continue(()))
    }

    /// [`generate`](Self::generate), calling `observe` at each step. It gets the windows of a character
    /// model's greedy pass, and if it breaks, the text so far is returned.
    pub fn generate_observed(
        &self,
        generation: &Generation,
        mut observe: impl FnMut(Option<TraceStep>) -> ControlFlow<()>,
    ) -> Result<String> {
        generation.check()?;
        let vocabulary = &self.model.vocabulary;
        let characters = !self.model.shape.kind.has_embeddings();
        let mut tokens = self.prompt_tokens(&generation.prompt);
        let length = generation.length.unwrap_or(DEFAULT_LENGTH);
        if characters && generation.greedy {
            return self.up_down(&tokens, length, |step| observe(Some(step)));
        }

        let mut rng = Key::new(generation.seed).purpose(Purpose::Generate).stream(0);
        let mut cursor = Cursor::after(self, &tokens);
        for _ in 0..length {
            let mut scores = cursor.distribution()?;
            bar_unknown(&self.model, &mut scores);
            let word = generation.choose(&scores, rng.random()) as u32;
            let ends_only_sentence = generation.length.is_none() && Some(word) == vocabulary.end();
            if observe(None).is_break() || ends_only_sentence {
                break;
            }
            tokens.push(vocabulary.word(word).to_string());
            cursor.advance(&tokens[tokens.len() - 1..]);
        }
        if characters {
            return Ok(tokens.concat());
        }
        let sentences = tokens.split(|token| token == crate::text::END).map(|sentence| sentence.join(" "));
        Ok(sentences.collect::<Vec<_>>().join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_and_temperature_reshape_the_distribution() {
        let scores = [0.1f64, 0.4, 0.2, 0.3].map(f64::ln);
        let base = Generation::default;
        for (generation, weights) in [
            (base(), [1, 4, 2, 3]),
            (Generation { temperature: 0.5, ..base() }, [1, 16, 4, 9]),
            (Generation { top_k: Some(2), ..base() }, [0, 4, 0, 3]),
            (Generation { top_p: Some(0.75), ..base() }, [0, 4, 2, 3]),
            (Generation { greedy: true, ..base() }, [0, 1, 0, 0]),
        ] {
            let total = weights.iter().sum::<i32>();
            let mut counts = [0; 4];
            for draw in 0..total {
                let uniform = (f64::from(draw) + 0.5) / f64::from(total);
                counts[generation.choose(&scores, uniform)] += 1;
            }
            assert_eq!(counts, weights, "{generation:?}");
        }
    }
}
