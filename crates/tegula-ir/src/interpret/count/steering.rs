//! Sorts a kernel's operations into those that steer it and those that compute its results.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::reach::follows;
use crate::{Axis, AxisOrigin, Kernel, OpId, OpKind, Region, Source, TensorId, TensorRole, Value};

pub(super) struct Steering {
    /// Those that bounds, conditions and unusual indices depend on. They are interpreted.
    pub(super) values: EntitySet<Value>,
    /// Those whose elements such values, or indices, depend on. Their stores are interpreted.
    pub(super) tensors: EntitySet<TensorId>,
    /// The blocks whose bounds such values depend on.
    pub(super) measured_blocks: EntitySet<Axis>,
    /// The axes that such values have, with all their ancestors.
    pub(super) seen_axes: EntitySet<Axis>,
    /// The values that stored ones are computed from.
    pub(super) data: EntitySet<Value>,
    /// The values that any store depends on, for its index or mask too.
    needed: EntitySet<Value>,
}

/// Where values come from, besides their operands.
struct Origins<'a> {
    kernel: &'a Kernel,
    /// For a region's parameter or result, the values that flow into it.
    flows: SecondaryMap<Value, Vec<Value>>,
    stores: SecondaryMap<TensorId, Vec<OpId>>,
}

impl Steering {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let origins = Origins::of(kernel);
        let mut steering = Self {
            values: EntitySet::new(),
            tensors: EntitySet::new(),
            measured_blocks: EntitySet::new(),
            seen_axes: EntitySet::new(),
            data: origins.data(),
            needed: origins.needed(),
        };
        let bounded = |origin| matches!(origin, AxisOrigin::Whole | AxisOrigin::Range(_));
        let axes = kernel.axes.values().filter(|axis| bounded(axis.origin));
        let mut pending = Vec::from_iter(axes.flat_map(|axis| [axis.start, axis.end]));
        pending.extend(kernel.tensors.values().flat_map(|tensor| &tensor.shape));
        let mut indices = Vec::new();
        kernel.walk(&kernel.body, &mut |_, op| {
            if let OpKind::If { condition, .. } = op.kind {
                pending.push(condition);
            }
            let access = op.kind.access();
            let counted = access.filter(|access| kernel.tensors[access.tensor].role != TensorRole::Scratch);
            indices.extend(counted.iter().flat_map(|access| &access.index));
        });

        let mut visited = EntitySet::new();
        while let Some(index) = indices.pop() {
            match kernel.definition(index) {
                _ if !visited.insert(index) => {}
                Some(OpKind::Load { access, fill }) => {
                    steering.add_tensor(&origins, access.tensor, &mut pending);
                    indices.extend(access.index.iter().chain(fill));
                }
                Some(kind) if follows(kernel, kind) => indices.extend(reached_operands(kind)),
                _ if block_of(kernel, index).is_some() => {}
                _ => pending.push(index),
            }
        }
        while let Some(value) = pending.pop() {
            steering.add_value(&origins, value, &mut pending);
        }
        steering
    }

    fn add_value(&mut self, origins: &Origins<'_>, value: Value, pending: &mut Vec<Value>) {
        if !self.values.insert(value) {
            return;
        }
        let kernel = origins.kernel;
        let block = block_of(kernel, value);
        self.measured_blocks.extend(block);
        self.seen_axes
            .extend(kernel.axes_of(value).iter().chain(block).flat_map(|axis| kernel.lineage(axis)));
        if let Some(OpKind::Load { access, .. }) = kernel.definition(value) {
            self.add_tensor(origins, access.tensor, pending);
        }
        pending.extend(origins.inputs(value));
    }

    fn add_tensor(&mut self, origins: &Origins<'_>, tensor: TensorId, pending: &mut Vec<Value>) {
        if self.tensors.insert(tensor) {
            pending
                .extend(origins.stores[tensor].iter().flat_map(|&op| origins.kernel.ops[op].kind.operands()));
        }
    }

    pub(super) fn is_used(&self, value: Value) -> bool {
        self.needed.contains(value) || self.values.contains(value)
    }

    /// Whether `region` stores what steers the kernel later, so that none of its runs can be skipped.
    pub(super) fn has_effects(&self, kernel: &Kernel, region: &Region) -> bool {
        let mut found = false;
        kernel.walk(region, &mut |_, op| {
            found |= matches!(&op.kind, OpKind::Store { access, .. } if self.tensors.contains(access.tensor));
        });
        found
    }
}

impl<'a> Origins<'a> {
    fn of(kernel: &'a Kernel) -> Self {
        let mut origins = Self { kernel, flows: SecondaryMap::new(), stores: SecondaryMap::new() };
        kernel.walk(&kernel.body, &mut |id, op| match &op.kind {
            OpKind::Store { access, .. } => origins.stores[access.tensor].push(id),
            OpKind::Serial { init, body, .. } => {
                origins.flow(init, &body.params);
                origins.flow(&body.results, &body.params);
                origins.flow(&body.params, &op.results);
            }
            OpKind::If { then, otherwise, .. } => {
                origins.flow(&then.results, &op.results);
                origins.flow(&otherwise.results, &op.results);
            }
            OpKind::Combine { join, .. } => {
                op.results.iter().for_each(|&result| origins.flows[result].extend(&join.results));
            }
            _ => {}
        });
        origins
    }

    fn flow(&mut self, from: &[Value], to: &[Value]) {
        from.iter().zip(to).for_each(|(&from, &to)| self.flows[to].push(from));
    }

    fn inputs(&self, value: Value) -> impl Iterator<Item = Value> {
        let own = self.kernel.definition(value).filter(|kind| !matches!(kind, OpKind::Serial { .. }));
        own.into_iter().flat_map(OpKind::operands).chain(self.flows[value].iter().copied())
    }

    fn needed(&self) -> EntitySet<Value> {
        let stores = self.stores.values().flatten();
        let mut pending = Vec::from_iter(stores.flat_map(|&op| self.kernel.ops[op].kind.operands()));
        let mut needed = EntitySet::new();
        while let Some(value) = pending.pop() {
            if needed.insert(value) {
                pending.extend(self.inputs(value));
            }
        }
        needed
    }

    fn data(&self) -> EntitySet<Value> {
        let stores = self.stores.values().flatten().map(|&op| &self.kernel.ops[op].kind);
        let mut pending = Vec::from_iter(stores.filter_map(|kind| match kind {
            OpKind::Store { value, .. } => Some(*value),
            _ => None,
        }));
        let mut data = EntitySet::new();
        while let Some(value) = pending.pop() {
            match self.kernel.definition(value) {
                _ if !data.insert(value) => {}
                Some(OpKind::Load { fill, .. }) => pending.extend(fill),
                _ => pending.extend(self.inputs(value)),
            }
        }
        data
    }
}

/// The operands whose values a [followed](follows) operation can take.
pub(super) fn reached_operands(kind: &OpKind) -> impl Iterator<Item = Value> {
    let is_select = matches!(kind, OpKind::Map(crate::Elementwise::Select, _));
    kind.operands().into_iter().skip(usize::from(is_select))
}

fn block_of(kernel: &Kernel, value: Value) -> Option<Axis> {
    match kernel.values[value].source {
        Source::BlockStart(block) | Source::BlockEnd(block) | Source::BlockNumber(block) => Some(block),
        Source::Result(_) | Source::Carry => None,
    }
}
