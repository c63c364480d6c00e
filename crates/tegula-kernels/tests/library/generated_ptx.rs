//! The instructions that make a GPU fast are really emitted, and few lengths need code of their own.

use std::collections::HashSet;

use tegula::DType::{self, BF16, F8E4M3, F32, I8};
use tegula_compiler::gpu::Target;
use tegula_kernels::catalogue;
use tegula_sim::Options;

use crate::assembled::{self, Case};

fn ptx(options: Options, name: &str, dtype: DType, inputs: &[&[usize]]) -> String {
    let multiprocessors = Target::typical(options.capability).multiprocessors;
    let device = tegula_testing::simulated(Options { multiprocessors, ..options });
    let case = Case {
        dtype,
        inputs: inputs.iter().map(|shape| shape.to_vec()).collect(),
        transposed: None,
        is_channels_last: false,
        flag: true,
    };
    assembled::code(catalogue::entries().iter().find(|entry| entry.name() == name).unwrap(), &case, &device)
        .unwrap()
}

#[track_caller]
fn check(ptx: &str, wanted: &[&str], unwanted: &[&str]) {
    for instruction in wanted {
        assert!(ptx.contains(instruction), "there is no `{instruction}`");
    }
    for instruction in unwanted {
        assert!(!ptx.contains(instruction), "there is a `{instruction}`");
    }
}

const SQUARE: &[usize] = &[4096, 4096];

#[test]
fn narrow_products_use_the_matrix_units_and_asynchronous_copies() {
    let hopper = [
        "m64n256k16",
        "wait_group.sync.aligned 1",
        "setmaxnreg",
        "tensor.2d.shared",
        "stmatrix",
        "tensor.2d.global",
    ];
    check(&ptx(Options::sm_90(), "matmul", BF16, &[SQUARE; 2]), &hopper, &["ld.global", "st.global"]);
    let ampere = ["mma.sync", "ldmatrix", ".trans", "cp.async.cg", "st.global.v4"];
    check(&ptx(Options::sm_80(), "matmul", BF16, &[SQUARE; 2]), &ampere, &["ld.global", "wgmma"]);
}

#[test]
fn misaligned_operands_are_copied_once() {
    let ptx = ptx(Options::sm_90(), "matmul", BF16, &[&[4097, 4101], &[4101, 4099]]);
    assert_eq!(ptx.matches(".entry").count(), 3);
    check(&ptx, &["m64n256k16", "tensor.2d.shared"], &[]);
}

#[test]
fn products_of_8_bits_use_the_matrix_units_after_one_transposing_copy() {
    let scaled = |options, dtype| ptx(options, "matmul_scaled", dtype, &[SQUARE, SQUARE, &[4096], &[4096]]);
    for (ptx, instruction) in [
        (scaled(Options::sm_90(), F8E4M3), "m64n128k32.f32.e4m3"),
        (scaled(Options::sm_90(), I8), "m64n256k32.s32.s8"),
        (scaled(Options::sm_80(), I8), "m16n8k32.row.col.s32.s8"),
    ] {
        assert_eq!(ptx.matches(".entry").count(), 2);
        check(&ptx, &[instruction, "cp.async"], &[]);
    }
}

#[test]
fn weights_of_4_bits_are_loaded_in_vectors_and_their_scales_once() {
    let ptx = ptx(Options::sm_90(), "linear_mxfp4", BF16, &[&[1, 4096], SQUARE, &[4096, 128]]);
    // Four rows of weights and four vectors of `x`, for whole pieces of a row and for its end.
    assert_eq!(
        ["ld.global", "ld.global.nc.v4", "ld.global.nc.u8"].map(|name| ptx.matches(name).count()),
        [24, 16, 8]
    );
}

#[test]
fn f32_products_keep_every_bit() {
    for options in [Options::sm_80(), Options::sm_90()] {
        check(
            &ptx(options, "matmul", F32, &[SQUARE; 2]),
            &["fma.rn.f32", "ld.shared.v4", "cp.async"],
            &["mma"],
        );
    }
}

#[test]
fn attention_keeps_its_scores_in_registers() {
    let shape: &[usize] = &[4, 32, 4096, 128];
    let ptx = ptx(Options::sm_90(), "attention", BF16, &[shape; 3]);
    check(
        &ptx,
        &["m64n128k16", "wait_group.sync.aligned 1", "bar.arrive", "ex2.approx"],
        &["ld.shared", "ld.global"],
    );
}

#[test]
fn a_row_is_read_once_in_vectors() {
    let ptx = ptx(Options::sm_90(), "softmax", BF16, &[&[16384, 4096]]);
    let accesses =
        ["ld.global", "ld.global.nc.v4", "st.global", "st.global.v4"].map(|name| ptx.matches(name).count());
    assert_eq!(accesses, [4; 4]);
    check(&ptx, &["shfl.sync.bfly"], &["div.s64", "div.u64"]);
}

#[test]
fn a_long_row_is_shared_among_programs() {
    assert_eq!(ptx(Options::sm_90(), "sum", BF16, &[&[1, 1 << 26]]).matches(".entry").count(), 2);
    assert_eq!(ptx(Options::sm_90(), "top_k", BF16, &[&[1, 1 << 17], &[1, 8]]).matches(".entry").count(), 2);
}

#[test]
fn decoding_at_any_length_needs_few_variants() {
    let lengths = (0..=15).flat_map(|power| [1 << power, (1 << power) * 3 / 4 + 1]);
    let variant = |length| {
        let cache: &[usize] = &[1, 8, length, 128];
        ptx(Options::sm_90(), "attention", BF16, &[&[1, 32, 1, 128], cache, cache])
    };
    let variants: HashSet<String> = lengths.map(variant).collect();
    assert!(variants.len() <= 8, "{} variants", variants.len());
}
