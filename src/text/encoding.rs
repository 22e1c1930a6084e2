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
    /// NUL is read as a space, so UTF-16 and tables of numbers would pass for UTF-8. This refuses those,
    /// and UTF-8 that is said to be UTF-16, as all would decode into nonsense without an error.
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

/// In UTF-16 each Latin letter, space and line break has a NUL beside it, always on the same side.
fn apparent_utf16(sample: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let pairs: &[[u8; 2]] = sample.as_chunks().0;
    let blanks = sample.iter().filter(|byte| byte.is_ascii_whitespace()).count();
    let fits = |unit: fn([u8; 2]) -> u16| {
        let latin: Vec<u8> = pairs.iter().filter_map(|&pair| u8::try_from(unit(pair)).ok()).collect();
        let wide_blanks = latin.iter().filter(|byte| byte.is_ascii_whitespace()).count();
        // One NUL may be a stray.
        latin.len() > 1 && !latin.contains(&0) && (2 * latin.len() > pairs.len() || 2 * wide_blanks > blanks)
    };
    if fits(u16::from_le_bytes) { Some(UTF_16LE) } else { fits(u16::from_be_bytes).then_some(UTF_16BE) }
}

fn is_binary(sample: &[u8]) -> bool {
    // Random bytes have one control character in ten, and text next to none.
    let controls = sample.iter().filter(|byte| matches!(byte, 1..=8 | 0x0e..=0x1a | 0x1c..=0x1f)).count();
    let has_many_controls = controls > 2 + sample.len() / 50;
    // As in UTF-32, and in a table of small numbers.
    let is_padded = sample.len() >= 16 && sample.as_chunks::<4>().0.iter().all(|four| four.contains(&0));
    is_padded || (has_many_controls && sample.contains(&0))
}
