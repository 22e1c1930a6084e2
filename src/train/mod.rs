//! Training: one loop, with the model's kind and the estimator as parts plugged into it.
//!
//! [`run`] reads the text and drives a [`Trainer`], validating and saving between rounds of steps. A
//! step takes a [`batch`], gets a gradient from [`conditional`] (through an [`estimator`]) or from
//! [`joint`], and hands it to the [`optimizer`]. No result depends on the clock, and no sum's order depends
//! on the threads.

mod batch;
mod checkpoint;
mod conditional;
mod cost;
mod estimator;
mod events;
mod initialize;
mod joint;
mod lazy_rows;
mod optimizer;
mod options;
mod phases;
mod recipes;
mod recurrence;
mod run;
mod schedule;
mod settings;
mod side;
#[cfg(test)]
mod tests;
mod trainer;
mod validation;

pub use events::{CurvePoint, Event, Plan, Progress, Report};
pub use options::{Estimator, Optimizer, Options, Preset};
pub(crate) use phases::Phase;
pub use run::{Training, train};
pub use settings::Settings;
pub(crate) use side::Side;
pub(crate) use trainer::Trainer;
