//! Gathers within a tile, orders, random numbers, and reductions and scans of tuples.

use tegula_ir::{BinaryOp, DType, Value};

use super::dims::{Dim, joined};
use super::{Generator, Tile};
use crate::chance::Chance;

impl Generator<'_> {
    /// `at`, along an axis of its own or one that stays.
    pub(super) fn gather(&mut self, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        let stable: Vec<Dim> = dims.iter().copied().filter(|dim| dim.is_stable).collect();
        let along = match self.rng.choice(stable).filter(|_| self.rng.bool()) {
            Some(dim) => dim,
            None => self.inner_dims(1, dims, self.room(dims))[0],
        };
        let (others, index_dims) = (self.rng.some_of(dims, 70), self.rng.some_of(dims, 60));
        let operand = self.tile(dtype, &joined(&others, &[along]), depth);
        let index = self.tile(DType::I64, &index_dims, 0).value;
        let index = self.with_literal(BinaryOp::Rem, index, along.count() as i64 + 2);
        let (mut value, mut axis) = (operand.value, along.axis);
        if self.rng.percent(30) {
            axis = self.builder.alias(along.axis);
            value = self.builder.rename(value, along.axis, axis);
        }
        Tile { value: self.builder.at(value, axis, index), ..operand }
    }

    /// The values or the positions of a `sort` or a `top_k`.
    pub(super) fn ordered(&mut self, _: DType, dims: &[Dim], depth: u32) -> Tile {
        let (ranks, dtype) = (self.combinable(dims)[0], self.number_dtype());
        let results = if self.rng.bool() {
            let operand = self.tile(dtype, dims, depth);
            self.builder.sort(operand.value, ranks.axis)
        } else {
            let others: Vec<Dim> = dims.iter().copied().filter(|&dim| dim != ranks).collect();
            let along = self.inner_dims(1, dims, self.room(&others))[0];
            let operand = self.tile(dtype, &joined(&others, &[along]), depth.min(1));
            self.builder.top_k(operand.value, along.axis, ranks.axis)
        };
        if self.rng.bool() { Tile::unknown(results[0], dtype) } else { Tile::unknown(results[1], DType::I64) }
    }

    pub(super) fn random(&mut self, _: DType, dims: &[Dim], _depth: u32) -> Tile {
        let (seed, index) =
            (self.partial_tile(DType::I32, dims, 0).value, self.tile(DType::I64, dims, 0).value);
        match self.rng.bool() {
            true => Tile::unknown(self.builder.random(seed, index), DType::U32),
            false => Tile::unknown(self.builder.uniform(seed, index), DType::F32),
        }
    }

    /// `h = a · h + b` in wrapping integers, which is exact and does not commute.
    pub(super) fn tuple_scan(&mut self, _: DType, dims: &[Dim], depth: u32) -> Tile {
        let (along, dtype) = (self.combinable(dims)[0], self.dtype_where(DType::is_integer));
        let (factors, one) = (self.partial_tile(dtype, dims, 0), self.literal(1.0, dtype));
        let tiles = [self.binary(BinaryOp::Or, factors, one).value, self.tile(dtype, dims, depth).value];
        let both = self.builder.open_join(&tiles);
        let [factor, carried] =
            [both[0], both[1]].map(|earlier| self.builder.binary(BinaryOp::Mul, earlier, both[2]));
        let joined = [factor, self.builder.binary(BinaryOp::Add, carried, both[3])];
        Tile::unknown(self.builder.close_scan(&tiles, along.axis, self.rng.bool(), &joined)[1], dtype)
    }

    /// Two ordinary reductions, of different types, as one.
    pub(super) fn tuple_reduction(&mut self, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        let along = self.inner_dims(1, dims, self.room(dims))[0];
        let dtypes =
            [dtype, self.dtype()].map(|dtype| if dtype.is_narrow_float() { DType::F32 } else { dtype });
        let ops = dtypes.map(|dtype| self.reduce_op(dtype));
        let tiles = [0, 1].map(|member| {
            let operand = self.operand_of(ops[member], dtypes[member], &joined(dims, &[along]), depth.min(1));
            self.order_free(ops[member], operand, along.count()).value
        });
        let identity = [0, 1].map(|member| self.builder.constant(ops[member].identity(dtypes[member])));
        let both = self.builder.open_join(&tiles);
        let joined: [Value; 2] = [0, 1].map(|member| {
            let combiner = ops[member].combiner().expect("only searches have no combiner");
            self.builder.binary(combiner, both[member], both[member + 2])
        });
        let totals = self.builder.close_reduce(&tiles, along.axis, &identity, &joined);
        self.mix(Tile::unknown(totals[0], dtypes[0]), Tile::unknown(totals[1], dtypes[1]))
    }
}
