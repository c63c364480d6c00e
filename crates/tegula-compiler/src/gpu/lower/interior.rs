//! Tells the blocks that need no masks from those at an edge or on a diagonal.

use tegula_ir::{Axis, CompareOp, Elementwise, OpKind, Split, Value};

use super::Lowering;
use super::scope::Binding;
use crate::gpu::plan::Loop;
use crate::machine::Reg;

/// A side that starts below this in size does not wrap within a block.
const MODERATE: i64 = 1 << 62;

impl Lowering<'_> {
    /// Whether the current block is whole, each mask is true all over it, and each scale is positive.
    pub(super) fn is_interior(&mut self, split: Split, overlap: &Loop) -> Reg {
        let mut is_interior = self.is_whole(split.block);
        for &scale in &overlap.scales {
            let (scale, zero, infinity) =
                (self.first(scale), self.code.literal(0.0_f32), self.code.literal(f32::INFINITY));
            let (is_positive, is_finite) = (
                self.code.compare(CompareOp::Gt, scale, zero),
                self.code.compare(CompareOp::Lt, scale, infinity),
            );
            let is_ordinary = self.code.and(is_positive, is_finite);
            is_interior = self.code.and(is_interior, is_ordinary);
        }
        for &mask in &overlap.masks {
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

    pub(super) fn assume_interior(&mut self, split: Split, overlap: &Loop) {
        let always = self.code.literal(true);
        self.assume_whole(split.block);
        self.entry.positive = overlap.scales.iter().map(|&scale| self.first(scale)).collect();
        overlap.masks.iter().for_each(|&mask| self.scope.bind(mask, Binding::Uniform(always)));
    }

    /// Builds `body` for when all of `blocks` are whole, and again for when they are not.
    pub(super) fn with_interior(&mut self, blocks: &[Axis], body: impl Fn(&mut Self)) {
        let mut are_whole = self.code.literal(true);
        for &block in blocks {
            let is_whole = self.is_whole(block);
            are_whole = self.code.and(are_whole, is_whole);
        }
        self.either(are_whole, |this, are_whole| {
            if are_whole {
                blocks.iter().for_each(|&block| this.assume_whole(block));
            }
            body(this);
        });
    }

    fn is_whole(&mut self, block: Axis) -> Reg {
        let (length, size) =
            (self.length(block), self.code.size(self.survey.lengths.block_size(block).unwrap_or(1)));
        self.code.compare(CompareOp::Ge, length, size)
    }

    fn assume_whole(&mut self, block: Axis) {
        let size = self.code.size(self.survey.lengths.block_size(block).unwrap_or(1));
        self.set_block_length(block, size);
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
