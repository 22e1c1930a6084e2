//! The three ways in which a run ends: it is interrupted, it takes its last step, or it diverges.

use std::time::Instant;

use super::{Report, cost, curve::Results, rounds::Run};
use crate::{
    Divergence, Error, Model, Result,
    message::{message, option, resume},
    model::Parameters,
    train::fit::{FitText, fit_all},
};

impl Run {
    /// Saves the run, and says so.
    pub(super) fn interrupted(mut self) -> Error {
        if let Err(error) = self.save(true).and_then(|()| self.files.wait()) {
            return error;
        }
        let step = self.trainer.state.step;
        Error::Interrupted(match self.files.checkpoint.as_ref().map(|path| path.display()) {
            Some(file) => {
                message!("interrupted at step {step}; {file} holds the run, and {} carries on", resume())
            }
            None => message!("interrupted at step {step}"),
        })
    }

    /// After the last step: fits the best model's normaliser, saves it, and removes the checkpoint. `seconds`
    /// is the time so far.
    pub(super) fn conclude(mut self, seconds: f64) -> Result<(Model, Report)> {
        let Results { curve, best_parameters } = self.results;
        let tokens = self.trainer.order.seen(self.trainer.state.step);
        let stopped_early = self.trainer.state.schedule.stops_early();
        let fit_plan =
            cost::fit_plan(self.trainer.model.shape, &self.trainer.settings, &self.trainer.order, tokens);
        let (mut model, text) = self.trainer.into_model_and_text();
        model.parameters = best_parameters.unwrap_or(model.parameters);
        self.identity.sign(&mut model);

        let fitting = Instant::now();
        if let Some(plan) = fit_plan {
            let text = FitText { training: &text, held_out: self.held_out.as_deref() };
            // It fails only if scores overflow or memory runs out, and then the weights are still worth
            // saving.
            fit_all(self.isa, &mut model, &text, &plan).ok();
        }
        let fitting_seconds = fitting.elapsed().as_secs_f64();

        let saving = Instant::now();
        // The finished model makes up for a checkpoint that could not be committed.
        self.files.wait().ok();
        if let Some(path) = &self.files.model {
            model.save(path)?;
        }
        self.files.remove_checkpoint()?;
        let seconds = seconds + fitting_seconds + saving.elapsed().as_secs_f64();
        let report = Report {
            tokens,
            seconds,
            tokens_per_second: tokens as f64 / seconds,
            validation_seconds: curve.validation_seconds,
            fitting_seconds,
            validation_perplexity: curve.best.and_then(|best| best.validation_perplexity),
            stopped_early,
            curve: curve.points,
        };
        Ok((model, report))
    }

    /// Ends the run: saves its best model, and hands that over in the error.
    pub(super) fn diverged(&mut self, symptom: &str) -> Error {
        let best = self.results.best_parameters.take().map(|best| with_parameters(&self.trainer.model, best));
        let best_step = self.results.curve.best.map_or(0, |best| best.step);
        self.files.wait().ok();
        let kept = match (&best, &self.files.model) {
            (None, _) => "no model was written".into(),
            (Some(_), None) => format!("this error holds the last good model, from step {best_step}"),
            (Some(model), Some(path)) => match model.save(path) {
                Ok(()) => format!("{} holds the last good model, from step {best_step}", path.display()),
                Err(error) => format!("the last good model could not be written ({error})"),
            },
        };
        let step = self.trainer.state.step;
        let rate = self.trainer.settings.learning_rate;
        let message = message!(
            "training diverged by step {step}: {symptom}; {kept}. Try a {} below {rate}",
            option("learning_rate")
        );
        Error::Diverged(Box::new(Divergence { message, best }))
    }
}

/// A copy of `model` with other parameters. A clone would copy its own first, which may not fit in memory.
fn with_parameters(model: &Model, parameters: Parameters) -> Model {
    Model {
        shape: model.shape,
        continuous: model.continuous,
        text: model.text,
        vocabulary: model.vocabulary.clone(),
        parameters,
        training: model.training.clone(),
        fits: Default::default(),
    }
}
