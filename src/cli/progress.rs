//! A run's progress: a bar on a terminal, and plain lines in a log.

use std::time::{Duration, Instant};

use crate::{CurvePoint, Diagnostics, Event, Interface, Isa, Plan, Progress, Shape};
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::note;

const REDRAW: Duration = Duration::from_millis(100);
/// The longest silence in a log.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

pub struct Display {
    quiet: bool,
    isa: Isa,
    /// Hidden unless standard error is a terminal.
    bar: ProgressBar,
    shown: Instant,
    latest: Option<Progress>,
    characters: bool,
}

impl Display {
    pub fn new(quiet: bool, isa: Isa) -> Self {
        let style =
            ProgressStyle::with_template("{percent:>3}% {bar:10} {wide_msg}").expect("the template is valid");
        let target = if quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        let bar = ProgressBar::with_draw_target(None, target)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        Self { quiet, isa, bar, shown: Instant::now(), latest: None, characters: false }
    }

    pub fn show(&mut self, event: Event<'_>) {
        match event {
            _ if self.quiet => {}
            Event::Started(plan) => self.plan(plan),
            Event::Step(progress) => self.step(progress),
            Event::Round(point) => self.round(point),
        }
    }

    fn plan(&mut self, plan: &Plan) {
        let Shape { kind, words, features, hidden, context, .. } = plan.shape;
        self.characters = !kind.has_embeddings();
        let unknown = |oovs: u64, tokens: u64| {
            let name = if !kind.has_embeddings() { "outside the alphabet" } else { "OOVs" };
            format!("{} {name} ({:.2}%)", HumanCount(oovs), 100.0 * oovs as f64 / tokens as f64)
        };
        if plan.repeated_tokens > 0 {
            note(format_args!(
                "the text is heavily repeated: {} tokens that copy earlier lines are left out",
                HumanCount(plan.repeated_tokens)
            ));
        }
        note(format_args!(
            "text: {} tokens, vocabulary {}, {}",
            HumanCount(plan.tokens),
            HumanCount(words as u64),
            unknown(plan.oovs, plan.tokens)
        ));
        match plan.validation_tokens {
            0 => note("validation: none, so the last model is kept"),
            tokens => note(format_args!(
                "validation: {} tokens, {}",
                HumanCount(tokens),
                unknown(plan.validation_oovs, tokens)
            )),
        }
        let sizes = match kind {
            _ if self.characters => format!("window {}, {hidden} hidden units", context + 1),
            _ if !kind.has_hidden_units() => format!("context {context}, {features} features"),
            _ => format!("context {context}, {features} features, {hidden} hidden units"),
        };
        let (weights, memory) = (HumanCount(plan.shape.weights() as u64), HumanBytes(plan.memory_bytes));
        note(format_args!("model: {kind}, {sizes}, {weights} weights; memory needed: about {memory}"));
        note(format_args!(
            "training: estimator {}, {} of {} tokens in {}; {}, {}",
            plan.settings.estimator,
            counted(plan.steps, "step"),
            HumanCount(plan.settings.batch as u64),
            counted(plan.settings.shards as u64, "shard"),
            counted(rayon::current_num_threads() as u64, "thread"),
            self.isa,
        ));
        if let Some(advice) = plan.idle_threads_note(rayon::current_num_threads()) {
            note(advice.worded(Interface::CommandLine));
        }
        if plan.first_step > 0 {
            note(format_args!("resuming from step {}", HumanCount(plan.first_step)));
        }
    }

    fn step(&mut self, progress: Progress) {
        self.latest = Some(progress);
        if self.shown.elapsed() < if self.bar.is_hidden() { LOG_INTERVAL } else { REDRAW } {
            return;
        }
        self.shown = Instant::now();
        let training = describe(progress.diagnostics, progress.learning_rate);
        let line = format!("epoch {:.2}{training}{}", progress.epoch, self.pace());
        if self.bar.is_hidden() {
            return note(line);
        }
        self.bar.set_length(progress.steps);
        self.bar.set_position(progress.step);
        self.bar.set_message(line);
    }

    fn round(&mut self, point: &CurvePoint) {
        let quality = match point.validation_perplexity {
            Some(perplexity) if self.characters => {
                format!(", validation {:.3} bits a character", perplexity.log2())
            }
            Some(perplexity) => format!(", validation perplexity {perplexity:.2}"),
            None => String::new(),
        };
        // In a log this line stands for progress too. The bar keeps its own time, or short rounds freeze it.
        if self.bar.is_hidden() {
            self.shown = Instant::now();
        }
        // The model that a run starts from has had no step to describe.
        let training =
            if point.step > 0 { describe(point.diagnostics, point.learning_rate) } else { String::new() };
        self.bar.suspend(|| note(format_args!("epoch {:.2}{quality}{training}{}", point.epoch, self.pace())));
    }

    fn pace(&self) -> String {
        self.latest.map_or(String::new(), |Progress { tokens_per_second, seconds_left, .. }| {
            let left = seconds_left.ceil() as u64;
            format!(
                ", {} tokens/s, {}:{:02} left",
                HumanCount(tokens_per_second as u64),
                left / 60,
                left % 60
            )
        })
    }
}

/// The figures that the run has, each after a comma.
fn describe(diagnostics: Diagnostics, learning_rate: f64) -> String {
    let stuck =
        diagnostics.dead_units.zip(diagnostics.saturated_units).map(|(dead, saturated)| dead + saturated);
    let figures = [
        diagnostics.training_loss.map(|loss| format!(", loss {loss:.3}")),
        diagnostics.reconstruction_error.map(|error| format!(", reconstruction error {error:.3}")),
        diagnostics.free_energy_gap.map(|gap| format!(", free-energy gap {gap:.2}")),
        Some(format!(", rate {learning_rate:.1e}")),
        stuck.map(|share| format!(", {:.0}% stuck", 100.0 * share)),
    ];
    figures.into_iter().flatten().collect()
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
