//! When to validate, and on how much text.
//!
//! Exact scoring costs far more for a token than training does. So validation has a budget, as a share of the
//! run's [work](cost), and each round scores the same sample of the size that the budget allows.

use std::ops::Range;

use frbm_kernels::Isa;

use super::cost;
use crate::{
    Model, Vocabulary,
    score::{Engine, History, Token},
    text::{Corpus, Spelling, TokenizedText},
    train::{initialize::log_unigram, order::Order, settings::Setup},
};

/// The share of training's work that validation may add.
const SHARE: f64 = 0.08;
/// Fine-tuning is short and soon overfits, so it is worth watching more closely.
const FINE_TUNING_SHARE: f64 = 1.0;
/// The most tokens between validations, however long an epoch is.
const LONGEST_ROUND: usize = 4_000_000;
const SHORTEST_ROUND_STEPS: u64 = 20;
/// A run of fewer epochs than this validates within them, so that its curve has about this many points.
const FEWEST_POINTS: f64 = 4.0;
/// Rounds grow until the budget allows a sample of this size.
const SMALLEST_SAMPLE: f64 = 500.0;
/// A larger sample would tell no more.
const LARGEST_SAMPLE: f64 = 250_000.0;
/// A sample is taken in spans of at least about this many tokens, and in at most so many spans.
const SPAN_TOKENS: usize = 200;
const MOST_SPANS: usize = 100;
/// The training tokens on which divergence is judged.
pub(super) const PROBE_TOKENS: usize = 500;
/// How many times its [baseline](Probe::failing_perplexity) a model's perplexity may be before it has failed.
const FAILING_MARGIN: f64 = 1.5;

/// How often a run validates, and on how much.
pub(super) struct Rounds {
    /// The steps between validations.
    pub steps: u64,
    /// The tokens that each validation may score.
    pub affordable_tokens: usize,
}

impl Rounds {
    pub(super) fn plan(setup: &Setup, tokens: usize, fine_tuning: bool) -> Self {
        let Setup { shape, settings, .. } = setup;
        let order = Order::new(*shape, settings, tokens);
        let run_steps = settings.planned_steps(order.epoch_steps());
        let step_work = order.batch as f64 * cost::training_work(*shape, settings, &order);
        let share = if fine_tuning { FINE_TUNING_SHARE } else { SHARE };
        let budget = step_work * run_steps as f64 * share;
        let (per_token, per_call) = cost::scoring_work(*shape);
        // The tokens that each validation can score, if rounds have this many steps.
        let affordable = |round_steps: u64| {
            let rounds = run_steps.div_ceil(round_steps);
            (budget / rounds as f64 - per_call) / per_token
        };

        let steps = settings.iteration_steps().unwrap_or_else(|| {
            let for_long_text = order.windows.div_ceil(LONGEST_ROUND);
            let for_short_run = (FEWEST_POINTS / settings.epochs) as usize;
            let rounds_per_epoch = for_long_text.max(for_short_run);
            let mut steps = order.epoch_steps().div_ceil(rounds_per_epoch as u64);
            while steps < run_steps && (steps < SHORTEST_ROUND_STEPS || affordable(steps) < SMALLEST_SAMPLE) {
                steps *= 2;
            }
            steps
        });
        Self { steps, affordable_tokens: affordable(steps).clamp(SMALLEST_SAMPLE, LARGEST_SAMPLE) as usize }
    }
}

/// A text to validate on.
pub(super) struct ValidationText {
    pub corpus: Corpus,
    /// For each token, the log probability of its spelling if it is unknown, and otherwise zero.
    ln_spellings: Vec<f64>,
}

impl ValidationText {
    /// `ids` has the id in `vocabulary` of each of the text's words.
    pub(super) fn new(text: TokenizedText, ids: &[u32], vocabulary: &Vocabulary) -> Self {
        let spelling = Spelling::new(vocabulary);
        let ln_spelling = |word: &str, id: u32| {
            if id == vocabulary.unknown() { spelling.ln_probability(word) } else { 0.0 }
        };
        let of_words: Vec<f64> =
            text.words.iter().zip(ids).map(|(word, &id)| ln_spelling(word, id)).collect();
        let ln_spellings = text.tokens.iter().map(|&token| of_words[token as usize]).collect();
        Self { corpus: Corpus::new(text, ids, vocabulary.clone()), ln_spellings }
    }

