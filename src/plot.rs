//! Line charts, as SVG.

use std::{ops::Range, path::Path};

use plotters::{
    coord::{
        ranged1d::{DefaultFormatting, KeyPointHint},
        types::RangedCoordf64,
    },
    prelude::*,
};

use crate::{CurvePoint, Error, Result, write_atomically};

const PANEL: (u32, u32) = (720, 400);
const LEGEND_WIDTH: u32 = 180;
const CURVE_TITLE: &str = "Learning curve";
const FONT: (&str, u32) = ("sans-serif", 15);
/// The first seven are for colour-blind readers to tell apart.
const COLORS: [RGBColor; 10] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(120, 60, 160),
    RGBColor(110, 110, 110),
    RGBColor(185, 185, 185),
];

/// Charts, two to a row.
#[derive(Clone, Debug)]
pub struct Figure(pub(crate) Vec<Chart>);

#[derive(Clone, Debug)]
pub(crate) struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
}

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub label: String,
    /// A linear axis takes in zero.
    pub logarithmic: bool,
    /// A linear axis reaches at least this high.
    pub least_top: f64,
    /// If any, the names of the places 0, 1, 2 and so on.
    pub categories: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Series {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

/// Reads one figure of a point of the curve, if the run has it.
type Reading = fn(&CurvePoint) -> Option<f64>;

impl Series {
    fn against_time(name: &str, curve: &[CurvePoint], read: Reading) -> Self {
        let points = curve.iter().filter_map(|point| Some((point.seconds, read(point)?)));
        Self { name: name.into(), points: points.collect() }
    }
}

/// Validation perplexity against time, for each named run.
pub fn learning_curves(runs: &[(&str, &[CurvePoint])]) -> Figure {
    let series = runs
        .iter()
        .map(|(name, curve)| Series::against_time(name, curve, |point| point.validation_perplexity));
    Figure(vec![Chart {
        title: CURVE_TITLE.into(),
        x: Axis::new("seconds", runs.len() > 1),
        y: Axis::new("validation perplexity", true),
        series: series.collect(),
    }])
}

/// All that one run's curve holds, against time: a chart for each kind of figure that it has.
pub fn training_run(curve: &[CurvePoint]) -> Figure {
    let mut charts = Vec::new();
    let mut add = |title: &str, y: Axis, lines: &[(&str, Reading)]| {
        let mut series: Vec<Series> =
            lines.iter().map(|&(name, read)| Series::against_time(name, curve, read)).collect();
        series.retain(|line| !line.points.is_empty());
        if !series.is_empty() {
            // The first chart's title tells this figure from others.
            let title = if charts.is_empty() { CURVE_TITLE } else { title };
            charts.push(Chart { title: title.into(), x: Axis::new("seconds", false), y, series });
        }
    };
    add(
        CURVE_TITLE,
        Axis::new("perplexity", true),
        &[
            ("validation + spelling", |point| point.validation_perplexity),
            ("training, exp(loss)", |point| point.diagnostics.training_loss.map(f64::exp)),
        ],
    );
    add(
        "Reconstruction",
        Axis::new("reconstruction error", false),
        &[("training", |point| point.diagnostics.reconstruction_error)],
    );
    add(
        "Free-energy gap",
        Axis::new("nats a token", false),
        &[("samples minus data", |point| point.diagnostics.free_energy_gap)],
    );
    add("Learning rate", Axis::new("rate", false), &[("learning rate", |point| Some(point.learning_rate))]);
    // A few stuck units are no cause for alarm, and must not fill the chart.
    let share = Axis { least_top: 0.05, ..Axis::new("share of the units", false) };
    add("Dead hidden units", share.clone(), &[("dead", |point| point.diagnostics.dead_units)]);
    add("Saturated hidden units", share, &[("saturated", |point| point.diagnostics.saturated_units)]);
    Figure(charts)
}

/// Whether `svg` is the start of a figure from [`training_run`] or [`learning_curves`].
pub fn is_learning_curve(svg: &str) -> bool {
    svg.contains("<svg ") && svg.contains(&format!(">\n{CURVE_TITLE}\n</text>"))
}

impl Axis {
    pub(crate) fn new(label: &str, logarithmic: bool) -> Self {
        Self { label: label.into(), logarithmic, least_top: 0.0, categories: Vec::new() }
    }

    fn place(&self, value: f64) -> f64 {
        if self.logarithmic { value.log10() } else { value }
    }

    /// A range around `places`, with ticks at round values.
    fn scale(&self, places: impl Iterator<Item = f64> + Clone) -> Scale {
        let low = places.clone().reduce(f64::min).unwrap_or(0.0);
        let high = places.reduce(f64::max).unwrap_or(1.0);
        let low = if self.logarithmic { low - 0.05 * (high - low) - 0.002 } else { (1.05 * low).min(0.0) };
        let high = if self.logarithmic { high } else { high.max(self.least_top) };
        let range = low..high + 0.05 * (high - low) + 0.002;
        let values =
            if self.logarithmic { 10f64.powf(range.start)..10f64.powf(range.end) } else { range.clone() };
        let ticks = if !self.categories.is_empty() {
            (0..self.categories.len()).map(|index| index as f64).collect()
        } else if self.logarithmic && values.end > 10.0 * values.start {
            let steps: &[f64] = if values.end > 1000.0 * values.start { &[1.0] } else { &[1.0, 2.0, 5.0] };
            let decades = range.start.floor() as i32..=range.end as i32;
            decades.flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power))).collect()
        } else {
            RangedCoordf64::from(values).key_points(8)
        };
        let ticks =
            ticks.into_iter().map(|value| self.place(value)).filter(|place| range.contains(place)).collect();
        Scale { range: range.into(), ticks }
    }

    fn label(&self, place: f64) -> String {
        let value = if self.logarithmic { 10f64.powf(place) } else { place };
        // The round trip through a logarithm leaves noise below `f32`'s precision.
        self.categories.get(place as usize).cloned().unwrap_or_else(|| (value as f32).to_string())
    }
}

