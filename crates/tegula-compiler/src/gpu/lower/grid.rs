//! One nest as an entry: its roles, and how a program finds its blocks.

use std::collections::HashMap;

use tegula_ir::{Axis, BinaryOp, CompareOp, DType, Split};

use super::barriers::Hazards;
use super::carry::paired;
use super::frame::Frame;
use super::shared::SharedMemory;
use super::{Entry, Lowering};
use crate::class::NARROW_LIMIT;
use crate::facts::Facts;
use crate::gpu::layout::{LANE_BITS, WARP};
use crate::gpu::outline::{Item, Nest};
use crate::gpu::plan::Traversal;
use crate::gpu::snapshots::stored_by;
use crate::machine::gpu::{Grid, Instruction};
use crate::machine::{Control, Reg};

const WARPGROUP: u32 = 4 * WARP;
/// The registers of a multiprocessor, and those that a loader needs for rectangles and for other windows.
const ALL_REGISTERS: u32 = 64 << 10;
const LOADER_REGISTERS: [u32; 2] = [24, 40];
/// The threads for each multiprocessor, when every program takes some of the workspace.
const CROWDED_THREADS: u32 = 1024;

/// One split's share of the grid.
#[derive(Clone, Copy)]
struct Dimension {
    split: Split,
    /// The number of its blocks, or a bound on that if the host cannot tell.
    count: Reg,
    is_exact: bool,
}

/// How the programs that are started cover the grid.
struct Cover {
    dimensions: Vec<Dimension>,
    tasks: Reg,
    /// If there are fewer programs than tasks, how many.
    programs: Option<Reg>,
}

