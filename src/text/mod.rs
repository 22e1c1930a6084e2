//! From bytes to lines, tokens and word ids.

mod corpus;
mod source;
mod tokens;
mod vocabulary;

pub(crate) use corpus::{Corpus, VocabularyRule};
pub use source::{Encoding, Text};
pub use tokens::{Alphabet, TextSettings};
pub use vocabulary::Vocabulary;

/// Pads the context of a sentence's first words. It is never predicted.
pub(crate) const START: &str = "<s>";
/// Ends a sentence.
pub(crate) const END: &str = "</s>";
/// Stands for every word outside the vocabulary.
pub(crate) const UNKNOWN: &str = "<unk>";
