//! What the reference device does where the language leaves a choice, and at its limits.

use tegula::prelude::*;
use tegula::{DType, ErrorKind};
use tegula_ir::{Argument, InterpretOptions, TensorArgument, interpret};

use crate::vectors::check;

#[test]
fn free_blocks_have_the_size_asked_for() {
    /// The digits of the result are the sizes of the blocks.
    #[kernel]
    fn block_sizes(y: &mut [i64; ()]) {
        let digits =
            serial(axis(9).range(1, 9), zeros::<i64>(()), |digits, i| digits * 10 + i.end() - i.start());
        y.store((), digits);
    }
    let kernel = block_sizes_kernel();
    let ir = tegula::__private::kernel_ir(&kernel).unwrap();
    let choices =
        [InterpretOptions::default(), InterpretOptions::with_block_size(1), InterpretOptions::WHOLE];
    for (options, expected) in choices.into_iter().zip([332, 11_111_111, 8]) {
        let mut digits = 0_i64;
        let y =
            TensorArgument { address: (&raw mut digits).cast(), dtype: DType::I64, shape: &[], strides: &[] };
        // SAFETY: the only tensor is `digits`, which nothing else uses during the call.
        unsafe { interpret(ir, &[Argument::Tensor(y)], &[], &options) }.unwrap();
        assert_eq!(digits, expected);
    }
}

#[test]
fn what_does_not_fit_in_memory_is_an_error() {
    #[kernel]
    fn long_tile(y: &mut [i64; 1], length: i64) {
        let long = axis(length);
        y.store(0, long.index().sum(long));
    }
    #[kernel]
    fn large_scratch(y: &mut [i64; 1], length: i64) {
        let large = scratch::<i64>((axis(length), axis(length)));
        large.store((0, 0), 1);
        y.store(0, large.load((0, 0)));
    }
    let mut y = Tensor::zeros(&Device::reference().unwrap(), [1]).unwrap();
    assert_eq!(long_tile(&mut y, 1 << 48).unwrap_err().kind(), ErrorKind::OutOfMemory);
    for length in [1 << 24, 1 << 48] {
        assert_eq!(large_scratch(&mut y, length).unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
}

#[test]
fn a_range_keeps_the_positions_of_its_axis() {
    #[kernel]
    fn extremes(x: &[i32; n], y: &mut [i64; 2]) {
        let part = axis(1_i64 << 48).range(2, n.len());
        y.store(0, x.load(part).argmax(part));
        y.store(1, x.load(part).argmin(part));
    }
    check([&[9, 0, 4, 7, 7, 1]], &[3, 5], |[x], y| extremes(x, y));
    check([&[9, 0]], &[-1, -1], |[x], y| extremes(x, y));
}

#[test]
fn a_loop_may_permute_its_carry() {
    #[kernel]
    fn swap(x: &[i32; 2], y: &mut [i32; 2], times: i64) {
        let pair = serial(axis(times).each(), (x.load(0), x.load(1)), |(first, second), _| (second, first));
        y.store(0, pair.0);
        y.store(1, pair.1);
    }
    check([&[1, 2]], &[2, 1], |[x], y| swap(x, y, 3));
    check([&[1, 2]], &[1, 2], |[x], y| swap(x, y, 0));
}
