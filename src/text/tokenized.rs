//! A text as numbers before any vocabulary is chosen, read on all cores.
//!
//! 1. One thread reads the text in chunks of lines.
//! 2. Each chunk is tokenised on its own, and numbers its words as they first appear.
//! 3. Each chunk's distinct words are looked up in the whole text's numbering, and its tokens are renumbered.

use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::{Chunk, Chunks, Text, TextSettings, Vocabulary};
use crate::{Error, Result, limits};

/// The text that one task reads. Each of its distinct words is then looked up again on one thread, so it must
/// be long enough that most of its tokens are repeats.
const CHUNK_BYTES: usize = 1 << 20;

/// Every token of a text, with every distinct word spelt out once.
pub(crate) struct TokenizedText {
    /// The two that [every vocabulary has](Vocabulary::required), then the others as they first appear.
    pub words: Vec<Box<str>>,
    /// Places in `words`.
    pub tokens: Vec<u32>,
    pub settings: TextSettings,
}

impl TokenizedText {
    /// Reads each text once, so that pipes work.
    pub(crate) fn read(texts: &mut [Text], settings: TextSettings) -> Result<Self> {
        let mut whole = Numbering::with_required_words(settings)?;
        for text in texts.iter_mut() {
            let name = text.name().to_string();
            let mut chunks = Chunks::new(text, settings, CHUNK_BYTES);
            let mut wave = chunks.next_wave();
            while !wave.is_empty() {
                // One thread fetches the next lines while the others split these.
                let split = |chunk: Result<Chunk>| number_chunk(&chunk?, &name, settings);
                let (next_wave, parts) = rayon::join(
                    || chunks.next_wave(),
                    || wave.into_par_iter().map(split).collect::<Vec<_>>(),
                );
                let parts = parts.into_iter().collect::<Result<_>>()?;
                whole.append(parts).map_err(|cause| Error::content(&name, cause))?;
                wave = next_wave;
            }
        }
        if whole.tokens.is_empty() {
            let names: Vec<&str> = texts.iter().map(Text::name).collect();
            return Err(Error::content(names.join(", "), "is empty: it has no words"));
        }
        let (words, mut tokens) = whole.finish();
        tokens.shrink_to_fit();
        Ok(Self { words, tokens, settings })
    }

    /// The token that ends a line, if the text has it.
    pub(crate) fn line_end(&self) -> Option<u32> {
        self.words.iter().position(|word| **word == *self.settings.line_end()).map(|id| id as u32)
    }

    /// How often each of `words` occurs.
    pub(crate) fn counts(&self) -> Vec<u64> {
        count(&self.tokens, self.words.len())
    }

    /// The id that `vocabulary` reads each of `words` as.
    pub(crate) fn ids_in(&self, vocabulary: &Vocabulary) -> Vec<u32> {
        self.words.par_iter().map(|word| vocabulary.id_or_unknown(word)).collect()
    }

    /// Removes `spans`, which are in order and do not overlap.
    pub(crate) fn remove(&mut self, spans: &[Range<usize>]) {
        let mut kept = spans.first().map_or(self.tokens.len(), |span| span.start);
        for (index, span) in spans.iter().enumerate() {
            let following = span.end..spans.get(index + 1).map_or(self.tokens.len(), |next| next.start);
            self.tokens.copy_within(following.clone(), kept);
            kept += following.len();
        }
        self.tokens.truncate(kept);
        self.tokens.shrink_to_fit();
    }

    /// Moves `spans` into a text of their own.
    pub(crate) fn split_off(&mut self, spans: &[Range<usize>]) -> Result<Self> {
        let mut part = Numbering::with_required_words(self.settings)?;
        for at in spans.iter().cloned().flatten() {
            part.push(&self.words[self.tokens[at] as usize]).map_err(Error::memory)?;
        }
        self.remove(spans);
        let (words, tokens) = part.finish();
        Ok(Self { words, tokens, settings: self.settings })
    }
}

/// How often each number below `words` is among `tokens`.
pub(crate) fn count(tokens: &[u32], words: usize) -> Vec<u64> {
    // A task's own counts must cost less, in time and memory, than the tokens that it counts.
    const TOKENS_PER_WORD: usize = 16;
    let task_tokens = tokens.len().div_ceil(rayon::current_num_threads()).max(TOKENS_PER_WORD * words);
    let count_part = |tokens: &[u32]| {
        let mut counts = vec![0; words];
        for &token in tokens {
            counts[token as usize] += 1;
        }
        counts
    };
    let add = |mut sums: Vec<u64>, counts: Vec<u64>| {
        for (sum, count) in sums.iter_mut().zip(counts) {
            *sum += count;
        }
        sums
    };
    tokens.par_chunks(task_tokens).map(count_part).reduce_with(add).unwrap_or_else(|| vec![0; words])
}

