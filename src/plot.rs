//! Line charts, as SVG.

use std::{ops::Range, path::Path};

use plotters::prelude::*;

use crate::{CurvePoint, Error, Result, write_atomically};

const PANEL: (u32, u32) = (640, 420);
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLORS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(60, 60, 60),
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
    /// A linear axis starts at zero.
    pub logarithmic: bool,
    /// If any, the names of the places 0, 1, 2 and so on.
    pub categories: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Series {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

/// Validation perplexity against time, for each named run.
pub fn learning_curves(runs: &[(&str, &[CurvePoint])]) -> Figure {
    let series = |&(name, curve): &(&str, &[CurvePoint])| Series {
        name: name.to_string(),
        points: curve
            .iter()
            .filter_map(|point| Some((point.seconds, point.validation_perplexity?)))
            .collect(),
    };
    Figure(vec![Chart {
        title: "Learning curve".into(),
        x: Axis::new("seconds", runs.len() > 1),
        y: Axis::new("validation perplexity", true),
        series: runs.iter().map(series).collect(),
    }])
}

impl Axis {
    pub(crate) fn new(label: &str, logarithmic: bool) -> Self {
        Self { label: label.into(), logarithmic, categories: Vec::new() }
    }

    fn place(&self, value: f64) -> f64 {
        if self.logarithmic { value.log10() } else { value }
    }

    fn tick(&self, place: f64) -> String {
        if !self.categories.is_empty() {
            let name =
                self.categories.get(place.round() as usize).filter(|_| (place - place.round()).abs() < 1e-6);
            return name.cloned().unwrap_or_default();
        }
        let value = if self.logarithmic { 10f64.powf(place) } else { place };
        let decimals =
            if value == 0.0 { 0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize };
        let text = format!("{value:.decimals$}");
        if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.').to_string() } else { text }
    }

    /// A range around `places`, with `headroom` times its length free above for a legend.
    fn range(&self, places: impl Iterator<Item = f64> + Clone, headroom: f64) -> Range<f64> {
        let (low, high) =
            (places.clone().reduce(f64::min).unwrap_or(0.0), places.reduce(f64::max).unwrap_or(1.0));
        let low = if self.logarithmic { low - 0.05 * (high - low) - 0.002 } else { 0.0 };
        low..high + headroom * (high - low) + 0.002
    }
}

impl Figure {
    /// Writes the figure atomically.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut svg = String::new();
        self.draw(&mut svg)
            .map_err(|cause| Error::content(path.display(), format!("cannot be drawn: {cause}")))?;
        write_atomically(path, |out| out.write_all(svg.as_bytes()))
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
        let legend_rows = if self.series.len() > 1 { self.series.len() as f64 } else { 0.0 };
        let x = self.x.range(all.iter().map(|point| point.0), 0.05);
        let y = self.y.range(all.iter().map(|point| point.1), 0.05 + 0.1 * legend_rows);
        let mut builder = ChartBuilder::on(area);
        builder
            .caption(&self.title, ("sans-serif", 20))
            .margin(14)
            .x_label_area_size(44)
            .y_label_area_size(64);
        let mut chart = builder.build_cartesian_2d(x, y)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style(("sans-serif", 14))
            .x_labels(8)
            .y_labels(8)
            .x_desc(&self.x.label)
            .y_desc(&self.y.label)
            .x_label_formatter(&|&place| self.x.tick(place))
            .y_label_formatter(&|&place| self.y.tick(place))
            .draw()?;
        for (series, color) in self.series.iter().zip(COLORS.into_iter().cycle()) {
            chart
                .draw_series(LineSeries::new(placed(series), color.filled().stroke_width(2)).point_size(3))?
                .label(&series.name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], color.stroke_width(3)));
        }
        if legend_rows > 0.0 {
            let mut legend = chart.configure_series_labels();
            legend
                .position(SeriesLabelPosition::UpperRight)
                .background_style(WHITE.mix(0.9))
                .label_font(("sans-serif", 14))
                .draw()?;
        }
        Ok(())
    }
}
