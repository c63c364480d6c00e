//! Kernels that work along each row.

use tegula::prelude::*;

/// The sum of each row.
#[kernel]
pub fn sum<T: Float>(x: &[T; (rows, cols)], y: &mut [T; rows]) {
    parallel(rows, |r| y.store(r, x.load((r, cols)).sum(cols)));
}

/// The greatest element of each row. NaN wins.
#[kernel]
pub fn max<T: Float>(x: &[T; (rows, cols)], y: &mut [T; rows]) {
    parallel(rows, |r| y.store(r, x.load((r, cols)).max(cols)));
}

/// The least element of each row. NaN wins.
#[kernel]
pub fn min<T: Float>(x: &[T; (rows, cols)], y: &mut [T; rows]) {
    parallel(rows, |r| y.store(r, x.load((r, cols)).min(cols)));
}

/// The sum of the absolute values of each row.
#[kernel]
pub fn abs_sum<T: Float>(x: &[T; (rows, cols)], y: &mut [T; rows]) {
    parallel(rows, |r| y.store(r, x.load((r, cols)).cast::<T::Wide>().abs().sum(cols).cast()));
}

/// The greatest absolute value of each row. NaN wins.
#[kernel]
pub fn abs_max<T: Float>(x: &[T; (rows, cols)], y: &mut [T; rows]) {
    parallel(rows, |r| y.store(r, x.load((r, cols)).cast::<T::Wide>().abs().max(cols).cast()));
}

/// The column of each row's first NaN, or else of its first maximum; −1 if rows are empty.
#[kernel]
pub fn argmax<T: Float>(x: &[T; (rows, cols)], y: &mut [i64; rows]) {
    parallel(rows, |r| y.store(r, x.load((r, cols)).argmax(cols)));
}

/// The inclusive running sum of each row.
#[kernel]
pub fn cumsum<T: Float>(x: &[T; (rows, cols)], y: &mut [T; (rows, cols)]) {
    parallel(rows, |r| y.store((r, cols), x.load((r, cols)).cumsum(cols)));
}

/// The inclusive running maximum of each row. NaN wins.
#[kernel]
pub fn cummax<T: Float>(x: &[T; (rows, cols)], y: &mut [T; (rows, cols)]) {
    parallel(rows, |r| y.store((r, cols), x.load((r, cols)).cummax(cols)));
}

/// The softmax of each row.
#[kernel]
pub fn softmax<T: Float>(x: &[T; (rows, cols)], y: &mut [T; (rows, cols)]) {
    parallel(rows, |r| y.store((r, cols), softmax_along(x.load((r, cols)).cast::<T::Wide>(), cols).cast()));
}

/// The softmax of each row over the positions where `mask` is true. Every other position gets 0.
#[kernel]
pub fn masked_softmax<T: Float>(
    x: &[T; (rows, cols)],
    mask: &[bool; (rows, cols)],
    y: &mut [T; (rows, cols)],
) {
    parallel(rows, |r| {
        let kept = mask.load((r, cols));
        let scores = kept.select(x.load((r, cols)).cast::<T::Wide>(), f32::NEG_INFINITY);
        y.store((r, cols), kept.select(softmax_along(scores, cols), 0.0).cast());
    });
}

/// `y = x / √(mean(x²) + eps) · w`, for each row.
#[kernel]
pub fn rms_norm<T: Float>(x: &[T; (rows, cols)], w: &[T; cols], y: &mut [T; (rows, cols)], eps: f32) {
    parallel(rows, |r| {
        let row = x.load((r, cols)).cast::<T::Wide>();
        let scale = ((row * row).mean(cols) + eps.cast()).rsqrt();
        y.store((r, cols), (row * scale * w.load(cols).cast()).cast());
    });
}

/// `y = (x − mean(x)) / √(variance(x) + eps) · w + b`, for each row. The variance is the biased one.
#[kernel]
pub fn layer_norm<T: Float>(
    x: &[T; (rows, cols)],
    w: &[T; cols],
    b: &[T; cols],
    y: &mut [T; (rows, cols)],
    eps: f32,
) {
    parallel(rows, |r| {
        let row = x.load((r, cols)).cast::<T::Wide>();
        let centred = row - row.mean(cols);
        let scale = ((centred * centred).mean(cols) + eps.cast()).rsqrt();
        y.store((r, cols), (centred * scale * w.load(cols).cast() + b.load(cols).cast()).cast());
    });
}

/// Rotary position embedding with split halves: columns `i` and `i + cols / 2` turn by the angle whose cosine
/// and sine are in column `i` of the tables.
#[kernel]
pub fn rope<T: Float>(
    x: &[T; (rows, cols)],
    cos: &[T; (rows, cols / 2)],
    sin: &[T; (rows, cols / 2)],
    y: &mut [T; (rows, cols)],
) {
    let half = axis(cols.len() / 2).named("half");
    parallel((rows, half), |(r, i)| {
        let (low, high) = ((r, i), (r, i + half.len()));
        let [first, second, cos, sin] =
            [x.load(low), x.load(high), cos.load(low), sin.load(low)].map(Tile::cast::<T::Wide>);
        y.store(low, (first * cos - second * sin).cast());
        y.store(high, (second * cos + first * sin).cast());
    });
}

/// Each row in ascending order, and the column that each value came from. It is stable, and NaN is greatest.
#[kernel]
pub fn sort<T: Float>(
    x: &[T; (rows, cols)],
    values: &mut [T; (rows, cols)],
    positions: &mut [i64; (rows, cols)],
) {
    parallel(rows, |r| {
        let (sorted, columns) = x.load((r, cols)).sort(cols);
        values.store((r, cols), sorted);
        positions.store((r, cols), columns);
    });
}

/// The `k` greatest values of each row in descending order, and their columns. NaN is greatest, and of equal values
/// the first comes first. Beyond the end of a short row they are −∞ and −1.
#[kernel]
pub fn top_k<T: Float>(x: &[T; (rows, cols)], values: &mut [T; (rows, k)], positions: &mut [i64; (rows, k)]) {
    parallel(rows, |r| {
        let (greatest, columns) = x.load((r, cols)).top_k(cols, k);
        values.store((r, k), greatest);
        positions.store((r, k), columns);
    });
}

fn softmax_along<T: Float>(scores: Tile<T>, axis: Axis) -> Tile<T> {
    let weights = (scores - scores.max(axis)).exp();
    weights * (1.0 / weights.sum(axis))
}
