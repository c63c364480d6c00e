//! `sort` and `top_k`, against the standard library's stable sort.

use std::cmp::Ordering;

use tegula::{Float, Tensor, bf16};
use tegula_testing::devices;

/// Rows and columns: short and long enough for every way of ordering.
const SHAPES: [[usize; 2]; 7] = [[3, 0], [1, 1], [5, 7], [4, 160], [3, 161], [4, 3001], [1, 16_411]];

/// A row with ties and every kind of special value, a plain one, a rising one, and then constant ones.
fn rows([rows, cols]: [usize; 2]) -> Vec<f32> {
    let special = [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0, 1e-40, 2.5];
    let mut random = fastrand::Rng::with_seed(cols as u64);
    let element = |place: usize| match place / cols {
        0 => special.get(random.usize(..40)).copied().unwrap_or(random.f32() * 200.0 - 100.0),
        1 => random.f32(),
        2 => (place / 2) as f32,
        _ => f32::NEG_INFINITY,
    };
    (0..rows * cols).map(element).collect()
}

fn ascending(left: f32, right: f32) -> Ordering {
    left.partial_cmp(&right).unwrap_or(left.is_nan().cmp(&right.is_nan()))
}

/// Checks `top_k` if there is a `k`, and else `sort`.
fn check<T: Float + Into<f32>>(narrow: fn(f32) -> T, shape: [usize; 2], k: Option<usize>) {
    let (x, [count, cols]) = (Vec::from_iter(rows(shape).into_iter().map(narrow)), shape);
    let mut expected = Vec::new();
    for row in 0..count {
        let mut entries: Vec<(f32, i64)> =
            x[row * cols..][..cols].iter().map(|&value| value.into()).zip(0..).collect();
        entries.sort_by(
            |left, right| if k.is_some() { ascending(right.0, left.0) } else { ascending(left.0, right.0) },
        );
        entries.resize(k.unwrap_or(cols), (f32::NEG_INFINITY, -1));
        expected.extend(entries.into_iter().map(|(value, position)| (value.to_bits(), position)));
    }
    for device in devices() {
        let (x, outputs) = (Tensor::from_slice(&device, &x, shape).unwrap(), [count, k.unwrap_or(cols)]);
        let (mut values, mut positions) =
            (Tensor::<T>::zeros(&device, outputs).unwrap(), Tensor::zeros(&device, outputs).unwrap());
        let launch = if k.is_some() { tegula_kernels::top_k } else { tegula_kernels::sort };
        launch(&x, &mut values, &mut positions).unwrap();
        let bits = values.to_vec().unwrap().into_iter().map(|value| Into::<f32>::into(value).to_bits());
        assert_eq!(Vec::from_iter(bits.zip(positions.to_vec().unwrap())), expected, "{shape:?}, {k:?}");
    }
}

#[test]
fn sort_is_stable_and_puts_nan_last() {
    SHAPES.into_iter().for_each(|shape| check(f32::from, shape, None));
    check(bf16::from_f32, [4, 3001], None);
}

#[test]
fn top_k_is_stable_and_marks_what_is_missing() {
    SHAPES.into_iter().for_each(|shape| check(f32::from, shape, Some(8)));
    [0, 1, 32, 33, 64, 100].into_iter().for_each(|k| check(f32::from, [4, 3001], Some(k)));
    check(bf16::from_f32, [4, 3001], Some(8));
}

/// The last chunk of each is shorter than `k`.
#[test]
fn top_k_of_long_rows_is_shared_out() {
    check(f32::from, [4, (1 << 17) + 3], Some(8));
    check(bf16::from_f32, [1, (1 << 17) + 40], Some(50));
}

/// A GPU sorts chunks and merges them. Ties run across the chunks, and the last is short.
#[test]
fn long_rows_are_sorted_by_many_programs() {
    check(bf16::from_f32, [4, 8200], None);
    check(f32::from, [1, 9000], Some(1500));
}
