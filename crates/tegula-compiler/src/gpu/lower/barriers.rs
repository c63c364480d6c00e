//! Places a barrier wherever one thread might otherwise miss, or spoil, what another did to memory.
//!
//! It keeps the accesses since the last barrier. The end of a loop's body is also checked against the accesses that
//! its start makes before any barrier.

use std::ops::Range;

use tegula_ir::TensorId;

use super::Lowering;
use crate::machine::gpu::Instruction;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Resource {
    Tensor(TensorId),
    /// The part of the workspace with this number.
    Workspace(u32),
    Shared(Range<u64>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Touch {
    resource: Resource,
    writes: bool,
}

#[derive(Clone, Default)]
pub(super) struct Hazards {
    pending: Vec<Touch>,
    /// What the innermost loop or branch does before its first barrier.
    exposed: Vec<Touch>,
    has_barrier: bool,
    has_global_barrier: bool,
}

impl Resource {
    pub(super) fn read(&self) -> Touch {
        Touch { resource: self.clone(), writes: false }
    }

    pub(super) fn write(&self) -> Touch {
        Touch { resource: self.clone(), writes: true }
    }
}

impl Touch {
    fn is_global(&self) -> bool {
        !matches!(self.resource, Resource::Shared(_))
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let overlaps = match (&self.resource, &other.resource) {
            (Resource::Shared(first), Resource::Shared(second)) => {
                first.start < second.end && second.start < first.end
            }
            (first, second) => first == second,
        };
        overlaps && (self.writes || other.writes)
    }
}

impl Hazards {
    fn endangers(&self, touch: &Touch) -> bool {
        self.pending.iter().any(|earlier| earlier.conflicts_with(touch))
    }

    fn expose(&mut self, touch: Touch) {
        if !(if touch.is_global() { self.has_global_barrier } else { self.has_barrier }) {
            add(&mut self.exposed, touch);
        }
    }

    /// Different programs never touch the same element of a tensor.
    pub(super) fn forget_tensors(&mut self) {
        self.pending.retain(|touch| !matches!(touch.resource, Resource::Tensor(_)));
    }
}

fn add(touches: &mut Vec<Touch>, touch: Touch) {
    if !touches.contains(&touch) {
        touches.push(touch);
    }
}

impl Lowering<'_> {
    /// On NVIDIA's cards it costs nothing more to order global memory too.
    pub(super) fn barrier(&mut self, needs_global: bool) {
        let (number, threads) = (self.plan.has_loader().into(), self.plan.threads);
        let orders_global = needs_global || self.target.is_nvidia();
        self.code.effect(Instruction::Barrier { number, threads, orders_global }, &[]);
        let hazards = &mut self.entry.hazards;
        hazards.pending.retain(|touch| touch.is_global() && !orders_global);
        hazards.has_barrier = true;
        hazards.has_global_barrier |= orders_global;
    }

    /// Must come before an access.
    pub(super) fn touch(&mut self, touch: Touch) {
        self.touching(touch, |_| {});
    }

    /// For an access that `body` makes bit by bit, between others that do not disturb it.
    pub(super) fn touching<R>(&mut self, touch: Touch, body: impl FnOnce(&mut Self) -> R) -> R {
        if self.entry.hazards.endangers(&touch) {
            self.barrier(touch.is_global());
        }
        self.entry.hazards.expose(touch.clone());
        let result = body(self);
        add(&mut self.entry.hazards.pending, touch);
        result
    }

    /// For the body of a branch, or of a loop, that may never run.
    pub(super) fn perhaps(&mut self, repeats: bool, body: impl FnOnce(&mut Self)) {
        let fresh = Hazards { pending: self.entry.hazards.pending.clone(), ..Hazards::default() };
        let mut outer = std::mem::replace(&mut self.entry.hazards, fresh);
        self.scoped(body);
        let hazards = &self.entry.hazards;
        let endangered = hazards.exposed.iter().filter(|touch| repeats && hazards.endangers(touch));
        if let Some(needs_global) = endangered.map(Touch::is_global).max() {
            self.barrier(needs_global);
        }
        let inner = std::mem::take(&mut self.entry.hazards);
        inner.pending.into_iter().for_each(|touch| add(&mut outer.pending, touch));
        inner.exposed.into_iter().for_each(|touch| outer.expose(touch));
        self.entry.hazards = outer;
    }
}
