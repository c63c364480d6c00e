//! Atomic updates, an element at a time. Only integer sums have an instruction everywhere, and the rest retry.

use tegula_ir::{Access, BinaryOp, CompareOp, DType, Elementwise, ReduceOp, Value};

use super::Lowering;
use super::cursor::Cursor;
use crate::machine::{AtomicOp, Control, Reg};

impl Lowering<'_> {
    pub(super) fn atomic_stage(&mut self, op: ReduceOp, access: &Access, value: Value) {
        let Some(combiner) = op.combiner() else { return };
        let axes =
            self.open_axes(&self.kernel.union_of_axes(access.index.iter().copied()), &Cursor::default());
        self.for_each(&axes, &Cursor::default(), |this, cursor| {
            let mut allowed = access.mask.map(|mask| this.evaluate(mask, cursor));
            for (index, extent) in this.unproven_bounds(access) {
                let index = this.evaluate(index, cursor);
                let is_within = this.is_within(index, extent);
                allowed = this.code.both(allowed, Some(is_within));
            }
            let allowed = allowed.unwrap_or_else(|| this.code.literal(true));
            let (pointer, operand) = (this.address(access, cursor), this.evaluate(value, cursor));
            this.when(allowed, |this| this.update(combiner, pointer, operand));
        });
    }

    fn update(&mut self, combiner: BinaryOp, pointer: Reg, operand: Reg) {
        let dtype = self.code.type_of(operand).dtype();
        if dtype.is_integer() && combiner == BinaryOp::Add {
            self.code.atomic(AtomicOp::Add, dtype, pointer, &[operand]);
            return;
        }
        let (bits, working) = (dtype.as_unsigned(), if dtype.is_narrow_float() { DType::F32 } else { dtype });
        let first = self.code.atomic(AtomicOp::Read, bits, pointer, &[]);
        self.repeat(vec![first], |this, seen| {
            let (expected, code) = (seen[0], &mut this.code);
            let element = code.map(Elementwise::Bitcast(dtype), &[expected]);
            let [element, operand] = [element, operand].map(|value| code.cast(value, working));
            let combined = code.binary(combiner, element, operand);
            let rounded = code.cast(combined, dtype);
            let desired = code.map(Elementwise::Bitcast(bits), &[rounded]);
            // Most updates of a maximum change nothing, and then need not own the cache line.
            let changes = code.compare(CompareOp::Ne, desired, expected);
            let found = this.branch(changes, |this, changes| match changes {
                true => {
                    vec![this.code.atomic(AtomicOp::CompareExchange, bits, pointer, &[expected, desired])]
                }
                false => vec![expected],
            });
            (this.code.compare(CompareOp::Ne, found[0], expected), found)
        });
    }
}
