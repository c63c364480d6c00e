//! The rules of docs/numbers.md for casts, integers, NaN and sums, against Rust's own arithmetic.

use tegula::prelude::*;

use crate::common::{devices, keeps_subnormals};
use crate::vectors::{all_pairs, check, outputs};

const NAN: f32 = f32::NAN;
const INFINITY: f32 = f32::INFINITY;

#[kernel]
pub(crate) fn convert<T: Element, U: Element>(x: &[T; n], y: &mut [U; n]) {
    parallel(n, |i| y.store(i, x.load(i).cast()));
}

#[kernel]
pub(crate) fn saturate<T: Element, U: Element>(x: &[T; n], y: &mut [U; n]) {
    parallel(n, |i| y.store(i, x.load(i).saturating_cast()));
}

/// Zero, and the numbers around the limits of every integer type.
fn integer_edges() -> impl Iterator<Item = i128> {
    let limits = [1, 3, 7, 8, 15, 16, 24, 31, 32, 53, 63].map(|bits| 1_i128 << bits);
    limits.into_iter().flat_map(|limit| [limit - 1, limit, limit + 1]).flat_map(|x| [x, -x]).chain([0])
}

/// Casts `$values` to each wide type and to `bool`, and expects what Rust's `as` gives.
macro_rules! check_like_rust {
    ($values:ident) => {
        check_like_rust!($values: i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);
        let not_zero: Vec<bool> = $values.iter().map(|&x| x as f64 != 0.0).collect();
        check([&$values], &not_zero, |[x], y| convert(x, y));
    };
    ($values:ident: $($to:ty)*) => {$(
        let expected: Vec<$to> = $values.iter().map(|&x| x as $to).collect();
        check([&$values], &expected, |[x], y| convert(x, y));
    )*};
}

#[test]
fn integers_cast_as_in_rust() {
    macro_rules! from {
        ($($from:ty)*) => {$(
            let values: Vec<$from> = integer_edges().map(|x| x as $from).collect();
            check_like_rust!(values);
        )*};
    }
    from!(i8 u16 i32 u32 i64 u64);
    check([&[true, false]], &[1_i64, 0], |[x], y| convert(x, y));
    check([&[true, false]], &[bf16::ONE, bf16::ZERO], |[x], y| convert(x, y));
}

#[test]
fn floats_cast_as_in_rust() {
    let odd_ones = [0.0, 0.5, 0.999, 1.5, 255.9, 1e-40, 1e-300, 2e19, 1e39, f64::INFINITY, f64::NAN];
    let doubles: Vec<f64> =
        integer_edges().map(|x| x as f64).chain(odd_ones.into_iter().flat_map(|x| [x, -x])).collect();
    let singles: Vec<f32> = doubles.iter().map(|&x| x as f32).collect();
    check_like_rust!(doubles);
    check_like_rust!(singles);
}

#[test]
fn narrow_floats_widen_exactly_and_round_to_nearest_even() {
    macro_rules! check_narrow {
        ($($narrow:ty)*) => {$(
            let all: Vec<$narrow> = (0..=u16::MAX).map(<$narrow>::from_bits).collect();
            let wide: Vec<f32> = all.iter().map(|x| x.to_f32()).collect();
            check([&all], &wide, |[x], y| convert(x, y));

            let midpoints = wide.windows(2).step_by(7).map(|pair| pair[0].midpoint(pair[1]));
            let near = midpoints.flat_map(|x| [x.next_down(), x, x.next_up()]);
            let near: Vec<f32> = near.chain([f32::MAX, f32::from_bits(0x7f80_0001), f32::from_bits(!0)]).collect();
            let rounded: Vec<$narrow> = near.iter().map(|&x| <$narrow>::from_f32(x)).collect();
            check([&near], &rounded, |[x], y| convert(x, y));
        )*};
    }
    check_narrow!(f16 bf16);
}

