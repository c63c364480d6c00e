//! `fold`, and reductions and scans with a `combine`.

use tegula::prelude::*;

use super::{assert_refused, assert_writes, vector};

/// `h ↦ a · h + b`, and then another such step.
fn compose<T: Number>((a, b): (Tile<T>, Tile<T>), (c, d): (Tile<T>, Tile<T>)) -> (Tile<T>, Tile<T>) {
    (a * c, b * c + d)
}

#[test]
fn runs_are_merged_in_order() {
    #[kernel]
    fn hash(x: &[u32; (rows, n)], y: &mut [u32; rows], #[constant] backwards: bool) {
        parallel(rows, |r| {
            let span = if backwards { n.each().rev() } else { n.each() };
            let step = |so_far, j| compose(so_far, (full((), 31), x.load((r, j))));
            y.store(r, fold(span, (full(r, 1), zeros(r)), step, compose).1);
        });
    }
    for (length, backwards) in [(0, false), (10, true), (70_001, false), (70_001, true)] {
        let x: Vec<u32> = (0..2 * length as u32).map(|value| value.wrapping_mul(value)).collect();
        let expected = [0, length].map(|start| {
            let element = |step| x[start + if backwards { length - 1 - step } else { step }];
            (0..length).fold(0_u32, |hash, step| hash.wrapping_mul(31).wrapping_add(element(step)))
        });
        assert_writes([2], &expected, |device, y| {
            hash(&Tensor::from_slice(device, &x, [2, length])?, y, backwards)
        });
    }
}

#[test]
fn a_fold_takes_a_tuple_of_spans() {
    #[kernel]
    fn digits(x: &[i64; (m, n)], y: &mut [i64; ()]) {
        let step = |so_far, (i, j)| compose(so_far, (full((), 10), x.load((i, j))));
        y.store((), fold((m.each(), n.each()), (full((), 1), zeros(())), step, compose).1);
    }
    assert_writes([], &[12_345_678], |device, y| {
        digits(&Tensor::from_slice(device, &[1, 2, 3, 4, 5, 6, 7, 8], [4, 2])?, y)
    });
}

#[test]
fn a_fold_cannot_write() {
    #[kernel]
    fn running(y: &mut [f32; n]) {
        fold(n, (), |(), i| y.store(i, 1.0), |(), ()| ());
    }
    let message = "`y` cannot be written inside a `fold`, whose steps may run at once";
    assert_refused(running_kernel(), "store", message, "write its result afterwards");
}

#[test]
fn a_scan_never_swaps_operands() {
    #[kernel]
    fn recur(a: &[i32; n], y: &mut [i32; n], #[constant] backwards: bool) {
        let steps = (a.load(n), full((), 1));
        y.store(n, if backwards { scan(n.rev(), steps, compose) } else { scan(n, steps, compose) }.1);
    }
    assert_writes([3], &[1, 4, 21], |device, y| recur(&vector(device, &[2, 3, 5]), y, false));
    assert_writes([3], &[9, 4, 1], |device, y| recur(&vector(device, &[2, 3, 5]), y, true));
    for length in [0, 1, 31, 33, 65] {
        let mut a: Vec<i32> = (0..length).map(|place| 2 * place + 3).collect();
        let mut state = 0_i32;
        let advance = |&factor: &i32| {
            state = state.wrapping_mul(factor).wrapping_add(1);
            state
        };
        let mut expected: Vec<i32> = a.iter().map(advance).collect();
        for backwards in [false, true] {
            assert_writes([a.len()], &expected, |device, y| recur(&vector(device, &a), y, backwards));
            a.reverse();
            expected.reverse();
        }
    }
}

#[test]
fn a_reduction_joins_tuples_of_mixed_types() {
    /// The greatest element, and how often it occurs.
    #[kernel]
    fn peak(x: &[f32; (m, n)], y: &mut [f32; 2]) {
        let identity = (full::<f32>((), f32::NEG_INFINITY), zeros::<i64>(()));
        let (top, count) = reduce((m, n), (x.load((m, n)), full((), 1)), identity, |first, second| {
            let top = first.0.maximum(second.0);
            (top, first.0.eq(top).select(first.1, 0) + second.0.eq(top).select(second.1, 0))
        });
        y.store(0, top);
        y.store(1, count.cast());
    }
    let x: Vec<f32> = (0..123).map(|place| -f32::from(place % 10_u8) - 1.0).collect();
    assert_writes([2], &[-1.0, 13.0], |device, y| peak(&Tensor::from_slice(device, &x, [3, 41])?, y));
    assert_writes([2], &[f32::NEG_INFINITY, 0.0], |device, y| peak(&Tensor::zeros(device, [3, 0])?, y));
}

#[test]
fn a_combine_is_elementwise() {
    #[kernel]
    fn odd(x: &[f32; n], y: &mut [f32; n], #[constant] loads: bool) {
        let row = x.load(n);
        y.store(n, scan(n, row, |first, second| first + second * if loads { x.load(0) } else { row }));
    }
    let message = "the `combine` of `scan` may use only elementwise operations";
    assert_refused(odd_kernel(true), "load", message, "work this out beforehand");
    let message = "a result of the `combine` of `scan` must have no axes, but this one has `n`";
    assert_refused(odd_kernel(false), "scan", message, "put the tiles that it needs");
}
