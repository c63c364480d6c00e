//! `serial`, and the ways in which its steps overlap.
//!
//! A loop whose last product is postponed runs like this, so that the matrix units are busy during the other work:
//!
//! ```text
//! step 0:  start first(0)                    wait for first(0)   other work(0)
//! step n:  start first(n), start last(n-1)   wait for first(n)   other work(n)   wait for last(n-1)
//! after:   start last(count-1), and wait for it
//! ```

use tegula_ir::{CompareOp, OpId, OpKind, Region, Split, Value};

use super::Lowering;
use super::carry::paired;
use super::scope::Binding;
use crate::gpu::plan::Loop;
use crate::machine::gpu::Instruction;
use crate::machine::{Reg, Variables};

struct Walk<'w> {
    id: OpId,
    split: Split,
    reverse: bool,
    body: &'w Region,
    count: Reg,
    overlap: &'w Loop,
    /// The carries that no product updates in place, each after its next value.
    moves: Vec<(Value, Value)>,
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
        self.copying_ahead(id, walk.count, reverse, |this| match overlap.postponed {
            Some(product) => this.rotated_steps(&walk, product),
            None => this.plain_steps(&walk),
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
            this.step(walk, step, walk.overlap.has_interior, |_| {});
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

    fn rotated_steps(&mut self, walk: &Walk<'_>, product: OpId) {
        let result = self.kernel.ops[product].results[0];
        let carry =
            paired(&walk.body.results, &walk.body.params).into_iter().find(|&(next, _)| next == result);
        let Some(Binding::Variables(_, totals)) = carry.map(|(_, carry)| self.scope.binding(carry).clone())
        else {
            return;
        };
        self.entry.totals.insert(product, totals);
        let words: Variables = self
            .code
            .declare(tegula_ir::DType::U32, self.plan.products[&product].row_fragments().count() / 2);
        let (zero, one) = (self.code.int(0), self.code.int(1));
        let has_steps = self.code.compare(CompareOp::Gt, walk.count, zero);
        self.provided(has_steps, |this| {
            this.scoped(|this| {
                this.step(
                    walk,
                    zero,
                    walk.overlap.has_interior && crate::gpu::knob("first", 1) == 1,
                    |this| this.postpone(product, &words, false),
                )
            });
            this.count([one, walk.count, one], |this, step| {
                this.entry.postponed = Some((product, words.clone()));
                this.step(walk, step, walk.overlap.has_interior, |this| this.postpone(product, &words, true));
                this.entry.postponed = None;
            });
            this.start_postponed(product, &words);
            this.code.effect(Instruction::AwaitProducts(0), &[]);
            this.release_feeds_now(product);
        });
    }

    /// `finish` comes after the body's operations, and before the carries change.
    fn step(&mut self, walk: &Walk<'_>, step: Reg, has_interior: bool, finish: impl Fn(&mut Self)) {
        self.await_copies(walk.id, step, walk.count, walk.reverse);
        let number = self.in_order(step, walk.count, walk.reverse);
        self.enter_block(walk.split, number);
        let postponed = self.entry.postponed.clone();
        let run = |this: &mut Self| {
            this.entry.postponed.clone_from(&postponed);
            walk.body
                .ops
                .iter()
                .filter(|&&id| Some(id) != walk.overlap.postponed)
                .for_each(|&id| this.run(id));
            finish(this);
            this.pass(&walk.moves);
        };
        if !has_interior {
            return run(self);
        }
        let is_interior = self.is_interior(walk.split, &walk.overlap.masks);
        self.either(is_interior, |this, is_interior| {
            if is_interior {
                this.assume_interior(walk.split, &walk.overlap.masks);
            }
            run(this);
        });
    }
}
