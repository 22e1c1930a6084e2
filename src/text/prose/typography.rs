//! One spelling for what typesetters and plain-text editions write in several ways.

use std::borrow::Cow;

use super::is_in_word;
use crate::text::search::has_character;

/// `text` with straight quotes, and without invisible characters or the underscores of `_emphasis_`.
pub(in crate::text) fn simplify(text: &str) -> Cow<'_, str> {
    // The first bytes, in UTF-8, of the characters that `plain_form` changes.
    let may_start_changed = |byte| matches!(byte, 0xc2 | 0xca | 0xe2 | 0xef);
    let is_changed = |character: char| plain_form(character) != Some(character);
    let text: Cow<'_, str> = if has_character(text, may_start_changed, is_changed) {
        text.chars().filter_map(plain_form).collect()
    } else {
        text.into()
    };
    let text = if text.contains('`') { with_apostrophes(&text).into() } else { text };
    if text.contains('_') { without_emphasis(&text).into() } else { text }
}

/// The plain way to write `character`, or `None` if it is to be dropped.
fn plain_form(character: char) -> Option<char> {
    match character {
        '‘' | '’' | '‚' | 'ʼ' | '´' | '′' | '＇' => Some('\''),
        '“' | '”' | '„' => Some('"'),
        // A space of no width.
        '\u{200b}' => Some(' '),
        // The soft hyphen, the marks of direction, and two joiners.
        '\u{ad}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}' => None,
        _ => Some(character),
    }
}

/// A grave accent between two letters stands for an apostrophe.
fn with_apostrophes(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for (index, part) in text.split('`').enumerate() {
        if index > 0 {
            let is_inside_word =
                plain.ends_with(char::is_alphabetic) && part.starts_with(char::is_alphabetic);
            plain.push(if is_inside_word { '\'' } else { '`' });
        }
        plain.push_str(part);
    }
    plain
}

/// Keeps the underscores inside a word, as in `snake_case`, and those that stand alone.
fn without_emphasis(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find('_') {
        plain.push_str(&rest[..start]);
        let after = rest[start..].trim_start_matches('_');
        let underscores = &rest[start..rest.len() - after.len()];
        let neighbours = [plain.chars().next_back(), after.chars().next()];
        let is_inside_word = neighbours.iter().all(|neighbour| neighbour.is_some_and(is_in_word));
        let stands_alone = neighbours.iter().all(|neighbour| neighbour.is_none_or(char::is_whitespace));
        if is_inside_word || stands_alone {
            plain.push_str(underscores);
        }
        rest = after;
    }
    plain + rest
}
