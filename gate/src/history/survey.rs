//! Times every benchmark at every commit, in rounds.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::interval::{Interval, MIN_RATIOS, typical};
use crate::lab::{Amount, Contents, Lab, Revision};
use crate::report::Skipped;

/// Twice the fewest that give an interval, so that one disturbed round does not widen it.
const ROUNDS: usize = 2 * MIN_RATIOS;

/// The times of a line of commits.
#[derive(Debug, Serialize)]
pub struct Survey {
    /// The whole line, oldest first, with the commits that were not timed.
    pub commits: Vec<Revision>,
    pub series: Vec<Series>,
}

/// One benchmark, at the commits where it ran.
#[derive(Debug, Serialize)]
pub struct Series {
    pub name: String,
    pub points: Vec<Point>,
}

#[derive(Debug, Serialize)]
pub struct Point {
    /// An index into [`Survey::commits`].
    pub commit: usize,
    pub amount: Amount,
    /// For an iteration, in each round.
    pub nanoseconds: Vec<f64>,
}

impl Survey {
    /// `built` has the commits to time, by their places in `line`. A benchmark that fails at one is `skipped` there.
    pub(super) fn take(
        lab: &mut dyn Lab,
        line: &[Revision],
        built: &BTreeMap<usize, Contents>,
        names: &[String],
        skipped: &mut Vec<Skipped>,
    ) -> Self {
        let mut series: Vec<Series> = names.iter().map(|name| Series::untimed(name, built)).collect();
        for round in 1..=ROUNDS {
            eprintln!("perf-gate: timing {} commits, round {round} of {ROUNDS}", built.len());
            for series in &mut series {
                series.add_round(lab, line, skipped);
                // Going back and forth cancels a steady drift of the machine. An even number of rounds ends
                // with the points in their first order.
                series.points.reverse();
            }
        }
        series.retain(|series| !series.points.is_empty());
        Self { commits: line.to_vec(), series }
    }
}

impl Series {
    fn untimed(name: &str, built: &BTreeMap<usize, Contents>) -> Self {
        let having_it = built.iter().filter(|(_, contents)| contents.benchmarks.contains(name));
        let point = |(&commit, _)| Point { commit, amount: Amount::default(), nanoseconds: Vec::new() };
        Self { name: name.to_owned(), points: having_it.map(point).collect() }
    }

    fn add_round(&mut self, lab: &mut dyn Lab, line: &[Revision], skipped: &mut Vec<Skipped>) {
        self.points.retain_mut(|point| match lab.time(&line[point.commit], &self.name) {
            Ok(timing) => {
                point.amount = timing.amount;
                point.nanoseconds.push(timing.nanoseconds);
                true
            }
            Err(error) => {
                skipped.push(Skipped::new(&line[point.commit], Some(&self.name), &error));
                false
            }
        });
    }

    /// The time at the point `to` over that at the point `from`.
    pub fn ratio(&self, from: usize, to: usize) -> Interval {
        let ratio = Interval::between(&self.points[from].nanoseconds, &self.points[to].nanoseconds);
        ratio.expect("there are enough rounds for an interval")
    }

    /// For each step, the log of its ratio of typical times.
    pub(super) fn rises(&self) -> Vec<f64> {
        let times: Vec<f64> = self.points.iter().map(|point| typical(&point.nanoseconds)).collect();
        times.windows(2).map(|step| (step[1] / step[0]).ln()).collect()
    }
}
