//! From bytes to lines, tokens and word ids. A text goes through these files in order:
//!
//! | File | Job |
//! | --- | --- |
//! | [`source`] | opens a [`Text`], and gives its lines, or the texts of its JSON [`records`] |
//! | [`decoder`], [`lines`] | under that, undo any [`compression`] and the [`encoding`], and cut the lines |
//! | [`chunks`], [`batches`] | group the lines, so that all cores can work on them |
//! | [`line_reader`], [`tokens`] | turn lines into tokens, at [`spaces`] or by the rules of [`prose`] |
//! | [`tokenized`] | numbers a whole text's tokens, after which its [`repeats`] can be found |
//! | [`corpus`] | chooses the [`vocabulary`], which may come from a [`word_list`], and gives each token its id |
//!
//! [`spelling`] gives an unknown word its probability, and [`unknown_words`] explains why there are many.

mod batches;
mod chunks;
mod compression;
mod corpus;
mod decoder;
mod encoding;
mod line_reader;
mod lines;
mod progress;
mod prose;
mod records;
mod repeats;
mod search;
mod settings;
mod signature;
mod source;
mod spaces;
mod spelling;
mod tokenized;
mod tokens;
mod unknown_words;
mod unspaced;
mod vocabulary;
mod word_list;

pub(crate) use chunks::{Chunk, Chunks};
pub(crate) use corpus::{Corpus, VocabularyRule};
pub use encoding::Encoding;
pub use progress::TextProgress;
pub(crate) use repeats::Repeats;
pub use settings::{Alphabet, Layout, Rules, TextSettings};
pub(crate) use signature::{SIGNATURE_BYTES, Signature};
pub use source::Text;
pub(crate) use source::open_file;
pub(crate) use spelling::Spelling;
pub(crate) use tokenized::{TokenizedText, count};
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

const MARKERS: [&str; 4] = [START, END, UNKNOWN, UNKNOWN_IN_CAPITALS];

/// Whether `word` is one of the above, and so no word of any language.
pub(crate) fn is_marker(word: &str) -> bool {
    MARKERS.contains(&word)
}

/// Whether `text` is a number in digits. Rust's parser would also take the words "inf" and "nan".
pub(crate) fn is_number(text: &str) -> bool {
    text.contains(|character: char| character.is_ascii_digit()) && text.parse::<f64>().is_ok()
}
