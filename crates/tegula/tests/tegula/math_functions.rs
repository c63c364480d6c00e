//! Each maths function keeps the error bound in docs/numbers.md, and gives the same bits on every device
//! but wgpu, which has bounds of its own.

use std::f64::consts::{FRAC_PI_2, LN_2};

use tegula::prelude::*;

use crate::vectors::{all_pairs, outputs};

const SAMPLES: usize = 12_000;

/// A float type under test. Values are drawn and judged as `f64`.
trait Precision: Float + Into<f64> {
    const FRACTION_BITS: i32;
    const LEAST_NORMAL: f64;
    const GREATEST: f64;
    /// The error of the reference, in ULPs of this type.
    const SLACK: f64;

    fn nearest(x: f64) -> Self;
    fn from_random_bits(bits: u64) -> Self;

    fn ulp(exact: f64) -> f64 {
        libm::scalbn(1.0, libm::ilogb(exact.abs().max(Self::LEAST_NORMAL)) - Self::FRACTION_BITS)
    }
}

impl Precision for f32 {
    const FRACTION_BITS: i32 = 23;
    const LEAST_NORMAL: f64 = Self::MIN_POSITIVE as f64;
    const GREATEST: f64 = Self::MAX as f64;
    const SLACK: f64 = 0.0;

    fn nearest(x: f64) -> Self {
        x as Self
    }

    fn from_random_bits(bits: u64) -> Self {
        Self::from_bits(bits as u32)
    }
}

impl Precision for f64 {
    const FRACTION_BITS: i32 = 52;
    const LEAST_NORMAL: f64 = Self::MIN_POSITIVE;
    const GREATEST: f64 = Self::MAX;
    const SLACK: f64 = 1.0;

    fn nearest(x: f64) -> Self {
        x
    }

    fn from_random_bits(bits: u64) -> Self {
        Self::from_bits(bits)
    }
}

macro_rules! functions {
    ($($name:ident: $reference:expr, $single_ulps:expr, $double_ulps:expr;)*) => {$(
        #[test]
        fn $name() {
            #[kernel]
            fn apply<T: Float>(x: &[T; n], y: &mut [T; n]) {
                parallel(n, |i| y.store(i, x.load(i).$name()));
            }
            check_unary::<f32>(|[x], y| apply(x, y), $reference, $single_ulps);
            check_unary::<f64>(|[x], y| apply(x, y), $reference, $double_ulps);
        }
    )*};
}

functions! {
    sqrt: f64::sqrt, 0.5, 0.5;
    rsqrt: |x| x.sqrt().recip(), 2.0, 2.0;
    exp: f64::exp, 1.0, 1.0;
    exp2: f64::exp2, 1.0, 1.0;
    exp_m1: f64::exp_m1, 2.0, 3.0;
    ln: f64::ln, 2.0, 2.0;
    log2: f64::log2, 2.0, 2.0;
    ln_1p: f64::ln_1p, 2.0, 2.0;
    tanh: f64::tanh, 3.0, 3.0;
    sigmoid: exact_sigmoid, 4.0, 3.0;
    erf: libm::erf, 3.0, 2.0;
    sin: libm::sin, 1.0, 4.0;
    cos: libm::cos, 1.0, 4.0;
    tanh_approx: f64::tanh, 32.0, 3.0;
}

fn exact_sigmoid(x: f64) -> f64 {
    let decay = (-x.abs()).exp();
    if x < 0.0 { decay / (1.0 + decay) } else { 1.0 - decay / (1.0 + decay) }
}

fn special_values<T: Precision>() -> Vec<T> {
    let tiny = [0.0, T::ulp(0.0), T::LEAST_NORMAL, 1.0 - T::ulp(0.5), 1.0 + T::ulp(1.0)];
    let large = [1.0 / T::ulp(1.0) + 1.0, 1e22, T::GREATEST, f64::INFINITY, f64::NAN];
    let sizes = tiny.into_iter().chain([0.5, 1.0, 2.0, 2.5, 3.0]).chain(large);
    sizes.flat_map(|size| [size, -size]).map(T::nearest).collect()
}