/// Each input is just past a midpoint, and would land on it if it went through `f32` first.
#[test]
fn wide_values_round_once_to_narrow_floats() {
    let past = |midpoint: f64| [midpoint.next_up(), midpoint, -midpoint.next_up()];
    check([&past(2049.0)], &[2050.0, 2048.0, -2050.0].map(f16::from_f32), |[x], y| convert(x, y));
    check([&past(257.0)], &[258.0, 256.0, -258.0].map(bf16::from_f32), |[x], y| convert(x, y));
    check([&past(2_f64.powi(-134))], &[1, 0, 0x8001].map(bf16::from_bits), |[x], y| convert(x, y));
    let scaled = |units: f32, exponent| bf16::from_f32(units * 2_f32.powi(exponent));
    check([&[(257 << 20) + 1_i32, 257 << 20]], &[scaled(258.0, 20), scaled(256.0, 20)], |[x], y| {
        convert(x, y)
    });
    check([&[-(257 << 54) - 1_i64]], &[scaled(-258.0, 54)], |[x], y| convert(x, y));
    check([&[(257 << 55) + 1_u64]], &[scaled(258.0, 55)], |[x], y| convert(x, y));
}

#[test]
fn saturating_casts_clamp() {
    macro_rules! between_integers {
        ($($from:ty => $to:ty),*) => {$(
            let values: Vec<$from> = integer_edges().map(|x| x as $from).collect();
            let clamp = |&x| i128::from(x).clamp(<$to>::MIN.into(), <$to>::MAX.into()) as $to;
            check([&values], &values.iter().map(clamp).collect::<Vec<_>>(), |[x], y| saturate(x, y));
        )*};
    }
    between_integers!(i32 => i8, i32 => u8, i8 => u64, u8 => i8, u64 => i64, i64 => u32, u16 => i32);

    let extremes = [INFINITY, -INFINITY, f32::MAX, NAN, -0.0];
    check([&extremes], &[f16::MAX, f16::MIN, f16::MAX, f16::NAN, f16::NEG_ZERO], |[x], y| saturate(x, y));
    check([&extremes], &[bf16::MAX, bf16::MIN, bf16::MAX, bf16::NAN, bf16::NEG_ZERO], |[x], y| {
        saturate(x, y)
    });
    check([&extremes], &[i16::MAX, i16::MIN, i16::MAX, 0, 0], |[x], y| saturate(x, y));
    check([&[1e300_f64, -1e300, 0.1]], &[f32::MAX, f32::MIN, 0.1], |[x], y| saturate(x, y));
    check([&[100_000_i32, i32::MIN]], &[f16::MAX, f16::MIN], |[x], y| saturate(x, y));
}

/// One kernel stores every operation, each to its own run of the output.
#[test]
fn integers_wrap_and_never_trap() {
    #[kernel]
    fn operations<T: Integer>(a: &[T; n], b: &[T; n], y: &mut [T; 16 * n]) {
        parallel(n, |i| {
            let (a, b) = (a.load(i), b.load(i));
            let plain = [a + b, a - b, a * b, a / b, a % b, a << b, a >> b, -a, a.abs(), a.minimum(b), !a];
            let rounded = [a.div_euclid(b), a.rem_euclid(b), a.div_ceil(b), a.div_floor(b), a.mod_floor(b)];
            for (place, result) in (0_i64..).zip(plain.into_iter().chain(rounded)) {
                y.store(i + n.len() * place, result);
            }
        });
    }
    fn expected(a: i128, b: i128, width: u32) -> Vec<i128> {
        let (quotient, remainder) = if b == 0 { (0, a) } else { (a / b, a % b) };
        let count = b.rem_euclid(width.into());
        let plain = [a + b, a - b, a.wrapping_mul(b), quotient, remainder, a << count, a >> count, -a];
        let floor = quotient - i128::from(remainder * b.signum() < 0);
        let ceiling = quotient + i128::from(remainder * b.signum() > 0);
        let euclid = if b < 0 { ceiling } else { floor };
        [plain, [a.abs(), a.min(b), !a, euclid, a - euclid * b, ceiling, floor, a - floor * b]].concat()
    }
    macro_rules! check_integers {
        ($($integer:ty)*) => {$(
            let (a, b) = all_pairs(&integer_edges().map(|x| x as $integer).collect::<Vec<_>>());
            let results: Vec<_> =
                a.iter().zip(&b).map(|(&a, &b)| expected(a.into(), b.into(), <$integer>::BITS)).collect();
            let runs = (0..16).flat_map(|place| results.iter().map(move |result| result[place] as $integer));
            check([&a, &b], &runs.collect::<Vec<_>>(), |[a, b], y| operations(a, b, y));
        )*};
    }
    check_integers!(i8 i16 i32 i64 u8 u16 u32 u64);
}

