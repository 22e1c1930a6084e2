//! Charts, as SVG.

mod axis;
mod chart;
mod curves;

use std::path::Path;

pub(crate) use axis::Axis;
pub(crate) use chart::{Chart, Look, Series};
pub use curves::{is_learning_curve, learning_curves, training_run};
use plotters::{coord::Shift, prelude::*};

use crate::{Error, Result, write_atomically};

/// Sizes, in pixels.
const CHART_WIDTH: u32 = 720;
const CHART_HEIGHT: u32 = 400;
const LARGE_CHART_HEIGHT: u32 = 640;
const HEADING_HEIGHT: u32 = 44;

const FONT: &str = "sans-serif";

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), Box<dyn std::error::Error>>;

/// Charts, two to a row.
#[derive(Clone, Debug)]
pub struct Figure {
    /// A line above them all.
    pub(crate) heading: Option<String>,
    pub(crate) charts: Vec<Chart>,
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

    fn draw(&self, svg: &mut String) -> Drawn {
        let same_size = self.charts.chunk_by(|a, b| !a.is_large && !b.is_large);
        let rows: Vec<&[Chart]> = same_size.flat_map(|charts| charts.chunks(2)).collect();
        let row_height = |row: &[Chart]| if row[0].is_large { LARGE_CHART_HEIGHT } else { CHART_HEIGHT };
        let is_wide = self.heading.is_some() || rows.iter().any(|row| row.len() > 1 || row[0].is_large);
        let width = if is_wide { 2 * CHART_WIDTH } else { CHART_WIDTH };
        let heading_height = if self.heading.is_some() { HEADING_HEIGHT } else { 0 };
        let height = rows.iter().map(|row| row_height(row)).sum::<u32>().max(CHART_HEIGHT);

        let root = SVGBackend::with_string(svg, (width, heading_height + height)).into_drawing_area();
        root.fill(&WHITE)?;
        if let Some(heading) = &self.heading {
            root.draw(&Text::new(heading.as_str(), (20, 14), (FONT, 19)))?;
        }
        let mut top = heading_height;
        for row in rows {
            for (chart, column) in row.iter().zip(0..) {
                let size = (if chart.is_large { width } else { CHART_WIDTH }, row_height(row));
                chart.draw(&root.clone().shrink((column * CHART_WIDTH, top), size))?;
            }
            top += row_height(row);
        }
        Ok(root.present()?)
    }
}
