//! From a stretch of tokens to their log probabilities, on one core.
//!
//! Tokens go a tile at a time, so that the normaliser's terms are one matrix product:
//!
//! 1. Look up each token's rows. These loads do not depend on each other, so their cache misses overlap.
//! 2. For each token, sum its drive and score its word and its shortlist, while the next one's rows are
//!    prefetched.
//! 3. Multiply the tile's x by the terms, and take each row's log-sum-exp with its shortlist's scores.

use std::cell::RefCell;

use frbm_kernels::{
    ByteFractions, MatMut, MatRef, Matrix, TableLine, add_scaled, log_sum_exp_rows, multiply_add, sum_drives,
};

use super::{ContextScorer, MOST_WORDS, Outputs, ScoredWords, Shared, Terms, Upcoming};
use crate::{
    Result,
    model::{FittedNormalizer, SHORTLIST, repeat_row},
    parallel::TILED_ROWS,
    score::{History, Token, start},
};

/// The tokens whose terms are one product.
const TILE_TOKENS: usize = TILED_ROWS;

thread_local! {
    static BUFFERS: RefCell<Buffers> = RefCell::default();
}

/// A thread's scratch, which holds one tile.
#[derive(Default)]
pub(super) struct Buffers {
    context: ContextScorer,
    steps: Vec<Step>,
    /// u + shift, and in a second row A·p.
    drive: Matrix,
    /// Each token's x.
    inputs: Matrix,
    /// The left operand of a byte product.
    rounded: ByteFractions,
    /// Each token's terms, and then its shortlist's scores.
    summands: Matrix,
    /// The log-sum-exp of each row of `summands`.
    ln_sums: Vec<f32>,
}

/// A token of the tile.
#[derive(Clone, Copy)]
struct Step {
    words: ScoredWords,
    /// Whether a recurrent state is zero before this token.
    starts_afresh: bool,
    /// Whether it is zero after this token.
    ends_sentence: bool,
    /// The unnormalised score of the token's own word.
    score: f32,
}

/// [`Buffers::score`], with this thread's buffers.
pub(super) fn score(
    shared: Shared<'_>,
    history: &mut History,
    tokens: &[Token],
    outputs: Outputs<'_>,
) -> Result<()> {
    BUFFERS.with_borrow_mut(|buffers| buffers.score(shared, history, tokens, outputs))
}

/// The table rows that are looked up for a token: one for each context slot, and one for each word to score.
fn rows_per_token(shape: crate::Shape) -> usize {
    shape.context + MOST_WORDS
}

/// A word's natural log probability, from its score and the log of its context's summands.
fn ln_probability(fit: &FittedNormalizer, score: f32, ln_sum: f32) -> f64 {
    let ln = score - ln_sum - fit.header.offset as f32;
    // No probability is above one, whatever the fit says. Unlike `min`, this keeps a NaN.
    if ln > 0.0 { 0.0 } else { ln.into() }
}

impl Buffers {
    /// Writes the results of `tokens` to `outputs`, and moves `history` past them.
    pub(super) fn score(
        &mut self,
        shared: Shared<'_>,
        history: &mut History,
        tokens: &[Token],
        outputs: Outputs<'_>,
    ) -> Result<()> {
        let Shared { network, fit, fitted } = shared;
        let words = history.context.iter().copied().chain(tokens.iter().map(|token| token.word));
        fitted.tables.fill(network, fit, words)?;

        let mut rows = Vec::with_capacity(tokens.len().min(TILE_TOKENS) * rows_per_token(network.shape));
        let mut rest = outputs;
        for tokens in tokens.chunks(TILE_TOKENS) {
            let outputs;
            (outputs, rest) = rest.split(tokens.len());
            self.look_up(shared, &mut history.context, tokens, &mut rows)?;
            self.score_words(shared, &rows, &mut history.state, outputs.drives);
            self.normalize(shared, outputs.scores);
        }
        Ok(())
    }

    /// After [`score`](Self::score) has taken a single token, scores another `word` after that same
    /// `history`. The buffers still hold its drive and its normaliser.
    pub(super) fn score_another(&self, shared: Shared<'_>, history: &mut History, word: u32) -> Result<f64> {
        let Shared { network, fit, fitted } = shared;
        fitted.tables.fill(network, fit, std::iter::once(word))?;
        let drive = self.drive.row(0);
        let mut score = [0.0];
        self.context.score_more(network, &fitted.tables, drive, &[word], &mut score, Upcoming::default());
        let ends_sentence = !network.model.shift(&mut history.context, word);
        self.carry_state(shared, word, ends_sentence, &mut history.state);
        Ok(ln_probability(fit, score[0], self.ln_sums[0]))
    }

    /// Sets a recurrent state to what follows `word` in the context that was scored last.
    fn carry_state(
        &self,
        Shared { network, fitted, .. }: Shared<'_>,
        word: u32,
        ends_sentence: bool,
        state: &mut [f32],
    ) {
        if ends_sentence {
            state.fill(0.0);
        } else if fitted.recurrence.is_some() {
            self.context.units.after_word(network.isa, &fitted.tables.target(word).input, state);
        }
    }

