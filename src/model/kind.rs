//! The kinds of model, each as a choice of three parts. Other code asks about a part, not about a kind.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Head;

/// The kinds of model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// The factored RBM.
    #[default]
    Frbm,
    /// The factored RBM, with a hidden state carried from word to word.
    Temporal,
    /// The log-bilinear model.
    Lbl,
    /// The recurrent character RBM.
    CharRbm,
}

/// How a token reaches the hidden units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Input {
    /// A word has an embedding, which each slot multiplies by its weights.
    Embedding,
    /// A character has its own row in each slot's weights, as if its embedding were one-hot.
    OneHot,
}

struct Parts {
    input: Input,
    head: Head,
    /// Whether the hidden units' state is carried from token to token.
    recurrent: bool,
}

impl Kind {
    const fn parts(self) -> Parts {
        match self {
            Self::Frbm => Parts { input: Input::Embedding, head: Head::HiddenUnits, recurrent: false },
            Self::Temporal => Parts { input: Input::Embedding, head: Head::HiddenUnits, recurrent: true },
            Self::Lbl => Parts { input: Input::Embedding, head: Head::DotProduct, recurrent: false },
            Self::CharRbm => Parts { input: Input::OneHot, head: Head::HiddenUnits, recurrent: true },
        }
    }

    /// Whether its tokens are words with embeddings. Otherwise they are characters.
    pub fn has_embeddings(self) -> bool {
        self.parts().input == Input::Embedding
    }

    /// Whether it has hidden units. Otherwise its drive is a predicted embedding.
    pub fn has_hidden_units(self) -> bool {
        self.head() == Head::HiddenUnits
    }

    pub(crate) const fn head(self) -> Head {
        self.parts().head
    }

    pub(crate) const fn is_recurrent(self) -> bool {
        self.parts().recurrent
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&crate::message::name_of(self))
    }
}
