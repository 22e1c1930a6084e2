//! The loop: rounds of steps, each followed by validation and saving.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use frbm_kernels::Isa;

use super::{
    CurvePoint, Event, Plan, Progress, Report, checkpoint, cost,
    curve::Results,
    files::Files,
    hold_out::HeldOut,
    identity::Identity,
    validation::{Probe, Sample},
};
use crate::{
    Divergence, Error, Model, Result,
    message::{message, option, resume},
    output::StagedFile,
    train::{
        Trainer,
        fit::{FitText, fit_all},
    },
};

/// Within a long round, the most work that a crash can lose.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
/// Saving waits until this many times its last duration has passed. Saving changes no result, so it
/// may go by the clock.
const SAVING_PATIENCE: u32 = 20;
const NAN: &str = "a weight became NaN";

type Observer<'a> = &'a mut (dyn FnMut(Event<'_>) -> ControlFlow<()> + Send);

pub(super) struct Run {
    pub isa: Isa,
    pub trainer: Trainer,
    pub round_steps: u64,
    pub validation: Option<Sample>,
    /// The whole validation text.
    pub held_out: Option<Vec<u32>>,
    pub probe: Option<Probe>,
    pub files: Files,
    pub identity: Identity,
    pub results: Results,
}

/// The last save.
struct Saved {
    at: Instant,
    took: Duration,
    /// The point whose model is in the model file.
    best: Option<CurvePoint>,
}

impl Run {
    pub(super) fn finish(mut self, plan: &Plan, observe: Observer<'_>) -> Result<(Model, Report)> {
        let mut stop = observe(Event::Started(plan)).is_break();
        let started = Instant::now();
        let earlier_seconds = self.results.curve.seconds;
        self.validate_start();
        for point in &self.results.curve.points {
            stop |= observe(Event::Round(point)).is_break();
        }

        let mut saved = Saved { at: started, took: Duration::ZERO, best: None };
        while !self.is_done() && !stop {
            if !self.trainer.step() {
                return Err(self.diverged(NAN));
            }
            self.results.curve.seconds = earlier_seconds + started.elapsed().as_secs_f64();
            stop |= observe(Event::Step(self.progress(plan.first_step, started.elapsed()))).is_break();
            if self.round_ends() {
                let point = self.end_round()?;
                stop |= observe(Event::Round(&point)).is_break();
            }
            if !self.is_done() && !stop {
                self.save_if_due(&mut saved)?;
            }
        }
        if !self.is_done() {
            return Err(self.interrupted());
        }
        self.conclude(earlier_seconds + started.elapsed().as_secs_f64())
    }

    fn is_done(&self) -> bool {
        self.trainer.state.step >= self.trainer.state.schedule.end()
    }

    fn round_ends(&self) -> bool {
        self.trainer.state.step.is_multiple_of(self.round_steps) || self.is_done()
    }

    fn epoch(&self) -> f64 {
        self.trainer.state.step as f64 / self.trainer.order.epoch_steps() as f64
    }

    fn progress(&self, first_step: u64, elapsed: Duration) -> Progress {
        let Trainer { order, state, .. } = &self.trainer;
        let step = state.step;
        let steps = state.schedule.end();
        let tokens_per_second = (order.seen(step) - order.seen(first_step)) as f64 / elapsed.as_secs_f64();
        let seconds_left = (order.seen(steps) - order.seen(step)) as f64 / tokens_per_second;
        Progress {
            step,
            steps,
            epoch: self.epoch(),
            tokens_per_second,
            seconds_left,
            learning_rate: self.last_rate(),
            diagnostics: state.tally.diagnostics(),
        }
    }

    fn last_rate(&self) -> f64 {
        let Trainer { state, settings, .. } = &self.trainer;
        state.step.checked_sub(1).map_or(0.0, |last| state.schedule.rate(settings, last))
    }

    /// Finds the perplexity that the first round has to beat.
    fn validate_start(&mut self) {
        let Some(validation) = &self.validation else { return };
        let Results { curve, best_parameters } = &mut self.results;
        match (&mut curve.best, best_parameters) {
            // Format 1 measured it on another sample, and without the spelling of unknown words.
            (Some(best), Some(parameters)) if self.identity.sources.began_in_format_1 => {
                let model = &mut self.trainer.model;
                std::mem::swap(&mut model.parameters, parameters);
                best.validation_perplexity = Some(validation.perplexity(self.isa, model));
                std::mem::swap(&mut model.parameters, parameters);
            }
            // A trained model is the best so far, so that the run cannot end worse than it began.
            (None, _) if self.identity.is_fine_tuning() && self.trainer.state.step == 0 => {
                let point = self.validate();
                self.results.add(point, &self.trainer.model.parameters, 0.0);
            }
            _ => {}
        }
    }

    /// The point of the curve that the run is at. The next round's diagnostics start from here.
    fn validate(&mut self) -> CurvePoint {
        let tally = std::mem::take(&mut self.trainer.state.tally);
        let started = Instant::now();
        let Trainer { model, state, order, .. } = &self.trainer;
        let validation_perplexity = self.validation.as_ref().map(|sample| sample.perplexity(self.isa, model));
        let seconds = started.elapsed().as_secs_f64();
        self.results.curve.validation_seconds += seconds;
        CurvePoint {
            step: state.step,
            epoch: self.epoch(),
            tokens: order.seen(state.step),
            seconds: self.results.curve.seconds + seconds,
            learning_rate: self.last_rate(),
            validation_perplexity,
            diagnostics: tally.diagnostics(),
        }
    }

    /// Validates, keeps the model if it is the best so far, and winds down if none has been for long.
    fn end_round(&mut self) -> Result<CurvePoint> {
        if !self.trainer.model.parameters.is_finite() {
            return Err(self.diverged(NAN));
        }
        let point = self.validate();
        if let Some(symptom) = self.failure(point.validation_perplexity) {
            return Err(self.diverged(&symptom));
        }
        let start_margin = self.identity.sources.held_out.map_or(0.0, HeldOut::margin);
        self.results.add(point, &self.trainer.model.parameters, start_margin);

        let Trainer { state, settings, order, .. } = &mut self.trainer;
        let patience = (u64::from(settings.patience) * order.epoch_steps()).max(2 * self.round_steps);
        let stalled = self.results.curve.best.is_some_and(|best| point.step - best.step >= patience);
        if settings.patience > 0 && stalled {
            state.schedule.wind_down(point.step, self.round_steps);
        }
        Ok(point)
    }

    /// Bad validation may be overfitting or foreign text. Only failing on its own text is divergence.
    fn failure(&self, validation_perplexity: Option<f64>) -> Option<String> {
        let Probe { sample, failing_perplexity } = self.probe.as_ref()?;
        if validation_perplexity.is_some_and(|perplexity| perplexity <= *failing_perplexity) {
            return None;
        }
        let own = sample.perplexity(self.isa, &self.trainer.model);
        let fails = own > *failing_perplexity || validation_perplexity == Some(f64::INFINITY);
        fails.then(|| format!("the perplexity is {own:.3e}, worse than a uniform guess"))
    }

    fn save_if_due(&mut self, saved: &mut Saved) -> Result<()> {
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

    /// The checkpoint goes first: it holds the best model too, so a crash in between loses nothing.
    fn save(&mut self, with_model: bool) -> Result<()> {
        let Some(checkpoint_path) = self.files.checkpoint.clone() else { return Ok(()) };
        if !self.trainer.model.parameters.is_finite() {
            return Err(self.diverged(NAN));
        }
        self.files.wait()?;
        let mut staged =
            vec![checkpoint::stage(&checkpoint_path, &self.identity, &self.trainer, &self.results)?];
        let model = match (&self.files.model, &self.results.best_parameters) {
            (Some(path), Some(best)) if with_model => {
                Some(StagedFile::write(path, |out| self.trainer.model.write_with(best, out)))
            }
            _ => None,
        };
        // The checkpoint is worth keeping even if the model could not be written.
        let outcome = model.transpose().map(|model| staged.extend(model));
        self.files.commit_in_background(staged)?;
        outcome
    }

    /// Saves the run, and says so.
    fn interrupted(mut self) -> Error {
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

    fn conclude(mut self, seconds: f64) -> Result<(Model, Report)> {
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
            // It fails only if scores overflow, and then the weights are still worth saving.
            fit_all(
                self.isa,
                &mut model,
                &FitText { training: &text, held_out: self.held_out.as_deref() },
                &plan,
            )
            .ok();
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
    fn diverged(&mut self, symptom: &str) -> Error {
        let best = self.results.best_parameters.take().map(|parameters| {
            let Model { shape, continuous, text, ref vocabulary, ref training, .. } = self.trainer.model;
            Model {
                shape,
                continuous,
                text,
                vocabulary: vocabulary.clone(),
                parameters,
                training: training.clone(),
                fits: Default::default(),
            }
        });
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
