//! Checks and times plans, on copies of the tensors that they write.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use tegula_compiler::Candidate;
use tegula_runtime::Pool;

use crate::measure::{Copies, Stopwatch, dense_bytes};
use crate::{Arg, Device, Kernel, Result, Role};

/// As much as a main thread has, since the compiler recurses through a kernel's expressions.
const COMPILER_STACK_BYTES: usize = 8 << 20;

/// A plan, and the kernel that follows it.
pub(super) struct Entrant {
    pub(super) candidate: Candidate,
    kernel: Kernel,
}

pub(super) struct Trials<'a> {
    kernel: &'a Kernel,
    device: Device,
    args: &'a [Arg<'a>],
    /// Every plan is timed on the same memory.
    timed: Vec<Arg<'a>>,
    /// The bytes of each output, as the first plan wrote them.
    expected: Option<Vec<Vec<u8>>>,
}

impl<'a> Trials<'a> {
    /// `timed` are [copies](Copies) of `args`.
    pub(super) fn new(kernel: &'a Kernel, device: Device, args: &'a [Arg<'a>], timed: Vec<Arg<'a>>) -> Self {
        Self { kernel, device, args, timed, expected: None }
    }

    /// Compiles these plans together.
    pub(super) fn enter(&self, candidates: Vec<Candidate>) -> Result<Vec<Entrant>> {
        let entrant = |candidate: Candidate| {
            let kernel = self.kernel.with_pins(|pins| pins.clone_from(&candidate.pins));
            kernel.traced()?.winners.ignore_records();
            Ok(Entrant { candidate, kernel })
        };
        let entrants: Vec<Entrant> = candidates.into_iter().map(entrant).collect::<Result<_>>()?;
        compile_together(&Vec::from_iter(entrants.iter().map(|entrant| entrant.kernel.clone())), self.args);
        Ok(entrants)
    }

    /// Runs a plan once. Gives what is wrong with it, if its result is not that of the first plan.
    pub(super) fn check(&mut self, Entrant { kernel, .. }: &Entrant) -> Result<Option<String>> {
        let mut copies = Copies::of(kernel, self.args)?;
        let mut args = copies.args();
        kernel.launch(&mut args)?;
        let outputs = || {
            kernel.parameters().into_iter().flatten().zip(&args).filter(|pair| pair.0.role() == Role::Output)
        };
        // SAFETY: the arguments borrow their elements, on this device.
        let found = outputs().map(|(_, arg)| unsafe { dense_bytes(&self.device, arg.argument) });
        let found: Vec<Vec<u8>> = found.collect::<Result<_>>()?;
        let Some(expected) = &self.expected else {
            self.expected = Some(found);
            return Ok(None);
        };
        let difference =
            outputs().zip(expected.iter().zip(&found)).find_map(|((output, _), (expected, found))| {
                let (place, [expected, found]) =
                    tegula_ir::first_difference(output.dtype(), expected, found)?;
                Some(format!(
                    "element {place} of `{}` is {found}, and {expected} with the default plan",
                    output.name()
                ))
            });
        Ok(difference)
    }

    pub(super) fn stopwatch(&self, entrant: &Entrant) -> Result<Stopwatch<'a>> {
        let (kernel, mut args) =
            (entrant.kernel.clone(), Vec::from_iter(self.timed.iter().map(|arg| Arg { ..*arg })));
        // SAFETY: the arguments borrow their memory for `'a`. Stopwatches share it, but this thread runs one at a time.
        unsafe { Stopwatch::new(&self.device, move || kernel.launch(&mut args)) }
    }
}

/// How many plans can be compiled at once.
pub(super) fn compilers() -> usize {
    Pool::global().map_or(1, Pool::threads)
}

/// Compiles what launches of `kernels` on `args` need, on all cores. A failure is left for the launch to report.
pub fn compile_together(kernels: &[Kernel], args: &[Arg<'_>]) {
    let next = AtomicUsize::new(0);
    let compile = || {
        while let Some(kernel) = kernels.get(next.fetch_add(1, Relaxed)) {
            let Ok(traced) = kernel.traced() else { continue };
            let _ = traced.with_call(args, |device, call| traced.compiled.prepare(device.backend(), call));
        }
    };
    thread::scope(|scope| {
        for _ in 1..compilers().min(kernels.len()) {
            // Without another thread, this one does its share.
            let _ = thread::Builder::new().stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, compile);
        }
        compile();
    });
}

/// The seconds of each stopwatch in each round. Every round starts with another, so none gains from its place.
pub(super) struct Rounds(Vec<Vec<f64>>);

impl Rounds {
    /// Runs at least `fewest` rounds, and more until `length` has passed.
    pub(super) fn run(
        stopwatches: &mut [&mut Stopwatch<'_>],
        fewest: usize,
        length: Duration,
    ) -> Result<Self> {
        let (start, count, mut rounds) = (Instant::now(), stopwatches.len(), Vec::new());
        while rounds.len() < fewest || start.elapsed() < length {
            let mut round = vec![0.0; count];
            for number in (0..count).map(|turn| (turn + rounds.len()) % count) {
                round[number] = stopwatches[number].sample()?.max(f64::MIN_POSITIVE.sqrt());
            }
            rounds.push(round);
        }
        Ok(Self(rounds))
    }

    /// The lower quartile, since disturbances only ever add time.
    pub(super) fn seconds(&self, number: usize) -> f64 {
        quantile(self.0.iter().map(|round| round[number]), 4)
    }

    /// One stopwatch's time over the first's: the median of the rounds, or by their quartiles if that is less favourable.
    pub(super) fn ratio(&self, number: usize) -> f64 {
        quantile(self.0.iter().map(|round| round[number] / round[0]), 2)
            .max(self.seconds(number) / self.seconds(0))
    }

    /// Whether a stopwatch beat the first in more rounds than chance would give it.
    pub(super) fn wins_clearly(&self, number: usize) -> bool {
        let (wins, rounds) = (self.0.iter().filter(|round| round[number] < round[0]).count(), self.0.len());
        wins == rounds || wins as f64 >= rounds as f64 / 2.0 + (rounds as f64).sqrt()
    }
}

/// The value that has one in `parts` of the others below it.
fn quantile(values: impl Iterator<Item = f64>, parts: usize) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / parts]
}
