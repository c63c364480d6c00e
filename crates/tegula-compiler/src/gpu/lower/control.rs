//! Loops and branches that all threads take together, and the blocks that loops walk.

use tegula_ir::{Axis, CompareOp, DType, OpId, Split};

use super::Lowering;
use super::scope::Binding;
use crate::class::NARROW_LIMIT;
use crate::facts::Facts;
use crate::machine::{Control, Reg};

impl Lowering<'_> {
    pub(super) fn provided(&mut self, condition: Reg, body: impl FnOnce(&mut Self)) {
        self.when(condition, |this| this.perhaps(false, body));
    }

    pub(super) fn either(&mut self, condition: Reg, mut arm: impl FnMut(&mut Self, bool)) {
        self.branch(condition, |this, taken| {
            this.perhaps(false, |this| arm(this, taken));
            Vec::new()
        });
    }

    /// Counts in 32 bits if it can. All three numbers are `i64`s of at least 0, and so is the body's.
    pub(super) fn count(&mut self, [start, end, step]: [Reg; 3], body: impl FnOnce(&mut Self, Reg)) {
        let [first, last] = [start, end].map(|bound| self.code.facts(bound));
        if first.low >= last.high {
            return;
        }
        if first.is_within(0, 0) && last.high == 1 {
            let runs = self.code.compare(CompareOp::Lt, start, end);
            return self.provided(runs, |this| body(this, start));
        }
        let is_narrow =
            [start, end, step].iter().all(|&number| self.code.facts(number).high <= i128::from(NARROW_LIMIT));
        let [start, end, step] =
            [start, end, step].map(|number| if is_narrow { self.code.low_half(number) } else { number });
        self.fold_range((start, end), step, Vec::new(), |this, index, _| {
            this.code.assume(index, Facts { low: 0, high: (last.high - 1).max(1), zeros: 0 });
            let index = this.code.cast(index, DType::I64);
            this.perhaps(true, |this| body(this, index));
            Vec::new()
        });
    }

    pub(super) fn count_up(&mut self, count: Reg, body: impl FnOnce(&mut Self, Reg)) {
        let (zero, one) = (self.code.int(0), self.code.int(1));
        self.count([zero, count, one], body);
    }

    pub(super) fn block_size(&self, split: Split) -> u64 {
        self.survey.lengths.block_size(split.block).unwrap_or(1)
    }

    pub(super) fn block_count(&mut self, split: Split) -> Reg {
        let length = self.length(split.span);
        self.pieces(length, self.block_size(split))
    }

    /// How many pieces of `size` it takes to cover `length`.
    pub(super) fn pieces(&mut self, length: Reg, size: u64) -> Reg {
        let size = self.code.size(size);
        let padding = self.code.add_int(size, -1);
        let padded = self.code.add(length, padding);
        self.code.div(padded, size)
    }

    /// The number of what comes `step`th, of `count`.
    pub(super) fn in_order(&mut self, step: Reg, count: Reg, reverse: bool) -> Reg {
        if !reverse {
            return step;
        }
        let (last, zero) = (self.code.add_int(count, -1), self.code.int(0));
        let number = self.code.sub(last, step);
        self.code.max(number, zero)
    }

    pub(super) fn enter_block(&mut self, split: Split, number: Reg) {
        let (size, span_length) = (self.code.size(self.block_size(split)), self.length(split.span));
        let (span_start, distance) =
            (self.first(self.kernel.axes[split.span].start), self.code.mul(number, size));
        let (start, left) = (self.code.add(span_start, distance), self.code.sub(span_length, distance));
        let is_whole = self.block_size(split) == 1
            || (self.block_size(split).is_power_of_two()
                && self.code.facts(left).zeros >= self.block_size(split).ilog2());
        let length = if is_whole { size } else { self.code.min(left, size) };
        self.scope.bind(split.number, Binding::Uniform(number));
        self.scope.bind(self.kernel.axes[split.block].start, Binding::Uniform(start));
        self.set_block_length(split.block, length);
    }

    pub(super) fn set_block_length(&mut self, block: Axis, length: Reg) {
        let start = self.first(self.kernel.axes[block].start);
        let end = self.code.add(start, length);
        self.scope.bind(self.kernel.axes[block].end, Binding::Uniform(end));
        self.scope.block_lengths.insert(block, length);
    }

    /// A `parallel` that one program goes through by itself.
    pub(super) fn walk_blocks(&mut self, splits: &[Split], ops: &[OpId]) {
        let Some((&split, inner)) = splits.split_first() else { return self.run_all(ops) };
        let count = self.block_count(split);
        self.count_up(count, |this, number| {
            this.enter_block(split, number);
            this.walk_blocks(inner, ops);
        });
    }

    /// The number of an axis's positions.
    pub(super) fn length(&mut self, axis: Axis) -> Reg {
        let definition = &self.kernel.axes[axis];
        let length = match (self.scope.block_lengths.get(&axis), definition.origin) {
            (Some(&length), _) => length,
            (None, tegula_ir::AxisOrigin::Alias(original)) => return self.length(original),
            (None, _) => {
                let (start, end) = (self.first(definition.start), self.first(definition.end));
                self.code.sub(end, start)
            }
        };
        // These change nothing, but tell the builder what the language guarantees.
        let (zero, bound) =
            (self.code.int(0), self.code.size(self.survey.lengths.bound(axis).unwrap_or(u64::MAX)));
        let natural = self.code.max(length, zero);
        self.code.min(natural, bound)
    }
}
