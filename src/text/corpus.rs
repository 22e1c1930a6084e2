//! A training text as word ids, four bytes a token.

use std::ops::Range;

use foldhash::HashMap;

use super::{Text, TextSettings, Vocabulary};
use crate::{Error, Result, limits};

/// Where a corpus gets its vocabulary.
pub(crate) enum VocabularyRule {
    Given(Vocabulary),
    /// The most frequent words, counting the two that every vocabulary has.
    Frequent {
        most: usize,
        min_count: u64,
    },
}

pub(crate) struct Corpus {
    pub vocabulary: Vocabulary,
    pub tokens: Vec<u32>,
}

impl Corpus {
    /// Reads each text once, so that pipes work.
    pub(crate) fn read(texts: &mut [Text], settings: TextSettings, rule: VocabularyRule) -> Result<Self> {
        let (most, min_count) = match rule {
            VocabularyRule::Frequent { most, min_count } => (most, min_count),
            VocabularyRule::Given(vocabulary) => {
                let tokens = read_ids(texts, settings, |word| Ok(vocabulary.id_or_unknown(word)))?;
                return Ok(Self { vocabulary, tokens });
            }
        };

        // Ids are provisional, in order of appearance, until the counts are known.
        let required = Vocabulary::required(settings.alphabet);
        let mut ids: HashMap<Box<str>, u32> = required.into_iter().map(Box::from).zip(0..).collect();
        let mut tokens = read_ids(texts, settings, |word| {
            if let Some(&id) = ids.get(word) {
                return Ok(id);
            }
            let id = ids.len() as u32;
            ids.try_reserve(1)
                .map_err(|_| format!("out of memory after {id} distinct words; pass --vocab"))?;
            ids.insert(word.into(), id);
            Ok(id)
        })?;
        let counts = count(&tokens, ids.len());
        let is_required = |id: u32| (id as usize) < required.len();

        let mut words: Vec<(Box<str>, u32)> = ids.into_iter().collect();
        words.sort_unstable_by(|a, b| {
            counts[b.1 as usize].cmp(&counts[a.1 as usize]).then_with(|| a.0.cmp(&b.0))
        });
        let mut kept = required.len();
        words.retain(|&(_, id)| {
            is_required(id) || {
                kept += 1;
                kept <= most && counts[id as usize] >= min_count
            }
        });
        let (words, old_ids): (Vec<String>, Vec<u32>) =
            words.into_iter().map(|(word, id)| (word.into(), id)).unzip();
        let vocabulary = Vocabulary::new(words, settings.alphabet).map_err(Error::Invalid)?;

        let mut new_ids = vec![vocabulary.unknown(); counts.len()];
        (0..).zip(old_ids).for_each(|(new, old)| new_ids[old as usize] = new);
        tokens.iter_mut().for_each(|token| *token = new_ids[*token as usize]);
        Ok(Self { vocabulary, tokens })
    }

    /// How often each word occurs.
    pub(crate) fn counts(&self) -> Vec<u64> {
        count(&self.tokens, self.vocabulary.words().len())
    }

    /// Up to `count` evenly spread spans of about `total` tokens in all. Each starts at a sentence and
    /// ends at one, unless sentences are longer than spans.
    pub(crate) fn spans(&self, count: usize, total: usize) -> Vec<Range<usize>> {
        let count = count.min(total).max(1);
        let (len, period) = (total / count, self.tokens.len() / count);
        let sentence_start = |at: usize| {
            let end = self.tokens[..at]
                .iter()
                .rev()
                .take(len / 2)
                .position(|&token| Some(token) == self.vocabulary.end());
            at - end.unwrap_or(0)
        };
        let span = |index: usize| {
            let end = sentence_start((index + 1) * period);
            sentence_start(end.saturating_sub(len)).max(sentence_start(index * period))..end
        };
        (0..count).map(span).collect()
    }

    /// Removes about `total` tokens, from all over the text, and returns them.
    pub(crate) fn hold_out(&mut self, total: usize) -> Vec<u32> {
        let (mut held, spans) = (Vec::new(), self.spans((total / 500).clamp(1, 50), total));
        let mut kept = spans[0].start;
        for (index, span) in spans.iter().enumerate() {
            held.extend_from_slice(&self.tokens[span.clone()]);
            let following = span.end..spans.get(index + 1).map_or(self.tokens.len(), |next| next.start);
            self.tokens.copy_within(following.clone(), kept);
            kept += following.len();
        }
        self.tokens.truncate(kept);
        held
    }
}

fn count(tokens: &[u32], words: usize) -> Vec<u64> {
    let mut counts = vec![0; words];
    tokens.iter().for_each(|&token| counts[token as usize] += 1);
    counts
}

fn read_ids(
    texts: &mut [Text],
    settings: TextSettings,
    mut id: impl FnMut(&str) -> Result<u32, String>,
) -> Result<Vec<u32>> {
    let mut tokens = Vec::new();
    for text in texts.iter_mut() {
        settings.read(text, |word| {
            if tokens.len() == limits::CORPUS_TOKENS {
                return Err(format!("the text is longer than the limit of {} tokens", limits::CORPUS_TOKENS));
            }
            tokens.try_reserve(1).map_err(|_| format!("out of memory after {} tokens", tokens.len()))?;
            tokens.push(id(word)?);
            Ok(())
        })?;
    }
    if tokens.is_empty() {
        let names: Vec<&str> = texts.iter().map(Text::name).collect();
        return Err(Error::content(names.join(", "), "is empty: it has no words"));
    }
    tokens.shrink_to_fit();
    Ok(tokens)
}
