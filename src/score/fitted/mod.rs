//! Scoring with a [fitted normaliser](FittedNormalizer), in time that does not grow with the vocabulary.
//!
//! | File | Job |
//! | --- | --- |
//! | this one | cuts the tokens into stretches, one a task |
//! | [`tile`] | takes a few dozen tokens from their ids to their log probabilities |
//! | [`single`] | takes one word, for a decoder |
//! | [`context`] | scores one token's word and shortlist |
//! | [`tables`] | keeps each word's projections |
//!
//! A token's score depends only on its history, so neither the batch nor the thread count changes it.

mod context;
mod single;
mod tables;
mod tile;

use std::{
    ops::Range,
    sync::atomic::{AtomicBool, Ordering},
};

pub(crate) use context::{ContextScorer, MOST_WORDS, ScoredWords, Upcoming};
use frbm_kernels::{ByteAffine, Isa, MatMut, Packed};
use rayon::prelude::*;
pub(crate) use tables::Tables;

use super::{Engine, History, Token, engine::check_finite, start};
use crate::{
    Model, Result,
    model::{FittedNormalizer, Network},
    parallel::blocks,
};

/// The tokens in a *stretch*, which is one thread's task. The words that are new in a stretch are projected
/// together, which is efficient only if there are many.
const STRETCH_TOKENS: usize = 4096;
/// The most memory that [`Fitted::fill_commonest`] takes.
const FILLED_AHEAD_BYTES: usize = 1 << 28;

/// The normaliser's terms, ready to be multiplied.
#[derive(Debug)]
enum Terms {
    /// Of hidden probabilities, which fit bytes.
    Bytes(ByteAffine),
    /// Of a log-bilinear model's drive, which has no bounds.
    Floats(Packed),
}

/// What fitted scoring derives from a model. Every call must pass that same model.
#[derive(Debug)]
pub(crate) struct Fitted {
    tables: Tables,
    terms: Terms,
    /// A, in a recurrent model.
    recurrence: Option<ByteAffine>,
    /// Whether [`fill_commonest`](Self::fill_commonest) has been called.
    is_filled_ahead: AtomicBool,
}

/// All that a task reads.
#[derive(Clone, Copy)]
struct Shared<'a> {
    network: Network<'a>,
    fit: &'a FittedNormalizer,
    fitted: &'a Fitted,
}

impl Fitted {
    /// For a model that has a fitted normaliser.
    pub(crate) fn new(isa: Isa, model: &Model) -> Result<Self> {
        let tables = Tables::new(model.shape)?;
        let fit = fit_of(model);
        let center = fit.center.row(0);
        let terms = if model.shape.kind.has_hidden_units() {
            Terms::Bytes(ByteAffine::new(isa, fit.weights.view(), fit.biases.row(0), center))
        } else {
            Terms::Floats(Packed::new(isa, fit.weights.view().t()))
        };
        let no_biases = vec![0.0; model.shape.hidden];
        let recurrent = model.layer().recurrent.as_ref();
        let recurrence = recurrent.map(|weights| ByteAffine::new(isa, weights.view(), &no_biases, center));
        Ok(Self { tables, terms, recurrence, is_filled_ahead: AtomicBool::new(false) })
    }

    /// Tabulates the vocabulary's first words, which are the commonest, for a caller that will score a word
    /// at a time. Projecting words one at a time costs ten times as much for each, and every forked process
    /// would do it again.
    pub(super) fn fill_commonest(&self, engine: &Engine, model: &Model) {
        if self.is_filled_ahead.swap(true, Ordering::Relaxed) {
            return;
        }
        let words = model.shape.words.min(FILLED_AHEAD_BYTES / Tables::word_bytes(model.shape));
        // If they do not all fit in memory, the few that the caller goes on to score still may.
        self.tables.fill(engine.network(model), fit_of(model), 0..words as u32).ok();
    }

    /// Sets each token's natural log probability, and its drive if `drives` is given. Moves `history` past
    /// the tokens.
    pub(crate) fn score(
        &self,
        engine: &Engine,
        model: &Model,
        history: &mut History,
        tokens: &[Token],
        outputs: Outputs<'_>,
    ) -> Result<()> {
        let shared = Shared { network: engine.network(model), fit: fit_of(model), fitted: self };
        start::prepare_stand_ins_of(engine, model, &history.context, tokens);
        if tokens.len() <= STRETCH_TOKENS {
            return score_stretch(shared, history, tokens, outputs);
        }

        let mut tasks = Vec::new();
        let mut rest = outputs;
        for stretch in stretches(model, tokens) {
            let outputs;
            (outputs, rest) = rest.split(stretch.len());
            let history = history_before(model, history, &tokens[..stretch.start]);
            tasks.push((history, &tokens[stretch], outputs));
        }
        let run_task = |(mut history, tokens, outputs)| {
            score_stretch(shared, &mut history, tokens, outputs)?;
            Ok(history)
        };
        let results = tasks.into_par_iter().with_max_len(1).map(run_task);
        let mut histories: Vec<History> = results.collect::<Result<_>>()?;
        *history = histories.pop().expect("there are tokens");
        Ok(())
    }
}

/// Scores some tokens on this core, and refuses scores that have overflowed.
fn score_stretch(
    shared: Shared<'_>,
    history: &mut History,
    tokens: &[Token],
    outputs: Outputs<'_>,
) -> Result<()> {
    let Outputs { scores, mut drives } = outputs;
    let drives = drives.as_mut().map(MatMut::reborrow);
    tile::score(shared, history, tokens, Outputs { scores, drives })?;
    check_finite(scores)
}

/// Where the results of some tokens go.
pub(crate) struct Outputs<'a> {
    pub scores: &'a mut [f64],
    pub drives: Option<MatMut<'a>>,
}

impl Outputs<'_> {
    fn split(self, at: usize) -> (Self, Self) {
        let (first, second) = self.scores.split_at_mut(at);
        let (first_drives, second_drives) = self.drives.map(|drives| drives.split_rows(at)).unzip();
        (Self { scores: first, drives: first_drives }, Self { scores: second, drives: second_drives })
    }
}

fn fit_of(model: &Model) -> &FittedNormalizer {
    model.fits.normalizer.as_ref().expect("the model has a fitted normaliser")
}

/// Cuts `tokens` into stretches that can be scored apart. In a recurrent model a stretch can begin only where
/// the state starts afresh.
fn stretches(model: &Model, tokens: &[Token]) -> Vec<Range<usize>> {
    if !model.shape.kind.is_recurrent() {
        return blocks(tokens.len(), STRETCH_TOKENS).collect();
    }
    let begins_afresh =
        |&at: &usize| tokens[at].padding.is_some() || model.restarts_after(tokens[at - 1].word);
    let mut stretches = Vec::new();
    let mut start = 0;
    while start < tokens.len() {
        let end = (start + STRETCH_TOKENS..tokens.len()).find(begins_afresh).unwrap_or(tokens.len());
        stretches.push(start..end);
        start = end;
    }
    stretches
}

/// The history at the start of a stretch. `earlier` are all the tokens before it, and `first` is the history
/// before those.
fn history_before(model: &Model, first: &History, earlier: &[Token]) -> History {
    let mut history = first.clone();
    let still_in_context = &earlier[earlier.len().saturating_sub(model.shape.context)..];
    for token in still_in_context {
        if let Some(padding) = token.padding {
            start::fill_context(model, &mut history.context, padding);
        }
        model.shift(&mut history.context, token.word);
    }
    // Every stretch but the first begins where a recurrent state starts afresh.
    if !earlier.is_empty() {
        history.state.fill(0.0);
    }
    history
}
