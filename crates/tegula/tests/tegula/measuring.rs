//! Counting a launch's work, timing it, and its floor.

use std::time::Duration;

use tegula::prelude::*;
use tegula::{Arg, Kernel, Limit, Work};

#[kernel]
fn product(a: &[f32; (m, k)], b: &[f32; (k, n)], c: &mut [f32; (m, n)], #[constant] tile: Option<usize>) {
    let body = |i: Block, j: Block| {
        let acc = serial(k, zeros::<f32>((i, j)), |acc, l| mma(a.load((i, l)), b.load((l, j)), acc));
        c.store((i, j), acc);
    };
    match tile {
        Some(size) => parallel((m.tile(size), n.tile(size)), |(i, j)| body(i, j)),
        None => parallel((m, n), |(i, j)| body(i, j)),
    }
}

#[kernel]
fn double(x: &mut [f32; (m, n)]) {
    parallel((m, n), |at| x.store(at, x.load(at) * 2.0));
}

#[kernel]
fn prefixes(x: &[f32; (m, n)], lengths: &[i64; m], y: &mut [f32; m]) {
    parallel(m.each(), |i| {
        let part = n.range(0, lengths.load(i));
        y.store(i, x.load((i, part)).sum(part));
    });
}

#[kernel]
fn lookup(table: &[f32; (rows, n)], ids: &[i32; m], y: &mut [f32; (m, n)]) {
    parallel((m, n), |(i, j)| y.store((i, j), table.load((ids.load(i).cast::<i64>(), j))));
}

#[kernel]
fn neighbours(x: &[f32; n], y: &mut [f32; m], #[constant] step: i64) {
    parallel(m, |i| y.store(i, x.load(i * step - 1) + x.load(i * step)));
}

#[kernel]
fn triangle(x: &[f32; n], y: &mut [f32; n]) {
    parallel(n.each(), |i| {
        let earlier = n.range(0, i + 1);
        y.store(i, x.load(earlier).sum(earlier));
    });
}

#[kernel]
fn steered_by_a_carry(x: &[f32; n], steps: &[i64; m], y: &mut [f32; m]) {
    serial(m.each(), full((), 0_i64), |start, i| {
        let (end, part) = (start + steps.load(i), n.range(start, start + steps.load(i)));
        when(end.gt(start), || y.store(i, x.load(part).sum(part)));
        end
    });
}

#[kernel]
fn histogram(ids: &[i64; n], counts: &mut [i32; bins]) {
    parallel(n, |i| counts.atomic_add(ids.load(i), 1));
}

