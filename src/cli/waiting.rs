//! Tells the user how a long exact job is going, and that there is a faster way.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use crate::{Normalizer, Result, Scorer, Text, score::Meter, text::TextProgress};
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use super::note;

/// A job that takes longer than this is worth a word.
const LONG: Duration = Duration::from_secs(60);
/// The pace is not judged before this much work.
const SETTLING: Duration = Duration::from_secs(3);
const TICK: Duration = Duration::from_millis(250);
/// The longest silence in a log.
const LOG_INTERVAL: Duration = Duration::from_secs(30);
const BAR_STEPS: u64 = 1000;

/// What is known of a job's length.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Outlook {
    /// The time spent scoring, which leaves out any waiting for a pipe.
    busy: Duration,
    /// The share that is done, if the text's length is known.
    done: Option<f64>,
}

impl Outlook {
    fn total(self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.busy.as_secs_f64() / self.done?).ok()
    }

    fn is_long(self) -> bool {
        self.busy >= SETTLING && self.total().unwrap_or(self.busy) > LONG
    }
}

/// Follows one job of a scorer.
pub struct Watch {
    /// `None` if the job is not exact, and so needs no watching.
    meter: Option<Meter>,
    text: TextProgress,
    /// How to make the job faster, as the end of a sentence.
    advice: &'static str,
    /// The tokens that the scorer had been given before this job.
    earlier_tokens: u64,
    last_tick: Instant,
    busy: Duration,
    /// The meter moves in jumps, and the pace is judged only just after one.
    last_scored: u64,
    last_logged: Instant,
    /// Set once the job is known to be long. It is hidden unless standard error is a terminal.
    bar: Option<ProgressBar>,
}

impl Watch {
    pub fn new(scorer: &Scorer, text: &Text) -> Self {
        let model = scorer.model();
        let advice = match (model.shape().kind.has_embeddings(), model.has_normalizer()) {
            (false, _) => "",
            (true, true) => "; --normalizer fitted is far faster, and `frbm info` shows its error",
            (true, false) => {
                "; --normalizer fitted is far faster, once `frbm fit-normalizer` has added one to the model"
            }
        };
        Self {
            meter: (scorer.normalizer() == Normalizer::Exact).then(|| scorer.meter()),
            text: text.progress(),
            advice,
            earlier_tokens: scorer.meter().queued(),
            last_tick: Instant::now(),
            busy: Duration::ZERO,
            last_scored: 0,
            last_logged: Instant::now(),
            bar: None,
        }
    }

    /// Runs `job`, in which the scorer scores the text.
    pub fn run<T>(mut self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(meter) = self.meter.take() else { return job() };
        // Nothing is sent: the watcher learns that the job has ended when `running` is dropped.
        let (running, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let watcher = move || {
                while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    self.tick(&meter);
                }
            };
            // The job matters more than its bar, so it goes on if there is no room for a thread.
            thread::Builder::new().spawn_scoped(scope, watcher).ok();
            let outcome = job();
            drop(running);
            outcome
        })
    }

    fn tick(&mut self, meter: &Meter) {
        let queued = meter.queued() - self.earlier_tokens;
        let scored = meter.scored().saturating_sub(self.earlier_tokens);
        let elapsed = self.last_tick.elapsed();
        self.last_tick = Instant::now();
        if scored < queued {
            self.busy += elapsed;
        }
        if scored == self.last_scored {
            return;
        }
        self.last_scored = scored;
        // Of the share of the text that has been read, only a part has been scored.
        let done = self.text.share().map(|share| share * scored as f64 / queued as f64);
        let outlook = Outlook { busy: self.busy, done };
        if self.bar.is_none() && outlook.is_long() {
            self.announce(outlook);
        }
        self.show(outlook, scored);
    }

    fn announce(&mut self, outlook: Outlook) {
        let length =
            outlook.total().map_or("over a minute".into(), |total| format!("about {}", HumanDuration(total)));
        note(format_args!("note: exact scoring takes {length}{}", self.advice));
        let template =
            if outlook.done.is_some() { "{percent:>3}% {wide_bar} {msg}" } else { "{spinner} {msg}" };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        self.bar = Some(ProgressBar::new(BAR_STEPS).with_style(style).with_finish(ProgressFinish::AndClear));
        self.last_logged = Instant::now();
    }

    fn show(&mut self, outlook: Outlook, scored: u64) {
        let Some(bar) = &self.bar else { return };
        let left = |total: Duration| format!(", {} left", HumanDuration(total.saturating_sub(outlook.busy)));
        let line =
            format!("{} tokens scored{}", HumanCount(scored), outlook.total().map_or(String::new(), left));
        if !bar.is_hidden() {
            bar.set_position((outlook.done.unwrap_or(0.0) * BAR_STEPS as f64) as u64);
            bar.set_message(line);
        } else if self.last_logged.elapsed() >= LOG_INTERVAL {
            note(line);
            self.last_logged = Instant::now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_long_if_it_will_take_a_minute_or_has_taken_one() {
        let is_long = |seconds, done| Outlook { busy: Duration::from_secs(seconds), done }.is_long();
        assert!(is_long(4, Some(0.05)));
        assert!(!is_long(4, Some(0.1)));
        assert!(!is_long(1, Some(0.001)));
        assert!(!is_long(50, None));
        assert!(is_long(61, None));
        assert!(!is_long(4, Some(0.0)));
    }
}