#[test]
fn nan_wins_elementwise_extremes_and_fails_comparisons() {
    #[kernel]
    fn extremes(a: &[f32; n], b: &[f32; n], y: &mut [f32; 5 * n]) {
        parallel(n, |i| {
            let (a, b) = (a.load(i), b.load(i));
            let results = [a.minimum(b), a.maximum(b), a.minimum(1.0), a.maximum(1.0), a.clamp(-1.0, b)];
            (0_i64..).zip(results).for_each(|(place, result)| y.store(5 * i + place, result));
        });
    }
    #[kernel]
    fn comparisons(a: &[f32; n], b: &[f32; n], y: &mut [bool; 7 * n]) {
        parallel(n, |i| {
            let (a, b) = (a.load(i), b.load(i));
            let results = [a.lt(b), a.le(b), a.gt(b), a.ge(b), a.eq(b), a.ne(b), a.is_nan()];
            (0_i64..).zip(results).for_each(|(place, result)| y.store(7 * i + place, result));
        });
    }
    let tiny = if devices().all(|device| keeps_subnormals(&device)) { 1e-45 } else { f32::MIN_POSITIVE };
    let (a, b) = all_pairs(&[NAN, -INFINITY, -2.0, tiny, 2.0, INFINITY]);
    let pairs = || a.iter().copied().zip(b.iter().copied());
    let least = |a: f32, b: f32| if a.is_nan() || b.is_nan() { NAN } else { a.min(b) };
    let greatest = |a: f32, b: f32| -least(-a, -b);
    let expected = pairs().flat_map(|(a, b)| {
        [least(a, b), greatest(a, b), least(a, 1.0), greatest(a, 1.0), least(greatest(a, -1.0), b)]
    });
    check([&a, &b], &expected.collect::<Vec<_>>(), |[a, b], y| extremes(a, b, y));
    let expected = pairs().flat_map(|(a, b)| [a < b, a <= b, a > b, a >= b, a == b, a != b, a.is_nan()]);
    check([&a, &b], &expected.collect::<Vec<_>>(), |[a, b], y| comparisons(a, b, y));
}

#[test]
fn an_infinity_does_not_cancel_itself() {
    #[kernel]
    fn cancelled(a: &[f32; n], b: &[f32; n], y: &mut [bool; 4 * n]) {
        parallel(n, |i| {
            let (a, b) = (a.load(i), b.load(i));
            let (sum, turned) = (a + b, b + a);
            let results = [sum - turned, sum / turned, a + -a, -sum + sum];
            (0_i64..).zip(results).for_each(|(place, result)| y.store(4 * i + place, result.is_nan()));
        });
    }
    check([&[INFINITY, 3.0], &[1.0, 1.0]], &[[true; 4], [false; 4]].concat(), |[a, b], y| cancelled(a, b, y));
}

#[test]
fn nan_times_the_zero_beyond_a_tensor_is_nan() {
    #[kernel]
    fn beyond(a: &[f32; n], table: &[f32; 1], y: &mut [f32; n]) {
        parallel(n, |i| y.store(i, a.load(i) * table.load(i)));
    }
    check([&[NAN; 64], &[2.0]], &[NAN; 64], |[a, table], y| beyond(a, table, y));
    // Threads now take vectors, of which all but the first element are known to lie beyond.
    check([&[NAN; 16_384], &[2.0]], &[NAN; 16_384], |[a, table], y| beyond(a, table, y));
}

#[test]
fn a_constant_may_be_a_kernels_only_f64() {
    #[kernel]
    fn filled(_x: &[f64; n], y: &mut [f64; n]) {
        parallel(n, |i| y.store(i, 1.5));
    }
    check([&[0.0; 3]], &[1.5; 3], |[x], y| filled(x, y));
}

#[kernel]
fn summary(x: &[f32; n], y: &mut [f32; 6]) {
    let row = x.load(n);
    let results =
        [row.sum(n), row.product(n), row.max(n), row.min(n), row.argmax(n).cast(), row.argmin(n).cast()];
    (0_i64..).zip(results).for_each(|(place, result)| y.store(place, result));
}

