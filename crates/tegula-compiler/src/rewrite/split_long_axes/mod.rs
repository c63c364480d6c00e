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
//! For a GPU, on which each nest is a launch, the outer nest stays a `parallel` and its programs run side by side.
//!
//! Folds are cut first, into [runs](folds). None is left afterwards.
//!
//! The chunks depend on the class alone, so results do not change with the number of threads.

mod chunks;
mod folds;

use std::collections::HashSet;

use tegula_ir::{
    Axis, AxisOrigin, AxisSet, Kernel, Location, Op, OpId, OpKind, Region, Split, TensorRole, Value, Write,
};

use self::chunks::Chunks;
use super::cut::values_along;
use super::edit::{Appender, region_mut};
use super::sites::split_off_uniform;
use crate::Class;
use crate::survey::Survey;

/// A tensor of partial results has these axes and one more, for the chunks.
const MAX_KEPT_AXES: usize = 7;
/// The elements of one chunk's partial result.
const MAX_KEPT_VOLUME: u64 = 4096;
/// An order with more is left whole.
pub(super) const MAX_RANKS: u64 = 1024;
/// The size of a free block, in a nest that stays a `parallel`, if its positions are better taken together.
const SHARED_BLOCK: u64 = 64;
/// The adjacent elements that one program takes at least.
const LEAST_RUN: u64 = 256;
/// Each nest has its own copy of what it needs. This many times the kernel's size bounds them all.
const COPIES_PER_OP: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Splitting {
    /// A nest with no more programs than this cannot fill the device.
    pub(crate) few_programs: u64,
    /// Work on fewer elements than this is not worth sharing.
    pub(crate) least_volume: u64,
    /// About how many elements a chunk holds.
    pub(crate) chunk_volume: u64,
    /// The most elements that all chunks' partial results should have together.
    pub(crate) partial_volume: u64,
    /// If the outer nest stays a `parallel`, about how many chunks its programs may have together.
    pub(crate) side_by_side: Option<u64>,
    /// Whether a program with products takes a multiprocessor for itself.
    pub(crate) products_run_alone: bool,
}

impl Splitting {
    /// Whether a product of this size may be split along its depth.
    pub(crate) fn may_cut(&self, depth: u64, totals: u64) -> bool {
        depth >= self.least_volume && totals <= MAX_KEPT_VOLUME
    }
}

pub(crate) fn split_long_axes(kernel: &mut Kernel, class: &Class, splitting: Splitting) {
    folds::split_folds(kernel, class, splitting);
    let original = kernel.clone();
    let survey = Survey::new(&original, class);
    let (prologue, rest) = split_off_uniform(&original, &survey.lengths);
    let mut splitter = Splitter { original: &original, survey, splitting, prologue, around: Vec::new() };
    let rest = splitter.share(kernel, &rest);
    kernel.body.ops = [splitter.prologue, rest].concat();
}

struct Splitter<'a> {
    original: &'a Kernel,
    survey: Survey<'a>,
    splitting: Splitting,
    prologue: Vec<OpId>,
    /// The splits of the nests around that stay `parallel`.
    around: Vec<Split>,
}

