//! Runs kernels over vectors on every device.

use std::fmt::Debug;

use tegula::{Device, Element, Result, Tensor};

use crate::common::devices;

/// Each device, and what `launch` leaves there in a vector of `length` zeros. One that lacks `f64` may refuse.
pub(crate) fn outputs<T: Element, U: Element, const N: usize>(
    inputs: [&[T]; N],
    length: usize,
    launch: impl Fn([&Tensor<T>; N], &mut Tensor<U>) -> Result<()>,
) -> Vec<(Device, Vec<U>)> {
    let run = |device: Device| {
        let inputs = inputs.map(|input| Tensor::from_slice(&device, input, [input.len()]).unwrap());
        let mut output = Tensor::zeros(&device, [length]).unwrap();
        match launch(inputs.each_ref(), &mut output) {
            Ok(()) => Some((device, output.to_vec().unwrap())),
            Err(error) if error.message().ends_with("`f64`, which this adapter lacks") => None,
            Err(error) => panic!("{device}: {error}"),
        }
    };
    devices().filter_map(run).collect()
}

/// Checks that `launch` gives just `expected`. Zeros differ by sign, and all NaNs are alike.
#[track_caller]
pub(crate) fn check<T: Element + Debug, U: Element + Debug, const N: usize>(
    inputs: [&[T]; N],
    expected: &[U],
    launch: impl Fn([&Tensor<T>; N], &mut Tensor<U>) -> Result<()>,
) {
    for (device, output) in outputs(inputs, expected.len(), launch) {
        for (place, (got, wanted)) in output.iter().zip(expected).enumerate() {
            let operands = inputs.map(|input| input.get(place));
            let types = (T::DTYPE, U::DTYPE);
            assert_eq!(
                format!("{got:?}"),
                format!("{wanted:?}"),
                "{device} {types:?} at {place}: {operands:?}"
            );
        }
    }
}

/// Every pair of `values`, as the left and the right operands.
pub(crate) fn all_pairs<T: Copy>(values: &[T]) -> (Vec<T>, Vec<T>) {
    values.iter().flat_map(|&left| values.iter().map(move |&right| (left, right))).unzip()
}
