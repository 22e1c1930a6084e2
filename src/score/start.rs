//! The context of a line when the words before it are not given. It is named by its *padding*, the id in
//! the newest slot.
//!
//! | Padding | Older slots | Starts |
//! | --- | --- | --- |
//! | `<s>`, or a character model's space | the same | a sentence, as in training |
//! | `</s>` | [`ANY_WORD`] | a sentence under a continuous model, which never learnt `<s>` |
//! | [`ANY_WORD`] | the same | a fragment |
//!
//! A recurrent state starts at zero. On validation text that beats the state that a run of average words
//! leads to.

use frbm_kernels::{Isa, add_scaled};

use crate::Model;

/// Stands for a word that is not given. Its embedding is [`mean_embedding`].
pub(super) const ANY_WORD: u32 = u32::MAX;

/// The padding of a line that starts a sentence, or of one that starts in the middle.
pub(super) fn padding(model: &Model, sentence_start: bool) -> u32 {
    match model.vocabulary.end() {
        Some(_) if !sentence_start => ANY_WORD,
        Some(end) if model.continuous => end,
        _ => model.vocabulary.start(),
    }
}

pub(super) fn fill_context(model: &Model, context: &mut [u32], padding: u32) {
    context.fill(if padding == model.vocabulary.start() { padding } else { ANY_WORD });
    context[context.len() - 1] = padding;
}

/// The mean of the embeddings in running text.
pub(super) fn mean_embedding(isa: Isa, model: &Model) -> Vec<f32> {
    let mut mean = vec![0.0; model.shape.features];
    for (word, frequency) in model.word_frequencies() {
        add_scaled(isa, &mut mean, frequency as f32, model.parameters.embeddings.row(word as usize));
    }
    mean
}
