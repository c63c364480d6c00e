//! Axes, blocks, indices, loads and stores.

use tegula::prelude::*;

use super::{assert_writes, vector};

#[test]
fn a_range_is_clamped_and_keeps_its_positions() {
    #[kernel]
    fn mark(y: &mut [i64; n], start: i64, end: i64) {
        let part = n.range(start, end);
        parallel(part, |i| y.store(i, i + 10 * part.len()));
    }

    assert_writes([5], &[0, 21, 22, 0, 0], |_, y| mark(y, 1, 3));
    assert_writes([3], &[30, 31, 32], |_, y| mark(y, i64::MIN, i64::MAX));
    assert_writes([3], &[0; 3], |_, y| mark(y, 2, 1));
    assert_writes([3], &[0; 3], |_, y| mark(y, 7, 9));
}

#[test]
fn a_range_of_a_range_stays_within_both() {
    #[kernel]
    fn mark(y: &mut [bool; n]) {
        y.store(n.range(1, 4).range(2, 9), true);
    }

    assert_writes([5], &[false, false, true, true, false], |_, y| mark(y));
}

#[test]
fn an_axis_of_negative_extent_is_empty() {
    #[kernel]
    fn count(y: &mut [i64; 2], extent: i32) {
        let made = axis(extent);
        y.store(0, made.len());
        y.store(1, (made + 1).sum(made));
    }

    assert_writes([2], &[4, 10], |_, y| count(y, 4));
    assert_writes([2], &[0, 0], |_, y| count(y, -4));
}

#[test]
fn an_alias_is_a_second_axis_and_index_gives_the_diagonal() {
    #[kernel]
    fn minus_diagonal(x: &[i32; (n, n)], y: &mut [i32; (n, n)]) {
        let other = n.alias();
        y.store((n, other), x.load((n, other)) - x.load((n, n.index())));
    }

    assert_writes([2, 2], &[0, 1, -5, 0], |device, y| {
        minus_diagonal(&Tensor::from_slice(device, &[1, 2, 4, 9], [2, 2])?, y)
    });
}

#[test]
fn a_pinned_block_has_bounds_and_a_number() {
    #[kernel]
    fn block_facts(x: &[i64; n], y: &mut [i64; (blocks, 3)]) {
        parallel(n.range(1, n.len()).tile(4), |i| {
            y.store((i.number(), 0), i.start());
            y.store((i.number(), 1), i.end());
            y.store((i.number(), 2), x.load(i).sum(i));
        });
    }

    assert_writes([2, 3], &[1, 5, 4, 5, 7, 2], |device, y| block_facts(&vector(device, &[1; 7]), y));
}

#[test]
fn a_block_may_be_pinned_to_more_than_any_extent() {
    #[kernel]
    fn total(x: &[i32; n], y: &mut [i32; 1]) {
        parallel(n.tile(usize::MAX), |i| y.store(i.number(), x.load(i).sum(i)));
    }

    assert_writes([1], &[6], |device, y| total(&vector(device, &[1, 2, 3]), y));
}

#[test]
fn a_block_is_a_span() {
    #[kernel]
    fn positions(y: &mut [i64; (3, n)]) {
        parallel(n, |i| parallel(i, |part| y.store((0, part), part)));
        parallel(n, |i| serial(i.each(), (), |(), one| y.store((1, one), one)));
        parallel(n.tile(2), |i| {
            let other = i.alias();
            y.store((2, i), (i * other).sum(other));
        });
    }

    assert_writes([3, 5], &[0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 0, 1, 10, 15, 16], |_, y| positions(y));
}

#[test]
fn each_dimension_is_bounded_on_its_own() {
    #[kernel]
    fn shifted(x: &[i32; (m, n)], y: &mut [i32; (m, n)], by: i64) {
        parallel((m, n), |(i, j)| y.store((i, j), x.load_or((i, j + by), -1)));
    }

    let launch = |by| {
        move |device: &Device, y: &mut Tensor<i32>| {
            shifted(&Tensor::from_slice(device, &[1, 2, 3, 4], [2, 2])?, y, by)
        }
    };
    assert_writes([2, 2], &[2, -1, 4, -1], launch(1));
    assert_writes([2, 2], &[-1, 1, -1, 3], launch(-1));
}

#[test]
fn any_integer_tile_is_an_index() {
    #[kernel]
    fn gather<I: Integer>(table: &[f32; entries], ids: &[I; n], y: &mut [f32; n]) {
        parallel(n, |i| y.store(i, table.load(ids.load(i))));
    }

    let table = [5.0, 6.0, 7.0];
    assert_writes([3], &[7.0, 0.0, 0.0], |device, y| {
        gather(&vector(device, &table), &vector(device, &[2i8, -1, 3]), y)
    });
    assert_writes([3], &[6.0, 0.0, 0.0], |device, y| {
        gather(&vector(device, &table), &vector(device, &[1, u64::MAX, (1 << 63) + 1]), y)
    });
}

#[test]
fn a_huge_unsigned_bound_is_not_negative() {
    #[kernel]
    fn mark(y: &mut [bool; n], end: u64) {
        y.store(n.range(1, end), true);
    }

    assert_writes([3], &[false, true, true], |_, y| mark(y, u64::MAX));
}

#[test]
fn masks_skip_reads_and_writes() {
    #[kernel]
    fn masked(x: &[i32; n], y: &mut [i32; n]) {
        parallel(n, |i| y.store_if(i, x.load_if(i, (i % 2).eq(0), -i.cast::<i32>()), i.ne(2)));
    }

    assert_writes([5], &[10, -1, 0, -3, 50], |device, y| masked(&vector(device, &[10, 20, 30, 40, 50]), y));
}

#[test]
fn a_store_repeats_its_value_and_drops_what_falls_outside() {
    #[kernel]
    fn fill(y: &mut [i64; (m, n)]) {
        parallel(m, |i| y.store((i, n + 1), i + 7));
    }

    assert_writes([2, 3], &[0, 7, 7, 0, 8, 8], |_, y| fill(y));
}

#[test]
fn a_load_is_a_snapshot() {
    #[kernel]
    fn swap_halves(y: &mut [i64; n]) {
        let half = axis(n.len() / 2);
        y.store(n, n);
        parallel(half, |i| {
            let (low, high) = (y.load(i), y.load(i + half.len()));
            y.store(i, high);
            y.store(i + half.len(), low);
        });
    }

    assert_writes([8], &[4, 5, 6, 7, 0, 1, 2, 3], |_, y| swap_halves(y));
}

#[test]
fn scratch_is_zero_at_each_launch() {
    #[kernel]
    fn accumulate(y: &mut [i32; n]) {
        let totals = scratch::<i32>(n);
        parallel(n, |i| totals.store(i, totals.load(i) + 1));
        parallel(n, |i| y.store(i, totals.load(n.len() - 1 - i)));
    }

    assert_writes([4], &[1; 4], |_, y| accumulate(y).and_then(|()| accumulate(y)));
}
