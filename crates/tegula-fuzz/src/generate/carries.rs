//! Loops with a carry. Where the device picks the blocks, the carry is one that any blocking preserves.

use tegula_ir::{BinaryOp, CompareOp, Cut, DType, Elementwise, ReduceOp, Span, Value};

use super::combine::combined;
use super::dims::{Dim, axes, joined};
use super::{Generator, Tile};
use crate::chance::Chance;
use crate::options::Feature;

/// A part of an axis that a block's bounds pick out, and the shifts that tell which of it each position sees.
pub(super) struct Window {
    pub(super) dim: Dim,
    viewer: Dim,
    ahead: Value,
    behind: Option<Value>,
}

impl Generator<'_> {
    /// A reduction written as a loop, which may store its running results too.
    pub(super) fn fold(&mut self, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        // A narrow carry would round after each block.
        let dtype = if dtype.is_narrow_float() { DType::F32 } else { dtype };
        let (walked, op) = (self.inner_dims(1, dims, self.room(dims))[0], self.reduce_op(dtype));
        let (span, count) = (self.span(walked), walked.count() + 1);
        let combiner = op.combiner().expect("only searches have no combiner");
        let init = self.operand_of(op, dtype, dims, 0);
        let init = self.order_free(op, init, count);

        let result = self.serial(walked, span, &[init.value], |inside, block, carry| {
            let all = joined(dims, &[block]);
            let term = inside.operand_of(op, dtype, &all, depth);
            let term = inside.order_free(op, term, count).value;
            if dtype != DType::Bool && inside.tries(Feature::Scans, 35) {
                let running = if block.is_single {
                    term
                } else {
                    inside.builder.scan(op, term, block.axis, span.reverse)
                };
                let running = inside.builder.binary(combiner, carry[0], running);
                inside.store_apart(Tile::unknown(running, dtype), &all);
            }
            let partial = inside.builder.reduce(op, term, &axes(&[block]));
            vec![inside.builder.binary(combiner, carry[0], partial)]
        });
        Tile::unknown(result[0], dtype)
    }

    /// A `fold` of a reduction, beside a mark of its last step, which shows the order of the merges.
    pub(super) fn fold_in_runs(&mut self, dtype: DType, dims: &[Dim], _depth: u32) -> Tile {
        let dtype = if dtype.is_narrow_float() { DType::F32 } else { dtype };
        let (walked, op) = (self.inner_dims(1, dims, self.room(dims))[0], self.reduce_op(dtype));
        let (span, combiner) = (self.span(walked), op.combiner().expect("only searches have no combiner"));
        let (identity, no_mark) = (self.builder.constant(op.identity(dtype)), self.builder.constant(-1_i64));
        let init = [self.builder.full(&axes(dims), identity), no_mark];

        let (block, carry) = self.builder.open_fold(span, &init);
        let next = self.scoped(|inside| {
            let view = inside.enter(walked, span, block, false);
            let term = inside.operand_of(op, dtype, &joined(dims, &[view]), 0);
            let term = inside.order_free(op, term, walked.count()).value;
            let builder = &mut inside.builder;
            let partial = builder.reduce(op, term, &axes(&[view]));
            let mark = match span.cut {
                Cut::Free if span.reverse => builder.start(block),
                Cut::Free => builder.end(block),
                _ => builder.number(block),
            };
            [builder.binary(combiner, carry[0], partial), mark]
        });
        let builder = &mut self.builder;
        let both = builder.open_merge(&next);
        let is_empty = builder.compare(CompareOp::Eq, both[3], no_mark);
        let merged = [builder.binary(combiner, both[0], both[2]), builder.select(is_empty, both[1], both[3])];
        let results = builder.close_fold(&merged);
        self.mix(Tile::unknown(results[0], dtype), Tile::unknown(results[1], DType::I64))
    }

    /// A loop whose blocks are fixed, so that its carries may do anything at all, such as change places.
    pub(super) fn recurrence(&mut self, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        let walked = self.inner_dims(1, dims, self.room(dims).min(70))[0];
        let cut = if self.options.has(Feature::Reductions) { self.fixed_cut() } else { Cut::Each };
        let span = Span { cut, ..self.span(walked) };
        let mut init: Vec<Tile> = (0..self.rng.u8(1..3)).map(|_| self.tile(dtype, dims, 0)).collect();
        let (twins, other_dims) = (init.len(), self.rng.some_of(dims, 30));
        if self.rng.bool() {
            let other_dtype = self.dtype();
            init.push(self.tile(other_dtype, &other_dims, 0));
        }
        let tiles = |values: Vec<Value>| -> Vec<Tile> {
            values.into_iter().zip(&init).map(|(value, first)| Tile::unknown(value, first.dtype)).collect()
        };

        let values: Vec<Value> = init.iter().map(|tile| tile.value).collect();
        let results = self.serial(walked, span, &values, |inside, block, carry| {
            let mut carry = tiles(carry);
            inside.pool.extend(&carry);
            if block.is_single && inside.rng.percent(30) {
                inside.store_apart(carry[0], dims);
            }
            inside.rng.shuffle(&mut carry[..twins]);
            let next = carry.into_iter().enumerate().map(|(place, old)| {
                let own_dims = if place < twins { dims } else { &other_dims };
                if place > 0 && inside.rng.percent(40) {
                    old
                } else {
                    inside.step(old, own_dims, block, depth)
                }
            });
            next.map(|tile| tile.value).collect()
        });
        tiles(results).into_iter().reduce(|first, second| self.mix(first, second)).expect("there is a carry")
    }

    fn step(&mut self, old: Tile, dims: &[Dim], block: Dim, depth: u32) -> Tile {
        let (op, all) = (self.reduce_op(old.dtype), joined(dims, &[block]));
        let term = self.operand_of(op, old.dtype, &all, depth);
        let term = if block.is_single { term } else { self.reduce(op, term, &[block]) };
        self.mix(old, term)
    }

    /// A masked sum over a range that only saves work, since the mask hides all that lies outside it.
    pub(super) fn windowed_sum(&mut self, dtype: DType, dims: &[Dim], _depth: u32) -> Tile {
        let dtype = if dtype == DType::Bool || dtype.is_narrow_float() { DType::F32 } else { dtype };
        let Some(window) = self.window(dims, dims, self.room(dims)) else { return self.load(dtype, dims) };
        let sum_over = |inside: &mut Self, seen: Dim| {
            let term = inside.operand_of(ReduceOp::Sum, dtype, &joined(dims, &[seen]), 0);
            let term = inside.order_free(ReduceOp::Sum, term, seen.count());
            let (is_visible, zero) = (inside.is_visible(&window, seen), inside.literal(0.0, dtype));
            let term = inside.apply(Elementwise::Select, &[is_visible, term, zero]);
            let sum = inside.builder.reduce(ReduceOp::Sum, term.value, &axes(&[seen]));
            combined(ReduceOp::Sum, term, seen.count(), sum)
        };
        if !self.tries(Feature::Serial, 60) {
            return self.scoped(|inside| sum_over(inside, window.dim));
        }
        let (span, init) = (self.span(window.dim), self.builder.zeros(dtype, &axes(dims)));
        let result = self.serial(window.dim, span, &[init], |inside, block, carry| {
            let sum = sum_over(inside, block);
            vec![inside.builder.binary(BinaryOp::Add, carry[0], sum.value)]
        });
        Tile::unknown(result[0], dtype)
    }

    /// A window that one of `viewers` has on a new axis. Nothing may be stored along it.
    pub(super) fn window(&mut self, viewers: &[Dim], taken: &[Dim], room: usize) -> Option<Window> {
        let viewer = *self.rng.choice(viewers)?;
        let whole = self.new_dims(1, taken, room)[0];
        let (ahead, behind) = (self.rng.i64(-2..6), self.rng.i64(1..20));
        let (ahead, behind) = (self.uniform(ahead), self.rng.bool().then(|| self.uniform(behind)));
        let (first, end) = (self.builder.start(viewer.axis), self.builder.end(viewer.axis));
        let end = self.builder.binary(BinaryOp::Add, end, ahead);
        let start = match behind {
            Some(behind) => self.builder.binary(BinaryOp::Sub, first, behind),
            None => self.builder.constant(0_i64),
        };
        let dim = Dim { axis: self.builder.range(whole.axis, start, end), is_stable: false, ..whole };
        Some(Window { dim, viewer, ahead, behind })
    }

    /// Whether each position of the viewer sees each of `seen`, a view of the window.
    pub(super) fn is_visible(&mut self, window: &Window, seen: Dim) -> Tile {
        let builder = &mut self.builder;
        let (own, other) = (builder.index(window.viewer.axis), builder.index(seen.axis));
        let last = builder.binary(BinaryOp::Add, own, window.ahead);
        let mut mask = builder.compare(CompareOp::Le, other, last);
        if let Some(behind) = window.behind {
            let first = builder.binary(BinaryOp::Sub, own, behind);
            let is_recent = builder.compare(CompareOp::Ge, other, first);
            mask = builder.binary(BinaryOp::And, mask, is_recent);
        }
        Tile::unknown(mask, DType::Bool)
    }
}
