//! Products of low-precision operands with scales.

use tegula::DType;
use tegula::prelude::*;

/// How many `f4e2m1` weights share one scale.
pub(crate) const GROUP: i64 = 32;

/// `c = (a · b) ∘ a_scale ∘ b_scale`, with a scale for each row of `a` and for each column of `b`.
///
/// The operands are meant to be `f8e4m3`, `f8e5m2` or `i8`. Their products are summed in `T::Acc`.
#[kernel]
pub fn matmul_scaled<T: Number, U: Float>(
    a: &[T; (m, k)],
    b: &[T; (k, n)],
    a_scale: &[f32; m],
    b_scale: &[f32; n],
    c: &mut [U; (m, n)],
) {
    parallel((m, n), |(i, j)| {
        let acc = serial(k, zeros::<T::Acc>((i, j)), |acc, l| mma(a.load((i, l)), b.load((l, j)), acc));
        c.store((i, j), (acc.cast::<f32>() * a_scale.load(i) * b_scale.load(j)).cast());
    });
}

/// `y = x · wᵀ`, where each 32 weights along a row of `w` are multiplied by one of `scales`.
#[kernel]
pub fn linear_mxfp4<T: Float>(
    x: &[T; (m, k)],
    w: &[f4e2m1; (n, k)],
    scales: &[e8m0; (n, k / GROUP)],
    y: &mut [T; (m, n)],
) {
    parallel((m, n), |(i, j)| {
        let acc = serial(k, zeros::<f32>((i, j)), |acc, l| {
            mma_mxfp4(x.load((i, l)), w.load((j, l)), scales.load((j, l / GROUP)), acc)
        });
        y.store((i, j), acc.cast());
    });
}

/// An [`mma`] of `x` and the exactly scaled weights. `bf16` holds those, and `f16` does not.
pub(crate) fn mma_mxfp4<T: Float>(
    x: Tile<T>,
    w: Tile<f4e2m1>,
    scales: Tile<e8m0>,
    acc: Tile<f32>,
) -> Tile<f32> {
    let weights = w.cast::<f32>() * scales.cast();
    match T::DTYPE {
        DType::BF16 => mma::<bf16>(x.cast(), weights.cast(), acc),
        _ => mma(x.cast(), weights, acc),
    }
}
