//! Reductions and scans, of operands that make the order of combining irrelevant.

use tegula_ir::{BinaryOp, CompareOp, DType, Elementwise, ReduceOp, UnaryOp, Value};

use super::dims::{Dim, axes, joined, volume};
use super::loads::shape_of;
use super::{Generator, Tile};
use crate::chance::Chance;
use crate::contents::Contents;
use crate::contents::SMALL;
use crate::options::{Favourite, Feature};

/// Two sums of whole numbers below this still add up exactly in `f32`.
pub(super) const EXACT_SUM: f64 = (1 << 23) as f64;

/// So many factors of 2 or of a half neither overflow nor underflow an `f32`.
const LONGEST_DYADIC_PRODUCT: usize = 100;

impl Generator<'_> {
    /// A reduction over axes of its own.
    pub(super) fn reduction(&mut self, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        let count = self.rng.weighted(&[(7, 1), (2, 2), (1, 3)]);
        let reduced = self.inner_dims(count, dims, self.room(dims));
        let op = self.reduce_op(dtype);
        let may_multiply = self.options.has(Feature::Mma) && dtype != DType::Bool && !dims.is_empty();
        let operand = match may_multiply && self.rng.percent(20) {
            true => self.product(dtype, &joined(dims, &reduced), 0),
            false => self.operand_of(op, dtype, &joined(dims, &reduced), depth),
        };
        self.reduce(op, operand, &reduced)
    }

    /// A reduction over a window that slides over a tensor and past its borders.
    pub(super) fn filter(&mut self, dtype: DType, dims: &[Dim], _depth: u32) -> Tile {
        if dims.is_empty() {
            return self.load(dtype, dims);
        }
        if dims.len() > 1 && self.options.has(Feature::Mma) && self.rng.percent(40) {
            return self.convolution(dims);
        }
        let (count, room) = match self.options.favours(Favourite::Filters) {
            true => (dims.len().min(2), 30),
            false => (self.rng.usize(1..=dims.len().min(2)), self.room(dims)),
        };
        let taps = self.inner_dims(count, dims, room);
        let mut coordinates: Vec<_> = dims.iter().map(|&dim| self.coordinate(dim)).collect();
        for (coordinate, tap) in coordinates.iter_mut().rev().zip(&taps) {
            let (position, dilation) = (self.builder.index(tap.axis), self.rng.pick(&[1, 1, -1, 2]));
            let (moved, padding) =
                (self.with_literal(BinaryOp::Mul, position, dilation), self.rng.i64(-2..4));
            let moved = self.with_literal(BinaryOp::Sub, moved, padding);
            coordinate.index = self.builder.binary(BinaryOp::Add, coordinate.index, moved);
        }
        self.limit_rank(&mut coordinates);
        let tensor = self.input(dtype, &shape_of(&coordinates), Contents::Small);
        let fill = self.rng.percent(30).then(|| self.scalar(dtype));
        let (window, op) = (self.read(&tensor, &coordinates, None, fill), self.reduce_op(dtype));
        let window = self.spread(window, &joined(dims, &taps));
        if self.options.favours(Favourite::Filters) && window.dtype.is_integer() && self.rng.bool() {
            let weight_dims = joined(&self.rng.some_of(dims, 30), &taps);
            let weights = self.load(dtype, &weight_dims);
            let weights = self.cast(weights, window.dtype);
            let terms = self.binary(BinaryOp::Mul, window, weights);
            return self.reduce(ReduceOp::Sum, terms, &taps);
        }
        self.reduce(op, window, &taps)
    }

    /// A product of such a window, in steps, with weights for each position of one dim.
    fn convolution(&mut self, dims: &[Dim]) -> Tile {
        let (dtype, mut places) = (self.matrix_dtype(), dims.to_vec());
        let filters = places.remove(self.rng.usize(..dims.len()));
        let (count, room) = (places.len().min(2), self.room(dims).clamp(30, 120));
        let summed = self.inner_dims(count + 1, dims, room);
        let Some((&channels, taps)) = summed.split_first() else { return self.load(dtype, dims) };
        let mut coordinates: Vec<_> = places.iter().map(|&dim| self.coordinate(dim)).collect();
        for (coordinate, tap) in coordinates.iter_mut().rev().zip(taps) {
            let (step, padding) = (self.rng.pick(&[1, 1, 2]), self.rng.i64(0..3));
            let start = self.with_literal(BinaryOp::Mul, coordinate.index, step);
            let (start, position) =
                (self.with_literal(BinaryOp::Sub, start, padding), self.builder.index(tap.axis));
            coordinate.index = self.builder.binary(BinaryOp::Add, start, position);
        }
        let (place, channel) = (self.rng.pick(&[0, coordinates.len()]), self.coordinate(channels));
        coordinates.insert(place, channel);
        self.limit_rank(&mut coordinates);
        let tensor = self.input(dtype, &shape_of(&coordinates), Contents::Small);
        let window = self.read(&tensor, &coordinates, None, None);
        let window = self.spread(window, &joined(&places, &summed));
        let weights = self.plain_load(dtype, &joined(&[filters], &summed), Contents::Small);
        let weights = self.spread(weights, &joined(&[filters], &summed));
        let limit = (EXACT_SUM / volume(&summed) as f64).sqrt();
        let [window, weights] = [window, weights].map(|operand| self.whole_numbers(operand, limit).value);
        let acc = self.builder.zeros(dtype.accumulator(), &axes(dims));
        Tile::unknown(self.builder.mma(window, weights, acc), dtype.accumulator())
    }

    /// A tile mixed with a reduction of itself, as in a softmax.
    pub(super) fn against_own_reduction(&mut self, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        let (reduced, op) = (self.combinable(dims), self.reduce_op(dtype));
        let operand = self.operand_of(op, dtype, dims, depth);
        let total = self.reduce(op, operand, &reduced);
        self.pool.push(total);
        self.mix(operand, total)
    }

    pub(super) fn scan(&mut self, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        let dtype = if dtype == DType::Bool { self.number_dtype() } else { dtype };
        let (along, op) = (self.combinable(dims)[0], self.reduce_op(dtype));
        let operand = self.operand_of(op, dtype, dims, depth);
        let (operand, reverse) = (self.order_free(op, operand, along.count()), self.rng.percent(40));
        combined(op, operand, along.count(), self.builder.scan(op, operand.value, along.axis, reverse))
    }

    /// At least one of the stable `dims`, in any order.
    pub(super) fn combinable(&mut self, dims: &[Dim]) -> Vec<Dim> {
        let mut stable: Vec<Dim> = dims.iter().copied().filter(|dim| dim.is_stable).collect();
        self.rng.shuffle(&mut stable);
        stable.truncate(if self.rng.percent(75) { 1 } else { 3 });
        stable
    }

    /// An operation that keeps the type, and that can scan it unless it is `bool`.
    pub(super) fn reduce_op(&mut self, dtype: DType) -> ReduceOp {
        use ReduceOp::{All, Any, Max, Min, Product, Sum};
        self.rng.pick(if dtype == DType::Bool {
            &[Any, All]
        } else {
            &[Sum, Sum, Sum, Max, Max, Min, Product]
        })
    }

    /// A tile that most often needs no help to be [`order_free`](Self::order_free).
    pub(super) fn operand_of(&mut self, op: ReduceOp, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        let outer = self.wants_small;
        self.wants_small |= op == ReduceOp::Sum && dtype.is_float();
        let tile = self.tile(dtype, dims, depth);
        self.wants_small = outer;
        tile
    }

    /// `op`, or at times its relative that gives a position or a mean, over the whole of `over`.
    pub(super) fn reduce(&mut self, op: ReduceOp, operand: Tile, over: &[Dim]) -> Tile {
        let (operand, axes) = (self.order_free(op, operand, volume(over)), axes(over));
        match op {
            ReduceOp::Max | ReduceOp::Min if over.len() == 1 && self.rng.percent(30) => {
                let op = if op == ReduceOp::Max { ReduceOp::ArgMax } else { ReduceOp::ArgMin };
                Tile::unknown(self.builder.reduce(op, operand.value, &axes), DType::I64)
            }
            ReduceOp::Sum
                if operand.dtype.is_float()
                    && self.rng.percent(15)
                    && self.options.has(Feature::ExactFloats) =>
            {
                Tile::unknown(self.builder.mean(operand.value, &axes), operand.dtype)
            }
            _ => combined(op, operand, volume(over), self.builder.reduce(op, operand.value, &axes)),
        }
    }

    /// `tile`, or something made from it, of which `op` combines `count` elements exactly.
    pub(super) fn order_free(&mut self, op: ReduceOp, tile: Tile, count: usize) -> Tile {
        match op {
            ReduceOp::Sum => self.whole_numbers(tile, EXACT_SUM / count.max(1) as f64),
            ReduceOp::Product if tile.dtype.is_float() => {
                let factors = if count <= LONGEST_DYADIC_PRODUCT { [2.0, -0.5] } else { [1.0, -1.0] };
                let [first, second, one] =
                    [factors[0], factors[1], 1.0].map(|each| self.literal(each, tile.dtype));
                let is_small = self.apply(Elementwise::Compare(CompareOp::Lt), &[tile, one]);
                self.apply(Elementwise::Select, &[is_small, first, second])
            }
            // With even factors, a long product would always be zero.
            ReduceOp::Product => {
                let one = self.literal(1.0, tile.dtype);
                self.binary(BinaryOp::Or, tile, one)
            }
            _ => tile,
        }
    }

    /// `tile`, or something made from it, whose finite floats are whole and at most `limit` in magnitude.
    pub(super) fn whole_numbers(&mut self, tile: Tile, limit: f64) -> Tile {
        if !tile.dtype.is_float() || tile.bound.is_some_and(|bound| bound <= limit) {
            return tile;
        }
        let small = SMALL as f64;
        assert!(small <= limit, "the work is too large for exact sums");
        let whole = if self.rng.percent(30) {
            let clamped = self.clamp(tile, small);
            self.apply(Elementwise::Unary(UnaryOp::RoundTiesEven), &[clamped])
        } else {
            let (integer, modulus) = (self.cast(tile, DType::I32), self.literal(small + 1.0, DType::I32));
            let remainder = self.binary(BinaryOp::Rem, integer, modulus);
            self.cast(remainder, tile.dtype)
        };
        Tile { bound: Some(small), ..whole }
    }

    pub(super) fn clamp(&mut self, tile: Tile, magnitude: f64) -> Tile {
        let [low, high] = [-magnitude, magnitude].map(|end| self.literal(end, tile.dtype));
        let raised = self.binary(BinaryOp::Maximum, tile, low);
        self.binary(BinaryOp::Minimum, raised, high)
    }
}

/// The tile `value`, each element of which combines at most `count` elements of `operand`.
pub(super) fn combined(op: ReduceOp, operand: Tile, count: usize, value: Value) -> Tile {
    let bound = match op {
        ReduceOp::Sum => operand.bound.map(|bound| bound * count as f64 * 1.01),
        ReduceOp::Max | ReduceOp::Min => operand.bound,
        _ => None,
    };
    Tile { bound, ..Tile::unknown(value, operand.dtype) }
}
