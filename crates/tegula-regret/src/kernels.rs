//! Kernels that the library lacks, and that the planner was therefore never shaped by.

use tegula::Kernel;
use tegula::prelude::*;

pub(crate) fn find(name: &str) -> Option<Kernel> {
    match name {
        "distances" => Some(distances_kernel()),
        "gated_product" => Some(gated_product_kernel()),
        "blur" => Some(blur_kernel()),
        _ => None,
    }
}

#[kernel]
fn distances(a: &[f32; (m, d)], b: &[f32; (n, d)], y: &mut [f32; (m, n)]) {
    parallel((m, n), |(i, j)| y.store((i, j), (a.load((i, d)) - b.load((j, d))).abs().sum(d)));
}

#[kernel]
fn gated_product(x: &[f32; (m, k)], gate: &[f32; (n, k)], up: &[f32; (n, k)], y: &mut [f32; (m, n)]) {
    parallel((m, n), |(i, j)| {
        let [gate, up] = [gate, up].map(|weights| dot(x.load((i, k)), weights.load((j, k)), k));
        y.store((i, j), gate * gate.sigmoid() * up);
    });
}

#[kernel]
fn blur(x: &[f32; (height, width)], y: &mut [f32; (height, width)]) {
    parallel((height, width), |(i, j)| {
        let around = x.load((i - 1, j)) + x.load((i + 1, j)) + x.load((i, j - 1)) + x.load((i, j + 1));
        y.store((i, j), x.load((i, j)) * 0.5 + around * 0.125);
    });
}
