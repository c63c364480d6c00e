//! The types of 8 and 4 bits, and `mma_tf32`.

use std::fmt::Debug;

use tegula::ErrorKind;
use tegula::prelude::*;

use crate::common::devices;
use crate::numbers::{convert, saturate};
use crate::vectors::check;

/// The first `count` numbers of a format, from its definition.
fn ladder(fraction_bits: u32, bias: i32, count: i32) -> Vec<f64> {
    let value = |bits: i32| {
        let (field, fraction) = (bits >> fraction_bits, f64::from(bits % (1 << fraction_bits)));
        (f64::from(field.min(1)) + fraction / f64::from(1 << fraction_bits)) * 2f64.powi(field.max(1) - bias)
    };
    (0..count).map(value).collect()
}

/// Each ends with the step after its greatest number, where an overflow lands.
fn e4m3_ladder() -> Vec<f64> {
    ladder(3, 7, 0x80)
}

fn e5m2_ladder() -> Vec<f64> {
    ladder(2, 15, 0x7d)
}

/// The bits of the step nearest to `x`, the even one of two. 0x7f is NaN in both formats.
fn nearest(ladder: &[f64], x: f64) -> u8 {
    let above = ladder.partition_point(|&step| step < x.abs()).clamp(1, ladder.len() - 1);
    let midpoint = (ladder[above - 1] + ladder[above]) / 2.0;
    let step = above - usize::from(x.abs() < midpoint || (x.abs() == midpoint && above % 2 == 1));
    if x.is_nan() { 0x7f } else { step as u8 | u8::from(x.is_sign_negative()) << 7 }
}

fn check_roundings<T: Element + Debug>(x: &[T], exact: impl Fn(T) -> f64) {
    let exact: Vec<f64> = x.iter().copied().map(exact).collect();
    check_rounding(x, &exact, &e4m3_ladder(), f8e4m3::from_bits);
    check_rounding(x, &exact, &e5m2_ladder(), f8e5m2::from_bits);
}

fn check_rounding<T: Element + Debug, U: Element + Debug>(
    x: &[T],
    exact: &[f64],
    ladder: &[f64],
    from_bits: fn(u8) -> U,
) {
    let within =
        |limit: f64| Vec::from_iter(exact.iter().map(|x| from_bits(nearest(ladder, x.clamp(-limit, limit)))));
    check([x], &within(f64::INFINITY), |[x], y| convert(x, y));
    check([x], &within(ladder[ladder.len() - 2]), |[x], y| saturate(x, y));
}

#[test]
fn every_narrow_value_rounds_to_the_nearest_8_bit_float() {
    check_roundings(&Vec::from_iter((0..=u16::MAX).map(f16::from_bits)), f64::from);
    check_roundings(&Vec::from_iter((0..=u16::MAX).map(bf16::from_bits)), f64::from);
    check_roundings(&Vec::from_iter(i16::MIN..=i16::MAX), f64::from);
    check_roundings(&Vec::from_iter((0..=u8::MAX).map(f8e4m3::from_bits)), f64::from);
    check_roundings(&Vec::from_iter((0..=u8::MAX).map(f8e5m2::from_bits)), f64::from);
}

#[test]
fn wide_values_round_once_around_every_midpoint() {
    let midpoints =
        |ladder: Vec<f64>| Vec::from_iter(ladder.windows(2).map(|pair| (pair[0] + pair[1]) / 2.0));
    let sizes =
        [midpoints(e4m3_ladder()), midpoints(e5m2_ladder()), vec![0.0, 1e30, f64::INFINITY, f64::NAN]];
    let centres = sizes.iter().flatten().flat_map(|&size| [size, -size]);
    let singles = centres.clone().map(|x| x as f32).flat_map(|x| [x.next_down(), x, x.next_up()]);
    check_roundings(&Vec::from_iter(singles), f64::from);
    check_roundings(&Vec::from_iter(centres.flat_map(|x| [x.next_down(), x, x.next_up()])), f64::from);
    check_roundings(&[i64::MIN, -465, 464, 61439, 61440, 1 << 32, i64::MAX], |x| x as f64);
}

