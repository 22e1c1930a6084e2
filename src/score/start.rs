//! The context of a line when the words before it are not given. It is named by its *padding*, the id in
//! the newest slot.
//!
//! | Padding | Older slots | Starts |
//! | --- | --- | --- |
//! | `<s>`, or a character model's space | the same | a sentence, as in training |
//! | `</s>` | [`LAST_WORD`], and before it [`ANY_WORD`] | a sentence under a continuous model, which never learnt `<s>` |
//! | [`ANY_WORD`] | the same | a fragment |
//!
//! A recurrent state starts at zero. On validation text that beats the state that a run of average words
//! leads to.

use frbm_kernels::{Isa, add_scaled};

use super::{Engine, History, Token};
use crate::{
    Model,
    model::{ANY_WORD, LAST_WORD, StandIns},
    ranking::top_indices,
};

/// The embedding of [`LAST_WORD`] is a mean over this many of the commonest words. Each costs as much as
/// scoring a token.
const LAST_WORD_CANDIDATES: usize = 64;

/// The padding of a line that starts a sentence, or of one that starts in the middle.
pub(super) fn padding(model: &Model, sentence_start: bool) -> u32 {
    match model.vocabulary.end() {
        Some(_) if !sentence_start => ANY_WORD,
        Some(end) if model.continuous => end,
        _ => model.vocabulary.start(),
    }
}

/// Sets `context` to the start that `padding` names.
pub(super) fn fill_context(model: &Model, context: &mut [u32], padding: u32) {
    context.fill(if padding == model.vocabulary.start() { padding } else { ANY_WORD });
    context[context.len() - 1] = padding;
    if let [.., before_end, _] = context
        && Some(padding) == model.vocabulary.end()
    {
        *before_end = LAST_WORD;
    }
}

/// [`prepare_stand_ins`] for `context`, and for the starts of `tokens`.
pub(super) fn prepare_stand_ins_of(engine: &Engine, model: &Model, context: &[u32], tokens: &[Token]) {
    prepare_stand_ins(engine, model, context);
    let mut prepared = model.vocabulary.start();
    for padding in tokens.iter().filter_map(|token| token.padding) {
        // Nearly all lines start alike, so only a change of padding is looked into.
        if padding != prepared {
            prepared = padding;
            let mut context = context.to_vec();
            fill_context(model, &mut context, padding);
            prepare_stand_ins(engine, model, &context);
        }
    }
}

/// Gives the stand-ins among `words` their embeddings, unless they have them already.
pub(super) fn prepare_stand_ins(engine: &Engine, model: &Model, words: &[u32]) {
    let network = engine.network(model);
    let StandIns { any_word, last_word } = network.stand_ins();
    if any_word.get().is_none() && words.contains(&ANY_WORD) {
        any_word.get_or_init(|| weighted_embedding(network.isa, model, model.word_frequencies()));
    }
    if let Some(end) = model.vocabulary.end()
        && last_word.get().is_none()
        && words.contains(&LAST_WORD)
    {
        // Not `get_or_init`: a thread that stole another caller's task in there would wait for itself.
        last_word.set(last_word_embedding(engine, model, end)).ok();
    }
}

/// The mean of the embeddings before `</s>`, by Bayes's rule: P(w | `</s>` next) ∝ P(w) · P(`</s>` | w).
fn last_word_embedding(engine: &Engine, model: &Model, end: u32) -> Vec<f32> {
    let (words, frequencies): (Vec<u32>, Vec<f64>) = model.word_frequencies().unzip();
    let commonest = top_indices(&frequencies, LAST_WORD_CANDIDATES);
    let ends: Vec<Token> =
        commonest.iter().map(|&at| Token { word: end, padding: Some(words[at]) }).collect();
    // If these scores overflow, so will the caller's, which reports it.
    let ln_ends = engine.score(model, &mut History::new(model, false), &ends).unwrap_or_default();

    let highest = ln_ends.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let mut weights = Vec::new();
    for (&at, ln_end) in commonest.iter().zip(ln_ends) {
        weights.push((words[at], frequencies[at] * (ln_end - highest).exp()));
    }
    let total = weights.iter().map(|(_, weight)| weight).sum::<f64>().max(f64::MIN_POSITIVE);
    let shares = weights.into_iter().map(|(word, weight)| (word, weight / total));
    weighted_embedding(engine.network(model).isa, model, shares)
}

fn weighted_embedding(isa: Isa, model: &Model, shares: impl Iterator<Item = (u32, f64)>) -> Vec<f32> {
    let mut sum = vec![0.0; model.shape.features];
    for (word, share) in shares {
        let embedding = model.parameters.word_tensors().embeddings.row(word as usize);
        add_scaled(isa, &mut sum, share as f32, embedding);
    }
    sum
}
