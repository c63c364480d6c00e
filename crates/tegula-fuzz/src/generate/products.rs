//! Matrix products: alone, in a loop, and chained as in attention.

use tegula_ir::{BinaryOp, DType, Elementwise, MathFn, ReduceOp, Value};

use super::carries::Window;
use super::combine::EXACT_SUM;
use super::dims::{Dim, axes, joined, volume, without_singles};
use super::{Generator, Tile};
use crate::chance::Chance;
use crate::contents::Contents;
use crate::options::{Favourite, Feature};

/// A multiply-add costs the interpreter far less than a chain of elementwise operations.
const EXTRA_ROOM: usize = 8;
const FAVOURED_EXTRA_ROOM: usize = 32;

/// Scores stay within this, so that every weight is a power of two from 2⁻⁶ to 1.
const SCORE_LIMIT: f64 = 3.0;
const LEAST_WEIGHT: f64 = 1.0 / 64.0;

/// The dims of a result that each operand has.
struct Sides {
    left: Vec<Dim>,
    right: Vec<Dim>,
}

/// The parts of an attention that are made before its loop.
struct Attention<'a> {
    dims: &'a [Dim],
    sides: Sides,
    features: Dim,
    queries: Tile,
    window: Option<Window>,
}

impl Generator<'_> {
    /// The result has the type of an accumulator, whatever is asked for.
    pub(super) fn product(&mut self, _dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        let is_favoured = self.options.favours(Favourite::Products) && depth == self.options.depth;
        let room = self.room(dims).max(1) * if is_favoured { FAVOURED_EXTRA_ROOM } else { EXTRA_ROOM };
        let dtype = match is_favoured {
            true => self.matrix_dtype(),
            false if self.rng.percent(60) => self.dtype_where(DType::is_float),
            false => self.number_dtype(),
        };
        if dtype.is_float() && self.options.has(Feature::Reductions) && self.tries(Feature::Serial, 25) {
            return self.attention(dtype, dims, room);
        }
        let (sides, count) = (self.sides(dims), self.rng.weighted(&[(1, 0), (22, 1), (6, 2), (1, 3)]));
        let count = if is_favoured && self.rng.percent(80) { 1 } else { count };
        let summed = self.inner_dims(count, dims, room);
        let limit = (EXACT_SUM / volume(&summed) as f64).sqrt();
        let operands = |inside: &mut Self, summed: &[Dim]| {
            [&sides.left, &sides.right]
                .map(|side| inside.factor(dtype, &joined(side, summed), limit, depth).value)
        };

        let acc_dtype = dtype.accumulator();
        let acc = match self.rng.percent(25) {
            true => self.factor(acc_dtype, dims, EXACT_SUM, 0).value,
            false => self.builder.zeros(acc_dtype, &axes(dims)),
        };
        let value = if !summed.is_empty() && self.tries(Feature::Serial, 50) {
            let span = self.span(summed[0]);
            self.serial(summed[0], span, &[acc], |inside, block, carry| {
                let [left, right] = operands(inside, &joined(&[block], &summed));
                vec![inside.builder.mma(left, right, carry[0])]
            })[0]
        } else {
            let [left, right] = operands(self, &summed);
            self.builder.mma(left, right, acc)
        };
        Tile::unknown(value, acc_dtype)
    }

    /// Gives the first dims to one side each, and then any to either side or to both.
    fn sides(&mut self, dims: &[Dim]) -> Sides {
        let mut dims = dims.to_vec();
        self.rng.shuffle(&mut dims);
        if self.options.favours(Favourite::Products) {
            // A short dim is the batch.
            dims.sort_by_key(|dim| dim.count() < 8);
        }
        let (mut left, mut right) = (Vec::new(), Vec::new());
        for (place, dim) in dims.into_iter().enumerate() {
            let is_own = place < 2 && (self.options.favours(Favourite::Products) || self.rng.percent(90));
            let side = if is_own { place } else { self.rng.usize(..4) };
            left.extend((side != 1).then_some(dim));
            right.extend((side != 0).then_some(dim));
        }
        Sides { left, right }
    }

    fn factor(&mut self, dtype: DType, dims: &[Dim], limit: f64, depth: u32) -> Tile {
        if self.options.favours(Favourite::Products) && self.rng.percent(75) {
            let operand = self.plain_load(dtype, &without_singles(dims), Contents::Small);
            return self.whole_numbers(operand, limit);
        }
        let depth = if self.rng.percent(60) { 0 } else { depth.min(2) };
        let tile = self.operand_of(ReduceOp::Sum, dtype, dims, depth);
        self.whole_numbers(tile, limit)
    }

    /// An online softmax between two products. Its weights are powers of two, so rescaling is exact.
    fn attention(&mut self, dtype: DType, dims: &[Dim], room: usize) -> Tile {
        let (sides, wide) = (self.sides(dims), dtype.accumulator());
        let features =
            self.new_dims(1, dims, if self.options.favours(Favourite::Products) { 128 } else { 24 })[0];
        let taken = joined(dims, &[features]);
        let room = if self.options.favours(Favourite::Products) {
            room
        } else {
            (4 * room / features.count().max(4)).max(1)
        };
        let window =
            if self.tries(Feature::Spans, 50) { self.window(&sides.left, &taken, room) } else { None };
        let keys = window.as_ref().map_or_else(|| self.inner_dims(1, &taken, room)[0], |window| window.dim);
        let queries = self.factor(dtype, &joined(&sides.left, &[features]), 16.0, 0);

        let (lowest, rows) = (self.literal(-SCORE_LIMIT, wide), axes(&sides.left));
        let init = [
            self.builder.full(&rows, lowest.value),
            self.builder.zeros(wide, &rows),
            self.builder.zeros(wide, &axes(dims)),
        ];
        let (span, attention) = (self.span(keys), Attention { dims, sides, features, queries, window });
        let results =
            self.serial(keys, span, &init, |inside, block, carry| inside.attend(&attention, block, &carry));
        let [total, weighted] = [results[1], results[2]].map(|value| Tile::unknown(value, wide));
        self.binary(BinaryOp::Div, weighted, total)
    }

    /// One step over `keys`. The carry is the greatest score, the sum of weights, and the weighted sum.
    fn attend(&mut self, attention: &Attention<'_>, keys: Dim, carry: &[Value]) -> Vec<Value> {
        let Attention { dims, sides, features, queries, window } = attention;
        let (dtype, wide, key_axes) = (queries.dtype, queries.dtype.accumulator(), axes(&[keys]));
        let batch: Vec<Dim> = dims
            .iter()
            .copied()
            .filter(|dim| sides.left.contains(dim) && sides.right.contains(dim))
            .collect();
        let key_tile = self.factor(dtype, &joined(&batch, &[keys, *features]), 16.0, 0);
        let scores = self.builder.dot(queries.value, key_tile.value, &[features.axis]);
        let mut scores = self.clamp(Tile::unknown(scores, wide), SCORE_LIMIT);
        let limit = EXACT_SUM * LEAST_WEIGHT / keys.count().max(1) as f64;
        let mut values = self.factor(dtype, &joined(&sides.right, &[keys]), limit, 0);
        if let Some(window) = window {
            let (is_visible, hidden) = (self.is_visible(window, keys), self.literal(f64::NEG_INFINITY, wide));
            scores = self.apply(Elementwise::Select, &[is_visible, scores, hidden]);
            // A weight of zero would not hide a NaN or an infinity, which only some blockings would then meet.
            let integers = self.cast(values, DType::I8);
            let low_bits = self.literal(3.0, DType::I8);
            values = self.binary(BinaryOp::And, integers, low_bits);
            values = self.cast(values, dtype);
        }

        let builder = &mut self.builder;
        let highest = builder.reduce(ReduceOp::Max, scores.value, &key_axes);
        let top = builder.binary(BinaryOp::Maximum, carry[0], highest);
        let [weights, fade] = [scores.value, carry[0]].map(|score| {
            let gap = builder.binary(BinaryOp::Sub, score, top);
            builder.map(Elementwise::Math(MathFn::Exp2), &[gap])
        });
        let [total, weighted] = [carry[1], carry[2]].map(|sum| builder.binary(BinaryOp::Mul, sum, fade));
        let (added, weights) =
            (builder.reduce(ReduceOp::Sum, weights, &key_axes), builder.cast(weights, dtype));
        vec![top, builder.binary(BinaryOp::Add, total, added), builder.mma(weights, values.value, weighted)]
    }
}
