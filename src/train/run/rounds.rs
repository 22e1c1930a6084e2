//! The loop: rounds of steps, each followed by validation and saving.

use std::{
    ops::ControlFlow,
    path::PathBuf,
    time::{Duration, Instant},
};

use frbm_kernels::Isa;

use super::crew::Crew;
use crate::{
    Error, Model, Result,
    tensor_file::all_finite,
    train::{
        CurvePoint, Event, Plan, Progress, Report, Trainer,
        checkpoint::{self, Identity, Record},
        validation::Sample,
    },
};

/// Within a long round, the most work that a crash can lose.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
/// Saving waits until this many times its last duration has passed. Saving changes no result, so it
/// may go by the clock.
const SAVING_PATIENCE: u32 = 20;

pub(super) struct Files {
    pub model: Option<PathBuf>,
    pub checkpoint: Option<PathBuf>,
}

pub(super) struct Run {
    pub isa: Isa,
    pub trainer: Trainer,
    pub round_steps: u64,
    pub validation: Option<Sample>,
    /// The perplexity that means divergence, and the training tokens on which it is measured.
    pub probe: Option<(f64, Sample)>,
    pub files: Files,
    pub identity: Identity,
    pub record: Record,
}

impl Run {
    pub(super) fn finish(
        mut self,
        plan: &Plan,
        observe: &mut (dyn FnMut(Event<'_>) -> ControlFlow<()> + Send),
    ) -> Result<(Model, Report)> {
        let mut stop = observe(Event::Started(plan)).is_break();
        self.record.curve.iter().for_each(|point| stop |= observe(Event::Round(point)).is_break());
        let (started, earlier_seconds) = (Instant::now(), self.record.seconds);
        let (mut saved, mut saving_took, mut saved_best) = (started, Duration::ZERO, None);
        let mut crew = Crew::new(self.trainer.step_work());
        while !self.is_done() && !stop {
            crew.spell(|| {
                self.trainer.step();
                self.record.seconds = earlier_seconds + started.elapsed().as_secs_f64();
                // Every row's gradient reaches this bias, so a NaN anywhere soon shows here.
                if !all_finite(self.trainer.model.feature_bias()) {
                    return Err(self.diverged("a weight became NaN"));
                }
                stop |= observe(Event::Step(self.progress(plan.first_step, started.elapsed()))).is_break();
                Ok(!stop && !self.round_ends())
            })?;
            let round_ends = self.round_ends();
            if round_ends {
                let point = self.end_round()?;
                stop |= observe(Event::Round(&point)).is_break();
            }
            let due = (round_ends || saved.elapsed() > CHECKPOINT_INTERVAL)
                && saved.elapsed() > saving_took * SAVING_PATIENCE;
            if !self.is_done() && !stop && (due || round_ends && self.trainer.settings.iterations.is_some()) {
                let saving = Instant::now();
                self.save(due && std::mem::replace(&mut saved_best, self.record.best) != self.record.best)?;
                (saved, saving_took) = (Instant::now(), saving.elapsed());
            }
        }
        if !self.is_done() {
            self.save(true)?;
            let advice = self
                .files
                .checkpoint
                .map(|path| format!("; {} holds the run, and --resume carries on", path.display()));
            return Err(Error::Interrupted(format!(
                "interrupted at step {}{}",
                self.trainer.state.step,
                advice.unwrap_or_default()
            )));
        }

        self.save_best()?;
        if let Some(path) = self.files.checkpoint.as_ref().filter(|path| path.exists()) {
            std::fs::remove_file(path).map_err(Error::io(path))?;
        }
        let Self { trainer, record, .. } = self;
        let (tokens, seconds) =
            (trainer.order.seen(trainer.state.step), earlier_seconds + started.elapsed().as_secs_f64());
        let report = Report {
            tokens,
            seconds,
            tokens_per_second: tokens as f64 / seconds,
            validation_seconds: record.validation_seconds,
            validation_perplexity: record.best.and_then(|best| best.validation_perplexity),
            stopped_early: trainer.state.schedule.stops_early(),
            curve: record.curve,
        };
        let mut model = trainer.model;
        model.parameters = record.best_parameters.unwrap_or(model.parameters);
        Ok((model, report))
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
        let (order, step, steps) =
            (&self.trainer.order, self.trainer.state.step, self.trainer.state.schedule.end());
        let tokens_per_second = (order.seen(step) - order.seen(first_step)) as f64 / elapsed.as_secs_f64();
        let seconds_left = (order.seen(steps) - order.seen(step)) as f64 / tokens_per_second;
        Progress { step, steps, epoch: self.epoch(), tokens_per_second, seconds_left }
    }

    /// Validates, keeps the model if it is the best so far, and winds down if none has been for long.
    fn end_round(&mut self) -> Result<CurvePoint> {
        let (started, model) = (Instant::now(), &self.trainer.model);
        if !model.parameters.is_finite() {
            return Err(self.diverged("a weight became NaN"));
        }
        let perplexity = self.validation.as_ref().map(|sample| sample.perplexity(self.isa, model));
        // Bad validation may be overfitting or foreign text. Only failing on its own text is divergence.
        if let Some((failing, probe)) =
            self.probe.as_ref().filter(|(failing, _)| perplexity.is_none_or(|p| p > *failing))
        {
            let own = probe.perplexity(self.isa, model);
            if own > *failing || perplexity == Some(f64::INFINITY) {
                return Err(
                    self.diverged(&format!("the perplexity is {own:.3e}, worse than a uniform guess"))
                );
            }
        }
        self.record.validation_seconds += started.elapsed().as_secs_f64();

        let Trainer { state, settings, order, .. } = &self.trainer;
        let point = CurvePoint {
            step: state.step,
            epoch: self.epoch(),
            tokens: order.seen(state.step),
            seconds: self.record.seconds + started.elapsed().as_secs_f64(),
            learning_rate: state.schedule.rate(settings, state.step - 1),
            validation_perplexity: perplexity,
        };
        self.record.curve.push(point);
        let patience = (u64::from(settings.patience) * order.epoch_steps()).max(2 * self.round_steps);
        match self.record.best {
            Some(best) if perplexity.is_some() && perplexity >= best.validation_perplexity => {
                if settings.patience > 0 && point.step - best.step >= patience {
                    self.trainer.state.schedule.wind_down(point.step, self.round_steps);
                }
            }
            _ => {
                // Dropped first, so that there are never three copies.
                self.record.best_parameters = None;
                (self.record.best, self.record.best_parameters) =
                    (Some(point), Some(model.parameters.clone()));
            }
        }
        Ok(point)
    }

    fn save_best(&self) -> Result<()> {
        match (&self.files.model, &self.record.best_parameters) {
            (Some(path), Some(best)) => self.trainer.model.save_with(best, path),
            _ => Ok(()),
        }
    }

    /// The checkpoint goes first: it holds the best model too, so a crash in between loses nothing.
    fn save(&self, with_model: bool) -> Result<()> {
        let Some(path) = &self.files.checkpoint else { return Ok(()) };
        if !self.trainer.model.parameters.is_finite() {
            return Err(self.diverged("a weight became NaN"));
        }
        checkpoint::save(path, &self.identity, &self.trainer, &self.record)?;
        if with_model { self.save_best() } else { Ok(()) }
    }

    fn diverged(&self, symptom: &str) -> Error {
        let kept = match (&self.files.model, self.record.best, self.save_best()) {
            (_, _, Err(error)) => return error,
            (Some(path), Some(best), _) => {
                format!("{} holds the last good model, from step {}", path.display(), best.step)
            }
            _ => "no model was written".into(),
        };
        let (step, rate) = (self.trainer.state.step, self.trainer.settings.learning_rate);
        Error::Diverged(format!(
            "training diverged by step {step}: {symptom}; {kept}. Try a --learning-rate below {rate}"
        ))
    }
}
