//! What a bundle runs, and what it refuses.

use tegula::prelude::*;
use tegula::{Arg, Coverage, DType, ErrorKind, Known};
use tegula_sim::Options;
use tegula_testing::simulated;

use super::*;

#[test]
fn a_bundle_runs_every_shape_up_to_its_lengths() {
    for (device, target) in devices_and_targets() {
        let coverage = Coverage::new().up_to("m", 128).up_to("k", 64).up_to("n", 64);
        let bundle = load(&product_kernel::<f16>().export(target, &[coverage]).unwrap()).unwrap();
        assert_eq!((bundle.name(), bundle.target()), ("product", target));
        for shape in [[128, 64, 64], [9, 16, 24], [1, 8, 8], [5, 7, 3], [4, 1, 1], [3, 0, 8], [0, 8, 8]] {
            check_product(&bundle, &device, shape, false, f16::from_f32).unwrap();
        }
        let long = check_product(&bundle, &device, [2, 65, 8], false, f16::from_f32);
        assert_refused(long, ErrorKind::Argument, &["does not cover m = 2, k = 65", "k <= 64"]);
        let transposed = check_product(&bundle, &device, [2, 8, 8], true, f16::from_f32);
        assert_refused(transposed, ErrorKind::Argument, &["b with strides [1, 8]", "b with strides [*, 1]"]);
    }
}

#[test]
fn coverages_add_up_and_open_extents_take_any_length() {
    for (device, target) in devices_and_targets() {
        let coverages = [
            Coverage::new().up_to("m", 1).adjacent_along("b", 0),
            Coverage::new().up_to("k", 4).strided("b"),
        ];
        let bundle = load(&product_kernel::<f32>().export(target, &coverages).unwrap()).unwrap();
        for (shape, is_transposed) in [([1, 300, 5], true), ([7, 4, 70], true), ([70, 3, 1], false)] {
            check_product(&bundle, &device, shape, is_transposed, |number| number).unwrap();
        }
        let neither = check_product(&bundle, &device, [2, 5, 3], true, |number| number);
        assert_refused(neither, ErrorKind::Argument, &["m = 1, any k, any n", "; or any m, k <= 4"]);
    }
}

#[test]
fn a_bundle_makes_the_checks_of_any_launch() {
    let usual = Spread::USUAL;
    let mistakes = [
        Spread { lengths: [7, 3, 6], ..usual },
        Spread { scale: -1.0, ..usual },
        Spread { scale: f32::NAN, ..usual },
        Spread { step: 0, ..usual },
        Spread { times: i64::MAX, ..usual },
    ];
    for (device, target) in devices_and_targets() {
        let bundle = load(&spread_kernel().export(target, &[]).unwrap()).unwrap();
        assert_eq!(usual.run(&device, |args| bundle.launch(args)).unwrap(), Spread::RESULT);
        assert_eq!(Spread { times: -1, ..usual }.run(&device, |args| bundle.launch(args)).unwrap(), [1.0; 6]);
        for mistake in mistakes {
            let expected = mistake.run(&device, |args| spread_kernel().launch(args)).unwrap_err();
            assert_refused(
                mistake.run(&device, |args| bundle.launch(args)),
                expected.kind(),
                &[expected.message()],
            );
        }
    }
}

#[test]
fn types_and_overlap_are_checked() {
    let (bundle, device) = (load(spread_for_host()).unwrap(), Device::cpu().unwrap());
    assert_eq!(bundle.parameters(), spread_kernel().parameters().unwrap());
    let mut known = [Known::nothing(); 6];
    known[1] = Known::shape(&[5]);
    assert_eq!(bundle.infer_shapes(&known).unwrap()[0], Some(vec![10]));

    let (mut memory, mask) = ([0.0f32; 3], View::from_slice(&[true], [1]).unwrap());
    let start = memory.as_mut_ptr();
    let launch = |dtype, offset| {
        // SAFETY: both lie within `memory`, which nothing else uses meanwhile.
        let [x, y] =
            [(0, dtype, &[2][..]), (offset, DType::F32, &[1])].map(|(offset, dtype, shape)| unsafe {
                Arg::from_raw_parts(&device, start.add(offset).cast(), dtype, shape, &[1], true)
            });
        bundle.launch(&mut [
            x,
            Arg::input(&mask),
            y,
            Arg::scalar(1.0f32),
            Arg::scalar(1i64),
            Arg::scalar(1i64),
        ])
    };
    launch(DType::F32, 2).unwrap();
    assert_refused(launch(DType::F32, 1), ErrorKind::Argument, &["`y` shares memory with `x`"]);
    assert_refused(launch(DType::I32, 2), ErrorKind::Argument, &["`x` must be f32, but it is i32"]);
}

