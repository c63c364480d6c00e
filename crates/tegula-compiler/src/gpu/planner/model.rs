//! Estimates a plan's time from counted work: issue slots, traffic through L2 and memory, occupancy, waves and launches.
//!
//! It ranks the plans that tuning tries. The rates are those of a multiprocessor of sm_80 or sm_90, and
//! have not been fitted to a card.

use std::collections::BTreeMap;

use tegula_ir::{Access, Elementwise, OpId, OpKind, Split, TensorId, Value};

use super::cycles::{BYTES_PER_CYCLE, PROGRAM_CYCLES, step_cycles};
use super::scopes::Scopes;
use crate::gpu::Target;
use crate::gpu::layout::{Layout, WARP};
use crate::gpu::outline::Step;
use crate::gpu::plan::{Method, NestPlan, Plan};
use crate::survey::{Survey, cone};

const CYCLES_PER_NANOSECOND: f64 = 1.7;
const LAUNCH_CYCLES: f64 = 4000.0;
/// Each multiprocessor's share of memory's bandwidth.
const MEMORY_BYTES_PER_CYCLE: f64 = 13.0;
const LATENCY_CYCLES: f64 = 600.0;
const SECTOR_BYTES: u64 = 32;
/// What one multiprocessor has.
const LANES: f64 = 128.0;
const MOST_THREADS: u64 = 2048;
const MOST_PROGRAMS: u64 = 32;
const REGISTERS: u64 = 65_536;
/// The registers that a thread needs besides those for a tile.
const OTHER_REGISTERS: u64 = 32;
/// A shuffle or a barrier, with the wait for it.
const EXCHANGE_CYCLES: f64 = 30.0;
/// Working out a thread's positions and masks.
const THREAD_SLOTS: f64 = 20.0;

/// What one program does.
#[derive(Default)]
struct Program {
    /// Cycles for which it has the multiprocessor's arithmetic to itself.
    busy: f64,
    /// Cycles for which it waits, and other programs can run.
    waiting: f64,
    /// To and from L2.
    bytes: f64,
    registers: u64,
    tensor_bytes: BTreeMap<TensorId, f64>,
}

struct Counter<'a, 'k> {
    survey: &'a Survey<'k>,
    scopes: Scopes,
    plan: &'a NestPlan,
}

pub(in crate::gpu) fn estimate(mut survey: Survey<'_>, plan: &Plan, target: &Target) -> f64 {
    plan.host_blocks.iter().for_each(|(&block, &size)| survey.lengths.set_block(block, size));
    let mut cycles = Vec::new();
    for (nest, plan) in plan.outline.nests.iter().zip(&plan.nests) {
        plan.blocks.iter().for_each(|(&block, &size)| survey.lengths.set_block(block, size));
        cycles.push(Counter { survey: &survey, scopes: Scopes::of(survey.kernel, nest), plan }.grid(target));
    }
    host_cycles(&survey, &plan.outline.steps, &cycles) / CYCLES_PER_NANOSECOND
}

fn host_cycles(survey: &Survey<'_>, steps: &[Step], grids: &[f64]) -> f64 {
    let cycles = |step: &Step| match step {
        Step::Launch(number) => LAUNCH_CYCLES + grids[*number],
        Step::Control(id, regions) => {
            let trips: f64 =
                survey.kernel.ops[*id].kind.splits().iter().map(|&split| count(survey, split)).product();
            trips * regions.iter().map(|steps| host_cycles(survey, steps, grids)).sum::<f64>()
        }
    };
    steps.iter().map(cycles).sum()
}

fn count(survey: &Survey<'_>, split: Split) -> f64 {
    survey.lengths.estimate(split.span).div_ceil(survey.lengths.estimate(split.block)) as f64
}

/// The time of several things that go on at once, and get in each other's way when they take about as long.
pub(super) fn overlapped<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(4)).sum::<f64>().powf(0.25)
}

impl Counter<'_, '_> {
    fn grid(&self, target: &Target) -> f64 {
        let threads = f64::from(self.plan.threads);
        let mut program =
            Program { busy: THREAD_SLOTS * threads / LANES, waiting: PROGRAM_CYCLES, ..Program::default() };
        self.scopes.ops.iter().for_each(|&id| self.add(id, &mut program));

        let multiprocessors = f64::from(target.multiprocessors);
        let programs: f64 = self.scopes.grid.iter().map(|&split| count(self.survey, split)).product();
        let each = (programs / multiprocessors).ceil();
        let waves = (each / self.resident_programs(program.registers, target) as f64).ceil();
        let bytes: f64 = program.tensor_bytes.values().sum();
        let from_memory = if bytes > target.l2_bytes as f64 { bytes } else { 0.0 };
        overlapped([
            each * program.busy,
            waves * (program.busy + program.waiting),
            each * program.bytes / BYTES_PER_CYCLE,
            from_memory / multiprocessors / MEMORY_BYTES_PER_CYCLE,
        ])
    }