fn inputs<T: Precision>(seed: u64) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(seed);
    let edges = [T::GREATEST.log2(), T::LEAST_NORMAL.log2(), T::ulp(0.0).log2()];
    let mut draw = || {
        let unit = random.f64() * 2.0 - 1.0;
        T::nearest(match random.u8(..10) {
            0..=2 => return T::from_random_bits(random.u64(..)),
            3 => 1.0 + unit.powi(9),
            4 => f64::from(random.i32(..) >> random.u32(..31)) * FRAC_PI_2,
            5 => (edges[random.usize(..3)] + unit.powi(3)) * if random.bool() { LN_2 } else { 1.0 },
            _ => unit * 2_f64.powi(random.i32(-3..8)),
        })
    };
    // The nearest that any `f32` and any `f64` come to a multiple of π/2.
    let hardest = [libm::scalbn(16_367_173.0, 72), libm::scalbn(6_381_956_970_095_103.0, 797)];
    let hardest = hardest.into_iter().flat_map(|angle| [angle, 2.0 * angle]).map(T::nearest);
    (0..SAMPLES).map(|_| draw()).chain(hardest).chain(special_values()).collect()
}

/// What a device promises of floats.
#[derive(Clone, Copy, PartialEq)]
enum Promise {
    Ieee,
    Wgsl,
}

/// Checks every device with `is_right`, and against the first device.
fn check_results<T: Precision, const N: usize>(
    operands: [&[T]; N],
    launch: impl Fn([&Tensor<T>; N], &mut Tensor<T>) -> tegula::Result<()>,
    is_right: impl Fn(Promise, [f64; N], f64) -> bool,
) {
    check_outputs(operands, &outputs(operands, operands[0].len(), launch), is_right);
}

fn check_outputs<T: Precision, const N: usize>(
    operands: [&[T]; N],
    outputs: &[(Device, Vec<T>)],
    is_right: impl Fn(Promise, [f64; N], f64) -> bool,
) {
    for (device, results) in outputs {
        let promise = if device.name() == "wgpu" { Promise::Wgsl } else { Promise::Ieee };
        for (place, &result) in results.iter().enumerate() {
            let (operands, result) = (operands.map(|operand| operand[place].into()), result.into());
            if promise == Promise::Wgsl && operands.iter().any(|&x| x != 0.0 && x.abs() < T::LEAST_NORMAL) {
                continue;
            }
            let (first, dtype) = (outputs[0].1[place].into(), T::DTYPE);
            assert!(is_right(promise, operands, result), "{device}, {dtype}: {operands:?} gave {result:?}");
            assert!(
                promise == Promise::Wgsl || same(result, first),
                "{device}, {dtype}: {operands:?} gave {result:?}, not {first:?}"
            );
        }
    }
}

fn same(left: f64, right: f64) -> bool {
    left.to_bits() == right.to_bits() || (left.is_nan() && right.is_nan())
}

fn is_within<T: Precision>(promise: Promise, ulps: f64, result: f64, exact: f64) -> bool {
    let rounded = T::nearest(exact).into();
    if promise == Promise::Wgsl && !exact.is_nan() {
        let ulps = ulps + 4.0 + 3.0 * exact.abs().log2().abs().min(T::GREATEST.log2());
        let [result, exact] = [result, exact].map(|x| x.clamp(-T::GREATEST, T::GREATEST));
        return (result - exact).abs() <= (ulps * T::ulp(exact)).max(4.0 * T::LEAST_NORMAL);
    }
    if exact == 0.0 || !rounded.is_finite() {
        return same(result, rounded);
    }
    (result - exact).abs() / T::ulp(exact) <= ulps + T::SLACK
}

fn check_unary<T: Precision>(
    launch: impl Fn([&Tensor<T>; 1], &mut Tensor<T>) -> tegula::Result<()>,
    reference: fn(f64) -> f64,
    ulps: f64,
) {
    check_results([&inputs(1)], launch, |promise, [x], result| {
        let exact = reference(x);
        let is_a_limit = (x == 0.0 || x.is_infinite()) && exact.abs() == 1.0 && promise == Promise::Ieee;
        if is_a_limit { result == exact } else { is_within::<T>(promise, ulps, result, exact) }
    });
}

