//! What a run tells its observer.

use serde::{Deserialize, Serialize};

use crate::{
    Diagnostics, Message, Settings, Shape,
    message::{message, number, option, term},
    train::settings::SMALLEST_SHARD,
};

/// Something that happened in a training run.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event<'a> {
    /// The text has been read, and the first step is next.
    Started(&'a Plan),
    /// A step has been taken.
    Step(Progress),
    /// A round of steps has ended. A resumed run first repeats its earlier rounds, and one that
    /// starts from a model first reports that model, as step 0.
    Round(&'a CurvePoint),
}

/// What a run is about to do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The tokens in an epoch.
    pub tokens: u64,
    /// Those that are outside the vocabulary.
    pub oovs: u64,
    /// The tokens that were left out of a heavily repeated text, as copies.
    pub repeated_tokens: u64,
    /// The tokens scored at each validation.
    pub validation_tokens: u64,
    /// Those that are outside the vocabulary.
    pub validation_oovs: u64,
    /// An estimate of the run's peak memory.
    pub memory_bytes: u64,
    /// The model's kind and sizes.
    pub shape: Shape,
    /// The completed options.
    pub settings: Settings,
    /// The step that it starts from: zero unless it is resumed.
    pub first_step: u64,
    /// The steps of the whole run.
    pub steps: u64,
    /// The learning curve up to `first_step`.
    #[serde(skip)]
    pub earlier_curve: Vec<CurvePoint>,
}

impl Plan {
    /// Whether the text is large enough for a step to have a shard on each of `threads` threads.
    pub fn could_use(&self, threads: usize) -> bool {
        /// With fewer steps in an epoch, more shards cost too much perplexity to be worth advising.
        const FEWEST_EPOCH_STEPS: usize = 50;

        self.tokens >= (FEWEST_EPOCH_STEPS * threads * SMALLEST_SHARD) as u64
    }

    /// What to tell a user whose run has more `threads` than it can use.
    pub(crate) fn idle_threads_note(&self, threads: usize) -> Option<Message> {
        let shards = self.settings.shards;
        if threads <= shards {
            return None;
        }
        let enough = term(
            &format!("ThreadPoolBuilder::num_threads({shards})"),
            &format!("--threads {shards}"),
            &format!("threads={shards}"),
        );
        let advice = if self.first_step > 0 {
            message!("a resumed run keeps its shards, so {} is enough", enough)
        } else if !self.could_use(threads) {
            message!("the text is too small for a shard on each, so {} is enough", enough)
        } else {
            message!(
                "to use them all, pass {} and no {}, which may cost some perplexity",
                number("shards", threads),
                option("batch")
            )
        };
        Some(message!("a step keeps {shards} of the {threads} threads busy; {}", advice))
    }
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// The steps taken.
    pub step: u64,
    /// The steps of the whole run, which shrink if it winds down early.
    pub steps: u64,
    /// The epochs completed.
    pub epoch: f64,
    /// The speed so far, validation included.
    pub tokens_per_second: f64,
    /// An estimate of the time left.
    pub seconds_left: f64,
    /// The learning rate of the last step.
    pub learning_rate: f64,
    /// The loss and the hidden units' health, over the round so far.
    #[serde(flatten)]
    pub diagnostics: Diagnostics,
}

/// A point of the learning curve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CurvePoint {
    /// The steps taken.
    pub step: u64,
    /// The epochs completed.
    pub epoch: f64,
    /// The tokens trained on.
    pub tokens: u64,
    /// The time spent, over all resumptions.
    pub seconds: f64,
    /// The learning rate of the last step.
    pub learning_rate: f64,
    /// The perplexity of the validated lines, if there are any, as `frbm eval` gives it.
    pub validation_perplexity: Option<f64>,
    /// The loss and the hidden units' health, over the round that ends here.
    #[serde(flatten)]
    pub diagnostics: Diagnostics,
}

/// How a run went.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The tokens trained on, over all epochs. Zero if a run was to be resumed, but had finished.
    pub tokens: u64,
    /// The time of training, validation, fitting and saving.
    pub seconds: f64,
    /// `tokens` over `seconds`.
    pub tokens_per_second: f64,
    /// The part of `seconds` that validation took.
    pub validation_seconds: f64,
    /// The part that fitting the normaliser and the cache took.
    pub fitting_seconds: f64,
    /// The validation perplexity of the model that was kept, which is the best.
    pub validation_perplexity: Option<f64>,
    /// Whether it wound down because validation had stalled.
    pub stopped_early: bool,
    /// The learning curve.
    #[serde(skip)]
    pub curve: Vec<CurvePoint>,
}

impl Report {
    pub(super) fn without_training(validation_perplexity: Option<f64>) -> Self {
        Self {
            tokens: 0,
            seconds: 0.0,
            tokens_per_second: 0.0,
            validation_seconds: 0.0,
            fitting_seconds: 0.0,
            validation_perplexity,
            stopped_early: false,
            curve: Vec::new(),
        }
    }
}
