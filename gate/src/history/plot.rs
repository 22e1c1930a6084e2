//! Draws each benchmark's throughput by commit, as SVG: a panel for each, and below them a key to the commits.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::{Point, Series, Survey};
use crate::interval::{Interval, sorted, typical};
use crate::report::{Change, Finding, Report, printable};

const WIDTH: u32 = 1100;
const PANEL_HEIGHT: u32 = 290;
const LINE_HEIGHT: u32 = 20;
const MARGIN: i32 = 20;
const FONT: (&str, u32) = ("sans-serif", 15);
const TITLE_FONT: (&str, u32) = ("sans-serif", 19);
/// The characters that fit in a panel's title, and in a line of the key.
const TITLE_LENGTH: usize = 56;
const SUBJECT_LENGTH: usize = 120;
/// The least that a panel shows above and below its middle, so that noise does not look like a cliff.
const LEAST_REACH: f64 = 0.05;

/// Colour-blind readers can tell these apart.
const PLAIN: RGBColor = RGBColor(0, 114, 178);
const REGRESSION: RGBColor = RGBColor(190, 30, 20);
const DRIFT: RGBColor = RGBColor(245, 190, 80);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// The picture of a report's `survey`.
pub fn svg(survey: &Survey, report: &Report) -> Result<String> {
    let columns = survey.series.len().clamp(1, 2);
    let rows = survey.series.len().div_ceil(columns).max(1);
    let key = key(survey, report);
    let legend_height = 2 * LINE_HEIGHT;
    let panels_height = rows as u32 * PANEL_HEIGHT;
    let key_height = (key.len() as u32 + 2) * LINE_HEIGHT;

    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (WIDTH, legend_height + panels_height + key_height));
    let page = page.into_drawing_area();
    page.fill(&WHITE)?;
    let (legend_area, rest) = page.split_vertically(legend_height);
    let (panels_area, key_area) = rest.split_vertically(panels_height);

    draw_legend(&legend_area)?;
    for (area, series) in panels_area.split_evenly((rows, columns)).iter().zip(&survey.series) {
        let is_shown = |finding: &&Finding| finding.row.name == series.name && finding.is_regression();
        let findings: Vec<&Finding> = report.findings.iter().filter(is_shown).collect();
        draw_panel(area, survey, series, &findings)?;
    }
    for (row, (place, text)) in (1..).zip(key) {
        let y = row * LINE_HEIGHT as i32;
        key_area.draw(&Text::new(place.to_string(), (MARGIN, y), FONT))?;
        key_area.draw(&Text::new(text, (3 * MARGIN, y), FONT))?;
    }
    page.present()?;
    drop((page, legend_area, rest, panels_area, key_area));
    Ok(svg)
}

fn draw_legend(area: &Area<'_>) -> Result<()> {
    let entries = [
        (PLAIN, "Throughput; a bar spans the fastest third of runs"),
        (REGRESSION, "A regression in one step"),
        (DRIFT, "A drift: smaller steps that add up to one"),
    ];
    let y = LINE_HEIGHT as i32;
    for (x, (color, text)) in (MARGIN..).step_by(WIDTH as usize / entries.len()).zip(entries) {
        area.draw(&Rectangle::new([(x, y + 2), (x + MARGIN, y + 8)], color.filled()))?;
        area.draw(&Text::new(text, (x + MARGIN + 6, y), FONT))?;
    }
    Ok(())
}

