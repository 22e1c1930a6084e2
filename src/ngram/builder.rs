//! Filling an n-gram model, one order after another.

use foldhash::HashMap;

use super::{BATCH, Link, Ngram, Table, Weights, table::check_node};
use crate::{
    Error, Result, TextSettings,
    error::excerpt,
    text::{END, START, UNKNOWN, UNKNOWN_IN_CAPITALS},
};

/// A table has room for at most this many times the n-grams that have come, whatever the header announces.
/// The larger it is, the fewer n-grams are moved, and the less memory the table before the last one holds.
const GROWTH: usize = 8;

pub(super) struct Builder {
    /// Until the end, its `ids` has every word as the file spells it.
    ngram: Ngram,
    /// The order being filled, the n-grams that the header announces for it, and those that have come.
    order: usize,
    announced: usize,
    added: usize,
    waiting: Vec<Waiting>,
    /// The words of the waiting n-grams, one n-gram after another.
    waiting_words: Vec<u32>,
}

/// An n-gram that waits for its batch to fill.
struct Waiting {
    weights: Weights,
    line: u64,
    /// How far the walk from its newest word has come.
    link: Link,
}

impl Builder {
    pub(super) fn new(name: &str, highest_order: usize) -> Self {
        let ngram = Ngram {
            name: name.to_string(),
            ids: HashMap::default(),
            unknowns: Vec::new(),
            unigrams: Vec::new(),
            tables: (2..=highest_order).map(|order| Table::new(order < highest_order)).collect(),
        };
        Self { ngram, order: 0, announced: 0, added: 0, waiting: Vec::new(), waiting_words: Vec::new() }
    }

    pub(super) fn start_next_order(&mut self, announced: u64) -> Result<()> {
        self.flush()?;
        self.order += 1;
        self.announced = usize::try_from(announced).unwrap_or(usize::MAX);
        self.added = 0;
        Ok(())
    }

    /// Only the 1-grams bring new words, but a file may use `<unk>` without listing it.
    #[inline]
    pub(super) fn id(&mut self, word: &str) -> Result<Option<u32>> {
        match self.ngram.ids.get(word) {
            Some(&id) => Ok(Some(id)),
            None if self.order == 1 || word == UNKNOWN => self.add_word(word).map(Some),
            None => Ok(None),
        }
    }

    #[cold]
    fn add_word(&mut self, word: &str) -> Result<u32> {
        let id = self.ngram.unigrams.len();
        check_node(id)?;
        self.ngram.unigrams.push(Weights::PRUNED);
        self.ngram.ids.insert(word.into(), id as u32);
        Ok(id as u32)
    }

    /// Takes an n-gram of the current order. What is wrong with it may show only in a later call.
    pub(super) fn add(&mut self, words: &[u32], weights: Weights, line: u64) -> Result<()> {
        let [.., word, parent] = *words else { return self.add_unigram(words[0], weights, line) };
        self.waiting.push(Waiting { weights, line, link: Link { parent, word } });
        self.waiting_words.extend_from_slice(words);
        if self.waiting.len() == BATCH { self.flush() } else { Ok(()) }
    }

    fn add_unigram(&mut self, id: u32, weights: Weights, line: u64) -> Result<()> {
        let earlier = self.ngram.unigrams[id as usize];
        let is_word = |word: &str| self.ngram.ids.get(word) == Some(&id);
        // A widely copied recipe for wav2vec2 adds a copy of the line of `<s>`, and renames it `</s>`.
        if earlier.is_pruned() || ((is_word(END) || is_word(UNKNOWN)) && self.is_placeholder(earlier)) {
            self.ngram.unigrams[id as usize] = weights;
            return Ok(());
        }
        let is_spare = is_word(UNKNOWN) || (is_word(END) && self.is_placeholder(weights));
        if is_spare { Ok(()) } else { Err(self.repeated(&[id], line)) }
    }

    /// Whether it is what toolkits write for `<s>`, which is never predicted.
    fn is_placeholder(&self, weights: Weights) -> bool {
        let of_start = self.ngram.ids.get(START).map(|&id| self.ngram.unigrams[id as usize].log10);
        weights.log10 == 0.0 || weights.log10 <= -99.0 || of_start == Some(weights.log10)
    }

