//! Compares revisions two at a time. That is the plain gate, and the last word of the other commands.

use std::time::Duration;

use anyhow::Result;

use crate::lab::{Lab, Revision};
use crate::plan::Plan;
use crate::report::Row;
use crate::schedule::{self, Side};

/// What every command works with.
pub struct Gate<'a> {
    pub lab: &'a mut dyn Lab,
    pub plan: Plan,
    /// The most time that one comparison spends on undecided benchmarks.
    pub patience: Duration,
}

impl Gate<'_> {
    /// Builds both revisions, and judges each benchmark of the plan.
    pub fn compare(&mut self, base: &Revision, head: &Revision) -> Result<Vec<Row>> {
        let base_contents = self.lab.build(base)?;
        let head_contents = self.lab.build(head)?;
        let mut rows = self.plan.rows(&base_contents, &head_contents)?;
        eprintln!(
            "perf-gate: benchmarks to time: {}",
            rows.iter().filter(|row| row.verdict.is_none()).count()
        );
        self.judge(&mut rows, |_| [base, head]);
        Ok(rows)
    }

    /// Times and judges rows. `sides` gives the base and the head of the row of an index; both must be built.
    pub fn judge<'r>(&mut self, rows: &mut [Row], sides: impl Fn(usize) -> [&'r Revision; 2]) {
        let names: Vec<String> = rows.iter().map(|row| row.name.clone()).collect();
        schedule::measure(rows, self.patience, |index, side| {
            let [base, head] = sides(index);
            let revision = if side == Side::Base { base } else { head };
            Ok(self.lab.time(revision, &names[index])?.nanoseconds)
        });
    }
}
