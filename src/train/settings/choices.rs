//! The options whose value is one of a few names.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How the model's term of the gradient is estimated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Estimator {
    /// Contrastive divergence, with an exact draw from the whole vocabulary.
    Cd,
    /// Contrastive divergence, with the word's probabilities in place of a draw.
    MeanField,
    /// Contrastive divergence whose word step looks at K candidates.
    SampledCd,
    /// The likelihood gradient, estimated from K candidates.
    Sampled,
    /// The likelihood gradient.
    Exact,
}

impl Estimator {
    /// Whether it sums the hidden units out, where the others run a Gibbs chain.
    pub(in crate::train) fn is_likelihood(self) -> bool {
        matches!(self, Self::Sampled | Self::Exact)
    }
}

impl fmt::Display for Estimator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&crate::message::name_of(self))
    }
}

/// How gradients become updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Optimizer {
    /// AdamW, with centred hidden units and lazy rows of R.
    Adamw,
    /// SGD with momentum.
    Sgd,
    /// AdamW, but with one-sided Shampoo for the weight matrices, which suits large steps.
    Shampoo,
}

/// A named set of defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Preset {
    /// A fair model in a quarter of the time.
    Fast,
    /// The best model, in ten to fifteen times the time.
    Best,
    /// Mnih and Hinton's shape and method: CD-1 by SGD, on continuous text, without dropout.
    Paper,
    /// The original recipe of the JayRnn character RBM.
    Jayrnn,
}
