//! Chooses the benchmarks to time, and finds the new and the vanished.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use regex_lite::Regex;

use crate::config::Config;
use crate::lab::Contents;
use crate::report::Row;
use crate::verdict::Verdict;

const NOTHING_CHOSEN: &str = "no benchmark matches; `cargo bench -- --list` shows their names";

/// Which benchmarks to gate, and how strictly.
#[derive(Debug, Default)]
pub struct Plan {
    /// The thresholds file. It also chooses the benchmarks, unless the command line does.
    pub config: Config,
    pub filter: Option<Regex>,
    pub only: Vec<String>,
}

impl Plan {
    /// A row for each benchmark to report of two revisions. Those without a verdict are to be timed.
    pub fn rows(&self, base: &Contents, head: &Contents) -> Result<Vec<Row>> {
        let known = &base.benchmarks | &head.benchmarks;
        self.check_only(&known)?;
        for name in self.config.names() {
            let is_left_out = self.is_asked_for(name) == Some(false);
            if !known.contains(name) && !is_left_out {
                bail!("the thresholds file names {name:?}, but neither side has that benchmark");
            }
        }

        let mut rows = Vec::new();
        for name in &known {
            let verdict = match (base.benchmarks.contains(name), head.benchmarks.contains(name)) {
                (false, _) => Some(Verdict::New),
                (_, false) => Some(Verdict::Vanished),
                _ => None,
            };
            // A new or vanished benchmark costs nothing to report, so it need not be in the default set.
            if self.wants(name, verdict.is_some() || self.is_in_default_set(name)) {
                let row = self.row(name).accepting(&self.config.accepted_since(&base.config, name));
                rows.push(Row { verdict, ..row });
            }
        }
        ensure!(!rows.is_empty(), NOTHING_CHOSEN);
        Ok(rows)
    }

    /// The benchmarks to follow through a history. Old commits need not have all that today's file names.
    pub fn names(&self, known: &BTreeSet<String>) -> Result<Vec<String>> {
        self.check_only(known)?;
        let is_missed = |name: &&String| !known.contains(*name) && self.is_asked_for(name) != Some(false);
        for name in self.config.names().filter(is_missed) {
            eprintln!(
                "perf-gate: warning: the thresholds file names {name:?}, but no commit has that benchmark"
            );
        }
        let is_wanted = |name: &&String| self.wants(name, self.is_in_default_set(name));
        let names: Vec<String> = known.iter().filter(is_wanted).cloned().collect();
        ensure!(!names.is_empty(), NOTHING_CHOSEN);
        Ok(names)
    }

    /// A benchmark yet to be timed, at its threshold.
    pub fn row(&self, name: &str) -> Row {
        Row::new(name, self.config.threshold(name))
    }

    fn check_only(&self, known: &BTreeSet<String>) -> Result<()> {
        match self.only.iter().find(|name| !known.contains(*name)) {
            Some(name) => bail!("no benchmark is named {name:?}; `cargo bench -- --list` shows their names"),
            None => Ok(()),
        }
    }

    fn wants(&self, name: &String, by_default: bool) -> bool {
        let is_chosen = self.is_asked_for(name).unwrap_or(by_default);
        // To name a benchmark exactly overrides `skip`.
        self.only.contains(name) || (is_chosen && !self.config.skip.contains(name))
    }

    /// `None` if the command line has no say.
    fn is_asked_for(&self, name: &String) -> Option<bool> {
        let has_a_say = self.filter.is_some() || !self.only.is_empty();
        let matches = self.filter.as_ref().is_some_and(|filter| filter.is_match(name));
        has_a_say.then(|| matches || self.only.contains(name))
    }

    fn is_in_default_set(&self, name: &String) -> bool {
        self.config.benchmarks.as_ref().is_none_or(|names| names.contains(name))
    }
}
