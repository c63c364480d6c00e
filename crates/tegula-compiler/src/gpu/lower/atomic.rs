//! Atomic updates: one instruction where the hardware's result is exact, and otherwise a loop that retries.

use tegula_ir::{Access, AxisSet, BinaryOp, CompareOp, DType, Elementwise, ReduceOp, UnaryOp};

use super::Lowering;
use super::frame::Frame;
use crate::machine::gpu::Instruction;
use crate::machine::{Control, Reg};

/// 2⁻¹⁰⁰. The hardware's `f32` sum flushes subnormals. With an addend this large, a subnormal element is lost in the
/// rounding anyway, and the sum is never subnormal.
const LEAST_SAFE_ADDEND: f32 = f32::from_bits((127 - 100) << 23);

impl Lowering<'_> {
    pub(super) fn update_elements(
        &mut self,
        (op, access): (ReduceOp, &Access),
        elements: &[Reg],
        (frame, axes): (&Frame, &AxisSet),
    ) {
        let Some(combiner) = op.combiner() else { return };
        let (addresses, guards) = self.addresses_and_guards(access, frame, axes);
        let leads = self.leads(frame.layout.copies());
        for ((address, guard), &operand) in addresses.into_iter().zip(guards).zip(elements) {
            let (acts, is_exact) =
                (self.code.and(leads, guard), self.is_exact_in_hardware(combiner, operand));
            let (address, is_inexact) = (self.code.global_address(address), self.code.not(is_exact));
            let (updates, retries) = (self.code.and(acts, is_exact), self.code.and(acts, is_inexact));
            self.code.issue(
                Instruction::Update(combiner),
                &[address[0], address[1], operand],
                Some(updates),
                &[],
            );
            self.when(retries, |this| this.update_by_retrying(combiner, address, operand));
        }
    }

    fn is_exact_in_hardware(&mut self, combiner: BinaryOp, operand: Reg) -> Reg {
        match (combiner, self.code.type_of(operand).dtype()) {
            (BinaryOp::Add, DType::F32) => {
                let size = self.code.map(Elementwise::Unary(UnaryOp::Abs), &[operand]);
                let least = self.code.literal(LEAST_SAFE_ADDEND);
                self.code.compare(CompareOp::Ge, size, least)
            }
            (BinaryOp::Add, DType::F16 | DType::F64) => self.code.literal(true),
            (BinaryOp::Add, DType::BF16) => self.code.literal(self.target.is_hopper()),
            (_, dtype) => self.code.literal(dtype.is_integer()),
        }
    }

    fn update_by_retrying(&mut self, combiner: BinaryOp, address: [Reg; 2], operand: Reg) {
        let (dtype, code) = (self.code.type_of(operand).dtype(), &mut self.code);
        let (bits, working) = (dtype.as_unsigned(), if dtype.is_narrow_float() { DType::F32 } else { dtype });
        let first = code.issue(Instruction::Peek, &address, None, &[dtype]);
        let seen = code.variables_of(&first);
        code.effect(Instruction::Attempt, &seen.0);
        let expected = code.read(&seen)[0];
        let [element, operand] = [expected, operand].map(|value| code.cast(value, working));
        let combined = code.binary(combiner, element, operand);
        let desired = code.cast(combined, dtype);
        // Most updates of a maximum change nothing, and then need not write.
        let [before, after] = [expected, desired].map(|value| code.bitcast(value, bits));
        let changes = code.compare(CompareOp::Ne, before, after);
        let operands = [address[0], address[1], expected, desired];
        let found = code.issue(Instruction::CompareAndSwap, &operands, Some(changes), &[dtype]);
        let found_bits = code.bitcast(found[0], bits);
        let differs = code.compare(CompareOp::Ne, found_bits, before);
        let has_failed = code.and(changes, differs);
        code.assign(&seen, &found);
        code.issue(Instruction::Retry, &seen.0, Some(has_failed), &[]);
    }
}
