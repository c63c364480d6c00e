//! Kernels that take token numbers, good and bad.

use tegula::DType::{BF16, F16, F32};

use crate::harness::{Array, Case, case, check, drift, exactly, within};
use crate::placement::Layout::{Dense, Flipped, Stepped, Transposed};

const CASES: &[Case<2>] = &[
    case(F32, [9, 67], &[Dense]),
    case(F32, [1, 1], &[Dense]),
    case(F32, [0, 5], &[Dense]),
    case(F16, [12, 35], &[Transposed, Stepped]),
    case(BF16, [7, 300], &[Flipped, Dense]),
    case(F32, [1, 70_001], &[Dense]),
];

/// Numbers below `limit`, with one out of range in every other place after the first.
fn numbers(count: usize, limit: usize) -> Array {
    let bad = [limit as f64, -1.0, 2f64.powi(62), -100.0];
    let number =
        |place: usize| if place % 2 == 1 { bad[place / 2 % 4] } else { ((place * 5 + 3) % limit) as f64 };
    Array { shape: vec![count], values: (0..count).map(number).collect() }
}

fn as_index(number: f64, limit: usize) -> Option<usize> {
    (0.0..limit as f64).contains(&number).then_some(number as usize)
}

#[test]
fn embedding() {
    const VOCABULARY: usize = 6;
    for case in CASES {
        let [rows, cols] = case.sizes;
        let inputs =
            [Array::random(1, &[VOCABULARY, cols], 9.0).with_special_values(), numbers(rows, VOCABULARY)];
        check("embedding", case, &inputs, &[], |inputs| {
            let row =
                |&id: &f64| as_index(id, VOCABULARY).map_or(vec![0.0; cols], |id| inputs[0].row(id).to_vec());
            inputs[1].iter().flat_map(row).map(exactly).collect()
        });
    }
}

#[test]
fn cross_entropy() {
    for case in CASES {
        let [rows, cols] = case.sizes;
        let inputs = [Array::random(1, &[rows, cols], 9.0).map(|logit| logit + 200.0), numbers(rows, cols)];
        check("cross_entropy", case, &inputs, &[], |inputs| {
            let loss = |(row, &target): (&[f64], &f64)| {
                let Some(target) = as_index(target, cols) else { return exactly(0.0) };
                let loss = row.iter().map(|logit| (logit - row[target]).exp()).sum::<f64>().ln();
                within(loss, 4.0 * loss + drift(cols))
            };
            inputs[0].rows().zip(inputs[1].iter()).map(loss).collect()
        });
    }
}
