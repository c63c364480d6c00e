//! `parallel`: the grid of programs, and its sharing among threads.

use tegula_ir::{Axis, BinaryOp, CompareOp, DType, OpKind, Region, Split};

use super::buffer::{Arena, saturating_product};
use super::cursor::Cursor;
use super::{Binding, Lowering};
use crate::cpu::plan::Shrinking;
use crate::machine::{Control, Reg};

/// A product runs at the rate of its multiplications. Other stages mostly wait for the caches.
const PRODUCT_NANOSECONDS_PER_SLOT: f64 = 0.1;
const NANOSECONDS_PER_SLOT: f64 = 0.25;
/// A thread is not worth waking for less work than this.
const NANOSECONDS_PER_THREAD: i64 = 2000;
/// With this many programs for each thread, an uneven last round hardly matters.
const PLENTY_OF_PROGRAMS: i64 = 8;

impl Lowering<'_> {
    pub(super) fn parallel(&mut self, splits: &[Split], body: &Region) {
        let Some(threads) = self.threads.take() else { return self.nested_parallel(splits, body) };
        let nanoseconds = self.estimate_nanoseconds(splits, body);
        let sizes = self.balanced_sizes(splits, threads, nanoseconds);
        let counts: Vec<Reg> =
            splits.iter().zip(&sizes).map(|(&split, &size)| self.block_count(split, size)).collect();
        let programs = self.product(&counts);
        self.fork(programs, nanoseconds, |this, scratch, share| {
            let workspace = std::mem::replace(&mut this.arena, Arena::new(&mut this.code, scratch));
            this.for_range(share, 1, |this, mut program| {
                for (number, &split) in splits.iter().enumerate().rev() {
                    let count = counts[number];
                    let block =
                        if number == 0 { program } else { this.code.binary(BinaryOp::Rem, program, count) };
                    let block = if this.code.as_int(count) == Some(1) { this.code.int(0) } else { block };
                    this.enter_block(split, sizes[number], block);
                    program = this.code.div(program, count);
                }
                this.region(body);
            });
            this.finish_streaming();
            std::mem::replace(&mut this.arena, workspace).peak()
        });
        self.threads = Some(threads);
    }

    fn nested_parallel(&mut self, splits: &[Split], body: &Region) {
        let Some((&split, rest)) = splits.split_first() else {
            return self.with_temporaries(|this| this.region(body));
        };
        self.for_blocks(split, false, Vec::new(), |this, carry| {
            this.nested_parallel(rest, body);
            carry
        });
    }

    pub(super) fn block_size(&mut self, split: Split) -> Reg {
        self.code.size(self.survey.lengths.block_size(split.block).unwrap_or(1))
    }

    pub(super) fn block_count(&mut self, split: Split, size: Reg) -> Reg {
        let length = self.length(split.span);
        self.code.div_ceil(length, size)
    }

    pub(super) fn enter_block(&mut self, split: Split, size: Reg, number: Reg) {
        let (span_start, span_end) = self.range(split.span, &Cursor::default());
        let distance = self.code.mul(number, size);
        let start = self.code.add(span_start, distance);
        let mut end = self.code.add(start, size);
        if self.code.as_int(size) != Some(1) {
            end = self.code.min(end, span_end);
        }
        let block = &self.kernel.axes[split.block];
        for (value, reg) in [(block.start, start), (block.end, end), (split.number, number)] {
            self.bindings[value] = Binding::Register(reg);
        }
    }

    pub(super) fn length(&mut self, axis: Axis) -> Reg {
        let (start, end) = self.range(axis, &Cursor::default());
        self.code.sub(end, start)
    }

    fn product(&mut self, counts: &[Reg]) -> Reg {
        let multiply = |left, right| saturating_product(&mut self.code, left, right);
        counts.iter().copied().reduce(multiply).unwrap_or_else(|| self.code.int(1))
    }

    /// Block sizes that give every thread the same number of programs, as far as the plan lets blocks shrink.
    /// Each round cuts one more block along the axis where that makes a program cheapest.
    fn balanced_sizes(&mut self, splits: &[Split], threads: Reg, nanoseconds: Reg) -> Vec<Reg> {
        let largest: Vec<Reg> = splits.iter().map(|&split| self.block_size(split)).collect();
        let shrinking: Vec<Option<Shrinking>> = splits
            .iter()
            .map(|split| {
                self.plan.blocks[split.block]
                    .and_then(|size| size.shrinking)
                    .filter(|_| !self.survey.lengths.is_unit(split.block))
            })
            .collect();
        if shrinking.iter().all(Option::is_none) {
            return largest;
        }
        let sizes_for = |this: &mut Self, counts: &[Reg]| -> Vec<Reg> {
            let size = |number: usize| {
                let Some(Shrinking { granule, .. }) = shrinking[number] else { return largest[number] };
                let (length, one) = (this.length(splits[number].span), this.code.int(1));
                let [length, count] = [length, counts[number]].map(|amount| this.code.max(amount, one));
                let even = this.code.div_ceil(length, count);
                let whole_tiles = this.code.round_up(even, granule);
                this.code.min(whole_tiles, largest[number])
            };
            (0..splits.len()).map(size).collect()
        };
        let program_cost = |this: &mut Self, counts: &[Reg]| {
            let sizes = sizes_for(this, counts);
            let padded = |number: usize| {
                let (overhead, length) = (shrinking[number]?.overhead, this.length(splits[number].span));
                let size = this.code.min(sizes[number], length);
                Some(this.code.add_int(size, overhead.cast_signed()))
            };
            let factors: Vec<Reg> = (0..splits.len()).filter_map(padded).collect();
            this.product(&factors)
        };

        let per_thread = self.code.int(NANOSECONDS_PER_THREAD);
        let worthwhile = self.code.div_ceil(nanoseconds, per_thread);
        let threads = self.code.min(threads, worthwhile);
        let fewest: Vec<Reg> =
            splits.iter().zip(&largest).map(|(&split, &size)| self.block_count(split, size)).collect();
        let counts = self.repeat(fewest, |this, counts| {
            let (programs, plenty, zero) =
                (this.product(&counts), this.code.mul_int(threads, PLENTY_OF_PROGRAMS), this.code.int(0));
            let left_over = this.code.binary(BinaryOp::Rem, programs, threads);
            let (is_uneven, is_few) = (
                this.code.compare(CompareOp::Ne, left_over, zero),
                this.code.compare(CompareOp::Lt, programs, plenty),
            );
            let again = this.code.and(is_uneven, is_few);
            let mut best: Option<Vec<Reg>> = None;
            for number in (0..splits.len()).filter(|&number| shrinking[number].is_some()) {
                let mut option = counts.clone();
                option[number] = this.code.add_int(counts[number], 1);
                let cost = program_cost(this, &option);
                option.push(cost);
                let is_cheaper = |best: &Vec<Reg>| {
                    (this.code.compare(CompareOp::Lt, cost, best[splits.len()]), best.clone())
                };
                best = Some(
                    best.as_ref()
                        .map(is_cheaper)
                        .map_or(option.clone(), |(wins, best)| this.choose(wins, &option, &best)),
                );
            }
            (again, this.choose(again, &best.unwrap_or_default(), &counts))
        });
        sizes_for(self, &counts)
    }

    /// Roughly how long the whole nest takes on one core.
    fn estimate_nanoseconds(&mut self, splits: &[Split], body: &Region) -> Reg {
        let mut loops: Vec<Axis> = splits.iter().map(|split| split.block).collect();
        let (total, limit) = (self.region_nanoseconds(body, &mut loops), self.code.literal(1e15_f64));
        let total = self.code.min(total, limit);
        self.code.cast(total, DType::I64)
    }

    fn region_nanoseconds(&mut self, region: &Region, loops: &mut Vec<Axis>) -> Reg {
        let kernel = self.kernel;
        let mut total = self.code.literal(0_f64);
        for &id in &region.ops {
            let (op, cost, outer_loops) = (&kernel.ops[id].kind, self.plan.stages[id].cost, loops.len());
            loops.extend(op.splits().iter().map(|split| split.block));
            for inner in op.regions() {
                let nanoseconds = self.region_nanoseconds(inner, loops);
                total = self.code.add(total, nanoseconds);
            }
            loops.truncate(outer_loops);
            if cost == 0.0 {
                continue;
            }
            // The stage covers its own axes once in all, and is repeated for the blocks of the others.
            let domain = kernel.union_of_axes(op.operands());
            let is_covered = |block| {
                domain
                    .iter()
                    .chain(loops.iter().copied().filter(|&other| other != block))
                    .any(|axis| kernel.lineage(axis).any(|ancestor| ancestor == block))
            };
            let repeats: Vec<Axis> = loops.iter().copied().filter(|&block| !is_covered(block)).collect();
            let per_slot = if matches!(op, OpKind::Mma { .. }) {
                PRODUCT_NANOSECONDS_PER_SLOT
            } else {
                NANOSECONDS_PER_SLOT
            };
            let blocks: f64 =
                repeats.iter().map(|&block| self.survey.lengths.estimate(block) as f64).product();
            let mut nanoseconds = self.code.literal(cost * per_slot / blocks);
            for axis in domain.iter().chain(repeats) {
                let is_known = |&axis: &Axis| {
                    [kernel.axes[axis].start, kernel.axes[axis].end]
                        .iter()
                        .all(|&bound| matches!(self.bindings[bound], Binding::Register(_)))
                };
                let length = self.length(kernel.lineage(axis).find(is_known).unwrap_or(kernel.root(axis)));
                let length = self.code.cast(length, DType::F64);
                nanoseconds = self.code.mul(nanoseconds, length);
            }
            total = self.code.add(total, nanoseconds);
        }
        total
    }
}
