//! The words, or characters, that a model knows.

use foldhash::HashMap;

use super::{Alphabet, END, START, Text, TextSettings, UNKNOWN, tokens::check_length};
use crate::{Error, Result, error::excerpt, limits};

const JAYRNN_SYMBOLS: &str = "^ .!?ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

/// The V tokens that a model predicts. Their ids are their positions.
#[derive(Clone, Debug, PartialEq)]
pub struct Vocabulary {
    words: Vec<String>,
    ids: HashMap<String, u32>,
    unknown: u32,
    start: u32,
    end: Option<u32>,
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
        let mut ids = HashMap::with_capacity_and_hasher(words.len(), Default::default());
        for (id, word) in (0..).zip(&words) {
            if alphabet.is_none() && (word.is_empty() || word == START || word.contains(char::is_whitespace))
            {
                return Err(format!(
                    "the vocabulary has {}, but no word is empty, holds a space or is {START}",
                    excerpt(word)
                ));
            }
            if ids.insert(word.clone(), id).is_some() {
                return Err(format!("the vocabulary has {} twice", excerpt(word)));
            }
        }
        let find =
            |word: &str| ids.get(word).copied().ok_or_else(|| format!("the vocabulary lacks {word:?}"));
        let [unknown, boundary] = Self::required(alphabet).map(find);
        let (unknown, boundary) = (unknown?, boundary?);
        let (start, end) =
            if alphabet.is_some() { (boundary, None) } else { (words.len() as u32, Some(boundary)) };
        Ok(Self { words, ids, unknown, start, end })
    }

    pub(crate) fn jayrnn() -> Result<Self> {
        Self::new(JAYRNN_SYMBOLS.chars().map(String::from).collect(), Some(Alphabet::Jayrnn))
            .map_err(Error::Invalid)
    }

    /// Reads one word a line. Repeats are dropped, and `</s>` and `<unk>` are added if absent.
    pub fn read(mut text: Text, settings: TextSettings) -> Result<Self> {
        let (mut line, mut words, mut seen) = (String::new(), Vec::new(), foldhash::HashSet::default());
        while text.read_line(&mut line)? {
            let word = settings.normalize(line.trim());
            check_length(&word).map_err(|cause| text.error(cause))?;
            if word.contains(char::is_whitespace) {
                return Err(text.error(format!("expected one word a line, but found {}", excerpt(&line))));
            }
            if !word.is_empty() && word != START && seen.insert(word.to_string()) {
                words.push(word.into_owned());
            }
        }
        if words.is_empty() {
            return Err(Error::content(text.name(), "has no words"));
        }
        words.extend([END, UNKNOWN].into_iter().filter(|&word| !seen.contains(word)).map(String::from));
        Self::new(words, None).map_err(|cause| Error::content(text.name(), cause))
    }

    /// Every token, in the order of their ids.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// The id of a token, given exactly as it is stored.
    pub fn id(&self, word: &str) -> Option<u32> {
        self.ids.get(word).copied()
    }

    /// The id that stands for every other token.
    pub fn unknown(&self) -> u32 {
        self.unknown
    }

    pub(crate) fn id_or_unknown(&self, word: &str) -> u32 {
        self.id(word).unwrap_or(self.unknown)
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
