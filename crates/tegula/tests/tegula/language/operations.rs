//! That each method and operator is the operation it names. How exact they are is tested with the numbers.

use tegula::prelude::*;
use tegula::{Arg, DType, Kernel};

use super::{assert_writes, vector};
use crate::common::devices;

/// Defines a kernel that applies each formula to every pair of inputs, and checks it against plain Rust.
macro_rules! formulas {
    ($test:ident: $element:ty, $inputs:expr, $agree:expr, |$a:ident, $b:ident| { $($tile:expr => $plain:expr,)* }) => {
        #[test]
        fn $test() {
            #[kernel]
            fn apply(x: &[$element; n], y: &mut [$element; (formulas, n, n)]) {
                parallel((n, n), |(i, j)| {
                    let ($a, $b) = (x.load(i), x.load(j));
                    for (place, result) in [$($tile),*].into_iter().enumerate() {
                        y.store((place, i, j), result);
                    }
                });
            }

            let (inputs, names) = ($inputs, [$(stringify!($tile)),*]);
            let pairs = || inputs.iter().flat_map(|&a| inputs.iter().map(move |&b| (a, b)));
            for device in devices() {
                let mut y = Tensor::zeros(&device, [names.len(), inputs.len(), inputs.len()]).unwrap();
                apply(&vector(&device, &inputs), &mut y).unwrap();
                let results = y.to_vec().unwrap();
                for (formula, results) in results.chunks(inputs.len().pow(2)).enumerate() {
                    for (($a, $b), &found) in pairs().zip(results) {
                        let expected: $element = [$($plain),*][formula];
                        let (name, device) = (names[formula], device.name());
                        assert!($agree(found, expected), "{name} of {}, {} is {found} on {device}", $a, $b);
                    }
                }
            }
        }
    };
}

fn same<T: PartialEq>(found: T, expected: T) -> bool {
    found == expected
}

fn close(found: f64, expected: f64) -> bool {
    (found - expected).abs() <= 1e-13 * expected.abs() || (found.is_nan() && expected.is_nan())
}

/// A rounded quotient, worked out in floats; 0 for a zero divisor.
fn quotient(a: i8, b: i8, round: fn(f64) -> f64) -> i8 {
    if b == 0 { 0 } else { round(f64::from(a) / f64::from(b)) as i32 as i8 }
}

formulas!(signed_integers: i8, [i8::MIN, -8, -7, -2, -1, 0, 1, 2, 7, 9, i8::MAX], same, |a, b| {
    a + b => a.wrapping_add(b),
    3 - a => 3i8.wrapping_sub(a),
    a * b => a.wrapping_mul(b),
    -a => a.wrapping_neg(),
    a.abs() => a.wrapping_abs(),
    a / b => quotient(a, b, f64::trunc),
    a % b => if b == 0 { a } else { a.wrapping_rem(b) },
    a.div_floor(b) => quotient(a, b, f64::floor),
    a.div_ceil(b) => quotient(a, b, f64::ceil),
    a.mod_floor(b) => a.wrapping_sub(quotient(a, b, f64::floor).wrapping_mul(b)),
    a.div_euclid(b) => if b == 0 { 0 } else { a.wrapping_div_euclid(b) },
    a.rem_euclid(b) => if b == 0 { a } else { a.wrapping_rem_euclid(b) },
    a.mul_add(b, 5) => a.wrapping_mul(b).wrapping_add(5),
    (a & b) | (!a ^ 5) => (a & b) | (!a ^ 5),
    a << b => a.wrapping_shl(b as u32),
    a >> b => a.wrapping_shr(b as u32),
    a.clamp(b, 2) => a.max(b).min(2),
    a.lt(b).cast() => i8::from(a < b),
    a.le(b).cast() => i8::from(a <= b),
    a.gt(b).cast() => i8::from(a > b),
    a.ge(b).cast() => i8::from(a >= b),
    (a.eq(b) ^ !a.ne(0)).cast() => i8::from((a == b) ^ (a == 0)),
    (a.cast::<i32>() * b.cast()).saturating_cast() => a.saturating_mul(b),
});

formulas!(unsigned_integers: u32, [0, 1, 2, 7, 1 << 31, u32::MAX], same, |a, b| {
    a.div_ceil(b) => if b == 0 { 0 } else { a.div_ceil(b) },
    a.div_floor(b) => a.checked_div(b).unwrap_or(0),
    a.rem_euclid(b) => a.checked_rem(b).unwrap_or(a),
    a.abs().maximum(0).minimum(b) => a.min(b),
    a >> b => a.wrapping_shr(b),
    a.cast::<f32>().bitcast() => (a as f32).to_bits(),
    a.lt(b).bitcast::<u8>().cast() => u32::from(a < b),
});

formulas!(floats: f64, [-2.5f64, -0.75, 0.3, 1.5, 6.0], close, |a, b| {
    0.7 * a - b / 3.0 => 0.7 * a - b / 3.0,
    a % b => a % b,
    -a.abs() => -a.abs(),
    a.mul_add(b, 0.1) => a.mul_add(b, 0.1),
    a.minimum(b) + 2.0 * a.maximum(b) => a.min(b) + 2.0 * a.max(b),
    a.floor() => a.floor(),
    a.ceil() => a.ceil(),
    a.round_ties_even() => a.round_ties_even(),
    a.sqrt() => a.sqrt(),
    a.rsqrt() => a.sqrt().recip(),
    a.exp() => a.exp(),
    a.exp2() => a.exp2(),
    a.exp_m1() => a.exp_m1(),
    a.ln() => a.ln(),
    a.log2() => a.log2(),
    a.ln_1p() => a.ln_1p(),
    a.tanh() => a.tanh(),
    a.sigmoid() => 1.0 / (1.0 + (-a).exp()),
    a.sin() => a.sin(),
    a.cos() => a.cos(),
    a.powf(b) => a.powf(b),
    (a / a).erf() => 0.842_700_792_949_714_9,
    a.sqrt().is_nan().select(b, 1.0) => if a < 0.0 { b } else { 1.0 },
});

