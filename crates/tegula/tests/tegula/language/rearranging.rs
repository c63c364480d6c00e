//! `at`, `rename`, `sort` and `top_k`.

use tegula::prelude::*;

use super::{assert_refused, assert_writes, vector};

#[test]
fn at_takes_positions_and_gives_zero_outside() {
    #[kernel]
    fn pick(x: &[i32; n], places: &[i64; m], y: &mut [i32; m]) {
        let middle = n.range(1, 4);
        y.store(m, (x.load(middle).cumsum(middle) + 100).at(middle, places.load(m)));
    }
    assert_writes([6], &[109, 0, 102, 0, 0, 105], |device, y| {
        pick(&vector(device, &[1, 2, 3, 4, 5]), &vector(device, &[3, 0, 1, 4, i64::MIN, 2]), y)
    });
}

#[test]
fn rename_lets_a_tile_meet_itself() {
    #[kernel]
    fn differences(x: &[i32; n], y: &mut [i32; (n, n)]) {
        let (sums, other) = (x.load(n).cumsum(n), n.alias());
        y.store((n, other), sums - sums.rename(n, other));
    }
    assert_writes([3, 3], &[0, -2, -6, 2, 0, -4, 6, 4, 0], |device, y| {
        differences(&vector(device, &[1, 2, 4]), y)
    });
}

#[test]
fn orders_give_the_positions_of_the_original_axis() {
    #[kernel]
    fn ordered(x: &[i8; n], y: &mut [i64; (4, n)]) {
        let (tail, ranks) = (n.range(1, 99), n.alias());
        let ((rising, from), (falling, best)) = (x.load(tail).sort(tail), x.load(tail).top_k(tail, ranks));
        y.store((0, tail), rising.cast());
        y.store((1, tail), from);
        y.store((2, ranks), falling.cast());
        y.store((3, ranks), best);
    }
    let expected = [[0, -128, -3, 7, 7], [0, 4, 2, 1, 3], [7, 7, -3, -128, -128], [1, 3, 2, 4, -1]].concat();
    assert_writes([4, 5], &expected, |device, y| ordered(&vector(device, &[9, 7, -3, 7, -128]), y));
}

#[test]
fn a_long_row_is_sorted_in_place_by_keys_that_depend_on_all_of_it() {
    #[kernel]
    fn order_distances(x: &[i64; (m, n)], y: &mut [i64; (m, n)]) {
        parallel((m, n), |at| y.store(at, x.load(at)));
        parallel(m.each(), |r| {
            let row = y.load((r, n));
            let (distances, from) = (row.max(n) - row).sort(n);
            y.store((r, n), distances + from);
        });
    }
    const LENGTH: usize = 8300;
    let x = Vec::from_iter((0..2 * LENGTH as i64).map(|at| (at * 7919 % 1009) << 40));
    let mut expected = Vec::new();
    for row in x.chunks(LENGTH) {
        let greatest = row.iter().max().unwrap();
        let mut entries = Vec::from_iter((0..).zip(row).map(|(at, element)| greatest - element + at));
        entries.sort_unstable();
        expected.extend(entries);
    }
    assert_writes([2, LENGTH], &expected, |device, y| {
        order_distances(&Tensor::from_slice(device, &x, [2, LENGTH])?, y)
    });
}

#[test]
fn mistaken_axes_are_refused() {
    #[kernel]
    fn mistaken(x: &[f32; (m, n)], #[constant] way: u8) {
        match way {
            0 => _ = x.load((0, n)).rename(n, m),
            1 => _ = x.load((m, n)).top_k(n, m),
            _ => parallel(n, |j| _ = x.load((0, j)).sort(j)),
        }
    }
    assert_refused(
        mistaken_kernel(0),
        "rename",
        "`rename` keeps the positions, but `m` is not an alias of `n`",
        "make one",
    );
    assert_refused(mistaken_kernel(1), "top_k", "`top_k` would give the tile `m` twice", "use an `alias()`");
    let message = "`sort` combines positions along the block of `n` (line N), so the result would depend on the block size";
    assert_refused(mistaken_kernel(2), "sort", message, "use the whole axis");
}
