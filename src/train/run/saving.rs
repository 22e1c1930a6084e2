//! When a run saves its checkpoint and its best model. Saving changes no result, so it may go by the clock.

use std::time::{Duration, Instant};

use super::{
    CurvePoint, checkpoint,
    rounds::{NAN, Run},
};
use crate::{Result, output::StagedFile};

/// Within a long round, the most work that a crash can lose.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
/// A save waits until this many times the last one's duration has passed, which bounds saving's share of a
/// run.
const SAVING_PATIENCE: u32 = 20;

/// The last save.
pub(super) struct Saved {
    at: Instant,
    took: Duration,
    /// The point whose model is in the model file.
    best: Option<CurvePoint>,
}

impl Saved {
    /// For a run that has not saved yet.
    pub(super) fn nothing_since(started: Instant) -> Self {
        Self { at: started, took: Duration::ZERO, best: None }
    }
}

impl Run {
    /// Saves at the end of a round, or within a long one, unless that would take too much of the run's time.
    /// Under `--iterations`, each iteration ends with a checkpoint whatever that costs.
    pub(super) fn save_if_due(&mut self, saved: &mut Saved) -> Result<()> {
        let waited = saved.at.elapsed();
        let is_wanted = self.round_ends() || waited > CHECKPOINT_INTERVAL;
        let is_due = is_wanted && waited > saved.took * SAVING_PATIENCE && !self.files.is_busy();
        let iteration_ends = self.round_ends() && self.trainer.settings.iteration_steps().is_some();
        if is_due || iteration_ends {
            let started = Instant::now();
            let with_model = is_due && saved.best != self.results.curve.best;
            self.save(with_model)?;
            let best = if with_model { self.results.curve.best } else { saved.best };
            *saved = Saved { at: Instant::now(), took: started.elapsed(), best };
        }
        Ok(())
    }

    /// Saves the checkpoint, and then the best model if asked. The checkpoint goes first because it holds the
    /// best model too, so a crash in between loses nothing.
    pub(super) fn save(&mut self, with_model: bool) -> Result<()> {
        let Some(checkpoint_path) = self.files.checkpoint.clone() else { return Ok(()) };
        if !self.trainer.model.parameters.is_finite() {
            return Err(self.diverged(NAN));
        }
        self.files.wait()?;
        let mut staged =
            vec![checkpoint::stage(&checkpoint_path, &self.identity, &self.trainer, &self.results)?];
        let mut outcome = Ok(());
        if with_model && let (Some(path), Some(best)) = (&self.files.model, &self.results.best_parameters) {
            match StagedFile::write(path, |out| self.trainer.model.write_with(best, out)) {
                Ok(model) => staged.push(model),
                // The checkpoint is worth keeping even if the model could not be written.
                Err(error) => outcome = Err(error),
            }
        }
        self.files.commit_in_background(staged)?;
        outcome
    }
}
