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
    /// When progress was last shown.
    shown: Instant,
    latest: Option<Progress>,
    /// Whether the model is of characters, not words.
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
        self.characters = !plan.shape.kind.has_embeddings();
        let threads = rayon::current_num_threads();
        let tokens = HumanCount(plan.tokens);
        let words = HumanCount(plan.shape.words as u64);
        note(format_args!(
            "text: {tokens} tokens, vocabulary {words}, {}",
            self.unknown(plan.oovs, plan.tokens)
        ));
        if plan.validation_tokens == 0 {
            note("validation: none, so the last model is kept");
        } else {
            let unknown = self.unknown(plan.validation_oovs, plan.validation_tokens);
            note(format_args!("validation: {} tokens, {unknown}", HumanCount(plan.validation_tokens)));
        }
        note(format_args!(
            "model: {}; memory needed: about {}",
            describe_model(plan.shape),
            HumanBytes(plan.memory_bytes)
        ));
        note(format_args!(
            "training: estimator {}, {} of {} tokens in {}; {}, {}",
            plan.settings.estimator,
            counted(plan.steps, "step"),
            HumanCount(plan.settings.batch as u64),
            counted(plan.settings.shards as u64, "shard"),
            counted(threads as u64, "thread"),
            self.isa,
        ));
        for text in plan.notes(threads) {
            note(text.worded(Interface::CommandLine));
        }
        if plan.first_step > 0 {
            note(format_args!("resuming from step {}", HumanCount(plan.first_step)));
        }
    }

    /// How many of a text's `tokens` are outside the vocabulary.
    fn unknown(&self, oovs: u64, tokens: u64) -> String {
        let name = if self.characters { "outside the alphabet" } else { "OOVs" };
        let percent = 100.0 * oovs as f64 / tokens as f64;
        format!("{} {name} ({percent:.2}%)", HumanCount(oovs))
    }

    fn step(&mut self, progress: Progress) {
        self.latest = Some(progress);
        let interval = if self.bar.is_hidden() { LOG_INTERVAL } else { REDRAW };
        if self.shown.elapsed() < interval {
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

    /// The speed and the time left, after a comma, once there has been a step.
    fn pace(&self) -> String {
        let Some(progress) = self.latest else { return String::new() };
        let speed = HumanCount(progress.tokens_per_second as u64);
        let seconds_left = progress.seconds_left.ceil() as u64;
        format!(", {speed} tokens/s, {}:{:02} left", seconds_left / 60, seconds_left % 60)
    }
}

fn describe_model(shape: Shape) -> String {
    let Shape { kind, features, hidden, context, .. } = shape;
    let sizes = if !kind.has_embeddings() {
        format!("window {}, {hidden} hidden units", context + 1)
    } else if kind.has_hidden_units() {
        format!("context {context}, {features} features, {hidden} hidden units")
    } else {
        format!("context {context}, {features} features")
    };
    format!("{kind}, {sizes}, {} weights", HumanCount(shape.weights() as u64))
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