fn check_widening<T: Element + Debug + Into<f64>>(from_bits: fn(u8) -> T, exact: &[f64]) {
    // More than once, so that whole vectors see every value.
    let count = exact.len().max(96);
    let x: Vec<T> = (0..count).map(|bits| from_bits(bits as u8)).collect();
    let exact = || exact.iter().copied().cycle().take(count);
    assert_eq!(
        format!("{:?}", Vec::from_iter(x.iter().map(|&x| x.into()))),
        format!("{:?}", Vec::from_iter(exact()))
    );
    check([&x], &Vec::from_iter(exact()), |[x], y| convert(x, y));
    check([&x], &Vec::from_iter(exact().map(|x| x as f32)), |[x], y| convert(x, y));
    check([&x], &Vec::from_iter(exact().map(bf16::from_f64)), |[x], y| convert(x, y));
    check([&x], &Vec::from_iter(exact().map(|x| x as i8)), |[x], y| convert(x, y));
    check([&x], &Vec::from_iter(exact().map(|x| x != 0.0)), |[x], y| convert(x, y));
}

#[test]
fn every_small_element_widens_exactly() {
    let signed = |sizes: Vec<f64>| [sizes.clone(), sizes.iter().map(|size| -size).collect()].concat();
    let (infinity, nan) = (f64::INFINITY, f64::NAN);
    check_widening(f8e4m3::from_bits, &signed([&e4m3_ladder()[..0x7f], &[nan]].concat()));
    check_widening(f8e5m2::from_bits, &signed([&e5m2_ladder()[..0x7c], &[infinity, nan, nan, nan]].concat()));
    check_widening(f4e2m1::from_bits, &signed(vec![0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]));
    check_widening(u4::from_bits, &Vec::from_iter((0..16).map(f64::from)));
    check_widening(e8m0::from_bits, &Vec::from_iter((-127..=127).map(|power| 2f64.powi(power)).chain([nan])));
}

#[test]
fn arithmetic_on_8_bit_floats_rounds_each_operation_and_a_sum_once() {
    #[kernel]
    fn add_twice(x: &[f8e4m3; n], y: &mut [f8e4m3; n]) {
        parallel(n, |i| y.store(i, x.load(i) + 1.0 + 1.0));
    }
    #[kernel]
    fn total(x: &[f8e4m3; n], y: &mut [f8e4m3; 1]) {
        y.store(0, x.load(n).sum(n));
    }
    let x = [16.0, 1.0, 1.0].map(f8e4m3::from_f32);
    check([&x], &[16.0, 3.0, 3.0].map(f8e4m3::from_f32), |[x], y| add_twice(x, y));
    check([&x], &[f8e4m3::from_f32(18.0)], |[x], y| total(x, y));
}

/// `y[i, j] = x[i + shift, j * step + shift]`, or 9 outside.
#[kernel]
fn window(x: &[u4; (m, n)], y: &mut [f32; (m, n)], shift: i64, #[constant] step: i64) {
    parallel((m, n), |(i, j)| {
        y.store((i, j), x.load_or((i + shift, j * step + shift), u4::from_bits(9)).cast())
    });
}

fn random_halves(count: usize) -> Vec<u4> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(|_| u4::from_bits(random.u8(..))).collect()
}

#[test]
fn packed_loads_follow_every_layout_and_bound() {
    let elements = random_halves(11 * 75);
    for device in devices() {
        let tensor = Tensor::from_slice(&device, &elements, [11, 75]).unwrap();
        assert_eq!((tensor.to_vec().unwrap(), tensor.view().strides()), (elements.clone(), &[76, 1][..]));
        let whole = tensor.view();
        let views = [
            Ok(whole),
            whole.permute([1, 0]),
            whole.slice(1, 2..71).and_then(|part| part.flip(0)),
            whole.step_by(1, 2),
            whole.select(1, 4).and_then(|column| column.broadcast([3, 11])),
        ];
        for view in views.map(Result::unwrap) {
            let (&[m, n], seen) = (view.shape(), view.to_vec().unwrap()) else { unreachable!() };
            for (shift, step) in [(0, 1), (1, 1), (-3, 1), (1, 3)] {
                let mut y = Tensor::zeros(&device, [m, n]).unwrap();
                window(&view, &mut y, shift, step).unwrap();
                let expected = (0..m * n).map(|place| {
                    let [i, j] =
                        [place / n, place % n * step as usize].map(|at| (at as i64 + shift) as usize);
                    if i < m && j < n { seen[i * n + j].to_f32() } else { 9.0 }
                });
                assert_eq!(y.to_vec().unwrap(), Vec::from_iter(expected), "{view:?}, {shift}, {step}");
            }
        }
    }
}

