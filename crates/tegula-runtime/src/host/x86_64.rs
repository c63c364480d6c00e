//! Asks `cpuid`, and as little as it can: in a virtual machine each question traps to the hypervisor.

use std::arch::is_x86_feature_detected as detected;
use std::arch::x86_64::{__cpuid, __cpuid_count};

use super::{Caches, Cpu, Feature, present};
use crate::Architecture;

const EXTENDED: u32 = 0x8000_0000;

/// What every core of a hybrid processor has at least, at the first two levels.
const HYBRID_CACHES: [(u32, u64); 2] = [(1, 32 << 10), (2, 1 << 20)];

pub(super) fn cpu() -> Cpu {
    let basic = __cpuid(0);
    let last_extended = __cpuid(EXTENDED).eax;
    let vendor = text([basic.ebx, basic.edx, basic.ecx]);
    let is_amd = matches!(vendor.as_str(), "AuthenticAMD" | "HygonGenuine");

    let features = features();
    let tuning = match vendor.as_str() {
        _ if is_amd => amd_tuning(&features),
        "GenuineIntel" => intel_tuning(&features),
        _ => "generic",
    };
    let (cache_leaf, last_leaf) = if is_amd { (EXTENDED + 0x1d, last_extended) } else { (4, basic.eax) };
    let mut reports = if cache_leaf <= last_leaf { data_caches(cache_leaf) } else { Vec::new() };
    // Unlike cores report unlike caches, and a plan must not depend on which of them asked.
    if basic.eax >= 7 && bits(__cpuid_count(7, 0).edx, 15, 1) == 1 {
        reports.splice(..0, HYBRID_CACHES);
    }
    let caches =
        Caches::from_reports(|level| reports.iter().find(|cache| cache.0 == level).map(|cache| cache.1));
    let brand = if last_extended >= EXTENDED + 4 { brand() } else { vendor };
    Cpu { architecture: Architecture::X86_64, brand, tuning, features, caches }
}

fn features() -> Vec<Feature> {
    present(&[
        (Feature::Avx2, detected!("avx2")),
        (Feature::Fma, detected!("fma")),
        (Feature::F16c, detected!("f16c")),
        (Feature::Bmi2, detected!("bmi2")),
        (Feature::Avx512F, detected!("avx512f")),
        (Feature::Avx512Vl, detected!("avx512vl")),
        (Feature::Avx512Bw, detected!("avx512bw")),
        (Feature::Avx512Dq, detected!("avx512dq")),
        (Feature::Avx512Bf16, detected!("avx512bf16")),
        (Feature::Avx512Vnni, detected!("avx512vnni")),
        (Feature::AvxVnni, detected!("avxvnni")),
    ])
}

fn amd_tuning(features: &[Feature]) -> &'static str {
    let signature = __cpuid(1).eax;
    let family = bits(signature, 8, 4) + bits(signature, 20, 8);
    let model = bits(signature, 16, 4) << 4 | bits(signature, 4, 4);
    match family {
        ..0x17 => "generic",
        0x17 if model >= 0x30 => "znver2",
        0x17 | 0x18 => "znver1",
        0x19 if features.contains(&Feature::Avx512F) => "znver4",
        0x19 => "znver3",
        0x1a.. => "znver5",
    }
}

/// Intel's generations are told apart by what they added, which also places models yet to come.
fn intel_tuning(features: &[Feature]) -> &'static str {
    let has = |feature| features.contains(&feature);
    match (has(Feature::Avx512F), has(Feature::AvxVnni)) {
        (true, true) => "sapphirerapids",
        (true, false) if detected!("avx512vbmi2") => "icelake-server",
        (true, false) => "skylake-avx512",
        (false, true) => "alderlake",
        (false, false) if has(Feature::Avx2) => "skylake",
        (false, false) => "generic",
    }
}

/// The level and size of each cache that holds data. Both vendors' leaves have this layout.
fn data_caches(leaf: u32) -> Vec<(u32, u64)> {
    const NO_MORE: u64 = 0;
    const INSTRUCTIONS: u64 = 2;
    (0..8)
        .map(|index| __cpuid_count(leaf, index))
        .take_while(|cache| bits(cache.eax, 0, 5) != NO_MORE)
        .filter(|cache| bits(cache.eax, 0, 5) != INSTRUCTIONS)
        .map(|cache| {
            let ways = bits(cache.ebx, 22, 10) + 1;
            let partitions = bits(cache.ebx, 12, 10) + 1;
            let line_bytes = bits(cache.ebx, 0, 12) + 1;
            let sets = u64::from(cache.ecx) + 1;
            (bits(cache.eax, 5, 3) as u32, (ways * partitions * line_bytes).saturating_mul(sets))
        })
        .collect()
}

fn brand() -> String {
    let leaves = (EXTENDED + 2..=EXTENDED + 4).map(__cpuid);
    text(leaves.flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]))
}

fn text(registers: impl IntoIterator<Item = u32>) -> String {
    let bytes: Vec<u8> =
        registers.into_iter().flat_map(u32::to_le_bytes).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).trim().to_owned()
}

fn bits(register: u32, lowest: u32, count: u32) -> u64 {
    u64::from(register >> lowest) % (1 << count)
}
