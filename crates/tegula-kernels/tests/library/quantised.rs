//! Products of low-precision operands.

use tegula::DType::{F8E4M3, F8E5M2, I8};
use tegula::{Device, Tensor, bf16, e8m0, f4e2m1, f16};

use crate::harness::{Array, Expected, case, check, rounding, within};
use crate::placement::Layout::{Dense, Flipped, Offset, Transposed};
use crate::placement::Real;
use crate::products::{dot, products};

#[test]
fn matmul_scaled() {
    let cases = [
        case(F8E4M3, [13, 35, 11], &[Dense]),
        case(F8E5M2, [9, 18, 21], &[Offset, Flipped]),
        case(I8, [15, 9, 17], &[Dense, Transposed]),
        case(F8E4M3, [13, 35, 0], &[Dense]),
        case(F8E4M3, [1, 130, 512], &[Dense, Transposed]),
        case(F8E4M3, [64, 128, 256], &[Dense, Transposed]),
        case(F8E5M2, [70, 64, 128], &[Dense]),
        case(I8, [33, 70, 300], &[Dense]),
    ];
    for case in &cases {
        let [m, n, k] = case.sizes;
        let (a, b) = (Array::random(1, &[m, k], 128.0), Array::random(2, &[k, n], 128.0));
        let scales = [Array::random(3, &[m], 0.01), Array::random(4, &[n], 0.01)];
        check("matmul_scaled", case, &[[a, b], scales].concat(), &[], |inputs| {
            let scaled = |(place, Expected { value, slack, .. })| {
                let scale: f64 = inputs[2].values[place / n] * inputs[3].values[place % n];
                within(value * scale, (slack + 3.0 * value.abs()) * scale)
            };
            products(inputs, case.sizes).into_iter().enumerate().map(scaled).collect()
        });
    }
}

/// Large enough for the matrix units to be given 8-bit floats. Small integers keep every sum exact.
#[test]
fn large_products_of_8_bits() {
    fn check<T: tegula::Number>(narrow: fn(i8) -> T, is_transposed: bool) {
        let ([m, n, k], mut random) = ([260, 1030, 1040], fastrand::Rng::with_seed(1));
        let [a, b] = [m, n].map(|rows| Vec::from_iter((0..rows * k).map(|_| random.i8(-3..4))));
        let b_at = |l: usize, j: usize| if is_transposed { b[j * k + l] } else { b[l * n + j] };
        for device in tegula_testing::devices_but(&["reference", "cpu", "wgpu", "wgpu_least"]) {
            let upload = |values: &[i8], shape: [usize; 2]| {
                Tensor::from_slice(&device, &Vec::from_iter(values.iter().copied().map(narrow)), shape)
                    .unwrap()
            };
            let (left, right) = (upload(&a, [m, k]), upload(&b, if is_transposed { [n, k] } else { [k, n] }));
            let right = right.view().permute(if is_transposed { [1, 0] } else { [0, 1] }).unwrap();
            let [rows, columns] =
                [m, n].map(|count| Tensor::from_slice(&device, &vec![1.0; count], [count]).unwrap());
            let mut c = Tensor::<f32>::zeros(&device, [m, n]).unwrap();
            tegula_kernels::matmul_scaled(&left, &right, &rows, &columns, &mut c).unwrap();
            for (place, actual) in c.to_vec().unwrap().into_iter().enumerate().step_by(61) {
                let terms = (0..k).map(|l| i32::from(a[place / n * k + l] * b_at(l, place % n)));
                assert_eq!(actual, terms.sum::<i32>() as f32, "at {place}");
            }
        }
    }
    check(|value| tegula::f8e4m3::from_f32(value.into()), true);
    check(|value| tegula::f8e5m2::from_f32(value.into()), false);
    check(|value| value, false);
}

