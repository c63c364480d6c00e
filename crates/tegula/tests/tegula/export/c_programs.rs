//! Objects and headers, in programs that the system's C compiler builds.

use std::fs;
use std::path::Path;
use std::process::Command;

use tegula::{Coverage, Kernel};
use tegula_emulate::Architecture;

use super::*;

const STRICT: &[&str] = &["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"];

/// Its parameters are named as keywords of C, and its requirement can overflow.
#[kernel]
fn fill(int: &mut [f64; ()], new: &[u8; n], default: i64, float: f16, signed: bool) {
    require((default * n.len() + 1).gt(0) | signed, "a \"positive\" product */ ≥ 1");
    int.store((), new.load(n).cast::<f64>().sum(n) * float.cast::<f64>());
}

fn write(folder: &Path, name: &str, kernel: &Kernel, target: &str, coverages: &[Coverage]) {
    let exported = kernel.export_c(target, coverages, name).unwrap();
    fs::write(folder.join(format!("{name}.o")), exported.object()).unwrap();
    fs::write(folder.join(format!("{name}.h")), exported.header()).unwrap();
}

/// Gives whether the command succeeded, and all that it printed.
fn run(folder: &Path, words: &[&[&str]]) -> (bool, String) {
    let words = words.concat();
    let output = Command::new(words[0]).args(&words[1..]).current_dir(folder).output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[track_caller]
fn succeed(folder: &Path, words: &[&[&str]]) -> String {
    let (is_success, printed) = run(folder, words);
    assert!(is_success, "{words:?} failed:\n{printed}");
    printed
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "the objects are ELF")]
fn a_c_program_gets_right_answers_and_clear_errors() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write(folder, "product", &product_kernel::<f32>(), HOST_TARGET, &[Coverage::new().up_to("k", 512)]);
    write(folder, "spread", &spread_kernel(), HOST_TARGET, &[]);
    write(folder, "fill", &fill_kernel(), HOST_TARGET, &[Coverage::new().strided("new")]);
    fs::write(folder.join("main.c"), include_str!("program.c")).unwrap();
    let objects = &["product.o", "spread.o", "fill.o", "-o", "program"];

    let mut builds = vec![&["cc", "-std=c99", "main.c"][..]];
    // Not every compiler comes with OpenMP.
    fs::write(folder.join("empty.c"), "#include <omp.h>\nint main(void) { return 0; }\n").unwrap();
    if run(folder, &[&["cc", "-fopenmp", "empty.c"]]).0 {
        builds.push(&["cc", "-O2", "-fopenmp", "main.c"]);
    }
    for build in builds {
        succeed(folder, &[build, STRICT, objects]);
        assert_eq!(succeed(folder, &[&["env", "OMP_NUM_THREADS=3", "./program"]]), "all is well\n");
    }
    let call = "#include \"fill.h\"\nint one(double *y, const uint8_t *x) { return fill({y}, {x, {1}, nullptr}, 1, 0, true).code; }\n";
    fs::write(folder.join("call.cpp"), call).unwrap();
    succeed(folder, &[&["c++", "-std=c++11", "-fsyntax-only", "call.cpp"], STRICT]);

    let stale = fs::read(folder.join("fill.h")).unwrap();
    write(folder, "fill", &fill_kernel(), HOST_TARGET, &[Coverage::new().up_to("n", 2)]);
    fs::write(folder.join("fill.h"), stale).unwrap();
    let (links, printed) = run(folder, &[&["cc", "main.c"], objects]);
    assert!(!links && printed.contains("undefined"), "{printed}");
}

#[test]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), ignore = "it is about x86-64")]
fn a_c_program_learns_what_its_processor_lacks() {
    if !tegula_emulate::available(Architecture::X86_64) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write(folder, "narrow", &fill_kernel(), "avx2", &[]);
    write(folder, "wide", &fill_kernel(), "avx512", &[]);
    let program = r#"
        #include <stdio.h>
        #include "narrow.h"
        #include "wide.h"
        int main(void) {
            double y;
            tegula_status first = narrow((narrow_int){&y}, (narrow_new){NULL, {0}, NULL}, 1, 0, true);
            tegula_status second = wide((wide_int){&y}, (wide_new){NULL, {0}, NULL}, 1, 0, true);
            printf("%d %s; %d %s\n", first.code, first.message, second.code, second.message);
        }"#;
    fs::write(folder.join("main.c"), program).unwrap();
    succeed(folder, &[&["cc", "main.c", "narrow.o", "wide.o", "-o", "program"]]);
    let on = |processor| succeed(folder, &[&["qemu-x86_64", "-cpu", processor, "./program"]]);
    assert!(on("Haswell").starts_with("0 done; 3 this processor lacks AVX-512\n"));
    assert!(on("Nehalem").starts_with("3 this processor lacks AVX2 with FMA; 3 "));
}
