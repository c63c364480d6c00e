//! Kernels compiled ahead of time. `tegula-fuzz` also exports its random kernels.

mod c_programs;
mod coverage;
mod files;
mod released;

use std::sync::OnceLock;

use tegula::prelude::*;
use tegula::{Arg, Bundle, Coverage, Error, ErrorKind, Result};

pub(crate) const HOST_TARGET: &str = if cfg!(target_arch = "x86_64") { "avx2" } else { "neon" };

#[kernel]
fn product<T: Float>(a: &[T; (m, k)], b: &[T; (k, n)], c: &mut [T; (m, n)]) {
    parallel((m, n), |(i, j)| {
        let acc = serial(k, zeros::<T::Acc>((i, j)), |acc, l| mma(a.load((i, l)), b.load((l, j)), acc));
        c.store((i, j), acc.cast());
    });
}

/// Adds `scale` times the sum of each pair to every `step`-th element of `y`, and does so `times` times.
///
/// It has a computed extent, a `require`, a condition from the race proof, scratch memory, and a loop and a branch
/// on the host.
#[kernel]
fn spread(x: &[f32; 2 * n], mask: &[bool; n], y: &mut [f32; out], scale: f32, step: i64, times: i64) {
    require(scale.gt(0.0), "the scale is positive");
    let sums = scratch::<f32>(n);
    serial(axis(times).each(), (), |(), _| {
        parallel(n, |i| sums.store(i, sums.load(i) + x.load(2 * i) + x.load(2 * i + 1)));
    });
    when(times.gt(0), || {
        parallel(n, |i| y.store_if(i * step, y.load(i * step) + sums.load(i) * scale, mask.load(i)));
    });
}

pub(crate) fn load(bytes: &[u8]) -> Result<Bundle> {
    // SAFETY: whatever code these bundles hold was exported by these tests.
    unsafe { Bundle::from_bytes(bytes) }
}

fn spread_for_host() -> &'static [u8] {
    static BYTES: OnceLock<Vec<u8>> = OnceLock::new();
    BYTES.get_or_init(|| spread_kernel().export(HOST_TARGET, &[Coverage::new().up_to("n", 8)]).unwrap())
}

/// The selected devices that kernels can be exported for, with their targets.
fn devices_and_targets() -> impl Iterator<Item = (Device, &'static str)> {
    // The code for the least of the cards runs on all of them.
    let names =
        [("cpu", HOST_TARGET), ("sm_80", "sm_80"), ("sm_89", "sm_89"), ("sm_90", "sm_90"), ("cuda", "sm_86")];
    names.into_iter().filter_map(|(name, target)| {
        let device = crate::common::device(name)?;
        let is_ampere = device.description().contains("sm_80");
        println!("on {name}");
        Some((device, if is_ampere { "sm_80" } else { target }))
    })
}

#[derive(Clone, Copy)]
struct Spread {
    lengths: [usize; 3],
    scale: f32,
    step: i64,
    times: i64,
}

impl Spread {
    const USUAL: Self = Self { lengths: [6, 3, 6], scale: 0.5, step: 2, times: 4 };
    const RESULT: [f32; 6] = [3.0, 1.0, 1.0, 1.0, 19.0, 1.0];

    /// Launches on `x = 0, 1, 2, …`, with the second pair masked and `y` all ones. A refusal must leave `y` alone.
    fn run(self, device: &Device, launch: impl Fn(&mut [Arg<'_>]) -> Result<()>) -> Result<Vec<f32>> {
        let [x, mask, y] = self.lengths;
        let x = Tensor::from_slice(device, &Vec::from_iter((0..x).map(|index| index as f32)), [x])?;
        let mask = Tensor::from_slice(device, &Vec::from_iter((0..mask).map(|index| index != 1)), [mask])?;
        let mut y = Tensor::from_slice(device, &vec![1.0f32; y], [y])?;
        let (scale, step, times) = (Arg::scalar(self.scale), Arg::scalar(self.step), Arg::scalar(self.times));
        let outcome =
            launch(&mut [Arg::input(&x), Arg::input(&mask), Arg::output(&mut y), scale, step, times]);
        let y = y.to_vec()?;
        assert!(outcome.is_ok() || y.iter().all(|&element| element == 1.0));
        outcome.map(|()| y)
    }
}

/// Multiplies matrices of small integers, whose product is exact, with `b` transposed in memory if asked.
fn check_product<T: Float>(
    bundle: &Bundle,
    device: &Device,
    [m, k, n]: [usize; 3],
    is_transposed: bool,
    convert: fn(f32) -> T,
) -> Result<()> {
    let element = |row: usize, column: usize| ((3 * row + 5 * column) % 7) as f32 - 3.0;
    let matrix = |rows: usize, columns: usize, element: &dyn Fn(usize, usize) -> f32| {
        Vec::from_iter((0..rows * columns).map(|place| convert(element(place / columns, place % columns))))
    };
    let a = Tensor::from_slice(device, &matrix(m, k, &element), [m, k])?;
    let b = match is_transposed {
        false => Tensor::from_slice(device, &matrix(k, n, &element), [k, n])?,
        true => Tensor::from_slice(device, &matrix(n, k, &|column, row| element(row, column)), [n, k])?,
    };
    let b = b.view().permute(if is_transposed { [1, 0] } else { [0, 1] })?;
    let mut c = Tensor::from_slice(device, &matrix(m, n, &|_, _| f32::NAN), [m, n])?;
    bundle.launch(&mut [Arg::input(&a), Arg::input(&b), Arg::output(&mut c)])?;

    let expected = matrix(m, n, &|row, column| {
        (0..k).map(|l| element(row, l) * element(l, column)).fold(0.0, |sum, term| sum + term)
    });
    let bits = |elements: Vec<T>| Vec::from_iter(elements.into_iter().map(T::to_scalar));
    assert!(bits(c.to_vec()?) == bits(expected), "{m} × {k} × {n}");
    Ok(())
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, kind: ErrorKind, phrases: &[&str]) {
    let error: Error = outcome.err().expect("an error");
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "no `{phrase}` in: {error}");
    }
}
