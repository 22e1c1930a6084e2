//! Cutting a line at its white space, which for most texts is all the tokenising that there is.

use super::search::has_character;

/// The bytes that are searched at once: one for each bit of a mask.
const BLOCK: usize = 64;
/// Multiplying a byte by this repeats it in all eight bytes of a word.
const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x80 * EACH_BYTE;
/// Multiplying by this moves the lowest bit of each byte into the highest byte, in order.
const GATHER: u64 = 0x0102_0408_1020_4080;

/// Whether `character` separates words.
pub(super) fn is_space(character: char) -> bool {
    character.is_whitespace() || character == '\0'
}

/// Passes each word of `line` to `visit`.
///
/// A loop that tests each byte mispredicts a branch at the end of every word. This one finds the spaces of
/// a whole block without a branch, and then walks over them.
#[inline]
pub(super) fn for_each_word(line: &str, mut visit: impl FnMut(&str)) {
    // Spaces beyond ASCII are rare, so a line that has one takes the plain way. These are their first bytes
    // in UTF-8.
    let may_start_space = |byte| matches!(byte, 0xc2 | 0xe1..=0xe3);
    if has_character(line, may_start_space, is_space) {
        return line.split(is_space).filter(|word| !word.is_empty()).for_each(visit);
    }
    let bytes = line.as_bytes();
    let mut word_start = 0;
    for (index, block) in bytes.chunks(BLOCK).enumerate() {
        let mut candidates = spaces_and_controls(block);
        while candidates != 0 {
            let at = index * BLOCK + candidates.trailing_zeros() as usize;
            // Clear the lowest bit that is set.
            candidates &= candidates - 1;
            if !is_space(char::from(bytes[at])) {
                continue;
            }
            if word_start < at {
                visit(&line[word_start..at]);
            }
            word_start = at + 1;
        }
    }
    if word_start < line.len() {
        visit(&line[word_start..]);
    }
}

/// A bit for each byte of `block`, which is set if the byte is at most the space.
#[inline]
fn spaces_and_controls(block: &[u8]) -> u64 {
    let mut padded = [u8::MAX; BLOCK];
    padded[..block.len()].copy_from_slice(block);
    let mut mask = 0;
    for (index, eight) in padded.as_chunks().0.iter().enumerate() {
        let bytes = u64::from_le_bytes(*eight);
        // Eight bytes are tested at once. This sum sets a byte's high bit just if its seven low bits are
        // above the space.
        let sums = (bytes & !HIGH_BITS) + u64::from(0x7f - b' ') * EACH_BYTE;
        // A byte that had its high bit set already is beyond ASCII.
        let found = !(sums | bytes) & HIGH_BITS;
        let bits = (found >> 7).wrapping_mul(GATHER) >> 56;
        mask |= bits << (8 * index);
    }
    mask
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_character_at_any_place_cuts_as_the_plain_way_does() {
        for character in ('\0'..='\u{ff}').chain(['\u{2009}', '\u{3000}', '語']) {
            for before in 0..2 * BLOCK + 2 {
                let line = format!("{}{character}é  b{character}", "a".repeat(before));
                let mut words = Vec::new();
                for_each_word(&line, |word| words.push(word.to_string()));
                let expected: Vec<&str> = line.split(is_space).filter(|word| !word.is_empty()).collect();
                assert_eq!(words, expected);
            }
        }
    }
}
