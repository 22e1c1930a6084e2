//! One chart, with its legend.

use plotters::{
    coord::ranged1d::{AsRangedCoord, ValueFormatter},
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{Area, Axis, Drawn, FONT, axis::logarithmic_range};

const TEXT: (&str, u32) = (FONT, 15);
/// Sizes, in pixels.
const LEGEND_WIDTH: u32 = 190;
const LARGE_LEGEND_WIDTH: u32 = 440;
const LEGEND_LINE: i32 = 22;
const LABEL_SIZE: (i32, i32) = (17, 13);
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

type Point = (f64, f64);
type Pixel = (i32, i32);
type Plot<'a, 'b, X, Y> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<X, Y>>;

#[derive(Clone, Debug)]
pub(crate) struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// Places on the x axis, each drawn as an upright line with its name.
    pub marks: Vec<(f64, String)>,
    /// Whether it takes a whole row of its figure.
    pub is_large: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Series {
    pub name: String,
    pub points: Vec<Point>,
    pub look: Look,
    /// Series with the same number have the same colour. Without one, its place in the chart decides.
    pub color: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Look {
    /// A line with a dot at each point.
    Line,
    /// A line without dots.
    Curve,
    Dashed,
    /// A bar from the y axis to each point.
    Bars,
    /// A dot with this label at the first point, and a thin line from there to the second.
    Pin(String),
}

impl Series {
    pub(crate) fn line(name: &str, points: impl IntoIterator<Item = Point>) -> Self {
        Self { name: name.into(), points: points.into_iter().collect(), look: Look::Line, color: None }
    }
}

impl Chart {
    pub(crate) fn new(title: &str, x: Axis, y: Axis, series: Vec<Series>) -> Self {
        Self { title: title.into(), x, y, series, marks: Vec::new(), is_large: false }
    }

    pub(super) fn draw(&self, area: &Area<'_>) -> Drawn {
        let legend_width = if self.is_large { LARGE_LEGEND_WIDTH } else { LEGEND_WIDTH };
        let (plot, legend) = area.split_horizontally(area.dim_in_pixel().0 - legend_width);
        let (xs, ys): (Vec<f64>, Vec<f64>) = self.series.iter().flat_map(|series| self.shown(series)).unzip();
        match (self.x.is_logarithmic, self.y.is_logarithmic) {
            (false, false) => self.plot(&plot, self.x.linear_range(&xs), self.y.linear_range(&ys)),
            (false, true) => self.plot(&plot, self.x.linear_range(&xs), logarithmic_range(&ys)),
            (true, false) => self.plot(&plot, logarithmic_range(&xs), self.y.linear_range(&ys)),
            (true, true) => self.plot(&plot, logarithmic_range(&xs), logarithmic_range(&ys)),
        }?;
        self.draw_legend(&legend)
    }

    /// The points that the axes have a place for.
    fn shown(&self, series: &Series) -> Vec<Point> {
        series.points.iter().copied().filter(|&(x, y)| self.x.can_show(x) && self.y.can_show(y)).collect()
    }

    fn colored_series(&self) -> impl Iterator<Item = (&Series, RGBColor)> {
        let color = |place: usize, series: &Series| COLORS[series.color.unwrap_or(place) % COLORS.len()];
        self.series.iter().enumerate().map(move |(place, series)| (series, color(place, series)))
    }

    fn plot<X, Y>(&self, area: &Area<'_>, x: X, y: Y) -> Drawn
    where
        X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
        Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    {
        let mut plot = ChartBuilder::on(area)
            .caption(&self.title, (FONT, 20))
            .margin(14)
            .x_label_area_size(44)
            .y_label_area_size(if self.y.categories.is_empty() { 70 } else { 175 })
            .build_cartesian_2d(x, y)?;
        plot.configure_mesh()
            .light_line_style(TRANSPARENT)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style(TEXT)
            .x_desc(&self.x.label)
            .y_desc(&self.y.label)
            .x_labels(self.x.most_ticks())
            .y_labels(self.y.most_ticks())
            .x_label_formatter(&|&value| self.x.tick_label(value))
            .y_label_formatter(&|&value| self.y.tick_label(value))
            .draw()?;
        self.draw_marks(&mut plot)?;
        self.draw_series(&mut plot)
    }

    fn draw_marks<X, Y>(&self, plot: &mut Plot<'_, '_, X, Y>) -> Drawn
    where
        X: Ranged<ValueType = f64>,
        Y: Ranged<ValueType = f64>,
    {
        let across = plot.x_range();
        let height = plot.y_range();
        for (x, name) in self.marks.iter().filter(|(x, _)| across.contains(x)) {
            plot.draw_series(LineSeries::new([(*x, height.start), (*x, height.end)], BLACK.mix(0.5)))?;
            plot.draw_series([EmptyElement::at((*x, height.end)) + Text::new(name.clone(), (4, 2), TEXT)])?;
        }
        Ok(())
    }

    fn draw_series<X, Y>(&self, plot: &mut Plot<'_, '_, X, Y>) -> Drawn
    where
        X: Ranged<ValueType = f64>,
        Y: Ranged<ValueType = f64>,
    {
        let mut pins = Vec::new();
        for (series, color) in self.colored_series() {
            let points = self.shown(series);
            let stroke = color.stroke_width(2);
            match &series.look {
                Look::Line => {
                    let dot = if points.len() == 1 { 5 } else { 2 };
                    plot.draw_series(LineSeries::new(points, color.filled().stroke_width(2)).point_size(dot))?
                }
                Look::Curve => plot.draw_series(LineSeries::new(points, stroke))?,
                Look::Dashed => plot.draw_series(DashedLineSeries::new(points, 8, 8, stroke))?,
                Look::Bars => {
                    let bar =
                        |(x, y): Point| Rectangle::new([(0.0, y - 0.35), (x, y + 0.35)], color.filled());
                    plot.draw_series(points.into_iter().map(bar))?
                }
                Look::Pin(label) => {
                    let Some(&head) = points.first() else { continue };
                    pins.push((head, label));
                    plot.draw_series(LineSeries::new(points, color))?;
                    plot.draw_series([Circle::new(head, 4, color.filled())])?
                }
            };
        }

        let mut taken: Vec<Pixel> = pins.iter().map(|(head, _)| plot.backend_coord(head)).collect();
        let centered = TextStyle::from(TEXT).pos(Pos::new(HPos::Center, VPos::Center));
        for (head, label) in pins {
            let offset = claim_place_beside(plot.backend_coord(&head), &mut taken);
            plot.draw_series([EmptyElement::at(head) + Text::new(label.clone(), offset, &centered)])?;
        }
        Ok(())
    }

    fn draw_legend(&self, area: &Area<'_>) -> Drawn {
        for ((series, color), line) in self.colored_series().zip(0..) {
            let y = 56 + LEGEND_LINE * line;
            let stroke = |from, to| PathElement::new([(from, y), (to, y)], color.stroke_width(2));
            match series.look {
                Look::Curve => area.draw(&stroke(0, 16))?,
                Look::Dashed => [stroke(0, 6), stroke(10, 16)].iter().try_for_each(|dash| area.draw(dash))?,
                Look::Line | Look::Bars | Look::Pin(_) => {
                    area.draw(&Circle::new((8, y), 5, color.filled()))?
                }
            }
            area.draw(&Text::new(series.name.as_str(), (22, y - 6), TEXT))?;
        }
        Ok(())
    }
}

/// The offset from `dot` of the first place for its label that is clear of the `taken` ones, which it joins.
fn claim_place_beside(dot: Pixel, taken: &mut Vec<Pixel>) -> Pixel {
    let (width, height) = LABEL_SIZE;
    let offsets = [(0, 1), (1, 0), (-1, 0), (1, 1), (-1, 1), (0, 2)].map(|(x, y)| (x * width, y * height));
    let place = |offset: Pixel| (dot.0 + offset.0, dot.1 + offset.1);
    let is_clear = |(x, y): Pixel| {
        taken.iter().all(|other| (other.0 - x).abs() >= width || (other.1 - y).abs() >= height)
    };
    let offset = offsets.into_iter().find(|&offset| is_clear(place(offset))).unwrap_or(offsets[0]);
    taken.push(place(offset));
    offset
}
