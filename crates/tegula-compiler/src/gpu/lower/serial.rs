//! `serial`.

use tegula_ir::{CompareOp, OpId, OpKind, Region, Split, Value};

use super::Lowering;
use super::carry::paired;
use super::frame::Frame;
use crate::gpu::plan::{Batch, Loop};
use crate::machine::Reg;
use crate::machine::gpu::Instruction;

pub(super) struct Walk<'w> {
    id: OpId,
    split: Split,
    reverse: bool,
    pub(super) body: &'w Region,
    pub(super) count: Reg,
    overlap: &'w Loop,
    /// The carries that no product updates in place, each after its next value.
    pub(super) moves: Vec<(Value, Value)>,
}

impl Lowering<'_> {
    pub(super) fn serial(&mut self, id: OpId) {
        let (plan, op, plain) = (self.plan, &self.kernel.ops[id], Loop::default());
        let &OpKind::Serial { split, reverse, ref init, ref body, .. } = &op.kind else { return };
        let overlap = plan.loops.get(&id).unwrap_or(&plain);
        let adder = |carry| {
            body.ops
                .iter()
                .copied()
                .find(|id| plan.products.get(id).is_some_and(|product| product.running_total == Some(carry)))
        };
        let mut starts = Vec::new();
        for (start, carry) in paired(init, &body.params) {
            if let Some(product) = adder(carry) {
                self.start_running_total(product, start);
            } else {
                self.make_room(carry);
                starts.push((start, carry));
            }
        }
        self.scoped(|this| this.pass(&starts));

        let is_postponed =
            |next| overlap.postponed.is_some_and(|product| self.kernel.ops[product].results[0] == next);
        let moves = paired(&body.results, &body.params)
            .into_iter()
            .filter(|&(next, carry)| adder(carry).is_none() && !is_postponed(next))
            .collect();
        let walk = Walk { id, split, reverse, body, count: self.block_count(split), overlap, moves };
        self.copying_ahead(id, walk.count, reverse, |this| {
            match (overlap.postponed, plan.batches.get(&id)) {
                (Some(product), _) => this.rotated_steps(&walk, product),
                (None, Some(batch)) => this.batched_steps(&walk, batch),
                (None, None) => this.plain_steps(&walk),
            }
        });

        for ((&carry, &start), &result) in body.params.iter().zip(init).zip(&op.results) {
            match adder(carry) {
                Some(product) => self.finish_running_total(product, start, result),
                None => self.take_result(result, carry),
            }
        }
    }

    fn plain_steps(&mut self, walk: &Walk<'_>) {
        let zero = self.code.int(0);
        let products = walk.body.ops.iter().filter(|id| self.plan.products.contains_key(id)).count() as u32;
        let release_all = |this: &mut Self, has_run| {
            this.provided(has_run, |this| walk.body.ops.iter().for_each(|&id| this.release_feeds_now(id)));
        };
        self.count_up(walk.count, |this, step| {
            this.enter_step(walk, step);
            this.for_each_kind_of_block(walk, |this| {
                this.run_all(&walk.body.ops);
                this.pass(&walk.moves);
            });
            if walk.overlap.is_streaming {
                // The step before this one has now finished reading.
                this.code.effect(Instruction::AwaitProducts(products), &[]);
                let follows = this.code.compare(CompareOp::Gt, step, zero);
                release_all(this, follows);
            }
        });
        if walk.overlap.is_streaming {
            self.code.effect(Instruction::AwaitProducts(0), &[]);
            let has_run = self.code.compare(CompareOp::Gt, walk.count, zero);
            release_all(self, has_run);
        }
    }

    /// Steps beyond the last make its loads again, and nothing else.
    fn batched_steps(&mut self, walk: &Walk<'_>, batch: &Batch) {
        let (zero, size, last) =
            (self.code.int(0), self.code.size(batch.steps), self.code.add_int(walk.count, -1));
        let last = self.code.max(last, zero);
        let frames = || batch.loads.iter().map(|(load, layout)| (*load, Frame::of(layout.clone())));
        self.count([zero, walk.count, size], |this, first| {
            let load = |ahead: u64| {
                let step = this.code.add_int(first, ahead.cast_signed());
                this.scoped(|this| {
                    let existing = this.code.min(step, last);
                    this.enter_step(walk, existing);
                    (step, Vec::from_iter(frames().map(|(load, frame)| this.evaluate(load, &frame))))
                })
            };
            for (step, tiles) in Vec::from_iter((0..batch.steps).map(load)) {
                let exists = this.code.compare(CompareOp::Lt, step, walk.count);
                this.provided(exists, |this| {
                    this.enter_step(walk, step);
                    frames()
                        .zip(tiles)
                        .for_each(|((load, frame), tile)| this.scope.remember(load, frame, tile));
                    this.run_all(&walk.body.ops);
                    this.pass(&walk.moves);
                });
            }
        });
    }

    pub(super) fn enter_step(&mut self, walk: &Walk<'_>, step: Reg) {
        self.await_copies(walk.id, step, walk.count, walk.reverse);
        let number = self.in_order(step, walk.count, walk.reverse);
        self.enter_block(walk.split, number);
    }

    /// Builds `work` once, or once for blocks that need no masks and once for the others.
    pub(super) fn for_each_kind_of_block(&mut self, walk: &Walk<'_>, work: impl Fn(&mut Self)) {
        if !walk.overlap.has_interior {
            return work(self);
        }
        let is_interior = self.is_interior(walk.split, walk.overlap);
        self.either(is_interior, |this, is_interior| {
            if is_interior {
                this.assume_interior(walk.split, walk.overlap);
            }
            work(this);
            this.entry.positive.clear();
        });
    }
}
