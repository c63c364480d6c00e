//! Kernels that take token numbers. A number that is out of range reads nothing.

use tegula::prelude::*;

/// `y[r] = table[ids[r]]`, bit for bit. An id outside the table gives a row of zeros.
#[kernel]
pub fn embedding<T: Float>(table: &[T; (vocabulary, cols)], ids: &[i64; rows], y: &mut [T; (rows, cols)]) {
    parallel((rows, cols), |(r, c)| y.store((r, c), table.load((ids.load(r), c))));
}

/// `loss[r] = −ln softmax(logits[r])[target[r]]`. A target outside the row, such as padding's, gives 0.
#[kernel]
pub fn cross_entropy<T: Float>(logits: &[T; (rows, cols)], target: &[i64; rows], loss: &mut [T; rows]) {
    parallel(rows, |r| {
        let (row, wanted) = (logits.load((r, cols)).cast::<T::Wide>(), target.load(r));
        let top = row.max(cols);
        let surprise = (row - top).exp().sum(cols).ln() + (top - logits.load((r, wanted)).cast());
        loss.store(r, (wanted.ge(0) & wanted.lt(cols.len())).select(surprise, 0.0).cast());
    });
}
