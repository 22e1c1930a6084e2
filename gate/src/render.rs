//! A report as plain text and as Markdown. Names and messages come from the code under test, so they
//! are escaped for each.

use crate::report::{Outcome, Report, Row};
use crate::verdict::Verdict;

const COLUMNS: [&str; 8] =
    ["Verdict", "Benchmark", "Base", "Head", "Ratio", "95% interval", "Limit", "Pairs"];

/// For a terminal or a log.
pub fn text(report: &Report) -> String {
    let mut lines = Vec::new();
    if !report.benchmarks.is_empty() {
        let table: Vec<_> =
            [COLUMNS.map(String::from)].into_iter().chain(report.benchmarks.iter().map(cells)).collect();
        let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for row in &table {
            let padded: Vec<_> =
                row.iter().enumerate().map(|(at, cell)| format!("{cell:0$}", width(at))).collect();
            lines.push(padded.join("  ").trim_end().to_owned());
        }
        lines.push(String::new());
    }
    lines.extend(report.benchmarks.iter().filter_map(finding));
    lines.extend(report.reproduce.iter().map(|command| format!("Reproduce: {}", printable(command))));
    lines.push(headline(report));
    lines.join("\n") + "\n"
}

/// For a CI job's summary.
pub fn markdown(report: &Report) -> String {
    let mut blocks = vec![format!("## {}", escape(&headline(report)))];
    if !report.benchmarks.is_empty() {
        let line = |cells: [String; 8]| format!("| {} |", cells.map(|cell| escape(&cell)).join(" | "));
        let mut table = vec![line(COLUMNS.map(String::from)), line(COLUMNS.map(|_| "---".to_owned()))];
        table.extend(report.benchmarks.iter().map(|row| line(cells(row))));
        blocks.push(table.join("\n"));
    }
    blocks.extend(report.benchmarks.iter().filter_map(finding).map(|finding| escape(&finding)));
    blocks.extend(report.error.iter().map(|error| code_block(error)));
    blocks.extend(report.reproduce.iter().map(|command| format!("Reproduce:\n\n{}", code_block(command))));
    blocks.join("\n\n") + "\n"
}

fn headline(report: &Report) -> String {
    let only_new =
        report.error.is_none() && report.benchmarks.iter().all(|row| row.verdict == Some(Verdict::New));
    let outcome = match report.outcome {
        Outcome::Pass => "pass",
        Outcome::Regression => "regression",
        Outcome::CouldNotMeasure if only_new => "could not measure, as every benchmark chosen is new",
        Outcome::CouldNotMeasure => "could not measure",
        Outcome::TooNoisy => "too noisy to tell",
    };
    format!("Perf gate against {}: {outcome}", printable(&report.base))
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

fn cells(row: &Row) -> [String; 8] {
    let (verdict, name) = (label(row).to_owned(), printable(&row.name));
    let Some(ratio) = row.ratio else {
        let mut cells: [String; 8] = Default::default();
        (cells[0], cells[1]) = (verdict, name);
        return cells;
    };
    [
        verdict,
        name,
        median_time(&row.nanoseconds.base),
        median_time(&row.nanoseconds.head),
        format!("{:.3}", ratio.estimate),
        format!("{:.3} to {:.3}", ratio.low, ratio.high),
        format!("{:.3}", row.limit()),
        row.nanoseconds.ratios().len().to_string(),
    ]
}

/// A sentence on a row that needs attention.
fn finding(row: &Row) -> Option<String> {
    let [verdict, name, _, _, ratio, interval, limit, _] = cells(row);
    let detail = match row.verdict? {
        Verdict::Pass | Verdict::New => return None,
        Verdict::Regression | Verdict::TooNoisy => {
            format!("{ratio} times the base's time (95% interval {interval}, limit {limit})")
        }
        Verdict::Vanished => {
            "only the base has it; if that is meant, add it to skip in the thresholds file".into()
        }
        Verdict::Accepted | Verdict::Failed => printable(row.note.as_ref()?),
    };
    Some(format!("{verdict} {name}: {detail}"))
}

fn median_time(nanoseconds: &[f64]) -> String {
    let mut sorted = nanoseconds.to_vec();
    sorted.sort_by(f64::total_cmp);
    let median = sorted.get(sorted.len() / 2).copied().unwrap_or_default();
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (scale, unit) = units.into_iter().find(|&(scale, _)| median >= scale).unwrap_or((1.0, "ns"));
    format!("{:.2} {unit}", median / scale)
}

/// One line, with nothing that a terminal would act on.
fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

fn escape(text: &str) -> String {
    text.chars().flat_map(|c| r"\`*_[]<>|~&#$!@".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// Indented, because no content can close that as it could a fence.
fn code_block(text: &str) -> String {
    text.lines().map(|line| format!("    {}", printable(line))).collect::<Vec<_>>().join("\n")
}
