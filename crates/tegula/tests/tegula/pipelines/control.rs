//! Products under branches, in the host's loops and in nested grids.

use tegula::prelude::*;

use super::{Arguments, weights};

agree! {
    a_product_under_a_branch,
    a_product_in_a_host_loop,
    a_host_loop_with_loaded_bounds,
    rows_that_choose_their_own_ranges,
    a_carry_that_moves_the_window,
    a_nest_after_a_product,
    a_total_stored_in_every_step,
    ranges_that_are_always_empty,
    blocks_of_one_and_of_any_length,
}

fn a_product_under_a_branch<T: Float<Wide = f32>>(Arguments { a, k, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel(m, |i| {
        let total = serial(seen.tile(32), zeros::<f32>((i, d)), |total, j| {
            let left = a.load((i, j));
            let is_odd = (j.number() % 2).eq(1);
            branch(is_odd, || mma(left, k.load((j, d)), total), || mma(left, v.load((j, d)), total + 1.0))
        });
        y.store((i, d), total);
    });
}

fn a_product_in_a_host_loop<T: Float<Wide = f32>>(Arguments { a, v, y, m, d, seen, .. }: Arguments<T>) {
    serial(seen.tile(72).rev(), (), |(), j| {
        parallel((m, d), |(i, e)| y.store((i, e), mma(a.load((i, j)), v.load((j, e)), y.load((i, e)) * 2.0)));
    });
}

fn a_host_loop_with_loaded_bounds<T: Float<Wide = f32>>(
    Arguments { q, a, v, y, m, d, seen, .. }: Arguments<T>,
) {
    let end = q.load((m, d)).abs().cast::<i64>().sum((m, d)) % 150;
    serial(seen.range(0, end).tile(48), full((), 1.0_f32), |factor, j| {
        let step = |(i, e): (Block, Block)| {
            y.store((i, e), dot(a.load((i, j)), v.load((j, e)), j) * factor + y.load((i, e)));
        };
        when(y.load((0, 0)).lt(3.0), || parallel((m, d), step));
        factor + 1.0
    });
}

fn rows_that_choose_their_own_ranges<T: Float<Wide = f32>>(
    Arguments { q, k, v, y, m, d, seen, .. }: Arguments<T>,
) {
    parallel(m.tile(16), |i| {
        let first = q.load((i.start(), 0)).cast::<i64>();
        when(first.ne(0), || {
            let total = serial(seen.range(first * 20, i.end()), zeros::<f32>((i, d)), |total, j| {
                mma(weights(dot(q.load((i, d)), k.load((j, d)), d)), v.load((j, d)), total)
            });
            y.store((i, d), total);
        });
    });
}

fn a_carry_that_moves_the_window<T: Float<Wide = f32>>(Arguments { q, a, y, m, d, seen, .. }: Arguments<T>) {
    serial(axis(3).each(), full((), 0_i64), |shift, _| {
        parallel((m, d), |(i, e)| y.store((i, e), y.load((i, e)) * 2.0));
        let (rows, columns) = (m.range(0, 16), d.range(0, 16));
        let total = serial(seen.tile(64), zeros::<f32>((rows, columns)), |total, j| {
            mma(a.load((rows + shift, j)), q.load((j, columns)), total)
        });
        y.store((rows, columns), total + y.load((rows, columns)));
        shift + 1
    });
}

fn a_nest_after_a_product<T: Float<Wide = f32>>(Arguments { q, a, v, y, m, d, seen, .. }: Arguments<T>) {
    let inner = d.alias();
    parallel(m.tile(64), |i| {
        let hidden = weights::<T>(dot(a.load((i, seen)), v.load((seen, inner)), seen));
        parallel(d.tile(24), |e| y.store((i, e), dot(hidden, q.load((e, inner)), inner)));
    });
}

fn a_total_stored_in_every_step<T: Float<Wide = f32>>(Arguments { a, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel((m, d), |(i, e)| {
        serial(seen.tile(32), zeros::<f32>((i, e)), |total, j| {
            let total = mma(a.load((i, j)), v.load((j, e)), total);
            y.store((i, e), total);
            total
        });
    });
}

fn ranges_that_are_always_empty<T: Float<Wide = f32>>(Arguments { a, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel((m, d), |(i, e)| {
        let [first, second] = [axis(0), seen.range(5, 5)].map(|j| dot(a.load((i, j)), v.load((j, e)), j));
        y.store((i, e), first + second + 1.0);
    });
}

fn blocks_of_one_and_of_any_length<T: Float<Wide = f32>>(
    Arguments { a, v, y, m, d, seen, .. }: Arguments<T>,
) {
    parallel((m.tile(1_i64 << 40), d), |(i, e)| {
        let step = |total, j: Block| mma(a.load((i, j)), v.load((j, e)), total);
        let total = serial(seen.tile(1), zeros::<f32>((i, e)), step);
        y.store((i, e), serial(seen.tile(1_i64 << 40), total, step));
    });
}
