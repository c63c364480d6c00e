//! Kernels on candle's tensors: on the CPU, and with the feature `candle-cuda` on a card too.

use candle_core::{DType, Device, Result, Storage, Tensor};
use tegula::Arg;
use tegula::candle::{apply, launch};
use tegula::prelude::{Float, bf16, kernel, parallel};

#[path = "../examples/candle.rs"]
mod example;

#[kernel]
fn scaled_sum<T: Float>(
    scale: T,
    x: &[T; (m, n)],
    y: &mut [T; (m, n)],
    w: &[T; (m, n)],
    positive: &mut [bool; (m, n)],
) {
    parallel((m, n), |(i, j)| {
        let sum = x.load((i, j)) * scale + w.load((i, j));
        y.store((i, j), sum);
        positive.store((i, j), sum.cast::<f32>().gt(0.0));
    });
}

#[kernel]
fn copy_first(x: &[f32; m], y: &mut [f32; n]) {
    parallel(n, |i| y.store(i, x.load(i)));
}

fn devices() -> impl Iterator<Item = Device> {
    let cards = Device::new_cuda(0).into_iter().chain(Device::new_cuda_with_stream(0));
    [Device::Cpu].into_iter().chain(cards).inspect(|device| println!("on {:?}", device.location()))
}

#[test]
fn the_example_runs() -> Result<()> {
    example::main()
}

#[test]
fn inputs_may_be_any_views_of_one_storage() -> Result<()> {
    for device in devices() {
        let whole =
            Tensor::from_iter((-10..14).map(|number: i8| bf16::from(number)), &device)?.reshape((4, 6))?;
        let (x, w) = (whole.narrow(1, 2, 3)?.t()?, whole.get(3)?.narrow(0, 1, 4)?.broadcast_as((3, 4))?);
        let outputs = apply(&scaled_sum_kernel::<bf16>(), &[&x, &w], &[Arg::scalar(bf16::from_f32(2.0))])?;
        let expected = ((x.to_device(&Device::Cpu)? * 2.0)? + w.to_device(&Device::Cpu)?)?;
        assert_eq!(outputs[0].to_vec2::<bf16>()?, expected.to_vec2::<bf16>()?);
        assert_eq!(outputs[1].to_vec2::<u8>()?, expected.gt(0.0)?.to_vec2::<u8>()?);
    }
    Ok(())
}

#[test]
fn outputs_are_written_in_place() -> Result<()> {
    for device in devices() {
        let (x, table) =
            (Tensor::new(&[1f32, 2.0, 3.0], &device)?, Tensor::zeros((2, 3), DType::F32, &device)?);
        launch(&copy_first_kernel(), &[&x, &table.narrow(1, 1, 1)?.squeeze(1)?], &[])?;
        launch(&copy_first_kernel(), &[&x, &table.get(1)?.narrow(0, 3, 0)?], &[])?;
        assert_eq!(table.to_vec2::<f32>()?, [[0.0, 1.0, 0.0], [0.0, 2.0, 0.0]]);
    }
    Ok(())
}

#[test]
fn launches_that_cross_do_not_wait_for_each_other() -> Result<()> {
    let [one, other] =
        [Tensor::ones(4, DType::F32, &Device::Cpu)?, Tensor::ones(4, DType::F32, &Device::Cpu)?];
    std::thread::scope(|scope| {
        for tensors in [[&one, &other], [&other, &one]] {
            scope.spawn(move || (0..2000).for_each(|_| launch(&copy_first_kernel(), &tensors, &[]).unwrap()));
        }
    });
    assert_eq!(one.to_vec1::<f32>()?, [1.0; 4]);
    Ok(())
}

#[test]
fn mistakes_are_errors() -> Result<()> {
    let (kernel, x) = (copy_first_kernel(), Tensor::zeros(4, DType::F32, &Device::Cpu)?);
    let storage = Storage::Cpu(candle_core::CpuStorage::F32(vec![0.0; 3]));
    let overhanging = Tensor::from_storage(storage, 4, candle_core::op::BackpropOp::none(), false);
    let matrix = x.reshape((2, 2))?;
    let view = tegula::View::from_slice(&[1.0f32], [])?;
    let outcomes = [
        (launch(&kernel, &[&x], &[]), "expected 2 tensors, but got 1"),
        (launch(&kernel, &[&x, &x.copy()?], &[Arg::scalar(1)]), "expected 0 scalars"),
        (launch(&kernel, &[&x, &x.narrow(0, 1, 2)?], &[]), "share their storage"),
        (launch(&kernel, &[&x.to_dtype(DType::F64)?, &x], &[]), "`x` must be f32, but it is f64"),
        (launch(&kernel, &[&x, &x.copy()?.get(0)?.broadcast_as(4)?], &[]), "repeated elements"),
        (launch(&kernel, &[&overhanging, &x], &[]), "`x` reaches beyond its storage"),
        (apply(&kernel, &[&x], &[]).map(drop), "do not decide the shape of `y`"),
        (
            apply(&scaled_sum_kernel::<f32>(), &[&matrix, &matrix], &[Arg::input(&view)]).map(drop),
            "among the scalars",
        ),
    ];
    for (outcome, phrase) in outcomes {
        let message = candle_core::Error::from(outcome.unwrap_err()).to_string();
        assert!(message.contains(phrase), "no `{phrase}` in: {message}");
    }
    Ok(())
}