impl Lowering<'_> {
    pub(super) fn launch_nest(&mut self, number: usize) {
        let (nest, host_lengths) = (&self.whole_plan.outline.nests[number], self.survey.lengths.clone());
        self.plan = &self.whole_plan.nests[number];
        self.plan.blocks.iter().for_each(|(&block, &size)| self.survey.lengths.set_block(block, size));
        let exported = self.export_results(nest);
        let (mut cover, most_programs) = self.cover(nest, number);
        let (used, was_crowded) = (self.workspace.used, self.crowded.contains(&number));
        let started = cover.programs.unwrap_or(cover.tasks);
        self.launch(|this, [thread, program, programs, shared]| {
            let threads = this.plan.threads + this.loader_threads();
            let most_started = this.code.facts(started).high.clamp(2, NARROW_LIMIT.into()) as u64;
            for (reg, facts) in [
                (thread, Facts::up_to((threads - 1).into())),
                (program, Facts::up_to(most_started - 1)),
                (programs, Facts::up_to(most_started)),
            ] {
                this.code.assume(reg, facts);
            }
            this.code.assume(shared, Facts::up_to(1 << 18).multiple_of(1024));
            let lane_bits = this.code.literal(LANE_BITS as i32);
            let mut warp = this.code.binary(BinaryOp::Shr, thread, lane_bits);
            if this.target.is_nvidia() {
                // This tells the driver that all lanes agree, so that it keeps what follows in uniform registers.
                warp = this.code.issue(Instruction::Broadcast, &[warp], None, &[DType::I32])[0];
            }
            this.code.assume(warp, Facts::up_to(31));
            let (stored, shared) =
                (stored_by(this.kernel, &nest.region().ops), SharedMemory::new(shared, this.plan));
            this.entry =
                Entry { thread, warp, program, most_programs, stored, shared, ..Entry::new(number, thread) };
            cover.programs = cover.programs.map(|_| this.code.cast(programs, DType::I64));
            this.scoped(|this| this.run_roles(nest, &cover));
            let resident_programs = this.plan.resident_programs;
            Grid {
                programs: started,
                threads,
                shared_bytes: this.entry.shared.peak as u32,
                resident_programs,
                maps: std::mem::take(&mut this.entry.maps),
            }
        });
        if !was_crowded
            && (nest.has_one_program() || cover.programs.is_some() && self.plan.persistent.is_some())
        {
            self.crowded.remove(&number);
        }
        self.bind_exports(exported);
        (self.workspace.used, self.survey.lengths) = (used, host_lengths);
    }

    /// Also gives a bound on the number of programs that holds for the whole launch.
    fn cover(&mut self, nest: &Nest, number: usize) -> (Cover, Reg) {
        let one = self.code.int(1);
        let (mut dimensions, mut tasks, mut most) = (Vec::new(), one, one);
        for split in nest.splits() {
            let (capacity, is_exact) = (self.capacity(split.span), self.host_knows_axis(split.span));
            let bound = self.pieces(capacity, self.block_size(split));
            let count = if is_exact { self.block_count(split) } else { bound };
            let shares = if self.plan.traversal == Traversal::Paired(split.block) {
                self.pieces(count, 2)
            } else {
                count
            };
            (tasks, most) = (self.saturating_product(tasks, shares), self.saturating_product(most, bound));
            dimensions.push(Dimension { split, count, is_exact });
        }
        let crowded = self.crowded.contains(&number).then_some(CROWDED_THREADS / self.plan.threads);
        let few = self.plan.persistent.or(crowded).map(|each| u64::from(each * self.target.multiprocessors));
        let limit = few
            .or((self.code.facts(tasks).high > NARROW_LIMIT.into()).then_some(NARROW_LIMIT))
            .map(|limit| self.code.size(limit));
        let programs = limit.map(|limit| self.code.min(tasks, limit));
        (Cover { dimensions, tasks, programs }, limit.map_or(most, |limit| self.code.min(most, limit)))
    }

    /// A whole warpgroup if the others need its registers.
    fn loader_threads(&self) -> u32 {
        match self.plan.has_loader() {
            true if self.plan.threads > WARPGROUP => WARPGROUP,
            true => WARP,
            false => 0,
        }
    }

    fn run_roles(&mut self, nest: &Nest, cover: &Cover) {
        let (threads, loaders) = (self.plan.threads, self.loader_threads());
        if loaders == 0 {
            return self.run_role(nest, cover);
        }
        self.init_barriers();
        self.code
            .effect(Instruction::Barrier { number: 0, threads: threads + loaders, orders_global: true }, &[]);
        let first_warp = self.code.literal((threads / WARP).cast_signed());
        let loads = self.code.compare(CompareOp::Ge, self.entry.warp, first_warp);
        self.either(loads, |this, loads| {
            if loaders == WARPGROUP {
                let each =
                    ALL_REGISTERS / this.plan.resident_programs.unwrap_or(1) / (threads + loaders) / 8 * 8;
                let few = LOADER_REGISTERS[usize::from(this.plan.has_intricate_windows())];
                let count = if loads { few } else { (each + (each - few) * loaders / threads) / 8 * 8 };
                this.code.effect(Instruction::SetRegisters { count, grows: !loads }, &[]);
            }
            (this.entry.is_loader, this.entry.hazards) = (loads, Hazards::default());
            if !loads {
                return this.run_role(nest, cover);
            }
            let is_first = this.code.compare(CompareOp::Eq, this.entry.warp, first_warp);
            this.provided(is_first, |this| {
                let is_elected = this.code.issue(Instruction::Elect, &[], None, &[DType::Bool])[0];
                this.provided(is_elected, |this| this.run_role(nest, cover));
            });
        });
    }

    fn run_role(&mut self, nest: &Nest, cover: &Cover) {
        self.start_rings();
        if !self.entry.is_loader && !self.plan.alternating.is_empty() {
            self.start_turns();
        }
        let program = self.code.cast(self.entry.program, DType::I64);
        self.under_guards(0, &mut |this| match cover.programs {
            None => this.run_task(nest, cover, program),
            Some(programs) => this.count([program, cover.tasks, programs], |this, task| {
                this.code.stop_hoisting();
                this.run_task(nest, cover, task);
            }),
        });
        if !self.entry.is_loader
            && self.plan.gathered_stores.values().any(|gathering| gathering.window.is_some())
        {
            self.code.effect(Instruction::AwaitWindowStores(0), &[]);
        }
    }

    fn run_task(&mut self, nest: &Nest, cover: &Cover, task: Reg) {
        let dimensions = &cover.dimensions[..];
        let count_of = |block: Axis| {
            dimensions
                .iter()
                .find(|dimension| dimension.split.block == block)
                .map_or(task, |dimension| dimension.count)
        };
        let (mut rest, mut numbers) = (task, HashMap::new());
        match self.plan.traversal {
            Traversal::InOrder => {}
            Traversal::Along(block) => {
                numbers.insert(block, self.take_digit(&mut rest, count_of(block)));
            }
            Traversal::Backwards => rest = self.in_order(task, cover.tasks, true),
            Traversal::Banded { rows, columns, band } => {
                let area = self.saturating_product(count_of(rows), count_of(columns));
                let place = self.take_digit(&mut rest, area);
                let [row, column] = self.banded(place, [count_of(rows), count_of(columns)], band);
                numbers.extend([(rows, row), (columns, column)]);
            }
            Traversal::Paired(block) => {
                let pairs = self.pieces(count_of(block), 2);
                numbers.insert(block, self.take_digit(&mut rest, pairs));
            }
        }
        let is_left = |dimension: &&Dimension| {
            !numbers.contains_key(&dimension.split.block) && self.code.facts(dimension.count).high > 1
        };
        let others: Vec<&Dimension> = dimensions.iter().filter(is_left).collect();
        for (place, dimension) in others.into_iter().enumerate().rev() {
            let number = if place == 0 { rest } else { self.take_digit(&mut rest, dimension.count) };
            numbers.insert(dimension.split.block, number);
        }
        for dimension in dimensions {
            // A task that exists has each of its numbers below the count.
            match self.code.facts(dimension.count).high {
                most @ 2.. => self
                    .code
                    .assume(numbers[&dimension.split.block], Facts { low: 0, high: most - 1, zeros: 0 }),
                _ => drop(numbers.insert(dimension.split.block, self.code.int(0))),
            }
        }
        let Traversal::Paired(block) = self.plan.traversal else {
            return self.run_program(nest, dimensions, &numbers);
        };
        let (low, count) = (numbers[&block], count_of(block));
        let (high, [zero, one, two]) =
            (self.in_order(low, count, true), [0, 1, 2].map(|constant| self.code.int(constant)));
        let is_middle = self.code.compare(CompareOp::Eq, low, high);
        let turns = self.code.select(is_middle, one, two);
        self.count_up(turns, |this, turn| {
            this.code.stop_hoisting();
            let is_first = this.code.compare(CompareOp::Eq, turn, zero);
            numbers.insert(block, this.code.select(is_first, high, low));
            this.run_program(nest, dimensions, &numbers);
        });
    }

    fn take_digit(&mut self, number: &mut Reg, base: Reg) -> Reg {
        if self.code.facts(base).high <= 1 {
            return self.code.int(0);
        }
        let digit = self.code.binary(BinaryOp::Rem, *number, base);
        *number = self.code.div(*number, base);
        digit
    }

    /// Down each column of a band, across the band, and then on to the next band.
    fn banded(&mut self, mut place: Reg, [rows, columns]: [Reg; 2], band: u64) -> [Reg; 2] {
        let (band, one) = (self.code.size(band), self.code.int(1));
        let band_area = self.saturating_product(columns, band);
        let mut within = self.take_digit(&mut place, band_area);
        let top = self.code.mul(place, band);
        let left = self.code.sub(rows, top);
        let height = self.code.min(left, band);
        let height = self.code.max(height, one);
        let down = self.take_digit(&mut within, height);
        [self.code.add(top, down), within]
    }

    fn run_program(&mut self, nest: &Nest, dimensions: &[Dimension], numbers: &HashMap<Axis, Reg>) {
        self.run_items(&nest.items, dimensions, numbers);
        self.entry.hazards.forget_tensors();
    }

    fn run_items(&mut self, items: &[Item], dimensions: &[Dimension], numbers: &HashMap<Axis, Reg>) {
        let Some(place) = items.iter().position(|item| matches!(item, Item::Enter(_))) else {
            return self.with_interior(&self.plan.interior, |this| {
                for (load, layout) in &this.plan.early_loads {
                    this.evaluate(*load, &Frame::of(layout.clone()));
                }
                this.run_plain_items(items);
            });
        };
        self.run_plain_items(&items[..place]);
        let Item::Enter(split) = items[place] else { return };
        let number = numbers[&split.block];
        let exists = if dimensions.iter().any(|dimension| dimension.split == split && dimension.is_exact) {
            self.code.literal(true)
        } else {
            let count = self.block_count(split);
            self.code.compare(CompareOp::Lt, number, count)
        };
        self.provided(exists, |this| {
            this.enter_block(split, number);
            this.run_items(&items[place + 1..], dimensions, numbers);
        });
    }

    fn run_plain_items(&mut self, items: &[Item]) {
        for item in items {
            match item {
                Item::Run(id) => self.run(*id),
                Item::Pass { from, to } if !self.entry.is_loader => self.pass(&paired(from, to)),
                _ => {}
            }
        }
    }
}
