//! Makes the outputs that a call leaves out.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;
use tegula::__private::{kernel_ir, scalar_argument};
use tegula::{DType, Known};
use tegula_ir::{Axis, AxisOrigin, Kernel, OpKind, Param, Region, Source as Origin, TensorId, Value};

use super::PerParameter;
use super::prepared::{Passed, Prepared};
use super::source::Source;
use crate::builder::dtype_named;
use crate::errors::exception;

static ALLOCATE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
static DELIVER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
static FIND_DTYPE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

/// The element type that the object stands for, if it is one of ours, NumPy's or PyTorch's.
#[cold]
pub(super) fn dtype_meant(object: &Bound<'_, PyAny>) -> PyResult<Option<DType>> {
    let found = FIND_DTYPE.import(object.py(), "tegula._lang.dtypes", "find_dtype")?.call1((object,))?;
    if found.is_none() {
        return Ok(None);
    }
    let dtype = dtype_named(&found.getattr(intern!(object.py(), "name"))?.extract::<String>()?)?;
    Ok(Some(dtype))
}

/// Fills in the objects and the arrays of those outputs.
pub(super) fn allocate(call: &mut Prepared<'_, '_>, source: &Source) -> PyResult<()> {
    let (py, signature, kernel) = (call.py, call.signature, call.kernel()?.clone());
    let known = call.passed.iter().map(|&(place, passed)| match passed {
        _ if call.left_out.contains(&place) => Known::nothing(),
        Passed::Array(position) => Known::shape(&call.arrays[position].shape),
        Passed::Scalar(value) => Known::from(&scalar_argument(value)),
    });
    let shapes = kernel.infer_shapes(&known.collect::<PerParameter<_>>()).map_err(exception)?;
    let (ir, model) = (kernel_ir(&kernel).map_err(exception)?, model(call));
    for ((&(place, passed), shape), &param) in call.passed.iter().zip(shapes).zip(&ir.params) {
        let (Passed::Array(position), Param::Tensor(tensor), true) =
            (passed, param, call.left_out.contains(&place))
        else {
            continue;
        };
        let undecided = || signature.missing(py, place, ", and the other arguments do not decide its shape");
        let shape = PyTuple::new(py, shape.ok_or_else(undecided)?)?;
        // The library's kernels write every element.
        let must_clear = matches!(source, Source::Function { .. }) && !is_overwritten(ir, tensor);
        let arguments = (&model, shape, call.dtypes[place].map(DType::name), must_clear);
        let output = ALLOCATE.import(py, "tegula._outputs", "allocate")?.call1(arguments)?;
        call.arrays[position].read(&output).map_err(|refusal| signature.refuse(py, place, refusal))?;
        call.objects[place] = Some(output);
    }
    Ok(())
}

/// What the call returns: the new output, or a tuple if there are several.
pub(super) fn deliver<'py>(call: &Prepared<'_, 'py>) -> PyResult<Bound<'py, PyAny>> {
    let (py, model) = (call.py, model(call));
    let outputs = call.left_out.iter().filter_map(|&place| call.objects[place].clone());
    let outputs = outputs.map(|output| match &model {
        Some(model) if !output.get_type().is(model.get_type()) => {
            DELIVER.import(py, "tegula._outputs", "deliver")?.call1((model, output))
        }
        _ => Ok(output),
    });
    let mut outputs = outputs.collect::<PyResult<PerParameter<_>>>()?;
    if outputs.len() == 1 { Ok(outputs.remove(0)) } else { PyTuple::new(py, outputs).map(Bound::into_any) }
}

/// The first array that the caller passed, whose kind and device the new ones take.
fn model<'py>(call: &Prepared<'_, 'py>) -> Option<Bound<'py, PyAny>> {
    let mut arrays = call.passed.iter().filter(|(_, passed)| matches!(passed, Passed::Array(_)));
    arrays
        .find(|(place, _)| !call.left_out.contains(place))
        .and_then(|&(place, _)| call.objects[place].clone())
}

/// Whether nothing reads the tensor, and one store is sure to write all of it.
fn is_overwritten(ir: &Kernel, tensor: TensorId) -> bool {
    let mut is_read = false;
    ir.walk(&ir.body, &mut |_, op| {
        is_read |= matches!(&op.kind, OpKind::Load { access, .. } if access.tensor == tensor);
    });
    !is_read && has_whole_store(ir, &ir.body, tensor, &mut Vec::new())
}

/// Looks for a plain store whose index has a whole axis of its own for each dimension, or a block of one, and
/// which lies in no loops but those of its blocks. `around` holds the blocks of the loops around `region`.
fn has_whole_store(ir: &Kernel, region: &Region, tensor: TensorId, around: &mut Vec<Axis>) -> bool {
    region.ops.iter().any(|&op| match &ir.ops[op].kind {
        OpKind::Parallel { splits, body } => {
            around.extend(splits.iter().map(|split| split.block));
            let found = has_whole_store(ir, body, tensor, around);
            around.truncate(around.len() - splits.len());
            found
        }
        OpKind::Store { access, write: tegula_ir::Write::Exclusive, .. } if access.tensor == tensor => {
            let mut walked = Vec::new();
            let mut dimensions = access.index.iter().zip(&ir.tensors[tensor].shape);
            access.mask.is_none()
                && dimensions.all(|(&index, &extent)| walks_all(ir, index, extent, &mut walked))
                && around.iter().all(|block| walked.contains(block))
        }
        _ => false,
    })
}

/// Whether `index` takes every position below `extent`, by axes that are not among those `walked` already.
fn walks_all(ir: &Kernel, index: Value, extent: Value, walked: &mut Vec<Axis>) -> bool {
    let axis = match (ir.definition(index), ir.values[index].source) {
        (Some(&OpKind::Index(axis)), _) => axis,
        (_, Origin::BlockStart(block))
            if matches!(ir.axes[block].origin, AxisOrigin::Block { pinned: Some(1), .. }) =>
        {
            block
        }
        _ => return false,
    };
    let is_free =
        |step: Axis| !walked.contains(&step) && !matches!(ir.axes[step].origin, AxisOrigin::Range(_));
    let is_whole = ir.lineage(axis).all(is_free) && ir.axes[ir.root(axis)].end == extent;
    walked.extend(ir.lineage(axis));
    is_whole
}
