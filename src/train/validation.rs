//! When to validate, and on how much text.

use frbm_kernels::Isa;

use super::{Trainer, cost, initialize::log_unigram};
use crate::{
    Model,
    score::{Engine, History, Token},
    text::Corpus,
};

/// The share of training's work that validation may add. With what the estimates miss, it stays under a fifth.
const SHARE: f64 = 0.15;
/// The most tokens between validations, however long an epoch is.
const LONGEST_ROUND: usize = 4_000_000;
const SHORTEST_ROUND_STEPS: u64 = 20;
/// Rounds grow until the budget allows a sample of this size.
const SMALLEST_SAMPLE: f64 = 500.0;
const LARGEST_SAMPLE: f64 = 250_000.0;

/// The tokens to hold out of a text that comes without validation text. Very small texts need them all.
pub(super) fn held_out_size(tokens: usize) -> Option<usize> {
    (tokens >= 2000).then_some((tokens / 25).min(50_000))
}

/// The steps between validations, and the tokens that each can afford.
pub(super) fn plan_rounds(trainer: &Trainer) -> (u64, usize) {
    let Trainer { model, settings, order, .. } = trainer;
    let (epoch, steps) = (order.epoch_steps(), trainer.state.schedule.end());
    let step_work = trainer.step_work();
    let (per_token, per_call) = cost::scoring_work(model.shape);
    let affordable =
        |round: u64| (SHARE * step_work * steps as f64 / steps.div_ceil(round) as f64 - per_call) / per_token;

    let mut round = match settings.iterations {
        Some(_) => settings.epochs.into(),
        // A short run still gets a few points on its curve.
        None => {
            epoch.div_ceil(order.windows.div_ceil(LONGEST_ROUND).max(4 / settings.epochs as usize) as u64)
        }
    };
    while settings.iterations.is_none()
        && round < steps
        && (round < SHORTEST_ROUND_STEPS || affordable(round) < SMALLEST_SAMPLE)
    {
        round *= 2;
    }
    (round, affordable(round).clamp(100.0, LARGEST_SAMPLE) as usize)
}

/// A fixed sample of a text.
#[derive(Debug)]
pub(super) struct Sample(pub Vec<Token>);

impl Sample {
    pub(super) fn new(text: &Corpus, most: usize) -> Self {
        let spans = if text.tokens.len() <= most { 1 } else { (most / 200).clamp(1, 100) };
        let mut tokens: Vec<Token> = Vec::new();
        for span in text.spans(spans, most.min(text.tokens.len())) {
            let padding = std::iter::once(Some(text.vocabulary.start())).chain(std::iter::repeat(None));
            tokens.extend(
                text.tokens[span].iter().zip(padding).map(|(&word, padding)| Token { word, padding }),
            );
        }
        Self(tokens)
    }

    /// The exact perplexity, which is infinite if scores overflow.
    pub(super) fn perplexity(&self, isa: Isa, model: &Model) -> f64 {
        let scores = Engine::new(isa, model).score(model, &mut History::new(model, true), &self.0);
        scores.map_or(f64::INFINITY, |scores| (-scores.iter().sum::<f64>() / scores.len() as f64).exp())
    }

    /// The perplexity above which training on this text has failed: that of a uniform guess, with a
    /// margin where the text's own words are nearly uniform.
    pub(super) fn failing_perplexity(&self, counts: &[u64]) -> f64 {
        let unigram: Vec<f64> = log_unigram(counts).collect();
        let ln: f64 = self.0.iter().map(|token| unigram[token.word as usize]).sum();
        (1.5 * (-ln / self.0.len() as f64).exp()).max(counts.len() as f64)
    }
}
