//! Copies a large product's misaligned operand into scratch memory, whose rows a GPU pads.
//!
//! Asynchronous copies move narrow elements only in aligned vectors, and the matrix units take 8-bit ones only along the
//! depth. Without them a product runs several times slower, while the one copy costs about as much as 400 rows of the
//! other operand.

use std::collections::BTreeMap;

use tegula_ir::{
    Access, AxisDef, AxisOrigin, Kernel, OpId, OpKind, Region, Source, TensorDef, TensorId, TensorRole,
};

use super::edit::Appender;
use crate::Class;
use crate::class::{Alignment, Stride};
use crate::survey::Survey;

/// How often each element must be used.
const LEAST_REUSE: u64 = 256;

/// Launch-uniform values must come first. `least_work` counts multiplications.
pub(crate) fn align_operands(kernel: &mut Kernel, class: &Class, least_work: u64) {
    let survey = Survey::new(kernel, class);
    let loads = misaligned_loads(&survey, least_work);
    let is_uniform =
        |&&id: &&OpId| kernel.ops[id].results.iter().any(|&result| survey.lengths.is_launch_uniform(result));
    let prologue = kernel.body.ops.iter().take_while(is_uniform).count();
    let mut copies = Vec::new();
    for ((tensor, depth), loads) in loads {
        let mut order: Vec<usize> = (0..kernel.tensors[tensor].shape.len()).collect();
        order.sort_by_key(|&dimension| {
            (
                depth == Some(dimension),
                matches!(class.stride(kernel, tensor, dimension), Stride::Unit | Stride::Least),
            )
        });
        let location = kernel.ops[loads[0]].location.clone();
        let copy = copy_tensor(&mut Appender { kernel, ops: &mut copies, location }, tensor, &order);
        for load in loads {
            if let OpKind::Load { access, .. } = &mut kernel.ops[load].kind {
                (access.tensor, access.index) =
                    (copy, order.iter().map(|&dimension| access.index[dimension]).collect());
            }
        }
    }
    kernel.body.ops.splice(prologue..prologue, copies);
}

/// The loads of each tensor, and of each dimension that must become its innermost.
type Loads = BTreeMap<(TensorId, Option<usize>), Vec<OpId>>;

fn misaligned_loads(survey: &Survey<'_>, least_work: u64) -> Loads {
    let (kernel, lengths, mut loads) = (survey.kernel, &survey.lengths, Loads::new());
    kernel.walk(&kernel.body, &mut |_, op| {
        let OpKind::Mma { a, b, acc } = op.kind else { return };
        let work = survey.whole_volume(&kernel.union_of_axes([a, b]));
        for operand in [a, b] {
            let (Source::Result(id), Some(OpKind::Load { access, .. })) =
                (kernel.values[operand].source, kernel.definition(operand))
            else {
                continue;
            };
            let tensor = &kernel.tensors[access.tensor];
            let repeats = |(dimension, &length)| {
                survey.class.stride(kernel, access.tensor, dimension) == Stride::Zero
                    && lengths.facts(length).high > 1
            };
            let is_reused =
                work / survey.whole_volume(kernel.axes_of(operand)) >= LEAST_REUSE.min(least_work);
            // A small part of a large tensor is not worth a copy of the whole.
            let is_used_whole = access.index.iter().zip(&tensor.shape).all(|(&index, &length)| {
                kernel.axes_of(index).iter().all(|axis| kernel.axes[kernel.root(axis)].end == length)
            });
            let is_summed = |axis| !kernel.axes_of(acc).contains(axis);
            let depth = (0..tensor.shape.len())
                .filter(|&dimension| survey.live_axes(access.index[dimension]).iter().any(is_summed))
                .max_by_key(|&dimension| survey.is_innermost(access.tensor, dimension))
                .filter(|_| tensor.dtype.bytes() == 1);
            let is_awkward = survey.class.alignment(kernel, access.tensor) == Alignment::Unknown
                || depth.is_some_and(|depth| !survey.is_innermost(access.tensor, depth));
            if tensor.role == TensorRole::Input
                && (tensor.dtype.is_half_float() || depth.is_some())
                && is_awkward
                && !tensor.shape.is_empty()
                && !tensor.shape.iter().enumerate().any(repeats)
                && (work >= least_work && is_reused && is_used_whole)
                && loads.get(&(access.tensor, depth)).is_none_or(|known| !known.contains(&id))
            {
                loads.entry((access.tensor, depth)).or_default().push(id);
            }
        }
    });
    loads
}

/// Appends a nest that copies `source`, with its dimensions in this order.
fn copy_tensor(out: &mut Appender<'_>, source: TensorId, order: &[usize]) -> TensorId {
    let TensorDef { name, dtype, shape, .. } = out.kernel.tensors[source].clone();
    let (start, location) = (out.constant(0_i64), out.location.clone());
    let copy = out.kernel.tensors.push(TensorDef {
        name: format!("aligned_{name}"),
        dtype,
        role: TensorRole::Scratch,
        shape: order.iter().map(|&dimension| shape[dimension]).collect(),
        location: location.clone(),
    });
    let (mut ops, mut splits, mut index) = (Vec::new(), Vec::new(), shape.clone());
    let mut body = Appender { kernel: out.kernel, ops: &mut ops, location: location.clone() };
    for &dimension in order {
        let (name, end, origin) = (format!("{name}{dimension}"), shape[dimension], AxisOrigin::Whole);
        let span = body.kernel.axes.push(AxisDef { name, start, end, origin, location: location.clone() });
        let split = body.kernel.add_split(span, None, location.clone());
        index[dimension] = body.positions(split.block);
        splits.push(split);
    }
    let access = Access { tensor: source, index: index.iter().copied().collect(), mask: None };
    let value = body.value(
        OpKind::Load { access, fill: None },
        dtype,
        splits.iter().map(|split| split.block).collect(),
    );
    let access =
        Access { tensor: copy, index: order.iter().map(|&dimension| index[dimension]).collect(), mask: None };
    body.store(access, value);
    out.effect(OpKind::Parallel { splits, body: Region { ops, ..Region::default() } });
    copy
}
