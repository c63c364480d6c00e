//! `copy`, `transpose` and `cast`, which take every element type and leave no room for error.

use tegula::{DType, Element, Tensor, View, ViewMut, bf16, f16};
use tegula_testing::devices;

use crate::harness::{check, exactly};
use crate::placement::{Layout, Placed, bytes};
use crate::pointwise::with_matrices;

/// The exact value of an element.
#[derive(Clone, Copy, Debug)]
enum Exact {
    Integer(i128),
    Float(f64),
}

/// Conversions worked out without Tegula.
trait Convert: Element {
    fn exact(self) -> Exact;
    fn nearest(value: Exact) -> Self;
    fn with_bits(bits: u64) -> Self;
}

macro_rules! convert_with_as {
    ($variant:ident: $($rust:ty = $from_bits:expr),*) => {$(
        impl Convert for $rust {
            fn exact(self) -> Exact {
                Exact::$variant(self.into())
            }

            fn nearest(value: Exact) -> Self {
                match value {
                    Exact::Integer(integer) => integer as Self,
                    Exact::Float(float) => float as Self,
                }
            }

            fn with_bits(bits: u64) -> Self {
                $from_bits(bits as _)
            }
        }
    )*};
}

convert_with_as!(Integer: i8 = i8::from_be, i16 = i16::from_be, i32 = i32::from_be, i64 = i64::from_be);
convert_with_as!(Integer: u8 = u8::from_be, u16 = u16::from_be, u32 = u32::from_be, u64 = u64::from_be);
convert_with_as!(Float: f32 = f32::from_bits, f64 = f64::from_bits);

macro_rules! convert_narrow {
    ($($rust:ty),*) => {$(
        impl Convert for $rust {
            fn exact(self) -> Exact {
                Exact::Float(self.into())
            }

            fn nearest(value: Exact) -> Self {
                Self::from_f32(rounded_to_odd(value))
            }

            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as u16)
            }
        }
    )*};
}

convert_narrow!(f16, bf16);

impl Convert for bool {
    fn exact(self) -> Exact {
        Exact::Integer(self.into())
    }

    fn nearest(value: Exact) -> Self {
        f64::nearest(value) != 0.0
    }

    fn with_bits(bits: u64) -> Self {
        bits & 1 == 1
    }
}

/// Of the two `f32`s around an inexact value, the odd one, which a second rounding cannot take for a tie.
fn rounded_to_odd(value: Exact) -> f32 {
    let near = f32::nearest(value);
    let order = match value {
        Exact::Integer(integer) => Some(integer.cmp(&(near as i128))),
        Exact::Float(float) => float.partial_cmp(&near.into()),
    };
    match order {
        _ if near.to_bits() & 1 == 1 => near,
        Some(std::cmp::Ordering::Less) => near.next_down(),
        Some(std::cmp::Ordering::Greater) => near.next_up(),
        _ => near,
    }
}

/// Values at the ends of each type's range, ties, and values that two roundings would get wrong.
fn awkward<T: Convert>() -> Vec<T> {
    let near = |power: u32| [-1, 0, 1].map(|step| (1i128 << power) + step);
    let ties =
        [0, 257, 259, 2049, 2051, 65519, 65520, (257 << 22) + 1, (257 << 54) + 1, (1 << 60) + (1 << 36) + 1];
    let integers = [7, 8, 15, 16, 24, 31, 32, 53, 63, 64].into_iter().flat_map(near).chain(ties);
    let tiny = 2f64.powi(-40);
    let floats = [0.0, 0.5, 0.99, 2.5, 1e-7, 3e-8, 1e-40, 1e-320, 3.4e38, 1e300, f64::INFINITY, f64::NAN];
    let floats = floats.into_iter().chain([1.0 + 2f64.powi(-8) + tiny, 1.0 + 2f64.powi(-11) + tiny]);
    let integers = integers.flat_map(|integer| [integer, -integer]).map(Exact::Integer);
    let floats = floats.flat_map(|float| [float, -float]).map(Exact::Float);
    integers.chain(floats).map(T::nearest).collect()
}

