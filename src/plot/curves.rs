//! The charts of training runs.

use super::{Axis, Chart, Figure, Series};
use crate::CurvePoint;

const CURVE_TITLE: &str = "Learning curve";

/// Reads one figure of a point of the curve, if the run has it.
type Reading = fn(&CurvePoint) -> Option<f64>;

fn against_time(name: &str, curve: &[CurvePoint], read: Reading) -> Series {
    Series::line(name, curve.iter().filter_map(|point| Some((point.seconds, read(point)?))))
}

/// Validation perplexity against time, for each named run.
pub fn learning_curves(runs: &[(&str, &[CurvePoint])]) -> Figure {
    let series =
        runs.iter().map(|(name, curve)| against_time(name, curve, |point| point.validation_perplexity));
    // Runs may differ tenfold in length.
    let x = if runs.len() > 1 { Axis::logarithmic("seconds") } else { Axis::linear("seconds") };
    let y = Axis::logarithmic("validation perplexity");
    Figure { heading: None, charts: vec![Chart::new(CURVE_TITLE, x, y, series.collect())] }
}

/// All that one run's curve holds, against time: a chart for each kind of figure that it has.
pub fn training_run(curve: &[CurvePoint]) -> Figure {
    let mut charts = Vec::new();
    let mut add = |title: &str, y: Axis, lines: &[(&str, Reading)]| {
        let mut series: Vec<Series> =
            lines.iter().map(|&(name, read)| against_time(name, curve, read)).collect();
        series.retain(|line| !line.points.is_empty());
        if !series.is_empty() {
            // The first chart's title tells this figure from others.
            let title = if charts.is_empty() { CURVE_TITLE } else { title };
            charts.push(Chart::new(title, Axis::linear("seconds"), y, series));
        }
    };
    add(
        CURVE_TITLE,
        Axis::logarithmic("perplexity"),
        &[
            ("validation + spelling", |point| point.validation_perplexity),
            ("training, exp(loss)", |point| point.diagnostics.training_loss.map(f64::exp)),
        ],
    );
    add(
        "Reconstruction",
        Axis::linear("reconstruction error"),
        &[("training", |point| point.diagnostics.reconstruction_error)],
    );
    add(
        "Free-energy gap",
        Axis::linear("nats a token"),
        &[("samples minus data", |point| point.diagnostics.free_energy_gap)],
    );
    add("Learning rate", Axis::linear("rate"), &[("learning rate", |point| Some(point.learning_rate))]);
    // A few stuck units are no cause for alarm, and must not fill the chart.
    let share = Axis { least_top: 0.05, ..Axis::linear("share of the units") };
    add("Dead hidden units", share.clone(), &[("dead", |point| point.diagnostics.dead_units)]);
    add("Saturated hidden units", share, &[("saturated", |point| point.diagnostics.saturated_units)]);
    Figure { heading: None, charts }
}

/// Whether `svg` is the start of a figure from [`training_run`] or [`learning_curves`].
pub fn is_learning_curve(svg: &str) -> bool {
    svg.contains("<svg ") && svg.contains(&format!(">\n{CURVE_TITLE}\n</text>"))
}
