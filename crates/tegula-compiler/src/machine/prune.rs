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
        let is_pure = match statement {
            Statement::Instruction { op, .. } => !op.has_effect(),
            _ => matches!(statement, Statement::Let(_)),
        };
        if is_pure && !statement.results().iter().any(|&result| used.contains(result)) {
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
