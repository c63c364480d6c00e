//! `tegula export`

use std::process::Command;

use tegula::{Arg, Bundle, DType, View, ViewMut, e8m0, f4e2m1};

use crate::support::Folder;

const TARGET: &str = if cfg!(target_arch = "x86_64") { "avx2" } else { "neon" };

fn open(folder: &Folder, name: &str) -> Bundle {
    // SAFETY: the test has just exported it.
    unsafe { Bundle::open(folder.path(name)) }.unwrap()
}

#[test]
fn a_bundle_covers_what_was_asked_for() -> tegula::Result<()> {
    let folder = Folder::new();
    folder
        .succeeds(&format!("export matmul m=4,1 k=2 n=3 --transposed b --target {TARGET} -o matmul.tegula"));
    let bundle = open(&folder, "matmul.tegula");
    let multiply = |rows: usize| -> tegula::Result<Vec<f32>> {
        let (a, mut c) = (vec![1.0f32; 2 * rows], vec![0.0f32; 3 * rows]);
        let a = View::from_slice(&a, [rows, 2])?;
        let b = View::from_slice(&crate::support::MATRIX, [3, 2])?.permute([1, 0])?;
        bundle.launch(&mut [
            Arg::input(&a),
            Arg::input(&b),
            Arg::output(&mut ViewMut::from_slice(&mut c, [rows, 3])?),
        ])?;
        Ok(c)
    };
    assert_eq!(multiply(1)?, [1.0, 5.0, 9.0]);
    assert_eq!(multiply(3)?, [1.0, 5.0, 9.0].repeat(3));
    let help = multiply(5).unwrap_err().help().unwrap().to_owned();
    assert!(help.contains("covers m = 1, k <= 2, n <= 3") && help.contains("; or m <= 4"), "{help}");
    Ok(())
}

/// On AVX2 and NEON, each variant of this kernel has tables of its own.
#[test]
fn a_bundle_of_four_bit_products_is_right() -> tegula::Result<()> {
    let folder = Folder::new();
    folder.succeeds(&format!("export linear_mxfp4 m=1 k=64 n=2 --target {TARGET} -o linear.tegula"));
    // The weights are 1.5 and -0.5 in turn, and the scales are 1, 2, 4 and 8.
    let w = View::from_slice(&[0x93_u8; 64], [2, 32])?.reinterpret::<f4e2m1>()?;
    let scales = View::from_slice(&[127_u8, 128, 129, 130], [2, 2])?.reinterpret::<e8m0>()?;
    let (x, mut y) = (View::from_slice(&[1.0_f32; 64], [1, 64])?, [0.0_f32; 2]);
    open(&folder, "linear.tegula").launch(&mut [
        Arg::input(&x),
        Arg::input(&w),
        Arg::input(&scales),
        Arg::output(&mut ViewMut::from_slice(&mut y, [1, 2])?),
    ])?;
    assert_eq!(y, [16.0 * 3.0, 16.0 * 12.0]);
    Ok(())
}

#[test]
fn types_and_constants_are_chosen_for_a_card_that_is_not_here() {
    let folder = Folder::new();
    folder
        .succeeds("export attention d=64 dv=64 causal=true --dtype bf16 --target sm_90 -o attention.tegula");
    let bundle = open(&folder, "attention.tegula");
    assert_eq!((bundle.target(), bundle.parameters()[0].dtype()), ("sm_90", DType::BF16));
}

/// The program is the one in the manual.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "the objects are ELF")]
fn a_c_program_links_the_object() {
    let folder = Folder::new();
    let manual = include_str!("../../../../docs/export.md");
    let program = manual.split("```c\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    folder.write("main.c", program);
    folder.succeeds(&format!("export softmax cols=4096 --target {TARGET} -o softmax.o"));
    let built =
        Command::new("cc").args(["main.c", "softmax.o", "-o", "main"]).current_dir(folder.path("")).status();
    assert!(built.unwrap().success());
    let output = Command::new(folder.path("main")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "0.090 0.245 0.665\n");
}

#[test]
fn mistakes_change_no_file() {
    let folder = Folder::new();
    folder.write("kept.o", "kept");
    folder.write("blocked.h/inside", "");
    let fails = |rest: &str, phrases: &[&str]| folder.fails(&format!("export {rest}"), phrases);
    fails("softmax --target wgpu -o kept.o", &["cannot be exported for wgpu", "`sm_90`"]);
    fails("softmax --target sm_90 -o kept.o", &["an object for C is for a CPU"]);
    fails("softmax --target avx2 -o blocked.o", &["blocked.h"]);
    fails("softmax --target avx2 -o missing/out.tegula", &["does not exist"]);
    fails("softmax --target avx2 -o out.tegula --function go", &["only for an object"]);
    fails("softmax --target avx2 -o 1.o", &["name of a C function"]);
    fails("softmax colls=4 --target avx2 -o kept.o", &["takes no `colls`", "cols"]);
    fails("softmax cols=4,many --target avx2 -o kept.o", &["must be a length"]);
    fails("softmax --dtype i8 --target avx2 -o kept.o", &["i8"]);
    fails("softmax --strided z --target avx2 -o kept.o", &["no tensor `z`"]);
    fails("rms_norm eps=1e-5 --target avx2 -o kept.o", &["`eps` is passed at each launch", "rows, cols"]);
    fails("rms_norm --transposed w --target avx2 -o kept.o", &["no two dimensions"]);
}
