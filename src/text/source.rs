//! Lines of text from a file, a pipe or memory, plain or gzipped.

use std::{
    fmt::Display,
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read},
    path::{Path, PathBuf},
    str::FromStr,
};

use encoding_rs::{Decoder, DecoderResult};
use flate2::bufread::MultiGzDecoder;

use super::Layout;
use crate::{Error, Result, limits};

const BUFFER: usize = 1 << 16;
/// Both bytes matter: UTF-16 text can start with the first.
const GZIP_START: [u8; 2] = [0x1f, 0x8b];

/// A text encoding, parsed from any WHATWG label. A byte-order mark overrides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(encoding_rs::UTF_8)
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

/// A reader whose own failures can be told from those of the gzip decoder on top of it.
struct Source<R>(R);

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct SourceError(io::Error);

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.map_err(|error| io::Error::other(SourceError(error))),
            }
        }
    }
}

/// Text to be read once, line by line. Lines end in LF, CRLF or CR.
pub struct Text {
    name: String,
    path: Option<PathBuf>,
    bytes: Box<dyn BufRead + Send>,
    /// Whether the first byte has been seen. Opening must not wait for a pipe.
    started: bool,
    /// `None` at the end of the input.
    decoder: Option<Decoder>,
    decoded: String,
    /// How much of `decoded` has been returned.
    taken: usize,
    /// Why nothing follows `decoded`, to be reported once its lines are used up.
    fault: Option<String>,
    after_cr: bool,
    line: u64,
    layout: Layout,
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self::from_reader("<text>", Cursor::new(text))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.to_string().into()
    }
}

impl Text {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = if path == Path::new("-") {
            Self::from_reader("<stdin>", io::stdin())
        } else {
            Self::from_reader(path.display(), File::open(path).map_err(Error::io(path))?)
        };
        Ok(Self { path: Some(path.to_path_buf()), ..text })
    }

    /// Reads from anything. Errors call it `name`.
    pub fn from_reader(name: impl Display, reader: impl Read + Send + 'static) -> Self {
        Self {
            name: name.to_string(),
            path: None,
            bytes: Box::new(BufReader::with_capacity(BUFFER, Source(reader))),
            started: false,
            decoder: Some(encoding_rs::UTF_8.new_decoder()),
            decoded: String::new(),
            taken: 0,
            fault: None,
            after_cr: false,
            line: 0,
            layout: Layout::default(),
        }
    }

    /// Decodes with `encoding` in place of UTF-8.
    pub fn encoding(self, encoding: Encoding) -> Self {
        Self { decoder: Some(encoding.0.new_decoder()), ..self }
    }

    /// Says what its lines stand for, when it is evaluated.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    pub(super) fn chosen_layout(&self) -> Layout {
        self.layout
    }

    /// The number of the line last read, counted from one.
    pub(crate) fn line_number(&self) -> u64 {
        self.line
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path that it was opened with.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// An error in the line last read.
    pub(crate) fn error(&self, cause: impl Display) -> Error {
        Error::Content { file: self.name.clone(), line: Some(self.line.max(1)), cause: cause.to_string() }
    }

    fn read_error(&self, error: io::Error) -> Error {
        match error.downcast() {
            Ok(SourceError(error)) => Error::io(&self.name)(error),
            Err(error) => self.error(format!("the gzip data is truncated or damaged ({error})")),
        }
    }

    /// Reads the next line, without its ending, into `line`. False at the end of the text.
    pub fn read_line(&mut self, line: &mut String) -> Result<bool> {
        line.clear();
        self.line += 1;
        loop {
            let mut rest = &self.decoded[self.taken..];
            if !rest.is_empty() && std::mem::take(&mut self.after_cr) {
                rest = rest.strip_prefix('\n').unwrap_or(rest);
            }
            let end = memchr::memchr3(b'\n', b'\r', 0, rest.as_bytes());
            // Each of several files joined into one may bring its own byte-order mark.
            let piece = &rest[..end.unwrap_or(rest.len())];
            line.push_str(if line.is_empty() { piece.trim_start_matches('\u{feff}') } else { piece });
            if line.len() > limits::LINE_BYTES {
                return Err(
                    self.error(format!("the line is longer than the limit of {} bytes", limits::LINE_BYTES))
                );
            }
            if let Some(end) = end {
                if rest.as_bytes()[end] == 0 {
                    return Err(self
                        .error("holds a NUL byte, so it is not text; for UTF-16, pass --encoding utf-16le"));
                }
                self.after_cr = rest.as_bytes()[end] == b'\r';
                self.taken = self.decoded.len() - rest.len() + end + 1;
                return Ok(true);
            }
            if let Some(fault) = &self.fault {
                return Err(self.error(fault));
            }
            if !self.decode_more().map_err(|error| self.read_error(error))? {
                self.line -= u64::from(line.is_empty());
                return Ok(!line.is_empty());
            }
        }
    }

    fn unwrap_gzip(&mut self) -> io::Result<()> {
        // A pipe may have sent a single line break, so wait for a second byte only after gzip's first.
        if self.bytes.fill_buf()?.first() != GZIP_START.first() {
            return Ok(());
        }
        let mut start = Vec::new();
        self.bytes.by_ref().take(2).read_to_end(&mut start)?;
        let compressed = start == GZIP_START;
        let bytes = Cursor::new(start).chain(std::mem::replace(&mut self.bytes, Box::new(io::empty())));
        self.bytes = match compressed {
            true => Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(bytes))),
            false => Box::new(bytes),
        };
        Ok(())
    }

    /// Replaces `decoded` with what has arrived. False at the end of the input.
    fn decode_more(&mut self) -> io::Result<bool> {
        self.decoded.clear();
        self.taken = 0;
        if !std::mem::replace(&mut self.started, true) {
            self.unwrap_gzip()?;
        }
        let Some(decoder) = &mut self.decoder else { return Ok(false) };
        let bytes = self.bytes.fill_buf()?;
        let last = bytes.is_empty();
        self.decoded.reserve(3 * BUFFER + 16);
        let (result, used) = decoder.decode_to_string_without_replacement(bytes, &mut self.decoded, last);
        self.bytes.consume(used);
        if let DecoderResult::Malformed(..) = result {
            let name = decoder.encoding().name();
            self.fault =
                Some(format!("is not valid {name}; if it is text, name its encoding with --encoding"));
        }
        if last {
            self.decoder = None;
        }
        Ok(true)
    }
}