#[test]
fn packed_elements_lie_low_half_first_or_one_to_a_rust_value() {
    if !tegula_testing::is_selected("cpu") {
        return;
    }
    let bytes = [0x21_u8, 0x43, 0x65, 0x87];
    let packed = View::from_slice(&bytes, [2, 2]).unwrap().reinterpret::<u4>().unwrap();
    let loose = [1, 2, 3, 4, 5, 6, 7, 8].map(u4::from_bits);
    for view in [packed, View::from_slice(&loose, [2, 4]).unwrap()] {
        let mut y = [0.0; 8];
        window(&view, &mut ViewMut::from_slice(&mut y, [2, 4]).unwrap(), 0, 1).unwrap();
        assert_eq!((y, view.to_vec().unwrap()), (loose.map(f32::from), loose.to_vec()));
    }
    let odd_steps = packed.reshape([8]).unwrap().step_by(0, 3).unwrap();
    assert_eq!(odd_steps.to_vec().unwrap(), [1, 4, 7].map(u4::from_bits));
}

#[test]
fn a_row_that_starts_inside_a_byte_is_refused() {
    let bytes = View::from_slice(&[0_u8; 3], [3]).unwrap();
    let (packed, mut y) = (bytes.reinterpret::<u4>().unwrap(), [0.0; 6]);
    let launched =
        window(&packed.reshape([2, 3]).unwrap(), &mut ViewMut::from_slice(&mut y, [2, 3]).unwrap(), 0, 1);
    for error in [packed.slice(0, 1..).unwrap_err(), launched.unwrap_err()] {
        assert!(
            error.kind() == ErrorKind::Argument && error.message().contains("middle of a byte"),
            "{error}"
        );
    }
    assert!(bytes.step_by(0, 2).unwrap().reinterpret::<u4>().is_err());
    assert!(bytes.reinterpret::<bool>().is_err() && bytes.reinterpret::<f16>().is_err());
}

#[test]
fn the_types_for_reading_are_neither_written_nor_made() {
    #[kernel]
    fn through<T: Element>(x: &[f32; n], y: &mut [f32; n]) {
        y.store(n, x.load(n).cast::<T>().cast());
    }
    fn refused<T: Element>() {
        let device = Device::reference().unwrap();
        let [x, mut y] = [(); 2].map(|()| Tensor::<f32>::zeros(&device, [2]).unwrap());
        let written = convert(&x, &mut Tensor::<T>::zeros(&device, [2]).unwrap());
        for error in [written.unwrap_err(), through::<T>(&x, &mut y).unwrap_err()] {
            assert!(error.message().contains("is for reading only"), "{error}");
        }
    }
    refused::<f4e2m1>();
    refused::<u4>();
    refused::<e8m0>();
}

#[test]
fn tf32_rounds_its_operands_and_not_its_sum() {
    #[kernel]
    fn squares(x: &[f32; n], y: &mut [f32; n]) {
        parallel(n, |i| {
            let twice = axis(2);
            let x = full((i, twice), x.load(i));
            y.store(i, mma_tf32(x, x, zeros(i)));
        });
    }
    let (tie, step) = (1.0 + 2f32.powi(-11), 1.0 + 2f32.powi(-10));
    let x = [tie.next_down(), tie, -tie, f32::from_bits(u32::MAX), f32::INFINITY];
    check([&x], &[2.0, 2.0 * step * step, 2.0 * step * step, f32::NAN, f32::INFINITY], |[x], y| {
        squares(x, y)
    });
}
