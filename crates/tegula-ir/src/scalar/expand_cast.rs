//! Every cast, from the few that processors have.

use std::cell::RefCell;

use super::convert::{integer_range, widen};
use super::format::Format;
use super::term::Term;
use super::{Arithmetic, Elementwise, Scalar, small_floats};
use crate::DType;

/// Two more than `f16` has, which is what rounding to odd needs to keep a second rounding right.
const ROUND_TO_ODD_BITS: i32 = 13;

/// Applies `op`, a `Cast` or `SaturatingCast`. Any other operation is applied as it is.
///
/// The only casts left are those among `bool`, integers, `f32` and `f64`, and those between `f16` and `f32`.
pub fn expand_cast<A: Arithmetic>(arithmetic: &mut A, op: Elementwise, x: A::Value) -> A::Value {
    match op {
        Elementwise::Cast(to) => cast(Term::new(&RefCell::new(arithmetic), x), to).value(),
        Elementwise::SaturatingCast(to) => {
            saturating_cast(Term::new(&RefCell::new(arithmetic), x), to).value()
        }
        _ => arithmetic.apply(op, &[x]),
    }
}

fn cast<A: Arithmetic>(x: Term<A>, to: DType) -> Term<A> {
    match (x.dtype(), to) {
        (from, _) if from == to => x,
        (DType::F16, _) => cast(x.cast(DType::F32), to),
        (DType::BF16, _) => cast((x.bits().cast(DType::U32) << 16).bitcast(DType::F32), to),
        (DType::F32, DType::BF16) => round_to_bf16(x),
        (DType::F8E4M3, _) => cast(small_floats::widen_f8e4m3(x), to),
        (DType::F8E5M2, _) => cast(small_floats::widen_f8e5m2(x), to),
        (DType::F4E2M1, _) => cast(small_floats::widen_f4e2m1(x), to),
        (DType::E8M0, _) => cast(small_floats::widen_e8m0(x), to),
        (DType::F32, DType::F8E4M3 | DType::F8E5M2) => small_floats::round_to_f8(x, to),
        (DType::F64, _) if to.is_narrow_float() => {
            // So few bits are left that `f32` holds them, even where the result is a subnormal `bf16`.
            let short = round_to_odd(x.bits(), x.format().fraction_bits + 1 - ROUND_TO_ODD_BITS);
            cast(short.bitcast(DType::F64).cast(DType::F32), to)
        }
        (DType::I32 | DType::U32 | DType::I64 | DType::U64, DType::BF16) => cast(convert_to_odd(x), to),
        (DType::F32, _) => x.cast(to),
        // An integer that `f32` cannot hold overflows `f16` and the 8-bit floats either way.
        _ if to.is_narrow_float() => cast(x.cast(DType::F32), to),
        _ => x.cast(to),
    }
}

fn round_to_bf16<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let bits = x.bits();
    let rounded = bits + 0x7fff + ((bits >> 16) & 1);
    let kept = rounded.unless(x.ne(x), i128::from(x.format().quiet_nan()));
    (kept >> 16).cast(DType::U16).bitcast(DType::BF16)
}

/// Clears the low `dropped` bits of an integer, and sets the next one if any of them was set.
fn round_to_odd<A: Arithmetic>(integer: Term<A>, dropped: i32) -> Term<A> {
    let low = (1_i128 << dropped) - 1;
    (integer | ((integer & low) + low)) & !low
}

/// An integer as an `f32`: exact if it is small, and else rounded to odd, with at least two more bits than `bf16` has.
fn convert_to_odd<A: Arithmetic>(integer: Term<A>) -> Term<A> {
    // The power of two from which each number of bits is dropped.
    let steps: &[(i32, i32)] =
        if integer.dtype().bits() == 32 { &[(24, 8)] } else { &[(24, 13), (37, 27), (50, 40)] };
    let nearest = integer.cast(DType::F32);
    let odd = steps.iter().fold(integer, |odd, &(least, dropped)| {
        odd.unless(nearest.abs().ge(1_i128 << least), round_to_odd(integer, dropped))
    });
    odd.cast(DType::F32)
}

fn saturating_cast<A: Arithmetic>(x: Term<A>, to: DType) -> Term<A> {
    let from = x.dtype();
    if from.is_integer() && to.is_integer() {
        let ((own_least, own_greatest), (least, greatest)) = (integer_range(from), integer_range(to));
        let x = if least > own_least { x.maximum(least) } else { x };
        let x = if greatest < own_greatest { x.minimum(greatest) } else { x };
        return x.cast(to);
    }
    let has_small_range = to.is_narrow_float() && to != DType::BF16;
    let can_be_infinite = has_small_range || (from.is_float() && to.is_float());
    if !can_be_infinite {
        return cast(x, to);
    }
    let working = if from == DType::F64 || to == DType::F64 { DType::F64 } else { DType::F32 };
    let greatest = widen(Scalar::from_bits(to, Format::of(to).overflow() - 1));
    cast(cast(x, working).clamp(-greatest, greatest), to)
}