fn draw_panel(area: &Area<'_>, survey: &Survey, series: &Series, findings: &[&Finding]) -> Result<()> {
    let (unit, throughputs) = throughputs(series);
    let places = series.points.iter().map(|point| point.commit as f64);
    let points: Vec<(f64, Interval)> = places.zip(throughputs.iter().copied()).collect();
    let heights = vertical_range(&throughputs);
    let last_place = (survey.commits.len() - 1) as f64;
    let padding = last_place / 25.0;

    let mut chart = ChartBuilder::on(area)
        .caption(shortened(&series.name, TITLE_LENGTH), TITLE_FONT)
        .margin(MARGIN / 2)
        .x_label_area_size(40)
        .y_label_area_size(75)
        .build_cartesian_2d(-padding..last_place + padding, heights.clone())?;
    chart
        .configure_mesh()
        .label_style(FONT)
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        // With no more labels than commits, each falls on a commit.
        .x_labels(survey.commits.len().min(12))
        .x_label_formatter(&|place| format!("{:.0}", place.abs()))
        .y_labels(7)
        .x_desc("commit")
        .y_desc(unit)
        .draw()?;

    let spans = |change: Change| {
        let of_that_kind = findings.iter().filter(move |finding| finding.change == change);
        let place = |end| survey.commits.iter().position(|commit| commit == end).map(|place| place as f64);
        of_that_kind.filter_map(move |finding| Some(place(&finding.from)?..=place(&finding.to)?))
    };
    let path = |points: &[(f64, Interval)]| -> Vec<(f64, f64)> {
        points.iter().map(|(place, throughput)| (*place, throughput.estimate)).collect()
    };
    for span in spans(Change::Drift) {
        let corners = [(*span.start(), heights.start), (*span.end(), heights.end)];
        chart.draw_series([Rectangle::new(corners, DRIFT.mix(0.4).filled())])?;
    }
    chart.draw_series([PathElement::new(path(&points), PLAIN.stroke_width(2))])?;
    for span in spans(Change::Step) {
        let ends: Vec<_> = points.iter().filter(|(place, _)| span.contains(place)).copied().collect();
        chart.draw_series([PathElement::new(path(&ends), REGRESSION.stroke_width(5))])?;
    }
    for &(place, Interval { low, estimate, high }) in &points {
        chart.draw_series([PathElement::new([(place, low), (place, high)], PLAIN)])?;
        chart.draw_series([Circle::new((place, estimate), 3, PLAIN.filled())])?;
    }
    Ok(())
}

/// A unit that suits the series, and each point's throughput in it.
fn throughputs(series: &Series) -> (String, Vec<Interval>) {
    let unit = series.points[0].amount.unit;
    // If a commit changed what the benchmark counts, only its iterations can be compared.
    let has_one_unit = series.points.iter().all(|point| point.amount.unit == unit);
    let amount = |index: usize| if has_one_unit { series.points[index].amount } else { Default::default() };
    let levels: Vec<Interval> = series.points.iter().map(fastest_third).collect();
    let per_second = |index: usize, nanoseconds: f64| amount(index).count * 1e9 / nanoseconds;

    let first = per_second(0, levels[0].estimate);
    let scales = [(1e9, "billion "), (1e6, "million "), (1e3, "thousand ")];
    let (scale, prefix) = scales.into_iter().find(|&(scale, _)| first >= scale).unwrap_or((1.0, ""));
    let throughput = |(index, time): (usize, &Interval)| Interval {
        low: per_second(index, time.high) / scale,
        estimate: per_second(index, time.estimate) / scale,
        high: per_second(index, time.low) / scale,
    };
    (format!("{prefix}{} a second", amount(0).unit), levels.iter().enumerate().map(throughput).collect())
}

/// A point's typical time, and the span of its least disturbed runs.
fn fastest_third(point: &Point) -> Interval {
    let times = sorted(&point.nanoseconds);
    Interval { low: times[0], estimate: typical(&times), high: times[times.len().div_ceil(3) - 1] }
}

fn vertical_range(throughputs: &[Interval]) -> Range<f64> {
    let lowest = throughputs.iter().map(|throughput| throughput.low).fold(f64::INFINITY, f64::min);
    let highest = throughputs.iter().map(|throughput| throughput.high).fold(0.0, f64::max);
    let middle = f64::midpoint(lowest, highest);
    let reach = (0.6 * (highest - lowest)).max(LEAST_REACH * middle);
    (middle - reach).max(0.0)..middle + reach
}

/// The place and description of each commit that was timed, or that could not be.
fn key(survey: &Survey, report: &Report) -> Vec<(usize, String)> {
    let points = survey.series.iter().flat_map(|series| &series.points);
    let timed: BTreeSet<usize> = points.map(|point| point.commit).collect();
    let mut key = Vec::new();
    for (place, commit) in survey.commits.iter().enumerate() {
        let line = format!("{commit} {}", shortened(&commit.subject, SUBJECT_LENGTH));
        if timed.contains(&place) {
            key.push((place, line));
        } else if report.skipped.iter().any(|skipped| skipped.revision == *commit) {
            key.push((place, format!("{line} (could not be timed)")));
        }
    }
    key
}

/// The backend escapes markup, but would pass on the control characters that XML forbids.
fn shortened(text: &str, most: usize) -> String {
    let letters: Vec<char> = printable(text).chars().collect();
    if letters.len() <= most {
        return letters.into_iter().collect();
    }
    // From the middle, since benchmarks' names often differ only at the end.
    let start = &letters[..most / 2];
    let end = &letters[letters.len() - most / 2..];
    start.iter().chain(&['…']).chain(end).collect()
}
