//! From bytes to lines, tokens and word ids.

mod batches;
mod chunks;
mod corpus;
mod line_reader;
mod repeats;
mod source;
mod spaces;
mod spelling;
mod tokenized;
mod tokens;
mod unknown_words;
mod vocabulary;

pub(crate) use chunks::{Chunk, Chunks};
pub(crate) use corpus::{Corpus, VocabularyRule};
pub(crate) use repeats::Repeats;
pub use source::{Encoding, Text};
pub(crate) use spelling::Spelling;
pub(crate) use tokenized::TokenizedText;
pub use tokens::{Alphabet, Layout, TextSettings};
pub(crate) use unknown_words::UnknownWords;
pub use vocabulary::Vocabulary;

/// Pads the context of a sentence's first words. It is never predicted.
pub(crate) const START: &str = "<s>";
/// Ends a sentence.
pub(crate) const END: &str = "</s>";
/// Stands for every word outside the vocabulary.
pub(crate) const UNKNOWN: &str = "<unk>";
/// The same word, as Kaldi and SRILM's users write it.
pub(crate) const UNKNOWN_IN_CAPITALS: &str = "<UNK>";

/// Whether `word` is one of the above, and so no word of any language.
pub(crate) fn is_marker(word: &str) -> bool {
    matches!(word, START | END | UNKNOWN | UNKNOWN_IN_CAPITALS)
}
