//! The result of a run, as it is written to JSON, and its exit status.

mod document;
mod render;

pub use document::printable;
use serde::Serialize;

use crate::config::Accepted;
use crate::history::Survey;
use crate::interval::Interval;
use crate::lab::Revision;
use crate::verdict::{Times, Verdict};

/// One benchmark at two revisions. Thresholds are ratios of the head's time to the base's.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    pub name: String,
    /// `None` while it is being timed.
    pub verdict: Option<Verdict>,
    pub ratio: Option<Interval>,
    pub threshold: f64,
    pub accepted: Option<f64>,
    /// In a drift, the ratio of the steps within it that are reported by themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explained: Option<f64>,
    pub note: Option<String>,
    pub nanoseconds: Times,
}

impl Row {
    /// A benchmark yet to be timed.
    pub fn new(name: &str, threshold: f64) -> Self {
        Self { name: name.to_owned(), threshold, ..Self::default() }
    }

    /// With an allowance for slowdowns that were made on purpose, one on top of another.
    pub fn accepting(self, slowdowns: &[&Accepted]) -> Self {
        if slowdowns.is_empty() {
            return self;
        }
        let reasons: Vec<&str> = slowdowns.iter().map(|entry| entry.reason.as_str()).collect();
        Self {
            accepted: Some(slowdowns.iter().map(|entry| entry.percent.ratio()).product()),
            note: Some(format!("accepted slowdown: {}", reasons.join("; "))),
            ..self
        }
    }

    /// The largest ratio allowed. The threshold comes on top of any known slowdown, to absorb noise.
    pub fn limit(&self) -> f64 {
        self.threshold * self.accepted.unwrap_or(1.0) * self.explained.unwrap_or(1.0)
    }

    /// The ratio, or no change if it could not be measured.
    pub fn estimate(&self) -> f64 {
        self.ratio.map_or(1.0, |ratio| ratio.estimate)
    }

    /// The part of the ratio that was not made on purpose.
    pub fn unaccepted(&self) -> f64 {
        self.estimate() / self.accepted.unwrap_or(1.0)
    }

    /// The part of the ratio that no other finding accounts for.
    pub fn unexplained(&self) -> f64 {
        self.estimate() / self.explained.unwrap_or(1.0)
    }
}

/// A place in a line of commits where one benchmark got slower, or may have.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub change: Change,
    /// The last revision before it.
    pub from: Revision,
    pub to: Revision,
    /// Those after `from`, up to and with `to`. A step has several if some were not timed.
    pub commits: Vec<Revision>,
    /// The steps of a drift that surely add to it.
    pub shares: Vec<Share>,
    #[serde(flatten)]
    pub row: Row,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// Between neighbours among the revisions that were timed.
    Step,
    /// Over several steps, none of them a regression.
    Drift,
}

/// One step of a drift.
#[derive(Debug, Serialize)]
pub struct Share {
    pub to: Revision,
    /// How many commits the step spans.
    pub commits: usize,
    pub ratio: Interval,
}

impl Finding {
    /// `row` compares the ends of `line`.
    pub fn new(change: Change, line: &[Revision], row: Row) -> Self {
        let from = line[0].clone();
        let to = line[line.len() - 1].clone();
        Self { change, from, to, commits: line[1..].to_vec(), shares: Vec::new(), row }
    }

    pub fn is_regression(&self) -> bool {
        self.row.verdict == Some(Verdict::Regression)
    }
}

/// A revision that could not be timed.
#[derive(Debug, Serialize)]
pub struct Skipped {
    pub revision: Revision,
    /// `None` if that holds for all benchmarks.
    pub benchmark: Option<String>,
    pub reason: String,
}

impl Skipped {
    pub fn new(revision: &Revision, benchmark: Option<&str>, error: &anyhow::Error) -> Self {
        Self {
            revision: revision.clone(),
            benchmark: benchmark.map(String::from),
            reason: format!("{error:#}"),
        }
    }
}

/// What the user asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    #[default]
    Compare,
    History,
    Bisect,
}

/// The run as a whole; the discriminant is the exit status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Pass = 0,
    Regression = 1,
    #[default]
    CouldNotMeasure = 2,
    TooNoisy = 3,
}

/// Everything that a run found.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub outcome: Outcome,
    pub task: Task,
    /// The base's commit or the history's range, or the name given for it if the run stopped early.
    pub base: String,
    /// Why the run stopped early.
    pub error: Option<String>,
    /// A shell command that repeats the benchmarks that did not pass.
    pub reproduce: Option<String>,
    /// The working tree against the base. A history has none.
    pub benchmarks: Vec<Row>,
    pub findings: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    pub history: Option<Survey>,
}

impl Report {
    /// Sets the outcome, and the command that repeats what went wrong. That command is the words `start`, a
    /// choice of benchmarks, and the words `end`.
    pub fn conclude(&mut self, start: &[String], end: &[String]) {
        self.outcome = self.most_pressing();

        let is_fine =
            |row: &&Row| matches!(row.verdict, Some(Verdict::Pass | Verdict::Accepted | Verdict::New));
        let mut names: Vec<&str> = self.rows().filter(|row| !is_fine(row)).map(|row| &*row.name).collect();
        names.sort_unstable();
        names.dedup();
        if !names.is_empty() {
            let choice = names.into_iter().flat_map(|name| ["--only", name]);
            let words = start.iter().map(String::as_str).chain(choice).chain(end.iter().map(String::as_str));
            self.reproduce = Some(shell_words::join(words));
        }
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.benchmarks.iter().chain(self.findings.iter().map(|finding| &finding.row))
    }

    fn most_pressing(&self) -> Outcome {
        let any = |verdict| self.rows().any(|row| row.verdict == Some(verdict));
        if any(Verdict::Regression) {
            Outcome::Regression
        } else if any(Verdict::Vanished)
            || any(Verdict::Failed)
            || self.error.is_some()
            || !self.shows_something()
        {
            Outcome::CouldNotMeasure
        } else if any(Verdict::TooNoisy) {
            Outcome::TooNoisy
        } else {
            Outcome::Pass
        }
    }

    /// A run that compared nothing has shown nothing. Nor can a history vouch for a range whose ends it missed.
    fn shows_something(&self) -> bool {
        let Some(survey) = &self.history else {
            return self.benchmarks.iter().any(|row| row.ratio.is_some());
        };
        let ends = [survey.commits.first(), survey.commits.last()];
        let missed_an_end = self.skipped.iter().any(|skipped| ends.contains(&Some(&skipped.revision)));
        !missed_an_end && survey.series.iter().any(|series| series.points.len() > 1)
    }
}