/// A linear coordinate with given ticks.
struct Scale {
    range: RangedCoordf64,
    ticks: Vec<f64>,
}

impl Ranged for Scale {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        self.range.map(value, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.clone()
    }

    fn range(&self) -> Range<f64> {
        self.range.range()
    }
}

impl Figure {
    /// Writes the figure atomically.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.save_after("", path)
    }

    /// Writes the figure atomically, after `prologue`, which is XML such as a comment.
    pub fn save_after(&self, prologue: &str, path: &Path) -> Result<()> {
        let mut svg = String::new();
        self.draw(&mut svg)
            .map_err(|cause| Error::content(path.display(), format!("cannot be drawn: {cause}")))?;
        write_atomically(path, |out| write!(out, "{prologue}{svg}"))
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn std::error::Error>> {
        let (rows, cols) = (self.0.len().div_ceil(2).max(1), self.0.len().clamp(1, 2));
        let root =
            SVGBackend::with_string(svg, (PANEL.0 * cols as u32, PANEL.1 * rows as u32)).into_drawing_area();
        root.fill(&WHITE)?;
        for (chart, area) in self.0.iter().zip(root.split_evenly((rows, cols))) {
            chart.draw(&area)?;
        }
        Ok(root.present()?)
    }
}

impl Chart {
    fn draw(
        &self,
        area: &DrawingArea<SVGBackend<'_>, plotters::coord::Shift>,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let placed = |series: &Series| -> Vec<(f64, f64)> {
            let points = series.points.iter().map(|&(x, y)| (self.x.place(x), self.y.place(y)));
            points.filter(|(x, y)| x.is_finite() && y.is_finite()).collect()
        };
        let all: Vec<(f64, f64)> = self.series.iter().flat_map(placed).collect();
        let (x, y) =
            (self.x.scale(all.iter().map(|point| point.0)), self.y.scale(all.iter().map(|point| point.1)));
        let (plot, legend) = area.split_horizontally(PANEL.0 - LEGEND_WIDTH);
        let mut builder = ChartBuilder::on(&plot);
        builder.caption(&self.title, (FONT.0, 20)).margin(14).x_label_area_size(44).y_label_area_size(70);
        let mut chart = builder.build_cartesian_2d(x, y)?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.1))
            .label_style(FONT)
            .x_desc(&self.x.label)
            .y_desc(&self.y.label)
            .x_label_formatter(&|&place| self.x.label(place))
            .y_label_formatter(&|&place| self.y.label(place))
            .draw()?;
        for ((series, color), line) in self.series.iter().zip(COLORS.into_iter().cycle()).zip(0..) {
            let dot = if series.points.len() == 1 { 5 } else { 2 };
            chart.draw_series(
                LineSeries::new(placed(series), color.filled().stroke_width(2)).point_size(dot),
            )?;
            legend.draw(&Circle::new((8, 56 + 22 * line), 5, color.filled()))?;
            legend.draw(&Text::new(series.name.as_str(), (20, 50 + 22 * line), FONT))?;
        }
        Ok(())
    }
}
