//! What a launch accepts, and what it says about the rest.

use tegula::prelude::*;
use tegula::{Arg, DType, Error, ErrorKind, Known, Result, Role};

use crate::common::devices;

/// Those that can read a host slice.
fn host_devices() -> impl Iterator<Item = Device> {
    devices().filter(|device| !device.is_gpu())
}

#[kernel]
fn scale(x: &[f32; (m, n)], w: &[f32; n], y: &mut [f32; (m, n)], by: f32) {
    parallel((m, n), |(i, j)| y.store((i, j), x.load((i, j)) * w.load(j) * by));
}

#[kernel]
fn derived(x: &[u8; (m, n)], y: &mut [u8; (4 * (m + 1), n / 2, 1)]) {
    y.store((0, 0, 0), x.load((0, 0)));
}

#[kernel]
fn squared(x: &[u8; (m, n)], y: &mut [u8; m * m]) {
    y.store(0, x.load((0, 0)));
}

#[kernel]
fn broken(x: &[u8; n], y: &mut [u8; ()]) {
    y.store((), x.load(n));
}

#[kernel]
fn padded(x: &[u8; n], y: &mut [u8; ()], width: i64, gain: f32) {
    require((width * n.len()).le(100) | gain.lt(0.0), "a small window");
    let span = axis(width * 4);
    y.store((), x.load(span).max(span));
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T>) -> Error {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Argument, "{error}");
    error
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T>, message: &str) {
    assert_eq!(refusal(outcome).message(), message);
}

fn zeros_on<T: Element>(device: &Device, shape: &[usize]) -> Tensor<T> {
    Tensor::zeros(device, shape).unwrap()
}

/// A huge array that takes no memory.
fn repeated(shape: &[usize]) -> View<'static, u8> {
    View::from_slice(&[7], []).unwrap().broadcast(shape).unwrap()
}

