//! From what a user asks for to what a run does.
//!
//! [`options`] declares each option once. [`resolve`] checks them against the [`rules`] that they name
//! and for [`conflicts`], and fills in the rest from [`defaults`] or the [`jayrnn`] preset. To add a setting,
//! declare it and give it a default; `run/format_1.rs` says what it was in runs that began without it.

mod batching;
mod choices;
mod conflicts;
mod declare;
mod defaults;
mod epochs;
mod jayrnn;
mod options;
mod resolve;
mod rules;

pub(super) use batching::{SMALLEST_SHARD, shards_for};
pub use choices::{Estimator, Optimizer, Preset};
pub(super) use defaults::rounded;
pub use options::{Options, Settings};
pub(super) use resolve::{Setup, TextFacts};
pub(crate) use rules::Situation;
