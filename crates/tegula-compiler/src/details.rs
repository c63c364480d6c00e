//! Which of a kernel's extents and scalars its code gains by knowing, and how well.

use std::collections::BTreeSet;

use tegula_ir::index::{Atom, Forms};
use tegula_ir::{BinaryOp, Elementwise, Kernel, OpKind, ScalarId, Value};

use crate::survey::is_cut;

/// A step of up to this many positions is part of the class.
pub(crate) const MAX_STEP: u64 = 4;

/// How much code may depend on an extent. Classes that come to the same code share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Detail {
    /// Only `serial` walks it, as decoding walks a growing cache.
    Coarse,
    /// It decides how many programs there are.
    Fine,
    /// It decides how many tiles a product has, and so how well they fill their waves.
    Tiled,
    /// Tiles hold all of it, in registers if they can. Or positions are divided by it, as by the size of a page.
    Exact,
    /// It is the side of a sliding window.
    Literal,
}

impl Detail {
    pub(crate) fn of_extents(kernel: &Kernel) -> Vec<Self> {
        let mut details = vec![None; kernel.extents.len()];
        let mut raise = |length: Value, detail| {
            if let Some(OpKind::Extent(extent)) = kernel.definition(length) {
                let known = &mut details[extent.as_u32() as usize];
                *known = Some(detail).max(*known);
            }
        };
        let length_of = |axis| kernel.axes[kernel.root(axis)].end;
        let whole = |value| kernel.axes_of(value).iter().filter(|&axis| !is_cut(kernel, axis));
        let mut in_grids = BTreeSet::new();
        kernel.walk(&kernel.body, &mut |_, op| {
            if let OpKind::Parallel { splits, .. } = &op.kind {
                in_grids.extend(splits.iter().map(|split| split.block));
            }
            let detail = if matches!(op.kind, OpKind::Serial { .. }) { Self::Coarse } else { Self::Fine };
            op.kind.splits().iter().for_each(|split| raise(length_of(split.span), detail));
            op.results.iter().copied().flat_map(whole).for_each(|axis| raise(length_of(axis), Self::Exact));
            match &op.kind {
                OpKind::Map(Elementwise::Binary(BinaryOp::Div | BinaryOp::Rem), operands)
                    if !kernel.axes_of(operands[0]).is_empty() =>
                {
                    raise(operands[1], Self::Exact);
                }
                OpKind::Mma { acc, .. } => {
                    let blocks = kernel.axes_of(*acc).iter().filter(|&axis| in_grids.contains(&axis));
                    blocks.for_each(|block| raise(length_of(block), Self::Tiled));
                }
                OpKind::Load { access, .. } => {
                    let sliding =
                        access.index.iter().copied().filter(|&index| kernel.axes_of(index).len() > 1);
                    sliding.flat_map(whole).for_each(|axis| raise(length_of(axis), Self::Literal));
                }
                _ => {}
            }
        });
        details.into_iter().map(|detail| detail.unwrap_or(Self::Fine)).collect()
    }
}

/// The scalars by which an index moves with each position, as by a convolution's stride.
pub(crate) fn find_steps(kernel: &Kernel) -> Vec<ScalarId> {
    let (forms, mut steps) = (Forms::of(kernel), BTreeSet::new());
    kernel.walk(&kernel.body, &mut |_, op| {
        for &index in op.kind.access().into_iter().flat_map(|access| &access.index) {
            for slope in kernel.axes_of(index).iter().filter_map(|axis| forms.slope(kernel, index, axis)) {
                steps.extend(slope.atoms().filter_map(|atom| match atom {
                    Atom::Value(value) => integer_argument(kernel, value),
                    _ => None,
                }));
            }
        }
    });
    steps.into_iter().collect()
}

/// The integer scalar that `value` is, in its own type or in another.
pub(crate) fn integer_argument(kernel: &Kernel, value: Value) -> Option<ScalarId> {
    match kernel.definition(value).filter(|_| kernel.dtype(value).is_integer())? {
        OpKind::Argument(scalar) => Some(*scalar),
        OpKind::Map(Elementwise::Cast(_), source) => match kernel.definition(source[0])? {
            OpKind::Argument(scalar) if kernel.dtype(source[0]).is_integer() => Some(*scalar),
            _ => None,
        },
        _ => None,
    }
}
