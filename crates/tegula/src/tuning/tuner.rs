//! The search for a faster plan.
//!
//! The cost model says which plans to measure, and measurements correct it. Turns alternate between the plan that is
//! predicted to be the fastest of all, and a change of one part of the fastest so far. The best few then meet in
//! alternating rounds, and their winner must beat the default plan once more.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use tegula_compiler::{Candidate, Search};

use super::entry::Entry;
use super::report::Ending;
use super::trial::{Entrant, Rounds, Trials, compilers};
use super::{Pins, TuneOptions, Tuning};
use crate::measure::{Copies, Stopwatch, duration};
use crate::{Arg, Device, Error, ErrorKind, Kernel, Result, graph};

/// Shares of the budget: for ranking plans beforehand, and for each of the two sets of rounds at the end.
const RANKING_SHARE: f64 = 0.05;
const FINAL_SHARE: f64 = 0.08;
/// Neither of those need be longer than this, in seconds.
const LONGEST_FINAL: f64 = 1.0;
const MOST_RANKED: usize = 1500;
/// Measuring the device's ceilings would take too much of a smaller budget.
const LEAST_BUDGET_FOR_FLOOR: Duration = Duration::from_secs(2);
/// How long a plan is compared with the fastest so far, and in how many rounds at least.
const RACE: Duration = Duration::from_millis(25);
const FEWEST_ROUNDS: usize = 3;
/// Plans that are compiled together are chosen before any of them is measured, so more would be chosen worse.
const LARGEST_BATCH: usize = 8;
const FINALISTS: usize = 5;
/// As multiples of the fastest plan's time: a plan is not tried if it is predicted to take more than the first, gets no
/// race if its first sample takes more than the second, and is no finalist beyond the third.
const PROMISING: f64 = 1.25;
const HOPELESS: f64 = 1.3;
const CLOSE: f64 = 1.03;
/// The least gain for which a plan replaces the default one. Within this of the floor, none is looked for.
const LEAST_GAIN: f64 = 1.01;
/// The search ends after this many plans in a row have gained nothing.
const PATIENCE: usize = 48;

