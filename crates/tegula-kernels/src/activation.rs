//! Activation functions, fused with the pointwise work around them.

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use tegula::prelude::*;

/// `y = gelu(a + b)`, with the tanh form of GELU.
#[kernel]
pub fn gelu_add<T: Float>(a: &[T; (rows, cols)], b: &[T; (rows, cols)], y: &mut [T; (rows, cols)]) {
    parallel((rows, cols), |at| y.store(at, gelu(a.load(at).cast::<T::Wide>() + b.load(at).cast()).cast()));
}

/// `y = gelu(x) + u`, with the tanh form of GELU.
#[kernel]
pub fn gelu_residual<T: Float>(x: &[T; (rows, cols)], u: &[T; (rows, cols)], y: &mut [T; (rows, cols)]) {
    parallel((rows, cols), |at| y.store(at, (gelu(x.load(at).cast::<T::Wide>()) + u.load(at).cast()).cast()));
}

/// `y = silu(g) · u`, where `silu(g) = g · sigmoid(g)`.
#[kernel]
pub fn swiglu<T: Float>(g: &[T; (rows, cols)], u: &[T; (rows, cols)], y: &mut [T; (rows, cols)]) {
    parallel((rows, cols), |at| {
        let gate = g.load(at).cast::<T::Wide>();
        y.store(at, (gate * gate.sigmoid() * u.load(at).cast()).cast());
    });
}

/// `x · (1 + tanh(u)) / 2`, where `u = √(2/π) · (x + 0.044715 x³)`.
///
/// That equals `x · sigmoid(2u)`, which is cheaper and does not cancel for negative `x`.
pub(crate) fn gelu<T: Float>(x: Tile<T>) -> Tile<T> {
    const LINEAR: f64 = SQRT_2 * FRAC_2_SQRT_PI;
    const CUBIC: f64 = LINEAR * 0.044_715;
    x * (x * (x * x).mul_add(CUBIC, LINEAR)).sigmoid()
}
