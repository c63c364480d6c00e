//! Matrix products.

use tegula::prelude::*;

use crate::activation::gelu;

/// `c = a · b`
#[kernel]
pub fn matmul<T: Float>(a: &[T; (m, k)], b: &[T; (k, n)], c: &mut [T; (m, n)]) {
    parallel((m, n), |(i, j)| {
        let acc = serial(k, zeros::<T::Acc>((i, j)), |acc, l| mma(a.load((i, l)), b.load((l, j)), acc));
        c.store((i, j), acc.cast());
    });
}

/// `c[p] = a[p] · b[p]`, for each `p` of the batch.
#[kernel]
pub fn batch_matmul<T: Float>(a: &[T; (batch, m, k)], b: &[T; (batch, k, n)], c: &mut [T; (batch, m, n)]) {
    parallel((batch.each(), m, n), |(p, i, j)| {
        let acc = serial(k, zeros::<T::Acc>((i, j)), |acc, l| mma(a.load((p, i, l)), b.load((p, l, j)), acc));
        c.store((p, i, j), acc.cast());
    });
}

/// `y = gelu(x · wᵀ + bias)`, with the tanh form of GELU.
#[kernel]
pub fn linear_gelu<T: Float>(x: &[T; (m, k)], w: &[T; (n, k)], bias: &[T; n], y: &mut [T; (m, n)]) {
    parallel((m, n), |(i, j)| {
        let acc = serial(k, zeros::<T::Acc>((i, j)), |acc, l| mma(x.load((i, l)), w.load((j, l)), acc));
        y.store((i, j), gelu(acc + bias.load(j).cast()).cast());
    });
}
