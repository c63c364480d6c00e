//! Quantities as text for people.

/// As in `1.25 ms`.
pub(crate) fn time(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) =
        units.into_iter().find(|&(scale, _)| seconds.abs() >= 0.9995 * scale).unwrap_or((1e-9, "ns"));
    format!("{} {unit}", three_digits(seconds / scale))
}

/// As in `4.19 MB`, with powers of 1,000.
pub(crate) fn amount(number: f64, unit: &str) -> String {
    let prefixes = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match prefixes.into_iter().find(|&(scale, _)| number >= 0.9995 * scale) {
        Some((scale, prefix)) => format!("{} {prefix}{unit}", three_digits(number / scale)),
        None => format!("{number:.0} {unit}"),
    }
}

pub(crate) fn three_digits(number: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].into_iter().filter(|&limit| number.abs() < limit).count();
    format!("{number:.0$}", if number == 0.0 { 0 } else { decimals })
}
