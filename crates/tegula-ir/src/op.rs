//! The operations of Tile IR.

use smallvec::SmallVec;

use crate::{Axis, AxisSet, Elementwise, ExtentId, Location, OpId, Scalar, ScalarId, TensorId, Value};

#[derive(Clone, Debug)]
pub struct Op {
    pub kind: OpKind,
    pub results: SmallVec<[Value; 1]>,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OpKind {
    Constant(Scalar),
    /// A named extent of the launch, as `i64`.
    Extent(ExtentId),
    /// A scalar argument of the launch.
    Argument(ScalarId),
    /// The positions of an axis, as `i64`.
    Index(Axis),
    /// The operand, repeated along the further axes that the result has.
    Broadcast(Value),
    /// The result has the union of the operands' axes.
    Map(Elementwise, SmallVec<[Value; 3]>),
    /// A snapshot. Gives `fill`, or zero bits, outside the tensor and where the mask is false.
    /// The result has the axes of the index, mask and fill together.
    Load {
        access: Access,
        fill: Option<Value>,
    },
    /// Writes nothing outside the tensor or where the mask is false. The axes of the value and the mask are
    /// among those of the index.
    Store {
        access: Access,
        value: Value,
        write: Write,
    },
    /// Never on narrow floats: the builder widens them. `ArgMax` and `ArgMin` take one axis and give `i64`.
    Reduce {
        op: ReduceOp,
        axes: AxisSet,
        value: Value,
    },
    /// Inclusive, with `Sum`, `Product`, `Max` or `Min`. Never on narrow floats.
    Scan {
        op: ReduceOp,
        axis: Axis,
        reverse: bool,
        value: Value,
    },
    /// `acc + Σ a · b` over the axes that `a` and `b` have and `acc` lacks; every other axis of `a` and `b` is
    /// one of `acc`'s. The operands have one type, and `acc` has its [accumulator](crate::DType::accumulator).
    Mma {
        a: Value,
        b: Value,
        acc: Value,
    },
    /// The element of `value` at the position `index` (`i64`) of `axis`, or zero bits if the axis has no such
    /// position. The result has the other axes of `value` and those of `index`, which may include `axis`.
    Gather {
        value: Value,
        axis: Axis,
        index: Value,
    },
    /// Orders the positions of `axis` by ascending `keys`, which are unsigned integers, and equal keys by
    /// ascending position. The `n`-th position of `ranks`, counted from its start, gets the `n`-th of them as
    /// `i64`, or −1 if there are too few. The result has `ranks` in place of `axis`. Either `ranks` is `axis`, or
    /// `keys` lacks it.
    Order {
        keys: Value,
        axis: Axis,
        ranks: Axis,
    },
    /// A reduction or an inclusive scan of a tuple, with one result for each of `values`. These all have the same
    /// axes, among them `axis`, and may have any types.
    ///
    /// `join` takes two tuples, the one that the walk meets first and then the other, and yields one. It holds
    /// only `Map`s, and none of its values has axes. It may use such values from outside.
    Combine {
        values: Vec<Value>,
        axis: Axis,
        form: Combination,
        join: Region,
    },
    /// Only the interpreter carries it out. To a compiler it is dead code.
    Debug {
        value: Value,
        text: String,
        /// Whether the launch fails unless `value` is true throughout. Otherwise it is printed.
        asserts: bool,
    },
    /// Runs the body once for each combination of blocks, in any order.
    Parallel {
        splits: Vec<Split>,
        body: Region,
    },
    /// Runs the body for each block in order. Its parameters and results are the carry.
    Serial {
        split: Split,
        reverse: bool,
        init: Vec<Value>,
        body: Region,
        /// Makes it a fold, which may be cut into runs of whole blocks. Each starts from `init`, and the result
        /// is `init` merged with each run's carry in the order of the walk. This region takes two carries, the
        /// earlier first, and cannot see the block. Neither region writes.
        merge: Option<Region>,
    },
    /// The condition has no axes. Both regions yield the types of the results.
    If {
        condition: Value,
        then: Region,
        otherwise: Region,
    },
}

/// What a store does where positions or programs meet. Within one outermost `Parallel`, all stores to a tensor
/// have the same kind, and a tensor is loaded there only if that is `Exclusive`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    /// They never meet.
    Exclusive,
    /// The element gets the whole of one of the values. A load at the same index must be finished first.
    Scatter,
    /// Each position combines its value with the element exactly once, indivisibly and in no particular order.
    /// The operation is `Sum`, `Max` or `Min`, in which NaN wins. The type is a float of at least 16 bits, which
    /// rounds after each update, or an integer of at least 32. A value may be a `Reduce` or `Mma` over an
    /// unpinned `Parallel` block.
    Atomic(ReduceOp),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Combination {
    /// Removes the axis, in any order and grouping. `identity` has no axes, and may be joined in any number of
    /// times.
    Reduce { identity: Vec<Value> },
    /// Keeps the axis. It may regroup, but never swaps operands.
    Scan { reverse: bool },
}

/// The elements of a tensor that a load or store touches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub tensor: TensorId,
    /// One `i64` tile for each dimension.
    pub index: SmallVec<[Value; 4]>,
    pub mask: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    Sum,
    Product,
    Max,
    Min,
    Any,
    All,
    ArgMax,
    ArgMin,
}

