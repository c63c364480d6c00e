//! The pointwise and fused pointwise kernels.

use tegula::DType::{BF16, F16, F32};
use tegula::{Tensor, View};
use tegula_kernels::catalogue::Value;

use crate::harness::{Array, Case, Expected, case, check, exactly, within};
use crate::placement::Layout::{Dense, Flipped, Offset, Stepped, Transposed};

/// Rows and columns.
pub(crate) const MATRICES: &[Case<2>] = &[
    case(F32, [17, 65], &[Dense]),
    case(F32, [0, 65], &[Dense]),
    case(F32, [17, 0], &[Dense]),
    case(F32, [1, 1], &[Dense]),
    case(F32, [19, 37], &[Transposed, Dense]),
    case(F32, [7, 10], &[Flipped]),
    case(F32, [203, 3], &[Dense, Stepped]),
    case(F16, [16, 33], &[Offset]),
    case(BF16, [11, 23], &[Dense, Transposed]),
    case(F32, [301, 1027], &[Offset, Dense]),
    case(F32, [1, 150_001], &[Dense]),
    case(BF16, [130, 512], &[Dense]),
];

/// Runs every case, and those with a few rows again with NaN and infinities in the first input.
pub(crate) fn with_matrices(mut run: impl FnMut(&Case<2>, Array)) {
    for case in MATRICES {
        let first = Array::random(1, &case.sizes, 5.0);
        if (2..20).contains(&case.sizes[0]) {
            run(case, first.clone().with_special_values());
        }
        run(case, first);
    }
}

fn check_unary(name: &str, scalars: &[Value], reference: impl Fn(f64) -> Expected) {
    with_matrices(|case, x| {
        check(name, case, &[x], scalars, |inputs| inputs[0].iter().map(|&x| reference(x)).collect());
    });
}

fn check_binary(name: &str, scalars: &[Value], reference: impl Fn(f64, f64) -> Expected) {
    with_matrices(|case, first| {
        check(name, case, &[first, Array::random(2, &case.sizes, 3.0)], scalars, |inputs| {
            inputs[0].iter().zip(inputs[1].iter()).map(|(&first, &second)| reference(first, second)).collect()
        });
    });
}

pub(crate) fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

#[test]
fn add() {
    check_binary("add", &[], |a, b| within(a + b, a + b));
}

#[test]
fn exp() {
    // The bound in docs/wgpu.md. An ULP is up to two roundings.
    let on_wgpu = |y: f64| within(y, 2.0 * (4.0 + 3.0 * y.log2().abs()) * y).slack;
    check_unary("exp", &[], |x| Expected {
        slack_on_wgpu: on_wgpu(x.exp()),
        ..within(x.exp(), 2.0 * x.exp())
    });
}

#[test]
fn saxpy() {
    check_binary("saxpy", &[Value::Float(-2.75)], |x, z| within(z - 2.75 * x, 6.0 * x.abs() + z.abs()));
}

#[test]
fn clamp() {
    check_unary("clamp", &[Value::Float(-1.5), Value::Integer(2)], |x| exactly(x.clamp(-1.5, 2.0)));
}

#[test]
fn gelu_add() {
    check_binary("gelu_add", &[], |a, b| within(gelu(a + b), 8.0 * (a + b)));
}

#[test]
fn gelu_residual() {
    check_binary("gelu_residual", &[], |x, u| within(gelu(x) + u, 8.0 * x.abs() + u.abs()));
}

#[test]
fn swiglu() {
    check_binary("swiglu", &[], |g, u| {
        let gated = g / (1.0 + (-g).exp()) * u;
        within(gated, 12.0 * gated)
    });
}

#[test]
fn inputs_may_be_broadcast_and_may_share_memory() {
    for device in tegula_testing::devices() {
        let vector = Tensor::from_slice(&device, &[1.0f32, 10.0, 100.0], [3]).unwrap();
        let across = vector.view().broadcast([3, 3]).unwrap();
        let down: View<'_, f32> = across.permute([1, 0]).unwrap();
        let mut sums = Tensor::zeros(&device, [3, 3]).unwrap();
        tegula_kernels::add(&across, &down, &mut sums).unwrap();
        assert_eq!(sums.to_vec().unwrap(), [2.0, 11.0, 101.0, 11.0, 20.0, 110.0, 101.0, 110.0, 200.0]);
    }
}