#[test]
fn assigning_operators() {
    #[kernel]
    fn steps(y: &mut [i64; n]) {
        let mut value = n.index();
        value += 7;
        value *= n;
        value -= 1;
        value <<= 3;
        value /= 2;
        value %= 50;
        value |= 1;
        value &= 29;
        value ^= 6;
        value >>= 1;
        y.store(n, value);
    }

    let expected = [0, 1, 2].map(|i: i64| (((((((i + 7) * i - 1) << 3) / 2 % 50) | 1) & 29) ^ 6) >> 1);
    assert_writes([3], &expected, |_, y| steps(y));
}

#[test]
fn reductions() {
    #[kernel]
    fn summary(x: &[i32; n], y: &mut [i64; 8], from: i64) {
        let part = n.range(from, n.len());
        let values = x.load(part);
        let totals =
            [values.sum(part), values.product(part), values.max(part), values.min(part)].map(Tile::cast);
        let positions = [values.argmax(part), values.argmin(part)];
        let tests = [values.lt(0).any(part), values.lt(0).all(part)].map(Tile::cast);
        for (place, result) in totals.into_iter().chain(positions).chain(tests).enumerate() {
            y.store(place, result);
        }
    }

    let x = [100, 2, -3, 5, 5, -3];
    assert_writes([8], &[6, 450, 5, -3, 3, 2, 1, 0], |device, y| summary(&vector(device, &x), y, 1));
    let identities = [0, 1, i32::MIN.into(), i32::MAX.into(), -1, -1, 0, 1];
    assert_writes([8], &identities, |device, y| summary(&vector(device, &x), y, 6));
}

#[test]
fn scans_run_both_ways() {
    #[kernel]
    fn scans(x: &[i32; n], y: &mut [i32; (4, n)]) {
        let values = x.load(n);
        y.store((0, n), values.cumsum(n));
        y.store((1, n), values.cumsum(n.rev()));
        y.store((2, n), values.cummax(n));
        y.store((3, n), values.cummax(n.rev()));
    }

    assert_writes([4, 3], &[1, 6, 8, 8, 7, 2, 1, 5, 5, 5, 5, 2], |device, y| {
        scans(&vector(device, &[1, 5, 2]), y)
    });
}

#[test]
fn narrow_floats_round_after_each_operation_but_once_for_a_reduction() {
    #[kernel]
    fn sums(x: &[bf16; n], y: &mut [bf16; 4]) {
        y.store(0, x.load(0) + x.load(1) + x.load(2));
        y.store(1, x.load(n).sum(n));
        y.store(2, x.load(n).mean(n));
        y.store(3, x.load(n).cumsum(n).max(n));
    }

    assert_writes([4], &[256.0, 258.0, 86.0, 258.0].map(bf16::from_f32), |device, y| {
        sums(&vector(device, &[256.0, 1.0, 1.0].map(bf16::from_f32)), y)
    });
}

#[test]
fn a_literal_rounds_once() {
    #[kernel]
    fn just_above_a_tie(y: &mut [f16; ()]) {
        // By way of `f32` this would be a tie, and round down to 2048.
        y.store((), 2_049.000_001);
    }

    assert_writes([], &[f16::from_f32(2050.0)], |_, y| just_above_a_tie(y));
}

#[test]
fn mma_has_batch_axes_and_outer_products() {
    #[kernel]
    fn products(a: &[i8; (batch, k)], y: &mut [i32; (2, batch)]) {
        parallel(batch, |b| {
            let rows = a.load((b, k));
            y.store((0, b), mma(rows, rows, full(b, 1)));
            y.store((1, b), serial(k.each(), zeros(b), |acc, l| mma(a.load((b, l)), a.load((0, l)), acc)));
        });
    }

    assert_writes([2, 2], &[20_001, 14, 20_000, -100], |device, y| {
        products(&Tensor::from_slice(device, &[100, -100, 2, 3], [2, 2])?, y)
    });
}

#[test]
fn every_accumulator_type_is_the_one_that_mma_gives() {
    #[kernel]
    fn square<T: Number>(x: &[T; n], y: &mut [T::Acc; ()]) {
        y.store((), mma(x.load(n), x.load(n), zeros(())));
    }

    fn check<T: Number>() -> DType {
        let kernel: Kernel = square_kernel::<T>();
        let device = Device::reference().unwrap();
        let (x, mut y) =
            (Tensor::<T>::zeros(&device, [1]).unwrap(), Tensor::<T::Acc>::zeros(&device, []).unwrap());
        kernel.launch(&mut [Arg::input(&x), Arg::output(&mut y)]).unwrap();
        T::Acc::DTYPE
    }

    use DType::{F32, F64, I32, I64, U32, U64};
    assert_eq!([check::<f16>(), check::<bf16>(), check::<f32>(), check::<f64>()], [F32, F32, F32, F64]);
    assert_eq!([check::<i8>(), check::<i16>(), check::<i32>(), check::<i64>()], [I32, I32, I32, I64]);
    assert_eq!([check::<u8>(), check::<u16>(), check::<u32>(), check::<u64>()], [I32, I32, U32, U64]);
}
