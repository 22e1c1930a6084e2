//! The words, or characters, that a model knows.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::{HashTable, hash_table::Entry};

use super::{
    Alphabet, END, START, Text, TextSettings, UNKNOWN, UNKNOWN_IN_CAPITALS, is_marker,
    line_reader::check_length,
    word_list::{self, Listed},
};
use crate::{Error, Result, error::excerpt, limits};

const JAYRNN_SYMBOLS: &str = "^ .!?ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

/// The V tokens that a model predicts. Their ids are their positions.
#[derive(Clone, Debug)]
pub struct Vocabulary {
    words: Vec<String>,
    /// The ids, each found by its word's hash. Unlike a map, this does not store the words a second time.
    ids: HashTable<u32>,
    hasher: RandomState,
    unknown: u32,
    /// A model file may have both `<unk>` and `<UNK>`. This is the one that no text is read as.
    spare_unknown: Option<u32>,
    start: u32,
    end: Option<u32>,
}

/// Refuses what no text could be split into.
fn check_word(word: &str) -> Result<(), String> {
    if word.is_empty() || word == START || word.contains(char::is_whitespace) {
        let word = excerpt(word);
        return Err(format!("the vocabulary has {word}, but no word is empty, holds a space or is {START}"));
    }
    Ok(())
}

impl PartialEq for Vocabulary {
    fn eq(&self, other: &Self) -> bool {
        self.words == other.words && self.unknown == other.unknown && self.end == other.end
    }
}

impl Vocabulary {
    /// The tokens that every vocabulary of this kind has: the unknown one, then `</s>` or the space
    /// that pads a window.
    pub(crate) fn required(alphabet: Option<Alphabet>) -> [&'static str; 2] {
        match alphabet {
            None => [UNKNOWN, END],
            Some(Alphabet::Text) => ["\u{fffd}", " "],
            Some(Alphabet::Jayrnn) => ["^", " "],
        }
    }

    pub(crate) fn new(words: Vec<String>, alphabet: Option<Alphabet>) -> Result<Self, String> {
        if words.len() > limits::WORDS {
            return Err(format!("the vocabulary is larger than the limit of {} words", limits::WORDS));
        }
        let hasher = RandomState::default();
        let mut ids = HashTable::with_capacity(words.len());
        for (id, word) in (0..).zip(&words) {
            if alphabet.is_none() {
                check_word(word)?;
            }
            let is_same = |other: &u32| words[*other as usize] == *word;
            let hash_of = |other: &u32| hasher.hash_one(words[*other as usize].as_str());
            match ids.entry(hash_of(&id), is_same, hash_of) {
                Entry::Occupied(_) => return Err(format!("the vocabulary has {} twice", excerpt(word))),
                Entry::Vacant(entry) => entry.insert(id),
            };
        }

        let mut vocabulary =
            Self { words, ids, hasher, unknown: 0, spare_unknown: None, start: 0, end: None };
        let [unknown, boundary] = Self::required(alphabet)
            .map(|word| vocabulary.id(word).ok_or_else(|| format!("the vocabulary lacks {word:?}")));
        vocabulary.unknown = unknown?;
        if alphabet.is_some() {
            vocabulary.start = boundary?;
        } else {
            vocabulary.start = vocabulary.words.len() as u32;
            vocabulary.end = Some(boundary?);
            vocabulary.spare_unknown = vocabulary.id(UNKNOWN_IN_CAPITALS);
        }
        Ok(vocabulary)
    }

