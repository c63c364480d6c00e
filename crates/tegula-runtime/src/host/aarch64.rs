//! Asks the operating system, since Arm's identification registers are privileged.

use std::arch::is_aarch64_feature_detected as detected;

use super::{Caches, Cpu, Feature, present};
use crate::Architecture;

pub(super) fn cpu() -> Cpu {
    let (brand, tuning) = system::identity().unwrap_or_else(|| ("AArch64 processor".to_owned(), "generic"));
    let features = present(&[
        (Feature::Neon, detected!("neon")),
        (Feature::DotProd, detected!("dotprod")),
        (Feature::Bf16, detected!("bf16")),
    ]);
    let caches = Caches::from_reports(system::cache_bytes);
    Cpu { architecture: Architecture::Aarch64, brand, tuning, features, caches }
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs;

    /// The brand and the tuning.
    pub(super) fn identity() -> Option<(String, &'static str)> {
        const ARM: u64 = 0x41;
        const APPLE: u64 = 0x61;
        let register = read("regs/identification/midr_el1")?;
        let register = u64::from_str_radix(register.strip_prefix("0x")?, 16).ok()?;
        let (implementer, part) = (register >> 24 & 0xff, register >> 4 & 0xfff);
        let (brand, tuning) = match (implementer, part) {
            (ARM, 0xd08) => ("Arm Cortex-A72", "cortex-a72"),
            (ARM, 0xd0b) => ("Arm Cortex-A76", "cortex-a76"),
            (ARM, 0xd0c) => ("Arm Neoverse N1", "neoverse-n1"),
            (ARM, 0xd40) => ("Arm Neoverse V1", "neoverse-v1"),
            (ARM, 0xd49) => ("Arm Neoverse N2", "neoverse-n2"),
            (ARM, 0xd4f) => ("Arm Neoverse V2", "neoverse-v2"),
            (APPLE, _) => ("Apple silicon", "apple-m1"),
            _ => return None,
        };
        Some((brand.to_owned(), tuning))
    }

    pub(super) fn cache_bytes(level: u32) -> Option<u64> {
        let property = |index: u32, name: &str| read(&format!("cache/index{index}/{name}"));
        let index = (0..8).find(|&index| {
            property(index, "level") == Some(level.to_string())
                && property(index, "type").as_deref() != Some("Instruction")
        })?;
        property(index, "size")?.strip_suffix('K')?.parse::<u64>().ok()?.checked_mul(1024)
    }

    fn read(name: &str) -> Option<String> {
        let text = fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/{name}")).ok()?;
        Some(text.trim().to_owned())
    }
}

#[cfg(target_os = "macos")]
mod system {
    use std::ffi::CStr;
    use std::ptr;

    /// The brand and the tuning.
    pub(super) fn identity() -> Option<(String, &'static str)> {
        let brand = sysctl::<128>(c"machdep.cpu.brand_string")?;
        Some((CStr::from_bytes_until_nul(&brand).ok()?.to_string_lossy().into_owned(), "apple-m1"))
    }

    /// Describes the performance cores, which are level 0.
    pub(super) fn cache_bytes(level: u32) -> Option<u64> {
        let name = match level {
            1 => c"hw.perflevel0.l1dcachesize",
            2 => c"hw.perflevel0.l2cachesize",
            _ => c"hw.perflevel0.l3cachesize",
        };
        sysctl(name).map(u64::from_le_bytes)
    }

    /// A value, padded with zeros.
    fn sysctl<const BYTES: usize>(name: &CStr) -> Option<[u8; BYTES]> {
        let (mut value, mut length) = ([0; BYTES], BYTES);
        // SAFETY: the call writes at most `length` bytes to `value`, and sets nothing.
        let status = unsafe {
            libc::sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &mut length, ptr::null_mut(), 0)
        };
        (status == 0).then_some(value)
    }
}
