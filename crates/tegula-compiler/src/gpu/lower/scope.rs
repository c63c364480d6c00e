//! What each value stands for at the current place, and what has been worked out there.

use std::collections::HashMap;

use cranelift_entity::SecondaryMap;
use tegula_ir::{Axis, Value};

use super::Lowering;
use super::buffer::Buffer;
use super::frame::Frame;
use crate::gpu::layout::Layout;
use crate::machine::{Reg, Variables};

#[derive(Clone, Default)]
pub(super) enum Binding {
    /// To be worked out from its operands.
    #[default]
    Unbound,
    /// The same at every position and in every thread.
    Uniform(Reg),
    Registers(Layout, Vec<Reg>),
    Variables(Layout, Variables),
    Memory(Buffer),
}

#[derive(Default)]
pub(super) struct Scope {
    bindings: SecondaryMap<Value, Binding>,
    known: HashMap<(Value, Frame), Vec<Reg>>,
    /// The length of each block that has been entered.
    pub(super) block_lengths: HashMap<Axis, Reg>,
    /// How to undo each change.
    journal: Vec<Change>,
}

enum Change {
    Bound(Value, Binding),
    Learned((Value, Frame)),
}

impl Scope {
    pub(super) fn binding(&self, value: Value) -> &Binding {
        &self.bindings[value]
    }

    pub(super) fn bind(&mut self, value: Value, binding: Binding) {
        let earlier = std::mem::replace(&mut self.bindings[value], binding);
        self.journal.push(Change::Bound(value, earlier));
    }

    pub(super) fn recall(&self, value: Value, frame: &Frame) -> Option<&Vec<Reg>> {
        self.known.get(&(value, frame.clone()))
    }

    pub(super) fn remember(&mut self, value: Value, frame: Frame, elements: Vec<Reg>) {
        self.journal.push(Change::Learned((value, frame.clone())));
        self.known.insert((value, frame), elements);
    }
}

impl Lowering<'_> {
    /// Forgets afterwards whatever `body` binds and works out.
    pub(super) fn scoped<R>(&mut self, body: impl FnOnce(&mut Self) -> R) -> R {
        let (mark, block_lengths) = (self.scope.journal.len(), self.scope.block_lengths.clone());
        let result = body(self);
        let scope = &mut self.scope;
        for change in scope.journal.drain(mark..).rev() {
            match change {
                Change::Bound(value, earlier) => scope.bindings[value] = earlier,
                Change::Learned(key) => drop(scope.known.remove(&key)),
            }
        }
        scope.block_lengths = block_lengths;
        result
    }
}
