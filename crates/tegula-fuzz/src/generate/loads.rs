//! Loads, mostly of inputs that are made to measure.

use tegula_ir::{BinaryOp, CompareOp, DType, Subscript, Value};

use super::dims::{Dim, Length, joined};
use super::parameters::Tensor;
use super::{Fidelity, Generator, Tile};
use crate::chance::Chance;
use crate::contents::Contents;
use crate::options::Feature;

pub(super) const MAX_RANK: usize = 4;

/// The index for one dimension, and the length of a dimension that suits it.
#[derive(Clone, Copy)]
pub(super) struct Coordinate {
    pub(super) index: Value,
    pub(super) length: Length,
}

pub(super) fn shape_of(coordinates: &[Coordinate]) -> Vec<Length> {
    coordinates.iter().map(|coordinate| coordinate.length).collect()
}

pub(super) fn subscripts(coordinates: &[Coordinate]) -> Vec<Subscript> {
    coordinates.iter().map(|coordinate| coordinate.index.into()).collect()
}

impl Generator<'_> {
    /// A load along `dims`. One of an earlier tensor may have another type, and fewer axes.
    pub(super) fn load(&mut self, dtype: DType, dims: &[Dim]) -> Tile {
        let all = self.with_some_singles(dims);
        let (tensor, coordinates) = match self.earlier_tensor(&all) {
            Some(tensor) => {
                let coordinates =
                    tensor.shape.iter().map(|&length| self.coordinate_for(length, &all)).collect();
                (tensor, coordinates)
            }
            None => {
                let coordinates = self.new_coordinates(&all);
                let contents = self.contents();
                let tensor = self.input(dtype, &shape_of(&coordinates), contents);
                self.readable.push(tensor.clone());
                (tensor, coordinates)
            }
        };
        let mask = self.tries(Feature::Indexing, 12).then(|| self.mask(dims));
        let fill = self.tries(Feature::Indexing, 20).then(|| match self.rng.percent(75) {
            true => self.scalar(tensor.dtype),
            false => {
                let dims = self.rng.some_of(dims, 50);
                self.plain_load(tensor.dtype, &dims, Contents::Small)
            }
        });
        self.read(&tensor, &coordinates, mask, fill)
    }

    /// A load of a new input, at the positions of `dims` and of some open `each()` loops.
    pub(super) fn plain_load(&mut self, dtype: DType, dims: &[Dim], contents: Contents) -> Tile {
        let all = self.with_some_singles(dims);
        let mut coordinates: Vec<_> = all.into_iter().map(|dim| self.coordinate(dim)).collect();
        self.limit_rank(&mut coordinates);
        let tensor = self.input(dtype, &shape_of(&coordinates), contents);
        self.read(&tensor, &coordinates, None, None)
    }

    pub(super) fn read(
        &mut self,
        tensor: &Tensor,
        coordinates: &[Coordinate],
        mask: Option<Value>,
        fill: Option<Tile>,
    ) -> Tile {
        let value = self.builder.load(tensor.id, &subscripts(coordinates), mask, fill.map(|fill| fill.value));
        let Some(contents) = tensor.contents else { return Tile::unknown(value, tensor.dtype) };
        let bound = contents.bound().filter(|_| fill.is_none_or(|fill| fill.bound.is_some()));
        Tile { value, dtype: tensor.dtype, fidelity: Fidelity::Bits, bound }
    }

    /// A `bool` with some of the axes of `dims`.
    pub(super) fn mask(&mut self, dims: &[Dim]) -> Value {
        let dims = self.rng.some_of(dims, 70);
        if self.rng.bool() {
            return self.plain_load(DType::Bool, &dims, Contents::Wild).value;
        }
        let (positions, threshold) = (self.positions(&dims), self.rng.i64(0..12));
        let (op, threshold) =
            (self.rng.pick(&[CompareOp::Lt, CompareOp::Ge, CompareOp::Ne]), self.uniform(threshold));
        self.builder.compare(op, positions.value, threshold)
    }

    pub(super) fn coordinate(&mut self, dim: Dim) -> Coordinate {
        Coordinate { index: self.builder.index(dim.axis), length: dim.whole.length }
    }

    /// Row-major positions within two dimensions, whose rows may be a scalar argument apart.
    pub(super) fn flatten(&mut self, outer: Coordinate, inner: Coordinate) -> Coordinate {
        let mut row = inner.length;
        if self.rng.percent(25) {
            row.count += self.rng.usize(..3);
            row.value = self.argument((row.count as i64).into());
        }
        let first = self.builder.binary(BinaryOp::Mul, outer.index, row.value);
        let value = self.builder.binary(BinaryOp::Mul, outer.length.value, row.value);
        let length = Length { value, count: outer.length.count * row.count };
        Coordinate { index: self.builder.binary(BinaryOp::Add, first, inner.index), length }
    }

    /// Flattens dimensions until few enough are left, and at times one more.
    pub(super) fn limit_rank(&mut self, coordinates: &mut Vec<Coordinate>) {
        while coordinates.len() > MAX_RANK || coordinates.len() > 1 && self.tries(Feature::Indexing, 8) {
            let place = self.rng.usize(..coordinates.len() - 1);
            let inner = coordinates.remove(place + 1);
            coordinates[place] = self.flatten(coordinates[place], inner);
        }
    }

    /// An index into the same dimension that may repeat elements, or leave the tensor.
    pub(super) fn wander(&mut self, Coordinate { index, length }: Coordinate, dims: &[Dim]) -> Coordinate {
        let index = match self.rng.u32(..10) {
            0..5 => {
                let placement = self.moved_placement();
                return self.place(Coordinate { index, length }, placement);
            }
            5 => {
                let (op, operand) =
                    (self.rng.pick(&[BinaryOp::Div, BinaryOp::Rem, BinaryOp::Mul]), self.rng.i64(2..5));
                let operand = self.uniform(operand);
                self.builder.binary(op, index, operand)
            }
            6 => {
                let dims = self.rng.some_of(dims, 40);
                let other = self.positions(&dims);
                self.builder.binary(BinaryOp::Add, index, other.value)
            }
            7 => {
                let (dims, contents) = (self.rng.some_of(dims, 30), Contents::Positions(3));
                let offset = self.plain_load(DType::I64, &dims, contents);
                self.builder.binary(BinaryOp::Add, index, offset.value)
            }
            _ => {
                let present = self.builder.axes_of(index).cloned().unwrap_or_default();
                let own: Vec<Dim> = dims.iter().copied().filter(|dim| present.contains(dim.axis)).collect();
                let (dims, dtype) = (joined(&own, &self.rng.some_of(dims, 20)), self.index_dtype());
                self.plain_load(dtype, &dims, Contents::Positions(length.count)).value
            }
        };
        Coordinate { index, length }
    }

    fn with_some_singles(&mut self, dims: &[Dim]) -> Vec<Dim> {
        let singles = self.singles();
        let mut all = joined(&self.rng.some_of(&singles, 75), dims);
        if self.rng.percent(35) {
            self.rng.shuffle(&mut all);
        }
        all
    }

    /// Most often one that an earlier nest wrote, or whose dimensions suit `dims`.
    fn earlier_tensor(&mut self, dims: &[Dim]) -> Option<Tensor> {
        let tensor = self.rng.choice(&self.readable)?.clone();
        let suits = |dim: &Dim| tensor.shape.contains(&dim.whole.length);
        let chance = match tensor.contents {
            None => 70,
            Some(_) if !dims.is_empty() && dims.iter().all(suits) => 25,
            Some(_) => self.weight(Feature::Indexing, 3),
        };
        self.rng.percent(chance).then_some(tensor)
    }

    fn coordinate_for(&mut self, length: Length, dims: &[Dim]) -> Coordinate {
        let suited: Vec<Dim> = dims.iter().copied().filter(|dim| dim.whole.length == length).collect();
        let index = match self.rng.choice(if suited.is_empty() { dims } else { &suited }) {
            Some(dim) => self.builder.index(dim.axis),
            None => self.builder.constant(self.rng.i64(0..=length.count as i64 / 2)),
        };
        let coordinate = Coordinate { index, length };
        if self.tries(Feature::Indexing, 20) { self.wander(coordinate, dims) } else { coordinate }
    }

    fn new_coordinates(&mut self, dims: &[Dim]) -> Vec<Coordinate> {
        let mut coordinates: Vec<_> = dims.iter().map(|&dim| self.coordinate(dim)).collect();
        if !dims.is_empty() && self.tries(Feature::Indexing, 6) {
            let place = self.rng.usize(..dims.len());
            let (factor, phase) = (self.rng.usize(2..4), self.rng.i64(0..2));
            coordinates[place] = self.stride(coordinates[place], factor, phase);
        }
        if self.tries(Feature::Indexing, 4) {
            let (index, value) = (self.builder.constant(self.rng.i64(0..3)), self.builder.constant(3_i64));
            coordinates.push(Coordinate { index, length: Length { value, count: 3 } });
        }
        self.limit_rank(&mut coordinates);
        let wander_at_times =
            |each| if self.tries(Feature::Indexing, 15) { self.wander(each, dims) } else { each };
        coordinates.into_iter().map(wander_at_times).collect()
    }

    /// `factor · index + phase`, in a dimension that is `factor` times as long.
    pub(super) fn stride(
        &mut self,
        Coordinate { index, length }: Coordinate,
        factor: usize,
        phase: i64,
    ) -> Coordinate {
        let index = self.with_literal(BinaryOp::Mul, index, factor as i64);
        Coordinate {
            index: self.with_literal(BinaryOp::Add, index, phase),
            length: self.scaled(length, factor),
        }
    }
}
