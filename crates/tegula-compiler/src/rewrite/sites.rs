//! Visits the operations that a rewrite could give nests of their own: those outside any nest, and those directly in
//! the body of an outermost one.

use tegula_ir::{Kernel, OpId, OpKind, Region, Split};

use super::copy::Copier;
use super::edit::region_mut;
use crate::lengths::Lengths;

/// An operation, and where it is.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub(super) op: OpId,
    /// Those of the nest whose body holds it. None outside a nest, and then the next two are empty as well.
    pub(super) splits: &'a [Split],
    /// All of that body, as it was at first.
    pub(super) body: &'a [OpId],
    /// What the body does before it.
    pub(super) before: &'a [OpId],
}

/// What a rewrite adds. It changes the operation itself in place.
#[derive(Default)]
pub(super) struct Additions {
    /// Launch-uniform operations.
    pub(super) prologue: Vec<OpId>,
    pub(super) before_nest: Vec<OpId>,
    pub(super) before_op: Vec<OpId>,
}

type Visit<'v> = &'v mut dyn FnMut(&mut Kernel, Site<'_>) -> Option<Additions>;

pub(super) fn rewrite_sites(kernel: &mut Kernel, lengths: &Lengths<'_>, visit: Visit<'_>) {
    let (mut prologue, rest) = split_off_uniform(kernel, lengths);
    let rest = rewrite_among(kernel, &rest, &mut prologue, visit);
    kernel.body.ops = [prologue, rest].concat();
}

/// The launch-uniform operations and the others. The former can go first, so that new tensors can be sized by them.
pub(super) fn split_off_uniform(kernel: &Kernel, lengths: &Lengths<'_>) -> (Vec<OpId>, Vec<OpId>) {
    let is_uniform =
        |&id: &OpId| kernel.ops[id].results.iter().any(|&result| lengths.is_launch_uniform(result));
    kernel.body.ops.iter().copied().partition(is_uniform)
}

fn rewrite_among(
    kernel: &mut Kernel,
    old_ops: &[OpId],
    prologue: &mut Vec<OpId>,
    visit: Visit<'_>,
) -> Vec<OpId> {
    let mut ops = Vec::new();
    for &id in old_ops {
        match kernel.ops[id].kind.clone() {
            OpKind::Parallel { splits, body } => {
                let mut before = Vec::new();
                for &op in &body.ops {
                    let site = Site { op, splits: &splits, body: &body.ops, before: &before };
                    let additions = visit(kernel, site).unwrap_or_default();
                    prologue.extend(additions.prologue);
                    ops.extend(additions.before_nest);
                    before.extend(additions.before_op.into_iter().chain([op]));
                }
                region_mut(kernel, id, 0).ops = before;
            }
            _ if let Some(additions) =
                visit(kernel, Site { op: id, splits: &[], body: &[], before: &[] }) =>
            {
                prologue.extend(additions.prologue);
                ops.extend(additions.before_nest.into_iter().chain(additions.before_op));
            }
            kind @ (OpKind::Serial { .. } | OpKind::If { .. }) => {
                for (number, region) in kind.regions().into_iter().enumerate() {
                    region_mut(kernel, id, number).ops = rewrite_among(kernel, &region.ops, prologue, visit);
                }
            }
            _ => {}
        }
        ops.push(id);
    }
    ops
}

impl Site<'_> {
    /// Copies of `ops` that can run before the nest, in one like it.
    pub(super) fn ahead(&self, kernel: &mut Kernel, ops: &[OpId]) -> Vec<OpId> {
        let mut copier = Copier::default();
        let splits: Vec<Split> = self.splits.iter().map(|&split| copier.split(kernel, split)).collect();
        let ops = copier.ops(kernel, &[self.before, ops].concat());
        if splits.is_empty() {
            return ops;
        }
        let (body, location) = (Region { ops, ..Region::default() }, kernel.ops[self.op].location.clone());
        vec![kernel.add_op(OpKind::Parallel { splits, body }, [], location)]
    }
}
