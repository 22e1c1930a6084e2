//! Raw prose: its [`typography`], its [`sentences`] and its [`words`].
//!
//! Unicode's rules (UAX #29) find the [`boundaries`], and [`abbreviations`] overrule some. A model must read
//! text as it did in training, so a change to what any of this gives needs new [`Rules`](super::Rules).

mod abbreviations;
mod boundaries;
mod sentences;
mod typography;
mod words;
mod wrapping;

pub(super) use sentences::Paragraph;
pub(super) use typography::simplify;
pub(super) use words::split_words;
pub(super) use wrapping::OpenLines;

const OPENING: [char; 6] = ['"', '\'', '(', '[', '«', '‹'];
const CLOSING: [char; 9] = ['"', '\'', ')', ']', '>', '»', '›', '」', '』'];

/// Whether `character` is a letter, a digit or a mark on one.
fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || unicode_normalization::char::is_combining_mark(character)
}

/// Whether it is an ordinary Latin, Greek or Cyrillic letter. Unicode's rules never part two of these.
fn is_common_letter(character: char) -> bool {
    character.is_ascii_alphabetic()
        || matches!(character, 'À'..='Ö' | 'Ø'..='ö' | 'ø'..='ɏ' | 'Α'..='Ρ' | 'Σ'..='ώ' | 'Ѐ'..='ҁ')
}
