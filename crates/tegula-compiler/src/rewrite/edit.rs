//! The editing steps that rewrites share.

use std::collections::HashMap;

use cranelift_entity::SecondaryMap;
use tegula_ir::{
    Access, Axis, AxisDef, AxisOrigin, AxisSet, BinaryOp, CompareOp, DType, Elementwise, Kernel, Location,
    OpId, OpKind, Region, Scalar, Source, Split, TensorDef, TensorId, TensorRole, Value, ValueDef, Write,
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

/// Visits every operation, with an appender for new ones that are to come just before it.
pub(super) fn expand_ops(kernel: &mut Kernel, mut expand: impl FnMut(&mut Appender<'_>, OpId)) {
    rewrite_regions(kernel, &mut |kernel, old_ops| {
        let mut ops = Vec::new();
        for id in old_ops {
            let location = kernel.ops[id].location.clone();
            expand(&mut Appender { kernel, ops: &mut ops, location }, id);
            ops.push(id);
        }
        ops
    });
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

pub(super) fn length_of_root(kernel: &Kernel, axis: Axis) -> Value {
    kernel.axes[kernel.root(axis)].end
}

pub(super) fn element_of(tensor: TensorId, index: impl IntoIterator<Item = Value>) -> Access {
    Access { tensor, index: index.into_iter().collect(), mask: None }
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

    pub(super) fn size(&mut self, size: u64) -> Value {
        self.constant(size.cast_signed())
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.map(Elementwise::Binary(op), &[left, right])
    }

    pub(super) fn compare(&mut self, op: CompareOp, left: Value, right: Value) -> Value {
        self.map(Elementwise::Compare(op), &[left, right])
    }

    pub(super) fn cast(&mut self, value: Value, dtype: DType) -> Value {
        self.map(Elementwise::Cast(dtype), &[value])
    }

    pub(super) fn div_ceil(&mut self, count: Value, size: Value) -> Value {
        let one = self.size(1);
        let padding = self.binary(BinaryOp::Sub, size, one);
        let padded = self.binary(BinaryOp::Add, count, padding);
        self.binary(BinaryOp::Div, padded, size)
    }

    pub(super) fn positions(&mut self, axis: Axis) -> Value {
        self.value(OpKind::Index(axis), DType::I64, AxisSet::of(axis))
    }

    pub(super) fn load(&mut self, access: Access, fill: Option<Value>) -> Value {
        let (dtype, load) = (self.kernel.tensors[access.tensor].dtype, OpKind::Load { access, fill });
        let axes = self.kernel.union_of_axes(load.operands());
        self.value(load, dtype, axes)
    }

    /// Only among launch-uniform operations.
    pub(super) fn whole_axis(&mut self, name: &str, end: Value) -> Axis {
        let (name, start, location) = (name.to_owned(), self.size(0), self.location.clone());
        self.kernel.axes.push(AxisDef { name, start, end, origin: AxisOrigin::Whole, location })
    }

    /// A new tensor with room for the whole of each axis.
    pub(super) fn scratch(
        &mut self,
        name: &str,
        dtype: DType,
        axes: impl IntoIterator<Item = Axis>,
    ) -> TensorId {
        let shape = axes.into_iter().map(|axis| length_of_root(self.kernel, axis)).collect();
        let (name, role, location) = (name.to_owned(), TensorRole::Scratch, self.location.clone());
        self.kernel.tensors.push(TensorDef { name, dtype, role, shape, location })
    }

    /// A nest over axes in blocks of the given sizes.
    pub(super) fn parallel<const N: usize>(
        &mut self,
        spans: [(Axis, u64); N],
        body: impl FnOnce(&mut Appender<'_>, [Split; N]),
    ) {
        let splits = spans.map(|(span, size)| self.kernel.add_split(span, Some(size), self.location.clone()));
        let mut region = Region::default();
        body(
            &mut Appender { kernel: self.kernel, ops: &mut region.ops, location: self.location.clone() },
            splits,
        );
        self.effect(OpKind::Parallel { splits: splits.to_vec(), body: region });
    }

    /// A loop over each position of `span` from the last. The body gets the position and the carry.
    pub(super) fn count_down<const N: usize>(
        &mut self,
        span: Axis,
        init: [Value; N],
        body: impl FnOnce(&mut Appender<'_>, Value, [Value; N]) -> [Value; N],
    ) -> [Value; N] {
        let (kernel, location) = (&mut *self.kernel, self.location.clone());
        let split = kernel.add_split(span, Some(1), location.clone());
        let types = init.map(|value| (kernel.dtype(value), kernel.axes_of(value).clone()));
        let params = types
            .clone()
            .map(|(dtype, axes)| kernel.values.push(ValueDef { dtype, axes, source: Source::Carry }));
        let (position, mut ops) = (kernel.axes[split.block].start, Vec::new());
        let results =
            body(&mut Appender { kernel, ops: &mut ops, location: location.clone() }, position, params);
        let body = Region { params: params.to_vec(), ops, results: results.to_vec() };
        let serial = OpKind::Serial { split, reverse: true, init: init.to_vec(), body, merge: None };
        let id = kernel.add_op(serial, types, location);
        self.ops.push(id);
        std::array::from_fn(|place| kernel.ops[id].results[place])
    }
}