#[test]
fn tensors_views_and_host_slices_mix() -> Result<()> {
    for device in host_devices() {
        let x = Tensor::from_slice(&device, &[1.0, 2.0, 3.0, 4.0], [2, 2])?;
        let w = View::from_slice(&[1.0, 10.0], [2])?;
        let mut y = Tensor::zeros(&device, [2, 2])?;
        scale(&x, &w, &mut y, 2.0)?;
        assert_eq!(y.to_vec()?, [2.0, 40.0, 6.0, 80.0]);

        let mut host = [0.0; 4];
        let references: (&Tensor<f32>, &mut ViewMut<'_, f32>) =
            (&y, &mut ViewMut::from_slice(&mut host, [2, 2])?);
        let (y, mut target) = references;
        scale(&y, &w.flip(0)?, &mut target, 0.5)?;
        assert_eq!(host, [10.0, 20.0, 30.0, 40.0]);
    }
    Ok(())
}

#[test]
fn shapes_must_agree() {
    for device in devices() {
        let tensor = |shape: &[usize]| zeros_on::<f32>(&device, shape);
        let mut y = Tensor::from_slice(&device, &[5.0; 6], [2, 3]).unwrap();
        let error = refusal(scale(&tensor(&[2, 3]), &tensor(&[4]), &mut y, 1.0));
        assert_eq!(
            error.message(),
            "`scale`: axis `n` is 3 in `x` (dimension 1 of [2, 3]) but 4 in `w` (dimension 0 of [4])"
        );
        assert_eq!(error.help(), Some("the shapes must be x: (m, n), w: (n), y: (m, n)"));
        assert!(error.to_string().contains("fn scale(x: &[f32; (m, n)]"), "{error}");
        assert_eq!(format!("{error:?}"), error.to_string());
        refusal(scale(&tensor(&[2, 3]), &tensor(&[1]), &mut y, 1.0));
        refusal(scale(&tensor(&[0, 3]), &tensor(&[3]), &mut y, 1.0));
        refused(
            scale(&tensor(&[6]), &tensor(&[3]), &mut y, 1.0),
            "`scale`: `x` must have rank 2, but its shape is [6]",
        );
        assert_eq!(y.to_vec().unwrap(), [5.0; 6]);
    }
}

#[test]
fn untyped_arguments_are_checked() {
    let Some(device) = crate::common::device("cpu") else { return };
    let (x, w) = (zeros_on::<f32>(&device, &[2, 3]), zeros_on::<f32>(&device, &[3]));
    let (mut y, narrow) = (zeros_on::<f32>(&device, &[2, 3]), zeros_on::<f16>(&device, &[3]));
    let mut launch =
        |w: Arg<'_>, by: Arg<'_>| scale_kernel().launch(&mut [Arg::input(&x), w, Arg::output(&mut y), by]);
    launch(Arg::input(&w), Arg::scalar(1f32)).unwrap();
    refused(launch(Arg::input(&narrow), Arg::scalar(1f32)), "`scale`: `w` must be f32, but it is f16");
    refused(launch(Arg::input(&w), Arg::scalar(1f64)), "`scale`: `by` must be f32, but it is f64");
    refused(
        launch(Arg::input(&w), Arg::input(&w)),
        "`scale`: `by` must be a scalar, but argument 4 is a tensor",
    );
    refused(
        launch(Arg::scalar(1f32), Arg::scalar(1f32)),
        "`scale`: `w` must be a tensor, but argument 2 is a scalar",
    );

    let raw = |offset: usize, shape: &'static [usize], strides: &'static [isize]| {
        let address = w.view().as_ptr().cast_mut().cast::<u8>().wrapping_add(offset);
        // SAFETY: every launch with this argument is refused before it reads anything.
        unsafe { Arg::from_raw_parts(&device, address, DType::F32, shape, strides, false) }
    };
    let mut problem = |w| refusal(launch(w, Arg::scalar(1f32))).message().to_owned();
    assert!(problem(raw(1, &[3], &[0])).contains("f32 must be aligned to 4 bytes"));
    assert!(problem(raw(0, &[3], &[])).contains("needs one stride for each dimension"));
    assert!(problem(raw(0, &[3], &[1 << 60])).contains("does not fit in the address space"));
    assert!(problem(raw(0, &[3], &[-1 << 58])).contains("does not fit in the address space"));
    assert!(problem(raw(0, &[usize::MAX], &[0])).contains("does not fit in the address space"));

    refused(scale_kernel().launch(&mut [Arg::input(&x)]), "`scale`: expected 4 arguments, but got 1");
    refused(
        scale_kernel().launch(&mut [Arg::input(&x), Arg::input(&w), Arg::input(&y), Arg::scalar(1f32)]),
        "`scale`: `y` is an output, but it is read-only",
    );
}

#[test]
fn devices_do_not_mix() {
    let (cpu, reference) = (Device::cpu().unwrap(), Device::reference().unwrap());
    let w = View::from_slice(&[1.0], [1]).unwrap();
    refused(
        scale(&zeros_on(&cpu, &[1, 1]), &w, &mut zeros_on(&reference, &[1, 1]).view_mut(), 1.0),
        "`scale`: `x` is on the cpu device, but `y` is on the reference device",
    );
}

#[test]
fn derived_extents_are_exact() {
    for device in host_devices() {
        let launch = |x: &[usize], y: &[usize]| derived(&repeated(x), &mut zeros_on(&device, y));
        launch(&[1, 6], &[8, 3, 1]).unwrap();
        refused(
            launch(&[1, 6], &[4, 3, 1]),
            "`derived`: dimension 0 of `y` must be `4 * (m + 1)` = 8 (here `m` = 1), but its shape is [4, 3, 1]",
        );
        refused(
            launch(&[1, 6], &[8, 3, 2]),
            "`derived`: dimension 2 of `y` must be 1, but its shape is [8, 3, 2]",
        );
        assert!(
            refusal(launch(&[1, 7], &[8, 3, 1])).message().ends_with("must divide exactly (here `n` = 7)")
        );
        assert!(refusal(launch(&[1 << 62, 0], &[4, 0, 1])).message().contains("is too large"));
        // This extent wraps to 0.
        refused(
            squared(&repeated(&[1 << 32, 0]), &mut zeros_on(&device, &[0])),
            "`squared`: the extent `m * m` overflows (here `m` = 4294967296)",
        );
    }
}

#[test]
fn requirements_show_their_values_and_never_wrap() {
    for device in host_devices() {
        let launch =
            |length, width, gain| padded(&repeated(&[length]), &mut zeros_on(&device, &[]), width, gain);
        launch(50, 2, 0.5).unwrap();
        refused(
            launch(51, 2, 0.5),
            "`padded`: a requirement is not met: a small window (here `width` = 2, `n` = 51, `gain` = 0.5)",
        );
        assert!(refusal(launch(1 << 32, 1 << 32, 0.5)).message().contains("overflows"));
        // The other half of the condition settles it.
        launch(1 << 32, -1 << 40, -1.0).unwrap();
        assert!(refusal(launch(0, 1 << 62, 0.5)).message().contains("`max(width * 4, 0)` overflows"));
    }
}

#[test]
fn a_broken_kernel_fails_at_every_use() {
    let kernel = broken_kernel();
    let errors = [
        kernel.launch(&mut []).unwrap_err(),
        kernel.clone().launch(&mut []).unwrap_err(),
        kernel.explain(&[]).unwrap_err(),
        kernel.parameters().unwrap_err(),
        kernel.infer_shapes(&[]).unwrap_err(),
        broken(&repeated(&[1]), &mut ViewMut::from_slice(&mut [0], []).unwrap()).unwrap_err(),
    ];
    for error in &errors {
        assert_eq!((error.kind(), error.message()), (ErrorKind::Kernel, errors[0].message()));
    }
}

#[test]
fn a_kernel_describes_its_parameters() -> Result<()> {
    let kernel = scale_kernel();
    let roles: Vec<_> = kernel.parameters()?.iter().map(|each| (each.name(), each.role())).collect();
    assert_eq!(roles, [("x", Role::Input), ("w", Role::Input), ("y", Role::Output), ("by", Role::Scalar)]);
    let kernel = derived_kernel();
    let y = &kernel.parameters()?[1];
    assert_eq!((kernel.name()?, y.dtype()), ("derived", DType::U8));
    assert_eq!(y.axes(), ["4 * (m + 1)", "n / 2", "1"]);
    Ok(())
}

#[test]
fn shapes_are_inferred_where_extents_decide_them() -> Result<()> {
    let (open, shape) = (Known::nothing(), Known::shape);
    let shapes = scale_kernel().infer_shapes(&[shape(&[2, 3]), open, open, Known::scalar(1f32)])?;
    assert_eq!(shapes, [Some(vec![2, 3]), Some(vec![3]), Some(vec![2, 3]), None]);
    assert_eq!(
        scale_kernel().infer_shapes(&[open, shape(&[3]), open, open])?,
        [None, Some(vec![3]), None, None]
    );
    assert_eq!(derived_kernel().infer_shapes(&[shape(&[2, 6]), open])?[1], Some(vec![12, 3, 1]));

    let problem =
        |kernel: tegula::Kernel, known: &[Known<'_>]| refusal(kernel.infer_shapes(known)).to_string();
    assert!(problem(scale_kernel(), &[shape(&[2, 3]), shape(&[4]), open, open]).contains("axis `n` is 3"));
    assert!(problem(scale_kernel(), &[shape(&[2]), open, open, open]).contains("must have rank 2"));
    assert!(problem(scale_kernel(), &[open, open, open, shape(&[])]).contains("must be a scalar"));
    assert!(problem(scale_kernel(), &[open]).contains("expected 4 arguments"));
    assert!(problem(derived_kernel(), &[shape(&[2, 7]), open]).contains("must divide exactly"));
    assert!(problem(derived_kernel(), &[shape(&[2, 6]), shape(&[12, 4, 1])]).contains("must be `n / 2` = 3"));
    assert!(problem(squared_kernel(), &[shape(&[1 << 32, 0]), open]).contains("overflows"));
    assert!(problem(derived_kernel(), &[shape(&[1 << 62, 0]), open]).contains("is too large"));
    Ok(())
}

#[test]
fn explaining_runs_nothing() -> Result<()> {
    for device in devices() {
        let (x, w) =
            (Tensor::from_slice(&device, &[2f32], [1, 1])?, Tensor::from_slice(&device, &[3f32], [1])?);
        let mut y = Tensor::<f32>::zeros(&device, [1, 1])?;
        let args = [Arg::input(&x), Arg::input(&w), Arg::output(&mut y), Arg::scalar(1f32)];
        let explanation = scale_kernel().explain(&args)?;
        assert!(explanation.ir().contains("store") && !explanation.plan().is_empty());
        assert!(explanation.to_string().contains(explanation.ir().trim_end()));
        refusal(scale_kernel().explain(&args[1..]));
        assert_eq!(y.to_vec()?, [0.0]);
    }
    Ok(())
}

#[test]
fn threads_write_the_parts_of_one_tensor() -> Result<()> {
    for device in devices() {
        let (x, w) =
            (Tensor::from_slice(&device, &[1.0; 4], [2, 2])?, Tensor::from_slice(&device, &[1.0, 2.0], [2])?);
        let mut y = Tensor::zeros(&device, [2, 4])?;
        let (mut left, mut right) = y.view_mut().split_at(1, 2)?;
        std::thread::scope(|scope| {
            scope.spawn(|| scale(&x, &w, &mut left, 1.0).unwrap());
            scope.spawn(|| scale(&x, &w, &mut right, 10.0).unwrap());
        });
        assert_eq!(y.to_vec()?, [1.0, 2.0, 10.0, 20.0, 1.0, 2.0, 10.0, 20.0]);
    }
    Ok(())
}
