//! Compiles a kernel ahead of time, for arguments like those of an example call.

use pyo3::prelude::*;
use tegula::Coverage;

use super::prepared::Prepared;
use crate::arrays::Array;
use crate::errors::exception;

/// The greatest length of each extent that is not open.
pub(super) type Lengths = Vec<(String, usize)>;

/// Gives `export` the example's kernel, and its layouts with each set of lengths, without the GIL.
pub(super) fn like<R: Send>(
    example: &Prepared<'_, '_>,
    lengths: &[Lengths],
    export: impl FnOnce(&tegula::Kernel, &[Coverage]) -> tegula::Result<R> + Send,
) -> PyResult<R> {
    let layouts = example.arrays.iter().enumerate().fold(Coverage::new(), |coverage, (position, array)| {
        with_layout(coverage, &example.signature.parameters[example.owner_of(position)].name, array)
    });
    let with_lengths = |lengths: &Lengths| {
        lengths.iter().fold(layouts.clone(), |coverage, (extent, length)| coverage.up_to(extent, *length))
    };
    let (kernel, coverages) = (example.kernel()?, Vec::from_iter(lengths.iter().map(with_lengths)));
    example.py.detach(|| export(kernel, &coverages)).map_err(exception)
}

fn with_layout(coverage: Coverage, name: &str, Array { shape, strides, .. }: &Array) -> Coverage {
    // A dimension of one element has no stride to speak of.
    let adjacent = shape.iter().zip(strides).rposition(|(&length, &stride)| length > 1 && stride == 1);
    match adjacent {
        Some(dimension) => coverage.adjacent_along(name, dimension),
        None if shape.contains(&0) || shape.last().is_none_or(|&length| length == 1) => coverage,
        None => coverage.strided(name),
    }
}