#[test]
fn exp2_approx() {
    #[kernel]
    fn apply<T: Float>(x: &[T; n], y: &mut [T; n]) {
        parallel(n, |i| y.store(i, x.load(i).exp2_approx()));
    }
    let values: Vec<f32> = inputs(1).into_iter().chain((-130_i16..130).map(f32::from)).collect();
    let is_right = |promise, [x]: [f64; 1], result: f64| match x {
        _ if promise == Promise::Wgsl => is_within::<f32>(promise, 2.0, result, x.exp2()),
        ..-126.0 => same(result, 0.0),
        -126.0..128.0 if x.fract() != 0.0 => (result / x.exp2() - 1.0).abs() <= 2_f64.powi(-22),
        _ => same(result, f64::from(x.exp2() as f32)),
    };
    let mut outputs = outputs([&values], values.len(), |[x], y| apply(x, y));
    // A card has an instruction for this function, and so bits of its own.
    let card = tegula_testing::device("cuda");
    let of_card: Vec<_> = outputs.extract_if(.., |(device, _)| card.as_ref() == Some(device)).collect();
    check_outputs([&values], &outputs, is_right);
    check_outputs([&values], &of_card, is_right);
    check_unary::<f64>(|[x], y| apply(x, y), f64::exp2, 1.0);
}

fn operand_pairs<T: Precision>() -> (Vec<T>, Vec<T>) {
    let (left, right) = all_pairs(&special_values());
    ([left, inputs(1)].concat(), [right, inputs(2)].concat())
}

#[test]
fn powf() {
    #[kernel]
    fn apply<T: Float>(base: &[T; n], exponent: &[T; n], y: &mut [T; n]) {
        parallel(n, |i| y.store(i, base.load(i).powf(exponent.load(i))));
    }
    fn check<T: Precision>() {
        let (mut bases, mut exponents) = operand_pairs::<T>();
        // Errors in the logarithm matter most when the result is near overflow or underflow.
        let mut random = fastrand::Rng::with_seed(3);
        for base in inputs::<T>(4).into_iter().map(|base| base.into().abs()) {
            bases.push(T::nearest(base));
            exponents.push(T::nearest((random.f64() * 2.2 - 1.2) * T::GREATEST.log(base)));
        }
        let launch = |[base, exponent]: [&Tensor<T>; 2], y: &mut Tensor<T>| apply(base, exponent, y);
        check_results([&bases, &exponents], launch, |promise, [base, exponent], result| {
            is_within::<T>(promise, 1.0, result, base.powf(exponent))
        });

        let powers = (-40..=40_i32).flat_map(|base| (0..5).map(move |exponent| (base, exponent)));
        let (bases, exponents): (Vec<T>, Vec<T>) =
            powers.map(|(base, exponent)| (T::nearest(base.into()), T::nearest(exponent.into()))).unzip();
        check_results([&bases, &exponents], launch, |promise, [base, exponent], result| {
            let exact = f64::from((base as i32).pow(exponent as u32));
            result == exact || promise == Promise::Wgsl && is_within::<T>(promise, 1.0, result, exact)
        });
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn the_remainder_is_exact() {
    #[kernel]
    fn apply<T: Float>(dividend: &[T; n], divisor: &[T; n], y: &mut [T; n]) {
        parallel(n, |i| y.store(i, dividend.load(i) % divisor.load(i)));
    }
    fn check<T: Precision>() {
        let (dividends, divisors) = operand_pairs::<T>();
        check_results(
            [&dividends, &divisors],
            |[dividend, divisor], y| apply(dividend, divisor, y),
            |promise, [dividend, divisor], result| {
                let may_flush = promise == Promise::Wgsl && (dividend % divisor).abs() < T::LEAST_NORMAL;
                same(result, dividend % divisor) || may_flush && result == 0.0
            },
        );
    }
    check::<f32>();
    check::<f64>();
}
