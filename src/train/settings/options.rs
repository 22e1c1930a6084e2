//! What a user may choose about a training run. The CLI's flags and Python's keywords are these fields.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    Estimator, Optimizer, Preset,
    declare::declare,
    rules::{Range::*, Scope::*, Situation},
};
use crate::{Alphabet, Kind, Result, limits};

declare! {
    // These choose the model and its text, which the model file describes in its own way.
    options {
        /// The kind of model [default: frbm]
        #[arg(help_heading = "Model")]
        model: Option<Kind>;

        /// Context words, n
        #[arg(value_name = "N", help_heading = "Model")]
        context: Option<usize>, valid Between(1, limits::CONTEXT);

        /// Features in a word's embedding, D
        #[arg(value_name = "D", help_heading = "Model")]
        features: Option<usize>, valid Between(1, limits::FEATURES), applies WordModels;

        /// Hidden units, H
        #[arg(value_name = "H", help_heading = "Model")]
        hidden: Option<usize>, valid Between(1, limits::HIDDEN), applies HiddenUnits;

        /// Carry context and state across lines
        #[arg(help_heading = "Model")]
        continuous: bool;

        /// Fine-tune this model, with its sizes and text settings; the vocabulary options add words to it
        #[arg(value_name = "MODEL", help_heading = "Model")]
        #[serde(skip_serializing)]
        init: Option<PathBuf>;

        /// Take the vocabulary from a file: one word a line, perhaps with a number, or JSON
        #[arg(value_name = "FILE", help_heading = "Text")]
        #[serde(skip_serializing)]
        vocab: Option<PathBuf>, applies WordModels;

        /// Keep at most V words, counting `</s>` and `<unk>` [default: 1000000]
        #[arg(value_name = "V", help_heading = "Text")]
        max_vocab: Option<usize>, valid Between(2, limits::WORDS), applies CountedVocabulary;

        /// Keep the words that occur at least N times [default: 1]
        #[arg(value_name = "N", help_heading = "Text")]
        min_count: Option<u64>, applies CountedVocabulary;

        /// Split raw prose into sentences and words, joining hard-wrapped lines
        #[arg(help_heading = "Text")]
        tokenize: bool, applies WordModels;

        /// Lower-case the text
        #[arg(help_heading = "Text")]
        lowercase: bool, applies CasedText;

        /// Leave out punctuation and symbols, as speech does
        #[arg(help_heading = "Text")]
        drop_punctuation: bool, applies WordModels;

        /// Each line is one sentence, which --tokenize neither splits nor joins to the next
        #[arg(help_heading = "Text")]
        sentence_per_line: bool, applies WordModels;

        /// A blank line is a sentence of one `</s>`, as in WikiText's published figures
        #[arg(help_heading = "Text")]
        keep_blank_lines: bool, applies WordModels;

        /// Train on all of the text, without validation
        #[arg(help_heading = "Text")]
        no_valid: bool;

        /// Characters in the window, with the predicted one
        #[arg(value_name = "N", help_heading = "Character RBM")]
        window: Option<usize>, valid Between(2, limits::CONTEXT + 1), applies CharacterModels;

        /// Characters by which the window moves [default: 1]
        #[arg(value_name = "N", help_heading = "Character RBM")]
        stride: Option<usize>, valid Between(1, limits::CONTEXT), applies CharacterModels;

        /// RBMs stacked on each other [default: 1]
        #[arg(value_name = "N", help_heading = "Character RBM")]
        stack: Option<usize>, valid Between(1, limits::STACK), applies CharacterModels;

        /// The symbols [default: text]
        #[arg(value_name = "NAME", help_heading = "Character RBM")]
        alphabet: Option<Alphabet>, applies CharacterModels;

        /// Passes over the text, such as 8 or 0.5; the learning rate reaches zero at their end
        #[arg(long = "epochs", value_name = "E", help_heading = "Training")]
        #[serde(
            rename = "epochs",
            serialize_with = "super::epochs::serialize",
            skip_serializing_if = "Option::is_none"
        )]
        fractional_epochs: Option<f64>;
    }

    settings {
        /// How the gradient is estimated [default: sampled]
        #[arg(value_name = "NAME", help_heading = "Training")]
        estimator: Estimator;

        /// Tokens in a step; for a recurrent model, a multiple of --bptt
        #[arg(value_name = "B", help_heading = "Training")]
        batch: usize, valid Between(1, limits::BATCH), applies Batches;

        /// Parts of a step that each run on one core, and so the most cores that training can use
        #[arg(value_name = "N", help_heading = "Training")]
        shards: usize, valid Between(1, limits::SHARDS);

        /// Gibbs steps of the CD estimators [default: 1]
        #[arg(value_name = "K", help_heading = "Training")]
        cd_steps: usize, valid Between(1, 10_000), applies GibbsChains;

        /// Candidate words of the sampled estimators
        #[arg(value_name = "K", help_heading = "Training")]
        candidates: usize, valid Between(1, limits::WORDS), applies SampledEstimators;

        /// Tokens that a recurrent model's gradient spans; 1 is the paper's, with none through time
        #[arg(value_name = "T", help_heading = "Training")]
        bptt: usize, valid Between(1, limits::BATCH), applies Streams;

        /// Use hidden probabilities, not samples, in CD's statistics [default: true]
        #[arg(value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", help_heading = "Character RBM")]
        rao_blackwell: bool, applies CharacterCd;

        /// How gradients become updates [default: shampoo; adamw for small steps]
        #[arg(value_name = "NAME", help_heading = "Training")]
        optimizer: Optimizer;

        /// The peak learning rate
        #[arg(value_name = "X", help_heading = "Training")]
        learning_rate: f64, valid Positive;

        /// The momentum, which is AdamW's first beta [default: 0.9]
        #[arg(value_name = "X", help_heading = "Training")]
        momentum: f64, valid Share;

        /// Decoupled decay of the weights, as a share of the learning rate
        #[arg(value_name = "X", help_heading = "Training")]
        weight_decay: f64, valid NotNegative;

        /// Dropout on the embeddings at the last step; it rises from zero
        #[arg(value_name = "P", help_heading = "Training")]
        dropout: f64, valid DropoutRate, applies Dropout;

        /// Dropout on a recurrent model's state at the last step; it rises from zero
        #[arg(value_name = "P", help_heading = "Training")]
        state_dropout: f64, valid DropoutRate, applies StateDropout;

        /// Read a word seen once as the unknown word this often, to learn how likely a new word is
        #[arg(value_name = "P", help_heading = "Training")]
        singleton_dropout: f64, valid Share, applies Singletons;

        /// A cap on the Frobenius norm of the target weights; 0 for none
        #[arg(value_name = "X", help_heading = "Training")]
        max_norm: f64, valid NotNegative, applies HiddenUnits;

        /// Wind down once validation has not improved for this many epochs; 0 for never
        #[arg(value_name = "E", help_heading = "Training")]
        patience: u32, applies Validation;

        /// The same seed gives the same model at any thread count [default: 1]
        #[arg(value_name = "S", help_heading = "Training")]
        seed: u64;
    }

    optional_settings {
        /// A set of defaults, which other options override
        #[arg(help_heading = "Model")]
        preset: Preset;

        /// Train as the original does: N times --epochs updates on the whole text, with N checkpoints
        #[arg(value_name = "N", help_heading = "Character RBM")]
        iterations: u32, valid Between(1, 1_000_000), applies CharacterModels;
    }
}

impl Settings {
    /// Whether it is the character RBM's CD, which models its whole visible layer.
    pub(in crate::train) fn learns_whole_layer(&self, kind: Kind) -> bool {
        !kind.has_embeddings() && self.estimator == Estimator::Cd
    }
}
