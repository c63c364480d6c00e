//! Cuts a very long block into functions. LLVM's loop analyses and register allocator take time that grows as the
//! square of a function's length.

use std::collections::{BTreeSet, HashSet};

use tegula_ir::Elementwise;

use super::Emitter;
use super::syntax::Operand;
use crate::machine::{Block, Expr, Reg, Statement};

/// A block is cut into functions of this share of the length that it may have.
const PARTS: usize = 8;

impl Emitter<'_> {
    pub(super) fn block(&mut self, block: &Block) {
        let lengths = Vec::from_iter(block.statements.iter().map(length));
        if lengths.iter().sum::<usize>() <= self.longest_block {
            return block.statements.iter().for_each(|statement| self.statement(statement));
        }
        let runs = cut(&block.statements, &lengths, self.longest_block / PARTS);
        let (mut needed, mut results) =
            (HashSet::<Reg>::from_iter(self.with_sources(&block.yields)), Vec::new());
        for &(run, _) in runs.iter().rev() {
            let defined = run.iter().flat_map(Statement::results).copied();
            results.push(Vec::from_iter(defined.filter(|reg| needed.contains(reg))));
            needed.extend(self.inputs(run));
        }
        // No two calls overlap, so they share the memory through which values pass.
        let (exchange, mut bytes) = (self.fresh_value("ptr"), 0);
        for ((run, moves), results) in runs.into_iter().zip(results.into_iter().rev()) {
            match moves {
                true => bytes = self.call_outlined(run, &results, &exchange).max(bytes),
                false => run.iter().for_each(|statement| self.statement(statement)),
            }
        }
        self.allocate(&exchange, bytes);
    }

    /// Gives how many bytes of `exchange` it uses.
    fn call_outlined(&mut self, run: &[Statement], results: &[Reg], exchange: &Operand) -> usize {
        let (inputs, name) = (self.inputs(run), self.fresh_name("@part"));
        let param = Operand::new("ptr", "%exchange");
        self.define_function(&format!("internal void {name}"), std::slice::from_ref(&param), |this| {
            this.receive(&inputs, &param);
            run.iter().for_each(|statement| this.statement(statement));
            this.send(results, &param);
            this.line("ret void");
        });
        self.send(&inputs, exchange);
        self.line(format!("call void {name}({exchange})"));
        self.receive(results, exchange);
        let bytes = |regs: &[Reg]| regs.iter().map(|&reg| self.slot_bytes(reg)).sum::<usize>();
        bytes(&inputs).max(bytes(results))
    }

    fn slot_bytes(&self, reg: Reg) -> usize {
        (self.ty(reg).lanes() as usize * self.ty(reg).dtype().bytes()).next_multiple_of(8)
    }

    fn slots(&mut self, regs: &[Reg], exchange: &Operand) -> Vec<(Reg, Operand)> {
        let mut end = 0;
        let slot = |&reg: &Reg| {
            let slot = self.offset(exchange, &Operand::new("i64", end));
            end += self.slot_bytes(reg);
            (reg, slot)
        };
        regs.iter().map(slot).collect()
    }

    fn send(&mut self, regs: &[Reg], exchange: &Operand) {
        for (reg, slot) in self.slots(regs, exchange) {
            self.line(format!("store {}, {slot}, align 8", self.operand(reg)));
        }
    }

    fn receive(&mut self, regs: &[Reg], exchange: &Operand) {
        for (reg, slot) in self.slots(regs, exchange) {
            let ty = self.operand(reg).ty;
            let value = self.assign(&ty, format!("load {ty}, {slot}, align 8"));
            self.bind(&[reg], [value]);
        }
    }

    fn inputs(&self, run: &[Statement]) -> Vec<Reg> {
        self.with_sources(&self.program.free_regs(&Block { statements: run.to_vec(), ..Block::default() }))
    }

    /// Some instructions are written from the operand of a splat or of a vector's cast, so that must be at hand too.
    fn with_sources(&self, regs: &[Reg]) -> Vec<Reg> {
        let source = |&reg: &Reg| match self.program.regs[reg].expr.as_ref()? {
            Expr::Splat(source) => Some(*source),
            Expr::Map(Elementwise::Cast(_), sources) if self.ty(reg).lanes() > 1 => Some(sources[0]),
            _ => None,
        };
        let all = regs.iter().copied().chain(regs.iter().filter_map(source));
        BTreeSet::from_iter(all.filter(|&reg| !self.program.is_literal(reg))).into_iter().collect()
    }
}

fn length(statement: &Statement) -> usize {
    1 + statement.blocks().into_iter().flat_map(|block| &block.statements).map(length).sum::<usize>()
}

/// Runs of statements, and whether each moves to a function of its own.
fn cut<'a>(statements: &'a [Statement], lengths: &[usize], goal: usize) -> Vec<(&'a [Statement], bool)> {
    let (mut runs, mut start, mut total) = (Vec::new(), 0, 0);
    for (number, statement) in statements.iter().enumerate() {
        let stays = calls_the_runtime(statement);
        if number > start && (stays || total + lengths[number] > goal) {
            runs.push((&statements[start..number], total > goal / PARTS));
            (start, total) = (number, 0);
        }
        total += lengths[number];
        if stays {
            runs.push((&statements[number..=number], false));
            (start, total) = (number + 1, 0);
        }
    }
    runs.push((&statements[start..], total > goal / PARTS));
    runs
}

/// Such a statement may end the launch, which only the entry can.
fn calls_the_runtime(statement: &Statement) -> bool {
    matches!(statement, Statement::Fork { .. } | Statement::Workspace { .. })
        || statement.blocks().into_iter().flat_map(|block| &block.statements).any(calls_the_runtime)
}
