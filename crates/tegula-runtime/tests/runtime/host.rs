use tegula_runtime::Architecture;
use tegula_runtime::host::{Caches, Cpu};
use tegula_runtime::llvm::{self, Request};

use crate::support::{in_new_process, request};

#[test]
fn describes_this_machine() {
    let cpu = Cpu::host();
    assert_eq!(cpu.architecture.name(), std::env::consts::ARCH);
    assert!(!cpu.brand.is_empty());
    let Caches { l1, l2, l3 } = cpu.caches;
    assert!(16 << 10 <= l1 && l1 <= l2 && l2 <= l3, "{cpu:?}");
}

#[test]
fn llvm_knows_the_names() {
    // LLVM only warns of a name that it does not know, on the standard error stream.
    let warnings = in_new_process(&[], || {
        let cpu = Cpu::host();
        let features: Vec<_> = cpu.features.iter().map(|feature| format!("+{}", feature.name())).collect();
        let empty = request("define void @f() {\n ret void\n}", Architecture::HOST);
        llvm::generator()
            .generate(&Request { cpu: cpu.tuning, features: &features.join(","), ..empty })
            .unwrap();
    });
    assert_eq!(warnings, "");
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn agrees_with_the_kernel() {
    use tegula_runtime::host::Feature;

    let cpu = Cpu::host();
    let report = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    assert!(report.contains(&cpu.brand));
    for feature in [Feature::Avx2, Feature::Fma, Feature::F16c, Feature::Bmi2, Feature::Avx512F] {
        assert_eq!(cpu.has(feature), report.split_whitespace().any(|word| word == feature.name()));
    }
}
