//! Cuts a failing case down to one that is quick to read.

use std::collections::{BTreeSet, HashSet};

use tegula_ir::{
    AxisOrigin, DType, Elementwise, InterpretOptions, Kernel, OpId, OpKind, Value, Write, verify,
};

use crate::buffers::{Buffers, Slot};
use crate::case::Case;

impl Case {
    /// Drops stores, skips operations and shortens dimensions for as long as the case `fails`.
    #[must_use]
    pub fn shrunk(&self, mut fails: impl FnMut(&Self) -> bool) -> Self {
        let mut smallest = self.clone();
        loop {
            let mut has_shrunk = false;
            for cut in cuts(&smallest) {
                if let Some(smaller) = cut.applied_to(&smallest).filter(&mut fails) {
                    (smallest, has_shrunk) = (smaller, true);
                }
            }
            if !has_shrunk {
                return smallest;
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Cut {
    /// A store, or a whole loop or condition that has no results.
    Drop(OpId),
    /// An elementwise operation gives way to one of its operands.
    Skip { op: OpId, operand: usize },
    /// Every dimension of one length.
    Shorten { from: usize, to: usize },
}

/// The greatest first.
fn cuts(case: &Case) -> Vec<Cut> {
    let (kernel, mut drops, mut skips) = (case.kernel(), Vec::new(), Vec::new());
    let delicate = delicate_values(kernel);
    kernel.walk(&kernel.body, &mut |op, definition| match (&definition.kind, &definition.results[..]) {
        (_, []) => drops.push(Cut::Drop(op)),
        (OpKind::Map(_, operands), [result]) if !delicate.contains(result) => {
            skips.extend((0..operands.len()).map(|operand| Cut::Skip { op, operand }));
        }
        _ => {}
    });
    let lengths = BTreeSet::from_iter(shapes(&mut case.buffers()).map(|length| *length));
    let shortenings = lengths.into_iter().rev().filter(|&from| from > 1);
    let shortenings = shortenings.flat_map(|from| [from / 2, from - 1].map(|to| Cut::Shorten { from, to }));
    drops.into_iter().chain(skips.into_iter().rev()).chain(shortenings).collect()
}

impl Cut {
    fn applied_to(self, case: &Case) -> Option<Case> {
        let (mut kernel, mut buffers) = (case.kernel().clone(), case.buffers());
        match self {
            Self::Drop(op) => retain(&mut kernel, |other| other != op),
            Self::Skip { op, operand } => skip(&mut kernel, op, operand)?,
            Self::Shorten { from, to } => {
                shapes(&mut buffers).find(|length| **length == from)?;
                shapes(&mut buffers).filter(|length| **length == from).for_each(|length| *length = to);
            }
        }
        remove_unused(&mut kernel);
        let is_shorter = matches!(self, Self::Shorten { .. });
        if !is_shorter && reachable(&kernel).len() == reachable(case.kernel()).len() {
            return None;
        }
        verify(&kernel).ok()?;
        case.with(kernel, buffers).filter(is_independent_of_blocks)
    }
}

/// Skipping the addition of a carry, for one, would make a case that no two devices need agree on.
fn is_independent_of_blocks(case: &Case) -> bool {
    let whole = case.interpret(&InterpretOptions::WHOLE);
    let agrees =
        |size| case.compare(&whole, &case.interpret(&InterpretOptions::with_block_size(size))).is_ok();
    agrees(3) && agrees(16)
}

fn shapes(buffers: &mut Buffers) -> impl Iterator<Item = &mut usize> {
    buffers.slots.iter_mut().flat_map(|slot| match slot {
        Slot::Tensor(buffer) => &mut buffer.layout.shape[..],
        Slot::Scalar(_) => &mut [],
    })
}

fn reachable(kernel: &Kernel) -> Vec<OpId> {
    let mut ops = Vec::new();
    kernel.walk(&kernel.body, &mut |op, _| ops.push(op));
    ops
}

fn retain(kernel: &mut Kernel, keeps: impl Fn(OpId) -> bool) {
    let inner = kernel.ops.values_mut().flat_map(|op| op.kind.regions_mut());
    inner.chain([&mut kernel.body]).for_each(|region| region.ops.retain(|&op| keeps(op)));
}

fn skip(kernel: &mut Kernel, op: OpId, operand: usize) -> Option<()> {
    let (result, operand) = (kernel.ops[op].results[0], kernel.ops[op].kind.operands()[operand]);
    if kernel.dtype(operand) != kernel.dtype(result) || kernel.axes_of(operand) != kernel.axes_of(result) {
        return None;
    }
    let uses = kernel.ops.values_mut().flat_map(|op| op.kind.operands_mut());
    uses.filter(|value| **value == result).for_each(|value| *value = operand);
    Some(())
}

/// What the generator shaped to keep a case well defined: positions, masks, the terms of sums, and bits that are looked at.
fn delicate_values(kernel: &Kernel) -> HashSet<Value> {
    let regions = kernel.ops.values().flat_map(|op| op.kind.regions());
    let mut delicate = HashSet::from_iter(regions.flat_map(|region| region.results.iter().copied()));
    for op in reachable(kernel).into_iter().rev().map(|op| &kernel.ops[op]) {
        let is_position_or_mask = |value: &Value| matches!(kernel.dtype(*value), DType::I64 | DType::Bool);
        delicate.extend(op.results.iter().copied().filter(is_position_or_mask));
        let takes_anything = match op.kind {
            OpKind::Map(Elementwise::Bitcast(_), _) => false,
            OpKind::Map(..) | OpKind::Broadcast(_) => !delicate.contains(&op.results[0]),
            OpKind::Store { write, .. } => write == Write::Exclusive,
            _ => false,
        };
        if !takes_anything {
            delicate.extend(op.kind.operands());
        }
    }
    delicate
}

fn remove_unused(kernel: &mut Kernel) {
    loop {
        let ops = reachable(kernel);
        let bounded = kernel.axes.values().filter(|axis| !matches!(axis.origin, AxisOrigin::Block { .. }));
        let mut used = HashSet::<Value>::from_iter(bounded.flat_map(|axis| [axis.start, axis.end]));
        used.extend(kernel.tensors.values().flat_map(|tensor| &tensor.shape));
        used.extend(kernel.requirements.iter().map(|requirement| requirement.condition));
        for kind in ops.iter().map(|&op| &kernel.ops[op].kind) {
            used.extend(kind.operands());
            used.extend(kind.regions().into_iter().flat_map(|region| &region.results));
        }
        let is_unused = |&op: &OpId| {
            let (results, mut stores) = (&kernel.ops[op].results, kernel.ops[op].kind.write().is_some());
            for region in kernel.ops[op].kind.regions() {
                kernel.walk(region, &mut |_, inner| stores |= inner.kind.write().is_some());
            }
            !stores && !results.iter().any(|result| used.contains(result))
        };
        let unused = HashSet::<OpId>::from_iter(ops.into_iter().filter(is_unused));
        if unused.is_empty() {
            return;
        }
        retain(kernel, |op| !unused.contains(&op));
    }
}
