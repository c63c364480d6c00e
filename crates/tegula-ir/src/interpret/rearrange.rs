//! Gathers within a tile, and orders.

use super::machine::{Machine, Result};
use super::tile::Tile;
use crate::{Axis, AxisSet, DType, Scalar, Value};

impl Machine<'_> {
    pub(super) fn gather(&self, value: Value, axis: Axis, index: Value, result: Value) -> Result<Tile> {
        let (start, length) = (self.start(axis)?, self.length(axis)?);
        let others = self.shape(&self.kernel.axes_of(value).without(axis))?;
        let rows = self.tile(value)?.arranged(&others.then(&self.shape(&AxisSet::of(axis))?))?;
        let mut numbers = 0_i64..;
        let row_numbers = Tile::generate(DType::I64, others, || numbers.next().unwrap_or_default().into())?;

        let (dtype, shape) = (self.kernel.dtype(result), self.shape(self.kernel.axes_of(result))?);
        let (mut row_numbers, mut positions) = (row_numbers.along(&shape), self.tile(index)?.along(&shape));
        Tile::generate(dtype, shape, || {
            let (row, column) =
                (row_numbers.read_index() as usize, positions.read_index().wrapping_sub(start) as usize);
            if column < length { rows.get(row * length + column) } else { Scalar::zero(dtype) }
        })
    }

    pub(super) fn order(&self, keys: Value, axis: Axis, ranks: Axis) -> Result<Tile> {
        let (start, length, wanted) = (self.start(axis)?, self.length(axis)?, self.length(ranks)?);
        let others = self.shape(&self.kernel.axes_of(keys).without(axis))?;
        let mut keys = self.tile(keys)?.along(&others.then(&self.shape(&AxisSet::of(axis))?));
        let (mut rank, mut row) = (0, Vec::new());
        Tile::generate(DType::I64, others.then(&self.shape(&AxisSet::of(ranks))?), || {
            if rank == 0 {
                row = (start..).take(length).map(|position| (keys.read().bits(), position)).collect();
                row.sort_unstable();
            }
            let position = row.get(rank).map_or(-1, |&(_, position)| position);
            rank = (rank + 1) % wanted;
            position.into()
        })
    }
}
