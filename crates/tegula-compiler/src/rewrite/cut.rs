//! Copies the values that have some axis onto a block of that axis.

use std::collections::HashMap;

use tegula_ir::{Axis, AxisSet, Kernel, OpId, OpKind, Source, Split, Value};

use super::edit::Appender;
use crate::survey::cone;

/// The values that `roots` are made from and that have `axis`, operands first.
pub(crate) fn values_along(
    kernel: &Kernel,
    roots: impl IntoIterator<Item = Value>,
    axis: Axis,
) -> Vec<Value> {
    let has_axis = |value| kernel.axes_of(value).contains(axis);
    cone(kernel, roots, has_axis).into_iter().filter(|&value| has_axis(value)).collect()
}

/// The body of a loop, as it is built.
pub(super) struct Cut {
    pub(super) split: Split,
    pub(super) ops: Vec<OpId>,
    copies: HashMap<Value, Value>,
}

impl Cut {
    pub(super) fn new(split: Split) -> Self {
        Self { split, ops: Vec::new(), copies: HashMap::new() }
    }

    /// Copies `value`, whose operands along the span have been copied. What `adjust` makes of the copy stands for
    /// the value from then on.
    pub(super) fn copy(
        &mut self,
        kernel: &mut Kernel,
        value: Value,
        adjust: impl FnOnce(&mut Appender<'_>, Value) -> Value,
    ) {
        let Source::Result(id) = kernel.values[value].source else { return };
        let (kind, location) = (self.on_block(kernel.ops[id].kind.clone()), kernel.ops[id].location.clone());
        let (dtype, axes) = (kernel.dtype(value), self.axes_on_block(kernel.axes_of(value)));
        let mut body = Appender { kernel, ops: &mut self.ops, location };
        let copy = body.value(kind, dtype, axes);
        self.copies.insert(value, adjust(&mut body, copy));
    }

    /// An operation as it applies to one block.
    pub(super) fn on_block(&self, mut kind: OpKind) -> OpKind {
        for operand in kind.operands_mut() {
            *operand = self.copies.get(operand).copied().unwrap_or(*operand);
        }
        match &mut kind {
            OpKind::Index(axis) | OpKind::Scan { axis, .. } if *axis == self.split.span => {
                *axis = self.split.block
            }
            OpKind::Reduce { axes, .. } => *axes = self.axes_on_block(axes),
            _ => {}
        }
        kind
    }

    fn axes_on_block(&self, axes: &AxisSet) -> AxisSet {
        axes.iter().map(|axis| if axis == self.split.span { self.split.block } else { axis }).collect()
    }
}
