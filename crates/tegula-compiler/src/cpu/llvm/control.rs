//! Statements: loops and branches as basic blocks, and calls to the runtime's services.

use super::Emitter;
use super::syntax::{Operand, list};
use crate::cpu::abi::{RUN_SERVICE_OFFSET, WORKSPACE_SERVICE_OFFSET};
use crate::machine::{Block, Reg, Statement};

/// For each value that an innermost loop carries.
const INNERMOST_TRIPS: usize = 1000;

impl Emitter<'_> {
    pub(super) fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Let(reg) => {
                let definition = &self.program.regs[*reg];
                let value = definition.expr.as_ref().and_then(|expr| self.expression(definition.ty, expr));
                self.bind(&[*reg], value);
            }
            Statement::Store { place, value, streaming } => self.store(*place, *value, *streaming),
            Statement::Atomic { op, pointer, operands, result } => {
                let before = self.atomic(*op, *pointer, operands, self.ty(*result));
                self.bind(&[*result], [before]);
            }
            Statement::Prefetch(pointer) => self.prefetch(*pointer),
            Statement::Fence => self.fence(),
            // Only lowering for a GPU makes these.
            Statement::Launch { .. } | Statement::Instruction { .. } => {}
            Statement::For { start, end, step, init, body, results } => {
                let first = self.operands(&[&[*start], &init[..]].concat());
                let last = self.counted_loop(first, &self.operand(*end), &self.operand(*step), body);
                self.bind(results, last);
            }
            Statement::Repeat { init, body, results } => {
                let last = self.do_while(1, self.operands(init), |this, carry| {
                    this.bind(&body.params, carry);
                    this.block(body);
                    (this.operand(body.yields[0]), this.operands(&body.yields[1..]))
                });
                self.bind(results, last);
            }
            Statement::If { condition, then, otherwise, results } => {
                let values = self.either(&self.operand(*condition), |this, taken| {
                    let arm = if taken { then } else { otherwise };
                    this.block(arm);
                    this.operands(&arm.yields)
                });
                self.bind(results, values);
            }
            Statement::Fork { programs, scratch_bytes, nanoseconds, body } => {
                self.fork(self.operands(&[*programs, *scratch_bytes, *nanoseconds]), body);
            }
            Statement::Workspace { bytes, zeroed, body } => self.workspace(*bytes, *zeroed, body),
        }
    }

    pub(super) fn bind(&mut self, regs: &[Reg], values: impl IntoIterator<Item = Operand>) {
        self.function.aliases.extend(regs.iter().copied().zip(values));
    }

    fn begin(&mut self, label: &str) {
        self.function.text.extend([label, ":\n"]);
        label.clone_into(&mut self.function.label);
    }

    /// Tested at the bottom behind a guard, which is the form that LLVM's back end wants.
    fn counted_loop(
        &mut self,
        first: Vec<Operand>,
        end: &Operand,
        step: &Operand,
        body: &Block,
    ) -> Vec<Operand> {
        // Left to itself, LLVM spills accumulators in the innermost loop to spare the many loops around it.
        let trips = if has_loops(body) { 1 } else { INNERMOST_TRIPS * first.len() };
        let runs = self.assign("i1", format!("icmp slt {}, {}", first[0], end.name));
        self.either(&runs, |this, runs| {
            if !runs {
                return first.clone();
            }
            this.do_while(trips, first.clone(), |this, values| {
                let index = values[0].clone();
                this.bind(&body.params, values);
                this.block(body);
                let next = this.assign("i64", format!("add nsw {index}, {}", step.name));
                let again = this.assign("i1", format!("icmp slt {next}, {}", end.name));
                (again, [next].into_iter().chain(this.operands(&body.yields)).collect())
            })
        })
    }

    /// `trips` is how often LLVM is to believe that the loop repeats.
    pub(super) fn do_while(
        &mut self,
        trips: usize,
        init: Vec<Operand>,
        body: impl FnOnce(&mut Self, Vec<Operand>) -> (Operand, Vec<Operand>),
    ) -> Vec<Operand> {
        let (head, exit, before) =
            (self.fresh_name("loop"), self.fresh_name("done"), self.function.label.clone());
        self.line(format!("br label %{head}"));
        self.begin(&head);
        // The phis name values that the body has yet to make, so they are written after it.
        let earlier_text = std::mem::take(&mut self.function.text);
        let carry: Vec<Operand> = init.iter().map(|value| self.fresh_value(&value.ty)).collect();
        let (again, next) = body(self, carry.clone());
        let body_text = std::mem::replace(&mut self.function.text, earlier_text);
        let latch = self.function.label.clone();
        for ((phi, init), next) in carry.iter().zip(&init).zip(&next) {
            self.line(format!(
                "{} = phi {} [{}, %{before}], [{}, %{latch}]",
                phi.name, phi.ty, init.name, next.name
            ));
        }
        self.function.text += &body_text;
        self.line(format!(
            "br {again}, label %{head}, label %{exit}, !prof !{{!\"branch_weights\", i32 {trips}, i32 1}}"
        ));
        self.begin(&exit);
        next
    }

    pub(super) fn either(
        &mut self,
        condition: &Operand,
        mut arm: impl FnMut(&mut Self, bool) -> Vec<Operand>,
    ) -> Vec<Operand> {
        let [then, otherwise, join] = ["then", "else", "join"].map(|prefix| self.fresh_name(prefix));
        self.line(format!("br {condition}, label %{then}, label %{otherwise}"));
        let [(then_values, then), (other_values, otherwise)] =
            [(true, then), (false, otherwise)].map(|(taken, label)| {
                self.begin(&label);
                let values = arm(self, taken);
                self.line(format!("br label %{join}"));
                (values, self.function.label.clone())
            });
        self.begin(&join);
        let merge = |(x, y): (Operand, Operand)| {
            self.assign(&x.ty, format!("phi {} [{}, %{then}], [{}, %{otherwise}]", x.ty, x.name, y.name))
        };
        then_values.into_iter().zip(other_values).map(merge).collect()
    }

    /// Makes `body` a function of its own, and hands the runtime the values that it needs, a word each.
    fn fork(&mut self, sizes: Vec<Operand>, body: &Block) {
        let captured = self.program.free_regs(body);
        let word = |number: usize| Operand::new("i64", 8 * number);
        let task = Operand::new("ptr", self.fresh_name("@task"));
        let params = [vec![Operand::new("ptr", "%environment")], self.operands(&body.params)].concat();
        self.define_function(&format!("internal void {}", task.name), &params, |this| {
            for (number, &reg) in captured.iter().enumerate() {
                let (slot, ty) = (this.offset(&params[0], &word(number)), this.operand(reg).ty);
                let value = this.assign(&ty, format!("load {ty}, {slot}, !invariant.load !{{}}"));
                this.bind(&[reg], [value]);
            }
            this.block(body);
            this.line("ret void");
        });
        let environment = self.stack_slot(8 * captured.len());
        for (number, &reg) in captured.iter().enumerate() {
            let slot = self.offset(&environment, &word(number));
            self.line(format!("store {}, {slot}", self.operand(reg)));
        }
        let status = self.service("i32", RUN_SERVICE_OFFSET, [vec![task, environment], sizes].concat());
        let failed = self.assign("i1", format!("icmp ne {status}, 0"));
        self.give_up_if(&failed);
    }

    fn workspace(&mut self, bytes: Reg, zeroed: Reg, body: &Block) {
        if self.program.constant(bytes).is_some_and(|bytes| bytes.bits() == 0) {
            self.bind(&body.params, [Operand::new("ptr", "null")]);
        } else {
            let memory = self.service("ptr", WORKSPACE_SERVICE_OFFSET, self.operands(&[bytes, zeroed]));
            let failed = self.assign("i1", format!("icmp eq {memory}, null"));
            self.give_up_if(&failed);
            self.bind(&body.params, [memory]);
        }
        self.block(body);
    }

    fn service(&mut self, result: &str, offset: i64, arguments: Vec<Operand>) -> Operand {
        let services = self.operand(self.program.body.params[1]);
        let slot = self.offset(&services, &Operand::new("i64", offset));
        let function = self.assign("ptr", format!("load ptr, {slot}"));
        self.assign(result, format!("call {result} {}({services}, {})", function.name, list(&arguments)))
    }

    /// Ends the launch with the status for running out of memory.
    fn give_up_if(&mut self, failed: &Operand) {
        let (give_up, go_on) = (self.fresh_name("failed"), self.fresh_name("ok"));
        self.line(format!("br {failed}, label %{give_up}, label %{go_on}"));
        self.begin(&give_up);
        self.line("ret i32 1");
        self.begin(&go_on);
    }
}

fn has_loops(block: &Block) -> bool {
    block.statements.iter().any(|statement| {
        matches!(statement, Statement::For { .. } | Statement::Repeat { .. })
            || statement.blocks().into_iter().any(has_loops)
    })
}
