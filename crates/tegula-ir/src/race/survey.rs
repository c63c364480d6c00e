//! Where each access and each value of a kernel sits among its loops.

use std::collections::{HashMap, HashSet};

use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

use crate::index::{Atom, Forms, Polynomial, Ranges};
use crate::{
    Access, Axis, AxisOrigin, AxisSet, Kernel, OpId, OpKind, Region, Split, TensorId, TensorRole, Value,
    Write,
};

pub(super) struct Survey<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) ranges: Ranges,
    /// The loads and stores of every tensor that can be written.
    pub(super) sites: Vec<Site>,
    families: HashMap<(TensorId, Vec<Scope>, AxisSet, Vec<Polynomial>), usize>,
    /// The innermost loop around each value's definition.
    homes: SecondaryMap<Value, Option<OpId>>,
    /// The innermost loop around each loop.
    outer_loops: HashMap<OpId, Option<OpId>>,
    splits: HashMap<Axis, Split>,
    stores_by_loop: HashSet<(OpId, TensorId)>,
    /// The launch-uniform values that the top-level body defines.
    uniform: EntitySet<Value>,
}

/// One load or store.
pub(super) struct Site {
    pub(super) op: OpId,
    pub(super) tensor: TensorId,
    /// None for a load.
    pub(super) write: Option<Write>,
    pub(super) index: Vec<Polynomial>,
    /// The axes of the index.
    pub(super) axes: AxisSet,
    /// The regions around it, outermost first.
    pub(super) scopes: Vec<Scope>,
    /// Sites of one family differ only in the constant terms of their indices.
    pub(super) family: usize,
    constants: SmallVec<[i64; 4]>,
}

/// A region: the body of a loop, or an arm of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    pub(super) op: OpId,
    pub(super) arm: usize,
}

impl Site {
    pub(super) fn shift_from(&self, other: &Self) -> SmallVec<[i64; 4]> {
        self.constants
            .iter()
            .zip(&other.constants)
            .map(|(&ours, &theirs)| ours.wrapping_sub(theirs))
            .collect()
    }

    /// The operations around both sites, outermost first.
    pub(super) fn common_scopes<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = OpId> + 'a {
        let pairs = self.scopes.iter().zip(&other.scopes);
        pairs.take_while(|(ours, theirs)| ours == theirs).map(|(scope, _)| scope.op)
    }
}

impl<'a> Survey<'a> {
    pub(super) fn of(kernel: &'a Kernel) -> Self {
        let mut survey = Self {
            kernel,
            ranges: Ranges::of(kernel, &Forms::of(kernel)),
            sites: Vec::new(),
            families: HashMap::new(),
            homes: SecondaryMap::new(),
            outer_loops: HashMap::new(),
            splits: HashMap::new(),
            stores_by_loop: HashSet::new(),
            uniform: EntitySet::new(),
        };
        survey.visit(&kernel.body, &mut Vec::new(), None);
        survey
    }

    pub(super) fn is_uniform(&self, atom: Atom) -> bool {
        match atom {
            Atom::Extent(_) => true,
            Atom::Position(_) => false,
            Atom::Value(value) => self.uniform.contains(value),
        }
    }

    pub(super) fn home(&self, value: Value) -> Option<OpId> {
        self.homes[value]
    }

    pub(super) fn is_defined_in(&self, value: Value, the_loop: OpId) -> bool {
        std::iter::successors(self.homes[value], |inner| self.outer_loops[inner])
            .any(|outer| outer == the_loop)
    }

    pub(super) fn is_stored_in(&self, tensor: TensorId, the_loop: OpId) -> bool {
        self.stores_by_loop.contains(&(the_loop, tensor))
    }

    pub(super) fn split_of(&self, block: Axis) -> Split {
        self.splits[&block]
    }

    /// The size of a pinned block. One beyond `i64` is as good as the largest, since no axis is that long.
    pub(super) fn pinned_size(&self, block: Axis) -> Option<i64> {
        match self.kernel.axes[block].origin {
            AxisOrigin::Block { pinned: Some(size), .. } => Some(i64::try_from(size).unwrap_or(i64::MAX)),
            _ => None,
        }
    }

    /// Whether `axis` never has more than `count` positions.
    pub(super) fn is_at_most(&self, axis: Axis, count: i64) -> bool {
        let definition = &self.kernel.axes[axis];
        let limit = self.ranges.exact(definition.start).checked_offset(count);
        limit.is_some_and(|limit| self.ranges.is_ordered(&self.ranges.exact(definition.end), &limit))
    }

    /// The axes of the site's index, and the spans of the loops around it.
    pub(super) fn axes_around<'s>(&'s self, site: &'s Site) -> impl Iterator<Item = Axis> + 's {
        let splits = site.scopes.iter().flat_map(|scope| self.kernel.ops[scope.op].kind.splits());
        site.axes.iter().chain(splits.map(|split| split.span))
    }

    pub(super) fn share_a_parallel(&self, first: &Site, second: &Site) -> bool {
        first.common_scopes(second).any(|op| matches!(self.kernel.ops[op].kind, OpKind::Parallel { .. }))
    }

    fn visit(&mut self, region: &Region, scopes: &mut Vec<Scope>, home: Option<OpId>) {
        let kernel = self.kernel;
        region.params.iter().for_each(|&param| self.homes[param] = home);
        for &id in &region.ops {
            let op = &kernel.ops[id];
            op.results.iter().for_each(|&result| self.homes[result] = home);
            if scopes.is_empty() && op.kind.is_uniform_given(|operand| self.uniform.contains(operand)) {
                self.uniform.extend(op.results.iter().copied());
            }
            if let Some(access) = op.kind.access()
                && kernel.tensors[access.tensor].role != TensorRole::Input
            {
                self.add_site(id, access, scopes);
            }
            for split in op.kind.splits() {
                let block = &kernel.axes[split.block];
                [block.start, block.end, split.number]
                    .into_iter()
                    .for_each(|value| self.homes[value] = Some(id));
                self.splits.insert(split.block, *split);
                self.outer_loops.insert(id, home);
            }
            let inner_home = if op.kind.splits().is_empty() { home } else { Some(id) };
            for (arm, inner) in op.kind.regions().into_iter().enumerate() {
                scopes.push(Scope { op: id, arm });
                self.visit(inner, scopes, inner_home);
                scopes.pop();
            }
        }
    }

    fn add_site(&mut self, op: OpId, access: &Access, scopes: &[Scope]) {
        let (tensor, write) = (access.tensor, self.kernel.ops[op].kind.write());
        if write.is_some() {
            self.stores_by_loop.extend(scopes.iter().map(|scope| (scope.op, tensor)));
        }
        let axes = self.kernel.union_of_axes(access.index.iter().copied());
        let index: Vec<Polynomial> = access.index.iter().map(|&value| self.ranges.form(value)).collect();
        let constants = index.iter().map(Polynomial::constant_term).collect();
        let unshifted = index.iter().map(|form| form.minus(&Polynomial::constant(form.constant_term())));
        let key = (tensor, scopes.to_vec(), axes.clone(), unshifted.collect());
        let next_family = self.families.len();
        let family = *self.families.entry(key).or_insert(next_family);
        self.sites.push(Site { op, tensor, write, index, axes, scopes: scopes.to_vec(), family, constants });
    }
}
