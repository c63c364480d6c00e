//! Tiles that pass from step to step of a loop, or out of a branch.

use tegula_ir::{Region, Value};

use super::Lowering;
use super::scope::Binding;

impl Lowering<'_> {
    /// Binds `value` to somewhere that can be written again and again.
    pub(super) fn make_room(&mut self, value: Value) {
        let layout = &self.plan.values[&value].layout;
        let binding = match self.plan.in_memory.contains(&value) {
            true => Binding::Memory(self.buffer_for(value)),
            false => Binding::Variables(
                layout.clone(),
                self.code.declare(self.kernel.dtype(value), layout.count()),
            ),
        };
        self.scope.bind(value, binding);
    }

    /// Writes each source to its receiver's room, all as if at once.
    pub(super) fn pass(&mut self, moves: &[(Value, Value)]) {
        let (mut assignments, mut fills) = (Vec::new(), Vec::new());
        for &(source, receiver) in moves.iter().filter(|(source, receiver)| source != receiver) {
            let stage = &self.plan.values[&receiver];
            match self.scope.binding(receiver).clone() {
                Binding::Variables(_, variables) => assignments.push((variables, self.whole(source, stage))),
                Binding::Memory(buffer) => fills.push((source, buffer, stage)),
                _ => {}
            }
        }
        self.scoped(|this| {
            // What an earlier fill might overwrite is set aside first.
            let set_aside = |&(source, _, stage): &(Value, _, _)| {
                let copy = this.new_buffer(source, Self::reserve_for_program);
                this.fill(&copy, source, stage);
                copy
            };
            let copies: Vec<_> = fills.iter().skip(1).map(set_aside).collect();
            for (number, (source, buffer, stage)) in fills.iter().enumerate() {
                if number > 0 {
                    this.scope.bind(*source, Binding::Memory(copies[number - 1].clone()));
                }
                this.fill(buffer, *source, stage);
            }
        });
        assignments.iter().for_each(|(variables, elements)| self.code.assign(variables, elements));
    }

    /// Binds `result` to what is in the room of `receiver` now.
    pub(super) fn take_result(&mut self, result: Value, receiver: Value) {
        let binding = match self.scope.binding(receiver).clone() {
            Binding::Variables(layout, variables) => Binding::Registers(layout, self.code.read(&variables)),
            other => other,
        };
        self.scope.bind(result, binding);
    }

    pub(super) fn conditional(
        &mut self,
        condition: Value,
        [then, otherwise]: [&Region; 2],
        results: &[Value],
    ) {
        results.iter().for_each(|&result| self.make_room(result));
        let condition = self.first(condition);
        self.either(condition, |this, taken| {
            let arm = if taken { then } else { otherwise };
            this.run_all(&arm.ops);
            this.pass(&paired(&arm.results, results));
        });
        results.iter().for_each(|&result| self.take_result(result, result));
    }
}

pub(super) fn paired(sources: &[Value], receivers: &[Value]) -> Vec<(Value, Value)> {
    sources.iter().copied().zip(receivers.iter().copied()).collect()
}
