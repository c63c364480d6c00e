//! Tensors and views in a card's memory.

use tegula::prelude::*;
use tegula::{ErrorKind, Result};
use tegula_runtime::cuda::Driver;

use super::{Mock, in_new_process, mock_device, real_driver};

fn devices() -> impl Iterator<Item = Device> {
    [mock_device(&Mock::new())].into_iter().chain(Device::cuda(0))
}

#[kernel]
fn copy(x: &[f32; n], y: &mut [f32; n]) {
    parallel(n, |i| y.store(i, x.load(i)));
}

#[test]
fn tensors_start_as_zeros_and_give_back_their_elements() {
    for device in devices() {
        for length in [0, 1, 1001, 1 << 20] {
            let elements = Vec::from_iter((0..length).map(|index| index as u16 | 1));
            drop(Tensor::from_slice(&device, &elements, [length]).unwrap());
            let mut tensor = Tensor::<u16>::zeros(&device, [length]).unwrap();
            assert_eq!(tensor.view().as_ptr().addr() % 256, 0);
            assert!(tensor.to_vec().unwrap() == vec![0; length]);
            tensor.copy_from_slice(&elements).unwrap();
            assert!(tensor.to_vec().unwrap() == elements);
        }
    }
}

#[test]
fn any_view_reads_as_it_does_on_the_host() {
    fn rearranged(mut view: View<'_, u32>, seed: u64) -> Result<View<'_, u32>> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut order = [0, 1, 2];
        random.shuffle(&mut order);
        for dimension in order {
            let length = view.shape()[dimension];
            view = view.slice(dimension, random.usize(..length / 2)..)?;
            view = view.step_by(dimension, [1, 2, 7, length / 3][random.usize(..4)])?;
            view = if random.bool() { view.flip(dimension)? } else { view };
        }
        view = view.permute(order)?;
        view.broadcast([&[random.usize(1..3)], view.shape()].concat())
    }

    // Larger than what is fetched at once.
    let shape = [6, 300, 3001];
    let elements = Vec::from_iter(0..shape.iter().product::<usize>() as u32);
    let host = View::from_slice(&elements, shape).unwrap();
    for device in devices() {
        let tensor = Tensor::from_slice(&device, &elements, shape).unwrap();
        for seed in 0..24 {
            let [got, expected] = [tensor.view(), host].map(|view| rearranged(view, seed).unwrap());
            assert!(got.to_vec().unwrap() == expected.to_vec().unwrap(), "{got:?}");
        }
        let [got, expected] = [tensor.view(), host].map(|view| view.flip(1).unwrap().to_vec().unwrap());
        assert!(got == expected);
    }
}

#[test]
fn a_sparse_view_is_read_without_its_wide_gaps() {
    let mock = Mock::new();
    let tensor = Tensor::<u8>::zeros(&mock_device(&mock), [8, 1 << 20]).unwrap();
    assert_eq!(tensor.view().slice(1, 5..9).unwrap().to_vec().unwrap(), [0; 32]);
    assert_eq!(mock.state().downloaded_bytes, 32);
}

#[test]
fn host_memory_does_not_mix_with_a_card() {
    for device in devices() {
        let mut y = Tensor::<f32>::zeros(&device, [2]).unwrap();
        let error = copy(&View::from_slice(&[1.0, 2.0], [2]).unwrap(), &mut y).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Argument);
        assert_eq!(error.message(), "`copy`: `x` is a host slice, which the cuda:0 device cannot reach");
        let error = copy(&Tensor::zeros(&Device::cpu().unwrap(), [2]).unwrap(), &mut y).unwrap_err();
        assert!(error.message().contains("on the cpu device, but `y` is on the cuda:0"), "{error}");
    }
}

#[test]
fn the_device_still_works_after_running_out_of_memory() {
    in_new_process(&[], || {
        let mock = Mock::new();
        let real = Device::cuda(0).ok().zip(real_driver().map(|driver| driver.properties().memory_bytes));
        for (device, bytes) in [(mock_device(&mock), mock.properties().memory_bytes)].into_iter().chain(real)
        {
            let tenths = |count: u64| Tensor::<u8>::zeros(&device, [(bytes / 10 * count) as usize]);
            let kept = Tensor::from_slice(&device, &[1, 2, 3], [3]).unwrap();
            let large = tenths(4).unwrap();
            for count in [7, 11, 1 << 20] {
                assert_eq!(tenths(count).unwrap_err().kind(), ErrorKind::OutOfMemory);
            }
            drop(large);
            assert_eq!(tenths(7).unwrap().view().slice(0, 100..102).unwrap().to_vec().unwrap(), [0, 0]);
            // The last is freed, but only in the stream's order.
            tenths(6).unwrap();
            assert_eq!(kept.to_vec().unwrap(), [1, 2, 3]);
        }
    });
}

#[test]
fn a_forked_child_gets_errors_and_leaves_the_card_alone() {
    in_new_process(&[], || {
        let mock = Mock::new();
        for device in [mock_device(&mock)].into_iter().chain(Device::cuda(0)) {
            let x = Tensor::from_slice(&device, &[1.0, 2.0], [2]).unwrap();
            let mut y = Tensor::zeros(&device, [2]).unwrap();
            let graph = device.record(|| Ok(())).unwrap();
            // In the child, any call to the mock would wait for this for ever.
            let held = mock.state();
            // SAFETY: no other thread is at work. The child exits without unwinding, or an alarm ends it.
            unsafe {
                let child = libc::fork();
                if child == 0 {
                    libc::alarm(60);
                    let outcomes = [
                        x.to_vec().map(drop),
                        y.copy_from_slice(&[0.0; 2]),
                        copy(&x, &mut y),
                        Tensor::<f32>::zeros(&device, [1]).map(drop),
                        device.synchronize(),
                        device.record(|| Ok(())).map(drop),
                        graph.replay(),
                    ];
                    drop((x, y, graph));
                    let says_so = |outcome: &Result<()>| {
                        outcome.as_ref().is_err_and(|error| error.message().contains("`fork`"))
                    };
                    let falls_back = Device::best().is_ok_and(|best| best.cuda_index().is_none());
                    libc::_exit(i32::from(!(outcomes.iter().all(says_so) && falls_back)));
                }
                let mut status = -1;
                assert_eq!((libc::waitpid(child, &raw mut status, 0), status), (child, 0));
            }
            drop(held);
            assert_eq!(x.to_vec().unwrap(), [1.0, 2.0]);
        }
    });
}
