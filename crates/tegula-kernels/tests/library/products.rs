//! Matrix products.

use tegula::DType::{BF16, F16, F32, F64};

use crate::harness::{Array, Case, Expected, case, check, drift, within};
use crate::placement::Layout::{Dense, Flipped, Offset, Stepped, Transposed};
use crate::pointwise::gelu;

/// M, N and K.
const PRODUCTS: &[Case<3>] = &[
    case(F32, [13, 35, 11], &[Dense]),
    case(F32, [0, 35, 11], &[Dense]),
    case(F32, [13, 0, 11], &[Dense]),
    case(F32, [13, 35, 0], &[Dense]),
    case(F32, [1, 1, 1], &[Dense]),
    case(F32, [9, 18, 21], &[Transposed]),
    case(F32, [7, 17, 5], &[Flipped, Stepped]),
    case(F16, [8, 19, 33], &[Offset]),
    case(BF16, [15, 9, 17], &[Dense, Transposed]),
    case(F64, [11, 13, 19], &[Offset, Dense]),
    case(F32, [131, 257, 301], &[Dense]),
    case(F32, [263, 70, 129], &[Offset, Transposed]),
    case(F32, [1, 515, 1030], &[Dense]),
    case(F32, [3, 515, 1030], &[Dense, Transposed]),
    case(F32, [2, 3, 40_001], &[Dense]),
    case(BF16, [64, 128, 600], &[Dense]),
    case(F64, [97, 110, 290], &[Dense, Transposed]),
];

pub(crate) fn dot<'a>(row: &[f64], column: impl Iterator<Item = &'a f64>) -> Expected {
    let (mut sum, mut size) = (0.0, 0.0);
    for (left, right) in row.iter().zip(column) {
        (sum, size) = (sum + left * right, size + (left * right).abs());
    }
    within(sum, drift(row.len()) * size)
}

/// Multiplies each matrix of `inputs[0]` by the one of `inputs[1]` at the same place.
pub(crate) fn products(inputs: &[Array], [m, n, k]: [usize; 3]) -> Vec<Expected> {
    let times = |(number, row): (usize, &[f64])| -> Vec<Expected> {
        let right = &inputs[1][number / m * k * n..];
        (0..n).map(|column| dot(row, right.iter().skip(column).step_by(n))).collect()
    };
    inputs[0].rows().enumerate().flat_map(times).collect()
}

#[test]
fn matmul() {
    for case in PRODUCTS {
        let [m, n, k] = case.sizes;
        let (a, b) = (Array::random(1, &[m, k], 1.0), Array::random(2, &[k, n], 1.0));
        check("matmul", case, &[a, b], &[], |inputs| products(inputs, case.sizes));
    }
}

#[test]
fn nan_and_infinity_stay_in_their_own_rows() {
    for case in PRODUCTS.iter().filter(|case| (2..20).contains(&case.sizes[0]) && case.sizes[2] < 100) {
        let [m, n, k] = case.sizes;
        let (a, b) = (Array::random(1, &[m, k], 1.0).with_special_values(), Array::random(2, &[k, n], 1.0));
        check("matmul", case, &[a, b], &[], |inputs| products(inputs, case.sizes));
    }
}

#[test]
fn batch_matmul() {
    let batches = [3, 2, 2, 2, 1].into_iter().chain(std::iter::repeat(2));
    for (batch, case) in batches.zip(PRODUCTS).chain([(0, &PRODUCTS[0])]) {
        let [m, n, k] = case.sizes;
        let (a, b) = (Array::random(3, &[batch, m, k], 1.0), Array::random(4, &[batch, k, n], 1.0));
        check("batch_matmul", case, &[a, b], &[], |inputs| products(inputs, case.sizes));
    }
}

#[test]
fn linear_gelu() {
    let neuron = |row: &[f64], weights: &[f64], bias: f64| {
        let Expected { value, slack, .. } = dot(row, weights.iter());
        within(gelu(value + bias), 1.2 * slack + 10.0 * (value + bias).abs())
    };
    for case in PRODUCTS {
        let [m, n, k] = case.sizes;
        let inputs =
            [Array::random(5, &[m, k], 1.0), Array::random(6, &[n, k], 0.5), Array::random(7, &[n], 2.0)];
        check("linear_gelu", case, &inputs, &[], |inputs| {
            let layer =
                |row| inputs[1].rows().zip(inputs[2].iter()).map(move |(w, &bias)| neuron(row, w, bias));
            inputs[0].rows().flat_map(layer).collect()
        });
    }
}
