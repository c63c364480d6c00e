//! Finds a case's best plan by measuring.
//!
//! The search must not trust the model that it judges. So it tries every change of one part, of the default plan and then
//! of each plan that takes the lead, and the model's favourites only besides. Plans come in waves, each of which is
//! compiled on all cores before any of it is timed.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use tegula::__private::compile_together;
use tegula::{Arg, Kernel, Pins, Plan};

use crate::Outcome;
use crate::log::{Log, Measurements};

const FAVOURITES: usize = 16;
/// A change that made a plan this much slower is not tried on later ones, unless they have other lanes.
const RUINOUS: f64 = 1.3;
/// An exhaustive search combines so many values of each part.
const VALUES_PER_PART: usize = 3;
/// The log is saved after so many plans.
const BATCH: usize = 48;
const FINALISTS: usize = 4;
const ROUNDS: usize = 15;
const SAMPLING: Duration = Duration::from_millis(5);

pub(crate) struct Survey<'a> {
    pub(crate) name: &'a str,
    pub(crate) kernel: &'a Kernel,
    pub(crate) args: &'a [Arg<'a>],
    pub(crate) log: &'a mut Log,
    /// After this, no further wave starts.
    pub(crate) deadline: Option<Instant>,
    pub(crate) only_compiles: bool,
}

