//! How wide a stage's vectors are, and what each operation on them costs.

use tegula_ir::index::Atom;
use tegula_ir::{Axis, BinaryOp, DType, Elementwise, MathFn, OpKind, UnaryOp, Value};

use super::Isa;
use crate::survey::{Step, Survey};

const MAX_LANES: u32 = 32;
/// The 4-bit elements in 16 bytes.
pub(crate) const RUN: u32 = 32;

/// As many lanes as one register has for elements of this size.
pub(crate) fn lanes_for(isa: Isa, element_bytes: usize) -> u32 {
    (isa.vector_bytes() / element_bytes as u32).min(MAX_LANES)
}

/// How many narrow elements fit in a lane of 32 bits.
pub(crate) fn count_in_word(narrow: DType) -> u32 {
    32 / narrow.bits()
}

/// The lanes for a stage that handles `values`. Positions do not count: few of them ever become vectors.
pub(crate) fn width(survey: &Survey<'_>, isa: Isa, values: impl IntoIterator<Item = Value>) -> u32 {
    let data = values.into_iter().filter(|&value| !is_address_arithmetic(survey, value));
    lanes_for(isa, data.map(|value| survey.kernel.dtype(value).bytes()).max().unwrap_or(4))
}

/// Whether `values` load `f4e2m1`s along `axis` that are widened quickest a [`RUN`] at a time.
pub(crate) fn widens_runs(survey: &Survey<'_>, isa: Isa, values: &[Value], axis: Axis) -> bool {
    let is_run = |&value: &Value| {
        let access = survey.kernel.definition(value).and_then(OpKind::access);
        survey.kernel.dtype(value) == DType::F4E2M1
            && access.is_some_and(|access| survey.step(access, axis) == Step::Adjacent)
    };
    // AVX-512 has room for a whole table of `f32`s in one register.
    isa != Isa::Avx512 && values.iter().any(is_run)
}

/// Whether `value` is a position, a sum or product that the index analysis sees through, or the group of one, or its
/// place in that.
pub(crate) fn is_address_arithmetic(survey: &Survey<'_>, value: Value) -> bool {
    let is_opaque = || survey.forms.get(value).atoms().eq([Atom::Value(value)]);
    let part = || survey.as_group(value).or_else(|| survey.as_place_in_group(value));
    let is_group = || part().is_some_and(|(position, _)| is_address_arithmetic(survey, position));
    survey.kernel.dtype(value) == DType::I64 && (!is_opaque() || is_group())
}

/// Roughly the issue slots that one vector of `value` takes, given its operands.
pub(crate) fn slots(survey: &Survey<'_>, value: Value) -> u32 {
    let (op, operands) = match survey.kernel.definition(value) {
        Some(OpKind::Map(op, operands)) if !is_address_arithmetic(survey, value) => (*op, operands),
        Some(OpKind::Map(..) | OpKind::Index(_) | OpKind::Broadcast(_)) => return 0,
        _ => return 1,
    };
    let from = survey.kernel.dtype(operands[0]);
    match op {
        Elementwise::Math(MathFn::Exp2Approx) => 9,
        Elementwise::Math(MathFn::Exp | MathFn::Exp2 | MathFn::Rsqrt) => 14,
        Elementwise::Math(MathFn::Sin | MathFn::Cos | MathFn::Pow | MathFn::Rem) => 70,
        Elementwise::Math(_) => 25,
        Elementwise::Binary(BinaryOp::Div | BinaryOp::Rem) if from.is_integer() => 60,
        Elementwise::Binary(BinaryOp::Div) | Elementwise::Unary(UnaryOp::Sqrt) => 8,
        Elementwise::Cast(DType::BF16) => 5,
        Elementwise::Cast(DType::F8E4M3 | DType::F8E5M2) => 14,
        Elementwise::Cast(to) | Elementwise::SaturatingCast(to) if from.is_float() && to.is_integer() => 6,
        Elementwise::Bitcast(_) => 0,
        _ => 1,
    }
}
