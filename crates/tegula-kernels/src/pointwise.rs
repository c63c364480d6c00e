//! Kernels in which each output element comes from the input elements at one position.

use tegula::prelude::*;

/// `y = x`, bit for bit.
#[kernel]
pub fn copy<T: Element>(x: &[T; (rows, cols)], y: &mut [T; (rows, cols)]) {
    parallel((rows, cols), |at| y.store(at, x.load(at)));
}

/// `y = x`, converted as by [`Tile::cast`].
#[kernel]
pub fn cast<T: Element, U: Element>(x: &[T; (rows, cols)], y: &mut [U; (rows, cols)]) {
    parallel((rows, cols), |at| y.store(at, x.load(at).cast()));
}

/// `y = a + b`
#[kernel]
pub fn add<T: Float>(a: &[T; (rows, cols)], b: &[T; (rows, cols)], y: &mut [T; (rows, cols)]) {
    parallel((rows, cols), |at| y.store(at, a.load(at) + b.load(at)));
}

/// `y = eˣ`
#[kernel]
pub fn exp<T: Float>(x: &[T; (rows, cols)], y: &mut [T; (rows, cols)]) {
    parallel((rows, cols), |at| y.store(at, x.load(at).exp()));
}

/// `y = alpha · x + z`
#[kernel]
pub fn saxpy<T: Float>(x: &[T; (rows, cols)], z: &[T; (rows, cols)], y: &mut [T; (rows, cols)], alpha: f32) {
    parallel((rows, cols), |at| {
        let scaled = x.load(at).cast::<T::Wide>() * alpha.cast();
        y.store(at, (scaled + z.load(at).cast()).cast());
    });
}

/// `y = min(max(x, lo), hi)`. NaN stays NaN.
#[kernel]
pub fn clamp<T: Float>(x: &[T; (rows, cols)], y: &mut [T; (rows, cols)], lo: f32, hi: f32) {
    parallel((rows, cols), |at| y.store(at, x.load(at).cast::<T::Wide>().clamp(lo.cast(), hi.cast()).cast()));
}

/// `y[j, i] = x[i, j]`, bit for bit.
#[kernel]
pub fn transpose<T: Element>(x: &[T; (rows, cols)], y: &mut [T; (cols, rows)]) {
    parallel((rows, cols), |(i, j)| y.store((j, i), x.load((i, j))));
}
