//! Stores, at indices that give every open loop its own elements.

use tegula_ir::{BinaryOp, DType, ReduceOp, Value, Write};

use super::dims::{Dim, Whole, joined, without_singles};
use super::loads::{Coordinate, shape_of, subscripts};
use super::parameters::Tensor;
use super::{Fidelity, Generator, Tile};
use crate::chance::Chance;
use crate::options::Feature;

/// A tensor that a nest is built around.
#[derive(Clone, Debug)]
pub(super) struct Target {
    pub(super) tensor: Tensor,
    pub(super) wholes: Vec<Whole>,
    pub(super) is_scratch: bool,
}

/// A one-to-one map from the positions of an axis to those of a dimension, or beyond it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Placement {
    Plain,
    Shifted(Value),
    Reversed,
}

impl Generator<'_> {
    pub(super) fn placement(&mut self) -> Placement {
        if self.tries(Feature::Indexing, 12) { self.moved_placement() } else { Placement::Plain }
    }

    pub(super) fn moved_placement(&mut self) -> Placement {
        let shift = match self.rng.u32(..100) {
            0..35 => return Placement::Reversed,
            35..38 => self.rng.pick(&[i64::MAX - 2, i64::MIN, 1 << 32, -(1 << 32), 1 << 61]),
            38..50 => self.rng.i64(-20..=20),
            _ => self.rng.pick(&[-2, -1, 1, 2]),
        };
        Placement::Shifted(self.uniform(shift))
    }

    pub(super) fn place(
        &mut self,
        Coordinate { index, length }: Coordinate,
        placement: Placement,
    ) -> Coordinate {
        let index = match placement {
            Placement::Plain => index,
            Placement::Shifted(shift) => self.builder.binary(BinaryOp::Add, index, shift),
            Placement::Reversed => {
                let last = self.with_literal(BinaryOp::Sub, length.value, 1);
                self.builder.binary(BinaryOp::Sub, last, index)
            }
        };
        Coordinate { index, length }
    }

    /// Stores `value` in `tensor`, perhaps mixed with what was there. `dims` has one view for each dimension.
    pub(super) fn store_target(
        &mut self,
        tensor: &Tensor,
        placements: &[Placement],
        dims: &[Dim],
        value: Tile,
    ) {
        let coordinates: Vec<Coordinate> = (dims.iter().zip(placements))
            .map(|(&dim, &placement)| {
                let coordinate = self.coordinate(dim);
                self.place(coordinate, placement)
            })
            .collect();
        if !self.tries(Feature::Memory, 30) {
            return self.write(tensor, &coordinates, dims, value);
        }
        let before = self.read_own(tensor, &coordinates, dims);
        let updated = self.mix(before, value);
        self.write(tensor, &coordinates, dims, updated);
        if self.rng.bool() {
            let after = self.read_own(tensor, &coordinates, dims);
            let both = self.mix(before, after);
            self.store_apart(both, dims);
        }
    }

    /// Reads what this program owns: anywhere along a dimension that it holds whole or walks in a fixed order.
    fn read_own(&mut self, tensor: &Tensor, coordinates: &[Coordinate], dims: &[Dim]) -> Tile {
        let mut coordinates = coordinates.to_vec();
        for (coordinate, dim) in coordinates.iter_mut().zip(dims) {
            if dim.is_stable && !dim.is_parallel && self.tries(Feature::Indexing, 40) {
                *coordinate = self.wander(*coordinate, dims);
            }
        }
        self.read(tensor, &coordinates, None, None)
    }

    /// Stores `tile`, whose axes are among those of `dims`, in a new output.
    pub(super) fn store_apart(&mut self, tile: Tile, dims: &[Dim]) {
        let mut all = joined(&self.loops, dims);
        all.retain(|dim| !(dim.is_single && dim.is_stable && !dim.is_parallel && self.rng.percent(15)));
        let coordinates = all.iter().map(|&dim| self.coordinate(dim)).collect();
        self.store_at(tile, coordinates, &all);
    }

    /// Stores one result for each pinned `block`, at its number.
    pub(super) fn store_partials(&mut self, dims: &[Dim], block: Dim, size: i64) {
        let dtype = self.dtype();
        let op = self.reduce_op(dtype);
        let operand = self.operand_of(op, dtype, dims, 1);
        let partial = self.reduce(op, operand, &[block]);
        let mut others = joined(&self.loops, dims);
        others.retain(|&dim| dim != block);
        let mut coordinates: Vec<_> = others.iter().map(|&dim| self.coordinate(dim)).collect();
        let length = self.divided_up(block.whole.length, size);
        coordinates.push(Coordinate { index: self.builder.number(block.axis), length });
        self.store_at(partial, coordinates, &others);
    }

    fn store_at(&mut self, tile: Tile, mut coordinates: Vec<Coordinate>, dims: &[Dim]) {
        self.rng.shuffle(&mut coordinates);
        self.limit_rank(&mut coordinates);
        for coordinate in &mut coordinates {
            let placement = self.placement();
            *coordinate = self.place(*coordinate, placement);
        }
        let interleaved = coordinates.last().copied().filter(|_| self.tries(Feature::Indexing, 15));
        let Some(last) = interleaved else {
            let tensor = self.output(tile.dtype, &shape_of(&coordinates));
            let least_bits = if tile.dtype.is_float() { 16 } else { 32 };
            if tile.dtype.bits() >= least_bits && self.tries(Feature::Atomics, 30) {
                return self.update(&tensor, coordinates, dims, tile);
            }
            let write = if self.tries(Feature::Scatters, 25) { Write::Scatter } else { Write::Exclusive };
            return self.write_as(write, &tensor, &coordinates, dims, tile);
        };
        let [even, odd] = [0, 1].map(|phase| {
            coordinates.pop();
            coordinates.push(self.stride(last, 2, phase));
            coordinates.clone()
        });
        let (tensor, other) =
            (self.output(tile.dtype, &shape_of(&even)), self.partial_tile(tile.dtype, dims, 0));
        self.write(&tensor, &even, dims, tile);
        self.write(&tensor, &odd, dims, other);
    }

    /// An atomic update in which positions collide, with an operator whose order does not matter.
    fn update(&mut self, tensor: &Tensor, mut coordinates: Vec<Coordinate>, dims: &[Dim], tile: Tile) {
        for coordinate in &mut coordinates {
            let modulus = self.rng.pick(&[1, 3, 1000]);
            coordinate.index = self.with_literal(BinaryOp::Rem, coordinate.index, modulus);
        }
        let adds = tile.dtype.is_integer() && self.rng.bool();
        let op = if adds { ReduceOp::Sum } else { self.rng.pick(&[ReduceOp::Max, ReduceOp::Min]) };
        self.write_as(
            Write::Atomic(op),
            tensor,
            &coordinates,
            dims,
            Tile { fidelity: Fidelity::AnyZero, ..tile },
        );
    }

    pub(super) fn write(&mut self, tensor: &Tensor, coordinates: &[Coordinate], dims: &[Dim], tile: Tile) {
        self.write_as(Write::Exclusive, tensor, coordinates, dims, tile);
    }

    fn write_as(
        &mut self,
        write: Write,
        tensor: &Tensor,
        coordinates: &[Coordinate],
        dims: &[Dim],
        tile: Tile,
    ) {
        let mask = self.tries(Feature::Indexing, 12).then(|| match self.rng.bool() {
            true => self.mask(&without_singles(dims)),
            false => self.partial_tile(DType::Bool, dims, 0).value,
        });
        self.builder.write(write, tensor.id, &subscripts(coordinates), tile.value, mask);
        for output in self.outputs.iter_mut().filter(|output| output.tensor == tensor.id) {
            output.fidelity = output.fidelity.max(tile.fidelity);
        }
    }
}
