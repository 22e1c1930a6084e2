//! Times a line of commits against each other, and finds where they got slower.
//!
//! 1. A [`Survey`] times every commit a few times. It gives the picture, and suspects.
//! 2. Each suspect step between neighbours is judged on fresh times, as the plain gate would judge it.
//! 3. With the guilty steps set aside, so is each stretch that still rises by more than the threshold. That is
//!    a *drift*: a regression that the gate would have let in, one commit at a time.

mod drift;
pub mod plot;
mod survey;

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
pub use survey::{Point, Series, Survey};

use crate::compare::Gate;
use crate::lab::{Contents, Revision};
use crate::report::{Change, Finding, Report, Row, Share, Skipped};
use crate::verdict::Verdict;

/// A step is listed under a drift if it makes more than this much of a threshold.
const LEAST_SHARE: f64 = 0.1;

/// A stretch of one series that may have got slower. `from` and `to` are indices of its points.
struct Suspect<'a> {
    series: &'a Series,
    from: usize,
    to: usize,
    row: Row,
}

/// Times at most `most` commits of `line`, and reports their regressions and drifts.
pub fn run(gate: &mut Gate<'_>, line: &[Revision], most: usize, report: &mut Report) -> Result<()> {
    if line.len() < 2 {
        bail!("the range holds no commit; the older one comes first, as in HEAD~10..HEAD");
    }
    let mut built = BTreeMap::new();
    for place in spread(line.len(), most) {
        match gate.lab.build(&line[place]) {
            Ok(contents) => _ = built.insert(place, contents),
            Err(error) => report.skipped.push(Skipped::new(&line[place], None, &error)),
        }
    }
    if built.len() < 2 {
        bail!("fewer than two of the commits could be built");
    }
    let known = built.values().flat_map(|contents| contents.benchmarks.iter().cloned()).collect();
    let names = gate.plan.names(&known)?;
    let last = line.len() - 1;
    if let Some(contents) = built.get(&last) {
        for name in names.iter().filter(|name| !contents.benchmarks.contains(*name)) {
            let error = anyhow!("it has vanished; if that is meant, add it to skip in the thresholds file");
            report.skipped.push(Skipped::new(&line[last], Some(name), &error));
        }
    }
    let survey = Survey::take(gate.lab, line, &built, &names, &mut report.skipped);

    let suspect_steps = survey.series.iter().flat_map(|series| steps(gate, series, &built)).collect();
    let steps = convict(gate, &survey, suspect_steps);
    let suspect_drifts = survey.series.iter().flat_map(|series| drifts(gate, series, &steps)).collect();
    let drifts = convict(gate, &survey, suspect_drifts);

    report.findings.extend(steps.iter().map(|step| step.finding(Change::Step, &survey)));
    for drift in &drifts {
        let shares = shares(gate, &survey, drift, &steps);
        report.findings.push(Finding { shares, ..drift.finding(Change::Drift, &survey) });
    }
    report.history = Some(survey);
    Ok(())
}

/// At most `most` of `count` places, evenly apart, with the first and the last. Both numbers are at least 2.
fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let taken = count.min(most);
    (0..taken).map(move |index| index * (count - 1) / (taken - 1))
}

/// Every step of a series, each with the slowdown that its commits accepted.
fn steps<'a>(gate: &Gate<'_>, series: &'a Series, built: &BTreeMap<usize, Contents>) -> Vec<Suspect<'a>> {
    let config = |point: usize| &built[&series.points[point].commit].config;
    let step = |to: usize| {
        let accepted = config(to).accepted_since(config(to - 1), &series.name);
        Suspect { series, from: to - 1, to, row: gate.plan.row(&series.name).accepting(&accepted) }
    };
    (1..series.points.len()).map(step).collect()
}

/// The stretches of a series that rise the most, apart from the `reported` steps.
fn drifts<'a>(gate: &Gate<'_>, series: &'a Series, reported: &[Suspect<'_>]) -> Vec<Suspect<'a>> {
    let reported: Vec<_> = reported.iter().filter(|step| step.series.name == series.name).collect();
    let mut rises = series.rises();
    for step in &reported {
        rises[step.from] = 0.0;
    }

    let mut suspects = Vec::new();
    for stretch in drift::stretches(&rises, gate.plan.config.threshold(&series.name).ln()) {
        let within = reported.iter().filter(|step| stretch.contains(&step.from));
        let explained = within.map(|step| step.row.estimate()).reduce(|all, step| all * step);
        let row = Row { explained, ..gate.plan.row(&series.name) };
        suspects.push(Suspect { series, from: stretch.start, to: stretch.end, row });
    }
    suspects
}

/// Judges the suspects that the survey cannot clear, and returns those that do not simply pass.
fn convict<'a>(gate: &mut Gate<'_>, survey: &Survey, mut suspects: Vec<Suspect<'a>>) -> Vec<Suspect<'a>> {
    suspects.retain(|suspect| !suspect.is_cleared());
    if !suspects.is_empty() {
        eprintln!("perf-gate: suspects to time again: {}", suspects.len());
    }
    let mut rows: Vec<Row> = suspects.iter().map(|suspect| suspect.row.clone()).collect();
    gate.judge(&mut rows, |index| suspects[index].places().map(|place| &survey.commits[place]));
    for (suspect, row) in suspects.iter_mut().zip(rows) {
        suspect.row = row;
    }
    suspects.retain(|suspect| suspect.row.verdict != Some(Verdict::Pass));
    suspects
}

/// The steps that make up a drift, less those that are `reported` by themselves.
fn shares(gate: &mut Gate<'_>, survey: &Survey, drift: &Suspect<'_>, reported: &[Suspect<'_>]) -> Vec<Share> {
    let series = drift.series;
    let least = drift.row.threshold.powf(LEAST_SHARE);
    let rises = series.rises();
    let is_reported = |from| reported.iter().any(|step| step.series.name == series.name && step.from == from);
    let rising = (drift.from..drift.to).filter(|&from| rises[from] > least.ln() && !is_reported(from));
    let suspects =
        rising.map(|from| Suspect { series, from, to: from + 1, row: Row::new(&series.name, least) });

    let mut shares = Vec::new();
    for step in convict(gate, survey, suspects.collect()) {
        if let Some(ratio) = step.row.ratio.filter(|ratio| ratio.low > 1.0) {
            let [before, after] = step.places();
            shares.push(Share { to: survey.commits[after].clone(), commits: after - before, ratio });
        }
    }
    shares
}

impl Suspect<'_> {
    /// An accepted slowdown does not clear a step here: it must be measured, to be set aside from any drift.
    fn is_cleared(&self) -> bool {
        let limit = self.row.threshold * self.row.explained.unwrap_or(1.0);
        self.series.ratio(self.from, self.to).high <= limit
    }

    /// Where its ends are in the line of commits.
    fn places(&self) -> [usize; 2] {
        [self.from, self.to].map(|point| self.series.points[point].commit)
    }

    fn finding(&self, change: Change, survey: &Survey) -> Finding {
        let [from, to] = self.places();
        Finding::new(change, &survey.commits[from..=to], self.row.clone())
    }
}
