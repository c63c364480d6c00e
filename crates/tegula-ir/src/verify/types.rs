//! The element types and axes that each operation takes and gives.

use super::{Checked, ensure};
use crate::{
    Access, AxisSet, Combination, DType, Elementwise, Kernel, Op, OpKind, ReduceOp, Region, TensorRole,
    Value, Write,
};

type TileType = (DType, AxisSet);

pub(super) fn check_scalar(kernel: &Kernel, value: Value, dtype: DType) -> Checked {
    ensure!(kernel.axes_of(value).is_empty(), "{value} must have no axes");
    check_dtype(kernel, value, dtype)
}

fn check_dtype(kernel: &Kernel, value: Value, dtype: DType) -> Checked {
    ensure!(kernel.dtype(value) == dtype, "{value} is {}, not {dtype}", kernel.dtype(value));
    Ok(())
}

fn types_of(kernel: &Kernel, values: &[Value]) -> Vec<TileType> {
    values.iter().map(|&value| (kernel.dtype(value), kernel.axes_of(value).clone())).collect()
}

pub(super) fn check_op(kernel: &Kernel, op: &Op) -> Checked {
    let (actual, expected) = (types_of(kernel, &op.results), result_types(kernel, op)?);
    ensure!(actual == expected, "the results are {actual:?}, not {expected:?}");
    Ok(())
}

fn result_types(kernel: &Kernel, op: &Op) -> Checked<Vec<TileType>> {
    let operand_axes = kernel.union_of_axes(op.kind.operands());
    Ok(match &op.kind {
        OpKind::Constant(constant) => vec![(constant.dtype(), AxisSet::new())],
        OpKind::Extent(_) => vec![(DType::I64, AxisSet::new())],
        OpKind::Argument(scalar) => vec![(kernel.scalars[*scalar].dtype, AxisSet::new())],
        OpKind::Index(axis) => vec![(DType::I64, AxisSet::of(*axis))],
        OpKind::Broadcast(value) => {
            vec![(kernel.dtype(*value), operand_axes.union(&kernel.union_of_axes(op.results.clone())))]
        }
        OpKind::Map(map, operands) => vec![(check_map(kernel, *map, operands)?, operand_axes)],
        OpKind::Load { access, fill } => vec![(check_access(kernel, access, *fill)?, operand_axes)],
        OpKind::Store { access, value, write } => {
            if let Write::Atomic(op) = write {
                ensure!(
                    matches!(op, ReduceOp::Sum | ReduceOp::Max | ReduceOp::Min),
                    "there is no atomic {op:?}"
                );
            }
            check_access(kernel, access, Some(*value))?;
            ensure!(kernel.tensors[access.tensor].role != TensorRole::Input, "an input is written");
            let index_axes = kernel.union_of_axes(access.index.iter().copied());
            ensure!(operand_axes == index_axes, "the value or the mask has an axis that the index lacks");
            Vec::new()
        }
        OpKind::Reduce { op, axes, value } => {
            ensure!(axes.is_subset(&operand_axes), "{value} lacks an axis that is reduced");
            let finds_position = matches!(op, ReduceOp::ArgMax | ReduceOp::ArgMin);
            ensure!(!finds_position || axes.len() == 1, "{op:?} takes one axis");
            let dtype = check_combinable(kernel, *op, *value)?;
            vec![(if finds_position { DType::I64 } else { dtype }, operand_axes.difference(axes))]
        }
        OpKind::Scan { op, axis, value, .. } => {
            ensure!(operand_axes.contains(*axis), "{value} lacks the axis that is scanned");
            let scans = matches!(op, ReduceOp::Sum | ReduceOp::Product | ReduceOp::Max | ReduceOp::Min);
            ensure!(scans, "there is no scan with {op:?}");
            vec![(check_combinable(kernel, *op, *value)?, operand_axes)]
        }
        OpKind::Mma { a, b, acc } => {
            check_mma(kernel, *a, *b, *acc)?;
            types_of(kernel, &[*acc])
        }
        OpKind::Gather { value, axis, index } => {
            ensure!(kernel.axes_of(*value).contains(*axis), "{value} lacks the axis that is indexed");
            check_dtype(kernel, *index, DType::I64)?;
            vec![(kernel.dtype(*value), kernel.axes_of(*value).without(*axis).union(kernel.axes_of(*index)))]
        }
        OpKind::Order { keys, axis, ranks } => {
            ensure!(operand_axes.contains(*axis), "{keys} lacks the axis that is ordered");
            ensure!(!operand_axes.without(*axis).contains(*ranks), "{keys} has the axis of the ranks");
            check_dtype(kernel, *keys, kernel.dtype(*keys).as_unsigned())?;
            vec![(DType::I64, operand_axes.without(*axis).union(&AxisSet::of(*ranks)))]
        }
        OpKind::Combine { values, axis, form, join } => {
            ensure!(operand_axes.contains(*axis), "the values lack the axis that is combined");
            let with_axes = |axes: AxisSet| -> Vec<TileType> {
                values.iter().map(|&value| (kernel.dtype(value), axes.clone())).collect()
            };
            let (tiles, elements) = (with_axes(operand_axes.clone()), with_axes(AxisSet::new()));
            ensure!(types_of(kernel, values) == tiles, "the values differ in their axes");
            check_region(kernel, join, &[&elements[..], &elements].concat(), &elements)?;
            let is_map = |&id| matches!(kernel.ops[id].kind, OpKind::Map(..));
            ensure!(join.ops.iter().all(is_map), "the joining region is not elementwise");
            match form {
                Combination::Reduce { identity } => {
                    ensure!(types_of(kernel, identity) == elements, "the identity is not {elements:?}");
                    with_axes(operand_axes.without(*axis))
                }
                Combination::Scan { .. } => tiles,
            }
        }
        OpKind::Debug { value, asserts, .. } => {
            ensure!(!asserts || kernel.dtype(*value) == DType::Bool, "{value} is not a condition");
            Vec::new()
        }
        OpKind::Parallel { body, .. } => {
            check_region(kernel, body, &[], &[])?;
            Vec::new()
        }
        OpKind::Serial { init, body, merge, .. } => {
            let carry = types_of(kernel, init);
            if let Some(merge) = merge {
                check_region(kernel, merge, &[&carry[..], &carry].concat(), &carry)?;
            }
            check_region(kernel, body, &carry, &carry)?;
            carry
        }
        OpKind::If { condition, then, otherwise } => {
            check_scalar(kernel, *condition, DType::Bool)?;
            let results = types_of(kernel, &op.results);
            check_region(kernel, then, &[], &results)?;
            check_region(kernel, otherwise, &[], &results)?;
            results
        }
    })
}

