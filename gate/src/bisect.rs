//! Finds the commit that made a benchmark slower.
//!
//! A search that asked "is this commit over the threshold?" would stop at the last straw of a slow drift. So
//! each step asks which half of the range holds more of the slowdown, and goes there. That is also the easiest
//! question to measure, since its limit lies as far as can be from both answers.

use anyhow::{Result, anyhow, bail, ensure};

use crate::compare::Gate;
use crate::config::Config;
use crate::lab::Revision;
use crate::report::{Change, Finding, Report, Row, Skipped};
use crate::verdict::Verdict;

/// Gives the line of the branch that a revision merged, which is empty for any other revision.
pub type Branches<'a> = &'a dyn Fn(&Revision) -> Result<Vec<Revision>>;

/// Compares the ends of `line`, and searches between them for the cause of each regression.
pub fn run(
    gate: &mut Gate<'_>,
    line: &[Revision],
    branches: Branches<'_>,
    report: &mut Report,
) -> Result<()> {
    let [good, .., bad] = line else { bail!("nothing has changed since that commit") };
    report.benchmarks = gate.compare(good, bad)?;
    for row in report.benchmarks.iter().filter(|row| row.verdict == Some(Verdict::Regression)) {
        eprintln!("perf-gate: bisecting {}", row.name.escape_debug());
        let mut search = Search { gate, benchmark: &row.name, skipped: &mut report.skipped };
        let mut finding = search.narrow(line, row.unaccepted());
        while let Some(within) = search.enter_merge(&finding, branches)? {
            finding = within;
        }
        report.findings.push(finding);
    }
    Ok(())
}

struct Search<'s, 'a> {
    gate: &'s mut Gate<'a>,
    benchmark: &'s str,
    skipped: &'s mut Vec<Skipped>,
}

impl Search<'_, '_> {
    /// The step that holds the most of `slowdown`, the unaccepted ratio between the ends of `line`.
    fn narrow(&mut self, line: &[Revision], mut slowdown: f64) -> Finding {
        let threshold = self.gate.plan.config.threshold(self.benchmark);
        // Places in the line. The first is good and the last is bad.
        let mut places: Vec<usize> = (0..line.len()).collect();
        while places.len() > 2 {
            let middle = places.len() / 2;
            let half_of_it = slowdown.max(threshold).sqrt();
            match self.try_compare(&line[places[0]], &line[places[middle]], half_of_it) {
                Some(first_half) if first_half.unaccepted() > half_of_it => {
                    slowdown = first_half.unaccepted();
                    places.truncate(middle + 1);
                }
                Some(first_half) => {
                    slowdown /= first_half.unaccepted();
                    places.drain(..middle);
                }
                None => _ = places.remove(middle),
            }
        }

        // The search picked this step for looking bad, so it is judged on fresh times.
        let step = &line[places[0]..=places[1]];
        let row = self.judge(&step[0], &step[step.len() - 1], threshold);
        Finding::new(Change::Step, step, row)
    }

    /// If the culprit is a merge, and its branch is slower by itself, the culprit within that branch.
    fn enter_merge(&mut self, finding: &Finding, branches: Branches<'_>) -> Result<Option<Finding>> {
        if finding.commits.len() > 1 || !finding.is_regression() {
            return Ok(None);
        }
        let branch = branches(&finding.to)?;
        let [fork, .., tip] = &branch[..] else { return Ok(None) };
        let whole = self.try_compare(fork, tip, finding.row.threshold);
        let Some(whole) = whole.filter(|row| row.verdict == Some(Verdict::Regression)) else {
            return Ok(None);
        };
        let within = self.narrow(&branch, whole.unaccepted());
        Ok(within.is_regression().then_some(within))
    }

    /// `None` if a revision cannot be timed, which is then noted.
    fn try_compare(&mut self, base: &Revision, head: &Revision, limit: f64) -> Option<Row> {
        for revision in [base, head] {
            if let Err(error) = self.try_out(revision) {
                self.skipped.push(Skipped::new(revision, Some(self.benchmark), &error));
                return None;
            }
        }
        let row = self.judge(base, head, limit);
        if row.verdict == Some(Verdict::Failed) {
            let error = anyhow!(row.note.unwrap_or_default());
            self.skipped.push(Skipped::new(head, Some(self.benchmark), &error));
            return None;
        }
        eprintln!("perf-gate: {head} takes {:.3} times as long as {base}", row.estimate());
        Some(row)
    }

    fn try_out(&mut self, revision: &Revision) -> Result<()> {
        let contents = self.gate.lab.build(revision)?;
        ensure!(contents.benchmarks.contains(self.benchmark), "it does not have this benchmark");
        Ok(())
    }

    /// The thresholds file of a revision that has been built.
    fn config_at(&mut self, revision: &Revision) -> Config {
        self.gate.lab.build(revision).map(|contents| contents.config).unwrap_or_default()
    }

    fn judge(&mut self, base: &Revision, head: &Revision, limit: f64) -> Row {
        let [before, after] = [base, head].map(|revision| self.config_at(revision));
        // The search explains the first comparison, so it allows only the slowdowns that were allowed there.
        let mut accepted = self.gate.plan.config.accepted_since(&before, self.benchmark);
        accepted.retain(|entry| after.accepted.contains(entry));

        let mut rows = [Row::new(self.benchmark, limit).accepting(&accepted)];
        self.gate.judge(&mut rows, |_| [base, head]);
        let [row] = rows;
        row
    }
}
