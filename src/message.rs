//! Messages that name an option, which each interface spells in its own way.
//!
//! A message is worded for all the interfaces as it is made. So nothing has to search finished text for
//! names, and a user's own words, such as a file called `--foo`, are never taken for one.

use std::fmt::{self, Debug, Display};

use serde::Serialize;

/// A way of using frbm. It decides how a [`Message`] spells the options that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interface {
    /// Fields and methods, such as `max_vocab: 100`.
    Rust,
    /// Flags, such as `--max-vocab 100`.
    CommandLine,
    /// Keywords, such as `max_vocab=100`.
    Python,
}

/// Words for a user. It prints in Rust's terms, and [`worded`](Self::worded) gives those of any interface.
#[derive(Clone, PartialEq, Eq)]
pub struct Message {
    rust: Box<str>,
    command_line: Box<str>,
    python: Box<str>,
}

impl Message {
    pub(crate) fn new(word: impl Fn(Interface) -> String) -> Self {
        Self {
            rust: word(Interface::Rust).into(),
            command_line: word(Interface::CommandLine).into(),
            python: word(Interface::Python).into(),
        }
    }

    /// The message, for a user of `interface`.
    pub fn worded(&self, interface: Interface) -> &str {
        match interface {
            Interface::Rust => &self.rust,
            Interface::CommandLine => &self.command_line,
            Interface::Python => &self.python,
        }
    }

    pub(crate) fn join(parts: &[Self], separator: &str) -> Self {
        Self::new(|interface| {
            let worded: Vec<&str> = parts.iter().map(|part| part.worded(interface)).collect();
            worded.join(separator)
        })
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::new(|_| text.to_string())
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.rust)
    }
}

impl Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(&self.rust, f)
    }
}

/// `format!` for a [`Message`]. Each `{}` takes another message, such as one of this file's terms. Plain
/// values go in by name: `message!("{} is above {most}", option("hidden"))`.
macro_rules! message {
    ($format:literal $(, $part:expr)* $(,)?) => {
        $crate::Message::new(|_interface| format!($format $(, $part.worded(_interface))*))
    };
}
pub(crate) use message;

/// Code that each interface writes in its own way.
pub(crate) fn term(rust: &str, command_line: &str, python: &str) -> Message {
    Message::new(|interface| match interface {
        Interface::Rust => format!("`{rust}`"),
        Interface::CommandLine => command_line.to_string(),
        Interface::Python => format!("`{python}`"),
    })
}

fn flag(field: &str) -> String {
    format!("--{}", field.replace('_', "-"))
}

/// An option, by the name of its field.
pub(crate) fn option(field: &str) -> Message {
    term(field, &flag(field), field)
}

/// An option that is switched on.
pub(crate) fn switch(field: &str) -> Message {
    term(&format!("{field}: true"), &flag(field), &format!("{field}=True"))
}

/// An option with a number for its value.
pub(crate) fn number(field: &str, value: impl Display) -> Message {
    term(&format!("{field}: {value}"), &format!("{} {value}", flag(field)), &format!("{field}={value}"))
}

/// An option with an enum's variant for its value.
pub(crate) fn choice(field: &str, value: impl Debug + Serialize) -> Message {
    let name = name_of(&value);
    term(&format!("{field}: {value:?}"), &format!("{} {name}", flag(field)), &format!("{field}={name:?}"))
}

/// What files, flags and keywords call an enum's variant.
pub(crate) fn name_of(variant: &impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_string()
}

/// Asking for [`Existing::Overwrite`](crate::Existing::Overwrite).
pub(crate) fn overwrite() -> Message {
    term("Existing::Overwrite", "--overwrite", "overwrite=True")
}

/// Asking for [`Existing::Resume`](crate::Existing::Resume).
pub(crate) fn resume() -> Message {
    term("Existing::Resume", "--resume", "resume=True")
}

/// What takes an n-gram model.
pub(crate) fn mix() -> Message {
    term("Scorer::mix", "--mix", "mix")
}

/// What names a text's encoding.
pub(crate) fn encoding() -> Message {
    term("Text::encoding", "--encoding", "encoding")
}
