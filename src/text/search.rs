//! Looking for a rare kind of character without decoding all the others.

/// The bytes that are tested at once.
const BLOCK: usize = 32;

/// Whether `text` has a character beyond ASCII that is `wanted`. `may_start` must hold for the first byte
/// of each such character in UTF-8, and blocks without any such byte are skipped.
#[inline]
pub(super) fn has_character(
    text: &str,
    may_start: impl Fn(u8) -> bool,
    wanted: impl Fn(char) -> bool,
) -> bool {
    let is_in_block = |(index, block): (usize, &[u8])| {
        // Without an early exit, the compiler tests many bytes at once.
        let is_suspect = block.iter().fold(false, |found, &byte| found | may_start(byte));
        if !is_suspect {
            return false;
        }
        // The characters that start in this block.
        let start = text.ceil_char_boundary(index * BLOCK);
        let end = text.ceil_char_boundary(index * BLOCK + block.len());
        text[start..end].chars().any(|character| !character.is_ascii() && wanted(character))
    };
    !text.is_ascii() && text.as_bytes().chunks(BLOCK).enumerate().any(is_in_block)
}

#[cfg(test)]
mod tests {
    use unicode_normalization::UnicodeNormalization;

    use crate::TextSettings;

    #[test]
    fn no_space_and_nothing_to_compose_is_skipped() {
        for character in '\u{80}'..='\u{2ffff}' {
            // The character lies across the end of a block.
            let line = format!("{}{character}b", "a".repeat(super::BLOCK - 1));
            let mut words = Vec::new();
            TextSettings::default().split(&line, |word| words.push(word.to_string()));
            assert!(words.iter().eq(line.nfc().collect::<String>().split_whitespace()), "{character:?}");
        }
    }
}
