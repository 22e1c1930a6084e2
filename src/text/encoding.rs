//! Encodings, and telling from a file's start that it is not text in the one that was chosen.

use std::str::FromStr;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::{Error, Result};

/// The start of a file that is judged.
const SAMPLE_BYTES: usize = 4096;
/// Random bytes have one control character in ten, and text next to none.
const BINARY_BYTES_PER_CONTROL: usize = 50;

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
    /// Refuses a file that starts with `start`, if it would decode without an error but into nonsense.
    pub(super) fn check_start(self, start: &[u8]) -> Result<(), String> {
        let sample = &start[..start.len().min(SAMPLE_BYTES)];
        if encoding_rs::Encoding::for_bom(sample).is_some() {
            return Ok(());
        }
        let is_wide = self.0 == UTF_16LE || self.0 == UTF_16BE;
        match apparent_utf16(sample) {
            Some(apparent) if apparent == self.0 => Ok(()),
            Some(apparent) => Err(format!(
                "is not text in {}, but seems to be UTF-16 without a byte-order mark; pass --encoding {}",
                self.0.name(),
                apparent.name().to_lowercase()
            )),
            None if is_wide && is_narrow_text(sample) => {
                Err(format!("is not text in {}, but seems to be UTF-8; leave out --encoding", self.0.name()))
            }
            None if !is_wide && is_binary(sample) => Err("is binary data, not text".into()),
            None => Ok(()),
        }
    }
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

/// In UTF-16 each space and line break has a NUL beside it, always on the same side. Stray NULs do not.
fn apparent_utf16(sample: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let units: &[[u8; 2]] = sample.as_chunks().0;
    let count = |wanted: &dyn Fn([u8; 2]) -> bool| units.iter().filter(|&&unit| wanted(unit)).count();
    if units.len() < 2 || count(&|unit| unit == [0, 0]) > 0 {
        return None;
    }
    let blanks = sample.iter().filter(|&&byte| is_blank(byte)).count();
    let fits = |low: usize, high: usize| {
        let latin_units = count(&|unit| unit[high] == 0);
        let blank_units = count(&|unit| unit[high] == 0 && is_blank(unit[low]));
        let is_mostly_latin = units.len() >= 4 && 2 * latin_units > units.len();
        latin_units == units.len() || is_mostly_latin || (latin_units >= 2 && 2 * blank_units > blanks)
    };
    if fits(0, 1) { Some(UTF_16LE) } else { fits(1, 0).then_some(UTF_16BE) }
}

/// Whether it is UTF-8 with spaces or line breaks, and without the control bytes that UTF-16 would show.
fn is_narrow_text(sample: &[u8]) -> bool {
    let is_utf8 = str::from_utf8(sample).err().is_none_or(|error| error.error_len().is_none());
    let blanks = sample.iter().filter(|&&byte| is_blank(byte)).count();
    let nuls = sample.iter().filter(|&&byte| byte == 0).count();
    is_utf8 && blanks >= 2 && 2 * nuls < blanks && !sample.iter().any(|&byte| is_control(byte))
}

/// Whether it is a control byte that text has no use for. NUL is counted apart, and ESC starts a colour.
fn is_control(byte: u8) -> bool {
    matches!(byte, 1..=8 | 0x0e..=0x1a | 0x1c..=0x1f)
}

fn is_binary(sample: &[u8]) -> bool {
    let nuls = sample.iter().filter(|&&byte| byte == 0).count();
    let controls = sample.iter().filter(|&&byte| is_control(byte)).count();
    // As in UTF-32, and in a table of small numbers.
    let is_padded = sample.len() >= 16 && sample.as_chunks::<4>().0.iter().all(|four| four.contains(&0));
    is_padded || (nuls > 0 && controls > 2 + sample.len() / BINARY_BYTES_PER_CONTROL)
}
