//! Runs a loop's last product one step late, so that the matrix units are busy during the work between products.
//!
//! ```text
//! step 0:  start first(0)                    wait for first(0)   other work(0)
//! step n:  start first(n), start last(n-1)   wait for first(n)   other work(n)   wait for last(n-1)
//! after:   start last(count-1), and wait for it
//! ```

use cranelift_entity::EntitySet;
use tegula_ir::{CompareOp, DType, OpId, OpKind, Value};

use super::Lowering;
use super::carry::paired;
use super::frame::Frame;
use super::scope::Binding;
use super::serial::Walk;
use crate::gpu::layout::Layout;
use crate::machine::gpu::Instruction;
use crate::machine::{Reg, Variables};
use crate::survey::cone;

/// The product that is put off.
#[derive(Clone)]
pub(super) struct Late {
    id: OpId,
    /// What it adds to, and the values besides the carry that that is made from.
    addend: Value,
    inputs: Vec<(Value, Layout, Variables)>,
    /// Its first operand, from one step to the next.
    words: Variables,
}

impl Lowering<'_> {
    pub(super) fn rotated_steps(&mut self, walk: &Walk<'_>, id: OpId) {
        let op = &self.kernel.ops[id];
        let Some((_, carry)) = paired(&walk.body.results, &walk.body.params)
            .into_iter()
            .find(|&(next, _)| next == op.results[0])
        else {
            return;
        };
        let Binding::Variables(_, totals) = self.scope.binding(carry).clone() else { return };
        self.entry.totals.insert(id, totals);
        let words = self.code.declare(DType::U32, self.plan.products[&id].row_words());
        let addend = op.kind.operands()[2];
        let mut inputs = Vec::new();
        for input in self.inputs_beside(carry, addend) {
            let layout = self.plan.products[&id].layout.keeping(self.kernel.axes_of(input));
            let variables = self.code.declare(self.kernel.dtype(input), layout.count());
            inputs.push((input, layout, variables));
        }
        let late = Late { id, addend, inputs, words };

        let (zero, one) = (self.code.int(0), self.code.int(1));
        let has_steps = self.code.compare(CompareOp::Gt, walk.count, zero);
        self.provided(has_steps, |this| {
            this.scoped(|this| this.rotated_step(walk, zero, &late, false));
            this.count([one, walk.count, one], |this, step| this.rotated_step(walk, step, &late, true));
            this.start_postponed(&late);
            this.code.effect(Instruction::AwaitProducts(0), &[]);
            this.release_feeds_now(id);
        });
    }

    /// The values that `root` is made from together with `carry`, and that do not depend on it.
    fn inputs_beside(&self, carry: Value, root: Value) -> Vec<Value> {
        let (kernel, mut dependent) = (self.kernel, EntitySet::new());
        for value in cone(kernel, [root], |value| self.survey.is_pointwise(value)) {
            let reads = |op: &OpKind| op.operands().iter().any(|&operand| dependent.contains(operand));
            if value == carry || kernel.definition(value).is_some_and(reads) {
                dependent.insert(value);
            }
        }
        cone(kernel, [root], |value| dependent.contains(value))
            .into_iter()
            .filter(|&value| !dependent.contains(value))
            .collect()
    }

    /// Only the other work has two versions. The driver copies the registers of a product that has two.
    fn rotated_step(&mut self, walk: &Walk<'_>, step: Reg, late: &Late, follows: bool) {
        let ops = &walk.body.ops;
        let first_product = ops.iter().position(|id| self.plan.products.contains_key(id));
        let (head, rest) = ops.split_at(first_product.map_or(0, |place| place + 1));
        self.enter_step(walk, step);
        self.entry.postponed = follows.then(|| late.clone());
        self.run_all(head);

        let unrounded = self.code.declare(DType::F32, 2 * late.words.0.len());
        self.for_each_kind_of_block(walk, |this| {
            rest.iter().filter(|&&id| id != late.id).for_each(|&id| this.run(id));
            let elements: Vec<Reg> =
                this.row_elements(late.id).into_iter().map(|element| this.code.unrounded(element)).collect();
            this.code.assign(&unrounded, &elements);
            for (input, layout, variables) in &late.inputs {
                let elements = this.evaluate(*input, &Frame::of(layout.clone()));
                this.code.assign(variables, &elements);
            }
            this.pass(&walk.moves);
        });
        // The branch in this wait also keeps the driver from moving the next wait ahead of the other work.
        self.acquire_feeds(late.id);
        if follows {
            self.code.effect(Instruction::AwaitProducts(0), &[]);
            self.release_feeds_now(late.id);
        }
        // Only now are the words free.
        let dtype = self.kernel.dtype(self.plan.products[&late.id].operands[0]);
        let elements: Vec<Reg> =
            self.code.read(&unrounded).into_iter().map(|element| self.code.cast(element, dtype)).collect();
        let words = self.code.pack(&elements);
        self.code.assign(&late.words, &words);
    }

    /// What it adds to is worked out here, while the step's first product runs.
    pub(super) fn start_postponed(&mut self, late: &Late) {
        let (product, totals) = (&self.plan.products[&late.id], self.entry.totals[&late.id].clone());
        self.scoped(|this| {
            for (input, layout, variables) in &late.inputs {
                this.scope.bind(*input, Binding::Registers(layout.clone(), this.code.read(variables)));
            }
            let addends = this.evaluate(late.addend, &Frame::of(product.layout.clone()));
            this.code.assign(&totals, &addends);
        });
        self.plan.sources[&late.id].iter().for_each(|&(feed, _)| self.return_to_oldest_slot(feed));
        let (rows, columns) = self.operands(late.id, Some(late.words.0.clone()));
        self.start_group_product(product, &totals, (rows, &columns), true);
    }
}
