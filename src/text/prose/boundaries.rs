//! Unicode's sentence boundaries, in linear time.
//!
//! `unicode-segmentation` is slow on every character. After a full stop it also looks ahead again from each
//! closing bracket, which takes quadratic time on a long run of them. So it is shown less:
//!
//! 1. Leave out the insides of stretches of words, on which no boundary depends.
//! 2. Leave out the middles of long runs of symbols after a full stop.
//! 3. Find the boundaries in what is left, and map them back to places in the text.

use std::ops::Range;

use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

use super::is_common_letter;

/// What is shown of each end of a long run of symbols.
const RUN_END_BYTES: usize = 64;
/// The characters of Unicode's class ATerm.
const FULL_STOPS: [char; 4] = ['.', '\u{2024}', '\u{fe52}', '\u{ff0e}'];

/// Where each sentence of `text` ends. A line break counts as a space.
pub(super) fn sentence_ends(text: &str) -> Vec<usize> {
    let without_words = Abridged::new(text, inner_words(text));
    let shown = Abridged::new(&without_words.text, inner_symbols(&without_words.text));
    let unwrapped = shown.text.replace('\n', " ");
    let ends = unwrapped.split_sentence_bound_indices().map(|(start, sentence)| start + sentence.len());
    ends.map(|end| without_words.original_place(shown.original_place(end))).collect()
}

/// A text with some stretches left out.
struct Abridged {
    text: String,
    /// For each stretch, its place in `text` and the bytes that are left out up to its end.
    gaps: Vec<(usize, usize)>,
}

impl Abridged {
    /// The stretches to leave out must be in order.
    fn new(original: &str, left_out: Vec<Range<usize>>) -> Self {
        let mut text = String::new();
        let mut gaps = Vec::with_capacity(left_out.len());
        let mut copied = 0;
        for stretch in left_out {
            text.push_str(&original[copied..stretch.start]);
            copied = stretch.end;
            gaps.push((text.len(), copied - text.len()));
        }
        text.push_str(&original[copied..]);
        Self { text, gaps }
    }

    /// The place in the original text that is `at` in this one.
    fn original_place(&self, at: usize) -> usize {
        let gaps_before = &self.gaps[..self.gaps.partition_point(|&(place, _)| place < at)];
        at + gaps_before.last().map_or(0, |&(_, left_out)| left_out)
    }
}

fn is_ascii_terminator(character: char) -> bool {
    matches!(character, '.' | '!' | '?')
}

/// The stretches of words that can be left out.
///
/// Take a part of the text that has only letters and ASCII, with no `.`, `!` or `?`. No rule looks forward
/// past its first letter or back past its last, so all between those two can go. So can all between the first
/// and the last of the digits that come before its first letter.
fn inner_words(text: &str) -> Vec<Range<usize>> {
    /// A shorter stretch costs more to leave out than to show.
    const SHORTEST_BYTES: usize = 8;
    let is_letter = |character| is_common_letter(character) || ('一'..='鿿').contains(&character);
    let is_digit = |character: char| character.is_ascii_digit();
    let may_matter = |character: char| {
        if character.is_ascii() { is_ascii_terminator(character) } else { !is_letter(character) }
    };
    let mut stretches = Vec::new();
    let mut start = 0;
    for part in text.split_inclusive(may_matter) {
        let before_letters = &part[..part.find(is_letter).unwrap_or(part.len())];
        if let Some(first) = before_letters.find(is_digit)
            && let Some(last) = before_letters.rfind(is_digit)
            && last - first > SHORTEST_BYTES
        {
            stretches.push(start + first + 1..start + last);
        }
        if let Some((first, letter)) = part.match_indices(is_letter).next()
            && let Some(last) = part.rfind(is_letter)
            && last - first > SHORTEST_BYTES
        {
            stretches.push(start + first + letter.len()..start + last);
        }
        start += part.len();
    }
    stretches
}

/// The middle of each long run of symbols, spaces and accents that follows a full stop.
fn inner_symbols(text: &str) -> Vec<Range<usize>> {
    let mut stretches = Vec::new();
    for (at, full_stop) in text.match_indices(FULL_STOPS) {
        let start = at + full_stop.len();
        let end = text[start..].find(ends_run).map_or(text.len(), |length| start + length);
        if end - start > 4 * RUN_END_BYTES {
            let middle_start = text.floor_char_boundary(start + RUN_END_BYTES);
            stretches.push(middle_start..text.floor_char_boundary(end - RUN_END_BYTES));
        }
    }
    stretches
}

/// Whether `character` is a letter, a digit or another terminator, and so ends a run of symbols.
fn ends_run(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_alphanumeric() || is_ascii_terminator(character);
    }
    // Two marks of half-width kana count as letters elsewhere.
    let is_accent = || is_combining_mark(character) || matches!(character, '\u{ff9e}' | '\u{ff9f}');
    FULL_STOPS.contains(&character) || (character.is_alphanumeric() && !is_accent())
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn what_is_left_out_moves_no_boundary() {
        let brackets = ")".repeat(300);
        let pieces = [
            "words, words",
            "Word",
            "A",
            "b",
            " ",
            " ",
            ".",
            ".",
            "?",
            "\"",
            "5",
            "1 2, (3) 4 5",
            "É",
            "é",
            "。",
            "語語語語",
            "Два слова",
            "؟",
            "\u{301}",
        ];
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        for round in 0..3000 {
            let mut piece = |_| pieces[rng.random_range(0..pieces.len())];
            let mut text: String = (0..20).map(&mut piece).collect();
            if round % 20 == 0 {
                text = format!("{text}A.{brackets} {}{text}", piece(0));
            }
            let ends = text.split_sentence_bound_indices().map(|(start, sentence)| start + sentence.len());
            assert_eq!(sentence_ends(&text), ends.collect::<Vec<_>>(), "{text}");
        }
    }
}
