//! Sine and cosine of any finite angle.
//!
//! The angle is measured in half turns, where dropping whole periods is exact. That takes more digits of `1/π`
//! than a float has, but only a window of them matters to any one angle: earlier digits give whole turns, and
//! later ones too little. Selections by the angle's size find the window.

use super::coefficients::{HALF_TURNS_PER_RADIAN, SIN_PI_DOUBLE, SIN_PI_SINGLE, TURNS_PER_RADIAN};
use super::pair::Pair;
use super::parts::rounding_shifter;
use super::{polynomial, two_to};
use crate::DType;
use crate::scalar::Arithmetic;
use crate::scalar::term::Term;

const DIGIT_BITS: i32 = 48;
const WINDOW_DIGITS: usize = 5;
/// The first digit of [`TURNS_PER_RADIAN`] has this weight.
const FIRST_DIGIT_EXPONENT: i32 = DIGIT_BITS;

#[derive(Clone, Copy, PartialEq)]
enum Wave {
    Sine,
    Cosine,
}

/// Within 1 ULP in `f32` and 4 in `f64`.
pub(super) fn sin<A: Arithmetic>(x: Term<A>) -> Term<A> {
    wave(x, Wave::Sine).unless(x.abs().lt(two_to(-27)), x)
}

/// Within 1 ULP in `f32` and 4 in `f64`.
pub(super) fn cos<A: Arithmetic>(x: Term<A>) -> Term<A> {
    wave(x, Wave::Cosine)
}

fn wave<A: Arithmetic>(x: Term<A>, wave: Wave) -> Term<A> {
    if x.dtype() == DType::F32 { single_wave(x, wave) } else { double_wave(x, wave) }
}

/// Works in `f64`, where two constants make a wide enough window.
fn single_wave<A: Arithmetic>(x: Term<A>, wave: Wave) -> Term<A> {
    let angle = x.cast(DType::F64);
    let size = angle.abs();
    let [(_, whole), windows @ ..] = HALF_TURNS_PER_RADIAN;
    let [mut high, mut low] = whole.map(|part| angle.literal(part));
    for (exponent, [window_high, window_low]) in windows {
        let applies = size.ge(two_to(exponent));
        (high, low) = (high.unless(applies, window_high), low.unless(applies, window_low));
    }
    let root = Root::nearest(angle * high, wave);
    let rest = angle.mul_add(low, angle.mul_add(high, -root.half_turns));
    root.wave_at(rest, SIN_PI_SINGLE).cast(DType::F32)
}

fn double_wave<A: Arithmetic>(x: Term<A>, wave: Wave) -> Term<A> {
    let [coarse, middle, fine] = fraction_of_turn(x);
    let half_turns = coarse + coarse;
    let root = Root::nearest(half_turns, wave);
    let rest = fine.mul_add(2.0, middle.mul_add(2.0, half_turns - root.half_turns));
    root.wave_at(rest, SIN_PI_DOUBLE).clamp(-1.0, 1.0)
}

/// A place where the wave crosses zero.
struct Root<'a, A: Arithmetic> {
    half_turns: Term<'a, A>,
    /// The sign bit, where the wave is falling.
    falling: Term<'a, A>,
}

impl<'a, A: Arithmetic> Root<'a, A> {
    fn nearest(half_turns: Term<'a, A>, wave: Wave) -> Self {
        let shifter = rounding_shifter(half_turns);
        let shifted = if wave == Wave::Sine { half_turns } else { half_turns + 0.5 } + shifter;
        let count = shifted - shifter;
        Self {
            half_turns: if wave == Wave::Sine { count } else { count - 0.5 },
            falling: shifted.bits() << 63,
        }
    }

    /// The wave, `rest` half turns past this root.
    fn wave_at(&self, rest: Term<'a, A>, coefficients: &[f64]) -> Term<'a, A> {
        (rest.bits() ^ self.falling).bitcast(DType::F64) * polynomial(rest * rest, coefficients)
    }
}

/// `x / 2π` less whole turns, as three parts: multiples of 2⁻⁴⁸, multiples of 2⁻⁹⁶, and the rest.
///
/// The first two are summed exactly, so they can cancel against a root and leave enough good bits.
fn fraction_of_turn<A: Arithmetic>(x: Term<A>) -> [Term<A>; 3] {
    let (angle, digits) = slide_window(x);
    let product = |place: usize| {
        Pair::product(angle * two_to(FIRST_DIGIT_EXPONENT - DIGIT_BITS * place as i32), digits[place])
    };
    let [first, second, third, fourth] = [0, 1, 2, 3].map(product);
    let last = angle * two_to(FIRST_DIGIT_EXPONENT - DIGIT_BITS * 4) * digits[4];

    let fraction = |turns| cut(turns, 0).1;
    let mut coarse = fraction(first.high) + fraction(first.low);
    let (mut middle, mut fine) = (x.literal(0.0), fourth.low + last);
    let mut small_terms = vec![third.low, fourth.high];
    for term in [fraction(second.high), second.low, third.high] {
        let (kept, rest) = cut(term, DIGIT_BITS);
        coarse = coarse + kept;
        small_terms.push(rest);
    }
    for term in small_terms {
        let (kept, rest) = cut(term, 2 * DIGIT_BITS);
        (middle, fine) = (middle + kept, fine + rest);
    }
    [coarse, middle, fine]
}

/// Moves the window along by as many digits as give `x` only whole turns, and scales `x` down to match.
/// The scaled angle is under 16.
fn slide_window<A: Arithmetic>(mut x: Term<A>) -> (Term<A>, Vec<Term<A>>) {
    let mut digits: Vec<_> = TURNS_PER_RADIAN.iter().map(|&digit| x.literal(i128::from(digit))).collect();
    for step in [16, 8, 4, 2, 1] {
        let bits = DIGIT_BITS * step as i32;
        let slides = x.abs().ge(two_to(bits + x.format().fraction_bits - DIGIT_BITS - FIRST_DIGIT_EXPONENT));
        x = x.unless(slides, x * two_to(-bits));
        // No finite angle needs a digit from past the end.
        let slid = |place: usize| {
            digits.get(place + step).map_or(digits[place], |&later| digits[place].unless(slides, later))
        };
        digits = (0..step - 1 + WINDOW_DIGITS).map(slid).collect();
    }
    (x, digits)
}

/// The multiple of `2^−places` nearest to `x`, and the exact rest.
fn cut<A: Arithmetic>(x: Term<A>, places: i32) -> (Term<A>, Term<A>) {
    let kept = if places == 0 { x.round() } else { (x * two_to(places)).round() * two_to(-places) };
    (kept, x - kept)
}
