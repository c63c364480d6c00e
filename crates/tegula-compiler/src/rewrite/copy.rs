//! Copies operations with their regions, and with the axes that depend on what is copied.

use std::collections::HashMap;

use tegula_ir::{
    Axis, AxisDef, AxisOrigin, AxisSet, Kernel, Op, OpId, OpKind, Region, Source, Split, Value, ValueDef,
};

/// Whatever it has not copied stands for itself.
#[derive(Default)]
pub(super) struct Copier {
    values: HashMap<Value, Value>,
    axes: HashMap<Axis, Axis>,
}

impl Copier {
    pub(super) fn axis(&mut self, kernel: &mut Kernel, axis: Axis) -> Axis {
        if let Some(&copy) = self.axes.get(&axis) {
            return copy;
        }
        let old = kernel.axes[axis].clone();
        let origin = match old.origin {
            AxisOrigin::Alias(parent) => AxisOrigin::Alias(self.axis(kernel, parent)),
            AxisOrigin::Range(parent) => AxisOrigin::Range(self.axis(kernel, parent)),
            AxisOrigin::Whole | AxisOrigin::Block { .. } => return axis,
        };
        let (start, end) = (self.value(old.start), self.value(old.end));
        let is_same = (origin, start, end) == (old.origin, old.start, old.end);
        let copy = if is_same { axis } else { kernel.axes.push(AxisDef { origin, start, end, ..old }) };
        self.axes.insert(axis, copy);
        copy
    }

    pub(super) fn split(&mut self, kernel: &mut Kernel, split: Split) -> Split {
        let (span, old) = (self.axis(kernel, split.span), kernel.axes[split.block].clone());
        let pinned = if let AxisOrigin::Block { pinned, .. } = old.origin { pinned } else { None };
        let copy = kernel.add_split(span, pinned, old.location);
        let new = &kernel.axes[copy.block];
        self.values.extend([(old.start, new.start), (old.end, new.end), (split.number, copy.number)]);
        self.axes.insert(split.block, copy.block);
        copy
    }

    /// Adds a copy of `op` to the tables. The caller places it.
    pub(super) fn op(&mut self, kernel: &mut Kernel, op: Op) -> OpId {
        let Op { mut kind, results, location } = op;
        kind.operands_mut().into_iter().for_each(|operand| *operand = self.value(*operand));
        match &mut kind {
            OpKind::Index(axis)
            | OpKind::Scan { axis, .. }
            | OpKind::Gather { axis, .. }
            | OpKind::Combine { axis, .. } => *axis = self.axis(kernel, *axis),
            OpKind::Order { axis, ranks, .. } => {
                (*axis, *ranks) = (self.axis(kernel, *axis), self.axis(kernel, *ranks))
            }
            OpKind::Reduce { axes, .. } => *axes = self.axis_set(kernel, axes),
            OpKind::Parallel { splits, .. } => {
                splits.iter_mut().for_each(|split| *split = self.split(kernel, *split))
            }
            OpKind::Serial { split, .. } => *split = self.split(kernel, *split),
            _ => {}
        }
        kind.regions_mut().into_iter().for_each(|region| self.region(kernel, region));
        let types: Vec<_> = results.iter().map(|&result| self.definition(kernel, result)).collect();
        let copy = kernel.add_op(kind, types.into_iter().map(|result| (result.dtype, result.axes)), location);
        self.values.extend(results.into_iter().zip(kernel.ops[copy].results.iter().copied()));
        copy
    }

    pub(super) fn ops(&mut self, kernel: &mut Kernel, ops: &[OpId]) -> Vec<OpId> {
        ops.iter().map(|&id| self.op(kernel, kernel.ops[id].clone())).collect()
    }

    fn value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }

    fn axis_set(&mut self, kernel: &mut Kernel, axes: &AxisSet) -> AxisSet {
        axes.iter().map(|axis| self.axis(kernel, axis)).collect()
    }

    fn definition(&mut self, kernel: &mut Kernel, value: Value) -> ValueDef {
        let ValueDef { dtype, axes, .. } = kernel.values[value].clone();
        ValueDef { dtype, axes: self.axis_set(kernel, &axes), source: Source::Carry }
    }

    fn region(&mut self, kernel: &mut Kernel, region: &mut Region) {
        for param in &mut region.params {
            let definition = self.definition(kernel, *param);
            let copy = kernel.values.push(definition);
            self.values.insert(std::mem::replace(param, copy), copy);
        }
        region.ops = self.ops(kernel, &region.ops);
        region.results.iter_mut().for_each(|result| *result = self.value(*result));
    }
}
