//! Reductions and scans of tuples.

use super::machine::{Machine, Result};
use super::tile::Tile;
use crate::{Axis, AxisSet, Combination, Region, Scalar, Value};

impl Machine<'_> {
    pub(super) fn combine(
        &mut self,
        values: &[Value],
        axis: Axis,
        form: &Combination,
        join: &Region,
        results: &[Value],
    ) -> Result<()> {
        let others = self.shape(&self.kernel.union_of_axes(values.iter().copied()).without(axis))?;
        let (shape, length) = (others.then(&self.shape(&AxisSet::of(axis))?), self.length(axis)?);
        let mut rows: Vec<Tile> =
            values.iter().map(|&value| self.tile(value)?.arranged(&shape)).collect::<Result<_>>()?;
        match form {
            Combination::Reduce { identity } => {
                let mut totals: Vec<Tile> = identity
                    .iter()
                    .map(|&value| self.tile(value)?.arranged(&others))
                    .collect::<Result<_>>()?;
                for row in (0..others.count()).filter(|_| length > 0) {
                    let total = self.join_all(join, &rows, row * length, length)?;
                    let total = self.join(join, tuple_at(&totals, row), total)?;
                    set_tuple(&mut totals, row, total);
                }
                rows = totals;
            }
            Combination::Scan { reverse } => {
                let place = |step: usize| if *reverse { shape.count() - 1 - step } else { step };
                for step in (0..shape.count()).filter(|step| step % length > 0) {
                    let running =
                        self.join(join, tuple_at(&rows, place(step - 1)), tuple_at(&rows, place(step)))?;
                    set_tuple(&mut rows, place(step), running);
                }
            }
        }
        results.iter().zip(rows).for_each(|(&result, tile)| self.define(result, tile));
        Ok(())
    }

    /// Joins `count` tuples from `first` on, by halves.
    fn join_all(&mut self, join: &Region, rows: &[Tile], first: usize, count: usize) -> Result<Vec<Scalar>> {
        if count == 1 {
            return Ok(tuple_at(rows, first));
        }
        let earlier = self.join_all(join, rows, first, count / 2)?;
        let later = self.join_all(join, rows, first + count / 2, count.div_ceil(2))?;
        self.join(join, earlier, later)
    }

    fn join(&mut self, join: &Region, earlier: Vec<Scalar>, later: Vec<Scalar>) -> Result<Vec<Scalar>> {
        for (&param, element) in join.params.iter().zip(earlier.into_iter().chain(later)) {
            self.define(param, Tile::scalar(element));
        }
        self.run_region(join)?;
        join.results.iter().map(|&result| Ok(self.tile(result)?.only())).collect()
    }
}

fn tuple_at(tiles: &[Tile], place: usize) -> Vec<Scalar> {
    tiles.iter().map(|tile| tile.get(place)).collect()
}

fn set_tuple(tiles: &mut [Tile], place: usize, tuple: Vec<Scalar>) {
    tiles.iter_mut().zip(tuple).for_each(|(tile, element)| tile.set(place, element));
}
