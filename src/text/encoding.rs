//! Encodings, and telling from a file's start that it is not text in the one that was chosen.

use std::str::FromStr;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::{
    Error, Message, Result,
    message::{encoding, message, term},
};

/// The start of a file that is judged.
const SAMPLE_BYTES: usize = 4096;

/// A text encoding, parsed from any WHATWG label. A byte-order mark overrides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(super) &'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(UTF_8)
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self> {
        let unknown = || {
            Error::Invalid(format!("{label:?} is not a WHATWG encoding label, such as latin1 or utf-16le"))
        };
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self).ok_or_else(unknown)
    }
}

impl Encoding {
    /// Refuses a file that would decode into nonsense without any error. Since NUL is read as a space, UTF-16
    /// and binary tables of numbers can pass for UTF-8. And any ASCII passes for UTF-16.
    pub(super) fn check_start(self, start: &[u8]) -> Result<(), Message> {
        let sample = &start[..start.len().min(SAMPLE_BYTES)];
        let apparent = apparent_utf16(sample);
        if encoding_rs::Encoding::for_bom(sample).is_some() || apparent == Some(self.0) {
            return Ok(());
        }
        let name = self.0.name();
        if let Some(apparent) = apparent {
            let label = apparent.name().to_lowercase();
            let remedy = term(
                &format!("Text::encoding({label:?}.parse()?)"),
                &format!("--encoding {label}"),
                &format!("encoding={label:?}"),
            );
            return Err(message!(
                "is not text in {name}, but seems to be UTF-16 without a byte-order mark; pass {}",
                remedy
            ));
        }
        let is_wide = self.0 == UTF_16LE || self.0 == UTF_16BE;
        if is_wide && sample.is_ascii() && sample.contains(&b' ') {
            return Err(message!("is not text in {name}, but seems to be UTF-8; leave out {}", encoding()));
        }
        if !is_wide && is_binary(sample) {
            return Err("is binary data, not text".into());
        }
        Ok(())
    }
}

/// The byte order in which `sample` looks like UTF-16, if there is one.
fn apparent_utf16(sample: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    if looks_like_utf16(sample, u16::from_le_bytes) {
        Some(UTF_16LE)
    } else if looks_like_utf16(sample, u16::from_be_bytes) {
        Some(UTF_16BE)
    } else {
        None
    }
}

/// In UTF-16 each Latin letter, space and line break has a NUL beside it, always on the same side.
/// `code_unit` reads a pair of bytes in the order that is tried.
fn looks_like_utf16(sample: &[u8], code_unit: fn([u8; 2]) -> u16) -> bool {
    let pairs: &[[u8; 2]] = sample.as_chunks().0;
    let latin: Vec<u8> = pairs.iter().filter_map(|&pair| u8::try_from(code_unit(pair)).ok()).collect();
    // A single NUL may be a stray one, and text has no pair of them.
    if latin.len() <= 1 || latin.contains(&0) {
        return false;
    }
    let is_mostly_latin = 2 * latin.len() > pairs.len();
    // In another script, it is the spaces and the line breaks that show.
    let blanks = |bytes: &[u8]| bytes.iter().filter(|byte| byte.is_ascii_whitespace()).count();
    let has_wide_blanks = 2 * blanks(&latin) > blanks(sample);
    is_mostly_latin || has_wide_blanks
}

fn is_binary(sample: &[u8]) -> bool {
    // One random byte in ten is such a control character, and text has next to none. The bound is one in
    // fifty.
    let controls = sample.iter().filter(|byte| matches!(byte, 1..=8 | 0x0e..=0x1a | 0x1c..=0x1f)).count();
    let has_many_controls = controls > 2 + sample.len() / 50;
    // A NUL in every four bytes, as in UTF-32 and in a table of small numbers.
    let is_padded = sample.len() >= 16 && sample.as_chunks::<4>().0.iter().all(|four| four.contains(&0));
    is_padded || (has_many_controls && sample.contains(&0))
}
