//! The table of results.

use std::time::Duration;

use tegula::{Explanation, Limit};
use tegula_kernels::catalogue::Value;

use super::measure::Measurement;
use crate::array::Order;
use crate::call::Call;
use crate::shape;

pub(super) const LEGEND: &str = "\
Each timed result matched the reference device. The first call includes compiling, or loading from the cache.
The ceiling for GB/s is a plain stream of about as many bytes, and for GFLOP/s a large product of the type.";

pub(super) struct Table {
    /// Of the columns that say what was run.
    widths: [usize; 3],
}

impl Table {
    pub(super) fn new(calls: &[Call]) -> Self {
        let mut widths = ["kernel", "type", "shape"].map(str::len);
        for labels in calls.iter().map(labels) {
            widths.iter_mut().zip(labels).for_each(|(width, label)| *width = label.len().max(*width));
        }
        Self { widths }
    }

    pub(super) fn heading(&self) -> String {
        self.line(["kernel", "type", "shape"], ["first call", "best", "median", "rate", "of ceiling"])
    }

    /// A failed call has no measurement.
    pub(super) fn row(&self, call: &Call, measured: Option<&Measurement>) -> String {
        let Some(Measurement { first, timing, work, floor, .. }) = measured else {
            return self.line(labels(call), ["FAILED", "", "", "", ""]);
        };
        let (amount, unit) = match floor.limit() {
            Limit::Memory => (work.bytes(), "GB/s"),
            _ if work.product_operations() > 0 => (work.product_operations(), "GFLOP/s"),
            _ => (work.operations(), "GFLOP/s"),
        };
        let median = timing.median().max(Duration::from_nanos(1));
        let rate = format!("{} {unit}", three_digits(amount as f64 / median.as_secs_f64() / 1e9));
        let share = format!("{:.0}%", 100.0 * floor.time().div_duration_f64(median));
        self.line(labels(call), [time(*first), time(timing.best()), time(median), rate, share])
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

/// What the table has no room for.
pub(super) fn details(call: &Call, explanation: &Explanation) -> String {
    let registers = explanation.registers().map(|count| format!("; {count} registers a thread"));
    let shared = explanation.shared_bytes().map(|bytes| format!("; {bytes} bytes of shared memory"));
    let resources = String::from_iter(registers.into_iter().chain(shared));
    let fallbacks = explanation.fallbacks().iter().map(|fallback| format!("\n  slow: {fallback}"));
    format!("{}\n  {}{resources}{}", title(call), explanation.work(), String::from_iter(fallbacks))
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

fn time(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) =
        units.into_iter().find(|&(scale, _)| seconds >= 0.9995 * scale).unwrap_or((1e-9, "ns"));
    format!("{} {unit}", three_digits(seconds / scale))
}

fn three_digits(number: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].into_iter().filter(|&limit| number < limit).count();
    format!("{number:.decimals$}")
}