/// Random weights, with a scale for each 32.
pub(crate) struct Mxfp4 {
    shape: Vec<usize>,
    weights: Vec<f4e2m1>,
    pub(crate) scales: Vec<e8m0>,
}

impl Mxfp4 {
    /// The scales are `2^exponent` and the two powers above.
    pub(crate) fn random(seed: u64, shape: &[usize], exponent: i32) -> Self {
        let (mut random, count) = (fastrand::Rng::with_seed(seed), shape.iter().product::<usize>());
        let weights = (0..count).map(|_| f4e2m1::from_bits(random.u8(..))).collect();
        let scales =
            (0..count / 32).map(|_| e8m0::from_bits((127 + exponent) as u8 + random.u8(..3))).collect();
        Self { shape: shape.to_vec(), weights, scales }
    }

    pub(crate) fn exact(&self) -> Array {
        let scaled = |(place, &weight)| f64::from(weight) * f64::from(self.scales[place / 32_usize]);
        Array { shape: self.shape.clone(), values: self.weights.iter().enumerate().map(scaled).collect() }
    }

    pub(crate) fn on(&self, device: &Device) -> (Tensor<f4e2m1>, Tensor<e8m0>) {
        let mut groups = self.shape.clone();
        groups[self.shape.len() - 1] /= 32;
        let weights = Tensor::from_slice(device, &self.weights, &self.shape).unwrap();
        (weights, Tensor::from_slice(device, &self.scales, groups).unwrap())
    }
}

/// The first scale is NaN.
fn check_linear<T: Real + tegula::Float>(sizes @ [m, n, k]: [usize; 3], exponent: i32, size_of_x: f64) {
    let x: Vec<T> = Array::random(1, &[m, k], size_of_x).iter().map(|&value| T::from_f64(value)).collect();
    let seen = Array { shape: vec![m, k], values: x.iter().map(|&value| value.to_f64()).collect() };
    let mut weights = Mxfp4::random(2, &[n, k], exponent);
    weights.scales.iter_mut().take(1).for_each(|scale| *scale = e8m0::from_bits(0xff));
    let exact = weights.exact();
    let expected: Vec<_> =
        seen.rows().flat_map(|row| exact.rows().map(|column| dot(row, column.iter()))).collect();
    let can_run = |device: &Device| exponent > -126 || tegula_testing::keeps_subnormals(device);
    for device in case(T::DTYPE, sizes, &[]).devices().filter(can_run) {
        let ((w, scales), mut y) = (weights.on(&device), Tensor::<T>::zeros(&device, [m, n]).unwrap());
        let x = Tensor::from_slice(&device, &x, [m, k]).unwrap();
        tegula_kernels::linear_mxfp4(&x, &w, &scales, &mut y).unwrap();
        for (place, (actual, &Expected { value, slack, .. })) in
            y.to_vec().unwrap().iter().zip(&expected).enumerate()
        {
            let (actual, (relative, least)) = (actual.to_f64(), rounding(T::DTYPE));
            let is_close = (actual - value).abs() <= value.abs() * relative + slack * 2f64.powi(-23) + least;
            assert!(
                is_close || (actual.is_nan() && value.is_nan()),
                "{sizes:?} at {place}: {actual}, not {value}"
            );
        }
    }
}

#[test]
fn linear_mxfp4() {
    for sizes in
        [[1, 1, 32], [1, 37, 96], [3, 9, 64], [2, 5, 0], [1, 130, 2048], [2, 3, 40_000], [70, 100, 608]]
    {
        check_linear::<bf16>(sizes, -4, 1.0);
    }
    check_linear::<f32>([9, 33, 64], -4, 1.0);
}

#[test]
fn linear_mxfp4_keeps_weights_that_are_out_of_range_of_its_input() {
    check_linear::<f16>([5, 7, 64], -30, 1e4);
    check_linear::<f32>([1, 7, 64], -127, 1e30);
    check_linear::<f32>([1, 7, 64], 122, 1e-30);
}
