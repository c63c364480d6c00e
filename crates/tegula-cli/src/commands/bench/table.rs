//! The table of results.

use tegula_kernels::catalogue::Value;

use super::measure::Timing;
use super::work::Work;
use crate::array::Order;
use crate::call::Call;
use crate::shape;

const LEGEND: &str = "\
Each timed result matched the reference device. The first call includes compiling, or loading from the cache.
The ceiling for GB/s is the fastest copy of about as many bytes, and for GFLOP/s the best rate above.";

pub(super) struct Row<'a> {
    pub(super) call: &'a Call,
    pub(super) work: Work,
    /// A failed call has none.
    pub(super) timing: Option<Timing>,
    /// In the units of the work, a second.
    pub(super) ceiling: Option<f64>,
}

impl Row<'_> {
    fn rate(&self) -> Option<f64> {
        Some(self.work.amount() / self.timing?.median)
    }
}

pub(super) struct Table<'a> {
    /// Of the columns that say what was run.
    widths: [usize; 3],
    /// Rows that wait until the best rate of operations is known.
    held: Vec<Row<'a>>,
}

impl<'a> Table<'a> {
    pub(super) fn new(calls: &[Call]) -> Self {
        let mut widths = ["kernel", "type", "shape"].map(str::len);
        for labels in calls.iter().map(labels) {
            widths.iter_mut().zip(labels).for_each(|(width, label)| *width = label.len().max(*width));
        }
        Self { widths, held: Vec::new() }
    }

    pub(super) fn heading(&self) -> String {
        self.line(["kernel", "type", "shape"], ["first call", "best", "median", "rate", "of ceiling"])
    }

    /// The row's line, if it can be printed now.
    pub(super) fn add(&mut self, row: Row<'a>) -> Option<String> {
        if let Work::Operations(_) = row.work {
            self.held.push(row);
            return None;
        }
        Some(self.format(&row, row.ceiling))
    }

    /// The lines that were held back, and the legend.
    pub(super) fn finish(self) -> String {
        // A lone row would only be compared with itself.
        let best = self.held.iter().filter_map(Row::rate).reduce(f64::max).filter(|_| self.held.len() > 1);
        let lines: String = self.held.iter().map(|row| self.format(row, best) + "\n").collect();
        format!("{lines}\n{LEGEND}")
    }

    fn format(&self, row: &Row, ceiling: Option<f64>) -> String {
        let (Some(Timing { first, median, best }), Some(rate)) = (row.timing, row.rate()) else {
            return self.line(labels(row.call), ["FAILED", "", "", "", ""]);
        };
        let unit = if let Work::Bytes(_) = row.work { "GB/s" } else { "GFLOP/s" };
        let share =
            ceiling.filter(|&ceiling| ceiling > 0.0).map(|ceiling| format!("{:.0}%", 100.0 * rate / ceiling));
        let rate = format!("{} {unit}", three_digits(rate / 1e9));
        self.line(labels(row.call), [time(first), time(best), time(median), rate, share.unwrap_or_default()])
    }

    fn line(&self, labels: [impl AsRef<str>; 3], figures: [impl AsRef<str>; 5]) -> String {
        let labels =
            labels.iter().zip(self.widths).map(|(label, width)| format!("{:width$}", label.as_ref()));
        let figures = figures
            .iter()
            .zip([10, 7, 7, 13, 10])
            .map(|(figure, width)| format!("{:>width$}", figure.as_ref()));
        Vec::from_iter(labels.chain(figures)).join("  ").trim_end().to_owned()
    }
}

/// The call, on one line.
pub(super) fn title(call: &Call) -> String {
    labels(call).join(" ")
}

/// The kernel with its flags, its types with its transposed tensors, and its extents.
fn labels(call: &Call) -> [String; 3] {
    let flags = call.values.iter().filter(|(_, value)| *value == Value::Bool(true));
    let kernel = Vec::from_iter([call.entry.name()].into_iter().chain(flags.map(|(flag, _)| flag.name())));

    let mut dtypes: Vec<&str> = Vec::new();
    for slot in &call.tensors {
        dtypes.extend(Some(slot.layout.dtype.name()).filter(|dtype| !dtypes.contains(dtype)));
    }
    let transposed = call.tensors.iter().filter(|slot| slot.layout.order == Order::Transposed);
    let transposed: String = transposed.map(|slot| format!(" {}.T", slot.name)).collect();

    let extents = call.extents();
    let inputs = Vec::from_iter(call.tensors.iter().filter(|slot| !slot.is_output));
    let sizes = match inputs[..] {
        // So many names would make the table too wide.
        [first, .., last] if extents.len() > 4 => {
            Vec::from([first, last].map(|slot| format!("{}={}", slot.name, shape::spell(&slot.layout.shape))))
        }
        _ => extents.iter().map(|(name, length)| format!("{name}={length}")).collect(),
    };
    [kernel.join(" "), dtypes.join(":") + &transposed, sizes.join(" ")]
}

fn time(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) =
        units.into_iter().find(|&(scale, _)| seconds >= 0.9995 * scale).unwrap_or((1e-9, "ns"));
    format!("{} {unit}", three_digits(seconds / scale))
}

fn three_digits(number: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].into_iter().filter(|&limit| number < limit).count();
    format!("{number:.decimals$}")
}
