//! Puts a report into words.

use super::document::{Block, escaped, printable};
use super::{Change, Finding, Outcome, Report, Row, Share, Skipped, Task};
use crate::history::{Series, Survey};
use crate::interval::{Interval, typical};
use crate::lab::Revision;
use crate::verdict::Verdict;

const COLUMNS: [&str; 8] =
    ["Verdict", "Benchmark", "Base", "Head", "Ratio", "95% interval", "Limit", "Pairs"];
const HISTORY_COLUMNS: [&str; 6] = ["Benchmark", "Commits timed", "First", "Last", "Ratio", "95% interval"];

/// A step of more commits than this is not spelled out.
const MOST_LISTED: usize = 10;

impl Report {
    /// For a terminal or a log, where the last line is the one that is seen.
    pub fn text(&self) -> String {
        let mut lines: Vec<String> = self.blocks().iter().flat_map(Block::text).collect();
        lines.push(printable(&self.headline()));
        lines.join("\n") + "\n"
    }

    /// For a CI job's summary.
    pub fn markdown(&self) -> String {
        let mut blocks = self.blocks();
        blocks.extend(self.error.clone().map(|error| Block::Verbatim("Error", error)));
        let mut paragraphs = vec![format!("## {}", escaped(&self.headline()))];
        paragraphs.extend(blocks.iter().map(|block| block.markdown().join("\n")));
        paragraphs.join("\n\n") + "\n"
    }

    fn headline(&self) -> String {
        let is_new = |row: &Row| row.verdict == Some(Verdict::New);
        let are_all_new = !self.benchmarks.is_empty() && self.benchmarks.iter().all(is_new);
        let outcome = match self.outcome {
            Outcome::Pass if self.task == Task::Bisect => "pass, so there is nothing to bisect",
            Outcome::Pass => "pass",
            Outcome::Regression => "regression",
            Outcome::CouldNotMeasure if are_all_new => "could not measure, as every benchmark chosen is new",
            Outcome::CouldNotMeasure => "could not measure",
            Outcome::TooNoisy => "too noisy to tell",
        };
        let relation = if self.task == Task::History { "over" } else { "against" };
        format!("Perf gate {relation} {}: {outcome}", self.base)
    }

    fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        if !self.benchmarks.is_empty() {
            blocks.push(Block::table(&COLUMNS, self.benchmarks.iter().map(cells)));
        }
        if let Some(survey) = &self.history {
            let rows = survey.series.iter().map(|series| history_cells(series, survey));
            blocks.push(Block::table(&HISTORY_COLUMNS, rows));
        }
        blocks.extend(self.skipped.iter().map(skipped));
        for row in &self.benchmarks {
            let sentence = |detail| Block::sentence(format!("{} {}: {detail}", label(row), row.name));
            blocks.extend(detail(row).map(sentence));
        }
        blocks.extend(self.findings.iter().map(|found| finding(found, self.task)));
        blocks.extend(self.reproduce.clone().map(|command| Block::Verbatim("Reproduce", command)));
        blocks
    }
}

fn label(row: &Row) -> &'static str {
    match row.verdict {
        Some(Verdict::Pass) => "pass",
        Some(Verdict::Accepted) => "accepted",
        Some(Verdict::Regression) => "REGRESSION",
        Some(Verdict::TooNoisy) => "too noisy",
        Some(Verdict::New) => "new",
        Some(Verdict::Vanished) => "VANISHED",
        Some(Verdict::Failed) | None => "FAILED",
    }
}

fn cells(row: &Row) -> Vec<String> {
    let mut cells = vec![label(row).to_owned(), row.name.clone()];
    if let Some(ratio) = row.ratio {
        cells.extend(comparison(&row.nanoseconds.base, &row.nanoseconds.head, ratio));
        cells.push(format!("{:.3}", row.limit()));
        cells.push(row.nanoseconds.pairs().to_string());
    }
    cells.resize(COLUMNS.len(), String::new());
    cells
}

