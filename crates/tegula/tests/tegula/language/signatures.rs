//! What `#[kernel]` makes of a signature, and when it traces.

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use tegula::ErrorKind;
use tegula::prelude::*;

use super::{assert_writes, vector};
use crate::common::devices;

#[test]
fn extents_may_be_literals_constants_and_arithmetic() {
    const PAIR: usize = 2;

    #[kernel]
    fn corner<const EXTRA: i32>(y: &mut [i64; (PAIR, 2 * (n - 1), n / 3 + EXTRA)], x: &[u8; (1, n)]) {
        y.store((1, 3, 1), x.load((0, 2)).cast::<i64>() + n.len());
    }

    let mut expected = [0; 16];
    expected[15] = 12;
    assert_writes([2, 4, 2], &expected, |device, y| {
        corner::<1>(y, &Tensor::from_slice(device, &[7, 8, 9], [1, 3])?)
    });
}

#[test]
fn a_derived_extent_must_be_exact_and_not_negative() {
    #[kernel]
    fn derived(_x: &[u8; n], _half: &[u8; n / 2], _shorter: &[u8; n - 1]) {}

    for device in devices() {
        let launch = |lengths: [usize; 3]| {
            let [x, half, shorter] = lengths.map(|len| Tensor::zeros(&device, [len]).unwrap());
            derived(&x, &half, &shorter)
        };
        launch([4, 2, 3]).unwrap();
        let inexact = launch([5, 2, 4]).unwrap_err();
        assert!(inexact.message().contains("the extent `n / 2` must divide exactly"), "{inexact}");
        assert_eq!(launch([0, 0, 0]).unwrap_err().kind(), ErrorKind::Argument);
        assert_eq!(launch([4, 3, 3]).unwrap_err().kind(), ErrorKind::Argument);
    }
}

#[test]
fn optional_tensors() {
    #[kernel]
    fn add_bias(bias: Option<&[f32; n]>, y: &mut [f32; n], copy: Option<&mut [f32; n]>, has_bias: f32) {
        parallel(n, |i| {
            let sum = bias.map_or(has_bias, |bias| bias.load(i) + has_bias);
            y.store(i, sum);
            if let Some(copy) = copy {
                copy.store(i, -sum);
            }
        });
    }

    assert_writes([2], &[5.0, 5.0], |_, y| add_bias(None, y, None, 5.0));
    assert_writes([2], &[6.0, 7.0], |device, y| add_bias(Some(&vector(device, &[1.0, 2.0])), y, None, 5.0));
    assert_writes([2], &[-5.0, -5.0], |device, copy| {
        add_bias(None, &mut vector(device, &[0.0; 2]), Some(copy), 5.0)
    });
    assert_eq!(add_bias_kernel(true, false).parameters().unwrap().len(), 3);
}

#[test]
fn scalars_of_any_element_type_and_usize() {
    #[kernel]
    fn fill<T>(y: &mut [T; n], value: T, mut count: usize)
    where
        T: Element,
    {
        count += 1;
        y.store(n.range(0, count), value);
    }

    assert_writes([3], &[true, true, false], |_, y| fill(y, true, 1));
    assert_writes([2], &[f16::ONE, f16::ZERO], |_, y| fill(y, f16::ONE, 0));
    let mut y = vector(&Device::reference().unwrap(), &[0u8]);
    let error = fill(&mut y, 1, usize::MAX).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Argument);
    assert!(error.message().starts_with("`count` is 18446744073709551615, which does not fit"), "{error}");
}

#[test]
fn each_identity_is_traced_once() {
    static TRACES: AtomicUsize = AtomicUsize::new(0);

    #[derive(Clone, Copy, PartialEq, Eq)]
    enum Mode {
        Fast,
        Exact,
    }

    #[kernel]
    fn counted<T: Element, const N: usize>(
        _x: Option<&[T; N]>,
        #[constant] _mode: Mode,
        #[constant] _gain: f32,
    ) {
        TRACES.fetch_add(1, Ordering::Relaxed);
    }

    for _ in 0..2 {
        let kernels = [
            counted_kernel::<f32, 1>(Mode::Fast, 0.0, true),
            counted_kernel::<i32, 1>(Mode::Fast, 0.0, true),
            counted_kernel::<f32, 2>(Mode::Fast, 0.0, true),
            counted_kernel::<f32, 1>(Mode::Exact, 0.0, true),
            counted_kernel::<f32, 1>(Mode::Fast, -0.0, true),
            counted_kernel::<f32, 1>(Mode::Fast, f32::NAN, true),
            counted_kernel::<f32, 1>(Mode::Fast, 0.0, false),
        ];
        assert_eq!(TRACES.load(Ordering::Relaxed), kernels.len());
    }
}

#[test]
fn a_type_parameter_may_choose_part_of_the_body() {
    trait Step {
        fn apply(value: Tile<i64>) -> Tile<i64>;
    }
    struct Double;
    struct Negate;
    impl Step for Double {
        fn apply(value: Tile<i64>) -> Tile<i64> {
            2 * value
        }
    }
    impl Step for Negate {
        fn apply(value: Tile<i64>) -> Tile<i64> {
            -value
        }
    }

    #[kernel]
    fn positions<S: Step>(y: &mut [i64; n]) {
        y.store(n, S::apply(n.index()));
    }

    assert_writes([3], &[0, 2, 4], |_, y| positions::<Double>(y));
    assert_writes([3], &[0, -1, -2], |_, y| positions::<Negate>(y));
}

#[test]
fn threads_trace_one_function_at_once() {
    #[kernel]
    fn fill(y: &mut [i64; n], #[constant] value: i64) {
        parallel(n, |i| y.store(i, value));
    }

    thread::scope(|scope| {
        for first in 0..4 {
            scope.spawn(move || {
                for value in (0..4).map(|step| (first + step) % 4) {
                    assert_writes([2], &[value; 2], |_, y| fill(y, value));
                }
            });
        }
    });
}

#[test]
fn a_trace_may_start_another_or_panic() {
    #[kernel]
    fn countdown(y: &mut [i64; ()], #[constant] steps: i64) {
        assert!(steps >= 0);
        let before = full((), steps);
        assert_eq!(catch_unwind(|| countdown_kernel(steps - 1)).is_ok(), steps > 0);
        y.store((), before + 1);
    }

    assert_writes([], &[3], |_, y| countdown(y, 2));
    assert_writes([], &[1], |_, y| countdown(y, 0));
}

#[test]
#[should_panic(expected = "can only be used while a `#[kernel]` function runs")]
fn the_language_is_for_kernels_only() {
    require(true, "nothing would check this");
}

/// Names that generated code could trip over.
mod names {
    use tegula::{kernel, parallel};

    /// Has the name of a function of the language, and parameters named like methods and keywords.
    #[kernel]
    pub(super) fn dot(exp: &[i32; (r#in, sum)], max: &mut [i32; r#in], view: i32, r#type: i32) {
        #![allow(non_snake_case)]
        let Scale = view * r#type;
        parallel(r#in, |i| max.store(i, tegula::dot(exp.load((i, sum)), exp.load((i, sum)), sum) * Scale));
    }
}

#[test]
fn any_names_will_do() {
    assert_writes([1], &[150], |device, y| {
        names::dot(&Tensor::from_slice(device, &[3, 4], [1, 2])?, y, 2, 3)
    });
    let kernel = names::dot_kernel();
    assert_eq!(kernel.name().unwrap(), "dot");
    assert_eq!(kernel.parameters().unwrap()[3].name(), "type");
}
