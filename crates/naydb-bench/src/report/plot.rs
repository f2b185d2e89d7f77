//! Line and bar charts as inline SVG. Titles and legends are left to the page, where they wrap.

use std::cmp::Reverse;
use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::ranged1d::ValueFormatter;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::format::whole;
use crate::interval::Interval;

/// Narrow enough that a phone shrinks the text only a little.
const WIDTH: u32 = 400;
const LINES_HEIGHT: u32 = 290;
const BAR_HEIGHT: u32 = 36;
const X_LABEL_HEIGHT: u32 = 46;
/// The most labels that fit along an axis.
const TICKS: usize = 7;
/// Fewer figures say nothing that their table does not.
const MIN_POINTS: usize = 3;
const MARKER_RADIUS: i32 = 4;
const FONT: (&str, u32) = ("sans-serif", 16);
const GRID: RGBColor = RGBColor(228, 228, 228);
/// Okabe and Ito's colours, which colour-blind readers can tell apart, with a dark violet in place
/// of their faint yellow, and a grey.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(230, 159, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(60, 30, 110),
    RGBColor(120, 120, 120),
];
pub(super) const GREY: usize = 7;
pub(super) const RATE: &str = "false-positive rate (%, log scale)";

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub(super) struct Chart {
    pub(super) title: String,
    /// How to read it.
    pub(super) caption: String,
    pub(super) legend: Vec<Key>,
    pub(super) svg: String,
}

/// An entry in a legend, unless its name is empty.
#[derive(Clone)]
pub(super) struct Key {
    pub(super) name: String,
    pub(super) colour: usize,
    pub(super) mark: Mark,
    pub(super) shape: Shape,
}

/// Of a measured point.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Circle,
    Triangle,
    Cross,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Dots,
    Solid,
    /// Computed, not measured.
    Dashed,
}

impl Key {
    pub(super) fn new(name: String, colour: usize, mark: Mark) -> Self {
        Self {
            name,
            colour,
            mark,
            shape: Shape::Circle,
        }
    }

    pub(super) fn rgb(&self) -> RGBColor {
        COLOURS[self.colour % COLOURS.len()]
    }
}

pub(super) struct Series {
    pub(super) key: Key,
    pub(super) points: Vec<Point>,
}

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) x: f64,
    /// With the ends of its error bar.
    pub(super) y: Interval,
}

impl Point {
    pub(super) fn exact(x: f64, y: f64) -> Self {
        Self {
            x,
            y: Interval::exact(y),
        }
    }
}

