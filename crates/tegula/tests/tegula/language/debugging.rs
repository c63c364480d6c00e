//! `check`, `debug_assert` and `debug_print`.

use tegula::prelude::*;
use tegula::{Arg, ErrorKind, Kernel, Result};

use super::vector;
use crate::common::devices;

/// Checks `kernel` on `x`, with an output that it must leave alone.
fn check(kernel: &Kernel, x: &[f32]) -> Result<()> {
    let (x, mut total) = (View::from_slice(x, [x.len()])?, [7.0_f32]);
    let outcome = kernel.check(&[Arg::input(&x), Arg::output(&mut ViewMut::from_slice(&mut total, [1])?)]);
    assert_eq!(total, [7.0]);
    outcome
}

#[test]
fn check_finds_a_broken_promise_and_allows_rounding() {
    #[kernel]
    fn total(x: &[f32; n], y: &mut [f32; 1], #[constant] way: u8) {
        let add_block = |sum, i: Block| sum + x.load(i).sum(i);
        let sum = match way {
            0 => fold(n, zeros(()), add_block, |first, second| first + second),
            1 => serial(n, zeros(()), |sum, i| sum + x.load(i).max(i)),
            _ => fold(n, zeros(()), add_block, |first, second| first.maximum(second)),
        };
        y.store(0, y.load(0) + sum);
    }
    check(&total_kernel(0), &Vec::from_iter((1..999).map(|place| 1.0 / place as f32))).unwrap();
    let error = check(&total_kernel(1), &[1.0, 2.0]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Kernel);
    let message =
        "`total` depends on the block size: `y[0]` is 9.0 with whole spans, but 10.0 with blocks of 1";
    assert_eq!(error.message(), message);
    assert!(check(&total_kernel(2), &[1.0, 2.0]).is_err());
}

#[test]
fn assertions_act_on_the_reference_device_and_in_check() {
    #[kernel]
    fn roots(x: &[f32; n], y: &mut [f32; 1]) {
        parallel(n, |i| debug_assert(x.load(i).ge(0.0), "no negative numbers"));
        y.store(0, x.load(n).sqrt().sum(n));
    }
    let (x, message) =
        ([4.0, 1.0, 0.0, 9.0, -1.0], "`roots`: an assertion failed at n = 4: no negative numbers");
    check(&roots_kernel(), &x[..4]).unwrap();
    assert_eq!(check(&roots_kernel(), &x).unwrap_err().message(), message);
    for device in devices() {
        let outcome = roots(&vector(&device, &x), &mut vector(&device, &[0.0]));
        assert_eq!(
            outcome.err().as_ref().map(tegula::Error::message),
            (device.name() == "reference").then_some(message)
        );
    }
}

#[test]
fn printing_names_each_position() {
    const CHILD: &str = "TEGULA_TEST_PRINTS";
    #[kernel]
    fn show(x: &[f32; n], _y: &mut [f32; 1]) {
        debug_print("double", x.load(n) * 2.0);
    }
    if std::env::var_os(CHILD).is_some() {
        return check(&show_kernel(), &[0.25, 4.0]).unwrap();
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child.arg("printing_names_each_position").env(CHILD, "1").output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "double at n = 0: 0.5\ndouble at n = 1: 8.0\n".repeat(3)
    );
}
