//! What kernels mean, and which are refused.

mod axes;
mod blocking_mistakes;
mod control;
mod debugging;
mod experts;
mod folds;
mod mistakes;
mod operations;
mod programs;
mod random;
mod rearranging;
mod reports;
mod signatures;
mod writes;

use std::fmt::Debug;

use tegula::prelude::*;
use tegula::{ErrorKind, Kernel, Result};

use crate::common::devices;

/// A tensor of rank 1.
fn vector<T: Element>(device: &Device, elements: &[T]) -> Tensor<T> {
    Tensor::from_slice(device, elements, [elements.len()]).unwrap()
}

/// Checks on every device that `launch` turns zeros of `shape` into `expected`.
#[track_caller]
fn assert_writes<T: Element + Debug + PartialEq>(
    shape: impl AsRef<[usize]>,
    expected: &[T],
    launch: impl Fn(&Device, &mut Tensor<T>) -> Result<()>,
) {
    for device in devices() {
        let mut output = Tensor::zeros(&device, &shape).unwrap();
        launch(&device, &mut output).unwrap();
        assert_eq!(output.to_vec().unwrap(), expected, "on {}", device.name());
    }
}

/// Checks the message of the mistake in `kernel`, with each line number as `N`; the start of its help; and that
/// its report points at the source text `at`.
#[track_caller]
fn assert_refused(kernel: Kernel, at: &str, message: &str, help: &str) {
    let error = kernel.name().expect_err("the kernel should be refused");
    let report = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Kernel, "{report}");
    assert_eq!(without_line_numbers(error.message()), message, "{report}");
    assert!(without_line_numbers(error.help().unwrap_or_default()).starts_with(help), "{report}");
    let lines: Vec<_> = report.lines().collect();
    let pointed_at = lines.windows(2).find_map(|pair| {
        let is_underline = pair[1].trim_start().starts_with('|');
        pair[1].find('^').filter(|_| is_underline).map(|column| &pair[0][column..])
    });
    assert!(pointed_at.is_some_and(|source| source.starts_with(at)), "{report}");
}

fn without_line_numbers(text: &str) -> String {
    let mut parts = text.split("(line ");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + "(line N" + part.trim_start_matches(char::is_numeric))
}
