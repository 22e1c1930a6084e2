//! The result of a run, as it is written to JSON, and its exit status.

use serde::Serialize;

use crate::interval::Interval;
use crate::verdict::{Times, Verdict};

/// One benchmark. Thresholds are ratios of the working tree's time to the base's.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    pub name: String,
    /// `None` while it is being timed.
    pub verdict: Option<Verdict>,
    pub ratio: Option<Interval>,
    pub threshold: f64,
    pub accepted: Option<f64>,
    pub note: Option<String>,
    pub nanoseconds: Times,
}

impl Row {
    /// A benchmark yet to be timed.
    pub fn new(name: &str, threshold: f64) -> Self {
        Self { name: name.to_owned(), threshold, ..Self::default() }
    }

    /// The largest ratio allowed. The threshold comes on top of an accepted slowdown, to absorb noise.
    pub fn limit(&self) -> f64 {
        self.threshold * self.accepted.unwrap_or(1.0)
    }
}

/// The run as a whole; the discriminant is the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Pass = 0,
    Regression = 1,
    CouldNotMeasure = 2,
    TooNoisy = 3,
}

impl Outcome {
    /// The most pressing finding. A run that compared nothing has shown nothing, so it does not pass.
    pub fn of(rows: &[Row]) -> Self {
        let any = |verdict| rows.iter().any(|row| row.verdict == Some(verdict));
        if any(Verdict::Regression) {
            Self::Regression
        } else if any(Verdict::Vanished) || any(Verdict::Failed) || rows.iter().all(|row| row.ratio.is_none())
        {
            Self::CouldNotMeasure
        } else if any(Verdict::TooNoisy) {
            Self::TooNoisy
        } else {
            Self::Pass
        }
    }
}

/// Everything that a run found.
#[derive(Debug, Serialize)]
pub struct Report {
    pub outcome: Outcome,
    /// The base's commit, or the name given for it if the run stopped early.
    pub base: String,
    /// Why the run stopped early.
    pub error: Option<String>,
    /// A shell command that repeats the benchmarks that did not pass.
    pub reproduce: Option<String>,
    pub benchmarks: Vec<Row>,
}

impl Report {
    /// `command` holds the words that start this gate on this crate and base, with no selection.
    pub fn new(base: String, benchmarks: Vec<Row>, mut command: Vec<String>) -> Self {
        let fine = |row: &&Row| matches!(row.verdict, Some(Verdict::Pass | Verdict::Accepted | Verdict::New));
        let only: Vec<_> = benchmarks
            .iter()
            .filter(|row| !fine(row))
            .flat_map(|row| ["--only".to_owned(), row.name.clone()])
            .collect();
        let reproduce = (!only.is_empty()).then(|| {
            let cargo_arguments = command.iter().position(|word| word == "--").unwrap_or(command.len());
            command.splice(cargo_arguments..cargo_arguments, only);
            shell_words::join(command)
        });
        Self { outcome: Outcome::of(&benchmarks), base, error: None, reproduce, benchmarks }
    }

    /// A run that stopped before it timed anything.
    pub fn stopped(base: String, error: &anyhow::Error) -> Self {
        Self { error: Some(format!("{error:#}")), ..Self::new(base, Vec::new(), Vec::new()) }
    }
}
