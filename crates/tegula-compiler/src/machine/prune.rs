//! Removes expressions that nothing uses.

use cranelift_entity::{EntitySet, PrimaryMap};

use super::{Block, Program, Reg, RegDef, Statement};

pub(super) fn remove_unused(program: &mut Program) {
    prune_block(&mut program.body, &program.regs, &mut EntitySet::new());
}

fn prune_block(block: &mut Block, regs: &PrimaryMap<Reg, RegDef>, used: &mut EntitySet<Reg>) {
    used.extend(block.yields.iter().copied());
    block.statements.reverse();
    block.statements.retain_mut(|statement| {
        if matches!(statement, Statement::Let(reg) if !used.contains(*reg)) {
            return false;
        }
        for inner in statement.blocks_mut() {
            prune_block(inner, regs, used);
        }
        used.extend(statement.operands(regs));
        true
    });
    block.statements.reverse();
}
