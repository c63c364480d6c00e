//! Bundles in version 1 of the format, which every later release must run. Never export these files again.
//!
//! Each `spread` covers `n` up to 8. The product holds only the variant for aligned operands, with its tensor maps.

use std::env;
use std::process::Command;

use tegula::ErrorKind;
use tegula_emulate::Architecture;
use tegula_sim::Options;
use tegula_testing::simulated;

use super::*;

const AVX2: &[u8] = include_bytes!("released/spread-avx2.tegula");
const NEON: &[u8] = include_bytes!("released/spread-neon.tegula");

fn check_spread(bytes: &[u8], device: &Device) {
    let bundle = load(bytes).unwrap();
    let run = |spread: Spread| spread.run(device, |args| bundle.launch(args));
    assert_eq!(run(Spread::USUAL).unwrap(), Spread::RESULT);
    assert_refused(
        run(Spread { scale: 0.0, ..Spread::USUAL }),
        ErrorKind::Argument,
        &["the scale is positive"],
    );
    assert_refused(run(Spread { lengths: [18, 9, 18], ..Spread::USUAL }), ErrorKind::Argument, &["n <= 8"]);
}

/// Runs the test of this name again in a process of its own, which `starter` starts, and there runs `body`.
fn in_own_process(test: &str, starter: &[&str], body: impl FnOnce()) {
    const MARK: &str = "TEGULA_TEST_IS_ALONE";
    if env::var_os(MARK).is_some() {
        return body();
    }
    let mut command = Command::new(starter[0]);
    command.args(&starter[1..]).arg(env::current_exe().unwrap()).env(MARK, "1");
    let output = command.args(["--exact", &format!("export::released::{test}")]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn version_1_runs_on_the_cpu() {
    let (own, foreign) = if Architecture::HOST == Architecture::X86_64 { (AVX2, NEON) } else { (NEON, AVX2) };
    check_spread(own, &Device::cpu().unwrap());
    assert_refused(load(foreign), ErrorKind::Device, &["this processor is"]);
}

#[test]
fn version_1_runs_on_nvidia() {
    let hopper = simulated(Options::sm_90());
    for device in
        [hopper.clone(), simulated(Options::sm_80())].into_iter().chain(crate::common::device("cuda"))
    {
        check_spread(include_bytes!("released/spread-sm_80.tegula"), &device);
    }
    let product = load(include_bytes!("released/product-sm_90.tegula")).unwrap();
    let card = crate::common::device("cuda").filter(|card| card.description().contains("sm_90"));
    for device in [hopper].into_iter().chain(card) {
        check_product(&product, &device, [100, 256, 64], false, f16::from_f32).unwrap();
    }
}

#[test]
fn a_bundle_needs_no_llvm() {
    let empty = tempfile::tempdir().unwrap();
    let [llvm, cache] = ["LLVM", "CACHE_DIR"].map(|name| format!("TEGULA_{name}={}", empty.path().display()));
    in_own_process("a_bundle_needs_no_llvm", &["env", &llvm, &cache], || {
        let compiled = Spread::USUAL.run(&Device::cpu().unwrap(), |args| spread_kernel().launch(args));
        assert_refused(compiled, ErrorKind::Device, &["TEGULA_LLVM"]);
        version_1_runs_on_the_cpu();
    });
}

#[test]
fn an_old_processor_is_refused() {
    if Architecture::HOST == Architecture::X86_64 && tegula_emulate::available(Architecture::X86_64) {
        in_own_process("an_old_processor_is_refused", &["qemu-x86_64", "-cpu", "Nehalem"], || {
            assert_refused(
                load(AVX2),
                ErrorKind::Device,
                &["for avx2, and this processor lacks avx2, fma, f16c"],
            );
        });
    }
}
