//! Compiled kernels on a card's streams.

use std::sync::Arc;
use std::thread;

use tegula::__private::device_from_driver;
use tegula::prelude::*;
use tegula::{Arg, ErrorKind, Stream};
use tegula_runtime::cuda::{self, Driver};
use tegula_sim::Simulator;

use super::real_driver;
use crate::common::device;

/// Each device that runs code, with its driver.
fn gpus() -> impl Iterator<Item = (Device, Arc<dyn Driver>)> {
    let simulated = tegula_testing::is_selected("sm_90").then(|| {
        let driver: Arc<dyn Driver> = Arc::new(Simulator::new(tegula_sim::Options::sm_90()));
        (device_from_driver(Arc::clone(&driver), None).unwrap(), driver)
    });
    simulated.into_iter().chain(device("cuda").zip(real_driver()))
}

/// `y += x`, reversed by way of a workspace.
#[kernel]
fn add_reversed(x: &[i32; n], y: &mut [i32; n]) {
    let staged = scratch::<i32>(n);
    parallel(n, |i| staged.store(i, x.load(i)));
    parallel(n, |i| y.store(i, y.load(i) + staged.load(n.len() - 1 - i)));
}

fn counting(device: &Device, start: i32, length: usize) -> Tensor<i32> {
    Tensor::from_slice(device, &Vec::from_iter((start..).take(length)), [length]).unwrap()
}

/// What `y` holds after `times` launches on `counting(start, length)`.
fn expected(start: i32, length: usize, times: i32) -> Vec<i32> {
    (start..start + length as i32).rev().map(|element| element * times).collect()
}

#[test]
fn many_threads_launch_and_drop_their_arguments_early() {
    for device in gpus().map(|(device, _)| device).chain(device("cpu")) {
        thread::scope(|scope| {
            for number in 0..8 {
                let (device, start, length) = (&device, 1000 * number, 300 << (number % 3));
                scope.spawn(move || {
                    let mut y = Tensor::zeros(device, [length]).unwrap();
                    (0..10).for_each(|_| add_reversed(&counting(device, start, length), &mut y).unwrap());
                    assert_eq!(y.to_vec().unwrap(), expected(start, length, 10));
                });
            }
        });
    }
}

#[test]
fn a_launch_goes_to_a_foreign_stream_or_into_its_graph() {
    for (device, driver) in gpus() {
        let (own, created) = (device.stream().unwrap(), driver.create_stream().unwrap());
        let (x, kernel) = (counting(&device, 5, 700), add_reversed_kernel());
        for (stream, replays) in [(created, Some(3)), (created, None), (cuda::Stream(0), None)] {
            let (foreign, mut y) =
                (Stream::from_raw(stream.0), Tensor::<i32>::zeros(&device, [700]).unwrap());
            // SAFETY: the streams are live, and the foreign one is ordered between the making and reading of `y`.
            unsafe {
                device.order_streams(own, foreign).unwrap();
                replays.inspect(|_| driver.begin_capture(stream).unwrap());
                kernel.launch_on(foreign, &mut [Arg::input(&x), Arg::output(&mut y)]).unwrap();
                if let Some(replays) = replays {
                    let graph = driver.end_capture(stream).unwrap();
                    (0..replays).for_each(|_| driver.replay(stream, graph).unwrap());
                    driver.destroy_graph(graph).unwrap();
                }
                device.order_streams(foreign, own).unwrap();
            }
            assert_eq!(y.to_vec().unwrap(), expected(5, 700, replays.unwrap_or(1)));
        }
    }
}

#[test]
fn explaining_shows_the_ptx() {
    for (device, _) in gpus() {
        let (x, mut y) = (counting(&device, 0, 9), counting(&device, 0, 9));
        let explanation = add_reversed_kernel().explain(&[Arg::input(&x), Arg::output(&mut y)]).unwrap();
        assert!(explanation.plan().starts_with("sm_") && explanation.assembly().unwrap().contains(".entry"));
    }
}

#[test]
fn the_cpu_has_no_streams() {
    let device = Device::cpu().unwrap();
    let (x, mut y) = (counting(&device, 0, 2), counting(&device, 0, 2));
    // SAFETY: the call is refused before the stream is used.
    let outcome = unsafe {
        add_reversed_kernel().launch_on(Stream::from_raw(0), &mut [Arg::input(&x), Arg::output(&mut y)])
    };
    assert_eq!((outcome.unwrap_err().kind(), device.stream()), (ErrorKind::Argument, None));
}