fn check_region(kernel: &Kernel, region: &Region, params: &[TileType], results: &[TileType]) -> Checked {
    let (takes, yields) = (types_of(kernel, &region.params), types_of(kernel, &region.results));
    ensure!(takes == params, "a region takes {takes:?}, not {params:?}");
    ensure!(yields == results, "a region yields {yields:?}, not {results:?}");
    Ok(())
}

fn check_map(kernel: &Kernel, op: Elementwise, operands: &[Value]) -> Checked<DType> {
    ensure!(operands.len() == op.arity(), "{op:?} takes {} operands", op.arity());
    let dtype = kernel.dtype(operands[operands.len() - 1]);
    for (place, &operand) in operands.iter().enumerate() {
        let is_condition = op == Elementwise::Select && place == 0;
        check_dtype(kernel, operand, if is_condition { DType::Bool } else { dtype })?;
    }
    ensure!(op.is_defined_on(dtype), "{op:?} is not defined on {dtype}");
    Ok(op.result_dtype(dtype))
}

/// `element` is the fill of a load or the value of a store.
fn check_access(kernel: &Kernel, access: &Access, element: Option<Value>) -> Checked<DType> {
    let tensor = &kernel.tensors[access.tensor];
    ensure!(access.index.len() == tensor.shape.len(), "`{}` has rank {}", tensor.name, tensor.shape.len());
    access.index.iter().try_for_each(|&index| check_dtype(kernel, index, DType::I64))?;
    access.mask.into_iter().try_for_each(|mask| check_dtype(kernel, mask, DType::Bool))?;
    element.into_iter().try_for_each(|element| check_dtype(kernel, element, tensor.dtype))?;
    Ok(tensor.dtype)
}

fn check_combinable(kernel: &Kernel, op: ReduceOp, value: Value) -> Checked<DType> {
    let dtype = kernel.dtype(value);
    let is_defined = match op {
        ReduceOp::Any | ReduceOp::All => dtype == DType::Bool,
        ReduceOp::Sum | ReduceOp::Product => dtype != DType::Bool,
        ReduceOp::Max | ReduceOp::Min | ReduceOp::ArgMax | ReduceOp::ArgMin => true,
    };
    ensure!(is_defined && !dtype.is_narrow_float(), "{op:?} is not defined on {dtype}");
    Ok(dtype)
}

fn check_mma(kernel: &Kernel, a: Value, b: Value, acc: Value) -> Checked {
    let dtype = kernel.dtype(a);
    ensure!(dtype != DType::Bool, "mma is not defined on bool");
    check_dtype(kernel, b, dtype)?;
    check_dtype(kernel, acc, dtype.accumulator())?;
    let [summed_in_a, summed_in_b] =
        [a, b].map(|operand| kernel.axes_of(operand).difference(kernel.axes_of(acc)));
    ensure!(summed_in_a == summed_in_b, "one operand alone has an axis that the accumulator lacks");
    Ok(())
}