    /// The memory that a vocabulary of `words` takes.
    pub(crate) fn bytes_for<'a>(words: impl Iterator<Item = &'a str>) -> u64 {
        // An allocator hands out multiples of 16 bytes, from 32, and keeps 8 of them for itself.
        let allocation = |word: &str| (word.len() + 8).next_multiple_of(16).max(32);
        // The hash table has five bytes a place, and is at least 7/16 full.
        const TABLE_BYTES: usize = 12;
        words.map(|word| (size_of::<String>() + allocation(word) + TABLE_BYTES) as u64).sum()
    }

    /// About the bytes that it takes in a model file.
    pub(crate) fn file_bytes(&self) -> usize {
        self.words.iter().map(|word| word.len() + 1).sum()
    }

    /// Where both `<unk>` and `<UNK>` are stored, makes the more frequent one the unknown word, since that
    /// is the one that the model has learnt.
    pub(crate) fn choose_unknown(&mut self, frequency: impl Fn(u32) -> f32) {
        if let Some(spare) = &mut self.spare_unknown
            && frequency(*spare) > frequency(self.unknown)
        {
            std::mem::swap(spare, &mut self.unknown);
        }
    }

    pub(crate) fn jayrnn() -> Result<Self> {
        Self::new(JAYRNN_SYMBOLS.chars().map(String::from).collect(), Some(Alphabet::Jayrnn))
            .map_err(Error::Invalid)
    }

    /// Reads a list of words: one a line, perhaps with a number, or JSON. Repeats are dropped, and `</s>` and
    /// `<unk>` are added if absent.
    pub fn read(text: Text, settings: TextSettings) -> Result<Self> {
        let file = text.name().to_string();
        let mut words = Vec::new();
        let mut seen = foldhash::HashSet::default();
        for Listed { word, line } in word_list::read(text)? {
            let error = |cause| Error::Content { file: file.clone(), line, cause };
            let word = settings.normalize_word(word.trim());
            let word = word.trim();
            check_length(word).map_err(error)?;
            if word.contains(char::is_whitespace) {
                return Err(error(format!("expected one word, but found {}", excerpt(word)).into()));
            }
            if !word.is_empty() && word != START && seen.insert(word.to_string()) {
                words.push(word.to_string());
            }
        }
        if words.is_empty() {
            return Err(Error::content(file, "has no words"));
        }
        words.extend([END, UNKNOWN].into_iter().filter(|&word| !seen.contains(word)).map(String::from));
        Self::new(words, None).map_err(|cause| Error::content(file, cause))
    }

    /// Every token, in the order of their ids.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// The id of a token, given exactly as it is stored.
    pub fn id(&self, word: &str) -> Option<u32> {
        self.ids.find(self.hasher.hash_one(word), |&id| self.word(id) == word).copied()
    }

    /// The id that stands for every other token.
    pub fn unknown(&self) -> u32 {
        self.unknown
    }

    pub(crate) fn id_or_unknown(&self, word: &str) -> u32 {
        self.id(word).filter(|&id| Some(id) != self.spare_unknown).unwrap_or(self.unknown)
    }

    /// The unknown token, in each spelling that is stored.
    pub(crate) fn unknown_ids(&self) -> impl Iterator<Item = u32> {
        std::iter::once(self.unknown).chain(self.spare_unknown)
    }

    /// Whether `token`, whose id is `id`, is outside the vocabulary. A literal `<unk>` is not: it is the
    /// unknown class itself.
    pub(crate) fn lacks(&self, token: &str, id: u32) -> bool {
        id == self.unknown && token != self.unknown_name()
    }

    /// The token with which a text names the unknown class itself.
    pub(crate) fn unknown_name(&self) -> &str {
        if self.has_characters() { self.word(self.unknown) } else { UNKNOWN }
    }

    pub(crate) fn has_characters(&self) -> bool {
        self.end.is_none()
    }

    /// Every word but `</s>` and the unknown one, with its id.
    pub(crate) fn ordinary_words(&self) -> impl Iterator<Item = (u32, &str)> {
        (0..).zip(self.words.iter().map(String::as_str)).filter(|(_, word)| !is_marker(word))
    }

    pub(crate) fn word(&self, id: u32) -> &str {
        &self.words[id as usize]
    }

    /// What pads a context: `<s>`, whose id is V, or a space.
    pub(crate) fn start(&self) -> u32 {
        self.start
    }

    /// `</s>`, which characters do not have.
    pub(crate) fn end(&self) -> Option<u32> {
        self.end
    }
}
