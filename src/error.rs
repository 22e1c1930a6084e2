//! What can go wrong.

use std::{
    fmt::{self, Display},
    io,
    path::{Path, PathBuf},
};

use crate::{
    Interface, Message, Model,
    message::{message, overwrite, resume},
};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Its message names the file, the line and the cause wherever they apply.
///
/// It prints in Rust's terms. [`worded`](Self::worded) gives the same message with flags or keywords.
///
/// ```
/// use frbm::{Error, Interface, OptionFault, Options, Text};
///
/// let options = Options { max_vocab: Some(1), ..Options::default() };
/// let error = frbm::train([Text::from("a b c")], options).unwrap_err();
/// assert!(matches!(error, Error::BadOption { name: "max_vocab", fault: OptionFault::OutOfRange, .. }));
/// assert!(error.to_string().starts_with("`max_vocab` must be between 2 and"));
/// assert!(error.worded(Interface::CommandLine).starts_with("--max-vocab must be between 2 and"));
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    Io {
        /// The file's name.
        file: String,
        /// What the system said.
        source: io::Error,
    },
    /// A file's content is not what it should be.
    Content {
        /// The file's name.
        file: String,
        /// The line, counted from one, in a text file.
        line: Option<u64>,
        /// What is wrong.
        cause: Message,
    },
    /// An output is there already, and replacing it was not asked for.
    Exists(PathBuf),
    /// This checkpoint is there already, and neither resuming nor replacing it was asked for.
    UnfinishedRun(PathBuf),
    /// Another run is writing this model.
    InUse(PathBuf),
    /// An option cannot be followed.
    #[non_exhaustive]
    BadOption {
        /// The name of its field.
        name: &'static str,
        /// The kind of fault.
        fault: OptionFault,
        /// What is wrong, and what would do.
        message: Message,
    },
    /// This model cannot do what was asked, though another could.
    Unsupported(Message),
    /// The model's fitted normaliser is missing or out of date. [`Model::fit_normalizer`] adds a new one.
    NotFitted(Message),
    /// This word had to be in the model's vocabulary.
    NotInVocabulary(String),
    /// The arguments do not make sense in some other way.
    Invalid(String),
    /// The job would not fit in memory.
    Memory(Message),
    /// Training diverged.
    Diverged(Box<Divergence>),
    /// The observer stopped the work.
    Interrupted(Message),
}

/// What is wrong with an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OptionFault {
    /// It never takes this value.
    OutOfRange,
    /// This run would ignore it.
    DoesNotApply,
    /// It contradicts another option, the text, or the model to start from.
    Conflict,
}

/// How training diverged, and what it had achieved by then. It prints as its message.
#[non_exhaustive]
pub struct Divergence {
    /// What happened, and what to try.
    pub message: Message,
    /// The best model from before, if a round had ended well.
    pub best: Option<Model>,
}

impl Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}

// Not derived, as `unwrap` would print every weight.
impl fmt::Debug for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Divergence").field("message", &self.message).finish_non_exhaustive()
    }
}

impl Error {
    /// For `map_err`: an I/O error on `path`.
    pub fn io(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { file: path.as_ref().display().to_string(), source }
    }

    pub(crate) fn content(file: impl Display, cause: impl Into<Message>) -> Self {
        Self::Content { file: file.to_string(), line: None, cause: cause.into() }
    }

    pub(crate) fn at_line(file: impl Display, line: u64, cause: impl Into<Message>) -> Self {
        Self::Content { file: file.to_string(), line: Some(line), cause: cause.into() }
    }

    pub(crate) fn memory(cause: impl Into<Message>) -> Self {
        Self::Memory(cause.into())
    }

    pub(crate) fn out_of_range(name: &'static str, message: Message) -> Self {
        Self::BadOption { name, fault: OptionFault::OutOfRange, message }
    }

    pub(crate) fn does_not_apply(name: &'static str, message: Message) -> Self {
        Self::BadOption { name, fault: OptionFault::DoesNotApply, message }
    }

    pub(crate) fn conflict(name: &'static str, message: Message) -> Self {
        Self::BadOption { name, fault: OptionFault::Conflict, message }
    }

    /// Its message, for a user of `interface`.
    pub fn worded(&self, interface: Interface) -> String {
        self.message().worded(interface).to_string()
    }

    pub(crate) fn message(&self) -> Message {
        match self {
            Self::Io { file, source } => message!("{file}: {source}"),
            Self::Content { file, line: None, cause } => message!("{file}: {}", cause),
            Self::Content { file, line: Some(line), cause } => message!("{file}:{line}: {}", cause),
            Self::Exists(path) => {
                let file = path.display();
                message!("{file}: already exists; pass {} to replace it", overwrite())
            }
            Self::UnfinishedRun(path) => {
                let file = path.display();
                message!(
                    "{file}: holds an unfinished run; pass {} to carry on, or {} to start again",
                    resume(),
                    overwrite()
                )
            }
            Self::InUse(path) => {
                let file = path.display();
                message!("{file}: another run is writing this model; wait for it, or choose another output")
            }
            Self::NotInVocabulary(word) => message!("{word:?} is not in the model's vocabulary"),
            Self::Invalid(cause) => cause.as_str().into(),
            Self::Diverged(divergence) => divergence.message.clone(),
            Self::BadOption { message, .. }
            | Self::Unsupported(message)
            | Self::NotFitted(message)
            | Self::Memory(message)
            | Self::Interrupted(message) => message.clone(),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io { source, .. } => Some(source),
            _ => None,
        }
    }
}

/// Returns [`Error::Invalid`] with the formatted text unless the condition holds.
macro_rules! require {
    ($condition:expr, $($text:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::Invalid(format!($($text)*))),
        }
    };
}
pub(crate) use require;

/// Returns [`Error::Unsupported`] unless the condition holds. The rest is as for `message!`.
macro_rules! require_support {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::Unsupported($crate::message::message!($($message)*))),
        }
    };
}
pub(crate) use require_support;

/// The start of a user's text, quoted for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
