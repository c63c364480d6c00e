//! Recording launches, and replaying them.

use std::{panic, thread};

use tegula::prelude::*;
use tegula::{ErrorKind, Result};

use crate::common::devices;

/// `y += scale * x`
#[kernel]
fn accumulate(x: &[i32; n], y: &mut [i32; n], scale: i32) {
    parallel(n, |i| y.store(i, y.load(i) + x.load(i) * scale));
}

fn tensor(device: &Device, elements: &[i32]) -> Tensor<i32> {
    Tensor::from_slice(device, elements, [elements.len()]).unwrap()
}

#[test]
fn a_replay_runs_in_order_on_what_the_tensors_hold_now() {
    for device in devices() {
        let [mut x, mut y, mut z] = [[1, 2], [0, 0], [0, 0]].map(|elements| tensor(&device, &elements));
        let graph = device.record(|| {
            accumulate(&x, &mut y, 10)?;
            accumulate(&y.view().flip(0)?, &mut z, 1)
        });
        let graph = graph.unwrap();
        assert_eq!((y.to_vec().unwrap(), graph.device()), (vec![0, 0], &device));
        graph.replay().unwrap();
        assert_eq!(z.to_vec().unwrap(), [20, 10]);
        x.copy_from_slice(&[3, 4]).unwrap();
        device.time(|| graph.replay()).unwrap();
        assert_eq!((y.to_vec().unwrap(), z.to_vec().unwrap()), (vec![40, 60], vec![80, 50]));
    }
}

#[test]
fn a_graph_keeps_its_tensors_and_clears_its_temporaries() {
    for device in devices() {
        let (x, mut y) = (tensor(&device, &[1, 2]), tensor(&device, &[0, 0]));
        let graph = device.record(|| {
            let mut temporary = Tensor::zeros(&device, [2])?;
            accumulate(&x, &mut temporary, 3)?;
            accumulate(&temporary, &mut y, 1)
        });
        drop(x);
        let reusers = [(); 4].map(|()| tensor(&device, &[-1, -1]));
        let graph = graph.unwrap();
        (0..2).for_each(|_| graph.replay().unwrap());
        drop(graph);
        assert_eq!(y.to_vec().unwrap(), [6, 12]);
        assert!(reusers.iter().all(|tensor| tensor.to_vec().unwrap() == [-1, -1]));
    }
}

#[test]
fn what_cannot_be_replayed_is_refused() {
    for device in devices() {
        let refused = |phrase: &str, work: &mut dyn FnMut() -> Result<()>| {
            let error = device.record(work).unwrap_err();
            assert!(error.kind() == ErrorKind::Argument && error.message().contains(phrase), "{error}");
        };
        let (x, mut y, empty) =
            (tensor(&device, &[1]), tensor(&device, &[0]), device.record(|| Ok(())).unwrap());
        refused("a copy to the host", &mut || x.to_vec().map(drop));
        refused("a copy from the host", &mut || y.copy_from_slice(&[1]));
        refused("a copy from the host", &mut || Tensor::from_slice(&device, &[1], [1]).map(drop));
        refused("waiting", &mut || device.synchronize());
        refused("a replay", &mut || empty.replay());
        refused("another recording", &mut || device.record(|| Ok(())).map(drop));
        refused("axis `n`", &mut || accumulate(&x.view().broadcast([2])?, &mut y, 1));

        // SAFETY: `x` outlives the view, and nothing writes to it.
        let foreign = unsafe { View::from_raw_parts(&device, x.view().as_ptr(), [1], [1]) }.unwrap();
        refused("`x` is not part of a `Tensor`", &mut || accumulate(&foreign, &mut y, 1));
        let other = if device.name() == "cpu" { Device::reference() } else { Device::cpu() }.unwrap();
        refused("is being recorded on", &mut || {
            accumulate(&tensor(&other, &[1]), &mut tensor(&other, &[1]), 1)
        });

        // SAFETY: `x` outlives the graph.
        unsafe { device.record_unchecked(|| accumulate(&foreign, &mut y, 7)) }.unwrap().replay().unwrap();
        empty.replay().unwrap();
        assert_eq!(y.to_vec().unwrap(), [7]);
    }
}

#[test]
fn a_host_slice_is_not_recorded() {
    let (device, mut elements) = (Device::cpu().unwrap(), [0]);
    let x = tensor(&device, &[1]);
    let error =
        device.record(|| accumulate(&x, &mut ViewMut::from_slice(&mut elements, [1])?, 1)).unwrap_err();
    assert!(error.message().contains("`y` is not part of a `Tensor`"), "{error}");
}

#[test]
fn a_panic_ends_the_recording() {
    for device in devices() {
        let (x, mut y) = (tensor(&device, &[1]), tensor(&device, &[0]));
        let record = || device.record(|| accumulate(&x, &mut y, 5).map(|()| panic!("on purpose")));
        assert!(panic::catch_unwind(panic::AssertUnwindSafe(record)).is_err());
        accumulate(&x, &mut y, 1).unwrap();
        assert_eq!(y.to_vec().unwrap(), [1]);
    }
}

#[test]
fn other_threads_are_not_recorded_and_never_see_half_a_replay() {
    for device in devices() {
        let (ones, mut y) = (tensor(&device, &[1; 64]), tensor(&device, &[0; 64]));
        let mut elsewhere = tensor(&device, &[0; 64]);
        let graph = device.record(|| {
            accumulate(&ones, &mut y, 3)?;
            thread::scope(|scope| scope.spawn(|| accumulate(&ones, &mut elsewhere, 9)).join().unwrap())?;
            accumulate(&ones, &mut y, 7)
        });
        let graph = graph.unwrap();
        thread::scope(|scope| {
            let replayers = [(); 2].map(|()| scope.spawn(|| (0..50).for_each(|_| graph.replay().unwrap())));
            while !replayers.iter().all(|replayer| replayer.is_finished()) {
                let seen = y.to_vec().unwrap();
                assert!(seen[0] % 10 == 0 && seen == [seen[0]; 64], "{seen:?}");
            }
        });
        assert_eq!((y.to_vec().unwrap(), elsewhere.to_vec().unwrap()), (vec![1000; 64], vec![9; 64]));
    }
}
