//! Refuses a text of which the vocabulary knows too little, and says what the likely cause is.

use std::path::Path;

use crate::{
    Error, Result, Vocabulary,
    error::excerpt,
    message::message,
    text::{TokenizedText, UnknownWords},
};

/// Training is refused if the vocabulary knows less than this share of the text's words.
const LEAST_KNOWN_SHARE: f64 = 0.2;
/// Validation text is refused if it is known less than this well, relative to the training text.
const LEAST_VALIDATION_COVERAGE: f64 = 1.0 / 3.0;

/// Returns the share of the training text's words that are known, unless that is too small to learn from.
pub(super) fn check_training_words(
    name: &str,
    text: &TokenizedText,
    vocabulary: &Vocabulary,
    vocabulary_file: Option<&Path>,
) -> Result<f64> {
    let unknown = unknown_words(text, vocabulary);
    let known = 1.0 - unknown.share();
    // One more known word is allowed for, since in a text of a few words a single one tips the share.
    if known + 1.0 / unknown.words.max(1) as f64 >= LEAST_KNOWN_SHARE {
        return Ok(known);
    }
    let percent = 100.0 * unknown.share();
    let mut cause = message!(
        "{percent:.0}% of it is outside the vocabulary, which leaves next to nothing to learn; \
         the vocabulary is too small, or {}",
        unknown.likely_cause(vocabulary)
    );
    if let Some(path) = vocabulary_file {
        // The first words show if the file was read in a way that the user did not expect.
        const WORDS_SHOWN: usize = 5;
        let words = vocabulary.ordinary_words().take(WORDS_SHOWN);
        let first: Vec<String> = words.map(|(_, word)| excerpt(word)).collect();
        let first = first.join(", ");
        let file = path.display();
        cause = message!("{}; with {file} as it was read, the vocabulary starts {first}", cause);
    }
    Err(Error::content(name, cause))
}

/// Refuses validation text that is mostly unknown words. It would favour the model that predicts `<unk>`
/// most, which is an untrained one.
pub(super) fn check_validation_words(
    name: &str,
    text: &TokenizedText,
    vocabulary: &Vocabulary,
    known_in_training: f64,
) -> Result<()> {
    let unknown = unknown_words(text, vocabulary);
    if 1.0 - unknown.share() >= LEAST_VALIDATION_COVERAGE * known_in_training {
        return Ok(());
    }
    let percent = 100.0 * unknown.share();
    let training_percent = 100.0 * (1.0 - known_in_training);
    let cause = message!(
        "{percent:.0}% of this validation text is outside the vocabulary, against {training_percent:.0}% of \
         the training text, so it cannot guide the run; {}",
        unknown.likely_cause(vocabulary)
    );
    Err(Error::content(name, cause))
}

/// The unknown words of an even sample of the text, which is plenty to tell their share.
fn unknown_words(text: &TokenizedText, vocabulary: &Vocabulary) -> UnknownWords {
    const SPAN_TOKENS: usize = 1000;
    const SPANS: usize = 200;
    let stride = text.tokens.len().div_ceil(SPANS * SPAN_TOKENS);
    let mut unknown = UnknownWords::default();
    for &token in text.tokens.chunks(SPAN_TOKENS).step_by(stride).flatten() {
        let word = &text.words[token as usize];
        unknown.add(vocabulary, word, vocabulary.id_or_unknown(word));
    }
    unknown
}