impl Splitter<'_> {
    /// Rewrites operations that run outside any nest.
    fn share(&mut self, kernel: &mut Kernel, old_ops: &[OpId]) -> Vec<OpId> {
        let mut ops = Vec::new();
        // The loads that would give the same again.
        let mut fresh = HashSet::new();
        for &id in old_ops {
            let op = &self.original.ops[id];
            let has_room = kernel.ops.len() < COPIES_PER_OP * self.original.ops.len();
            match kernel.ops[id].kind.clone() {
                OpKind::Parallel { splits, body } if has_room && self.is_starved(kernel, &splits, &body) => {
                    if self.splitting.side_by_side.is_some() {
                        region_mut(kernel, id, 0).ops = self.share_side_by_side(kernel, &splits, &body);
                        ops.push(id);
                    } else {
                        let body = self.share(kernel, &body.ops);
                        ops.extend(serialize(kernel, &splits, body, &op.location));
                    }
                }
                kind @ (OpKind::Serial { .. } | OpKind::If { .. }) if self.around.is_empty() => {
                    for (number, region) in kind.regions().into_iter().enumerate() {
                        region_mut(kernel, id, number).ops = self.share(kernel, &region.ops);
                    }
                    ops.push(id);
                }
                _ if has_room && let Some(axis) = self.axis_to_cut(kernel, id, &fresh) => {
                    let size = self.chunk_size(kernel, id, axis).max(self.least_chunk(&op.kind).unwrap_or(1));
                    let mut out = Appender { kernel, ops: &mut ops, location: op.location.clone() };
                    let chunks = Chunks::new(&mut out, &mut self.prologue, axis, size, &self.around);
                    match op.kind {
                        OpKind::Order { .. } => chunks.select(&mut out, &mut self.prologue, id),
                        _ => chunks.distribute(&mut out, id),
                    }
                }
                _ => ops.push(id),
            }
            self.track_loads(id, &mut fresh);
        }
        ops
    }

    /// Every nest that is made from the body must have the same outer blocks, so they are pinned.
    fn share_side_by_side(&mut self, kernel: &mut Kernel, splits: &[Split], body: &Region) -> Vec<OpId> {
        let products = body.ops.iter().filter_map(|&id| match self.original.ops[id].kind {
            OpKind::Mma { acc, .. } => Some(acc),
            _ => None,
        });
        let shared = self.grains(body).union(&self.original.union_of_axes(products));
        for split in splits {
            if let AxisOrigin::Block { pinned: pinned @ None, .. } = &mut kernel.axes[split.block].origin {
                let whole = self.survey.lengths.estimate(split.span).next_power_of_two();
                *pinned = Some(if shared.contains(split.block) { whole.min(SHARED_BLOCK) } else { 1 });
            }
        }
        let outer = self.around.len();
        self.around.extend(splits);
        let ops = self.share(kernel, &body.ops);
        self.around.truncate(outer);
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

    /// Whether a nest has few programs, and its work could be shared among many more.
    fn is_starved(&self, kernel: &Kernel, splits: &[Split], body: &Region) -> bool {
        let (lengths, programs) = (&self.survey.lengths, self.count_programs(splits, body));
        if programs > self.splitting.few_programs || self.around.len() + splits.len() > MAX_KEPT_AXES / 2 + 1
        {
            return false;
        }
        let sharers = if self.splitting.side_by_side.is_some() { 1 } else { programs };
        let is_long = |axis: &Axis| {
            splits.iter().all(|split| split.block != *axis)
                && lengths.estimate(*axis) / sharers >= self.splitting.least_volume
        };
        let (mut fresh, mut gains) = (HashSet::new(), false);
        for &id in &body.ops {
            if let OpKind::Parallel { splits, body } = &self.original.ops[id].kind {
                gains |= self.count_programs(splits, body) / programs >= self.splitting.few_programs;
            } else if self.candidates(id).iter().any(is_long) {
                // What cannot be cut would be left to one thread.
                if self.axis_to_cut(kernel, id, &fresh).is_none() {
                    return false;
                }
                gains = true;
            }
            self.track_loads(id, &mut fresh);
        }
        gains
    }

    /// About how many programs a nest can usefully have.
    fn count_programs(&self, splits: &[Split], body: &Region) -> u64 {
        let (lengths, grains) = (&self.survey.lengths, self.grains(body));
        let least =
            |block| lengths.block_size(block).unwrap_or(if grains.contains(block) { LEAST_RUN } else { 1 });
        splits
            .iter()
            .map(|split| lengths.estimate(split.span).div_ceil(least(split.block)))
            .fold(1, u64::saturating_mul)
    }

    /// Those of the loads that no other dwarfs.
    fn grains(&self, body: &Region) -> AxisSet {
        let ops = body.ops.iter().map(|&id| &self.original.ops[id]);
        let loads = ops.filter(|op| matches!(op.kind, OpKind::Load { .. }));
        let weight = |load: &Op| self.survey.whole_volume(self.original.axes_of(load.results[0]));
        let heaviest = loads.clone().map(weight).max().unwrap_or(0);
        let heavy = loads.filter(|load| weight(load) > heaviest / LEAST_RUN);
        heavy.filter_map(|load| self.survey.grain(load.kind.access()?)).collect()
    }

    fn axis_to_cut(&self, kernel: &Kernel, id: OpId, fresh: &HashSet<Value>) -> Option<Axis> {
        self.candidates(id)
            .into_iter()
            .find(|&axis| self.can_repeat(kernel, &kernel.ops[id].kind, axis, fresh))
    }

    /// The axes that a large store runs over, or that a large reduction, product or order removes, the longest first.
    fn candidates(&self, id: OpId) -> Vec<Axis> {
        let (op, lengths) = (&self.original.ops[id], &self.survey.lengths);
        let domain = self.survey.domain(&op.kind);
        let mut axes: Vec<Axis> = match op.kind {
            _ if lengths.volume(&domain) < self.splitting.least_volume => Vec::new(),
            OpKind::Store { .. } => domain.iter().collect(),
            OpKind::Reduce { .. } | OpKind::Mma { .. }
                if self.is_small(self.original.axes_of(op.results[0])) =>
            {
                let kept = self.original.axes_of(op.results[0]);
                // Along a shorter axis, the partial results would be as much work as the operation.
                domain
                    .difference(kept)
                    .iter()
                    .filter(|&axis| lengths.estimate(axis) >= self.kept_volume(kept))
                    .collect()
            }
            OpKind::Order { axis, ranks, .. }
                if self.least_chunk(&op.kind).is_some_and(|least| least < lengths.estimate(axis))
                    && self.is_small(&self.original.axes_of(op.results[0]).without(ranks)) =>
            {
                vec![axis]
            }
            _ => Vec::new(),
        };
        axes.sort_by_key(|&axis| std::cmp::Reverse(lengths.estimate(axis)));
        axes
    }

    /// For an order of a few ranks of a whole axis, a chunk that is several times longer than they can be.
    fn least_chunk(&self, op: &OpKind) -> Option<u64> {
        let &OpKind::Order { axis, ranks, .. } = op else { return None };
        let are_whole = axis != ranks && [axis, ranks].iter().all(|&axis| self.original.root(axis) == axis);
        let most = self.survey.lengths.bound(ranks).filter(|&most| are_whole && most <= MAX_RANKS)?;
        Some(4 * most.next_power_of_two())
    }

    /// The elements of one chunk's partial result, which has room for the whole of each kept axis.
    fn kept_volume(&self, kept: &AxisSet) -> u64 {
        kept.iter()
            .map(|axis| self.survey.lengths.estimate(self.original.root(axis)))
            .fold(1, u64::saturating_mul)
    }

    fn is_small(&self, kept: &AxisSet) -> bool {
        self.around.len() + kept.len() <= MAX_KEPT_AXES && self.kept_volume(kept) <= MAX_KEPT_VOLUME
    }

    /// Whether the values along `axis` that an operation needs can be worked out again, a chunk at a time.
    fn can_repeat(&self, kernel: &Kernel, op: &OpKind, axis: Axis, fresh: &HashSet<Value>) -> bool {
        values_along(kernel, op.operands(), axis).into_iter().all(|value| match kernel.definition(value) {
            Some(OpKind::Load { access, .. }) => {
                let overwrites_others = op.access().is_some_and(|store| {
                    store.tensor == access.tensor
                        && (store.index != access.index || op.write() != Some(Write::Exclusive))
                });
                let is_partial = !self.original.tensors.is_valid(access.tensor);
                kernel.tensors[access.tensor].role == TensorRole::Input
                    || is_partial
                    || (fresh.contains(&value) && !overwrites_others)
            }
            Some(OpKind::Scan { axis: scanned, .. }) if *scanned == axis => {
                self.is_small(&kernel.axes_of(value).without(axis))
            }
            Some(OpKind::Gather { .. } | OpKind::Order { .. }) | None => false,
            Some(other) => other.regions().is_empty(),
        })
    }

    fn chunk_size(&self, rewritten: &Kernel, id: OpId, axis: Axis) -> u64 {
        let (kernel, op, lengths) = (self.original, &self.original.ops[id], &self.survey.lengths);
        // A block whose size is free will come out small beside a long axis.
        let is_free = |axis: Axis| matches!(kernel.axes[axis].origin, AxisOrigin::Block { pinned: None, .. });
        let domain = kernel.union_of_axes(op.kind.operands()).without(axis);
        let across = lengths.volume(&domain.iter().filter(|&axis| !is_free(axis)).collect());
        let least = (lengths.estimate(axis) / 16).clamp(1, 64).min(self.splitting.chunk_volume);
        // Partial results have room for the whole axis, of which this one may be a short range.
        let kept = op.results.first().map_or(1, |&result| self.kept_volume(kernel.axes_of(result)));
        let roomy = lengths.estimate(kernel.root(axis)).saturating_mul(kept) / self.splitting.partial_volume;
        let Some(all_chunks) = self.splitting.side_by_side else {
            return (self.splitting.chunk_volume / across).max(least).max(roomy);
        };
        let pinned = |axis: Axis| match rewritten.axes[axis].origin {
            AxisOrigin::Block { pinned: Some(size), .. } => size,
            _ => 1,
        };
        let across =
            domain.iter().filter(|&axis| is_free(axis)).map(pinned).fold(across, u64::saturating_mul);
        let blocks =
            self.around.iter().map(|split| lengths.estimate(split.span).div_ceil(pinned(split.block)));
        let few = blocks.fold(lengths.estimate(axis), u64::saturating_mul) / all_chunks;
        (self.splitting.chunk_volume / across).max(least).max(roomy).max(few).min(1 << 40).next_power_of_two()
    }
}

/// The same blocks as `parallel` would visit, one after another.
fn serialize(kernel: &mut Kernel, splits: &[Split], body: Vec<OpId>, location: &Location) -> Vec<OpId> {
    splits.iter().rev().fold(body, |ops, &split| {
        let body = Region { ops, ..Region::default() };
        vec![kernel.add_op(
            OpKind::Serial { split, reverse: false, init: Vec::new(), body, merge: None },
            [],
            location.clone(),
        )]
    })
}
