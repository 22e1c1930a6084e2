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
        let required = Vocabulary::required(text.settings.alphabet);
        let words = match self {
            Self::Given(vocabulary) => return Ok(vocabulary.clone()),
            Self::Frequent { most, min_count } => {
                let mut kept = required.len();
                let keeps = |&(count, word): &(u64, &str)| {
                    if required.contains(&word) {
                        return true;
                    }
                    kept += 1;
                    kept <= *most && count >= (*min_count).max(1)
                };
                by_frequency(text).into_iter().filter(keeps).map(|(_, word)| word.to_string()).collect()
            }
            Self::Extended { base, most, min_count } => {
                let is_new =
                    |&(count, word): &(u64, &str)| count >= (*min_count).max(1) && base.id(word).is_none();
                let room = most.saturating_sub(base.words().len());
                let new = by_frequency(text).into_iter().filter(is_new).take(room);
                base.words().iter().cloned().chain(new.map(|(_, word)| word.to_string())).collect()
            }
        };
        Vocabulary::new(words, text.settings.alphabet).map_err(Error::Invalid)
    }
}

/// Each word after its count, the most frequent first, and ties in the order of their bytes.
fn by_frequency(text: &TokenizedText) -> Vec<(u64, &str)> {
    let mut words: Vec<(u64, &str)> =
        text.counts().into_iter().zip(text.words.iter().map(|word| &**word)).collect();
    words.par_sort_unstable_by_key(|&(count, word)| (Reverse(count), word));
    words
}

pub(crate) struct Corpus {
    pub vocabulary: Vocabulary,
    pub tokens: Vec<u32>,
}

impl Corpus {
    /// `ids` has the id in `vocabulary` of each of the text's words.
    pub(crate) fn new(text: TokenizedText, ids: &[u32], vocabulary: Vocabulary) -> Self {
        let mut tokens = text.tokens;
        tokens.par_iter_mut().with_min_len(1 << 16).for_each(|token| *token = ids[*token as usize]);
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