/// Bytes read, bytes written and operations, which must not be estimates.
#[track_caller]
fn counts(kernel: &Kernel, args: &[Arg<'_>]) -> [u64; 3] {
    let work = kernel.work(args).unwrap();
    assert!(!work.is_estimate(), "{work}");
    [work.bytes_read(), work.bytes_written(), work.operations()]
}

fn floats<const RANK: usize>(shape: [usize; RANK]) -> Tensor<f32> {
    Tensor::zeros(&Device::cpu().unwrap(), shape).unwrap()
}

fn product_work(device: &Device, side: usize) -> Work {
    let [a, mut c] = [(); 2].map(|()| Tensor::<f32>::zeros(device, [side; 2]).unwrap());
    product_kernel(None).work(&[Arg::input(&a), Arg::input(&a), Arg::output(&mut c)]).unwrap()
}

#[test]
fn a_product_counts_the_same_however_it_is_cut() {
    let (a, b, mut c) = (floats([1000, 70]), floats([70, 3001]), floats([1000, 3001]));
    for tile in [None, Some(1), Some(64), Some(5000)] {
        assert_eq!(
            counts(&product_kernel(tile), &[Arg::input(&a), Arg::input(&b), Arg::output(&mut c)]),
            [4 * 70 * 4001, 4 * 1000 * 3001, 2 * 1000 * 70 * 3001]
        );
    }
}

#[test]
fn each_element_counts_once() -> tegula::Result<()> {
    let (row, b, mut c) = (floats([1, 7]), floats([7, 5]), floats([9, 5]));
    let repeated = row.view().broadcast([9, 7])?;
    let args = [Arg::input(&repeated), Arg::input(&b), Arg::output(&mut c)];
    assert_eq!(counts(&product_kernel(None), &args)[0], 4 * (7 + 35));
    assert_eq!(counts(&double_kernel(), &[Arg::output(&mut c)]), [180, 180, 45]);
    assert_eq!(counts(&double_kernel(), &[Arg::output(&mut floats([0, 5]))]), [0; 3]);

    let (x, mut y) = (floats([1000]), floats([100]));
    for (step, read) in [(1, 100), (2, 199), (10, 199), (20, 100)] {
        assert_eq!(
            counts(&neighbours_kernel(step), &[Arg::input(&x), Arg::output(&mut y)]),
            [4 * read, 400, 100]
        );
    }
    Ok(())
}

#[test]
fn counts_follow_the_elements_that_steer_the_kernel() -> tegula::Result<()> {
    for device in tegula_testing::devices() {
        let (x, mut y) = (Tensor::<f32>::zeros(&device, [4, 10])?, Tensor::<f32>::zeros(&device, [4])?);
        let lengths = Tensor::from_slice(&device, &[3_i64, -1, 99, 5], [4])?;
        let args = [Arg::input(&x), Arg::input(&lengths), Arg::output(&mut y)];
        assert_eq!(counts(&prefixes_kernel(), &args), [4 * 18 + 32, 16, 18]);

        let (flat, steps) = (x.view().reshape([40])?, Tensor::from_slice(&device, &[3_i64, 0, 30, 20], [4])?);
        let args = [Arg::input(&flat), Arg::input(&steps), Arg::output(&mut y)];
        assert_eq!(counts(&steered_by_a_carry_kernel(), &args), [160 + 32, 12, 40]);

        let mut rows = Tensor::<f32>::zeros(&device, [5, 10])?;
        let ids = Tensor::from_slice(&device, &[3, 3, 0, -1, 4], [5])?;
        let args = [Arg::input(&x), Arg::input(&ids), Arg::output(&mut rows)];
        assert_eq!(counts(&lookup_kernel(), &args), [80 + 20, 200, 0]);

        let mut bins = Tensor::<i32>::zeros(&device, [8])?;
        assert_eq!(
            counts(&histogram_kernel(), &[Arg::input(&lengths), Arg::output(&mut bins)]),
            [32 + 8, 8, 0]
        );
    }
    Ok(())
}

#[test]
fn a_very_long_loop_is_sampled_and_says_so() -> tegula::Result<()> {
    let (x, mut y) = (floats([1000]), floats([1000]));
    assert_eq!(counts(&triangle_kernel(), &[Arg::input(&x), Arg::output(&mut y)]), [4000, 4000, 500_500]);

    let (x, mut y) = (floats([1 << 20]), floats([1 << 20]));
    let work = triangle_kernel().work(&[Arg::input(&x), Arg::output(&mut y)])?;
    assert!(work.is_estimate() && work.to_string().starts_with("about "), "{work}");
    assert!((work.operations() as f64 / 2_f64.powi(39) - 1.0).abs() < 1e-3, "{work}");
    assert_eq!(work.bytes_written(), 4 << 20);
    Ok(())
}

#[test]
fn timing_leaves_the_arguments_alone() -> tegula::Result<()> {
    for device in tegula_testing::devices() {
        let elements = Vec::from_iter((0..12).map(|number| number as f32));
        let mut x = Tensor::from_slice(&device, &elements, [3, 4])?;
        let mut part = x.view_mut().slice(1, 1..)?.flip(0)?;
        let timing = double_kernel().time(&[Arg::output(&mut part)], Duration::ZERO)?;
        assert!(timing.best() <= timing.median() && timing.to_string().contains("median of 3"), "{timing}");
        assert_eq!(x.to_vec()?, elements);

        let error = device.record(|| double_kernel().time(&[Arg::output(&mut x)], Duration::ZERO).map(drop));
        assert!(error.unwrap_err().message().contains("cannot be part of a graph"));
    }
    Ok(())
}

#[test]
fn a_floor_is_the_longer_of_the_times_at_the_two_ceilings() -> tegula::Result<()> {
    let device = Device::cpu()?;
    let work = product_work(&device, 1024);
    let floor = device.floor(&work)?;
    let seconds = f64::max(work.bytes() as f64 / floor.bandwidth(), work.operations() as f64 / floor.peak());
    assert!((floor.time().as_secs_f64() / seconds - 1.0).abs() < 1e-3, "{floor}");
    assert_eq!(device.floor(&product_work(&device, 1))?.limit(), Limit::Memory);
    assert_eq!(device.floor(&product_work(&device, 0))?.time(), Duration::ZERO);
    Ok(())
}
