//! Convolutions.

use tegula::DType::{BF16, F16, F32};
use tegula::{Device, ErrorKind, Float, Tensor, bf16, f16};
use tegula_kernels::catalogue::Value;

use crate::harness::{Array, Case, case, check_shaped};
use crate::placement::Layout::{Dense, Flipped, Offset, Transposed};
use crate::products::dot;

/// The batch, channels, filters, image's sides and filter's sides; then the stride and the padding.
const CASES: &[(Case<7>, usize, usize)] = &[
    (case(F32, [2, 3, 5, 7, 9, 3, 3], &[Dense]), 1, 1),
    (case(F32, [1, 2, 3, 9, 8, 2, 5], &[Transposed, Flipped]), 2, 3),
    (case(F32, [1, 0, 3, 4, 4, 3, 3], &[Dense]), 1, 0),
    (case(F16, [1, 5, 4, 6, 7, 1, 1], &[Offset]), 3, 0),
    (case(BF16, [1, 24, 40, 14, 14, 3, 3], &[Dense]), 1, 1),
];

/// Makes the last dimension the second.
const TO_FRONT: [usize; 4] = [0, 3, 1, 2];

#[test]
fn conv2d() {
    for &(case, stride, padding) in CASES {
        let [batch, channels, filters, height, width, rows, cols] = case.sizes;
        let [out_height, out_width] =
            [(height, rows), (width, cols)].map(|(side, window)| (side + 2 * padding - window) / stride + 1);
        let inputs = [
            Array::random(1, &[batch, channels, height, width], 1.0),
            Array::random(2, &[filters, channels, rows, cols], 1.0),
        ];
        let (shape, depth) = ([batch, filters, out_height, out_width], channels * rows * cols);
        let values = [stride, padding].map(|value| Value::Integer(value as i64));
        check_shaped("conv2d", &case, (&inputs, Some(&shape)), &values, |inputs| {
            let output = |place| {
                let [n, f, i, j] = index_of(place, shape);
                let pixel = |[c, r, s]: [usize; 3]| {
                    let row = (i * stride + r).checked_sub(padding).filter(|&row| row < height)?;
                    let col = (j * stride + s).checked_sub(padding).filter(|&col| col < width)?;
                    Some(inputs[0][((n * channels + c) * height + row) * width + col])
                };
                let window =
                    (0..depth).map(|place| pixel(index_of(place, [channels, rows, cols])).unwrap_or(0.0));
                dot(&Vec::from_iter(window), inputs[1][f * depth..].iter())
            };
            (0..shape.iter().product()).map(output).collect()
        });
    }
}

fn index_of<const N: usize>(place: usize, shape: [usize; N]) -> [usize; N] {
    std::array::from_fn(|dimension| {
        place / shape[dimension + 1..].iter().product::<usize>() % shape[dimension]
    })
}

#[test]
fn conv2d_refuses_shapes_that_do_not_fit() {
    let tensor = |side| Tensor::<f32>::zeros(&Device::reference().unwrap(), [1, 1, side, side]).unwrap();
    for (window, out, stride, padding, reason) in [
        (3, 3, 0, 0, "stride"),
        (3, 1, 1, -1, "padding"),
        (7, 1, 2, 0, "no larger"),
        (3, 4, 1, 0, "each side"),
    ] {
        let error = tegula_kernels::conv2d(&tensor(5), &tensor(window), &mut tensor(out), stride, padding)
            .unwrap_err();
        assert!(error.kind() == ErrorKind::Argument && error.message().contains(reason), "{error}");
    }
}

/// Small integers keep every sum exact.
#[test]
fn conv2d_with_channels_last() -> tegula::Result<()> {
    check_channels_last(f16::from_f32, 40, &["reference"])
}

/// A processor may multiply these in pairs, and the last has no partner.
#[test]
fn conv2d_with_an_odd_number_of_bf16_channels() -> tegula::Result<()> {
    check_channels_last(bf16::from_f32, 19, &["reference", "sm_80", "sm_89", "sm_90", "wgpu_least"])
}

fn check_channels_last<T: Float + PartialEq>(
    narrow: fn(f32) -> T,
    channels: usize,
    left_out: &[&str],
) -> tegula::Result<()> {
    for (batch, side, stride) in [(5, 7, 1), (1, 19, 2), (3, 11, 3), (2, 12, 5)] {
        let out = (side - 1) / stride + 1;
        let run = |device: &Device| {
            let numbers = |shape: [usize; 4]| {
                let number = |place: usize| narrow((place * place % 1009 % 5) as f32 - 2.0);
                Tensor::from_slice(device, &Vec::from_iter((0..shape.iter().product()).map(number)), shape)
            };
            let (image, filter) =
                (numbers([batch, side, side + 1, channels])?, numbers([24, 3, 4, channels])?);
            let mut y = Tensor::<T>::zeros(device, [batch, out, out, 24])?;
            let [image, filter] = [image.view().permute(TO_FRONT)?, filter.view().permute(TO_FRONT)?];
            tegula_kernels::conv2d(&image, &filter, &mut y.view_mut().permute(TO_FRONT)?, stride as i64, 1)?;
            y.to_vec()
        };
        let expected = run(&Device::reference()?)?;
        for device in tegula_testing::devices_but(left_out) {
            assert!(run(&device)? == expected, "with a stride of {stride}");
        }
    }
    Ok(())
}
