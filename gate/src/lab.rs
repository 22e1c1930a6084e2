//! What the commands need from the world: revisions that they can build and time.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use serde::Serialize;

use crate::config::Config;

/// The digits of a hash that people are shown.
const SHORT_HASH: usize = 8;

/// A state of the source: a commit, or the working tree.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Revision {
    /// The full hash. The working tree has none.
    pub commit: Option<String>,
    pub subject: String,
}

impl Revision {
    pub fn working_tree() -> Self {
        Self { commit: None, subject: "uncommitted changes".to_owned() }
    }

    /// The name and the subject.
    pub fn describe(&self) -> String {
        format!("{self} ({})", self.subject)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.commit {
            Some(hash) => write!(formatter, "{hash:.SHORT_HASH$}"),
            None => write!(formatter, "the working tree"),
        }
    }
}

/// What a revision turned out to hold.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub benchmarks: BTreeSet<String>,
    /// Its own version of the thresholds file, which tells when a slowdown was accepted.
    pub config: Config,
}

/// What one process measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// For one iteration.
    pub nanoseconds: f64,
    pub amount: Amount,
}

/// The work in one iteration, as the benchmark declares it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Amount {
    pub count: f64,
    pub unit: &'static str,
}

impl Default for Amount {
    fn default() -> Self {
        Self { count: 1.0, unit: "iterations" }
    }
}

/// Builds and times revisions. Tests have one with made-up times.
pub trait Lab {
    /// Builds a revision, unless that has been done.
    fn build(&mut self, revision: &Revision) -> Result<Contents>;

    /// Runs one benchmark of a built revision, in a new process.
    fn time(&mut self, revision: &Revision, benchmark: &str) -> Result<Timing>;
}
