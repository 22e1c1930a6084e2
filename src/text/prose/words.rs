//! Splitting punctuation from words.

use unicode_segmentation::UnicodeSegmentation;

use super::{abbreviations::is_abbreviation, is_common_letter};
use crate::text::{MARKERS, Rules, TextSettings};

/// Splits `chunk`, which has no spaces, at Unicode's word boundaries, but not inside `<s>`, `</s>`, `<unk>`
/// or `<UNK>`, nor before the full stop of an abbreviation.
pub(in crate::text) fn split_words(chunk: &str, settings: TextSettings, emit: &mut impl FnMut(&str)) {
    if chunk.chars().all(|character| character.is_ascii_digit() || is_common_letter(character)) {
        return emit(chunk);
    }
    // Unicode's rules keep a colon between letters, for the sake of Swedish, so colons are split off first.
    if settings.rules != Rules::First && chunk.len() > 1 && chunk.contains(':') {
        split_at_colons(chunk, settings, emit);
    } else {
        split_at_boundaries(chunk, settings, emit);
    }
}

fn split_at_colons(chunk: &str, settings: TextSettings, emit: &mut impl FnMut(&str)) {
    for (index, part) in chunk.split(':').enumerate() {
        if index > 0 && !settings.drop_punctuation {
            emit(":");
        }
        if !part.is_empty() {
            split_words(part, settings, emit);
        }
    }
}

fn split_at_boundaries(chunk: &str, settings: TextSettings, emit: &mut impl FnMut(&str)) {
    // A marker or an abbreviation spans several of Unicode's pieces. This is where the last token ended.
    let mut resume = 0;
    for (at, piece) in chunk.split_word_bound_indices() {
        if at < resume {
            continue;
        }
        let rest = &chunk[at..];
        let token = if let Some(marker) = MARKERS.into_iter().find(|marker| rest.starts_with(marker)) {
            marker
        } else if settings.drop_punctuation {
            if !piece.contains(char::is_alphanumeric) {
                continue;
            }
            piece
        } else if settings.rules != Rules::First
            && rest[piece.len()..].starts_with('.')
            && is_abbreviation(piece)
        {
            &rest[..=piece.len()]
        } else {
            piece
        };
        emit(token);
        resume = at + token.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_letters_are_one_word_by_unicodes_rules() {
        let letters: String = ('\0'..='\u{500}').filter(|&character| is_common_letter(character)).collect();
        assert_eq!(letters.split_word_bounds().count(), 1);
    }
}
