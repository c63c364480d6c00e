//! What is particular to wgpu: its limits, its failures and its batches. Results are tested on every device elsewhere.

use tegula::__private::{adapter_of, device_from_adapter};
use tegula::ErrorKind;
use tegula::prelude::*;
use tegula_runtime::wgpu::{Kind, Request};

use crate::common::in_new_process;

#[kernel]
fn increment(x: &mut [i32; n]) {
    parallel(n, |i| x.store(i, x.load(i) + 1));
}

/// A device that the test has to itself.
fn own_device(is_least: bool) -> Option<Device> {
    let request = Request { is_least, ..Request::default() };
    tegula_testing::is_selected("wgpu").then(|| device_from_adapter(request, None).unwrap())
}

#[test]
fn the_best_device_is_never_an_adapter_in_software() {
    let Some(device) = tegula_testing::device("wgpu") else { return };
    assert!(device.is_gpu() && device.name() == "wgpu" && Device::all().contains(&device));
    let is_software = adapter_of(&device).unwrap().0.properties().kind == Kind::Software;
    assert_eq!(Device::best().unwrap() == device, !is_software && Device::cuda(0).is_err());
}

#[test]
fn both_compilers_of_machine_code_live_in_one_process() {
    let [Some(wgpu), Some(cpu)] = ["wgpu", "cpu"].map(tegula_testing::device) else { return };
    in_new_process(&[], || {
        // A new class each time, so that they compile in turn.
        for (device, length) in [(&wgpu, 1), (&cpu, 1), (&wgpu, 100), (&cpu, 100)] {
            let mut x = Tensor::<i32>::zeros(device, [length]).unwrap();
            increment(&mut x).unwrap();
            assert_eq!(x.to_vec().unwrap(), vec![1; length]);
        }
    });
}

#[test]
fn a_tensor_past_the_binding_limit_is_an_error_and_the_device_goes_on() {
    let Some(device) = own_device(true) else { return };
    let error = Tensor::<u8>::zeros(&device, [(128 << 20) + 1]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert!(error.message().contains("binds at most 134217728 bytes"), "{error}");
    assert_eq!(Tensor::<u8>::zeros(&device, [2]).unwrap().to_vec().unwrap(), [0, 0]);
}

#[test]
fn doubles_are_an_error_where_the_adapter_lacks_them() {
    #[kernel]
    fn increment(x: &mut [f64; n]) {
        parallel(n, |i| x.store(i, x.load(i) + 1.0));
    }
    let Some(device) = own_device(true) else { return };
    let mut x = Tensor::from_slice(&device, &[1.5f64], [1]).unwrap();
    let error = increment(&mut x).unwrap_err();
    assert_eq!(error.message(), "`increment` computes in `f64`, which this adapter lacks");
    assert_eq!(x.to_vec().unwrap(), [1.5]);
}

#[test]
fn a_grid_past_65535_programs_is_folded() {
    #[kernel]
    fn number(x: &mut [i32; n]) {
        parallel(n.each(), |i| x.store(i, x.load(i) + i.cast::<i32>()));
    }
    let Some(device) = tegula_testing::device("wgpu") else { return };
    let mut x = Tensor::zeros(&device, [65_537]).unwrap();
    number(&mut x).unwrap();
    assert!(x.to_vec().unwrap().into_iter().eq(0..65_537));
}

#[test]
fn small_launches_share_a_submission() {
    let Some(device) = own_device(false) else { return };
    let (adapter, mut x) = (adapter_of(&device).unwrap().0, Tensor::<i32>::zeros(&device, [3]).unwrap());
    let before = adapter.submissions();
    (0..100).for_each(|_| increment(&mut x).unwrap());
    assert_eq!(x.to_vec().unwrap(), [100; 3]);
    assert_eq!(adapter.submissions() - before, 1);
}

#[test]
fn everything_fails_once_the_device_is_lost() {
    let Some(device) = own_device(false) else { return };
    let mut x = Tensor::<i32>::zeros(&device, [3]).unwrap();
    increment(&mut x).unwrap();
    adapter_of(&device).unwrap().0.lose();
    let outcomes = [
        x.to_vec().map(drop),
        increment(&mut x),
        device.synchronize(),
        Tensor::<u8>::zeros(&device, [1]).map(drop),
    ];
    for error in outcomes.map(Result::unwrap_err) {
        assert!(error.kind() == ErrorKind::Device && error.message().contains("has failed"), "{error}");
    }
}

#[test]
fn a_shader_that_fails_is_an_error_and_the_device_goes_on() {
    let Some(device) = own_device(false) else { return };
    for wgsl in ["fn main(", "@compute @workgroup_size(65536) fn main() {}"] {
        // SAFETY: it is never launched.
        let outcome = unsafe { adapter_of(&device).unwrap().0.compile(wgsl, &[("main", 0)]) };
        assert!(outcome.is_err_and(|error| error.to_string().starts_with("wgpu could not compile")));
    }
    let mut x = Tensor::<i32>::zeros(&device, [1]).unwrap();
    increment(&mut x).unwrap();
    assert_eq!(x.to_vec().unwrap(), [1]);
}

#[test]
fn a_loop_that_the_driver_cuts_short_is_an_error() {
    #[kernel]
    fn churn(x: &[u32; n], y: &mut [u32; 1]) {
        y.store(0, serial(n.each(), x.load(0), |state, i| state * 3 + x.load(i)));
    }
    let Some(device) = own_device(false) else { return };
    let x = Tensor::from_slice(&device, &[1u32; 100_000], [100_000]).unwrap();
    let mut y = Tensor::zeros(&device, [1]).unwrap();
    match churn(&x, &mut y).and_then(|()| y.to_vec()) {
        Ok(y) => assert_eq!(y, [(0..100_000).fold(1u32, |state, _| state.wrapping_mul(3).wrapping_add(1))]),
        Err(error) => assert!(error.message().contains("loop"), "{error}"),
    }
}

#[cfg(unix)]
#[test]
fn a_forked_child_gets_errors_and_the_parent_goes_on() {
    let Some(device) = tegula_testing::device("wgpu") else { return };
    in_new_process(&[], || {
        let mut x = Tensor::<i32>::zeros(&device, [1]).unwrap();
        // SAFETY: no other thread is at work. The child exits without unwinding, or an alarm ends it.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(60);
                let outcomes = [x.to_vec().map(drop), increment(&mut x), Device::wgpu().map(drop)];
                drop(x);
                let says_so = |outcome: &tegula::Result<()>| {
                    outcome.as_ref().is_err_and(|error| error.message().contains("`fork`"))
                };
                libc::_exit(i32::from(!outcomes.iter().all(says_so)));
            }
            let mut status = -1;
            assert_eq!((libc::waitpid(child, &raw mut status, 0), status), (child, 0));
        }
        increment(&mut x).unwrap();
        assert_eq!(x.to_vec().unwrap(), [1]);
    });
}
