//! Atomic updates: one instruction where the hardware's result is exact, and otherwise a loop that retries.

use tegula_ir::{Access, AxisSet, BinaryOp, CompareOp, DType, Elementwise, ReduceOp, UnaryOp};

use super::Lowering;
use super::frame::Frame;
use crate::machine::gpu::{Instruction, Memory};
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
        let memory = self.tensors[access.tensor].memory;
        let leads = self.leads(frame.layout.copies());
        for ((address, guard), &operand) in addresses.into_iter().zip(guards).zip(elements) {
            let (acts, is_exact) =
                (self.code.and(leads, guard), self.is_exact_in_hardware(combiner, operand));
            let (address, is_inexact) = (self.code.global_address(address), self.code.not(is_exact));
            let (updates, retries) = (self.code.and(acts, is_exact), self.code.and(acts, is_inexact));
            self.code.issue(
                Instruction::Update(memory, combiner),
                &[address[0], address[1], operand],
                Some(updates),
                &[],
            );
            self.when(retries, |this| this.update_by_retrying(combiner, (memory, address), operand));
        }
    }

    fn is_exact_in_hardware(&mut self, combiner: BinaryOp, operand: Reg) -> Reg {
        let (dtype, adds) = (self.code.type_of(operand).dtype(), combiner == BinaryOp::Add);
        let has_instruction = match adds {
            true => self.target.adds_atomically(dtype),
            false => dtype == DType::U32 || (dtype.is_integer() && self.target.is_nvidia()),
        };
        if !has_instruction || dtype != DType::F32 {
            return self.code.literal(has_instruction);
        }
        let size = self.code.map(Elementwise::Unary(UnaryOp::Abs), &[operand]);
        let least = self.code.literal(LEAST_SAFE_ADDEND);
        self.code.compare(CompareOp::Ge, size, least)
    }

    fn update_by_retrying(
        &mut self,
        combiner: BinaryOp,
        (memory, address): (Memory, [Reg; 2]),
        operand: Reg,
    ) {
        let dtype = self.code.type_of(operand).dtype();
        let (bits, working) = (dtype.as_unsigned(), if dtype.is_narrow_float() { DType::F32 } else { dtype });
        let first = self.code.issue(Instruction::Peek(memory), &address, None, &[dtype]);
        let seen = self.code.variables_of(&first);
        self.code.repeat(Vec::new(), |code, _| {
            let expected = code.read(&seen)[0];
            let [element, operand] = [expected, operand].map(|value| code.cast(value, working));
            let combined = code.binary(combiner, element, operand);
            let desired = code.cast(combined, dtype);
            // Most updates of a maximum change nothing, and then need not write.
            let [before, after] = [expected, desired].map(|value| code.bitcast(value, bits));
            let changes = code.compare(CompareOp::Ne, before, after);
            let operands = [address[0], address[1], expected, desired];
            let found = code.issue(Instruction::CompareAndSwap(memory), &operands, Some(changes), &[dtype]);
            let found_bits = code.bitcast(found[0], bits);
            let differs = code.compare(CompareOp::Ne, found_bits, before);
            code.assign(&seen, &found);
            (code.and(changes, differs), Vec::new())
        });
    }
}
