//! Training, in the order that a run goes through its folders.
//!
//! | Folder | Job |
//! | --- | --- |
//! | [`settings`] | completes the user's options |
//! | [`run`] | reads the text, and validates and saves between rounds of steps |
//! | [`step`] | cuts a step into shards, and takes each from its words to its gradients |
//! | [`estimator`] | within a shard, turns each drive into its gradient |
//! | [`update`] | sums the shards' gradients and applies them |
//! | [`fit`] | fits a normaliser and the cache's settings to the final weights |
//!
//! `step`, `estimator` and `update` share the [`order`] of the examples, the [`gradient`], the
//! [`diagnostics`], and the [`phase`]s that run tasks.
//!
//! No result depends on the clock or on the number of threads.

mod diagnostics;
mod estimator;
mod fit;
mod gradient;
mod initialize;
mod order;
mod phase;
mod run;
mod settings;
mod singletons;
mod step;
#[cfg(test)]
mod tests;
mod update;

pub use diagnostics::Diagnostics;
pub(crate) use estimator::THINNING_FLOOR;
pub(crate) use phase::{Task, Team, dealt};
pub(crate) use run::bare_trainer;
pub use run::{CurvePoint, Event, Plan, Progress, Report, Training, train};
pub(crate) use settings::Situation;
pub use settings::{Estimator, Optimizer, Options, Preset, Settings};
pub(crate) use step::{Flow, Pattern, Trainer};
