//! The kernels that work on each row.

use tegula_kernels::catalogue::Value;

use crate::harness::{Array, Case, Expected, check, drift, exactly, within};
use crate::pointwise::{MATRICES, with_matrices};

const EPS: f64 = 1.0 / 1024.0;

fn check_rows<R: IntoIterator<Item = Expected>>(name: &str, reference: impl Fn(&[f64]) -> R) {
    with_matrices(|case, x| {
        check(name, case, &[x], &[], |inputs| inputs[0].rows().flat_map(&reference).collect())
    });
}

/// Unlike `f64::max`, this keeps NaN.
fn maximum(first: f64, second: f64) -> f64 {
    if first.is_nan() || first > second { first } else { second }
}

fn greatest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::NEG_INFINITY, maximum)
}

fn magnitude(row: &[f64]) -> f64 {
    row.iter().map(|x| x.abs()).sum()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn running_sums(row: &[f64]) -> Vec<Expected> {
    let add = |(sum, size): &mut (f64, f64), (count, x): (usize, &f64)| {
        (*sum, *size) = (*sum + x, *size + x.abs());
        Some(within(*sum, drift(count) * *size))
    };
    row.iter().enumerate().scan((0.0, 0.0), add).collect()
}

/// The softmax of the positions that `mask` keeps.
fn softmax_of(row: &[f64], mask: impl Iterator<Item = bool> + Clone) -> Vec<Expected> {
    let kept = row.iter().zip(mask.clone()).filter_map(|(&x, keep)| keep.then_some(x));
    let top = greatest(kept.clone());
    let total: f64 = kept.map(|x| (x - top).exp()).sum();
    let share = |(&x, keep): (&f64, bool)| {
        let share = if keep { (x - top).exp() / total } else { 0.0 };
        within(share, share * (48.0 + drift(row.len())))
    };
    row.iter().zip(mask).map(share).collect()
}

#[test]
fn sum() {
    check_rows("sum", |row| [within(row.iter().sum(), drift(row.len()) * magnitude(row))]);
}

#[test]
fn abs_sum() {
    check_rows("abs_sum", |row| [within(magnitude(row), drift(row.len()) * magnitude(row))]);
}

#[test]
fn cumsum() {
    check_rows("cumsum", running_sums);
}

/// Rounding could hide a lost element of a long row, so these rows leave nothing to round.
#[test]
fn sums_of_small_integers_are_exact() {
    for case in MATRICES {
        let x = [Array::random(3, &case.sizes, 2.0).map(|x| x.abs().ceil())];
        for name in ["sum", "abs_sum"] {
            check(name, case, &x, &[], |x| x[0].rows().map(|row| exactly(row.iter().sum())).collect());
        }
        check("cumsum", case, &x, &[], |x| {
            x[0].rows().flat_map(running_sums).map(|sum| exactly(sum.value)).collect()
        });
    }
}

#[test]
fn max() {
    check_rows("max", |row| [exactly(greatest(row.iter().copied()))]);
}

#[test]
fn min() {
    check_rows("min", |row| [exactly(-greatest(row.iter().map(|x| -x)))]);
}

#[test]
fn abs_max() {
    check_rows("abs_max", |row| [exactly(greatest(row.iter().map(|x| x.abs())))]);
}

#[test]
fn argmax() {
    let first_maximum = |row: &[f64]| {
        let top = greatest(row.iter().copied());
        exactly(row.iter().position(|&x| x == top || x.is_nan()).map_or(-1.0, |place| place as f64))
    };
    with_matrices(|case, x| {
        let (tied, lowest) = (x.clone().map(f64::floor), x.clone().map(|_| f64::NEG_INFINITY));
        for x in [x, tied, lowest] {
            check("argmax", case, &[x], &[], |inputs| inputs[0].rows().map(first_maximum).collect());
        }
    });
}

#[test]
fn cummax() {
    let raise = |top: &mut f64, &x: &f64| {
        *top = maximum(*top, x);
        Some(exactly(*top))
    };
    with_matrices(|case, mut x| {
        // A slope keeps the maximum changing to the end of a long row.
        let columns = x.columns();
        x.values.iter_mut().enumerate().for_each(|(place, x)| *x += (place % columns) as f64 / 16.0 - 9.0);
        check("cummax", case, &[x], &[], |inputs| {
            inputs[0].rows().flat_map(|row| row.iter().scan(f64::NEG_INFINITY, raise)).collect()
        });
    });
}

#[test]
fn softmax() {
    let reference = |row: &[f64]| softmax_of(row, std::iter::repeat(true));
    check_rows("softmax", reference);
    for shift in [-1000.0, 1000.0] {
        let x = Array::random(4, &MATRICES[0].sizes, 5.0).map(|x| x + shift);
        check("softmax", &MATRICES[0], &[x], &[], |inputs| inputs[0].rows().flat_map(reference).collect());
    }
}

#[test]
fn masked_softmax() {
    with_matrices(|case, x| {
        let mut mask = Array::random(5, &case.sizes, 1.0).map(|chance| f64::from(chance < 0.3));
        mask.values.chunks_mut(x.columns().max(1)).skip(1).step_by(4).for_each(|row| row.fill(0.0));
        check("masked_softmax", case, &[x, mask], &[], |inputs| {
            let rows = inputs[0].rows().zip(inputs[1].rows());
            rows.flat_map(|(row, mask)| softmax_of(row, mask.iter().map(|&keep| keep != 0.0))).collect()
        });
    });
}

#[test]
fn rms_norm() {
    let normalised = |row: &[f64], weights: &[f64]| -> Vec<Expected> {
        let root = (mean(row.iter().map(|x| x * x)) + EPS).sqrt();
        let values = row.iter().zip(weights).map(|(x, weight)| x / root * weight);
        values.map(|y| within(y, y * (12.0 + drift(row.len())))).collect()
    };
    with_matrices(|case, x| {
        let inputs = [x, Array::random(6, &case.sizes[1..], 2.0)];
        check("rms_norm", case, &inputs, &[Value::Float(EPS)], |inputs| {
            inputs[0].rows().flat_map(|row| normalised(row, &inputs[1])).collect()
        });
    });
}

fn check_layer_norm(case: &Case<2>, x: Array) {
    let normalised = |row: &[f64], weights: &[f64], biases: &[f64]| -> Vec<Expected> {
        let centre = mean(row.iter().copied());
        let deviation = (mean(row.iter().map(|x| (x - centre).powi(2))) + EPS).sqrt();
        let typical = magnitude(row) / row.len() as f64;
        let each = |((x, weight), bias): ((&f64, &f64), &f64)| {
            let size = (x.abs() + typical) / deviation * weight.abs();
            within((x - centre) / deviation * weight + bias, size * (12.0 + drift(row.len())) + bias.abs())
        };
        row.iter().zip(weights).zip(biases).map(each).collect()
    };
    let inputs = [x, Array::random(7, &case.sizes[1..], 2.0), Array::random(8, &case.sizes[1..], 2.0)];
    check("layer_norm", case, &inputs, &[Value::Float(EPS)], |inputs| {
        inputs[0].rows().flat_map(|row| normalised(row, &inputs[1], &inputs[2])).collect()
    });
}

#[test]
fn layer_norm() {
    with_matrices(check_layer_norm);
}

#[test]
fn layer_norm_survives_a_large_mean() {
    check_layer_norm(&MATRICES[0], Array::random(9, &MATRICES[0].sizes, 1.0).map(|x| x + 4096.0));
}

#[test]
fn rope() {
    let rotated = |row: &[f64], cos: &[f64], sin: &[f64]| -> Vec<Expected> {
        let (low, high) = row.split_at(cos.len());
        let mix = |first: f64, second: f64| within(first + second, 2.0 * (first.abs() + second.abs()));
        let front = (0..cos.len()).map(|place| mix(low[place] * cos[place], -high[place] * sin[place]));
        let back = (0..cos.len()).map(|place| mix(high[place] * cos[place], low[place] * sin[place]));
        front.chain(back).collect()
    };
    for case in MATRICES {
        let [rows, half] = case.sizes;
        let x = Array::random(10, &[rows, 2 * half], 5.0).with_special_values();
        let angles = Array::random(11, &case.sizes, 3.0);
        check("rope", case, &[x, angles.clone().map(f64::cos), angles.map(f64::sin)], &[], |inputs| {
            (0..rows)
                .flat_map(|row| rotated(inputs[0].row(row), inputs[1].row(row), inputs[2].row(row)))
                .collect()
        });
    }
}
