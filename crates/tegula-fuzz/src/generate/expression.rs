//! Grows an expression of a given type and axes.

use tegula_ir::{AxisSet, BinaryOp, DType};

use super::dims::{Dim, axes, without_singles};
use super::{Fidelity, Generator, Tile};
use crate::chance::Chance;
use crate::options::{Favourite, Feature};

/// Makes a tile of a type, with some dims, from operands of at most a depth.
type Production<'a> = fn(&mut Generator<'a>, DType, &[Dim], u32) -> Tile;

impl<'a> Generator<'a> {
    /// A tile whose axes are exactly those of `dims`.
    pub(super) fn tile(&mut self, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        let dims = without_singles(dims);
        let tile = match depth.checked_sub(1) {
            Some(depth) if self.rng.percent(88) => self.production(&dims)(self, dtype, &dims, depth),
            _ => self.leaf(dtype, &dims),
        };
        let tile = self.cast(tile, dtype);
        self.pool.push(tile);
        self.spread(tile, &dims)
    }

    /// A tile with some of the axes of `dims`, or none.
    pub(super) fn partial_tile(&mut self, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        match self.rng.u32(..100) {
            0..15 => self.scalar(dtype),
            15..35 if let Some(old) = self.reuse(dims) => self.cast(old, dtype),
            _ => {
                let dims = self.rng.some_of(dims, 75);
                self.tile(dtype, &dims, depth)
            }
        }
    }

    pub(super) fn spread(&mut self, tile: Tile, dims: &[Dim]) -> Tile {
        Tile { value: self.builder.full(&axes(dims), tile.value), ..tile }
    }

    /// The result may have any type, and may lack axes.
    fn production(&mut self, dims: &[Dim]) -> Production<'a> {
        let can_grow = u32::from(self.room(dims) >= 2 && dims.len() < 5);
        let can_combine = u32::from(dims.iter().any(|dim| dim.is_stable));
        let can_fold = can_grow * self.weight(Feature::Reductions, 1);
        let orders = if self.options.favours(Favourite::Orders) { 200 } else { 5 };
        let choices: [(u32, Production<'a>); 16] = [
            (50, Self::elementwise),
            (can_grow * self.weight(Feature::Reductions, 12), Self::reduction),
            (can_combine * self.weight(Feature::Reductions, 10), Self::against_own_reduction),
            (can_combine * self.weight(Feature::Scans, 10), Self::scan),
            (can_grow * self.weight(Feature::Mma, 4), Self::product),
            (can_fold * self.weight(Feature::Serial, 7), Self::fold),
            (can_grow * self.weight(Feature::Serial, 6), Self::recurrence),
            (can_fold * self.weight(Feature::Spans, 3), Self::windowed_sum),
            (
                if self.options.favours(Favourite::Filters) {
                    500
                } else {
                    can_fold * self.weight(Feature::Indexing, 5)
                },
                Self::filter,
            ),
            (self.weight(Feature::Conditions, 4), Self::branch),
            (can_grow * self.weight(Feature::Folds, 7), Self::fold_in_runs),
            (self.weight(Feature::Random, 1), Self::random),
            (can_grow * self.weight(Feature::Rearranging, 4), Self::gather),
            (can_grow * can_combine * self.weight(Feature::Rearranging, orders), Self::ordered),
            (can_combine * self.weight(Feature::Tuples, 4), Self::tuple_scan),
            (can_grow * self.weight(Feature::Tuples, 3), Self::tuple_reduction),
        ];
        self.rng.weighted(&choices)
    }

    fn leaf(&mut self, dtype: DType, dims: &[Dim]) -> Tile {
        match self.rng.u32(..100) {
            0..8 => self.positions(dims),
            8..16 if let Some(old) = self.reuse(dims) => old,
            _ => self.load(dtype, dims),
        }
    }

    /// An earlier tile with no axes beyond those of `dims`; most often one of the largest.
    fn reuse(&mut self, dims: &[Dim]) -> Option<Tile> {
        let allowed: AxisSet = axes(dims).into_iter().collect();
        let fitting: Vec<(u32, Tile)> = (self.pool.iter())
            .filter_map(|&tile| {
                let present =
                    self.builder.axes_of(tile.value).filter(|present| present.is_subset(&allowed))?;
                Some((1 + 3 * present.len() as u32, tile))
            })
            .collect();
        (!fitting.is_empty()).then(|| self.rng.weighted(&fitting))
    }

    /// Arithmetic on the positions of `dims` and of the open loops.
    pub(super) fn positions(&mut self, dims: &[Dim]) -> Tile {
        let offset = self.rng.i64(-9..10);
        let mut value = self.loop_scalar().unwrap_or_else(|| self.uniform(offset));
        for dim in dims {
            let (position, factor) = (self.builder.index(dim.axis), self.rng.pick(&[1, 1, -1, 2, 3]));
            let term = self.with_literal(BinaryOp::Mul, position, factor);
            value = self.builder.binary(BinaryOp::Add, value, term);
        }
        if self.rng.percent(40) {
            let op = self.rng.pick(&[BinaryOp::Div, BinaryOp::Rem, BinaryOp::And, BinaryOp::Shr]);
            let operand = self.rng.i64(1..8);
            let operand = self.uniform(operand);
            value = self.builder.binary(op, value, operand);
        }
        Tile { value, dtype: DType::I64, fidelity: Fidelity::Bits, bound: None }
    }

    fn branch(&mut self, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        let condition = self.tile(DType::Bool, &[], 1);
        self.builder.open_if(condition.value);
        let first = self.scoped(|arm| arm.tile(dtype, dims, depth));
        self.builder.open_else(&[first.value]);
        let second = self.scoped(|arm| arm.partial_tile(dtype, dims, depth));
        let value = self.builder.close_branch(&[second.value])[0];
        Tile { fidelity: first.fidelity.max(second.fidelity), ..Tile::unknown(value, dtype) }
    }
}
