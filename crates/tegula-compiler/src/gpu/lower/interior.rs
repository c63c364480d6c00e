//! Tells the blocks that need no masks from those at an edge or on a diagonal.

use tegula_ir::{CompareOp, Elementwise, OpKind, Split, Value};

use super::Lowering;
use super::scope::Binding;
use crate::machine::Reg;

/// A side that starts below this in size does not wrap within a block.
const MODERATE: i64 = 1 << 62;

impl Lowering<'_> {
    /// Whether the current block is whole, and each of `masks` is true all over it.
    pub(super) fn is_interior(&mut self, split: Split, masks: &[Value]) -> Reg {
        let (length, size) = (self.length(split.block), self.code.size(self.block_size(split)));
        let mut is_interior = self.code.compare(CompareOp::Ge, length, size);
        for &mask in masks {
            let Some(OpKind::Map(Elementwise::Compare(op), sides)) = self.kernel.definition(mask) else {
                continue;
            };
            let is_less = matches!(op, CompareOp::Lt | CompareOp::Le);
            let [left, right] = [(sides[0], is_less), (sides[1], !is_less)].map(|(side, wants_greatest)| {
                let (extreme, is_exact) = self.extreme(side, wants_greatest);
                is_interior = self.code.and(is_interior, is_exact);
                extreme
            });
            let holds = self.code.compare(*op, left, right);
            is_interior = self.code.and(is_interior, holds);
        }
        is_interior
    }

    pub(super) fn assume_interior(&mut self, split: Split, masks: &[Value]) {
        let (size, always) = (self.code.size(self.block_size(split)), self.code.literal(true));
        self.set_block_length(split.block, size);
        masks.iter().for_each(|&mask| self.scope.bind(mask, Binding::Uniform(always)));
    }

    /// The greatest or least element of a tile that is linear in its positions, and whether that can be trusted.
    fn extreme(&mut self, tile: Value, wants_greatest: bool) -> (Reg, Reg) {
        let (survey, axes) = (&self.survey, self.survey.live_axes(tile));
        let span = |axis| {
            survey.slope(tile, axis).unwrap_or(0)
                * (survey.lengths.bound(axis).unwrap_or(1).cast_signed() - 1)
        };
        let reach: i64 = axes.iter().map(span).filter(|&span| (span > 0) == wants_greatest).sum();
        let (first, low, high) = (self.first(tile), self.code.int(-MODERATE), self.code.int(MODERATE));
        let (is_above, is_below) =
            (self.code.compare(CompareOp::Gt, first, low), self.code.compare(CompareOp::Lt, first, high));
        (self.code.add_int(first, reach), self.code.and(is_above, is_below))
    }
}