    /// Step 1. Lists the tile's tokens in `steps`, and each one's table rows in `rows`: those of its context,
    /// and then those of its words to score.
    fn look_up<'a>(
        &mut self,
        shared: Shared<'a>,
        context: &mut [u32],
        tokens: &[Token],
        rows: &mut Vec<&'a [TableLine]>,
    ) -> Result<()> {
        let Shared { network, fit, fitted } = shared;
        let tables = &fitted.tables;
        self.steps.clear();
        rows.clear();
        for token in tokens {
            if let Some(padding) = token.padding {
                start::fill_context(network.model, context, padding);
                tables.fill(network, fit, context.iter().copied())?;
            }
            rows.extend(context.iter().enumerate().map(|(slot, &word)| tables.context(word, slot)));

            let last_word = context[context.len() - 1];
            let words = ScoredWords::new(token.word, fit.shortlist(last_word));
            // Every token takes the same number of rows, so a short list is filled up with empty ones.
            let input_row = |place: usize| match words.as_slice().get(place) {
                Some(&word) => &tables.target(word).input[..],
                None => &[],
            };
            rows.extend((0..MOST_WORDS).map(input_row));

            let ends_sentence = !network.model.shift(context, token.word);
            if ends_sentence {
                // The context is now all `<s>`, which may not have been met yet.
                tables.fill(network, fit, std::iter::once(context[0]))?;
            }
            let starts_afresh = token.padding.is_some();
            self.steps.push(Step { words, starts_afresh, ends_sentence, score: 0.0 });
        }
        Ok(())
    }

    /// Step 2. Sums each token's drive, scores its words, and keeps its x for the next step.
    fn score_words(
        &mut self,
        shared: Shared<'_>,
        rows: &[&[TableLine]],
        state: &mut [f32],
        mut drives: Option<MatMut<'_>>,
    ) {
        let Shared { network, fit, fitted } = shared;
        let isa = network.isa;
        let hidden = network.shape.hidden;
        let context_len = network.shape.context;
        let terms = fit.weights.rows();
        let tokens = self.steps.len();
        self.drive.reshape(2, hidden);
        self.summands.reshape(tokens, terms + SHORTLIST);
        self.inputs.reshape(tokens, hidden);

        let mut rows = rows.chunks_exact(rows_per_token(network.shape)).peekable();
        for index in 0..tokens {
            let context_rows = &rows.next().expect("each step has rows")[..context_len];
            let upcoming = rows.peek().map_or(Upcoming::default(), |rows| Upcoming {
                context: &rows[..context_len],
                words: &rows[context_len..],
            });

            let step = &mut self.steps[index];
            let (mut drive, mut carried) = self.drive.view_mut().split_rows(1);
            let drive = drive.row(0);
            sum_drives(isa, context_rows, drive);
            if let Some(recurrence) = &fitted.recurrence {
                if step.starts_afresh {
                    state.fill(0.0);
                }
                self.rounded.set(isa, MatRef::new(state, 1, hidden));
                recurrence.apply(isa, &self.rounded, carried.reborrow());
                add_scaled(isa, drive, 1.0, carried.row(0));
            }
            if let Some(drives) = &mut drives {
                drives.row(index).copy_from_slice(drive);
                add_scaled(isa, drives.row(index), -1.0, fit.shift.row(0));
            }

            let mut scores = [f32::NEG_INFINITY; MOST_WORDS];
            let words = step.words.as_slice();
            let term_inputs =
                self.context.score(network, &fitted.tables, drive, words, &mut scores, upcoming);
            step.score = scores[0];
            self.summands.row_mut(index)[terms..].copy_from_slice(&scores[1..]);
            self.inputs.row_mut(index).copy_from_slice(term_inputs);
            let Step { words, ends_sentence, .. } = *step;
            self.carry_state(shared, words.as_slice()[0], ends_sentence, state);
        }
    }

    /// Step 3. Works out the tile's terms, and from those each token's log probability.
    fn normalize(&mut self, shared: Shared<'_>, scores: &mut [f64]) {
        let Shared { network, fit, fitted } = shared;
        let isa = network.isa;
        let mut terms = self.summands.view_mut().slice_cols(0..fit.weights.rows());
        match &fitted.terms {
            Terms::Bytes(map) => {
                self.rounded.set(isa, self.inputs.view());
                map.apply(isa, &self.rounded, terms);
            }
            Terms::Floats(weights) => {
                repeat_row(fit.biases.row(0), terms.reborrow());
                multiply_add(isa, self.inputs.view(), weights, terms);
            }
        }
        self.ln_sums.resize(scores.len(), 0.0);
        log_sum_exp_rows(isa, self.summands.view(), &mut self.ln_sums);
        for ((out, step), ln_sum) in scores.iter_mut().zip(&self.steps).zip(&self.ln_sums) {
            *out = ln_probability(fit, step.score, *ln_sum);
        }
    }
}
