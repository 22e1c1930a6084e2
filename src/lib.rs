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

#![warn(missing_docs)]

pub mod bench;
mod error;
pub mod limits;
mod message;
mod model;
mod ngram;
mod output;
mod parallel;
pub mod plot;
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
pub use output::{Existing, check_output, write_atomically};
pub use parallel::usable_threads;
pub use score::{
    Boundaries, Evaluation, Features, Generation, LineScore, Meter, NbestFormat, Normalizer, Prediction,
    ScoreStream, Scored, Scorer, Sentence, State, TokenScore, TraceStep, Unknown, Word,
};
pub use text::{Alphabet, Encoding, Layout, Rules, Text, TextProgress, TextSettings, Vocabulary};
pub use train::{
    CurvePoint, Diagnostics, Estimator, Event, Optimizer, Options, Plan, Preset, Progress, Report, Settings,
    Training, train,
};

/// Runs the manual's Rust examples as doctests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/fast-scoring.md")]
#[doc = include_str!("../docs/training.md")]
#[doc = include_str!("../docs/using-a-model.md")]
struct Manual;
