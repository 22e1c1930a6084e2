//! A training text as the ids of a vocabulary, four bytes a token, and how that vocabulary is chosen.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::{Text, TextSettings, TokenizedText, Vocabulary, tokenized::count};
use crate::{Error, Result};

/// Where a corpus gets its vocabulary.
pub(crate) enum VocabularyRule {
    Given(Vocabulary),
    /// The most frequent words, counting the two that every vocabulary has.
    Frequent {
        most: usize,
        min_count: u64,
    },
    /// The words of `base` under their ids, then the most frequent others up to `most` in all.
    Extended {
        base: Vocabulary,
        most: usize,
        min_count: u64,
    },
}

impl VocabularyRule {
    pub(crate) fn choose(&self, text: &TokenizedText) -> Result<Vocabulary> {
        let words = match self {
            Self::Given(vocabulary) => return Ok(vocabulary.clone()),
            Self::Frequent { most, min_count } => frequent_words(text, *most, *min_count),
            Self::Extended { base, most, min_count } => extended_words(text, base, *most, *min_count),
        };
        Vocabulary::new(words, text.settings.alphabet).map_err(Error::Invalid)
    }
}

/// The words of [`VocabularyRule::Frequent`], the most frequent first.
fn frequent_words(text: &TokenizedText, most: usize, min_count: u64) -> Vec<String> {
    let required = Vocabulary::required(text.settings.alphabet);
    let mut room = most.saturating_sub(required.len());
    let mut words = Vec::new();
    for (count, word) in by_frequency(text) {
        if required.contains(&word) {
            words.push(word.to_string());
        } else if room > 0 && count >= min_count.max(1) {
            words.push(word.to_string());
            room -= 1;
        }
    }
    words
}

/// The words of [`VocabularyRule::Extended`].
fn extended_words(text: &TokenizedText, base: &Vocabulary, most: usize, min_count: u64) -> Vec<String> {
    let is_wanted = |&(count, word): &(u64, &str)| count >= min_count.max(1) && base.id(word).is_none();
    let room = most.saturating_sub(base.words().len());
    let added = by_frequency(text).into_iter().filter(is_wanted).take(room);
    let mut words = base.words().to_vec();
    words.extend(added.map(|(_, word)| word.to_string()));
    words
}

/// Each word's count and the word, the most frequent first. Ties are in the order of their bytes.
fn by_frequency(text: &TokenizedText) -> Vec<(u64, &str)> {
    let mut words: Vec<(u64, &str)> =
        text.counts().into_iter().zip(text.words.iter().map(|word| &**word)).collect();
    words.par_sort_unstable_by_key(|&(count, word)| (Reverse(count), word));
    words
}

/// A text as the ids of a vocabulary.
pub(crate) struct Corpus {
    pub vocabulary: Vocabulary,
    pub tokens: Vec<u32>,
}

impl Corpus {
    /// `ids` has the id in `vocabulary` of each of the text's words.
    pub(crate) fn new(text: TokenizedText, ids: &[u32], vocabulary: Vocabulary) -> Self {
        /// Fewer would not pay for handing them to a thread.
        const TASK_TOKENS: usize = 1 << 16;
        let mut tokens = text.tokens;
        tokens.par_iter_mut().with_min_len(TASK_TOKENS).for_each(|token| *token = ids[*token as usize]);
        Self { vocabulary, tokens }
    }

    pub(crate) fn read(texts: &mut [Text], settings: TextSettings, rule: VocabularyRule) -> Result<Self> {
        let text = TokenizedText::read(texts, settings)?;
        let vocabulary = rule.choose(&text)?;
        let ids = text.ids_in(&vocabulary);
        Ok(Self::new(text, &ids, vocabulary))
    }

    /// How often each word occurs.
    pub(crate) fn counts(&self) -> Vec<u64> {
        count(&self.tokens, self.vocabulary.words().len())
    }
}