fn check_cast<T: Convert, U: Convert>() {
    let sources = awkward::<T>();
    let shape = [1, sources.len()];
    for device in devices() {
        let mut y = Tensor::<U>::zeros(&device, shape).unwrap();
        tegula_kernels::cast(&Tensor::from_slice(&device, &sources, shape).unwrap(), &mut y).unwrap();
        for (source, actual) in sources.iter().zip(y.to_vec().unwrap()) {
            // This text tells zeros apart, and not NaNs.
            let [actual, expected] = [actual, U::nearest(source.exact())].map(|y| format!("{:?}", y.exact()));
            assert_eq!(
                actual,
                expected,
                "{:?} from {} to {} on {device}",
                source.exact(),
                T::DTYPE,
                U::DTYPE
            );
        }
    }
}

fn check_moves<T: Convert>() {
    let [rows, columns] = [37, 70];
    let mut random = fastrand::Rng::with_seed(1);
    let elements: Vec<T> = (0..rows * columns).map(|_| T::with_bits(random.u64(..))).collect();
    let transposed: Vec<T> =
        (0..rows * columns).map(|place| elements[place % rows * columns + place / rows]).collect();
    for device in devices() {
        let placed =
            |shape: [usize; 2]| Placed::new(&device, Layout::Offset, &shape, &elements, T::with_bits(91));
        let (mut x, mut y) = (placed([rows, columns]), placed([columns, rows]));
        tegula_kernels::transpose(&x.view(), &mut y.view()).unwrap();
        assert!(bytes(&y.read().unwrap()) == bytes(&transposed), "transpose of {} on {device}", T::DTYPE);
        let mut copy = placed([columns, rows]);
        tegula_kernels::copy(&y.view(), &mut copy.view()).unwrap();
        assert!(bytes(&copy.read().unwrap()) == bytes(&transposed), "copy of {} on {device}", T::DTYPE);
    }
}

macro_rules! for_every_type {
    ($check:ident $(, $first:ty)?) => {{
        let checks: [fn(); 13] = [
            $check::<$($first,)? bool>, $check::<$($first,)? i8>, $check::<$($first,)? i16>,
            $check::<$($first,)? i32>, $check::<$($first,)? i64>, $check::<$($first,)? u8>,
            $check::<$($first,)? u16>, $check::<$($first,)? u32>, $check::<$($first,)? u64>,
            $check::<$($first,)? f16>, $check::<$($first,)? bf16>, $check::<$($first,)? f32>,
            $check::<$($first,)? f64>,
        ];
        // The types after these have tests of their own, in the `tegula` crate.
        assert_eq!(DType::ALL[checks.len()], DType::F8E4M3);
        checks.iter().for_each(|check| check());
    }};
}

#[test]
fn every_cast_rounds_once() {
    fn check_casts_from<T: Convert>() {
        for_every_type!(check_cast, T);
    }
    for_every_type!(check_casts_from);
}

#[test]
fn moves_keep_the_bits_of_every_type() {
    for_every_type!(check_moves);
}

/// Any other byte in a `&mut [bool]` would be undefined behaviour.
#[test]
fn a_stored_bool_is_zero_or_one_whatever_was_loaded() {
    let foreign: Vec<u8> = (0..=255).collect();
    for device in devices() {
        for kernel in [tegula_kernels::copy::<bool>, tegula_kernels::transpose::<bool>] {
            let [source, target] =
                [&foreign[..], &[9; 256]].map(|bytes| Tensor::from_slice(&device, bytes, [256]).unwrap());
            // SAFETY: both tensors have 16 × 16 bytes, and only these views use them until the launch ends.
            let (x, y) = unsafe {
                let x = View::from_raw_parts(&device, source.view().as_ptr().cast(), [16, 16], [16, 1]);
                (
                    x,
                    ViewMut::from_raw_parts(
                        &device,
                        target.view().as_ptr().cast_mut().cast(),
                        [16, 16],
                        [16, 1],
                    ),
                )
            };
            kernel(&x.unwrap(), &mut y.unwrap()).unwrap();
            let stored: [u8; 256] = target.to_vec().unwrap().try_into().unwrap();
            assert_eq!(stored, std::array::from_fn(|place| u8::from(place != 0)), "on {device}");
        }
    }
}

#[test]
fn copy() {
    with_matrices(|case, x| check("copy", case, &[x], &[], |x| x[0].iter().copied().map(exactly).collect()));
}

#[test]
fn transpose() {
    with_matrices(|case, x| {
        check("transpose", case, &[x], &[], |x| {
            let column = |column: usize| x[0].rows().map(move |row| exactly(row[column]));
            (0..x[0].columns()).flat_map(column).collect()
        });
    });
}
