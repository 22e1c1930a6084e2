//! What can go wrong, in words for the user.

use std::{
    fmt::{self, Display},
    io,
    path::Path,
};

use crate::Model;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Its message names the file, the line and the cause wherever they apply.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{file}: {source}")]
    Io {
        /// The file's name.
        file: String,
        /// What the system said.
        source: io::Error,
    },
    /// A file's content is not what it should be.
    #[error("{file}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default())]
    Content {
        /// The file's name.
        file: String,
        /// The line, counted from one, in a text file.
        line: Option<u64>,
        /// What is wrong.
        cause: String,
    },
    /// The options or arguments do not make sense, or not for this model.
    #[error("{0}")]
    Invalid(String),
    /// The job would not fit in memory.
    #[error("{0}")]
    Memory(String),
    /// Training diverged.
    #[error("{0}")]
    Diverged(Box<Divergence>),
    /// The observer stopped training.
    #[error("{0}")]
    Interrupted(String),
}

/// How training diverged, and what it had achieved by then. It prints as its message.
pub struct Divergence {
    /// What happened, and what to try.
    pub message: String,
    /// The best model from before, if a round had ended well.
    pub best: Option<Model>,
}

impl Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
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

    pub(crate) fn content(file: impl Display, cause: impl Display) -> Self {
        Self::Content { file: file.to_string(), line: None, cause: cause.to_string() }
    }
}

/// Returns [`Error::Invalid`] with the message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::Invalid(format!($($message)*))),
        }
    };
}
pub(crate) use require;

/// The start of a user's text, quoted for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
