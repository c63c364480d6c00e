//! Replaces a condition that goes the same way throughout the class by the arm that it takes.
//!
//! A kernel may so hold one algorithm for small extents and another for large ones, and each variant has only its own.

use std::collections::HashMap;

use tegula_ir::index::Forms;
use tegula_ir::{BinaryOp, CompareOp, Elementwise, Kernel, OpKind, UnaryOp, Value};

use super::edit::{replace_uses, rewrite_regions};
use crate::Class;
use crate::lengths::Lengths;

pub(crate) fn decide_conditions(original: &Kernel, class: &Class) -> Kernel {
    let outcomes = outcomes(original, class);
    let (mut kernel, mut replacements) = (original.clone(), HashMap::new());
    rewrite_regions(&mut kernel, &mut |kernel, old_ops| {
        let mut ops = Vec::new();
        for id in old_ops {
            match &kernel.ops[id].kind {
                OpKind::If { condition, then, otherwise } if let Some(&holds) = outcomes.get(condition) => {
                    let arm = if holds { then } else { otherwise };
                    replacements
                        .extend(kernel.ops[id].results.iter().copied().zip(arm.results.iter().copied()));
                    ops.extend(&arm.ops);
                }
                _ => ops.push(id),
            }
        }
        ops
    });
    replace_uses(&mut kernel, &replacements);
    kernel
}

/// The launch-uniform conditions that the class decides.
fn outcomes(kernel: &Kernel, class: &Class) -> HashMap<Value, bool> {
    let lengths = Lengths::new(kernel, class, &Forms::of(kernel));
    // An extent of 1 has a class of its own, which the bounds of the others do not show.
    let is_never_one = |value| matches!(kernel.definition(value), Some(&OpKind::Extent(extent)) if class.size(extent).excludes_one());
    let mut outcomes = HashMap::<Value, bool>::new();
    for op in kernel.body.ops.iter().map(|&id| &kernel.ops[id]) {
        let OpKind::Map(function, operands) = &op.kind else { continue };
        if !lengths.is_launch_uniform(op.results[0]) {
            continue;
        }
        let outcome = match (*function, &operands[..]) {
            (Elementwise::Compare(comparison @ (CompareOp::Eq | CompareOp::Ne)), &[left, right])
                if is_never_one(left) && kernel.as_constant(right) == Some(1_i64.into()) =>
            {
                Some(comparison == CompareOp::Ne)
            }
            (Elementwise::Compare(comparison), &[left, right]) if kernel.dtype(left).is_integer() => {
                let (left, right) = (lengths.facts(left), lengths.facts(right));
                let are_equal = left.low == right.high && left.high == right.low;
                let if_equal = matches!(comparison, CompareOp::Eq | CompareOp::Le | CompareOp::Ge);
                are_equal.then_some(if_equal).or(left.decide(comparison, right))
            }
            (Elementwise::Unary(UnaryOp::Not), [operand]) => outcomes.get(operand).map(|holds| !holds),
            (Elementwise::Binary(connective @ (BinaryOp::And | BinaryOp::Or)), [left, right]) => {
                let (sides, decisive) =
                    ([left, right].map(|side| outcomes.get(side).copied()), connective == BinaryOp::Or);
                if sides.contains(&Some(decisive)) { Some(decisive) } else { sides[0].and(sides[1]) }
            }
            _ => None,
        };
        outcomes.extend(outcome.map(|holds| (op.results[0], holds)));
    }
    outcomes
}