/// How a loop cuts one axis. The loop defines the block's `start` and `end`, and `number`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Split {
    pub span: Axis,
    pub block: Axis,
    /// The block's place among its siblings, from 0 at the span's start.
    pub number: Value,
}

/// Operations in order. They may use every value and axis of the regions around them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Region {
    pub params: Vec<Value>,
    pub ops: Vec<OpId>,
    pub results: Vec<Value>,
}

impl Access {
    fn operands_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.index.iter_mut().chain(&mut self.mask)
    }
}

impl OpKind {
    /// The values that the operation itself reads, leaving out its regions and the bounds of axes.
    pub fn operands(&self) -> SmallVec<[Value; 6]> {
        let of_access = |access: &Access, last: Option<Value>| {
            access.index.iter().copied().chain(access.mask).chain(last).collect()
        };
        match self {
            Self::Constant(_)
            | Self::Extent(_)
            | Self::Argument(_)
            | Self::Index(_)
            | Self::Parallel { .. } => SmallVec::new(),
            Self::Broadcast(value)
            | Self::Reduce { value, .. }
            | Self::Scan { value, .. }
            | Self::Order { keys: value, .. }
            | Self::Debug { value, .. }
            | Self::If { condition: value, .. } => SmallVec::from_slice(&[*value]),
            Self::Map(_, operands) => SmallVec::from_slice(operands),
            Self::Load { access, fill } => of_access(access, *fill),
            Self::Store { access, value, .. } => of_access(access, Some(*value)),
            Self::Mma { a, b, acc } => SmallVec::from_slice(&[*a, *b, *acc]),
            Self::Gather { value, index, .. } => SmallVec::from_slice(&[*value, *index]),
            Self::Combine { values, form: Combination::Reduce { identity }, .. } => {
                values.iter().chain(identity).copied().collect()
            }
            Self::Combine { values, .. } => SmallVec::from_slice(values),
            Self::Serial { init, .. } => SmallVec::from_slice(init),
        }
    }

    /// The same values as [`operands`](Self::operands), to replace.
    pub fn operands_mut(&mut self) -> SmallVec<[&mut Value; 6]> {
        match self {
            Self::Constant(_)
            | Self::Extent(_)
            | Self::Argument(_)
            | Self::Index(_)
            | Self::Parallel { .. } => SmallVec::new(),
            Self::Broadcast(value)
            | Self::Reduce { value, .. }
            | Self::Scan { value, .. }
            | Self::Order { keys: value, .. }
            | Self::Debug { value, .. }
            | Self::If { condition: value, .. } => [value].into_iter().collect(),
            Self::Map(_, operands) => operands.iter_mut().collect(),
            Self::Load { access, fill } => access.operands_mut().chain(fill).collect(),
            Self::Store { access, value, .. } => access.operands_mut().chain([value]).collect(),
            Self::Mma { a, b, acc } => [a, b, acc].into_iter().collect(),
            Self::Gather { value, index, .. } => [value, index].into_iter().collect(),
            Self::Combine { values, form: Combination::Reduce { identity }, .. } => {
                values.iter_mut().chain(identity).collect()
            }
            Self::Combine { values, .. } => values.iter_mut().collect(),
            Self::Serial { init, .. } => init.iter_mut().collect(),
        }
    }

    /// Whether the result is launch-uniform, given which operands are.
    pub fn is_uniform_given(&self, is_uniform: impl Fn(Value) -> bool) -> bool {
        match self {
            Self::Constant(_) | Self::Extent(_) | Self::Argument(_) => true,
            Self::Map(_, operands) => operands.iter().all(|&operand| is_uniform(operand)),
            _ => false,
        }
    }

    pub fn regions(&self) -> SmallVec<[&Region; 2]> {
        match self {
            Self::Parallel { body, .. } | Self::Combine { join: body, .. } => [body].into_iter().collect(),
            Self::Serial { body, merge, .. } => [body].into_iter().chain(merge).collect(),
            Self::If { then, otherwise, .. } => [then, otherwise].into_iter().collect(),
            _ => SmallVec::new(),
        }
    }

    pub fn regions_mut(&mut self) -> SmallVec<[&mut Region; 2]> {
        match self {
            Self::Parallel { body, .. } | Self::Combine { join: body, .. } => [body].into_iter().collect(),
            Self::Serial { body, merge, .. } => [body].into_iter().chain(merge).collect(),
            Self::If { then, otherwise, .. } => [then, otherwise].into_iter().collect(),
            _ => SmallVec::new(),
        }
    }

    /// The axes that a loop cuts; none for any other operation.
    pub fn splits(&self) -> &[Split] {
        match self {
            Self::Parallel { splits, .. } => splits,
            Self::Serial { split, .. } => std::slice::from_ref(split),
            _ => &[],
        }
    }

    /// The kind of a store; none for any other operation.
    pub fn write(&self) -> Option<Write> {
        match self {
            Self::Store { write, .. } => Some(*write),
            _ => None,
        }
    }

    pub fn access(&self) -> Option<&Access> {
        match self {
            Self::Load { access, .. } | Self::Store { access, .. } => Some(access),
            _ => None,
        }
    }
}