impl Kernel {
    /// Measures the most promising plans for these arguments for up to 9 s, and makes launches follow the fastest.
    ///
    /// The winner applies to this kernel and its clones, on the arguments' device, for tensors of the same shapes and
    /// order in memory. [`Tuning::save`] keeps it for later processes. The kernel's [pins](Self::pinned) are kept.
    ///
    /// It works on copies of the outputs, so the arguments are left as they are. A plan counts only if it gives the default
    /// plan's result, but for rounding, so pass inputs like real ones and not zeros.
    pub fn tune(&self, args: &[Arg<'_>]) -> Result<Tuning> {
        self.tune_with(args, TuneOptions::new())
    }

    /// As [`tune`](Self::tune), with another budget or with reports of progress.
    pub fn tune_with(&self, args: &[Arg<'_>], options: TuneOptions<'_>) -> Result<Tuning> {
        graph::refuse_any_recording("tuning")?;
        let (start, traced) = (Instant::now(), self.traced()?);
        traced.with_call(args, |device, call| {
            let first = traced.first_candidate(device, call)?;
            let appraise = |pins: &_| traced.appraise(device, call, pins).ok();
            let mut search = Search::new(&first, &appraise);
            let earlier = call.steering.and_then(|steering| search.visit(steering.pins.0.clone()));
            let mut copies = Copies::of(self, args)?;
            let mut trials = Trials::new(self, device.clone(), args, copies.args());

            let default = trials.enter(vec![first])?.remove(0);
            let compiling = start.elapsed().as_secs_f64();
            trials.check(&default)?;
            let checking = start.elapsed().as_secs_f64() - compiling;
            let mut stopwatch = trials.stopwatch(&default)?;
            let seconds = Rounds::run(&mut [&mut stopwatch], 1, RACE.min(options.budget / 16))?.seconds(0);
            let report = Tuning {
                entry: Entry { subject: traced.subject(device, call), plan: Pins::new() },
                default_seconds: seconds,
                seconds,
                measured: 1,
                rejected: Vec::new(),
                elapsed: start.elapsed(),
                ending: None,
            };
            let floor =
                (options.budget >= LEAST_BUDGET_FOR_FLOOR).then(|| floor(self, device, args)).flatten();
            let field = vec![Runner { entrant: default, stopwatch, ratio: 1.0 }];
            let tuner = Tuner {
                options,
                start,
                trials,
                search,
                field,
                leader: 0,
                compiling,
                checking,
                floor,
                report,
            };
            let tuning = tuner.run(earlier)?;
            traced.adopt(tuning.entry.clone());
            Ok(tuning)
        })
    }
}

/// In seconds. Tuning can do without it, as it must if there is no memory to measure the ceilings with.
fn floor(kernel: &Kernel, device: &Device, args: &[Arg<'_>]) -> Option<f64> {
    let work = kernel.work(args).ok().filter(|work| !work.is_estimate())?;
    Some(device.floor(&work).ok()?.seconds())
}

struct Runner<'a> {
    entrant: Entrant,
    stopwatch: Stopwatch<'a>,
    /// Its time over the default plan's.
    ratio: f64,
}

struct Tuner<'a, 'o> {
    options: TuneOptions<'o>,
    start: Instant,
    trials: Trials<'a>,
    search: Search<'a>,
    /// The plans that have been measured. The default one is first.
    field: Vec<Runner<'a>>,
    /// The place in it of the fastest.
    leader: usize,
    /// The most seconds that a batch of plans has taken to compile, and those that the last plan took to check.
    compiling: f64,
    checking: f64,
    floor: Option<f64>,
    report: Tuning,
}

impl Tuner<'_, '_> {
    fn run(mut self, earlier: Option<Candidate>) -> Result<Tuning> {
        self.tell()?;
        let until = self.start.elapsed() + self.options.budget.mul_f64(RANKING_SHARE);
        let (start, default) = (self.start, &self.field[0].entrant.candidate);
        let mut waiting =
            self.search.explore(default, |search| search.tried() >= MOST_RANKED || start.elapsed() >= until);
        // An earlier winner is not given up for want of time.
        for entrant in self.trials.enter(Vec::from_iter(earlier))? {
            self.measure(entrant, &mut waiting)?;
        }
        let ending = self.search(waiting)?;
        self.confirm()?;
        Ok(Tuning { ending: Some(ending), elapsed: self.start.elapsed(), ..self.report })
    }

    fn search(&mut self, mut waiting: Vec<Candidate>) -> Result<Ending> {
        let (mut changes, mut turns, mut last_gain) = (HashMap::new(), 0.., 0);
        loop {
            let is_near_floor = self.floor.is_some_and(|floor| self.report.seconds <= LEAST_GAIN * floor);
            // The ceilings are only what other kernels reach, so a plan that counts clearly less work is still tried.
            let bar = self.field[self.leader].ratio * if is_near_floor { 1.0 / CLOSE } else { PROMISING };
            let take =
                |turn| self.choose(&waiting, bar, turn, &mut changes).map(|place| waiting.remove(place));
            let batch = Vec::from_iter(turns.by_ref().take(compilers().min(LARGEST_BATCH)).map_while(take));
            if batch.is_empty() || turns.start > last_gain + PATIENCE {
                return Ok(if is_near_floor { Ending::Floor } else { Ending::Exhausted });
            }
            if !self.has_time_for(&batch[0], self.compiling) {
                return Ok(Ending::Budget);
            }
            let began = Instant::now();
            let entrants = self.trials.enter(batch)?;
            self.compiling = self.compiling.max(began.elapsed().as_secs_f64());
            for entrant in entrants {
                if !self.has_time_for(&entrant.candidate, 0.0) {
                    return Ok(Ending::Budget);
                }
                let best = self.field[self.leader].ratio;
                self.measure(entrant, &mut waiting)?;
                if self.field[self.leader].ratio * LEAST_GAIN < best {
                    last_gain = turns.start;
                }
                self.tell()?;
            }
        }
    }

    /// The place of the next plan to measure, if any is predicted to come under `bar`. `changes` counts the times
    /// that each part has been the one to change.
    fn choose(
        &self,
        waiting: &[Candidate],
        bar: f64,
        turn: usize,
        changes: &mut HashMap<String, usize>,
    ) -> Option<usize> {
        let leader = &self.field[self.leader].entrant.candidate;
        let predicted = waiting.iter().map(|candidate| self.predict(candidate)).enumerate();
        let mut promising = Vec::from_iter(predicted.filter(|&(_, ratio)| ratio < bar));
        promising.sort_by(|left, right| left.1.total_cmp(&right.1));
        let single_changes = promising.iter().filter_map(|&(place, _)| {
            let [part] = Vec::from_iter(differences(leader, &waiting[place])).try_into().ok()?;
            Some((part, place))
        });
        let least_tried = single_changes.min_by_key(|(part, _)| changes.get(*part).copied().unwrap_or(0));
        match least_tried.filter(|_| !turn.is_multiple_of(3)) {
            Some((part, place)) => {
                *changes.entry(part.to_owned()).or_default() += 1;
                Some(place)
            }
            None => promising.first().map(|&(place, _)| place),
        }
    }

    /// A plan's time over the default one's, if the model errs as it did for the measured plans that are most like it.
    fn predict(&self, candidate: &Candidate) -> f64 {
        let (mut sum, mut weights) = (0.0, 0.0);
        for Runner { entrant: Entrant { candidate: known, .. }, ratio, .. } in &self.field {
            let weight = (-2.0 * differences(known, candidate).len() as f64).exp();
            sum += weight * (ratio / known.appraisal.nanoseconds).ln();
            weights += weight;
        }
        candidate.appraisal.nanoseconds * (sum / weights).exp()
    }

    /// Whether the budget allows so many seconds of compiling, a plan's trial, and the final rounds after it.
    fn has_time_for(&self, candidate: &Candidate, compiling: f64) -> bool {
        let (ratio, default, leader) =
            (self.predict(candidate), self.report.default_seconds, self.report.seconds);
        let race = RACE.as_secs_f64().max(FEWEST_ROUNDS as f64 * (ratio * default + leader));
        let trial = compiling + self.checking + 3.0 * ratio * default + race;
        let finals = (2.0 * self.final_seconds()).max(FEWEST_ROUNDS as f64 * (default + leader));
        self.start.elapsed().as_secs_f64() + trial + finals <= self.options.budget.as_secs_f64()
    }

    fn final_seconds(&self) -> f64 {
        (FINAL_SHARE * self.options.budget.as_secs_f64()).min(LONGEST_FINAL)
    }

    fn measure(&mut self, entrant: Entrant, waiting: &mut Vec<Candidate>) -> Result<()> {
        let began = Instant::now();
        let fault = match self.trials.check(&entrant) {
            Err(error) if error.kind() != ErrorKind::Device => Some(error.message().to_owned()),
            outcome => outcome?,
        };
        self.checking = began.elapsed().as_secs_f64();
        if let Some(why) = fault {
            self.report.rejected.push((Pins(entrant.candidate.pins), why));
            return Ok(());
        }
        let (mut stopwatch, leader) = (self.trials.stopwatch(&entrant)?, &mut self.field[self.leader]);
        let mut ratio = stopwatch.sample()? / self.report.seconds;
        if ratio > HOPELESS {
            ratio = ratio.min(stopwatch.sample()? / leader.stopwatch.sample()?);
        }
        if ratio <= HOPELESS {
            ratio = Rounds::run(&mut [&mut leader.stopwatch, &mut stopwatch], FEWEST_ROUNDS, RACE)?.ratio(1);
        }
        let runner = Runner { entrant, stopwatch, ratio: ratio * leader.ratio };
        if ratio < 1.0 {
            waiting.extend(self.search.neighbours(&runner.entrant.candidate));
            self.leader = self.field.len();
        }
        self.field.push(runner);
        self.report.measured += 1;
        self.report_winner(self.leader, self.field[self.leader].ratio);
        Ok(())
    }

    /// The fastest of many plans is also the luckiest, so it counts only if it wins again in rounds of its own.
    fn confirm(&mut self) -> Result<()> {
        let (length, bar) = (duration(self.final_seconds()), self.field[self.leader].ratio * CLOSE);
        let room = (length.as_secs_f64() / (FEWEST_ROUNDS as f64 * self.report.seconds)) as usize;
        self.field[1..].sort_by(|left, right| left.ratio.total_cmp(&right.ratio));
        let close = self.field[1..].iter().take_while(|runner| runner.ratio <= bar).count();
        self.field.truncate(1 + close.min(FINALISTS).min(room.max(1)));
        if self.field.len() > 2 {
            let mut stopwatches =
                Vec::from_iter(self.field[1..].iter_mut().map(|runner| &mut runner.stopwatch));
            let rounds = Rounds::run(&mut stopwatches, FEWEST_ROUNDS, length)?;
            let places = 0..stopwatches.len();
            let best = places.min_by(|&left, &right| rounds.seconds(left).total_cmp(&rounds.seconds(right)));
            self.field.swap(1, 1 + best.unwrap_or(0));
        }
        self.report_winner(0, 1.0);
        if let [default, best, ..] = &mut self.field[..] {
            let rounds =
                Rounds::run(&mut [&mut default.stopwatch, &mut best.stopwatch], FEWEST_ROUNDS, length)?;
            self.report.default_seconds = rounds.seconds(0);
            match rounds.wins_clearly(1) && rounds.ratio(1) * LEAST_GAIN <= 1.0 {
                true => self.report_winner(1, rounds.ratio(1)),
                false => self.report_winner(0, 1.0),
            }
        }
        Ok(())
    }

    fn report_winner(&mut self, place: usize, ratio: f64) {
        let mut pins = self.field[place].entrant.candidate.pins.clone();
        pins.retain(|part, _| self.report.entry.subject.pinned.get(part).is_none());
        (self.report.entry.plan, self.report.seconds) = (Pins(pins), ratio * self.report.default_seconds);
    }

    fn tell(&mut self) -> Result<()> {
        self.report.elapsed = self.start.elapsed();
        match (self.options.watcher)(&self.report).is_break() {
            true => Err(Error::argument(format!(
                "the tuning of `{}` was stopped",
                self.report.entry.subject.kernel
            ))),
            false => Ok(()),
        }
    }
}

/// The parts that two plans pin differently.
fn differences<'a>(first: &'a Candidate, second: &'a Candidate) -> BTreeSet<&'a str> {
    let parts = first.pins.keys().chain(second.pins.keys());
    parts.filter(|&part| first.pins.get(part) != second.pins.get(part)).map(String::as_str).collect()
}