#[test]
fn bundles_join_graphs_and_other_streams() {
    for (device, target) in devices_and_targets() {
        let bundle =
            load(&spread_kernel().export(target, &[Coverage::new().up_to("n", 4)]).unwrap()).unwrap();
        let replayed = |args: &mut [Arg<'_>]| device.record(|| bundle.launch(args))?.replay();
        assert_eq!(Spread::USUAL.run(&device, replayed).unwrap(), Spread::RESULT);
        let recorded = |args: &mut [Arg<'_>]| device.record(|| bundle.launch(args)).map(drop);
        let long = Spread { lengths: [10, 5, 10], ..Spread::USUAL };
        assert_refused(long.run(&device, recorded), ErrorKind::Argument, &["does not cover"]);
        if let Some(stream) = device.stream() {
            // SAFETY: this is the stream that orders the tensors.
            let launch = |args: &mut [Arg<'_>]| unsafe { bundle.launch_on(stream, args) };
            assert_eq!(Spread::USUAL.run(&device, launch).unwrap(), Spread::RESULT);
        }
    }
}

#[kernel]
fn unpack(packed: &[u4; (m, n)], y: &mut [i32; (m, n)]) {
    parallel((m, n), |(i, j)| y.store((i, j), packed.load((i, j)).cast()));
}

#[test]
fn four_bit_rows_are_dense_or_padded() {
    for (device, target) in devices_and_targets() {
        let bundle = load(&unpack_kernel().export(target, &[]).unwrap()).unwrap();
        for (rows, columns) in [(3, 32), (3, 5), (1, 7), (4, 1)] {
            let numbers = Vec::from_iter((0..rows * columns).map(|place| (place * 7 % 16) as u8));
            let packed = Vec::from_iter(numbers.iter().map(|&number| u4::from_bits(number)));
            let packed = Tensor::from_slice(&device, &packed, [rows, columns]).unwrap();
            let mut y = Tensor::<i32>::zeros(&device, [rows, columns]).unwrap();
            bundle.launch(&mut [Arg::input(&packed), Arg::output(&mut y)]).unwrap();
            assert_eq!(y.to_vec().unwrap(), Vec::from_iter(numbers.into_iter().map(i32::from)));
        }
    }
}

#[test]
fn other_hardware_is_refused() {
    let run = |bytes: &[u8], device: &Device| Spread::USUAL.run(device, |args| load(bytes)?.launch(args));
    let [ampere, ada, hopper] = [Options::sm_80(), Options::sm_89(), Options::sm_90()].map(simulated);
    let for_card = |target| spread_kernel().export(target, &[]).unwrap();
    let wrong_device = ["the bundle is for", "but the arguments are on the"];
    assert_refused(run(spread_for_host(), &Device::reference().unwrap()), ErrorKind::Argument, &wrong_device);
    assert_refused(run(spread_for_host(), &hopper), ErrorKind::Argument, &wrong_device);
    assert_refused(run(&for_card("sm_80"), &Device::cpu().unwrap()), ErrorKind::Argument, &wrong_device);

    assert_eq!(run(&for_card("sm_89"), &ada).unwrap(), Spread::RESULT);
    assert_eq!(run(&for_card("sm_80"), &hopper).unwrap(), Spread::RESULT);
    assert_refused(run(&for_card("sm_90"), &ampere), ErrorKind::Device, &["for sm_90, and cuda:0 is sm_80"]);
    let later = simulated(Options { capability: 120, ..Options::sm_89() });
    assert_refused(run(&for_card("sm_90"), &later), ErrorKind::Device, &["cuda:0 is sm_120"]);

    let bundle = load(&product_kernel::<f16>().export("sm_80", &[]).unwrap()).unwrap();
    let cramped = simulated(Options { shared_memory: 1024, ..Options::sm_80() });
    let outcome = check_product(&bundle, &cramped, [8, 8, 8], false, f16::from_f32);
    assert_refused(outcome, ErrorKind::Device, &["bytes of shared memory", "has 1024"]);
}

#[test]
fn mistakes_in_an_export_are_explained() {
    let refused = |target, coverage, phrases: &[&str]| {
        assert_refused(unpack_kernel().export(target, &[coverage]), ErrorKind::Argument, phrases);
    };
    refused("sm_70", Coverage::new(), &["no target called `sm_70`", "`avx2`", "`sm_90`"]);
    refused("wgpu", Coverage::new(), &["cannot be exported for wgpu"]);
    refused("avx2", Coverage::new().up_to("k", 4), &["no extent `k`", "`m`, `n`"]);
    refused("avx2", Coverage::new().up_to("m", 0), &["`m` cannot be covered up to 0"]);
    refused("avx2", Coverage::new().up_to("m", usize::MAX), &["2^48"]);
    refused("avx2", Coverage::new().strided("x"), &["no tensor `x`", "`packed`, `y`"]);
    refused("avx2", Coverage::new().adjacent_along("y", 2), &["`y` has rank 2"]);
    refused("avx2", Coverage::new().strided("packed"), &["cannot be strided"]);
    assert_refused(unpack_kernel().export_c("sm_80", &[], "unpack"), ErrorKind::Argument, &["is for a CPU"]);
    for name in ["", "2x", "a-b"] {
        assert_refused(
            unpack_kernel().export_c("avx2", &[], name),
            ErrorKind::Argument,
            &["name of a C function"],
        );
    }
}

#[test]
fn the_greatest_lengths_can_be_planned_for() {
    let coverage = Coverage::new().up_to("m", 1 << 48).up_to("n", 1 << 48);
    let bundle = load(&unpack_kernel().export("sm_90", &[coverage]).unwrap()).unwrap();
    let device = simulated(Options::sm_90());
    let packed = Tensor::from_slice(&device, &[u4::from_bits(9); 6], [2, 3]).unwrap();
    let mut y = Tensor::<i32>::zeros(&device, [2, 3]).unwrap();
    bundle.launch(&mut [Arg::input(&packed), Arg::output(&mut y)]).unwrap();
    assert_eq!(y.to_vec().unwrap(), [9; 6]);
}
