//! A file's bytes, on disk or in memory, and the index at their start.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
};

use safetensors::tensor::Metadata;

use crate::{
    Error, Message, Result,
    message::{message, mix},
    text::{SIGNATURE_BYTES, Signature},
};

/// A file starts with the length of its index, in this many bytes.
const LENGTH_BYTES: u64 = 8;
/// The limit that safetensors sets.
const LONGEST_INDEX: u64 = 100_000_000;
/// Large enough that reading a tensor a row at a time makes few calls to the system.
const BUFFER_BYTES: usize = 1 << 17;

/// Where a file's bytes are.
pub(super) enum Storage<'a> {
    Memory(Cow<'a, [u8]>),
    /// They are read as they are needed, so that loading needs no second copy of the tensors.
    Disk(File),
}

impl Storage<'_> {
    fn len(&self) -> io::Result<u64> {
        match self {
            Self::Memory(bytes) => Ok(bytes.len() as u64),
            Self::Disk(file) => Ok(file.metadata()?.len()),
        }
    }

    /// `len` bytes from `start`, which must lie within the file. Only one reader may be in use at a time.
    pub(super) fn reader(&self, start: u64, len: u64) -> io::Result<Box<dyn BufRead + '_>> {
        match self {
            Self::Memory(bytes) => Ok(Box::new(&bytes[start as usize..][..len as usize])),
            Self::Disk(file) => {
                let mut file: &File = file;
                file.seek(SeekFrom::Start(start))?;
                Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, file.take(len))))
            }
        }
    }

    /// If the file is of some other kind that can be recognised, a message that says so.
    fn other_kind(&self) -> Option<Message> {
        let mut start = Vec::new();
        let start_len = self.len().ok()?.min(SIGNATURE_BYTES as u64);
        self.reader(0, start_len).ok()?.read_to_end(&mut start).ok()?;
        if start.trim_ascii_start().starts_with(b"\\data\\") {
            return Some(message!(
                "is an ARPA file, not a model of frbm's; give it to {}, beside one",
                mix()
            ));
        }
        let signature = Signature::of(&start).filter(|&signature| signature != Signature::Safetensors)?;
        Some(signature.refusal("a model of frbm's"))
    }

    /// The index of the tensors, and where their data starts.
    pub(super) fn read_index(&self, name: &str) -> Result<(Metadata, u64)> {
        let broken = |cause: &str| {
            Error::content(name, format!("is truncated, damaged or not a model file ({cause})"))
        };
        let file_len = self.len().map_err(Error::io(name))?;
        let after_length = file_len.checked_sub(LENGTH_BYTES).ok_or_else(|| broken("it is too short"))?;
        let mut length = [0; LENGTH_BYTES as usize];
        let mut start = self.reader(0, LENGTH_BYTES).map_err(Error::io(name))?;
        start.read_exact(&mut length).map_err(Error::io(name))?;
        let index_len = u64::from_le_bytes(length);
        if index_len > after_length.min(LONGEST_INDEX) {
            let other_kind = self.other_kind().map(|cause| Error::content(name, cause));
            return Err(
                other_kind.unwrap_or_else(|| broken("it does not start with a whole safetensors header"))
            );
        }

        let index = self.reader(LENGTH_BYTES, index_len).map_err(Error::io(name))?;
        // Deserialising checks that the tensors follow each other, each as long as its shape says.
        let index: Metadata = serde_json::from_reader(index).map_err(|cause| broken(&cause.to_string()))?;
        let found = after_length - index_len;
        let expected = index.data_len() as u64;
        if found != expected {
            return Err(broken(&format!("it has {found} bytes of tensors, and should have {expected}")));
        }
        Ok((index, LENGTH_BYTES + index_len))
    }
}
