//! Finds pairs of extents that a kernel cannot tell from their product.
//!
//! `parallel((m, n), |(i, j)| y.store((i, j), f(x.load((i, j)))))` does the same work on dense `(1000, 3)` tensors
//! as on `(1, 3000)` ones, where whole vectors fit. The launch makes that change to the arguments, so it needs
//! no rewrite and no further variant.

use cranelift_entity::{EntitySet, SecondaryMap};
use tegula_ir::{AxisOrigin, ExtentId, Kernel, OpId, OpKind, Source, TensorId, TensorRole, Value};

/// `outer` may be folded into `inner` whenever every tensor steps over exactly one `inner` for each `outer`.
#[derive(Clone, Debug)]
pub(crate) struct Flattening {
    pub(crate) outer: ExtentId,
    pub(crate) inner: ExtentId,
    /// Each tensor that has the extents, with the dimensions of the outer and the inner one.
    pub(crate) dimensions: Vec<(TensorId, usize, usize)>,
}

/// An extent that is only ever cut by `parallel`, and whose positions only ever index its own dimensions.
struct Anonymous {
    extent: ExtentId,
    nests: Vec<OpId>,
    dimensions: Vec<(TensorId, usize)>,
}

/// `kernel` must hold no dead operations.
pub(crate) fn find_flattenings(kernel: &Kernel) -> Vec<Flattening> {
    let anonymous = anonymous_extents(kernel);
    let tensors =
        |extent: &Anonymous| extent.dimensions.iter().map(|&(tensor, _)| tensor).collect::<Vec<_>>();
    let pairs = anonymous.iter().flat_map(|outer| anonymous.iter().map(move |inner| (outer, inner)));
    pairs
        .filter(|(outer, inner)| {
            outer.extent != inner.extent && outer.nests == inner.nests && tensors(outer) == tensors(inner)
        })
        .map(|(outer, inner)| Flattening {
            outer: outer.extent,
            inner: inner.extent,
            dimensions: outer
                .dimensions
                .iter()
                .zip(&inner.dimensions)
                .map(|(a, b)| (a.0, a.1, b.1))
                .collect(),
        })
        .collect()
}

fn anonymous_extents(kernel: &Kernel) -> Vec<Anonymous> {
    let extent_of = |value: Value| match kernel.definition(value) {
        Some(OpKind::Extent(extent)) => Some(*extent),
        _ => None,
    };
    let root_extent = |axis| extent_of(kernel.axes[kernel.root(axis)].end);
    let positions_of = |value: Value| match kernel.definition(value) {
        Some(OpKind::Index(axis)) => root_extent(*axis),
        _ => None,
    };
    let bounds_of = |value: Value| match kernel.values[value].source {
        Source::BlockStart(axis) | Source::BlockEnd(axis) | Source::BlockNumber(axis) => root_extent(axis),
        _ => None,
    };

    let mut observed = EntitySet::<ExtentId>::new();
    let mut nests = SecondaryMap::<ExtentId, Vec<OpId>>::new();
    let mut free_blocks = EntitySet::new();
    kernel.walk(&kernel.body, &mut |id, op| {
        for split in op.kind.splits() {
            let Some(extent) = root_extent(split.span) else { continue };
            let is_free = matches!(op.kind, OpKind::Parallel { .. })
                && kernel.axes[split.span].origin == AxisOrigin::Whole
                && matches!(kernel.axes[split.block].origin, AxisOrigin::Block { pinned: None, .. })
                && !nests[extent].iter().any(|&nest| nest == id || encloses(kernel, nest, id));
            if is_free {
                free_blocks.insert(split.block);
                nests[extent].push(id);
            } else {
                observed.insert(extent);
            }
        }
        let axes = kernel.union_of_axes(op.results.iter().copied());
        observed.extend(axes.iter().filter(|&axis| !free_blocks.contains(axis)).filter_map(root_extent));

        let mut others = op.kind.operands();
        others.extend(op.kind.regions().iter().flat_map(|region| region.results.iter().copied()));
        if let Some(access) = op.kind.access() {
            let indices: Vec<Value> = others.drain(..access.index.len()).collect();
            for (index, &length) in indices.into_iter().zip(&kernel.tensors[access.tensor].shape) {
                if positions_of(index).is_none() || positions_of(index) != extent_of(length) {
                    others.extend([index, length]);
                }
            }
        }
        observed.extend(
            others.iter().filter_map(|&value| extent_of(value).or(positions_of(value)).or(bounds_of(value))),
        );
    });
    for axis in kernel.axes.values().filter(|axis| matches!(axis.origin, AxisOrigin::Range(_))) {
        observed.extend(
            [axis.start, axis.end].into_iter().filter_map(|bound| extent_of(bound).or(bounds_of(bound))),
        );
    }

    let mut dimensions = SecondaryMap::<ExtentId, Vec<(TensorId, usize)>>::new();
    for (id, tensor) in &kernel.tensors {
        for (dimension, &length) in tensor.shape.iter().enumerate() {
            let Some(extent) = extent_of(length) else { continue };
            if tensor.role == TensorRole::Scratch || dimensions[extent].iter().any(|&(other, _)| other == id)
            {
                observed.insert(extent);
            }
            dimensions[extent].push((id, dimension));
        }
    }
    let is_anonymous = |&extent: &ExtentId| !observed.contains(extent) && !nests[extent].is_empty();
    let describe =
        |extent| Anonymous { extent, nests: nests[extent].clone(), dimensions: dimensions[extent].clone() };
    kernel.extents.keys().filter(is_anonymous).map(describe).collect()
}

fn encloses(kernel: &Kernel, outer: OpId, inner: OpId) -> bool {
    let mut found = false;
    for region in kernel.ops[outer].kind.regions() {
        kernel.walk(region, &mut |id, _| found |= id == inner);
    }
    found
}
