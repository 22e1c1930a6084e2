//! The length of a run, which need not be a whole number of epochs.
//!
//! The flag and Python's keyword take any number, as `Options::fractional_epochs`. A Rust literal is either an
//! integer or a float, so there `Options::epochs` takes the integers.

use serde::{Serialize, Serializer};

use super::Options;
use crate::{
    Error, Result,
    message::{message, option},
};

const MOST_EPOCHS: f64 = 1e6;

impl Options {
    /// Moves `epochs` into `fractional_epochs`, which is all that a run reads, and checks it.
    pub(in crate::train) fn settle_epochs(&mut self) -> Result<()> {
        if let Some(whole) = self.epochs.take() {
            if self.fractional_epochs.is_some() {
                return Err(Error::conflict(
                    "epochs",
                    "give `epochs` or `fractional_epochs`, not both".into(),
                ));
            }
            self.fractional_epochs = Some(whole.into());
        }
        if let Some(epochs) = self.fractional_epochs {
            let is_in_range = epochs > 0.0 && epochs <= MOST_EPOCHS;
            if !is_in_range {
                let cause =
                    message!("{} must be above 0 and at most {MOST_EPOCHS}, not {epochs}", option("epochs"));
                return Err(Error::out_of_range("epochs", cause));
            }
        }
        Ok(())
    }
}

/// Writes a whole number as an integer, so that it reads as the user gave it.
pub(super) fn serialize<S: Serializer>(
    epochs: &(impl Copy + Into<Option<f64>>),
    out: S,
) -> Result<S::Ok, S::Error> {
    match (*epochs).into() {
        Some(whole) if whole.fract() == 0.0 => (whole as i64).serialize(out),
        other => other.serialize(out),
    }
}
