//! Fast CPU training and scoring of factored RBM language models.
//!
//! ```
//! use frbm::{Model, Options, Scorer, Text};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.safetensors");
//! let text = Text::from("the cat sat on the mat\nthe dog ate a bone\n".repeat(40)); // or Text::open(path)?
//! let options = Options { hidden: Some(32), epochs: Some(20), ..Options::default() };
//! frbm::train([text], options)?.save(&path)?;
//!
//! let scorer = Scorer::new(Model::load(&path)?);
//! assert!(scorer.score("the cat sat on the mat")?.log10 > scorer.score("mat the on sat cat the")?.log10);
//! assert_eq!(scorer.predict("the dog", 1)?[0].word, "ate");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Training`] adds validation text, checkpoints and progress. Work runs on rayon's current pool, so
//! `ThreadPool::install` sets the thread count, which never changes a result.
//!
//! The default feature `cli` builds the `frbm` program. A library can leave it out, with
//! `default-features = false`, and loses nothing that is documented here.

#![warn(missing_docs)]
// Some of the crate's inner parts serve only the program. Dead code is looked for in the build that has it.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod error;
pub mod limits;
mod message;
mod model;
mod ngram;
mod notes;
mod output;
mod parallel;
mod random;
mod ranking;
mod score;
mod tensor_file;
mod text;
mod train;

pub use error::{Divergence, Error, OptionFault, Result};
pub use frbm_kernels::{self as kernels, Isa};
pub use message::{Interface, Message};
pub use model::{CacheSettings, Info, Kind, Model, Neighbor, NormalizerError, Shape};
pub use ngram::Ngram;
pub use output::Existing;
pub use score::{
    Boundaries, Evaluation, Features, Generation, LineScore, NbestFormat, Normalizer, Prediction,
    ScoreStream, Scored, Scorer, Sentence, State, TokenScore, TraceStep, Unknown, Word,
};
pub use text::{Alphabet, Encoding, Layout, Rules, Text, TextSettings, Vocabulary};
pub use train::{
    CurvePoint, Diagnostics, Estimator, Event, Optimizer, Options, Plan, Preset, Progress, Report, Settings,
    Training, train,
};

// The rest serves this project's own program, benchmarks and Python package, which are separate crates and
// so need it to be `pub`. It is no part of the API, and may change in any release.

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod bench;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod curve_files;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod plot;

use more_fields::MoreFields;
#[doc(hidden)]
pub use {
    output::{check_output, write_atomically},
    parallel::usable_threads,
};

mod more_fields {
    /// The last field of a struct that users fill in. They cannot name it, so their literals end with
    /// `..Default::default()`, and still compile when a field is added. `#[non_exhaustive]` would forbid
    /// literals altogether.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MoreFields;
}

/// Runs the manual's Rust examples as doctests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/fast-scoring.md")]
#[doc = include_str!("../docs/training.md")]
#[doc = include_str!("../docs/using-a-model.md")]
struct Manual;
