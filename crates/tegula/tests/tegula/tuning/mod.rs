//! Plans as data: their ranking, pins, tuning, and its records.

mod plans;
mod records;
mod tuner;

use tegula::prelude::*;
use tegula::{Arg, Kernel, Pins, Result};

#[kernel]
fn product<T: Float>(a: &[T; (m, k)], b: &[T; (k, n)], c: &mut [f32; (m, n)]) {
    parallel((m, n), |(i, j)| {
        let acc = serial(k, zeros::<T::Acc>((i, j)), |acc, l| mma(a.load((i, l)), b.load((l, j)), acc));
        c.store((i, j), acc.cast());
    });
}

/// Operands of small integers, whose product is exact in any order.
struct Product<T> {
    a: Tensor<T>,
    b: Tensor<T>,
    c: Tensor<f32>,
    expected: Vec<f32>,
}

impl<T: Float> Product<T> {
    fn new(device: &Device, [m, k, n]: [usize; 3], convert: fn(f32) -> T) -> Result<Self> {
        let elements =
            |count: usize, period: usize| Vec::from_iter((0..count).map(|at| (at % period) as f32 - 3.0));
        let (a, b) = (elements(m * k, 7), elements(k * n, 11));
        let expected =
            (0..m * n).map(|at| (0..k).map(|l| a[at / n * k + l] * b[l * n + at % n]).sum()).collect();
        let tensor = |elements: Vec<f32>, shape| {
            Tensor::from_slice(device, &Vec::from_iter(elements.into_iter().map(convert)), shape)
        };
        Ok(Self { a: tensor(a, [m, k])?, b: tensor(b, [k, n])?, c: Tensor::zeros(device, [m, n])?, expected })
    }

    fn args(&mut self) -> [Arg<'_>; 3] {
        [Arg::input(&self.a), Arg::input(&self.b), Arg::output(&mut self.c)]
    }

    #[track_caller]
    fn check(&mut self, kernel: &Kernel) -> Result<()> {
        self.c.copy_from_slice(&vec![f32::NAN; self.expected.len()])?;
        kernel.launch(&mut self.args())?;
        assert!(self.c.to_vec()? == self.expected, "wrong with {}", kernel.plan(&self.args())?);
        Ok(())
    }
}

#[track_caller]
fn pins(text: &str) -> Pins {
    text.parse().unwrap()
}
