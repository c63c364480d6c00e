//! Kernels that grow in different ways, as plain `for` loops make them while tracing.

use tegula::Kernel;
use tegula::prelude::*;

/// What is repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Growth {
    Arithmetic,
    Functions,
    Scalars,
    Indices,
    Loads,
    Stores,
    Reductions,
    Products,
    Loops,
    Branches,
    Nests,
}

impl Growth {
    pub(crate) const ALL: [Self; 11] = [
        Self::Arithmetic,
        Self::Functions,
        Self::Scalars,
        Self::Indices,
        Self::Loads,
        Self::Stores,
        Self::Reductions,
        Self::Products,
        Self::Loops,
        Self::Branches,
        Self::Nests,
    ];

    /// A kernel with about so many operations. It takes two square `f32` tensors.
    pub(crate) fn kernel(self, operations: usize) -> Kernel {
        let size = |kernel: &Kernel| tegula::__private::kernel_ir(kernel).map_or(0, |ir| ir.ops.len());
        let for_ten_more = size(&grown_kernel(self, 20)) - size(&grown_kernel(self, 10));
        grown_kernel(self, (10 * operations / for_ten_more) as i64)
    }
}

#[kernel]
fn grown(x: &[f32; (n, n)], y: &mut [f32; (n, n)], #[constant] growth: Growth, #[constant] steps: i64) {
    let (cols, depth) = (n.alias(), n.alias());
    if growth == Growth::Nests {
        for step in 0..steps {
            parallel((n, cols), |at| y.store(at, y.load(at) * 0.5 + x.load(at) + step as f32));
        }
        return;
    }
    parallel(n, |i| {
        let row = x.load((i, cols));
        let repeat = |next: &dyn Fn(Tile<f32>, i64) -> Tile<f32>| (1..=steps).fold(row, next);
        let result = match growth {
            Growth::Arithmetic => repeat(&|last, step| last * 0.5 + row * step as f32),
            Growth::Functions => repeat(&|last, _| (last + row).tanh()),
            Growth::Scalars => {
                row * (0..steps).fold(n.len(), |last, step| (last * 3 + step) & 1023).cast::<f32>()
            }
            Growth::Indices => x.load((i, (0..steps).fold(cols.index(), |last, step| (last * 3 + step) & 7))),
            Growth::Loads => repeat(&|last, step| last + x.load((i, cols + step))),
            Growth::Stores => repeat(&|last, step| {
                y.store((i, cols), last);
                row + step as f32
            }),
            Growth::Reductions => repeat(&|last, _| last - last.max(cols) + row),
            Growth::Products => repeat(&|last, _| {
                dot(last.rename(cols, depth), x.load((depth, cols)), depth).clamp(-1.0, 1.0)
            }),
            Growth::Loops => {
                repeat(&|last, _| serial(depth.each(), last, |last, l| last * 0.5 + x.load((l, cols))))
            }
            Growth::Branches => {
                repeat(&|last, step| branch(x.load((0, step % 8)).gt(0.0), || last * 0.5, || last + row))
            }
            Growth::Nests => row,
        };
        y.store((i, cols), result);
    });
}
