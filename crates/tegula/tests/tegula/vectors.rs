//! Runs kernels over vectors on every device.

use std::fmt::Debug;

use tegula::{Device, Element, Result, Tensor};

use crate::common::devices;

/// Each device's description, and what `launch` leaves there in a vector of `length` zeros.
pub(crate) fn outputs<T: Element, U: Element, const N: usize>(
    inputs: [&[T]; N],
    length: usize,
    launch: impl Fn([&Tensor<T>; N], &mut Tensor<U>) -> Result<()>,
) -> Vec<(String, Vec<U>)> {
    let run = |device: Device| {
        let inputs = inputs.map(|input| Tensor::from_slice(&device, input, [input.len()]).unwrap());
        let mut output = Tensor::zeros(&device, [length]).unwrap();
        launch(inputs.each_ref(), &mut output).unwrap_or_else(|error| panic!("{}: {error}", device.name()));
        (device.description(), output.to_vec().unwrap())
    };
    devices().map(run).collect()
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
