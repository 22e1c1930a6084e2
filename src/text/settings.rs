//! The choices of how text becomes tokens.

use serde::{Deserialize, Serialize};

/// The symbols of a character model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Alphabet {
    /// Every character of the training text.
    Text,
    /// JayRnn's 41 symbols: text is upper-cased, and anything else is read as `^`.
    Jayrnn,
}

/// The edition of the rules for tokenising and lower-casing. A model's words are those that its edition
/// gives, so it keeps that one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u64", into = "u64")]
#[non_exhaustive]
pub enum Rules {
    /// Unicode's boundaries and lower case, as they are.
    First = 1,
    /// With abbreviations, plain typography, lines that are sentences, and `i` for `İ`.
    #[default]
    Second = 2,
}

impl Rules {
    /// Those of a file that names none.
    pub(crate) fn unnamed() -> Self {
        Self::First
    }
}

impl From<Rules> for u64 {
    fn from(rules: Rules) -> Self {
        rules as Self
    }
}

impl TryFrom<u64> for Rules {
    type Error = String;

    fn try_from(number: u64) -> Result<Self, String> {
        let known = [Self::First, Self::Second].into_iter().find(|&rules| u64::from(rules) == number);
        known.ok_or_else(|| format!("this release does not know the text rules {number}; upgrade frbm"))
    }
}

/// How text becomes tokens. A model records these, and applies them to all that it reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TextSettings {
    /// Split raw prose into sentences and words, and join hard-wrapped lines.
    pub tokenize: bool,
    /// Lower-case everything.
    pub lowercase: bool,
    /// Set if the tokens are characters.
    pub alphabet: Option<Alphabet>,
    /// Split punctuation and symbols from words, and leave them out.
    pub drop_punctuation: bool,
    /// A blank line is a sentence of one `</s>`, and is not skipped.
    pub keep_blank_lines: bool,
    /// Each line is one sentence, even under `tokenize`.
    pub sentence_per_line: bool,
    /// The edition of these rules.
    #[serde(default = "Rules::unnamed")]
    pub rules: Rules,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: crate::MoreFields,
}

/// What the lines of one text stand for, where that goes beyond the model's [`TextSettings`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(about = None, long_about = None))]
pub struct Layout {
    /// Each blank line is a sentence of one `</s>`, as it always is for a model that was trained so
    #[cfg_attr(feature = "cli", arg(long))]
    pub keep_blank_lines: bool,
    /// Each line is one sentence, which --tokenize neither splits nor joins to the next
    #[cfg_attr(feature = "cli", arg(long))]
    pub sentence_per_line: bool,
    #[doc(hidden)]
    #[cfg_attr(feature = "cli", arg(skip))]
    pub _more: crate::MoreFields,
}

impl TextSettings {
    /// These settings, for a text of that layout.
    pub(crate) fn with_layout(mut self, layout: Layout) -> Self {
        self.keep_blank_lines |= layout.keep_blank_lines;
        self.sentence_per_line |= layout.sentence_per_line;
        self
    }

    /// Whether sentences are found by their punctuation, and not by their lines.
    pub(super) fn finds_sentences(self) -> bool {
        self.tokenize && !self.sentence_per_line
    }

    /// Whether words are split at more than spaces.
    pub(super) fn splits_punctuation(self) -> bool {
        self.alphabet.is_none() && (self.tokenize || self.drop_punctuation)
    }
}