    fn resident_programs(&self, registers: u64, target: &Target) -> u64 {
        let threads = u64::from(self.plan.threads);
        let shared: u64 = self.plan.feeds.iter().map(|feed| feed.slots * feed.slot_bytes()).sum();
        let limits = [
            MOST_PROGRAMS,
            MOST_THREADS / threads,
            REGISTERS / (threads * (registers + OTHER_REGISTERS)),
            u64::from(target.shared_bytes) / (shared + self.plan.staging_bytes()).max(1),
        ];
        let asked = self.plan.resident_programs.filter(|_| !self.plan.products.is_empty());
        asked.map_or_else(|| limits.into_iter().min().unwrap_or(1).max(1), u64::from)
    }

    fn add(&self, id: OpId, program: &mut Program) {
        let (kernel, op) = (self.survey.kernel, &self.survey.kernel.ops[id]);
        let trips: f64 =
            self.scopes.loops_around(kernel, id).map(|split| count(self.survey, split)).product();
        if let Some(access) = op.kind.access() {
            self.add_traffic(access, trips, program);
        }
        if let Some(product) = self.plan.products.get(&id) {
            let step = step_cycles(product, self.plan.threads, self.plan.products.len() > 1);
            // Operands are asked for as many steps ahead as there are spare slots.
            let feeds =
                self.plan.sources.get(&id).into_iter().flatten().map(|source| &self.plan.feeds[source.0]);
            let ahead = feeds.map(|feed| if feed.method == Method::Write { 0 } else { feed.slots - 1 }).max();
            let hidden = ahead.unwrap_or(0) as f64 * step;
            program.busy += trips * step;
            program.waiting += trips * (overlapped([LATENCY_CYCLES, hidden]) - hidden);
            return;
        }
        let kept = op.results.first().and_then(|result| self.plan.values.get(result));
        if let Some(stage) = self.plan.stores.get(&id).or(kept).filter(|_| op.kind.regions().is_empty()) {
            self.add_stage(&op.kind, &stage.layout, trips, program);
        }
    }

    /// A stage pays for every register of its layout, whether or not a position lies there.
    fn add_stage(&self, op: &OpKind, layout: &Layout, trips: f64, program: &mut Program) {
        let (survey, held) = (self.survey, layout.count() as f64);
        let threads = f64::from(self.plan.threads);
        let sweeps = (survey.lengths.volume(&survey.domain(op)) as f64 / (held * threads)).ceil();
        let is_worked_out =
            |value: Value| survey.is_pointwise(value) && !self.plan.values.contains_key(&value);
        let definitions = || {
            let values = cone(survey.kernel, op.operands(), is_worked_out).into_iter();
            values.filter(|&value| is_worked_out(value)).filter_map(|value| survey.kernel.definition(value))
        };
        let slots = |op: &OpKind| if matches!(op, OpKind::Map(Elementwise::Math(_), _)) { 12.0 } else { 1.0 };
        program.busy +=
            trips * sweeps * held * threads * (1.0 + definitions().map(slots).sum::<f64>()) / LANES;
        if definitions().any(|op| op.access().is_some()) {
            program.waiting += trips * sweeps * LATENCY_CYCLES;
        }
        if matches!(op, OpKind::Reduce { .. } | OpKind::Scan { .. } | OpKind::Mma { .. }) {
            let exchanges = f64::from(self.plan.threads.ilog2());
            program.busy += trips * exchanges * threads / f64::from(WARP);
            program.waiting += trips * exchanges * EXCHANGE_CYCLES;
        }
        program.registers = program.registers.max(layout.count() as u64);
    }

    fn add_traffic(&self, access: &Access, trips: f64, program: &mut Program) {
        let (kernel, lengths) = (self.survey.kernel, &self.survey.lengths);
        let axes = kernel.union_of_axes(access.index.iter().copied());
        let element = kernel.tensors[access.tensor].dtype.bytes() as u64;
        let run =
            self.survey.grain(access).map_or(1, |grain| lengths.estimate(grain)).saturating_mul(element);
        let waste = SECTOR_BYTES.max(run) as f64 / run as f64;
        program.bytes += trips * lengths.volume(&axes) as f64 * element as f64 * waste;

        program.tensor_bytes.insert(access.tensor, self.survey.tensor_bytes(access.tensor));
    }
}
