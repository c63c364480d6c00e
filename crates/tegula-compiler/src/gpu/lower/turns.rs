//! Makes two warpgroups take turns at the matrix units. Left alone they stay in step, and both want the matrix units,
//! and then the others, at the same time.

use tegula_ir::{BinaryOp, CompareOp};

use super::Lowering;
use crate::machine::Reg;
use crate::machine::gpu::Instruction;

/// Each warpgroup waits at a barrier of its own. The lower numbers are for all threads.
const FIRST_BARRIER: i32 = 2;

impl Lowering<'_> {
    /// The first warpgroup has the first turn.
    pub(super) fn start_turns(&mut self) {
        let (group, zero) = (self.warpgroup(), self.code.literal(0_i32));
        let is_second = self.code.compare(CompareOp::Ne, group, zero);
        self.give_turn(Some(is_second));
    }

    pub(super) fn take_turn(&mut self) {
        let (group, first) = (self.warpgroup(), self.code.literal(FIRST_BARRIER));
        let own = self.code.add(first, group);
        self.code.effect(Instruction::Meet { threads: self.plan.threads, waits: true }, &[own]);
    }

    pub(super) fn give_turn(&mut self, guard: Option<Reg>) {
        let (group, second) = (self.warpgroup(), self.code.literal(FIRST_BARRIER + 1));
        let other = self.code.sub(second, group);
        self.code.issue(Instruction::Meet { threads: self.plan.threads, waits: false }, &[other], guard, &[]);
    }

    fn warpgroup(&mut self) -> Reg {
        let warp_bits = self.code.literal(2_i32);
        self.code.binary(BinaryOp::Shr, self.entry.warp, warp_bits)
    }
}
