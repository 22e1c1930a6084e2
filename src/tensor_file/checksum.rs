//! The checksum that a file's metadata carries.

use std::io::{self, BufRead};

use serde_json::{Map, Value};

/// Starts the checksum's text, and names its algorithm.
pub(super) const CHECKSUM_PREFIX: &str = "crc32:";

/// A CRC-32 of the header without its checksum, and then of each tensor's name and values, in the order of
/// the names.
pub(super) struct Checksum(crc32fast::Hasher);

impl Checksum {
    pub(super) fn new(header: &Map<String, Value>) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        let mut header = Value::Object(header.clone());
        // Another program may have saved the keys in another order.
        header.sort_all_objects();
        hasher.update(header.to_string().as_bytes());
        Self(hasher)
    }

    pub(super) fn add(&mut self, name: &str, pieces: &[&[u8]]) {
        self.0.update(name.as_bytes());
        for piece in pieces {
            self.0.update(piece);
        }
    }

    /// [`add`](Self::add), for a tensor that is read from a file.
    pub(super) fn add_from(&mut self, name: &str, data: &mut dyn BufRead) -> io::Result<()> {
        self.0.update(name.as_bytes());
        loop {
            let piece = data.fill_buf()?;
            if piece.is_empty() {
                return Ok(());
            }
            self.0.update(piece);
            let len = piece.len();
            data.consume(len);
        }
    }

    pub(super) fn finish(self) -> String {
        format!("{CHECKSUM_PREFIX}{:08x}", self.0.finalize())
    }
}
