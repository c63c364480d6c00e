//! Scatters and atomic updates.

use tegula::prelude::*;

use super::{assert_refused, assert_writes, vector};
use crate::common::{devices, keeps_subnormals};

#[kernel]
fn place(x: &[i64; n], places: &[i32; n], y: &mut [i64; m]) {
    parallel(n, |i| y.scatter_if(places.load(i), x.load(i), x.load(i).ne(13)));
}

#[test]
fn a_scatter_is_bounded_and_masked() {
    assert_writes([4], &[11, 0, 15, 10], |device, y| {
        place(&vector(device, &[10, 11, 12, 13, 14, 15]), &vector(device, &[3, 0, -1, 1, 4, 2]), y)
    });
}

#[test]
fn colliding_scatters_are_never_torn() {
    let x: Vec<i64> = (0..50_000).map(|half| half << 32 | half).collect();
    // The simulator would report these collisions as races.
    for device in devices().filter(|device| !device.is_gpu()) {
        let mut y = Tensor::zeros(&device, [1]).unwrap();
        place(&vector(&device, &x), &vector(&device, &vec![0; x.len()]), &mut y).unwrap();
        assert!(x[1..].contains(&y.to_vec().unwrap()[0]));
    }
}

#[test]
fn a_load_keeps_its_value_through_a_scatter_at_the_same_index() {
    #[kernel]
    fn mark(places: &[i32; n], y: &mut [i32; m]) {
        y.scatter(places.load(n), y.load(places.load(n)) + 1);
    }
    assert_writes([3], &[1, 1, 0], |device, y| mark(&vector(device, &[0, 1].repeat(40_000)), y));
}

#[test]
fn every_position_updates_once() {
    #[kernel]
    fn count(x: &[i32; n], bins: &mut [u32; m]) {
        parallel(n, |i| bins.atomic_add(x.load(i), 1));
        parallel(axis(4).each(), |_| bins.atomic_add(3, 1));
    }
    assert_writes([4], &[40_000, 0, 20_000, 4], |device, bins| {
        count(&vector(device, &[0, 2, -1, 0, 4].repeat(20_000)), bins)
    });
}

#[test]
fn an_atomic_sum_keeps_subnormals() {
    #[kernel]
    fn total(x: &[f32; (m, n)], y: &mut [f32; m]) {
        parallel((m, n.each()), |(i, j)| y.atomic_add(i, x.load((i, j))));
    }
    let (least, normal) = (f32::from_bits(1), f32::MIN_POSITIVE);
    let x = [[least; 3], [1.5 * normal, -normal, 0.0], [1.0, least, 2.0]].concat();
    for device in devices().filter(keeps_subnormals) {
        let mut y = Tensor::zeros(&device, [3]).unwrap();
        total(&Tensor::from_slice(&device, &x, [3, 3]).unwrap(), &mut y).unwrap();
        assert_eq!(y.to_vec().unwrap(), [3.0 * least, 0.5 * normal, 3.0]);
    }
}

#[test]
fn an_atomic_sum_of_narrow_floats_rounds_after_each_update() {
    #[kernel]
    fn count<T: Float>(ones: &[T; n], y: &mut [T; 1]) {
        parallel(n.each(), |i| y.atomic_add(0, ones.load(i)));
    }
    assert_writes([1], &[f16::from_f32(2048.0)], |device, y| count(&vector(device, &[f16::ONE; 2100]), y));
    assert_writes([1], &[bf16::from_f32(256.0)], |device, y| count(&vector(device, &[bf16::ONE; 300]), y));
}

#[test]
fn a_reduction_over_a_free_block_may_go_straight_to_its_atomic() {
    #[kernel]
    fn totals(x: &[f32; (m, n)], y: &mut [f32; 3]) {
        parallel((m, n), |(i, j)| y.atomic_add(0, x.load((i, j)).sum((i, j))));
        parallel(m, |i| y.atomic_min(1, x.load((i, n)).min((i, n))));
        parallel(n, |j| y.atomic_add(2, dot(x.load((0, j)), x.load((1, j)), j)));
    }
    assert_writes([3], &[60_000.0, -1.0, 100_000.0], |device, y| {
        totals(&Tensor::from_slice(device, &[3.0, -1.0].repeat(30_000), [3, 20_000])?, y)
    });
}

#[test]
fn an_atomic_maximum_of_floats_compares_floats() {
    #[kernel]
    fn raise<T: Float>(x: &[T; n], y: &mut [T; n]) {
        parallel(n, |i| y.atomic_max(i, x.load(i)));
    }
    fn check<T: Float + Into<f32>>(device: &Device, narrow: fn(f32) -> T) {
        let mut y = vector(device, &[-5.0, -5.0, 1.0, f32::NAN].map(narrow));
        raise(&vector(device, &[-0.0, -7.0, f32::NAN, 1.0].map(narrow)), &mut y).unwrap();
        let y: Vec<f32> = y.to_vec().unwrap().into_iter().map(Into::into).collect();
        assert!(y[..2] == [0.0, -5.0] && y[2].is_nan() && y[3].is_nan(), "{y:?}");
    }
    for device in devices() {
        check(&device, f32::from);
        check(&device, f16::from_f32);
    }
}

#[test]
fn one_nest_treats_a_tensor_in_one_way() {
    #[kernel]
    fn mixed(y: &mut [i32; n], #[constant] reads: bool) {
        parallel(n, |i| {
            y.atomic_add(i, 1);
            if reads { _ = y.load(i) } else { y.atomic_max(i, 2) }
        });
    }
    let help = "their order would be left to chance";
    assert_refused(
        mixed_kernel(true),
        "load",
        "one `parallel` cannot use both `atomic_add` and `load` on `y`",
        help,
    );
    let message = "one `parallel` cannot use both `atomic_add` and `atomic_max` on `y`";
    assert_refused(mixed_kernel(false), "atomic_max", message, help);
}

#[test]
fn any_other_use_of_a_reduction_over_a_free_block_is_refused() {
    #[kernel]
    fn misuse(x: &[f32; n], y: &mut [f32; n], #[constant] way: u8) {
        parallel(n, |i| {
            let total = x.load(i).sum(i);
            match way {
                0 => y.atomic_max(0, total),
                1 => y.atomic_add(0, total * 2.0),
                2 => y.atomic_add(i, total),
                3 => y.scatter(0, total),
                _ => {}
            }
        });
    }
    let message = "`sum` combines positions along the block of `n` (line N), so the result would depend on the block size";
    (0..5).for_each(|way| assert_refused(misuse_kernel(way), "sum", message, "use the whole axis"));
}

#[test]
fn small_integers_have_no_atomics() {
    #[kernel]
    fn bytes(y: &mut [u8; n]) {
        y.atomic_add(n, 1);
    }
    assert_refused(
        bytes_kernel(),
        "atomic_add",
        "`y` holds `u8`, which cannot be updated atomically",
        "use an integer",
    );
}
