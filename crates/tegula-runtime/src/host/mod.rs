//! What this machine's processor is and can do, found without LLVM.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod detect;

use std::sync::OnceLock;

use crate::Architecture;

/// A description of a processor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// Its instruction set.
    pub architecture: Architecture,
    /// Its name, for people.
    pub brand: String,
    /// The closest processor that every accepted LLVM knows, for the `tune-cpu` attribute. As a target
    /// it would imply features that a virtual machine may have turned off.
    pub tuning: &'static str,
    /// The extensions that both the processor and the operating system support.
    pub features: Vec<Feature>,
    /// The sizes of its data caches.
    pub caches: Caches,
}

impl Cpu {
    /// The processor that this process runs on.
    pub fn host() -> &'static Self {
        static HOST: OnceLock<Cpu> = OnceLock::new();
        HOST.get_or_init(detect::cpu)
    }

    /// Whether code may use `feature`.
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }
}

/// An extension of an instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feature {
    /// x86-64: 256-bit vectors.
    Avx2,
    /// x86-64: fused multiply-add.
    Fma,
    /// x86-64: conversion between f16 and f32.
    F16c,
    /// x86-64: bit fields, and shifts that leave the flags alone.
    Bmi2,
    /// x86-64: 512-bit vectors and mask registers.
    Avx512F,
    /// x86-64: AVX-512 on shorter vectors.
    Avx512Vl,
    /// x86-64: AVX-512 on 8- and 16-bit lanes.
    Avx512Bw,
    /// x86-64: more of AVX-512 on 32- and 64-bit lanes.
    Avx512Dq,
    /// x86-64: bf16 conversion and dot products.
    Avx512Bf16,
    /// x86-64: integer dot products, with AVX-512.
    Avx512Vnni,
    /// x86-64: integer dot products, without AVX-512.
    AvxVnni,
    /// AArch64: 128-bit vectors.
    Neon,
    /// AArch64: integer dot products.
    DotProd,
    /// AArch64: bf16 conversion and dot products.
    Bf16,
}

impl Feature {
    /// LLVM's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avx2 => "avx2",
            Self::Fma => "fma",
            Self::F16c => "f16c",
            Self::Bmi2 => "bmi2",
            Self::Avx512F => "avx512f",
            Self::Avx512Vl => "avx512vl",
            Self::Avx512Bw => "avx512bw",
            Self::Avx512Dq => "avx512dq",
            Self::Avx512Bf16 => "avx512bf16",
            Self::Avx512Vnni => "avx512vnni",
            Self::AvxVnni => "avxvnni",
            Self::Neon => "neon",
            Self::DotProd => "dotprod",
            Self::Bf16 => "bf16",
        }
    }
}

/// The size in bytes of one data cache at each level, however many cores share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Caches {
    /// The first level.
    pub l1: u64,
    /// The second level.
    pub l2: u64,
    /// The last level: the second again on a processor that has no third.
    pub l3: u64,
}

impl Caches {
    /// Takes what the system reports for a level, unless that is missing or absurd, as it can be in a
    /// virtual machine.
    fn from_reports(reported: impl Fn(u32) -> Option<u64>) -> Self {
        let level =
            |level, least: u64, most: u64| reported(level).filter(|bytes| (least..=most).contains(bytes));
        let l1 = level(1, 16 << 10, 256 << 10).unwrap_or(32 << 10);
        let known_l2 = level(2, 128 << 10, 64 << 20);
        let l2 = known_l2.unwrap_or(512 << 10).max(l1);
        let l3 = level(3, 1 << 20, 4 << 30).or(known_l2).unwrap_or(8 << 20).max(l2);
        Self { l1, l2, l3 }
    }
}

fn present(detected: &[(Feature, bool)]) -> Vec<Feature> {
    detected.iter().filter(|(_, present)| *present).map(|(feature, _)| *feature).collect()
}
