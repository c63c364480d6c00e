//! The axes along which a nest's largest accesses run through memory.

use std::collections::BTreeMap;

use tegula_ir::{Access, Axis, OpKind};

use crate::class::{Alignment, VECTOR_BYTES};
use crate::gpu::outline::Nest;
use crate::survey::{Survey, cone};

/// How many adjacent positions a thread takes of packed elements: a vector of 4-bit ones, and the usual group of a scale.
pub(super) const PACKED_VECTOR: u64 = 2 * VECTOR_BYTES;

pub(super) struct Traffic {
    grains: BTreeMap<Axis, Grain>,
    heaviest: u64,
    /// The axis along which several positions share each element of the tensors that dwarf the others.
    pub(super) packed_axis: Option<Axis>,
}

#[derive(Clone, Copy)]
pub(super) struct Grain {
    /// The estimated size of the largest tensor that is walked along the axis.
    pub(super) weight: u64,
    /// The widest of their elements, and whether they all allow vectors. Far smaller tensors do not count.
    pub(super) element_bytes: u64,
    pub(super) is_aligned: bool,
    /// Whether their rows also end where a vector does.
    pub(super) has_whole_vectors: bool,
}

impl Traffic {
    pub(super) fn of(survey: &Survey<'_>, nest: &Nest) -> Self {
        let (kernel, mut roots, mut accesses) = (survey.kernel, Vec::new(), Vec::<&Access>::new());
        let region = nest.region();
        kernel.walk(&region, &mut |id, op| {
            roots.extend(op.kind.operands().into_iter().chain(op.results.iter().copied()));
            if let OpKind::Store { access, .. } = &kernel.ops[id].kind {
                accesses.push(access);
            }
        });
        let values = cone(kernel, roots, |value| survey.is_pointwise(value));
        accesses.extend(values.into_iter().filter_map(|value| kernel.definition(value)?.access()));

        let weight =
            |access: &Access| survey.whole_volume(&kernel.union_of_axes(access.index.iter().copied()));
        let describe = |access: &Access| {
            let grain = Grain {
                weight: weight(access),
                element_bytes: kernel.tensors[access.tensor].dtype.bytes() as u64,
                is_aligned: survey.class.alignment(kernel, access.tensor) >= Alignment::Starts,
                has_whole_vectors: survey.class.alignment(kernel, access.tensor) == Alignment::StartsAndEnds,
            };
            Some((survey.grain(access)?, grain))
        };
        let mut walks: Vec<(Axis, Grain)> = accesses.iter().copied().filter_map(describe).collect();
        walks.sort_by_key(|(_, grain)| std::cmp::Reverse(grain.weight));
        let mut grains = BTreeMap::<Axis, Grain>::new();
        for (axis, grain) in walks {
            let known = grains.entry(axis).or_insert(grain);
            if grain.weight > known.weight / 4 {
                known.element_bytes = known.element_bytes.max(grain.element_bytes);
                known.is_aligned &= grain.is_aligned;
                known.has_whole_vectors &= grain.has_whole_vectors;
            }
        }
        let heaviest = grains.values().map(|grain| grain.weight).max().unwrap_or(0);
        let packed =
            accesses.into_iter().filter_map(|access| Some((weight(access), survey.shared_axis(access)?)));
        let packed = packed.max().filter(|&(weight, _)| weight / 4 > heaviest);
        let heaviest = packed.map_or(heaviest, |(weight, _)| weight);
        Self { grains, heaviest, packed_axis: packed.map(|(_, axis)| axis) }
    }

    pub(super) fn grain(&self, axis: Axis) -> Option<Grain> {
        self.grains.get(&axis).copied()
    }

    /// The grain along `axis`, unless other accesses dwarf it.
    pub(super) fn main_grain(&self, axis: Axis) -> Option<Grain> {
        self.grain(axis).filter(|grain| grain.weight > self.heaviest / 4)
    }

    /// How many adjacent elements along `axis` a thread should hold.
    pub(super) fn vector(&self, axis: Axis) -> u64 {
        if self.packed_axis == Some(axis) {
            return PACKED_VECTOR;
        }
        self.grain(axis)
            .filter(|grain| grain.is_aligned)
            .map_or(1, |grain| VECTOR_BYTES / grain.element_bytes)
    }
}
