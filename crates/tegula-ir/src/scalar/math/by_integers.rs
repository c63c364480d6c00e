//! The `f32` functions whose usual forms need `f64` or a fused multiply-add, for devices that promise neither. These
//! do their exact work in 64-bit integers.

use std::f64::consts::FRAC_1_PI;

use super::coefficients::SIN_PI_SINGLE;
use super::{polynomial, two_to};
use crate::DType;
use crate::scalar::Arithmetic;
use crate::scalar::term::Term;

/// `⌊2²³² / 2π⌋`, from its lowest word up.
const TURNS_PER_RADIAN: [i128; 4] =
    [0x10e4_107f_9458_eaf7, 0x4d37_7036_d8a5_664f, 0x9105_4a7f_09d5_f47d, 0x28_be60_db93];
const QUARTER_TURN: i128 = 1 << 62;

/// Within 4 ULP.
pub(super) fn sin<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let (size, sign) = (x.abs(), x.bits() & 0x8000_0000);
    let far = (wave(turns(size)).bits() ^ sign).bitcast(DType::F32);
    far.unless(size.lt(1.0), half_wave(x * FRAC_1_PI)).unless(size.lt(two_to(-27)), x).or_nan(size)
}

/// Within 4 ULP.
pub(super) fn cos<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let size = x.abs();
    wave(turns(size) + QUARTER_TURN).unless(size.lt(two_to(-13)), 1.0).or_nan(size)
}

/// The fraction of a turn in units of 2⁻⁶⁴, for an angle of at least 2⁻⁶⁴. Whole turns overflow and vanish.
fn turns<'a, A: Arithmetic>(size: Term<'a, A>) -> Term<'a, A> {
    let (significand, field) = parts(size);
    let distance = field.literal(254) - field;
    let word = |place: usize| field.literal(TURNS_PER_RADIAN.get(place).copied().unwrap_or(0));
    let [fine, coarse, next] = [0, 1, 2].map(|place| {
        word(place).unless(distance.ge(64), word(place + 1)).unless(distance.ge(128), word(place + 2))
    });
    // Shift counts wrap at 64.
    let window =
        |lower: Term<'a, A>, upper: Term<'a, A>| (lower >> distance) | (upper << 1 << (distance ^ 63));
    significand * window(coarse, next) + ((significand * (window(fine, coarse) >> 32)) >> 32)
}

/// The sine of a fraction of a turn.
fn wave<A: Arithmetic>(turns: Term<A>) -> Term<A> {
    let past_root = (turns << 1).cast(DType::I64).cast(DType::F32) * two_to(-64);
    let is_falling = ((turns + QUARTER_TURN) >> 63).eq(1);
    half_wave(past_root.unless(is_falling, -past_root)).clamp(-1.0, 1.0)
}

fn half_wave<A: Arithmetic>(half_turns: Term<A>) -> Term<A> {
    half_turns * polynomial(half_turns * half_turns, SIN_PI_SINGLE)
}

/// The remainder of truncating division, by long division of the significands. Exact, unless it is subnormal.
pub(super) fn rem<'a, A: Arithmetic>(dividend: Term<'a, A>, divisor: Term<'a, A>) -> Term<'a, A> {
    /// A residue of 24 bits has room for this many more, and exponents differ by less than seven times as much.
    const STEP: i128 = 40;
    let (size, divisor_size) = (dividend.abs(), divisor.abs());
    let ((mut residue, own_field), (modulus, field)) = (parts(size), parts(divisor_size));
    let mut gap = own_field - field;
    for _ in 0..7 {
        let step = gap.minimum(STEP);
        let shifted = residue << step;
        (residue, gap) = (shifted - shifted / modulus * modulus, gap - step);
    }
    let power = (field.cast(DType::U32) << 23).bitcast(DType::F32);
    let remainder = (residue.cast(DType::U32).cast(DType::F32) * two_to(-23) * power).copysign(dividend);
    let defined = dividend.literal(f64::NAN).unless(divisor_size.gt(0.0), remainder).or_nan(size);
    defined.unless(size.lt(divisor_size), dividend)
}

/// The integers in `size = significand · 2^(field − 150)`.
fn parts<A: Arithmetic>(size: Term<A>) -> (Term<A>, Term<A>) {
    let bits = size.bits();
    let field = (bits >> 23).maximum(1);
    ((bits - ((field - 1) << 23)).cast(DType::U64), field.cast(DType::U64))
}

impl<A: Arithmetic> Term<'_, A> {
    /// NaN unless `size` is finite.
    fn or_nan(self, size: Self) -> Self {
        self.unless(size.bits().ge(0x7f80_0000), f64::NAN)
    }
}