fn history_cells(series: &Series, survey: &Survey) -> Vec<String> {
    let points = &series.points;
    let last = points.len() - 1;
    let mut cells = vec![series.name.clone(), format!("{} of {}", points.len(), survey.commits.len())];
    if last > 0 {
        cells.extend(comparison(&points[0].nanoseconds, &points[last].nanoseconds, series.ratio(0, last)));
    }
    cells.resize(HISTORY_COLUMNS.len(), String::new());
    cells
}

fn comparison(before: &[f64], after: &[f64], ratio: Interval) -> [String; 4] {
    [duration(typical(before)), duration(typical(after)), format!("{:.3}", ratio.estimate), ends(ratio)]
}

/// What there is to say of a row that needs attention.
fn detail(row: &Row) -> Option<String> {
    match row.verdict? {
        Verdict::Pass | Verdict::New => None,
        Verdict::Regression | Verdict::TooNoisy => measured(row, "the base's time"),
        Verdict::Vanished => {
            Some("only the base has it; if that is meant, add it to skip in the thresholds file".to_owned())
        }
        Verdict::Accepted | Verdict::Failed => row.note.clone(),
    }
}

fn measured(row: &Row, reference: &str) -> Option<String> {
    let ratio = row.ratio?;
    let limit = row.limit();
    Some(format!("{:.3} times {reference} (95% interval {}, limit {limit:.3})", ratio.estimate, ends(ratio)))
}

fn finding(finding: &Finding, task: Task) -> Block {
    let Finding { from, to, commits, row, .. } = finding;
    let label = match (finding.change, row.verdict) {
        (Change::Drift, Some(Verdict::Regression)) => "DRIFT",
        (Change::Step, Some(Verdict::Regression)) if task == Task::Bisect => "CAUSE",
        (_, Some(Verdict::Pass)) => "no single cause for",
        _ => label(row),
    };
    let place = match finding.change {
        Change::Step if commits.len() == 1 => to.describe(),
        _ => format!("after {} commits, {to}", commits.len()),
    };
    let mut sentence = format!("{label} {}: {place}", row.name);
    if let Some(measured) = measured(row, &format!("as long as {from}")) {
        sentence += &format!(" takes {measured}");
    }
    if let Some(explained) = row.explained {
        sentence += &format!(", or {:.3} times without the steps above ({explained:.3})", row.unexplained());
    }
    if let Some(note) = &row.note {
        sentence += &format!("; {note}");
    }
    if row.verdict == Some(Verdict::Pass) {
        sentence += "; the search found no larger step, so try --history";
    }

    let items = match finding.change {
        Change::Drift => finding.shares.iter().map(share).collect(),
        Change::Step if commits.len() == 1 => Vec::new(),
        Change::Step if commits.len() <= MOST_LISTED => commits.iter().map(Revision::describe).collect(),
        Change::Step => vec![format!("--history {from}..{to} looks closer")],
    };
    Block::Statement(sentence, items)
}

fn share(share: &Share) -> String {
    let span = if share.commits > 1 { format!("{} commits up to ", share.commits) } else { String::new() };
    format!("{:.3} times: {span}{}", share.ratio.estimate, share.to.describe())
}

fn skipped(skipped: &Skipped) -> Block {
    let what = skipped.benchmark.as_ref().map(|name| format!("{name} at ")).unwrap_or_default();
    Block::sentence(format!("skipped {what}{}: {}", skipped.revision.describe(), skipped.reason))
}

fn ends(interval: Interval) -> String {
    format!("{:.3} to {:.3}", interval.low, interval.high)
}

fn duration(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (scale, unit) = units.into_iter().find(|&(scale, _)| nanoseconds >= scale).unwrap_or((1.0, "ns"));
    format!("{:.2} {unit}", nanoseconds / scale)
}
