//! Finds work for every core when a kernel has too few programs.
//!
//! A nest with few programs and a long axis becomes a `serial`. Each store and reduction outside any nest then
//! gets a nest of its own, over chunks of its longest axis:
//!
//! ```text
//! total = x.load(n).sum(n)          parallel(n.tile(C), |c| partial.store(c.number(), x.load(c).sum(c)))
//!                              ⟶    total = partial.load(chunks).sum(chunks)
//! y.store(n, x.load(n) / total)     parallel(n.tile(C), |c| y.store(c, x.load(c) / total))
//! ```
//!
//! The chunks depend on the class alone, so results do not change with the number of threads.

mod chunks;

use std::collections::HashSet;

use tegula_ir::index::Forms;
use tegula_ir::{
    Axis, AxisOrigin, AxisSet, Kernel, Location, OpId, OpKind, Region, Split, TensorRole, Value,
};

use self::chunks::{Chunks, values_along};
use super::edit::{Appender, region_mut};
use crate::Class;
use crate::lengths::Lengths;

/// A tensor of partial results has these axes and one more, for the chunks.
const MAX_KEPT_AXES: usize = 7;
const MAX_CHUNKS: u64 = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Splitting {
    /// A nest with no more programs than this cannot fill the device.
    pub(crate) few_programs: u64,
    /// Work on fewer elements than this is not worth sharing.
    pub(crate) least_volume: u64,
    /// About how many elements a chunk holds.
    pub(crate) chunk_volume: u64,
}

pub(crate) fn split_long_axes(kernel: &mut Kernel, class: &Class, splitting: Splitting) {
    let original = kernel.clone();
    let lengths = Lengths::new(&original, class, &Forms::of(&original));
    // Launch-uniform values go first, because the sizes of partial results are made from them.
    let is_uniform =
        |&id: &OpId| original.ops[id].results.iter().any(|&result| lengths.is_launch_uniform(result));
    let (prologue, rest): (Vec<OpId>, Vec<OpId>) = original.body.ops.iter().copied().partition(is_uniform);
    let mut splitter = Splitter { original: &original, lengths, splitting, prologue };
    let rest = splitter.share(kernel, &rest);
    kernel.body.ops = [splitter.prologue, rest].concat();
}

struct Splitter<'a> {
    original: &'a Kernel,
    lengths: Lengths<'a>,
    splitting: Splitting,
    prologue: Vec<OpId>,
}

