//! Products whose narrow operands a processor multiplies several at a time, in each layout and with each remainder.

use tegula::prelude::*;
use tegula::{Number, bf16};

use crate::common::device;

#[kernel]
fn chosen_product<T: Number>(
    a: &[T; (m, k)],
    b: &[T; (choices, k, n)],
    c: &mut [T::Acc; (m, n)],
    choice: i64,
) {
    parallel((m, n), |(i, j)| c.store((i, j), dot(a.load((i, k)), b.load((choice, k, j)), k)));
}

/// The second of two matrices is chosen, and then a third, which reads as zeros.
fn check<T: Number>(element: impl Fn(u8) -> T, total: impl Fn(T::Acc) -> f64, exact: impl Fn(u8) -> f64) {
    let Some(cpu) = device("cpu") else { return };
    let mut random = fastrand::Rng::with_seed(1);
    let shapes = [[12, 70, 200], [12, 70, 203], [77, 90, 130], [77, 90, 133], [77, 90, 135]];
    for ([m, n, k], is_transposed) in shapes.into_iter().flat_map(|shape| [(shape, false), (shape, true)]) {
        let [a, b] = [m * k, 2 * k * n].map(|count| Vec::from_iter((0..count).map(|_| random.u8(..))));
        let upload = |bytes: &[u8], shape: &[usize]| {
            Tensor::from_slice(&cpu, &Vec::from_iter(bytes.iter().copied().map(&element)), shape).unwrap()
        };
        let (left, right) =
            (upload(&a, &[m, k]), upload(&b, &if is_transposed { [2, n, k] } else { [2, k, n] }));
        let right = right.view().permute(if is_transposed { [0, 2, 1] } else { [0, 1, 2] }).unwrap();
        let b_at = |l: usize, j: usize| b[k * n + if is_transposed { j * k + l } else { l * n + j }];
        let mut c = Tensor::<T::Acc>::zeros(&cpu, [m, n]).unwrap();
        for choice in [1, 2] {
            chosen_product(&left, &right, &mut c, choice).unwrap();
            for (place, actual) in c.to_vec().unwrap().into_iter().enumerate() {
                let terms = (0..k).map(|l| exact(a[place / n * k + l]) * exact(b_at(l, place % n)));
                let expected = if choice == 1 { terms.sum() } else { 0.0 };
                assert_eq!(total(actual), expected, "{m}×{n}×{k}, transposed: {is_transposed}, at {place}");
            }
        }
    }
}

#[test]
fn signed_bytes() {
    check(u8::cast_signed, f64::from, |byte| byte.cast_signed().into());
}

#[test]
fn unsigned_bytes() {
    check(|byte| byte, f64::from, f64::from);
}

#[test]
fn bf16_integers() {
    check(|byte| bf16::from_f32(byte.cast_signed().into()), f64::from, |byte| byte.cast_signed().into());
}
