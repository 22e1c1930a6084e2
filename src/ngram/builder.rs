//! Fills an n-gram model, one order after another.
//!
//! To insert an n-gram, its parent must be found by a look-up in each lower order's table, and each look-up
//! misses the cache. So n-grams wait until there is a batch of them, and then take each look-up together.

use foldhash::HashMap;

use super::{BATCH, Link, Ngram, Table, Weights, table::check_node};
use crate::{
    Error, Result, TextSettings,
    error::excerpt,
    text::{END, START, UNKNOWN, UNKNOWN_IN_CAPITALS},
};

/// The factor by which a table grows. It grows only as n-grams really come, so a header that announces too
/// many cannot exhaust the memory. A large factor means that few n-grams are moved, and that the old table is
/// small beside the new one.
const GROWTH: usize = 8;

pub(super) struct Builder {
    /// Until the end, its `ids` has every word as the file spells it.
    ngram: Ngram,
    /// The order being filled.
    order: usize,
    /// The n-grams that the header announces for that order, and those that have been inserted.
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
    /// The link of the shortest end of the n-gram that has not been looked up yet. At last it is the n-gram's
    /// own.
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

    /// A word's id, or `None` if the 1-grams did not list it. A file may use `<unk>` without listing it.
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

    /// Takes an n-gram of the current order. If it is a repeat, the error may come from a later call.
    pub(super) fn add(&mut self, words: &[u32], weights: Weights, line: u64) -> Result<()> {
        let [.., word, parent] = *words else { return self.add_unigram(words[0], weights, line) };
        self.waiting.push(Waiting { weights, line, link: Link { parent, word } });
        self.waiting_words.extend_from_slice(words);
        if self.waiting.len() == BATCH { self.flush() } else { Ok(()) }
    }

    fn add_unigram(&mut self, id: u32, weights: Weights, line: u64) -> Result<()> {
        let earlier = self.ngram.unigrams[id as usize];
        let is_word = |word: &str| self.ngram.ids.get(word) == Some(&id);
        // A repeated 1-gram is an error, with two exceptions. `<unk>` may be listed twice. And a widely
        // copied recipe for wav2vec2 adds a copy of the line of `<s>`, renamed `</s>`. In both, a real entry
        // beats a placeholder.
        let is_first = earlier.is_pruned();
        if is_first || ((is_word(END) || is_word(UNKNOWN)) && self.is_placeholder(earlier)) {
            self.ngram.unigrams[id as usize] = weights;
            return Ok(());
        }
        let is_spare = is_word(UNKNOWN) || (is_word(END) && self.is_placeholder(weights));
        if is_spare { Ok(()) } else { Err(self.repeated(&[id], line)) }
    }

    /// Whether `weights` are what toolkits write for `<s>`, which is never predicted: 0, −99, or this file's
    /// own value.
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

    /// Finds each waiting n-gram's parent, and adds any shorter n-gram on the way that the file lacks. The
    /// whole batch takes each step together, so that the cache misses overlap.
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

/// The room that a table needs for `added` n-grams. It is `announced` over a power of [`GROWTH`], so that the
/// last table has room for exactly the announced n-grams.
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

/// Composes the accents of the words, as is done to the text that will be scored. If two words become equal,
/// the one that came first in the file takes the spelling. The other stays with a space added, which no token
/// can match, so that its probability still counts among that of the unknown words.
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
