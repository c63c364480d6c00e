//! Operations that combine a run of elements: reductions, scans and sums of products.

use super::tile::Cursor;
use crate::scalar::evaluate;
use crate::{BinaryOp, CompareOp, DType, Elementwise, ReduceOp, Scalar};

/// Longer sums of products are halved, so their rounding error grows only with the logarithm of the length.
const LONGEST_FUSED_RUN: usize = 128;

/// Reduces the next `count` elements, which have type `dtype`.
pub(super) fn reduce(op: ReduceOp, dtype: DType, elements: &mut Cursor, count: usize) -> Scalar {
    match op.combiner() {
        Some(_) if count == 0 => op.identity(dtype),
        Some(combiner) => pairwise(combiner, elements, count),
        None => {
            let better = if op == ReduceOp::ArgMax { CompareOp::Gt } else { CompareOp::Lt };
            place_of_extreme(better, elements, count).into()
        }
    }
}

fn pairwise(combiner: BinaryOp, elements: &mut Cursor, count: usize) -> Scalar {
    if count == 1 {
        return elements.read();
    }
    let halves = [count.div_ceil(2), count / 2].map(|half| pairwise(combiner, elements, half));
    evaluate(Elementwise::Binary(combiner), &halves)
}

/// The place in the run of the first NaN, else of the first element that no other is better than, else −1.
fn place_of_extreme(better: CompareOp, elements: &mut Cursor, count: usize) -> i64 {
    let holds = |comparison, x, y| evaluate(Elementwise::Compare(comparison), &[x, y]) == true.into();
    let is_nan = |x| holds(CompareOp::Ne, x, x);
    let best = (0..).take(count).map(|place| (place, elements.read())).reduce(|best, next| {
        let replaces = !is_nan(best.1) && (is_nan(next.1) || holds(better, next.1, best.1));
        if replaces { next } else { best }
    });
    best.map_or(-1, |(place, _)| place)
}

/// Gives the inclusive scan of each run of `length` elements, an element a call.
pub(super) fn scan(
    combiner: BinaryOp,
    dtype: DType,
    mut elements: Cursor,
    length: usize,
) -> impl FnMut() -> Scalar {
    // A running `f32` sum would stop growing on a long row.
    let working = if dtype == DType::F32 && combiner == BinaryOp::Add { DType::F64 } else { dtype };
    let (mut place, mut running) = (0, Scalar::zero(working));
    move || {
        let next = evaluate(Elementwise::Cast(working), &[elements.read()]);
        running = if place == 0 { next } else { evaluate(Elementwise::Binary(combiner), &[running, next]) };
        place = (place + 1) % length;
        evaluate(Elementwise::Cast(dtype), &[running])
    }
}

/// `start` plus the next `count` products, all in the type of `start`.
pub(super) fn sum_of_products(start: Scalar, left: &mut Cursor, right: &mut Cursor, count: usize) -> Scalar {
    if count > LONGEST_FUSED_RUN {
        let first = sum_of_products(start, left, right, count.div_ceil(2));
        let second = sum_of_products(Scalar::zero(start.dtype()), left, right, count / 2);
        return evaluate(Elementwise::Binary(BinaryOp::Add), &[first, second]);
    }
    let widen = |x| evaluate(Elementwise::Cast(start.dtype()), &[x]);
    (0..count)
        .fold(start, |sum, _| evaluate(Elementwise::MulAdd, &[widen(left.read()), widen(right.read()), sum]))
}

/// What an atomic update leaves in an element.
pub(super) fn update(op: ReduceOp, element: Scalar, value: Scalar) -> Scalar {
    let (Some(combiner), dtype) = (op.combiner(), element.dtype()) else { return value };
    let working = if dtype.is_narrow_float() { DType::F32 } else { dtype };
    let operands = [element, value].map(|operand| evaluate(Elementwise::Cast(working), &[operand]));
    evaluate(Elementwise::Cast(dtype), &[evaluate(Elementwise::Binary(combiner), &operands)])
}
