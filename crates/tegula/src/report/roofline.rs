//! A roofline plot, in SVG: operations a second against operations a byte, both on logarithmic scales.

use std::ops::RangeInclusive;

use super::Benchmark;
use super::markup::Markup;
use crate::measure::units::amount;

/// The plot's edges within the picture.
const ACROSS: [f64; 2] = [96.0, 624.0];
const UP: [f64; 2] = [316.0, 12.0];
const LABEL_SIZE: f64 = 12.0;
/// A launch with no operations has no place on a logarithmic scale, so it is drawn as if it had this many a byte.
const STAND_IN_INTENSITY: f64 = 0.01;

/// One launch under its own ceilings. All are base-10 logarithms.
struct Point {
    intensity: f64,
    rate: f64,
    bandwidth: f64,
    peak: f64,
}

impl Point {
    fn of(benchmark: &Benchmark) -> Self {
        let (work, floor) = (benchmark.explanation().work(), benchmark.floor());
        let bytes = work.bytes().max(1) as f64;
        let (operations, peak) = match work.operations() {
            0 => (STAND_IN_INTENSITY * bytes, f64::INFINITY),
            operations => (operations as f64, floor.peak().log10()),
        };
        let rate = (operations / benchmark.seconds()).log10();
        Self { intensity: (operations / bytes).log10(), rate, bandwidth: floor.bandwidth().log10(), peak }
    }

    fn roof_at(&self, intensity: f64) -> f64 {
        self.peak.min(self.bandwidth + intensity)
    }

    /// The intensity at which the two ceilings meet.
    fn ridge(&self) -> Option<f64> {
        Some(self.peak - self.bandwidth).filter(|ridge| ridge.is_finite())
    }
}

/// Whole powers of ten between two edges of the picture.
struct Scale {
    low: f64,
    high: f64,
    edges: [f64; 2],
}

impl Scale {
    fn around(logarithms: impl Iterator<Item = f64> + Clone, edges: [f64; 2]) -> Self {
        let finite = logarithms.filter(|logarithm| logarithm.is_finite());
        let (low, high) = (finite.clone().reduce(f64::min), finite.reduce(f64::max));
        Self { low: (low.unwrap_or(0.0) - 0.3).floor(), high: (high.unwrap_or(0.0) + 0.3).ceil(), edges }
    }

    fn powers(&self) -> RangeInclusive<i32> {
        self.low as i32..=self.high as i32
    }

    fn at(&self, logarithm: f64) -> f64 {
        let share = (logarithm.clamp(self.low, self.high) - self.low) / (self.high - self.low);
        (self.edges[0] + share * (self.edges[1] - self.edges[0])).round()
    }
}

pub(super) fn plot(page: &mut Markup, benchmarks: &[Benchmark]) {
    let points = Vec::from_iter(benchmarks.iter().map(Point::of));
    let intensities = points.iter().flat_map(|point| [Some(point.intensity), point.ridge()]).flatten();
    let across = Scale::around(intensities, ACROSS);
    let rates = points.iter().flat_map(|point| [point.rate, point.roof_at(point.intensity), point.peak]);
    let up = Scale::around(rates.chain(points.iter().map(|point| point.roof_at(across.low) + 0.3)), UP);

    page.push("<figure>\n<svg viewBox=\"0 0 640 360\" role=\"img\" aria-label=\"Roofline plot\">\n", &[]);
    axes(page, &across, &up);
    for point in &points {
        // A roof with no peak runs up to the top.
        let corner = point.ridge().unwrap_or(up.high - point.bandwidth).min(across.high);
        let ends = [across.low, corner].into_iter().chain(point.ridge().map(|_| across.high));
        let path =
            ends.map(|intensity| format!("{},{}", across.at(intensity), up.at(point.roof_at(intensity))));
        let class = if points.len() > 1 { "roof many" } else { "roof" };
        page.push("<polyline class=\"{}\" points=\"{}\"/>\n", &[&class, &Vec::from_iter(path).join(" ")]);
    }
    let mut labelled: Vec<(f64, f64)> = Vec::new();
    for (number, (point, benchmark)) in (1..).zip(points.iter().zip(benchmarks)) {
        let (x, y, roof) =
            (across.at(point.intensity), up.at(point.rate), up.at(point.roof_at(point.intensity)));
        let share = format!("{:.0}% of the ceiling", 100.0 * benchmark.share_of_ceiling());
        let class = if point.ridge().is_some() { "" } else { "hollow" };
        page.push("<line class=\"gap\" x1=\"{}\" x2=\"{}\" y1=\"{}\" y2=\"{}\"/>\n", &[&x, &x, &y, &roof]);
        page.push(
            "<circle class=\"{}\" cx=\"{}\" cy=\"{}\" r=\"4\"><title>{}: {}</title></circle>\n",
            &[&class, &x, &y, &benchmark.explanation().call, &share],
        );
        let label = if points.len() > 1 { number.to_string() } else { share };
        let (anchor, x) = if x > 500.0 { ("end", x - 7.0) } else { ("start", x + 7.0) };
        let mut y = y + 16.0;
        while labelled
            .iter()
            .any(|other| (other.0 - x).abs() < LABEL_SIZE && (other.1 - y).abs() < LABEL_SIZE)
        {
            y += LABEL_SIZE;
        }
        labelled.push((x, y));
        page.push(
            "<text class=\"label\" x=\"{}\" y=\"{}\" text-anchor=\"{}\">{}</text>\n",
            &[&x, &y, &anchor, &label],
        );
    }
    page.push(
        "</svg>\n<figcaption>A roof is the measured bandwidth for as many bytes, and the measured peak.",
        &[],
    );
    if points.iter().any(|point| point.ridge().is_none()) {
        page.push(
            " A hollow point has no operations, and is drawn as if it had {} a byte.",
            &[&STAND_IN_INTENSITY],
        );
    }
    page.push("</figcaption>\n</figure>\n", &[]);
}

fn axes(page: &mut Markup, across: &Scale, up: &Scale) {
    const LINE: &str = "<line class=\"grid\" x1=\"{}\" x2=\"{}\" y1=\"{}\" y2=\"{}\"/>\n";
    const TEXT: &str = "<text x=\"{}\" y=\"{}\" text-anchor=\"{}\">{}</text>\n";
    for power in across.powers() {
        let x = across.at(power.into());
        page.push(LINE, &[&x, &x, &UP[0], &UP[1]]);
        page.push(
            TEXT,
            &[
                &x,
                &(UP[0] + 16.0),
                &"middle",
                &format!("{:.1$}", 10_f64.powi(power), (-power).max(0) as usize),
            ],
        );
    }
    for power in up.powers() {
        let (y, rate) = (up.at(power.into()), amount(10_f64.powi(power), "FLOP/s"));
        page.push(LINE, &[&ACROSS[0], &ACROSS[1], &y, &y]);
        page.push(
            TEXT,
            &[&(ACROSS[0] - 6.0), &(y + 4.0), &"end", &rate.replace(".00 ", " ").replace(".0 ", " ")],
        );
    }
    page.push(
        TEXT,
        &[&f64::midpoint(ACROSS[0], ACROSS[1]), &(UP[0] + 36.0), &"middle", &"operations a byte"],
    );
}
