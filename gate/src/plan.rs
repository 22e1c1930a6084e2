//! Chooses the benchmarks to compare, and finds the new and the vanished.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use regex_lite::Regex;

use crate::config::Config;
use crate::report::Row;
use crate::verdict::Verdict;

/// The benchmarks that the command line asks for. With neither part, the thresholds file chooses.
#[derive(Debug, Default)]
pub struct Selection {
    pub filter: Option<Regex>,
    pub exact: Vec<String>,
}

impl Selection {
    /// `None` if the command line has no say.
    fn wants(&self, name: &String) -> Option<bool> {
        (self.filter.is_some() || !self.exact.is_empty()).then(|| {
            self.exact.contains(name) || self.filter.as_ref().is_some_and(|filter| filter.is_match(name))
        })
    }
}

/// A row for each benchmark to report. Those without a verdict are to be timed.
pub fn plan(
    base: &BTreeSet<&String>,
    head: &BTreeSet<&String>,
    config: &Config,
    selection: &Selection,
) -> Result<Vec<Row>> {
    let known = base | head;
    if let Some(name) = selection.exact.iter().find(|name| !known.contains(name)) {
        bail!("neither side has a benchmark named {name:?}");
    }
    let accepted = config.accepted.iter().map(|entry| &entry.benchmark);
    let mut named = config.benchmarks.iter().flatten().chain(config.thresholds.keys()).chain(accepted);
    if let Some(name) = named.find(|name| !known.contains(name) && selection.wants(name) != Some(false)) {
        bail!("the thresholds file names {name:?}, but neither side has that benchmark");
    }

    let mut rows = Vec::new();
    for name in known {
        let verdict = match (base.contains(name), head.contains(name)) {
            (false, _) => Some(Verdict::New),
            (_, false) => Some(Verdict::Vanished),
            _ => None,
        };
        let listed = config.benchmarks.as_ref().is_none_or(|names| names.contains(name));
        // A new or vanished benchmark costs nothing to report, so it need not be in the default set.
        let wanted = selection.wants(name).unwrap_or(listed || verdict.is_some());
        if selection.exact.contains(name) || wanted && !config.skip.contains(name) {
            rows.push(Row { verdict, ..row(name, config) });
        }
    }
    ensure!(!rows.is_empty(), "no benchmark matches; `cargo bench -- --list` shows their names");
    Ok(rows)
}

fn row(name: &str, config: &Config) -> Row {
    let threshold = config.thresholds.get(name).unwrap_or(&config.threshold_percent);
    let accepted = config.accepted.iter().rfind(|entry| entry.benchmark == name);
    Row {
        accepted: accepted.map(|entry| entry.percent.ratio()),
        note: accepted.map(|entry| format!("accepted slowdown: {}", entry.reason)),
        ..Row::new(name, threshold.ratio())
    }
}
