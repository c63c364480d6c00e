//! Times on the command line, and the earlier measurements that they make up.

use std::time::Duration;

use tegula::{Decision, Gate, Graph, Scenario};

use super::Options;
use crate::error::{Result, error};
use crate::suggest;

/// The scenario of a saving that is given no name.
const UNNAMED: &str = "measured";

/// As in `decode=0.52ms+-10us`.
#[derive(Clone)]
pub(super) struct Earlier {
    name: Option<String>,
    time: Duration,
    noise: Duration,
}

impl Earlier {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let (name, times) = text.rsplit_once('=').map_or((None, text), |(name, times)| (Some(name), times));
        let (time, noise) = times.split_once("+-").or_else(|| times.split_once('±')).unwrap_or((times, "0"));
        Ok(Self { name: name.map(str::to_owned), time: parse_time(time)?, noise: parse_time(noise)? })
    }

    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(UNNAMED)
    }
}

/// Rounds to a nanosecond.
pub(super) fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let units = [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9)];
    let nanoseconds = units.into_iter().find_map(|(unit, scale)| {
        Some((text.trim().strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale).round())
    });
    match nanoseconds.or_else(|| text.trim().parse().ok().filter(|&number: &f64| number == 0.0)) {
        Some(nanoseconds) if (0.0..1e18).contains(&nanoseconds) => {
            Ok(Duration::from_nanos(nanoseconds as u64))
        }
        _ => Err("expected a time of zero or more with a unit, such as 0.5ms or 20us"),
    }
}

/// Bounds the saving in the named graphs and in the earlier measurements.
pub(super) fn bound(gate: &Gate, options: &Options, graphs: &[(&str, &Graph)]) -> Result<Decision> {
    let recorded = graphs.iter().map(|&(name, graph)| (name, Scenario::recorded(name, graph)));
    let measured = options
        .savings
        .iter()
        .map(|saving| (saving.name(), Scenario::measured(saving.name(), saving.time, saving.noise)));
    let (names, scenarios): (Vec<&str>, Vec<_>) = recorded.chain(measured).unzip();

    for (place, part) in options.already.iter().enumerate() {
        if let Some(name) = part.name.as_deref().filter(|name| !names.contains(name)) {
            return Err(error!("there is no scenario `{name}`").help(suggest::hint(
                name,
                &names,
                "scenarios",
            )));
        }
        if options.already[..place].iter().any(|earlier| earlier.name == part.name) {
            return Err(error!("`--already` is given twice for one scenario"));
        }
        if !part.noise.is_zero() {
            return Err(error!("`--already` takes no noise").help("add it to that of `--saving`"));
        }
    }
    let already = |name: Option<&str>| options.already.iter().find(|part| part.name.as_deref() == name);
    let scenarios = names.iter().zip(scenarios).map(|(&name, scenario)| {
        scenario.already_saved(already(Some(name)).or(already(None)).map_or(Duration::ZERO, |part| part.time))
    });
    Ok(gate.bound(&Vec::from_iter(scenarios))?)
}