/// An axis, with its label.
#[derive(Clone, Copy)]
pub(super) enum Scale<'a> {
    Linear(&'a str),
    Log(&'a str),
    /// Names at 0, 1, 2 and so on.
    Named(&'a str, &'a [&'a str]),
}

/// `None` if there are too few points.
pub(super) fn lines(
    title: &str,
    caption: &'static str,
    x: Scale,
    y: Scale,
    mut series: Vec<Series>,
) -> Option<Chart> {
    for series in &mut series {
        series
            .points
            .retain(|point| x.can_show(point.x) && y.can_show(point.y.value));
        series.points.sort_by(|a, b| a.x.total_cmp(&b.x));
        if series.points.len() == 1 && series.key.mark == Mark::Solid {
            series.key.mark = Mark::Dots;
        }
    }
    // A computed series is only a line, which takes two points.
    series.retain(|series| series.points.len() > usize::from(series.key.mark == Mark::Dashed));
    let points = || series.iter().flat_map(|series| &series.points);
    let measured = series
        .iter()
        .filter(|series| series.key.mark != Mark::Dashed);
    if measured.map(|series| series.points.len()).sum::<usize>() < MIN_POINTS {
        return None;
    }
    let xs = x.fit(points().map(|point| point.x))?;
    let ends = points().flat_map(|Point { y, .. }| [y.low, y.value, y.high]);
    let ys = y.fit(ends.filter(|&end| y.can_show(end)))?;
    let scales = [x, y];
    let mut caption = caption.to_owned();
    let is_loose = |series: &Series| series.key.mark == Mark::Dots;
    if series.iter().any(is_loose) {
        caption += " A point that would cover another is moved sideways.";
    }
    // Each kind of axis is a type of its own in plotters.
    let svg = svg(LINES_HEIGHT, |area| match (x, y) {
        (Scale::Log(_), Scale::Log(_)) => draw_lines(area, log(xs), log(ys), scales, &series),
        (Scale::Log(_), _) => draw_lines(area, log(xs), linear(ys), scales, &series),
        (_, Scale::Log(_)) => draw_lines(area, linear(xs), log(ys), scales, &series),
        _ => draw_lines(area, linear(xs), linear(ys), scales, &series),
    });
    Some(Chart {
        title: title.into(),
        caption,
        legend: series.into_iter().map(|series| series.key).collect(),
        svg,
    })
}

fn linear(range: Range<f64>) -> RangedCoordf64 {
    range.into()
}

fn log(range: Range<f64>) -> LogCoord<f64> {
    range.log_scale().into()
}

fn draw_lines<X, Y>(
    area: &DrawingArea<SVGBackend, Shift>,
    x_axis: X,
    y_axis: Y,
    [x, y]: [Scale; 2],
    series: &[Series],
) -> Drawn
where
    X: Ranged<ValueType = f64> + ValueFormatter<f64>,
    Y: Ranged<ValueType = f64> + ValueFormatter<f64>,
{
    let label_lengths = y_axis
        .key_points(y.ticks())
        .into_iter()
        .map(|at| y.tick_label(at).len());
    let shown = y_axis.range();
    let mut chart = builder(area)
        .y_label_area_size(30 + 8 * label_lengths.max().unwrap_or(0) as u32)
        .build_cartesian_2d(x_axis, y_axis)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style(FONT)
        .x_desc(x.label())
        .y_desc(y.label())
        .x_labels(x.ticks())
        .y_labels(y.ticks())
        .x_label_formatter(&|&at| x.tick_label(at))
        .y_label_formatter(&|&at| y.tick_label(at))
        .draw()?;
    // Markers on a line keep their places. Others come last, and step aside if they would cover one.
    let (loose, mut lined): (Vec<_>, Vec<_>) = series
        .iter()
        .partition(|series| series.key.mark == Mark::Dots);
    // OHBF has the first colour, and its line belongs on top.
    lined.sort_by_key(|series| Reverse(series.key.colour));
    let mut taken = Vec::new();
    for Series { key, points } in lined.into_iter().chain(loose) {
        let (stroke, fill) = (key.rgb().stroke_width(2), key.rgb().filled());
        let places = points.iter().map(|point| (point.x, point.y.value));
        if key.mark == Mark::Dashed {
            chart.draw_series(DashedLineSeries::new(places, 5, 4, stroke))?;
            continue;
        }
        if key.mark == Mark::Solid {
            chart.draw_series(LineSeries::new(places, stroke))?;
        }
        for &Point { x, y } in points {
            let [low, mut at, high] = [y.low, y.value, y.high]
                .map(|y| chart.backend_coord(&(x, y.clamp(shown.start, shown.end))));
            if key.mark == Mark::Dots {
                at = free_place(at, &taken);
            }
            taken.push(at);
            let ends = [low.1, high.1].map(|y| (at.0, y));
            area.draw(&PathElement::new(ends, key.rgb()))?;
            for (x, y) in ends {
                area.draw(&PathElement::new([(x - 4, y), (x + 4, y)], key.rgb()))?;
            }
            match key.shape {
                Shape::Circle => area.draw(&Circle::new(at, MARKER_RADIUS, fill))?,
                Shape::Triangle => area.draw(&TriangleMarker::new(at, MARKER_RADIUS + 2, fill))?,
                Shape::Cross => area.draw(&Cross::new(at, MARKER_RADIUS, stroke))?,
            }
        }
    }
    Ok(())
}

/// The nearest pixel in the row of `(x, y)` at which a marker covers none of those `taken`.
fn free_place((x, y): (i32, i32), taken: &[(i32, i32)]) -> (i32, i32) {
    let covers = |x: i32, other: &(i32, i32)| {
        (x - other.0).abs().max((y - other.1).abs()) <= 2 * MARKER_RADIUS
    };
    let mut places = (0..).flat_map(|step| [x - step, x + step]);
    let free = places.find(|&x| !taken.iter().any(|other| covers(x, other)));
    (free.expect("the places never end"), y)
}

/// Horizontal bars, each under its label and made of one part for each entry of `legend`. A
/// part's error bar lies at its right end.
pub(super) fn bars(
    title: &str,
    caption: &'static str,
    x_label: &str,
    legend: Vec<Key>,
    bars: &[(String, Vec<Interval>)],
) -> Option<Chart> {
    let parts = bars.iter().flat_map(|(_, parts)| parts);
    if parts.filter(|part| part.value > 0.0).count() < MIN_POINTS {
        return None;
    }
    let mut ends = vec![0.0];
    for (_, parts) in bars {
        let total: f64 = parts.iter().map(|part| part.value).sum();
        ends.extend(parts.iter().map(|part| total + part.high - part.value));
        ends.push(total);
    }
    let x_axis = Scale::Linear(x_label).fit(ends.into_iter().filter(|end| end.is_finite()))?;
    let shown = x_axis.clone();
    let count = bars.len() as f64;
    let svg = svg(
        bars.len() as u32 * BAR_HEIGHT + X_LABEL_HEIGHT + 10,
        |area| {
            let mut chart = builder(area)
                .margin_left(10)
                .build_cartesian_2d(x_axis, 0.0..count)?;
            chart
                .configure_mesh()
                .max_light_lines(0)
                .bold_line_style(GRID)
                .label_style(FONT)
                .disable_y_mesh()
                .x_desc(x_label)
                .x_labels(TICKS)
                .x_label_formatter(&|&at| tick_label(at))
                .draw()?;
            for ((label, parts), place) in bars.iter().zip(0..) {
                let top = count - f64::from(place);
                let font = TextStyle::from(FONT).pos(Pos::new(HPos::Left, VPos::Center));
                chart.draw_series([Text::new(label.clone(), (0.0, top - 0.24), font)])?;
                let (mut left, mut whiskers) = (0.0, Vec::new());
                for (part, key) in parts
                    .iter()
                    .zip(&legend)
                    .filter(|(part, _)| part.value > 0.0)
                {
                    let corners = [(left, top - 0.48), (left + part.value, top - 0.88)];
                    chart.draw_series([Rectangle::new(corners, key.rgb().filled())])?;
                    let [low, high] = [part.low, part.high].map(|end| (left + end).min(shown.end));
                    let middle = top - 0.68;
                    whiskers.push(PathElement::new([(low, middle), (high, middle)], BLACK));
                    for end in [low, high] {
                        whiskers.push(PathElement::new(
                            [(end, middle - 0.1), (end, middle + 0.1)],
                            BLACK,
                        ));
                    }
                    left += part.value;
                }
                chart.draw_series(whiskers)?;
            }
            Ok(())
        },
    );
    Some(Chart {
        title: title.into(),
        caption: caption.into(),
        legend,
        svg,
    })
}

fn svg(height: u32, draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Drawn) -> String {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
    draw(&area)
        .and_then(|()| area.present())
        .expect("drawing into a string cannot fail");
    drop(area);
    svg
}

fn builder<'a, 'b, B: DrawingBackend>(area: &'a DrawingArea<B, Shift>) -> ChartBuilder<'a, 'b, B> {
    let mut builder = ChartBuilder::on(area);
    builder
        .margin_top(10)
        .margin_right(20)
        .x_label_area_size(X_LABEL_HEIGHT);
    builder
}

impl<'a> Scale<'a> {
    fn label(self) -> &'a str {
        let (Self::Linear(label) | Self::Log(label) | Self::Named(label, _)) = self;
        label
    }

    fn can_show(self, value: f64) -> bool {
        value.is_finite() && (value > 0.0 || !matches!(self, Self::Log(_)))
    }

    /// The range that shows `values` with some room around them.
    fn fit(self, values: impl Iterator<Item = f64> + Clone) -> Option<Range<f64>> {
        let (low, high) = (values.clone().reduce(f64::min)?, values.reduce(f64::max)?);
        Some(match self {
            Self::Named(_, names) => -0.3..names.len() as f64 - 0.7,
            Self::Linear(_) => {
                let pad = if high > low {
                    (high - low) * 0.04
                } else {
                    (high * 0.1).max(1.0)
                };
                (low - pad).max(0.0)..high + pad
            }
            // plotters labels the powers of ten, so the range takes in at least two of them.
            Self::Log(_) => {
                let (mut low, mut high) = (low.log10(), high.log10());
                if high.floor() - low.ceil() < 1.0 {
                    (low, high) = (low.floor(), high.floor() + 1.0);
                }
                let pad = (high - low) * 0.04;
                10f64.powf(low - pad)..10f64.powf(high + pad)
            }
        })
    }

    fn ticks(self) -> usize {
        match self {
            Self::Named(_, names) => names.len(),
            _ => TICKS,
        }
    }

    fn tick_label(self, at: f64) -> String {
        match self {
            Self::Named(_, names) => names[at.round() as usize].to_owned(),
            _ => tick_label(at),
        }
    }
}

/// Keeps every digit that tells a tick from its neighbours, and drops those of rounding.
fn tick_label(value: f64) -> String {
    let rounded = (value * 1e6).round() / 1e6;
    if value > 0.0 && value < 1e-3 {
        let digits: f64 = format!("{value:.3e}").parse().unwrap_or(value);
        format!("{digits:e}")
    } else if rounded.fract() == 0.0 {
        whole(rounded)
    } else {
        rounded.to_string()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_marker_steps_aside_only_if_it_would_cover_another() {
        let mut taken = Vec::new();
        for at in [(100, 50), (100, 52), (100, 50), (100, 70)] {
            taken.push(super::free_place(at, &taken));
        }
        assert_eq!(taken, [(100, 50), (91, 52), (109, 50), (100, 70)]);
    }

    #[test]
    fn close_ticks_get_different_labels() {
        let labels = [99.68, 99.7, 0.1 + 0.2, 15_000.0, 0.000_15].map(super::tick_label);
        assert_eq!(labels, ["99.68", "99.7", "0.3", "15,000", "1.5e-4"]);
    }
}
