//! Loops in which one product feeds another.

use tegula::prelude::*;

use super::{Arguments, weights};

agree! {
    a_reversed_chain,
    pinned_blocks_that_are_not_powers_of_two,
    one_tile_as_keys_and_values,
    three_products_in_a_loop,
    a_chain_in_nested_loops,
    one_query_for_two_loops,
    weights_for_two_products,
    a_total_that_starts_as_a_product,
    a_state_that_is_also_an_operand,
    a_fold_of_chains,
    a_scaled_maximum_under_a_window,
}

fn a_reversed_chain<T: Float<Wide = f32>>(Arguments { q, k, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel(m.tile(128), |i| {
        let total = serial(seen.tile(64).rev(), full((i, d), 1.0_f32), |total, j| {
            let scores = j.le(i + 70).select(dot(q.load((i, d)), k.load((j, d)), d), 0.0);
            mma(weights(scores), v.load((j, d)), total * 2.0 + j.start().cast::<f32>())
        });
        y.store((i, d), total);
    });
}

fn pinned_blocks_that_are_not_powers_of_two<T: Float<Wide = f32>>(
    Arguments { q, k, v, y, m, d, seen, .. }: Arguments<T>,
) {
    parallel(m.tile(96), |i| {
        let total = serial(seen.tile(40), zeros::<f32>((i, d)), |total, j| {
            mma(weights(dot(q.load((i, d)), k.load((j, d)), d)), v.load((j, d)), total)
        });
        y.store((i, d), total + i.number().cast::<f32>());
    });
}

fn one_tile_as_keys_and_values<T: Float<Wide = f32>>(Arguments { q, k, y, m, d, seen, .. }: Arguments<T>) {
    parallel(m, |i| {
        let total = serial(seen, zeros::<f32>((i, d)), |total, j| {
            let both = k.load((j, d));
            mma(weights(dot(q.load((i, d)), both, d)), both, total)
        });
        y.store((i, d), total);
    });
}

fn three_products_in_a_loop<T: Float<Wide = f32>>(Arguments { q, k, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel(m.tile(128), |i| {
        let query = q.load((i, d));
        let total = serial(seen, zeros::<f32>((i, d)), |total, j| {
            let (gate, up) = (dot(query, k.load((j, d)), d), dot(query, v.load((j, d)), d));
            mma(weights(gate * up), k.load((j, d)), total)
        });
        y.store((i, d), total);
    });
}

fn a_chain_in_nested_loops<T: Float<Wide = f32>>(Arguments { q, k, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel(m.tile(128), |i| {
        let total = serial(seen.tile(100), zeros::<f32>((i, d)), |total, outer| {
            serial(outer, total * 2.0, |total, j| {
                mma(weights(dot(q.load((i, d)), k.load((j, d)), d)), v.load((j, d)), total)
            })
        });
        y.store((i, d), total);
    });
}

fn one_query_for_two_loops<T: Float<Wide = f32>>(Arguments { q, k, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel(m, |i| {
        let query = q.load((i, d));
        let top = serial(seen, zeros::<f32>(i), |top, j| top.maximum(dot(query, k.load((j, d)), d).max(j)));
        let total = serial(seen, zeros::<f32>((i, d)), |total, j| {
            mma(weights(dot(query, k.load((j, d)), d) - top + 4.0), v.load((j, d)), total)
        });
        y.store((i, d), total);
    });
}

fn weights_for_two_products<T: Float<Wide = f32>>(Arguments { q, k, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel(m, |i| {
        let (first, second) =
            serial(seen, (zeros::<f32>((i, d)), zeros::<f32>((i, d))), |(first, second), j| {
                let shared = weights(dot(q.load((i, d)), k.load((j, d)), d));
                (mma(shared, k.load((j, d)), first), mma(shared, v.load((j, d)).abs(), second))
            });
        y.store((i, d), first - second);
    });
}

fn a_total_that_starts_as_a_product<T: Float<Wide = f32>>(
    Arguments { q, a, v, y, m, d, seen, .. }: Arguments<T>,
) {
    let e = d.alias();
    parallel(m, |i| {
        let hidden = weights::<T>(dot(a.load((i, seen)), v.load((seen, e)), seen));
        let start = dot(hidden, q.load((e, d)), e);
        y.store((i, d), serial(seen, start, |total, j| mma(a.load((i, j)), v.load((j, d)), total)));
    });
}

fn a_state_that_is_also_an_operand<T: Float<Wide = f32>>(Arguments { q, y, m, d, .. }: Arguments<T>) {
    let e = d.alias();
    serial(m.tile(32), zeros::<f32>((d, e)), |state, i| {
        let rows = q.load((i, d));
        y.store((i, e), dot(rows, weights(state), d));
        mma(rows, q.load((i, e)), state)
    });
}

fn a_fold_of_chains<T: Float<Wide = f32>>(Arguments { q, k, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel(m, |i| {
        let step =
            |total, j: Block| mma(weights(dot(q.load((i, d)), k.load((j, d)), d)), v.load((j, d)), total);
        y.store((i, d), fold(seen, zeros::<f32>((i, d)), step, |first, second| first + second));
    });
}

fn a_scaled_maximum_under_a_window<T: Float<Wide = f32>>(
    Arguments { q, k, v, y, m, d, seen, .. }: Arguments<T>,
) {
    let scale = (m.len() % 5 - 1).cast::<f32>() * -0.5;
    parallel(m.tile(128), |i| {
        let start = (full(i, -99.0_f32), zeros::<f32>((i, d)));
        let (top, total) = serial(seen.tile(32), start, |(top, total), j| {
            let is_near = j.gt(i - 140) & (j % 50).ne(7);
            let scores = is_near.select(dot(q.load((i, d)), k.load((j, d)), d) * scale, 3.0);
            let new_top = top.maximum(scores.max(j));
            (new_top, mma(weights(scores - new_top), v.load((j, d)), new_top.gt(top).select(-total, total)))
        });
        y.store((i, d), total + top);
    });
}
