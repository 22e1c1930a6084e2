//! Training: one loop, with the model's kind and the estimator as parts plugged into it.
//!
//! [`settings`] completes the user's options. [`run`] reads the text and drives a [`Trainer`], validating
//! and saving between rounds of steps.
//!
//! A step takes a [`batch`], gets a gradient from [`conditional`] (through an [`estimator`]) or from
//! [`joint`], and hands it to the [`optimizer`]. No result depends on the clock, and no sum's order depends
//! on the threads.

mod batch;
mod conditional;
mod cost;
mod estimator;
mod initialize;
mod joint;
mod lazy_rows;
mod optimizer;
mod phases;
mod recurrence;
mod run;
mod schedule;
mod settings;
mod side;
mod singletons;
#[cfg(test)]
mod tests;
mod trainer;

pub(crate) use phases::Phase;
pub(crate) use run::bare_trainer;
pub use run::{CurvePoint, Event, Plan, Progress, Report, Training, train};
pub use settings::{Estimator, Optimizer, Options, Preset, Settings};
pub(crate) use side::Side;
pub(crate) use trainer::Trainer;