/// Tokens, with their words numbered as they first appear.
#[derive(Default)]
struct Numbering {
    numbers: HashMap<Box<str>, u32>,
    tokens: Vec<u32>,
}

impl Numbering {
    fn with_required_words(settings: TextSettings) -> Result<Self> {
        let mut numbering = Self::default();
        for word in Vocabulary::required(settings.alphabet) {
            numbering.number(word).map_err(Error::memory)?;
        }
        Ok(numbering)
    }

    /// The number of `word`, which gets the next one if it is new.
    fn number(&mut self, word: &str) -> Result<u32, String> {
        if let Some(&number) = self.numbers.get(word) {
            return Ok(number);
        }
        let number = self.numbers.len() as u32;
        self.numbers.try_reserve(1).map_err(|_| format!("out of memory after {number} distinct words"))?;
        self.numbers.insert(word.into(), number);
        Ok(number)
    }

    /// Makes room for `more` tokens, unless that passes the limit or the memory.
    fn reserve(&mut self, more: usize) -> Result<(), String> {
        let tokens = self.tokens.len();
        if tokens + more > limits::CORPUS_TOKENS {
            return Err(format!("the text is longer than the limit of {} tokens", limits::CORPUS_TOKENS));
        }
        self.tokens.try_reserve(more).map_err(|_| format!("out of memory after {tokens} tokens"))
    }

    fn push(&mut self, word: &str) -> Result<(), String> {
        let number = self.number(word)?;
        self.reserve(1)?;
        self.tokens.push(number);
        Ok(())
    }

    /// Appends texts that were numbered on their own.
    fn append(&mut self, parts: Vec<TokenizedText>) -> Result<(), String> {
        let mut renumberings: Vec<Vec<u32>> = Vec::new();
        for part in &parts {
            renumberings.push(part.words.iter().map(|word| self.number(word)).collect::<Result<_, _>>()?);
        }
        let renumber = |(mut part, numbers): (TokenizedText, Vec<u32>)| {
            for token in &mut part.tokens {
                *token = numbers[*token as usize];
            }
            part.tokens
        };
        let parts: Vec<Vec<u32>> = parts.into_par_iter().zip(renumberings).map(renumber).collect();
        for tokens in parts {
            self.reserve(tokens.len())?;
            self.tokens.extend(tokens);
        }
        Ok(())
    }

    /// The words in the order of their numbers, and the tokens.
    fn finish(self) -> (Vec<Box<str>>, Vec<u32>) {
        let mut words = vec![Box::default(); self.numbers.len()];
        for (word, number) in self.numbers {
            words[number as usize] = word;
        }
        (words, self.tokens)
    }
}

fn number_chunk(chunk: &Chunk, name: &str, settings: TextSettings) -> Result<TokenizedText> {
    let mut part = Numbering::default();
    chunk.read(name, settings, |word| part.push(word))?;
    let (words, tokens) = part.finish();
    Ok(TokenizedText { words, tokens, settings })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Alphabet;

    fn spelt(text: &TokenizedText) -> Vec<&str> {
        text.tokens.iter().map(|&token| &*text.words[token as usize]).collect()
    }

    #[test]
    fn chunks_give_the_tokens_of_the_whole_text() {
        let paragraph = |at: usize| format!("Word{at} goes on, as Mr\nSmith said, e.g.\nhere. It ends.\n");
        let text: String = (0..50_000).map(paragraph).collect();
        assert!(text.len() > 2 * CHUNK_BYTES);
        for (tokenize, alphabet) in [(false, None), (true, None), (false, Some(Alphabet::Text))] {
            let settings = TextSettings { tokenize, alphabet, ..TextSettings::default() };
            let chunked = TokenizedText::read(&mut [text.as_str().into()], settings).unwrap();
            let chunk = Chunks::new(&mut text.as_str().into(), settings, usize::MAX).next().unwrap();
            let whole = number_chunk(&chunk.unwrap(), "text", settings).unwrap();
            assert!(spelt(&chunked) == spelt(&whole), "{settings:?}");
        }
    }

    #[test]
    fn the_first_fault_is_named_with_its_line_in_any_chunk() {
        let lines = "some words on a line\n".repeat(120_000);
        let text = format!("{lines}{}\n", "x".repeat(limits::WORD_BYTES + 1));
        let bytes = [text.as_bytes(), b"\xff"].concat();
        let text = Text::from_reader("<text>", std::io::Cursor::new(bytes));
        let error = TokenizedText::read(&mut [text], TextSettings::default()).err().unwrap();
        assert!(error.to_string().starts_with("<text>:120001: the word"), "{error}");
    }
}