#[test]
fn nan_wins_reductions_and_scans_from_any_position() {
    #[kernel]
    fn running_maximum(x: &[f32; n], y: &mut [f32; n]) {
        y.store(n, x.load(n).cummax(n));
    }
    for place in 0..70_u8 {
        let row: Vec<f32> = (0..70).map(|at| if at == place || at == 69 { NAN } else { at.into() }).collect();
        check([&row], &[NAN, NAN, NAN, NAN, place.into(), place.into()], |[x], y| summary(x, y));
        let running: Vec<f32> = (0..70).map(|at| if at < place { at.into() } else { NAN }).collect();
        check([&row], &running, |[x], y| running_maximum(x, y));
    }
}

#[test]
fn empty_reductions_give_their_identities() {
    check([&[]], &[0.0, 1.0, -INFINITY, INFINITY, -1.0, -1.0], |[x], y| summary(x, y));
    check([&[-INFINITY; 2]], &[-INFINITY, INFINITY, -INFINITY, -INFINITY, 0.0, 0.0], |[x], y| summary(x, y));
}

#[test]
fn narrow_floats_round_after_each_operation_but_reduce_in_f32() {
    #[kernel]
    fn sums(x: &[bf16; n], y: &mut [bf16; 2]) {
        y.store(0, x.load(0) + x.load(1) + x.load(2));
        y.store(1, x.load(n).sum(n));
    }
    check([&[256.0, 1.0, 1.0].map(bf16::from_f32)], &[256.0, 258.0].map(bf16::from_f32), |[x], y| sums(x, y));
}

#[test]
fn only_mul_add_fuses_and_subnormals_are_kept() {
    #[kernel]
    fn products(x: &[f32; 3], y: &mut [f32; 3]) {
        let (a, c, tiny) = (x.load(0), x.load(1), x.load(2));
        y.store(0, a * a + c);
        y.store(1, a.mul_add(a, c));
        y.store(2, tiny * 0.5 + tiny);
    }
    let (a, c) = (1.0 + f32::EPSILON, -1.0 - 2.0 * f32::EPSILON);
    for (device, y) in outputs([&[a, c, f32::from_bits(2)]], 3, |[x], y| products(x, y)) {
        // WGSL promises only the first.
        let promised = if device.name() == "wgpu" { 1 } else { 3 };
        assert_eq!(y[..promised], [0.0, f32::EPSILON.powi(2), f32::from_bits(3)][..promised], "{device}");
    }
}

#[kernel]
fn inner_product<T: Number>(a: &[T; n], b: &[T; n], y: &mut [T::Acc; 1]) {
    y.store(0, dot(a.load(n), b.load(n), n));
}

#[test]
fn sums_of_products_keep_their_bound() {
    fn check_bound<T: Float<Wide = f32> + Into<f64>>(nearest: fn(f32) -> T) {
        let mut random = fastrand::Rng::with_seed(1);
        for length in [1, 7, 300] {
            let [a, b] =
                [(); 2].map(|()| (0..length).map(|_| nearest(random.f32() - 0.5)).collect::<Vec<_>>());
            let products = || a.iter().zip(&b).map(|(&a, &b)| a.into() * b.into());
            let growth = f64::from(length) * f64::from(f32::EPSILON) / 2.0;
            let bound = growth / (1.0 - growth) * products().map(f64::abs).sum::<f64>();
            for (device, sum) in outputs([&a, &b], 1, |[a, b], y| inner_product(a, b, y)) {
                let error = (f64::from(sum[0]) - products().sum::<f64>()).abs();
                assert!(error <= bound, "{device}, {length} of {}: {error} > {bound}", T::DTYPE);
            }
        }
    }
    check_bound(f16::from_f32);
    check_bound(bf16::from_f32);
    check_bound(std::convert::identity);

    let finest = 1.0 + f64::EPSILON;
    check([&[finest, 0.0], &[2.0, 5.0]], &[2.0 * finest], |[a, b], y| inner_product(a, b, y));
    check([&[i8::MIN; 100], &[i8::MIN; 100]], &[100 * 128 * 128], |[a, b], y| inner_product(a, b, y));
    check([&[u8::MAX; 100], &[u8::MAX; 100]], &[100 * 255 * 255], |[a, b], y| inner_product(a, b, y));
}

#[test]
fn operations_with_constants_are_not_regrouped() {
    #[kernel]
    fn detours(x: &[f32; 1], y: &mut [f32; 2]) {
        y.store(0, x.load(0) + 1e8 + -1e8);
        y.store(1, x.load(0) * 3e38 * 0.25);
    }
    check([&[3.0]], &[0.0, f32::INFINITY], |[x], y| detours(x, y));
}