impl Survey<'_> {
    /// Climbs from the default plan, in at most so many waves.
    pub(crate) fn search(&mut self, waves: usize) -> Outcome {
        let mut wave = vec![Pins::new()];
        wave.extend(self.favourites()?.iter().map(|plan| plan.pins().clone()));
        let (mut leader, mut ruinous, mut visited) = (Pins::new(), HashSet::new(), Vec::new());
        for _ in 0..waves {
            let plan = self.plan(&leader)?;
            let lanes = String::from_iter(
                plan.parts().iter().filter(|part| part.0.starts_with("lanes")).map(|part| part.1),
            );
            let changes = Vec::from_iter(
                changes(&plan)
                    .map(|(part, value)| {
                        ((lanes.clone(), part.to_owned(), value.to_owned()), leader.clone().set(part, value))
                    })
                    .filter(|(change, _)| !ruinous.contains(change)),
            );
            wave.extend(changes.iter().map(|(_, pins)| pins.clone()));
            visited.extend(wave.iter().cloned());
            if !self.measure(std::mem::take(&mut wave))? {
                break;
            }
            let seconds = self.seconds(&leader);
            let is_ruinous = |pins: &Pins| (RUINOUS * seconds..f64::INFINITY).contains(&self.seconds(pins));
            ruinous
                .extend(changes.into_iter().filter(|(_, pins)| is_ruinous(pins)).map(|(change, _)| change));
            let best =
                visited.iter().min_by(|left, right| self.seconds(left).total_cmp(&self.seconds(right)));
            match best.filter(|best| self.seconds(best) < 0.99 * seconds) {
                Some(best) if self.deadline.is_none_or(|deadline| Instant::now() < deadline) => {
                    leader = best.clone();
                }
                _ => break,
            }
        }
        Ok(())
    }

    /// Tries every combination of the best values of the best plan's sizes, tiles and packing.
    pub(crate) fn exhaust(&mut self) -> Outcome {
        let Some(best) = self.measurements().ranking().first().map(|&pins| pins.to_owned()) else {
            return Ok(());
        };
        let centre: Pins = self.measurements().centre.get_or_insert(best).parse()?;
        let plan = self.plan(&centre)?;
        let changed = |part, value| centre.clone().set(part, value);
        if !self.measure(changes(&plan).map(|(part, value)| changed(part, value)).collect())? {
            return Ok(());
        }
        let mut combinations = vec![centre.clone()];
        for (part, own) in
            plan.parts().iter().filter(|part| part.0.contains('.') && !part.0.starts_with("lanes"))
        {
            let mut values = plan.alternatives(part);
            values.sort_by(|left, right| {
                self.seconds(&changed(part, left)).total_cmp(&self.seconds(&changed(part, right)))
            });
            values.insert(0, own);
            values.truncate(VALUES_PER_PART);
            let with_each =
                |pins: &Pins| Vec::from_iter(values.iter().map(|value| pins.clone().set(part, value)));
            combinations = combinations.iter().flat_map(with_each).collect();
        }
        self.measure(combinations).map(drop)
    }

    /// Compares the fastest plans and `judged` in alternating rounds, since the fastest of many is also the luckiest.
    pub(crate) fn compare(&mut self, judged: &[String]) -> Outcome {
        let fastest = self.measurements().ranking().into_iter().take(FINALISTS).map(str::to_owned);
        let plans = BTreeSet::from_iter(fastest.chain(judged.iter().cloned()));
        if plans.iter().eq(self.measurements().compared.keys()) {
            return Ok(());
        }
        let kernels: Vec<Kernel> =
            plans.iter().map(|pins| Ok(self.kernel.pinned(&pins.parse()?))).collect::<Outcome<_>>()?;
        compile_together(&kernels, self.args);
        let round = || {
            kernels
                .iter()
                .map(|kernel| Ok(kernel.time(self.args, SAMPLING)?.median().as_secs_f64()))
                .collect()
        };
        let rounds: Vec<Vec<f64>> = (0..ROUNDS).map(|_| round()).collect::<Outcome<_>>()?;
        // The machine's speed drifts, so each time counts as a share of its round's.
        let total = |round: &Vec<f64>| round.iter().sum::<f64>();
        let usual = median(rounds.iter().map(total));
        let time = |number: usize| usual * median(rounds.iter().map(|round| round[number] / total(round)));
        self.measurements().compared = plans.into_iter().zip((0..).map(time)).collect();
        self.log.save()
    }

    /// Times the log's better plans again, and keeps the better time of each.
    pub(crate) fn repeat(&mut self) -> Outcome {
        let searched = self.measurements().searched.clone();
        let best = searched.values().copied().fold(f64::INFINITY, f64::min);
        for (pins, seconds) in searched.into_iter().filter(|&(_, seconds)| seconds < RUINOUS * best) {
            let timing = self.kernel.pinned(&pins.parse()?).time(self.args, SAMPLING)?;
            self.measurements().searched.insert(pins, seconds.min(timing.best().as_secs_f64()));
        }
        self.measurements().compared.clear();
        self.log.save()
    }

    pub(crate) fn favourites(&self) -> tegula::Result<Vec<Plan>> {
        self.kernel.plans(self.args, FAVOURITES)
    }

    pub(crate) fn plan(&self, pins: &Pins) -> tegula::Result<Plan> {
        self.kernel.pinned(pins).plan(self.args)
    }

    pub(crate) fn measurements(&mut self) -> &mut Measurements {
        self.log.case(self.name)
    }

    /// Infinite if the plan has not been timed, or is not legal.
    fn seconds(&self, pins: &Pins) -> f64 {
        self.log.seconds(self.name, &pins.to_string()).unwrap_or(f64::INFINITY)
    }

    /// Times the legal plans that the log lacks. Tells whether it now has them all.
    fn measure(&mut self, mut wave: Vec<Pins>) -> Outcome<bool> {
        let mut seen = HashSet::new();
        wave.retain(|pins| {
            seen.insert(pins.clone()) && self.seconds(pins).is_infinite() && self.plan(pins).is_ok()
        });
        for batch in wave.chunks(BATCH) {
            let kernels = Vec::from_iter(batch.iter().map(|pins| self.kernel.pinned(pins)));
            compile_together(&kernels, self.args);
            if self.only_compiles {
                continue;
            }
            for (pins, kernel) in batch.iter().zip(kernels) {
                let timing =
                    kernel.time(self.args, SAMPLING).map_err(|error| format!("with {pins}: {error}"))?;
                self.measurements().searched.insert(pins.to_string(), timing.best().as_secs_f64());
            }
            self.log.save()?;
        }
        Ok(wave.is_empty() || !self.only_compiles)
    }
}

/// Each part, with each of its other values.
fn changes(plan: &Plan) -> impl Iterator<Item = (&str, &str)> {
    plan.parts()
        .iter()
        .flat_map(|(part, _)| plan.alternatives(part).into_iter().map(move |value| (part, value)))
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
