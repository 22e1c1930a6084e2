//! Lines of text, or the texts of JSON records, from a file, a pipe or memory.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Cursor, Read},
    path::{Path, PathBuf},
};

use super::{
    Encoding, Layout,
    decoder::{Decoder, Fault},
    lines::{Ending, Lines},
    progress::{Counted, FilePosition, TextProgress},
    records,
};
use crate::{Error, Message, Result};

/// What the lines of a file are.
enum Content {
    /// The first line that is not blank will tell.
    Undecided,
    Plain,
    /// JSON objects, with the text in this field.
    Records(String),
}

/// Text to be read once, line by line. `docs/text.md` gives the forms that it may have.
pub struct Text {
    name: String,
    path: Option<PathBuf>,
    lines: Lines,
    content: Content,
    layout: Layout,
    /// A line that has been looked at, and is still to be returned.
    ahead: Option<String>,
    /// See [`by_first_rules`](Self::by_first_rules).
    follows_first_rules: bool,
    /// See [`into_nbest_list`](Self::into_nbest_list).
    is_nbest_list: bool,
    /// How far it has been read, if it is a file of known length.
    position: Option<FilePosition>,
    progress: TextProgress,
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
            let file = open_file(path)?;
            let len = file.metadata().map_or(0, |metadata| metadata.len());
            let position = FilePosition::new(len);
            let text =
                Self::from_reader(path.display(), Counted { reader: file, position: position.clone() });
            Self { position: (len > 0).then_some(position), ..text }
        };
        Ok(Self { path: Some(path.to_path_buf()), ..text })
    }

    /// Reads from anything. Errors call it `name`, and a name such as `a.jsonl` says that it is JSON lines.
    pub fn from_reader(name: impl Display, reader: impl Read + Send + 'static) -> Self {
        let name = name.to_string();
        let content = if records::is_named_as_records(&name) {
            Content::Records(records::DEFAULT_FIELD.into())
        } else {
            Content::Undecided
        };
        Self {
            name,
            path: None,
            lines: Lines::new(Decoder::new(reader)),
            content,
            layout: Layout::default(),
            ahead: None,
            follows_first_rules: false,
            is_nbest_list: false,
            position: None,
            progress: TextProgress::default(),
        }
    }

    /// Decodes with `encoding` in place of UTF-8.
    pub fn encoding(mut self, encoding: Encoding) -> Self {
        self.lines.decoder.encoding = encoding;
        self
    }

    /// Reads JSON lines, whose text is in the field `name`. An empty name reads plain text, whatever the
    /// file looks like.
    pub fn field(self, name: &str) -> Self {
        let content = if name.is_empty() { Content::Plain } else { Content::Records(name.into()) };
        Self { content, ..self }
    }

    /// Says what its lines stand for, when it is evaluated or tokenised.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// For a checkpoint whose run read its files by the [first rules](super::Rules::First), and must get the
    /// same tokens again: every CR ends a line, and neither JSON nor columns are recognised.
    pub(crate) fn by_first_rules(mut self) -> Self {
        self.lines.ending = Ending::Any;
        self.follows_first_rules = true;
        self.field("")
    }

    /// Reads it as an n-best list. A record's text then comes with its id in front, and the blank lines
    /// between records are kept, so that the caller can number the lines by counting them.
    pub(crate) fn into_nbest_list(self) -> Self {
        Self { is_nbest_list: true, ..self }
    }

    pub(super) fn follows_first_rules(&self) -> bool {
        self.follows_first_rules
    }

    pub(super) fn chosen_layout(&self) -> Layout {
        self.layout
    }

    /// The number of the line last read, counted from one.
    pub(crate) fn line_number(&self) -> u64 {
        self.lines.number
    }

    /// A handle that tells how much of it has been handed on for scoring.
    pub(crate) fn progress(&self) -> TextProgress {
        self.progress.clone()
    }

    /// The share of the file that has been read, if its length is known.
    pub(super) fn share_read(&self) -> Option<f64> {
        self.position.as_ref().map(FilePosition::share)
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
    pub(crate) fn error(&self, cause: impl Into<Message>) -> Error {
        Error::at_line(&self.name, self.line_number().max(1), cause)
    }

    /// Whether the line last read was a record's text.
    pub(crate) fn has_records(&self) -> bool {
        matches!(self.content, Content::Records(_))
    }

    /// Reads the first line and puts it back, so that [`has_records`](Self::has_records) is known before any
    /// is taken.
    pub(crate) fn look_ahead(&mut self) -> Result<()> {
        let mut line = String::new();
        self.ahead = self.read_line(&mut line)?.then_some(line);
        Ok(())
    }

    /// Whether a line can be read without waiting for the source.
    pub(super) fn has_line_ready(&self) -> bool {
        let arrived = self.lines.arrived();
        // Blank lines between records are skipped.
        let next = if self.has_records() { arrived.trim_start() } else { arrived };
        self.lines.find_ending(next).is_some()
    }

    /// Reads the next line, without its ending, into `line`. False at the end of the text.
    ///
    /// Of JSON lines it gives the next record's text, which may have line breaks of its own.
    pub fn read_line(&mut self, line: &mut String) -> Result<bool> {
        if let Some(ahead) = self.ahead.take() {
            *line = ahead;
            return Ok(true);
        }
        while self.lines.read(line).map_err(|fault| self.fault_error(fault))? {
            if matches!(self.content, Content::Undecided) {
                self.content = self.content_from(line);
            }
            let Content::Records(field) = &self.content else { return Ok(true) };
            if !line.trim_start().is_empty() {
                let text = records::text_of(line, field).map_err(|cause| self.error(cause))?;
                *line = if self.is_nbest_list { records::with_id(line, text) } else { text };
                return Ok(true);
            }
            if self.is_nbest_list {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Tells from a first line whether the text is JSON. If `line` is blank or a lone bracket, what follows
    /// it decides.
    fn content_from(&mut self, line: &str) -> Content {
        /// Enough to reach the first key of an object.
        const GLIMPSE_BYTES: usize = 256;
        let is_bracket = matches!(line.trim(), "{" | "[" | "[{");
        // After a blank line it looks only at what has arrived, since the sender may be waiting for an
        // answer.
        if is_bracket {
            self.lines.wait_for(GLIMPSE_BYTES);
        }
        let arrived = if is_bracket || line.trim().is_empty() { self.lines.arrived() } else { "" };
        let glimpse = &arrived[..arrived.floor_char_boundary(GLIMPSE_BYTES)];
        if records::starts_as_json(&format!("{line}\n{glimpse}")) {
            Content::Records(records::DEFAULT_FIELD.into())
        } else if line.trim_start().is_empty() {
            Content::Undecided
        } else {
            Content::Plain
        }
    }

    fn fault_error(&self, fault: Fault) -> Error {
        match fault {
            Fault::Io(error) => Error::io(&self.name)(error),
            Fault::Content(cause) => self.error(cause),
        }
    }
}

/// Opens an input. Systems differ in what they say of a folder, and none says what to do.
pub(crate) fn open_file(path: &Path) -> Result<File> {
    if path.is_dir() {
        let advice =
            format!("is a folder; name a file in it, or for several texts, {}", path.join("*").display());
        return Err(Error::io(path)(io::Error::new(io::ErrorKind::IsADirectory, advice)));
    }
    File::open(path).map_err(Error::io(path))
}