    /// Puts the waiting n-grams in their table.
    pub(super) fn flush(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let result = self.walk_to_parents().and_then(|()| self.insert_waiting());
        self.waiting.clear();
        self.waiting_words.clear();
        result
    }

    /// All of the batch takes each step together, so that the cache misses overlap.
    fn walk_to_parents(&mut self) -> Result<()> {
        for length in 2..self.order {
            let table = &mut self.ngram.tables[length - 2];
            table.warm(self.waiting.iter().map(|waiting| waiting.link));
            for (waiting, words) in self.waiting.iter_mut().zip(self.waiting_words.chunks_exact(self.order)) {
                let parent = match table.find(waiting.link) {
                    Some(node) => node,
                    None => table.insert_pruned(waiting.link)?,
                };
                waiting.link = Link { parent, word: words[self.order - 1 - length] };
            }
        }
        Ok(())
    }

    fn insert_waiting(&mut self) -> Result<()> {
        let table = &mut self.ngram.tables[self.order - 2];
        self.added += self.waiting.len();
        if self.added > table.room() {
            table.grow(room_for(self.added, self.announced))?;
        }
        table.warm(self.waiting.iter().map(|waiting| waiting.link));
        for (waiting, words) in self.waiting.iter().zip(self.waiting_words.chunks_exact(self.order)) {
            if !table.insert(waiting.link, waiting.weights)? {
                return Err(self.repeated(words, waiting.line));
            }
        }
        Ok(())
    }

    fn repeated(&self, words: &[u32], line: u64) -> Error {
        let spelling = |id: &u32| self.ngram.ids.iter().find(|entry| entry.1 == id).map(|entry| &**entry.0);
        let words: Vec<&str> = words.iter().filter_map(spelling).collect();
        let cause = format!("repeats an earlier n-gram: {}", excerpt(&words.join(" ")));
        Error::at_line(&self.ngram.name, line, cause)
    }

    pub(super) fn finish(mut self) -> Result<Ngram> {
        self.flush()?;
        if !self.ngram.ids.contains_key(END) {
            let cause = format!(
                "has no {END} among its 1-grams, so no sentence could end; build it with sentence boundaries"
            );
            return Err(Error::content(&self.ngram.name, cause));
        }
        if !self.ngram.ids.contains_key(UNKNOWN_IN_CAPITALS) {
            self.id(UNKNOWN)?;
        }
        let mut ngram = self.ngram;
        let spellings = [UNKNOWN, UNKNOWN_IN_CAPITALS];
        let mut unknowns: Vec<u32> = spellings.iter().filter_map(|&word| ngram.ids.remove(word)).collect();
        let unigram = |id: u32| ngram.probability(&[], id);
        unknowns.sort_by(|&a, &b| unigram(b).total_cmp(&unigram(a)).then(a.cmp(&b)));
        compose_accents(&mut ngram.ids);
        Ok(Ngram { unknowns, ..ngram })
    }
}

/// Steps up so that the last table has room for just the announced n-grams.
fn room_for(added: usize, announced: usize) -> usize {
    if added > announced {
        // The file will be refused at the end of the section, with the true count.
        return 2 * added;
    }
    let mut room = announced;
    while room / GROWTH >= added {
        room /= GROWTH;
    }
    room
}

/// Respells the words as a text's are. Of those that become equal, the file's first takes the name, and
/// the others stay under names that no text has, so that their mass is not lost.
fn compose_accents(ids: &mut HashMap<Box<str>, u32>) {
    let settings = TextSettings::default();
    let mut changing: Vec<_> = ids.extract_if(|word, _| *settings.normalize(word) != **word).collect();
    changing.sort_unstable_by_key(|&(_, id)| id);
    for (word, id) in changing {
        let composed = settings.normalize(&word);
        if ids.get(&*composed).is_some_and(|&rival| rival < id) {
            ids.insert(format!("{word} ").into(), id);
        } else if let Some(rival) = ids.insert((*composed).into(), id) {
            ids.insert(format!("{composed} ").into(), rival);
        }
    }
}
