//! Loops, carries, conditions and requirements.

use tegula::ErrorKind;
use tegula::prelude::*;

use super::{assert_writes, vector};
use crate::common::devices;

#[test]
fn serial_keeps_its_order_in_both_directions() {
    #[kernel]
    fn digits(x: &[i64; n], y: &mut [i64; 4]) {
        let zero = zeros::<i64>(());
        y.store(0, serial(n.each(), zero, |number, i| number * 10 + x.load(i)));
        y.store(1, serial(n.each().rev(), zero, |number, i| number * 10 + x.load(i)));
        y.store(2, serial(n.rev().tile(2), zero, |number, i| number * 10 + x.load(i).sum(i)));
        y.store(3, serial(n.tile(2).rev(), zero, |number, i| number * 10 + i.number()));
    }

    assert_writes([4], &[12345, 54321, 573, 210], |device, y| digits(&vector(device, &[1, 2, 3, 4, 5]), y));
    assert_writes([4], &[0; 4], |device, y| digits(&vector(device, &[]), y));
}

#[test]
fn serial_over_a_tuple_is_a_nest() {
    #[kernel]
    fn digits(x: &[i64; (m, n)], y: &mut [i64; ()]) {
        y.store((), serial((m.each(), n.each().rev()), zeros(()), |number, at| number * 10 + x.load(at)));
    }

    assert_writes([], &[2143], |device, y| digits(&Tensor::from_slice(device, &[1, 2, 3, 4], [2, 2])?, y));
}

#[test]
fn carries_nest_and_change_at_once() {
    #[kernel]
    fn fibonacci(y: &mut [i32; n], steps: usize) {
        parallel(n, |i| {
            let init = ([i.cast::<i32>(), full(i, 1)], full(i, false));
            let ([first, _], ran) = serial(axis(steps).each(), init, |([first, second], _), _| {
                ([second, first + second], full((), true))
            });
            y.store(i, ran.select(first, -1));
        });
    }

    assert_writes([4], &[5, 8, 11, 14], |_, y| fibonacci(y, 5));
    assert_writes([4], &[-1; 4], |_, y| fibonacci(y, 0));
}

#[test]
fn a_plain_for_is_unrolled() {
    #[kernel]
    fn power(x: &[f32; n], y: &mut [f32; n], #[constant] exponent: u32) {
        parallel(n, |i| {
            let mut product = full(i, 1.0);
            for _ in 0..exponent {
                product *= x.load(i);
            }
            y.store(i, product);
        });
    }

    assert_writes([2], &[8.0, -27.0], |device, y| power(&vector(device, &[2.0, -3.0]), y, 3));
    assert_writes([2], &[1.0, 1.0], |device, y| power(&vector(device, &[2.0, -3.0]), y, 0));
}

#[test]
fn when_skips_its_stores() {
    #[kernel]
    fn mark_rows(wanted: &[bool; m], y: &mut [u8; (m, n)]) {
        parallel(m.each(), |i| when(wanted.load(i), || y.store((i, n), 1)));
    }

    assert_writes([3, 2], &[1, 1, 0, 0, 1, 1], |device, y| {
        mark_rows(&vector(device, &[true, false, true]), y)
    });
}

#[test]
fn a_branch_has_the_axes_of_both_arms() {
    #[kernel]
    fn row_or_column(y: &mut [i64; (m, n)], by_row: bool) {
        parallel(m, |i| {
            let (position, offset) = branch(by_row, || (i.index(), full((), 10)), || (n.index(), zeros(n)));
            y.store((i, n), position + offset.sum(n));
        });
    }

    assert_writes([2, 2], &[20, 20, 21, 21], |_, y| row_or_column(y, true));
    assert_writes([2, 2], &[0, 1, 0, 1], |_, y| row_or_column(y, false));
}

#[test]
fn the_bounds_of_a_free_block_feed_ranges_and_conditions() {
    #[kernel]
    fn running_sum(x: &[i32; n], y: &mut [i32; n], from: i64) {
        parallel(n, |i| {
            when(i.end().gt(from), || {
                let earlier = n.range(0, i.end());
                y.store_if(i, earlier.le(i).select(x.load(earlier), 0).sum(earlier), i.ge(from));
            });
        });
    }

    assert_writes([7], &[0, 0, 0, 0, 5, 6, 7], |device, y| running_sum(&vector(device, &[1; 7]), y, 4));
}

#[test]
fn a_mean_may_count_a_range_made_from_a_free_block() {
    #[kernel]
    fn repeat(x: &[f32; n], y: &mut [f32; n]) {
        parallel(n, |i| {
            let earlier = n.range(0, i.end());
            y.store(i, full((i, earlier), x.load(i)).mean(earlier));
        });
    }

    let x = [1.0, 2.0, 3.0, 4.0];
    assert_writes([4], &x, |device, y| repeat(&vector(device, &x), y));
}

#[test]
fn a_requirement_stops_the_launch_before_any_write() {
    #[kernel]
    fn fill(y: &mut [i64; n], step: i64) {
        parallel(n, |i| {
            y.store(i, step);
            require((n.len() % step).eq(0), "whole steps");
        });
    }

    assert_writes([4], &[2; 4], |_, y| fill(y, 2));
    for device in devices() {
        let mut y = vector(&device, &[9; 4]);
        let error = fill(&mut y, 3).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Argument);
        assert!(error.message().contains("whole steps"), "{error}");
        assert!(error.to_string().contains("require((n.len() % step).eq(0)"), "{error}");
        assert_eq!(y.to_vec().unwrap(), [9; 4]);
    }
}
