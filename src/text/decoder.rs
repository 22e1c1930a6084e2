//! From a file's bytes to its characters, a block at a time.
//!
//! 1. On the first read, look at the first bytes. Put a decompressor on top of the source for as long as they
//!    are compressed, and refuse them if they are some other kind of file than text.
//! 2. Decode each block that arrives, with a space for each NUL.

use std::{
    io::{self, BufRead, BufReader, Cursor, Read},
    sync::mpsc,
};

use encoding_rs::DecoderResult;

use super::{
    Encoding,
    signature::{Compression, SIGNATURE_BYTES, Signature},
};
use crate::{
    Message,
    message::{encoding, message},
};

/// The bytes in a block.
const BLOCK_BYTES: usize = 1 << 16;
/// The most that a block can decode to: three bytes of UTF-8 for each, and a character that the last block
/// began.
const DECODED_BYTES: usize = 3 * BLOCK_BYTES + 16;
/// A download may have compressed a compressed file again.
const MOST_LAYERS: usize = 3;

/// Why a text cannot be read further.
pub(super) enum Fault {
    Io(io::Error),
    Content(Message),
}

/// Wraps the user's reader, and sends its errors down a channel. A decompressor on top would turn them into
/// errors of its own, and a failing disk would be reported as a damaged file.
struct Source<R> {
    reader: R,
    failures: mpsc::Sender<io::Error>,
}

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.reader.read(buffer) {
                Ok(count) => return Ok(count),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.failures.send(error).ok();
                    return Err(io::ErrorKind::Other.into());
                }
            }
        }
    }
}

enum State {
    /// Nothing has been read, as opening must not wait for a pipe.
    Unopened,
    Open(encoding_rs::Decoder),
    Ended,
}

pub(super) struct Decoder {
    pub encoding: Encoding,
    bytes: Box<dyn BufRead + Send>,
    source_failures: mpsc::Receiver<io::Error>,
    /// The innermost one, if any.
    compression: Option<Compression>,
    state: State,
    was_block_short: bool,
    /// Whether a whole word beyond ASCII has been decoded, which shows that the encoding is right. Part of a
    /// word does not: a few bytes of any encoding may pass for UTF-8.
    has_non_ascii: bool,
}

impl Decoder {
    pub(super) fn new(reader: impl Read + Send + 'static) -> Self {
        let (failures, source_failures) = mpsc::channel();
        Self {
            encoding: Encoding::default(),
            bytes: Box::new(BufReader::with_capacity(BLOCK_BYTES, Source { reader, failures })),
            source_failures,
            compression: None,
            state: State::Unopened,
            was_block_short: false,
            has_non_ascii: false,
        }
    }

    /// Whether the source had no more to give at the last read. A file fills every block but its last.
    pub(super) fn may_have_paused(&self) -> bool {
        self.was_block_short && self.compression.is_none()
    }

    /// Appends what has arrived to `out`, with a space for each NUL. False if the text had ended. On a
    /// fault, all that comes before it has been appended.
    pub(super) fn decode_more(&mut self, out: &mut String) -> Result<bool, Fault> {
        let mut decoder = match std::mem::replace(&mut self.state, State::Ended) {
            State::Unopened => self.open()?,
            State::Open(decoder) => decoder,
            State::Ended => return Ok(false),
        };
        let bytes = match self.bytes.fill_buf() {
            Ok(bytes) => bytes,
            Err(error) => return Err(self.read_fault(&error)),
        };
        let is_last = bytes.is_empty();
        self.was_block_short = bytes.len() < BLOCK_BYTES;
        let start = out.len();
        out.reserve(DECODED_BYTES);
        let (result, used) = decoder.decode_to_string_without_replacement(bytes, out, is_last);
        self.bytes.consume(used);
        if memchr::memchr(0, &out.as_bytes()[start..]).is_some() {
            let spaced = out[start..].replace('\0', " ");
            out.replace_range(start.., &spaced);
        }
        let whole_words = out[start..].trim_end_matches(|character: char| !character.is_whitespace());
        self.has_non_ascii = self.has_non_ascii || !whole_words.is_ascii();
        if let DecoderResult::Malformed(..) = result {
            return Err(self.malformed(decoder.encoding()));
        }
        if !is_last {
            self.state = State::Open(decoder);
        }
        Ok(true)
    }

    /// Says what to do about bytes that are not valid in the encoding that is `in_use`.
    fn malformed(&self, in_use: &'static encoding_rs::Encoding) -> Fault {
        let name = in_use.name();
        let cause = if self.has_non_ascii && in_use == encoding_rs::UTF_8 {
            message!(
                "is not valid {name}, though what comes before is, so the line is damaged or in another \
                 encoding; `iconv -c -f utf-8 -t utf-8` drops such bytes"
            )
        } else {
            message!("is not valid {name}; if it is text, name its encoding with {}", encoding())
        };
        Fault::Content(cause)
    }

    /// Takes off any compression, and makes sure that text is under it.
    fn open(&mut self) -> Result<encoding_rs::Decoder, Fault> {
        for _ in 0..=MOST_LAYERS {
            let start = self.read_start().map_err(|error| self.read_fault(&error))?;
            let compression = match Signature::of(&start) {
                Some(Signature::Compressed(compression)) => Some(compression),
                Some(other) => return Err(Fault::Content(other.refusal("text"))),
                None => None,
            };
            if compression.is_none() {
                self.encoding.check_start(&start).map_err(Fault::Content)?;
            }
            // Put the first bytes back in front of the rest.
            let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
            let whole = Cursor::new(start).chain(rest);
            let Some(compression) = compression else {
                self.bytes = Box::new(whole);
                return Ok(self.encoding.0.new_decoder());
            };
            self.bytes = Box::new(BufReader::with_capacity(BLOCK_BYTES, compression.unpack(whole)));
            self.compression = Some(compression);
        }
        Err(Fault::Content(message!("is compressed more than {MOST_LAYERS} times over; unpack it first")))
    }

    /// The first bytes. A pipe may send one short line and wait for its answer, so a line break is enough.
    fn read_start(&mut self) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        loop {
            let arrived = self.bytes.fill_buf()?;
            let count = arrived.len();
            let has_line = memchr::memchr2(b'\n', b'\r', arrived).is_some();
            start.extend_from_slice(arrived);
            self.bytes.consume(count);
            if count == 0 || has_line || start.len() >= SIGNATURE_BYTES {
                return Ok(start);
            }
        }
    }

    /// The source's own error if it had one, and otherwise the decompressor's `error`.
    fn read_fault(&self, error: &io::Error) -> Fault {
        if let Ok(failure) = self.source_failures.try_recv() {
            return Fault::Io(failure);
        }
        let kind = self.compression.map_or("compressed", Compression::name);
        Fault::Content(message!("the {kind} data is truncated or damaged ({error})"))
    }
}
