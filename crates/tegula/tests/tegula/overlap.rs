//! An output must share no byte with another argument or itself, however the views interleave.

use std::collections::HashSet;

use tegula::prelude::*;
use tegula::{Arg, DType, Kernel, Result};

#[kernel]
fn untouched<T: Element, U: Element>(_x: &[T; (a, b, c)], _y: &mut [U; (d, e, f)]) {}

#[kernel]
fn two_outputs(_x: &mut [u8; (a, b, c)], _y: &mut [u8; (d, e, f)]) {}

#[kernel]
fn negate(x: &[i32; (m, n)], y: &mut [i32; (m, n)]) {
    parallel((m, n), |at| y.store(at, -x.load(at)));
}

#[derive(Clone, Copy, Debug)]
struct Strided {
    dtype: DType,
    /// In elements, as the strides are.
    offset: isize,
    shape: [usize; 3],
    strides: [isize; 3],
}

impl Strided {
    fn of_bytes(offset: isize, shape: [usize; 3], strides: [isize; 3]) -> Self {
        Self { dtype: DType::U8, offset, shape, strides }
    }

    fn random(random: &mut fastrand::Rng, dtype: DType) -> Self {
        let width = dtype.bits() as isize / 8;
        let shape = [(); 3].map(|()| random.choice([0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5]).unwrap());
        let strides = [(); 3].map(|()| random.isize(-48..=48) / width);
        Self { dtype, offset: (1024 + random.isize(0..32)) / width, shape, strides }
    }

    fn bytes(&self) -> Vec<isize> {
        let width = self.dtype.bits() as isize / 8;
        let mut bytes: Vec<isize> = (self.offset * width..(self.offset + 1) * width).collect();
        for (&length, &stride) in self.shape.iter().zip(&self.strides) {
            let shifted = |index| bytes.iter().map(move |byte| byte + index * stride * width);
            bytes = (0..length as isize).flat_map(shifted).collect();
        }
        bytes
    }
}

/// Launches a kernel that touches nothing on two views of `memory`.
fn launch(kernel: &Kernel, memory: &mut Tensor<u8>, views: &[Strided; 2]) -> Result<()> {
    let (device, start) = (memory.device().clone(), memory.view_mut().as_mut_ptr());
    let mut args = views.each_ref().map(|Strided { dtype, offset, shape, strides }| {
        let address = start.wrapping_offset(offset * dtype.bits() as isize / 8);
        // SAFETY: the tests keep their views within the memory, which is borrowed exclusively.
        unsafe { Arg::from_raw_parts(&device, address, *dtype, shape, strides, true) }
    });
    kernel.launch(&mut args)
}

fn memory(bytes: usize) -> Tensor<u8> {
    Tensor::zeros(&Device::reference().unwrap(), [bytes]).unwrap()
}

#[test]
fn exactly_the_views_that_share_a_byte_are_refused() {
    let kernels = [
        untouched_kernel::<u8, u8>(),
        untouched_kernel::<f32, f32>(),
        untouched_kernel::<u8, f32>(),
        untouched_kernel::<u64, f16>(),
    ];
    let (mut random, mut memory) = (fastrand::Rng::with_seed(1), memory(2048));
    let mut outcomes = [0; 3];
    for kernel in kernels.iter().cycle().take(20_000) {
        let views =
            [0, 1].map(|place| Strided::random(&mut random, kernel.parameters().unwrap()[place].dtype()));
        let written: HashSet<isize> = views[1].bytes().into_iter().collect();
        let (outcome, message) = if written.len() < views[1].bytes().len() {
            (0, Some("shares memory with itself"))
        } else if views[0].bytes().iter().any(|byte| written.contains(byte)) {
            (1, Some("the output `_y` shares memory with `_x`"))
        } else {
            (2, None)
        };
        match (launch(kernel, &mut memory, &views), message) {
            (Ok(()), None) => {}
            (Err(error), Some(message)) if error.message().ends_with(message) => {}
            (actual, _) => panic!("{views:?} gave {actual:?}, not {message:?}"),
        }
        outcomes[outcome] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 2000), "{outcomes:?}");
}

#[test]
fn large_interleaved_views_are_told_apart() {
    let (mut memory, million) = (memory(1 << 28), 1 << 20);
    let disjoint = [
        // Even and odd elements, with unequal steps.
        [
            Strided::of_bytes(0, [1, 1, 40 * million], [0, 0, 6]),
            Strided::of_bytes(1, [1, 1, 20 * million], [0, 0, 10]),
        ],
        // The halves of each row, one transposed and reversed.
        [
            Strided::of_bytes(0, [4, million, 16], [1 << 25, 32, 1]),
            Strided::of_bytes(31, [16, 1, 4 * million], [-1, 0, 32]),
        ],
        // Every third row of the left half, and every fifth of the right.
        [
            Strided::of_bytes(0, [1, 2 * million, 15], [0, 93, 1]),
            Strided::of_bytes(15, [1, million, 16], [0, 155, 1]),
        ],
    ];
    for [first, second] in disjoint {
        for kernel in [untouched_kernel::<u8, u8>(), two_outputs_kernel()] {
            launch(&kernel, &mut memory, &[first, second]).unwrap();
            let shifted = Strided { offset: first.offset + 1, ..first };
            let error = launch(&kernel, &mut memory, &[shifted, second]).unwrap_err();
            assert!(error.message().ends_with("shares memory with `_x`"), "{error}");
        }
    }
}

#[test]
fn one_half_of_a_buffer_is_written_from_the_other() -> Result<()> {
    for device in crate::common::devices() {
        let mut pairs = Tensor::from_slice(&device, &[1, 0, 2, 0, 3, 0], [3, 2])?;
        let (even, mut odd) = pairs.view_mut().split_at(1, 1)?;
        negate(&even, &mut odd)?;
        assert_eq!(pairs.to_vec()?, [1, -1, 2, -2, 3, -3]);
    }
    Ok(())
}
