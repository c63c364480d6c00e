//! How a nest's operations lie inside one another.

use std::collections::HashMap;

use tegula_ir::{Axis, Kernel, OpId, OpKind, Region, Source, Split, Value};

use crate::gpu::outline::Nest;

#[derive(Default)]
pub(super) struct Scopes {
    /// All the nest's operations, each before those inside it.
    pub(super) ops: Vec<OpId>,
    /// The operation around each, and the number of its region.
    parents: HashMap<OpId, Option<(OpId, usize)>>,
    /// The loop of each carry.
    carries: HashMap<Value, OpId>,
    pub(super) grid: Vec<Split>,
    /// The splits that each program walks by itself.
    pub(super) walked: Vec<Split>,
}

impl Scopes {
    pub(super) fn of(kernel: &Kernel, nest: &Nest) -> Self {
        let mut scopes = Self { grid: nest.splits().collect(), ..Self::default() };
        scopes.visit(kernel, &nest.region(), None);
        scopes
    }

    fn visit(&mut self, kernel: &Kernel, region: &Region, parent: Option<(OpId, usize)>) {
        for &id in &region.ops {
            self.ops.push(id);
            self.parents.insert(id, parent);
            self.walked.extend(kernel.ops[id].kind.splits());
            for (number, inner) in kernel.ops[id].kind.regions().into_iter().enumerate() {
                self.carries.extend(inner.params.iter().map(|&carry| (carry, id)));
                self.visit(kernel, inner, Some((id, number)));
            }
        }
    }

    pub(super) fn parent(&self, id: OpId) -> Option<OpId> {
        self.region_of(id).map(|(parent, _)| parent)
    }

    pub(super) fn region_of(&self, id: OpId) -> Option<(OpId, usize)> {
        self.parents.get(&id).copied().flatten()
    }

    /// `id` and the operations around it, innermost first.
    pub(super) fn path(&self, id: OpId) -> impl Iterator<Item = OpId> + '_ {
        std::iter::successors(Some(id), |&id| self.parent(id))
    }

    pub(super) fn is_within(&self, id: OpId, outer: OpId) -> bool {
        self.path(id).any(|id| id == outer)
    }

    /// The splits that are walked around an operation.
    pub(super) fn loops_around<'a>(
        &'a self,
        kernel: &'a Kernel,
        id: OpId,
    ) -> impl Iterator<Item = Split> + 'a {
        self.path(id).skip(1).flat_map(|id| kernel.ops[id].kind.splits().iter().copied())
    }

    pub(super) fn split_of(&self, block: Axis) -> Option<Split> {
        self.grid.iter().chain(&self.walked).copied().find(|split| split.block == block)
    }

    /// The operation of this nest that gives a value its contents, unless the launch or a block decides those.
    pub(super) fn keeper(&self, kernel: &Kernel, value: Value) -> Option<OpId> {
        match kernel.values[value].source {
            Source::Result(id) if matches!(kernel.ops[id].kind, OpKind::Constant(_)) => None,
            Source::Result(id) => self.parents.contains_key(&id).then_some(id),
            _ => self.carries.get(&value).copied(),
        }
    }
}
