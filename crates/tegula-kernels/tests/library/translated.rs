//! naga makes Metal and HLSL of every kernel's WGSL, with the adapter's features and without them.

use tegula_kernels::catalogue;
use tegula_runtime::wgpu::{Language, translate};

use crate::assembled::{cases, code};

#[test]
fn every_kernel_translates_to_metal_and_hlsl() {
    let Some(device) = tegula_testing::device("wgpu") else { return };
    for entry in catalogue::entries() {
        let cases = cases(entry);
        for (device, case) in
            [(&device, &cases[0]), (&tegula_testing::least_adapter(), &cases[cases.len() - 1])]
        {
            let wgsl = code(entry, case, device).unwrap_or_else(|error| panic!("{case:?}: {error}"));
            for (language, mark) in [(Language::Metal, "kernel void"), (Language::Hlsl, "[numthreads(")] {
                let source =
                    translate(&wgsl, language).unwrap_or_else(|error| panic!("{}: {error}", entry.name()));
                assert!(source.contains(mark), "{}", entry.name());
            }
        }
    }
}
