//! Kernels of many operations.

mod kernels;

use kernels::Growth;
use tegula::{Arg, Device, Kernel, Tensor};

const SIDE: usize = 24;

fn run(kernel: &Kernel, device: &Device) -> Vec<f32> {
    let elements = Vec::from_iter((0..SIDE * SIDE).map(|place| (place * 7919 % 13) as f32 - 6.0));
    let x = Tensor::from_slice(device, &elements, [SIDE; 2]).unwrap();
    let mut y = Tensor::<f32>::zeros(device, [SIDE; 2]).unwrap();
    kernel.launch(&mut [Arg::input(&x), Arg::output(&mut y)]).unwrap();
    y.to_vec().unwrap()
}

fn check(growth: Growth, operations: usize, devices: &[&str]) {
    let kernel = growth.kernel(operations);
    let expected = run(&kernel, &Device::reference().unwrap());
    assert!(expected.iter().any(|&element| element != 0.0), "{growth:?}");
    for device in devices.iter().filter_map(|name| crate::common::device(name)) {
        assert_eq!(run(&kernel, &device), expected, "{growth:?}");
    }
}

#[test]
fn every_kind_of_growth_agrees_with_the_interpreter() {
    Growth::ALL.into_iter().for_each(|growth| check(growth, 100, &["cpu", "sm_90"]));
}

#[test]
fn a_block_that_is_cut_into_functions_agrees_with_the_interpreter() {
    check(Growth::Functions, 1000, &["cpu"]);
}
