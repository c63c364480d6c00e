//! The editing steps that rewrites share.

use std::collections::HashMap;

use cranelift_entity::SecondaryMap;
use tegula_ir::{
    Access, AxisOrigin, AxisSet, DType, Elementwise, Kernel, Location, OpId, OpKind, Region, Scalar, Value,
    Write,
};

/// Replaces the operations of every region by what `rewrite` makes of them, inner regions first.
pub(super) fn rewrite_regions(
    kernel: &mut Kernel,
    rewrite: &mut impl FnMut(&mut Kernel, Vec<OpId>) -> Vec<OpId>,
) {
    let mut owners = Vec::new();
    kernel.walk(&kernel.body, &mut |id, op| {
        owners.extend((0..op.kind.regions().len()).map(|number| (id, number)))
    });
    for (id, number) in owners.into_iter().rev() {
        let ops = region_mut(kernel, id, number).ops.clone();
        region_mut(kernel, id, number).ops = rewrite(kernel, ops);
    }
    let ops = kernel.body.ops.clone();
    kernel.body.ops = rewrite(kernel, ops);
}

pub(super) fn region_mut(kernel: &mut Kernel, op: OpId, number: usize) -> &mut Region {
    kernel.ops[op].kind.regions_mut().swap_remove(number)
}

/// Makes everything that used a key use its value instead, following chains.
pub(super) fn replace_uses(kernel: &mut Kernel, replacements: &HashMap<Value, Value>) {
    let replace = |value: &mut Value| {
        while let Some(&replacement) = replacements.get(value) {
            *value = replacement;
        }
    };
    for op in kernel.ops.values_mut() {
        op.kind.operands_mut().into_iter().for_each(replace);
        op.kind.regions_mut().into_iter().flat_map(|region| &mut region.results).for_each(replace);
    }
    kernel.axes.values_mut().flat_map(|axis| [&mut axis.start, &mut axis.end]).for_each(replace);
}

/// How often each value is an operand, a region's result, or a bound of a range.
pub(crate) fn count_uses(kernel: &Kernel) -> SecondaryMap<Value, u32> {
    let mut uses = SecondaryMap::new();
    kernel.walk(&kernel.body, &mut |_, op| {
        let results = op.kind.regions().into_iter().flat_map(|region| region.results.iter().copied());
        op.kind.operands().into_iter().chain(results).for_each(|value| uses[value] += 1);
    });
    for axis in kernel.axes.values().filter(|axis| matches!(axis.origin, AxisOrigin::Range(_))) {
        uses[axis.start] += 1;
        uses[axis.end] += 1;
    }
    uses
}

/// Appends new operations to a list, all with one source location.
pub(super) struct Appender<'a> {
    pub(super) kernel: &'a mut Kernel,
    pub(super) ops: &'a mut Vec<OpId>,
    pub(super) location: Location,
}

impl Appender<'_> {
    pub(super) fn effect(&mut self, kind: OpKind) {
        self.ops.push(self.kernel.add_op(kind, [], self.location.clone()));
    }

    pub(super) fn store(&mut self, access: Access, value: Value) {
        self.effect(OpKind::Store { access, value, write: Write::Exclusive });
    }

    pub(super) fn value(&mut self, kind: OpKind, dtype: DType, axes: AxisSet) -> Value {
        let op = self.kernel.add_op(kind, [(dtype, axes)], self.location.clone());
        self.ops.push(op);
        self.kernel.ops[op].results[0]
    }

    pub(super) fn constant(&mut self, value: impl Into<Scalar>) -> Value {
        let value = value.into();
        self.value(OpKind::Constant(value), value.dtype(), AxisSet::new())
    }

    pub(super) fn map(&mut self, op: Elementwise, operands: &[Value]) -> Value {
        let dtype = op.result_dtype(self.kernel.dtype(operands[operands.len() - 1]));
        let axes = self.kernel.union_of_axes(operands.iter().copied());
        self.value(OpKind::Map(op, operands.into()), dtype, axes)
    }
}
