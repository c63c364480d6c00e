//! Operands that are shared, shifted or gathered.

use tegula::prelude::*;

use super::{Arguments, weights};

agree! {
    one_operand_for_two_totals,
    a_shared_operand_meets_a_later_reduction,
    a_shared_operand_meets_an_earlier_product,
    shifted_windows,
    a_shared_operand_meets_what_was_just_stored,
    indices_that_wrap,
    gathered_and_masked_operands,
    a_product_of_a_product_in_scratch,
    every_other_row,
    rows_in_pages,
    operands_worked_out_from_shared_elements,
}

fn one_operand_for_two_totals<T: Float<Wide = f32>>(Arguments { a, k, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel((m, d), |(i, e)| {
        let (gate, up) = serial(seen, (zeros::<f32>((i, e)), zeros::<f32>((i, e))), |(gate, up), j| {
            let left = a.load((i, j));
            (mma(left, k.load((j, e)), gate), mma(left, v.load((j, e)).abs(), up))
        });
        y.store((i, e), gate * up);
    });
}

fn a_shared_operand_meets_a_later_reduction<T: Float<Wide = f32>>(
    Arguments { a, k, v, y, m, d, seen, .. }: Arguments<T>,
) {
    parallel(m, |i| {
        let total = serial(seen.tile(32), zeros::<f32>((i, d)), |total, j| {
            let left = a.load((i, j)).abs();
            let total = mma(left, k.load((j, d)), total);
            let values = v.load((j, d));
            mma(left, values - values.max(d), total)
        });
        y.store((i, d), total);
    });
}

fn a_shared_operand_meets_an_earlier_product<T: Float<Wide = f32>>(
    Arguments { q, y, m, d, .. }: Arguments<T>,
) {
    let e = d.alias();
    parallel(m.tile(64), |i| {
        let rows = q.load((i, d));
        let gram = dot(rows, q.load((i, e)), i);
        y.store((i, e), dot(rows, weights(gram), d));
    });
}

fn shifted_windows<T: Float<Wide = f32>>(Arguments { a, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel((m, d), |(i, e)| {
        y.store((i - 3, e + 8), dot(a.load((i - 5, seen)), v.load((seen, e - 8)), seen) + 1.0);
    });
}

fn a_shared_operand_meets_what_was_just_stored<T: Float<Wide = f32>>(
    Arguments { q, y, m, d, .. }: Arguments<T>,
) {
    let (e, row) = (d.alias(), axis(16));
    let kept = scratch::<T>((m, d));
    parallel(m.tile(32), |i| {
        let left = q.load((i, row)).abs();
        let first = dot(left, q.load((i, e)).abs(), i);
        kept.store((i, d), q.load((i, d)));
        let second = dot(left, kept.load((i, e)), i);
        y.store((i, e), q.load((i, e)).cast::<f32>() + (first + second).sum(row));
    });
}

fn indices_that_wrap<T: Float<Wide = f32>>(Arguments { a, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel((m, d), |(i, e)| {
        let far = seen.len() * (1_i64 << 32);
        let total = serial(seen, zeros::<f32>((i, e)), |total, j| {
            let total = mma(a.load((i + far, j)), v.load((j, e)), total);
            let is_kept = (j + (i64::MAX - 20)).gt(i);
            mma(is_kept.select(a.load((i + i64::MAX + i64::MAX, j)), 0.0), v.load((j, e)), total)
        });
        y.store((i, e), total);
    });
}

fn gathered_and_masked_operands<T: Float<Wide = f32>>(
    Arguments { q, a, v, y, m, d, seen, .. }: Arguments<T>,
) {
    parallel((m.tile(32), d), |(i, e)| {
        let rows = q.load((i, 0)).cast::<i64>().cumsum(i) + 2;
        let total = serial(seen, zeros::<f32>((i, e)), |total, j| {
            mma(a.load((rows, j)), v.load_if((j, e), (j % 3).ne(0), 0.0), total)
        });
        y.store((i, e), total);
    });
}

fn a_product_of_a_product_in_scratch<T: Float<Wide = f32>>(
    Arguments { q, a, v, y, m, d, seen, .. }: Arguments<T>,
) {
    let (hidden, inner) = (scratch::<T>((m, d)), d.alias());
    parallel((m, d), |(i, e)| {
        hidden.store((i, e), weights::<T>(dot(a.load((i, seen)), v.load((seen, e)), seen) + 1.0))
    });
    parallel((m, d), |(i, e)| y.store((i, e), dot(hidden.load((i, inner)), q.load((e, inner)), inner)));
}

fn every_other_row<T: Float<Wide = f32>>(Arguments { a, v, y, m, d, seen, .. }: Arguments<T>) {
    parallel((m, d), |(i, e)| y.store((i, e), dot(a.load((i * 2 - 3, seen)), v.load((seen, e)), seen)));
}

/// Some pages lie outside `q`.
fn rows_in_pages<T: Float<Wide = f32>>(Arguments { q, a, y, m, d, seen, .. }: Arguments<T>) {
    parallel((m, d), |(i, e)| {
        let total = serial(seen, zeros::<f32>((i, e)), |total, j| {
            let page = q.load((j / 8, 0)).cast::<i64>() + (j >> 4);
            mma(a.load((i, j)), q.load((page * 8 + j % 8, e)), total)
        });
        y.store((i, e), total);
    });
}

fn operands_worked_out_from_shared_elements<T: Float<Wide = f32>>(
    Arguments { q, a, v, y, m, d, seen, .. }: Arguments<T>,
) {
    parallel((m, d), |(i, e)| {
        let total = serial(seen, zeros::<f32>((i, e)), |total, j| {
            let along_rows = q.load((j, e / 2)) * q.load((j / 16, e)) + 1.0;
            let across_rows = q.load((i / 4, j)).abs() - a.load((i, j));
            mma(across_rows, v.load((j, e)), mma(a.load((i, j)), along_rows, total))
        });
        y.store((i, e), total);
    });
}
