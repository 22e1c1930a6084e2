//! The training loop. Steps come in *rounds*, and each round ends with a validation.
//!
//! After a round, the run keeps the parameters if they are the best so far, stops if it has diverged, and
//! winds down if it has stalled.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use frbm_kernels::Isa;

use super::{
    CurvePoint, Event, Plan, Progress, Report,
    curve::Results,
    files::Files,
    hold_out::HeldOut,
    identity::Identity,
    saving::Saved,
    validation::{Probe, Sample},
};
use crate::{Model, Result, train::Trainer};

/// The symptom of divergence when a weight or a gradient is not finite.
pub(super) const NAN: &str = "a weight became NaN";

type Observer<'a> = &'a mut (dyn FnMut(Event<'_>) -> ControlFlow<()> + Send);

/// A run that is ready to take steps.
pub(super) struct Run {
    pub isa: Isa,
    pub trainer: Trainer,
    /// The steps in a round.
    pub round_steps: u64,
    /// The part of the validation text that each round scores.
    pub validation: Option<Sample>,
    /// The whole validation text, which the fit uses.
    pub held_out: Option<Vec<u32>>,
    /// A character RBM's CD has none, as it does not aim at a low perplexity.
    pub probe: Option<Probe>,
    pub files: Files,
    pub identity: Identity,
    pub results: Results,
}

impl Run {
    /// Takes the steps that are left, unless `observe` breaks first.
    pub(super) fn finish(mut self, plan: &Plan, observe: Observer<'_>) -> Result<(Model, Report)> {
        let mut stop = observe(Event::Started(plan)).is_break();
        let started = Instant::now();
        let earlier_seconds = self.results.curve.seconds;
        self.validate_start();
        for point in &self.results.curve.points {
            stop |= observe(Event::Round(point)).is_break();
        }

        let mut saved = Saved::nothing_since(started);
        while !self.is_done() && !stop {
            if !self.trainer.step() {
                return Err(self.diverged(NAN));
            }
            self.results.curve.seconds = earlier_seconds + started.elapsed().as_secs_f64();
            let progress = self.progress(plan.first_step, started.elapsed());
            stop |= observe(Event::Step(progress)).is_break();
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

    pub(super) fn round_ends(&self) -> bool {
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
            // Format 1 measured its best model on another sample, and without the spelling of unknown words.
            // So that is measured again.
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
        let seconds = if self.validation.is_some() { started.elapsed().as_secs_f64() } else { 0.0 };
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

    /// Validates, keeps the model if it is the best so far, and winds down if the best is from long ago.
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

    /// The symptom, if the run has diverged. A high validation perplexity may only mean overfitting or
    /// foreign text, so it counts only if the model fails on its own training text too.
    fn failure(&self, validation_perplexity: Option<f64>) -> Option<String> {
        let Probe { sample, failing_perplexity } = self.probe.as_ref()?;
        if validation_perplexity.is_some_and(|perplexity| perplexity <= *failing_perplexity) {
            return None;
        }
        let own = sample.perplexity(self.isa, &self.trainer.model);
        let fails = own > *failing_perplexity || validation_perplexity == Some(f64::INFINITY);
        fails.then(|| format!("the perplexity is {own:.3e}, worse than a uniform guess"))
    }
}
