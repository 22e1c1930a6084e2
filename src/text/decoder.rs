//! From a file's bytes to its characters, a block at a time: unpacked, checked and decoded.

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

const BUFFER: usize = 1 << 16;
/// A download may have compressed a compressed file again.
const MOST_LAYERS: usize = 3;

/// Why a text cannot be read further.
pub(super) enum Fault {
    Io(io::Error),
    Content(Message),
}

/// A reader that reports its own failure aside, where no decompressor on top can pass it off as damage.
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
    compression: Option<Compression>,
    state: State,
    was_block_short: bool,
    /// Whether a whole word beyond ASCII has been decoded. A few bytes of any encoding may pass for UTF-8.
    has_non_ascii: bool,
}

impl Decoder {
    pub(super) fn new(reader: impl Read + Send + 'static) -> Self {
        let (failures, source_failures) = mpsc::channel();
        Self {
            encoding: Encoding::default(),
            bytes: Box::new(BufReader::with_capacity(BUFFER, Source { reader, failures })),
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
        self.was_block_short = bytes.len() < BUFFER;
        let start = out.len();
        out.reserve(3 * BUFFER + 16);
        let (result, used) = decoder.decode_to_string_without_replacement(bytes, out, is_last);
        self.bytes.consume(used);
        if memchr::memchr(0, &out.as_bytes()[start..]).is_some() {
            let spaced = out[start..].replace('\0', " ");
            out.replace_range(start.., &spaced);
        }
        let whole_words = out[start..].trim_end_matches(|character: char| !character.is_whitespace());
        self.has_non_ascii = self.has_non_ascii || !whole_words.is_ascii();
        if let DecoderResult::Malformed(..) = result {
            let name = decoder.encoding().name();
            let cause = if self.has_non_ascii && decoder.encoding() == encoding_rs::UTF_8 {
                message!(
                    "is not valid {name}, though what comes before is, so the line is damaged or in another \
                     encoding; `iconv -c -f utf-8 -t utf-8` drops such bytes"
                )
            } else {
                message!("is not valid {name}; if it is text, name its encoding with {}", encoding())
            };
            return Err(Fault::Content(cause));
        }
        if !is_last {
            self.state = State::Open(decoder);
        }
        Ok(true)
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
            let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
            let whole = Cursor::new(start).chain(rest);
            let Some(compression) = compression else {
                self.bytes = Box::new(whole);
                return Ok(self.encoding.0.new_decoder());
            };
            self.bytes = Box::new(BufReader::with_capacity(BUFFER, compression.unpack(whole)));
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

    fn read_fault(&self, error: &io::Error) -> Fault {
        if let Ok(failure) = self.source_failures.try_recv() {
            return Fault::Io(failure);
        }
        let kind = self.compression.map_or("compressed", Compression::name);
        Fault::Content(message!("the {kind} data is truncated or damaged ({error})"))
    }
}
