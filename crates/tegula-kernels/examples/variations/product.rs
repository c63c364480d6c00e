//! A product with an epilogue of its own.

use tegula::prelude::*;

use crate::{Contender, Outcome, check, compare, random};

const CHECKED_ELEMENTS: usize = 8192;

/// `y = relu(scale · (a · b) + residual)`, with a scale for each row.
#[kernel]
fn scaled_residual<T: Float<Wide = f32>>(
    a: &[T; (m, k)],
    b: &[T; (k, n)],
    scale: &[T; m],
    residual: &[T; (m, n)],
    y: &mut [T; (m, n)],
) {
    parallel((m, n), |(i, j)| {
        let acc = serial(k, zeros::<f32>((i, j)), |acc, l| mma(a.load((i, l)), b.load((l, j)), acc));
        let sum = acc * scale.load(i).cast() + residual.load((i, j)).cast();
        y.store((i, j), sum.maximum(0.0).cast());
    });
}

pub(crate) fn run(device: &Device, size: usize) -> Outcome {
    println!("Products of {size}×{size}×{size}");
    let shape = [size, size];
    let (host_a, a) = random(device, &shape, 1)?;
    let (host_b, b) = random(device, &shape, 2)?;
    let (host_scale, scale) = random(device, &[size], 3)?;
    let (host_residual, residual) = random(device, &shape, 4)?;
    let (mut y, mut c) = (Tensor::zeros(device, shape)?, Tensor::zeros(device, shape)?);

    scaled_residual(&a, &b, &scale, &residual, &mut y)?;
    let found = y.to_vec()?;
    let mut generator = fastrand::Rng::with_seed(0);
    let sampled = (0..CHECKED_ELEMENTS).map(|_| [generator.usize(..size), generator.usize(..size)]);
    for [row, column] in sampled.chain([[0, 0], [size - 1, size - 1]]) {
        let terms = (0..size)
            .map(|inner| host_a[row * size + inner].to_f64() * host_b[inner * size + column].to_f64());
        let place = row * size + column;
        let expected = host_scale[row].to_f64() * terms.sum::<f64>() + host_residual[place].to_f64();
        check("scaled_residual", &[row, column], found[place], expected.max(0.0), 1e-6 * size as f64)?;
    }

    let operations = 2 * size.pow(3);
    let launch = &mut || scaled_residual(&a, &b, &scale, &residual, &mut y);
    let variation = Contender { name: "scaled_residual", operations, launch };
    let launch = &mut || tegula_kernels::matmul(&a, &b, &mut c);
    compare(device, variation, Contender { name: "matmul", operations, launch })
}
