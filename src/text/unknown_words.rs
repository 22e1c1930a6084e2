//! How much of a text is unknown to a vocabulary, and the likely reason.

use foldhash::HashSet;

use super::{END, Vocabulary, unspaced};
use crate::{
    Message,
    error::excerpt,
    message::{message, switch},
};

/// The share of unknown words from which a user should be told. Text like the training text stays below.
const LARGE_SHARE: f64 = 0.2;
/// The unknown words that are kept to guess from, and the characters that are kept of each.
const SAMPLE_WORDS: usize = 500;
const SAMPLE_CHARACTERS: usize = 100;
/// Few real words are this long in UTF-8, in any script.
const LONG_WORD_BYTES: usize = 24;

/// A count of a text's unknown words. A literal `<unk>` does not count as one, and `</s>` is not counted at
/// all.
#[derive(Clone, Debug, Default)]
pub(crate) struct UnknownWords {
    pub words: u64,
    pub unknown: u64,
    /// The first unknown words.
    sample: Vec<String>,
}

impl UnknownWords {
    /// Counts a token, whose id in `vocabulary` is `id`.
    pub(crate) fn add(&mut self, vocabulary: &Vocabulary, token: &str, id: u32) {
        self.words += u64::from(token != END);
        if !vocabulary.lacks(token, id) {
            return;
        }
        self.unknown += 1;
        if self.sample.len() < SAMPLE_WORDS {
            self.sample.push(token.chars().take(SAMPLE_CHARACTERS).collect());
        }
    }

    pub(crate) fn share(&self) -> f64 {
        self.unknown as f64 / self.words.max(1) as f64
    }

    /// If the share is large, a sentence that gives it and its likely cause.
    pub(crate) fn note(&self, vocabulary: &Vocabulary) -> Option<Message> {
        let example = self.sample.first().filter(|_| self.share() >= LARGE_SHARE)?;
        let Self { words, unknown, .. } = self;
        let items = if vocabulary.has_characters() { "characters" } else { "words" };
        let percent = 100.0 * self.share();
        let example = excerpt(example);
        let cause = self.likely_cause(vocabulary);
        Some(message!(
            "{unknown} of {words} {items} ({percent:.0}%) are unknown to the model, such as {example}; {}",
            cause
        ))
    }

    /// The cause that explains most of the unknown words, as a clause for a message.
    pub(crate) fn likely_cause(&self, vocabulary: &Vocabulary) -> Message {
        let in_another_case = self.known_in_another_case(vocabulary);
        let count =
            |explains: &dyn Fn(&str) -> bool| self.sample.iter().filter(|word| explains(word)).count();
        let is_known_without_punctuation = |word: &str| {
            let bare = word.trim_matches(|character: char| !character.is_alphanumeric());
            vocabulary.id(bare).is_some()
        };
        let causes = [
            (
                count(&|word| in_another_case.contains(&word.to_lowercase())),
                message!(
                    "the letter case seems to differ from the vocabulary's (a model trained with {} reads any)",
                    switch("lowercase")
                ),
            ),
            (
                count(&is_known_without_punctuation),
                message!(
                    "punctuation seems to be joined to words (a model trained with {} splits it off)",
                    switch("tokenize")
                ),
            ),
            (count(&|word| word.len() >= LONG_WORD_BYTES || unspaced::is_unspaced(word)), unspaced::advice()),
        ];
        // A cause is named only if it explains over a quarter of the sample.
        match causes.into_iter().max_by_key(|&(explained, _)| explained) {
            Some((explained, cause)) if 4 * explained > self.sample.len() => cause,
            _ => {
                message!(
                    "the language, the subject or the way that words are split may differ from the training text's"
                )
            }
        }
    }

    /// The words of the sample, in lower case, that the vocabulary has in some case.
    fn known_in_another_case(&self, vocabulary: &Vocabulary) -> HashSet<String> {
        let sample: HashSet<String> = self.sample.iter().map(|word| word.to_lowercase()).collect();
        let known = vocabulary.words().iter().map(|word| word.to_lowercase());
        known.filter(|word| sample.contains(word)).collect()
    }
}
