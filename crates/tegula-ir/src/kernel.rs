//! A whole kernel: its parameters, and the tables that its operations point into.

use cranelift_entity::{PrimaryMap, entity_impl};

use crate::{Axis, AxisDef, AxisOrigin, AxisSet, DType, Location, Op, OpKind, Region, Scalar, Split};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "v");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OpId(u32);
entity_impl!(OpId, "op");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TensorId(u32);
entity_impl!(TensorId, "tensor");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ScalarId(u32);
entity_impl!(ScalarId, "scalar");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ExtentId(u32);
entity_impl!(ExtentId, "extent");

/// Typed SSA with regions.
///
/// A value is *launch-uniform* if constants, extents and scalar arguments alone decide it. Those that shapes,
/// whole axes and requirements use are defined directly in `body`, so the host can work them out before the
/// launch. The tables may hold entries that no region reaches any more.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub name: String,
    /// What a launch passes, in order.
    pub params: Vec<Param>,
    /// Names of the extents. Each is the whole length of some dimension of a parameter, which binds it.
    pub extents: PrimaryMap<ExtentId, String>,
    pub tensors: PrimaryMap<TensorId, TensorDef>,
    pub scalars: PrimaryMap<ScalarId, ScalarDef>,
    pub requirements: Vec<Requirement>,
    pub axes: PrimaryMap<Axis, AxisDef>,
    pub values: PrimaryMap<Value, ValueDef>,
    pub ops: PrimaryMap<OpId, Op>,
    pub body: Region,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Param {
    Tensor(TensorId),
    Scalar(ScalarId),
}

#[derive(Clone, Debug)]
pub struct TensorDef {
    pub name: String,
    pub dtype: DType,
    pub role: TensorRole,
    /// Launch-uniform and never negative.
    pub shape: Vec<Value>,
    pub location: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TensorRole {
    Input,
    /// Readable too.
    Output,
    /// Not a parameter. Lives for one launch and starts as zeros.
    Scratch,
}

#[derive(Clone, Debug)]
pub struct ScalarDef {
    pub name: String,
    pub dtype: DType,
}

/// A launch-uniform `bool` that the host checks before anything runs.
#[derive(Clone, Debug)]
pub struct Requirement {
    pub condition: Value,
    pub message: String,
    pub help: Option<String>,
    pub location: Location,
}

#[derive(Clone, Debug)]
pub struct ValueDef {
    pub dtype: DType,
    pub axes: AxisSet,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Result(OpId),
    /// A parameter of a region.
    Carry,
    BlockStart(Axis),
    BlockEnd(Axis),
    BlockNumber(Axis),
}

impl Kernel {
    pub fn dtype(&self, value: Value) -> DType {
        self.values[value].dtype
    }

    pub fn axes_of(&self, value: Value) -> &AxisSet {
        &self.values[value].axes
    }

    /// The operation that gives `value`, unless a loop defines it for its body.
    pub fn definition(&self, value: Value) -> Option<&OpKind> {
        match self.values[value].source {
            Source::Result(op) => Some(&self.ops[op].kind),
            _ => None,
        }
    }

    pub fn as_constant(&self, value: Value) -> Option<Scalar> {
        match self.definition(value)? {
            OpKind::Constant(constant) => Some(*constant),
            _ => None,
        }
    }

    /// The axes of all of `values` together.
    pub fn union_of_axes(&self, values: impl IntoIterator<Item = Value>) -> AxisSet {
        values.into_iter().flat_map(|value| self.axes_of(value).iter()).collect()
    }

    /// `axis`, its parent, and so on up to the whole axis.
    pub fn lineage(&self, axis: Axis) -> impl Iterator<Item = Axis> + '_ {
        std::iter::successors(Some(axis), |&axis| self.axes[axis].origin.parent())
    }

    /// The whole axis that `axis` was derived from.
    pub fn root(&self, axis: Axis) -> Axis {
        self.lineage(axis).last().unwrap_or(axis)
    }

    /// Visits every operation of `region` in order, each before those inside it.
    pub fn walk<'a>(&'a self, region: &'a Region, visit: &mut impl FnMut(OpId, &'a Op)) {
        for &id in &region.ops {
            let op = &self.ops[id];
            visit(id, op);
            for inner in op.kind.regions() {
                self.walk(inner, visit);
            }
        }
    }

    /// Adds an operation to the tables, unchecked. The caller places it in a region.
    pub fn add_op(
        &mut self,
        kind: OpKind,
        result_types: impl IntoIterator<Item = (DType, AxisSet)>,
        location: Location,
    ) -> OpId {
        let source = Source::Result(self.ops.next_key());
        let results = result_types
            .into_iter()
            .map(|(dtype, axes)| self.values.push(ValueDef { dtype, axes, source }))
            .collect();
        self.ops.push(Op { kind, results, location })
    }

    /// Adds a block of `span`, with the values that its loop defines.
    pub fn add_split(&mut self, span: Axis, pinned: Option<u64>, location: Location) -> Split {
        let block = self.axes.next_key();
        let [start, end, number] =
            [Source::BlockStart(block), Source::BlockEnd(block), Source::BlockNumber(block)]
                .map(|source| self.values.push(ValueDef { dtype: DType::I64, axes: AxisSet::new(), source }));
        let name = self.axes[span].name.clone();
        self.axes.push(AxisDef {
            name,
            start,
            end,
            origin: AxisOrigin::Block { parent: span, pinned },
            location,
        });
        Split { span, block, number }
    }
}