    /// The whole text, or an even sample of about `most` tokens.
    pub(super) fn sample(&self, model: &Model, most: usize) -> Sample {
        let spans = sample_spans(model, &self.corpus.tokens, most);
        let ln_spelling = spans.iter().flat_map(|span| &self.ln_spellings[span.clone()]).sum();
        Sample { ln_spelling, ..Sample::of_spans(model, &self.corpus.tokens, spans) }
    }
}

/// A fixed sample of a text.
#[derive(Debug)]
pub(super) struct Sample {
    pub tokens: Vec<Token>,
    /// The log probability of its unknown words' spellings, which training does not change.
    ln_spelling: f64,
}

impl Sample {
    fn of_spans(model: &Model, text: &[u32], spans: Vec<Range<usize>>) -> Self {
        let mut tokens = Vec::new();
        for span in spans {
            tokens.extend(Token::span(&text[span], History::padding(model, true)));
        }
        Self { tokens, ln_spelling: 0.0 }
    }

    pub(super) fn unknown_tokens(&self, model: &Model) -> usize {
        self.tokens.iter().filter(|token| token.word == model.vocabulary.unknown()).count()
    }

    /// The exact perplexity, as `frbm eval` gives it. It is infinite if scores overflow.
    pub(super) fn perplexity(&self, isa: Isa, model: &Model) -> f64 {
        let engine = Engine::new(isa, model);
        let Ok(scores) = engine.score(model, &mut History::new(model, true), &self.tokens) else {
            return f64::INFINITY;
        };
        let ln = scores.iter().sum::<f64>() + self.ln_spelling;
        (-ln / scores.len() as f64).exp()
    }
}

/// Training text on which a model shows whether it has diverged.
pub(super) struct Probe {
    pub sample: Sample,
    /// The perplexity above which training has failed. It is that of a uniform guess, or a margin above the
    /// *baseline* if that is higher. The baseline is the perplexity of the unigram model, or of the model
    /// that the run started from if that was worse.
    pub failing_perplexity: f64,
}

impl Probe {
    /// `model` is the one that the run starts from.
    pub(super) fn new(isa: Isa, model: &Model, text: &[u32], counts: &[u64], fine_tuning: bool) -> Self {
        let sample = Sample::of_spans(model, text, sample_spans(model, text, PROBE_TOKENS));
        let unigram: Vec<f64> = log_unigram(counts).collect();
        let ln: f64 = sample.tokens.iter().map(|token| unigram[token.word as usize]).sum();
        let mut baseline = (-ln / sample.tokens.len() as f64).exp();
        if fine_tuning {
            baseline = baseline.max(sample.perplexity(isa, model));
        }
        Self { sample, failing_perplexity: (FAILING_MARGIN * baseline).max(counts.len() as f64) }
    }
}

fn sample_spans(model: &Model, text: &[u32], most: usize) -> Vec<Range<usize>> {
    if text.len() <= most {
        return std::iter::once(0..text.len()).collect();
    }
    let count = (most / SPAN_TOKENS).clamp(1, MOST_SPANS);
    spread_spans(text, model.vocabulary.end(), count, most)
}

/// Up to `count` evenly spread spans of about `total` tokens in all. Each starts at a sentence and ends at
/// one, unless sentences are longer than spans. Format-1 runs held out these, so they must not change.
pub(super) fn spread_spans(
    text: &[u32],
    sentence_end: Option<u32>,
    count: usize,
    total: usize,
) -> Vec<Range<usize>> {
    let count = count.min(total).max(1);
    let length = total / count;
    let period = text.len() / count;
    // Moves a place back to the start of its sentence, unless that is more than half a span away.
    let sentence_start = |at: usize| {
        let since_end =
            text[..at].iter().rev().take(length / 2).position(|&token| Some(token) == sentence_end);
        at - since_end.unwrap_or(0)
    };
    let span = |index: usize| {
        let end = sentence_start((index + 1) * period);
        let end_of_last_span = sentence_start(index * period);
        let start = sentence_start(end.saturating_sub(length)).max(end_of_last_span);
        start..end
    };
    (0..count).map(span).collect()
}
