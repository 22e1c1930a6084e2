//! What a user may choose about a training run. The CLI's flags and Python's keywords are these fields.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Alphabet, Kind};

/// How the model's term of the gradient is estimated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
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

/// How gradients become updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Optimizer {
    /// AdamW, with centred hidden units and lazy rows of R.
    Adamw,
    /// SGD with momentum.
    Sgd,
}

/// A named set of defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// A fair model in a quarter of the time.
    Fast,
    /// The best model, in about six times the time.
    Best,
    /// The paper's shape, trained by CD.
    Paper,
    /// The original recipe of the JayRnn character RBM.
    Jayrnn,
}

/// Choices for a training run. Whatever is left unset follows from the preset and the size of the text.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// The kind of model [default: frbm]
    #[arg(long, help_heading = "Model")]
    pub model: Option<Kind>,
    /// A set of defaults, which other options override
    #[arg(long, help_heading = "Model")]
    pub preset: Option<Preset>,
    /// Context words, n
    #[arg(long, value_name = "N", help_heading = "Model")]
    pub context: Option<usize>,
    /// Features in a word's embedding, D
    #[arg(long, value_name = "D", help_heading = "Model")]
    pub features: Option<usize>,
    /// Hidden units, H
    #[arg(long, value_name = "H", help_heading = "Model")]
    pub hidden: Option<usize>,
    /// Carry context and state across lines
    #[arg(long, help_heading = "Model")]
    pub continuous: bool,
    /// Start from this model's weights, sizes, vocabulary and text settings
    #[arg(long, value_name = "MODEL", help_heading = "Model")]
    pub init: Option<PathBuf>,

    /// Take the vocabulary from a file, one word a line
    #[arg(long, value_name = "FILE", help_heading = "Text")]
    pub vocab: Option<PathBuf>,
    /// Keep at most V words, counting `</s>` and `<unk>` [default: 1000000]
    #[arg(long, value_name = "V", help_heading = "Text")]
    pub max_vocab: Option<usize>,
    /// Keep the words that occur at least N times [default: 1]
    #[arg(long, value_name = "N", help_heading = "Text")]
    pub min_count: Option<u64>,
    /// Split raw prose into sentences and words, joining hard-wrapped lines
    #[arg(long, help_heading = "Text")]
    pub tokenize: bool,
    /// Lower-case the text
    #[arg(long, help_heading = "Text")]
    pub lowercase: bool,
    /// Train on all of the text, without validation
    #[arg(long, help_heading = "Text")]
    pub no_valid: bool,

    /// How the gradient is estimated [default: sampled; exact for char-rbm]
    #[arg(long, value_name = "NAME", help_heading = "Training")]
    pub estimator: Option<Estimator>,
    /// Passes over the text
    #[arg(long, value_name = "E", help_heading = "Training")]
    pub epochs: Option<u32>,
    /// Tokens in a step
    #[arg(long, value_name = "B", help_heading = "Training")]
    pub batch: Option<usize>,
    /// Gibbs steps of the CD estimators [default: 1]
    #[arg(long, value_name = "K", help_heading = "Training")]
    pub cd_steps: Option<usize>,
    /// Candidate words of the sampled estimators
    #[arg(long, value_name = "K", help_heading = "Training")]
    pub candidates: Option<usize>,
    /// Tokens that a recurrent model's gradient spans; 1 is the paper's, with none through time
    #[arg(long, value_name = "T", help_heading = "Training")]
    pub bptt: Option<usize>,
    /// How gradients become updates [default: adamw]
    #[arg(long, value_name = "NAME", help_heading = "Training")]
    pub optimizer: Option<Optimizer>,
    /// The peak learning rate
    #[arg(long, value_name = "X", help_heading = "Training")]
    pub learning_rate: Option<f64>,
    /// SGD's momentum, or AdamW's first beta [default: 0.9]
    #[arg(long, value_name = "X", help_heading = "Training")]
    pub momentum: Option<f64>,
    /// Decoupled decay of the weights, as a share of the learning rate
    #[arg(long, value_name = "X", help_heading = "Training")]
    pub weight_decay: Option<f64>,
    /// Dropout on the context words' embeddings
    #[arg(long, value_name = "P", help_heading = "Training")]
    pub dropout: Option<f64>,
    /// Dropout on a recurrent model's state
    #[arg(long, value_name = "P", help_heading = "Training")]
    pub state_dropout: Option<f64>,
    /// If the text has no unknown word to learn from, read a word seen once as one this often
    #[arg(long, value_name = "P", help_heading = "Training")]
    pub singleton_dropout: Option<f64>,
    /// A cap on the Frobenius norm of the target weights; 0 for none
    #[arg(long, value_name = "X", help_heading = "Training")]
    pub max_norm: Option<f64>,
    /// Wind down once validation has not improved for this many epochs; 0 for never
    #[arg(long, value_name = "E", help_heading = "Training")]
    pub patience: Option<u32>,
    /// The same seed gives the same model at any thread count [default: 1]
    #[arg(long, value_name = "S", help_heading = "Training")]
    pub seed: Option<u64>,

    /// Characters in the window, with the predicted one
    #[arg(long, value_name = "N", help_heading = "Character RBM")]
    pub window: Option<usize>,
    /// Characters by which the window moves [default: 1]
    #[arg(long, value_name = "N", help_heading = "Character RBM")]
    pub stride: Option<usize>,
    /// RBMs stacked on each other [default: 1]
    #[arg(long, value_name = "N", help_heading = "Character RBM")]
    pub stack: Option<usize>,
    /// The symbols [default: text]
    #[arg(long, value_name = "NAME", help_heading = "Character RBM")]
    pub alphabet: Option<Alphabet>,
    /// Train as the original does: N times --epochs updates on the whole text, with N checkpoints
    #[arg(long, value_name = "N", help_heading = "Character RBM")]
    pub iterations: Option<u32>,
    /// Use hidden probabilities, not samples, in CD's statistics [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", help_heading = "Character RBM")]
    pub rao_blackwell: Option<bool>,
}