impl Splitter<'_> {
    /// Rewrites operations that run outside any nest.
    fn share(&mut self, kernel: &mut Kernel, old_ops: &[OpId]) -> Vec<OpId> {
        let mut ops = Vec::new();
        // The loads that would give the same again.
        let mut fresh = HashSet::new();
        for &id in old_ops {
            let op = &self.original.ops[id];
            match kernel.ops[id].kind.clone() {
                OpKind::Parallel { splits, body } if self.is_starved(&splits, &body) => {
                    let body = self.share(kernel, &body.ops);
                    ops.extend(serialize(kernel, &splits, body, &op.location));
                }
                kind @ (OpKind::Serial { .. } | OpKind::If { .. }) => {
                    for (number, region) in kind.regions().into_iter().enumerate() {
                        region_mut(kernel, id, number).ops = self.share(kernel, &region.ops);
                    }
                    ops.push(id);
                }
                kind => match self.long_axis(id).filter(|&axis| self.can_repeat(kernel, &kind, axis, &fresh))
                {
                    Some(axis) => {
                        let size = self.chunk_size(id, axis);
                        let mut out = Appender { kernel, ops: &mut ops, location: op.location.clone() };
                        Chunks::new(&mut out, &mut self.prologue, axis, size).distribute(&mut out, id);
                    }
                    None => ops.push(id),
                },
            }
            self.track_loads(id, &mut fresh);
        }
        ops
    }

    fn track_loads(&self, id: OpId, fresh: &mut HashSet<Value>) {
        let kernel = self.original;
        if let OpKind::Load { .. } = kernel.ops[id].kind {
            fresh.insert(kernel.ops[id].results[0]);
        }
        let tensor_of =
            |load: Value| kernel.definition(load).and_then(OpKind::access).map(|access| access.tensor);
        kernel.walk(&Region { ops: vec![id], ..Region::default() }, &mut |_, op| {
            if let OpKind::Store { access, .. } = &op.kind {
                fresh.retain(|&load| tensor_of(load) != Some(access.tensor));
            }
        });
    }

    /// Whether a nest has few programs, and something inside that could use more.
    fn is_starved(&self, splits: &[Split], body: &Region) -> bool {
        let blocks = |split: &Split| {
            self.lengths.estimate(split.span).div_ceil(self.lengths.block_size(split.block).unwrap_or(1))
        };
        let programs = splits.iter().map(blocks).fold(1, u64::saturating_mul);
        let is_long = |axis| {
            splits.iter().all(|split| split.block != axis)
                && self.lengths.estimate(axis) / programs >= self.splitting.least_volume
        };
        let offers_more = |&id: &OpId| {
            matches!(self.original.ops[id].kind, OpKind::Parallel { .. })
                || self.long_axis(id).is_some_and(is_long)
        };
        programs <= self.splitting.few_programs && body.ops.iter().any(offers_more)
    }

    /// The axis to cut an operation along: one that a store runs over, or that a reduction or product removes.
    fn long_axis(&self, id: OpId) -> Option<Axis> {
        let op = &self.original.ops[id];
        let domain = self.original.union_of_axes(op.kind.operands());
        let candidates = match op.kind {
            OpKind::Store { .. } => domain.clone(),
            OpKind::Reduce { .. } | OpKind::Mma { .. } => domain
                .difference(Some(self.original.axes_of(op.results[0])).filter(|kept| self.is_small(kept))?),
            _ => return None,
        };
        let longest = candidates.iter().rev().max_by_key(|&axis| self.lengths.estimate(axis))?;
        (self.lengths.volume(&domain) >= self.splitting.least_volume).then_some(longest)
    }

    /// Whether partial results with these axes take little memory.
    fn is_small(&self, kept: &AxisSet) -> bool {
        let is_short = |axis| self.lengths.estimate(self.original.root(axis)) <= self.splitting.few_programs;
        kept.len() <= MAX_KEPT_AXES && kept.iter().all(is_short)
    }

    /// Whether the values along `axis` that an operation needs can be worked out again, a chunk at a time.
    fn can_repeat(&self, kernel: &Kernel, op: &OpKind, axis: Axis, fresh: &HashSet<Value>) -> bool {
        values_along(kernel, op.operands(), axis).into_iter().all(|value| match kernel.definition(value) {
            Some(OpKind::Load { access, .. }) => {
                let overwrites_others = op
                    .access()
                    .is_some_and(|store| store.tensor == access.tensor && store.index != access.index);
                let is_partial = !self.original.tensors.is_valid(access.tensor);
                kernel.tensors[access.tensor].role == TensorRole::Input
                    || is_partial
                    || (fresh.contains(&value) && !overwrites_others)
            }
            Some(OpKind::Scan { axis: scanned, .. }) if *scanned == axis => {
                self.is_small(&kernel.axes_of(value).without(axis))
            }
            Some(other) => other.regions().is_empty(),
            None => false,
        })
    }

    fn chunk_size(&self, id: OpId, axis: Axis) -> u64 {
        let kernel = self.original;
        // A block whose size is free will come out small beside a long axis.
        let is_free = |axis: Axis| matches!(kernel.axes[axis].origin, AxisOrigin::Block { pinned: None, .. });
        let domain = kernel.union_of_axes(kernel.ops[id].kind.operands()).without(axis);
        let across = self.lengths.volume(&domain.iter().filter(|&axis| !is_free(axis)).collect());
        let least = (self.lengths.estimate(axis) / 16).clamp(1, 64).min(self.splitting.chunk_volume);
        // Partial results have room for the whole axis, of which this one may be a short range.
        let roomy = self.lengths.estimate(kernel.root(axis)) / MAX_CHUNKS;
        (self.splitting.chunk_volume / across).max(least).max(roomy)
    }
}

/// The same blocks as `parallel` would visit, one after another.
fn serialize(kernel: &mut Kernel, splits: &[Split], body: Vec<OpId>, location: &Location) -> Vec<OpId> {
    splits.iter().rev().fold(body, |ops, &split| {
        let body = Region { ops, ..Region::default() };
        vec![kernel.add_op(
            OpKind::Serial { split, reverse: false, init: Vec::new(), body },
            [],
            location.clone(),
        )]
    })
}
