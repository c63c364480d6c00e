//! The warm path of a launch allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use tegula::prelude::*;
use tegula::{Arg, Pins, Result, Stream, TuneOptions};
use tegula_ir::binding::{Binder, Frame};
use tegula_ir::{Argument, DType, TensorArgument};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: this is the system's allocator, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// How often this thread allocates in a second run of `work`.
fn warm_allocations(mut work: impl FnMut() -> Result<()>) -> usize {
    work().unwrap();
    let before = ALLOCATIONS.get();
    work().unwrap();
    ALLOCATIONS.get() - before
}

#[kernel]
fn pair_sums(x: &[f32; (m, 2 * n)], y: &mut [f32; (m, n)], scale: f32) {
    require(scale.gt(0.0), "a positive scale");
    parallel((m, n), |(i, j)| y.store((i, j), (x.load((i, 2 * j)) + x.load((i, 2 * j + 1))) * scale));
}

#[test]
fn views_allocate_nothing() {
    let mut tensor = Tensor::<f32>::zeros(&Device::cpu().unwrap(), [4, 6]).unwrap();
    assert_eq!(warm_allocations(|| tensor.to_vec().map(drop)), 1);
    let rearrange = || {
        let (left, _) = tensor.view_mut().reshape([2, 2, 6])?.permute([2, 0, 1])?.flip(0)?.split_at(0, 2)?;
        left.view().select(1, 1)?.step_by(1, 2)?.broadcast([3, 2, 5]).map(drop)
    };
    assert_eq!(warm_allocations(rearrange), 0);
}

#[test]
fn launching_a_bundle_allocates_nothing() {
    let bundle = crate::export::load(&pair_sums_kernel().export(crate::export::HOST_TARGET, &[]).unwrap());
    let (bundle, device) = (bundle.unwrap(), Device::cpu().unwrap());
    let x = Tensor::<f32>::zeros(&device, [4, 6]).unwrap();
    let mut y = Tensor::<f32>::zeros(&device, [4, 3]).unwrap();
    let launch = || bundle.launch(&mut [Arg::input(&x), Arg::output(&mut y), Arg::scalar(2.0f32)]);
    assert_eq!(warm_allocations(launch), 0);
}

#[test]
fn checking_arguments_allocates_nothing() {
    let kernel = pair_sums_kernel();
    let ir = tegula::__private::kernel_ir(&kernel).unwrap();
    let (binder, mut frame, mut memory) = (Binder::new(ir), Frame::new(), [0f32; 18]);
    let start = memory.as_mut_ptr();
    let columns = |first: usize, shape| {
        let address = start.wrapping_add(first).cast();
        Argument::Tensor(TensorArgument { address, dtype: DType::F32, shape, strides: &[6, 1] })
    };
    let arguments = [columns(0, &[3, 4]), columns(4, &[3, 2]), Argument::Scalar(1f32.into())];
    assert_eq!(warm_allocations(|| Ok(binder.bind(ir, &arguments, &mut frame)?)), 0);
    assert_eq!(frame.extents(), [3, 2]);
}

#[test]
fn finding_a_traced_kernel_allocates_nothing() {
    #[kernel]
    fn fill<T: Float>(_x: Option<&[T; n]>, y: &mut [T; n], #[constant] value: f32) {
        y.store(n, value);
    }

    let find = || {
        let kernels = [fill_kernel::<f32>(1.0, true), fill_kernel::<f16>(f32::NAN, false)];
        kernels.iter().try_for_each(|kernel| kernel.name().map(drop))
    };
    assert_eq!(warm_allocations(find), 0);
}

#[test]
fn a_launch_on_the_cpu_allocates_nothing() {
    #[kernel]
    fn normalise(x: &[f32; (m, n)], y: &mut [f32; (m, n)]) {
        parallel(m, |i| {
            let weights = x.load((i, n)).exp();
            y.store((i, n), weights / weights.sum(n));
        });
    }

    let Some(device) = crate::common::device("cpu") else { return };
    // On the caller alone, on all threads with scratch, and split with a workspace.
    for [rows, columns] in [[3, 4], [512, 1000], [1, 200_000]] {
        let x = Tensor::<f32>::zeros(&device, [rows, columns]).unwrap();
        let mut y = Tensor::<f32>::zeros(&device, [rows, columns]).unwrap();
        let mut sums = Tensor::<f32>::zeros(&device, [rows, columns / 2]).unwrap();
        assert_eq!(warm_allocations(|| normalise(&x, &mut y)), 0);
        assert_eq!(warm_allocations(|| pair_sums(&x, &mut sums, 1.0)), 0);
    }
}

#[test]
fn a_launch_or_a_replay_on_a_card_allocates_nothing() {
    #[kernel]
    fn row_sums(x: &[f32; (m, n)], y: &mut [f32; m]) {
        parallel(m, |i| y.store(i, x.load((i, n)).sum(n)));
    }

    let Some(device) = crate::common::device("cuda") else { return };
    // In one step, and split with a workspace.
    for [rows, columns] in [[3, 4], [1, 1 << 22]] {
        let x = Tensor::<f32>::zeros(&device, [rows, columns]).unwrap();
        let mut y = Tensor::<f32>::zeros(&device, [rows]).unwrap();
        assert_eq!(warm_allocations(|| row_sums(&x, &mut y)), 0);
        let graph = device.record(|| row_sums(&x, &mut y)).unwrap();
        assert_eq!(warm_allocations(|| graph.replay()), 0);

        let (own, legacy) = (device.stream().unwrap(), Stream::from_raw(0));
        let mut args = [Arg::input(&x), Arg::output(&mut y)];
        // SAFETY: the legacy stream is ordered between the making and the freeing of the tensors.
        unsafe {
            device.order_streams(own, legacy).unwrap();
            assert_eq!(warm_allocations(|| row_sums_kernel().launch_on(legacy, &mut args)), 0);
            device.order_streams(legacy, own).unwrap();
        }
    }
}

#[test]
fn a_pinned_or_tuned_launch_allocates_nothing() {
    let Some(device) = crate::common::device("cpu") else { return };
    let x = Tensor::<f32>::zeros(&device, [9, 8]).unwrap();
    let mut y = Tensor::<f32>::zeros(&device, [9, 4]).unwrap();
    let mut args = [Arg::input(&x), Arg::output(&mut y), Arg::scalar(1.0_f32)];
    let kernel = pair_sums_kernel().pinned(&Pins::new().block("m", 2));
    assert_eq!(warm_allocations(|| kernel.launch(&mut args)), 0);
    kernel.tune_with(&args, TuneOptions::new().budget(Duration::ZERO)).unwrap();
    assert_eq!(warm_allocations(|| kernel.launch(&mut args)), 0);
}
