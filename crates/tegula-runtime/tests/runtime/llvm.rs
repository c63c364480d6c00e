use std::sync::Arc;
use std::{fs, thread};

use tegula_runtime::llvm::{self, CodeGenerator, Llvm, Output, Request};
use tegula_runtime::{Architecture, Error};

use crate::support::{ARCHITECTURES, assert_fails, compile, in_new_process, request};

const FMA: &str = "
define <8 x float> @f(<8 x float> %a, <8 x float> %b, <8 x float> %c) {
  %d = call <8 x float> @llvm.fma.v8f32(<8 x float> %a, <8 x float> %b, <8 x float> %c)
  ret <8 x float> %d
}";

fn assembly(architecture: Architecture, features: &str) -> String {
    let request = Request { features, output: Output::Assembly, ..request(FMA, architecture) };
    String::from_utf8(llvm::generator().generate(&request).unwrap()).unwrap()
}

#[test]
fn generates_assembly_for_both_architectures() {
    let x86 = assembly(Architecture::X86_64, "+avx2,+fma");
    assert!(x86.contains("vfmadd213ps\tymm0, ymm1, ymm2"), "{x86}");
    let arm = assembly(Architecture::Aarch64, "+neon");
    assert!(arm.contains("fmla"), "{arm}");
}

#[test]
fn bad_requests_are_errors() {
    let host = Architecture::HOST;
    assert_fails(compile("define void @f() {\n  nonsense\n}", host), "kernel:2:3");
    let used_too_soon = "define i32 @f() {\n %a = add i32 %b, 1\n %b = add i32 %a, 1\n ret i32 %a\n}";
    assert_fails(compile(used_too_soon, host), "does not dominate");
    assert_fails(compile("\0", host), "NUL");
    let foreign = Request { triple: "riscv64-unknown-linux-gnu", ..request(FMA, host) };
    assert_fails(llvm::generator().generate(&foreign), "riscv64");
}

#[test]
fn an_error_while_emitting_is_reported() {
    let ir = "define void @f() {\n call void asm sideeffect \"nonsense\", \"\"()\n ret void\n}";
    for architecture in ARCHITECTURES {
        assert_fails(compile(ir, architecture), "mnemonic");
    }
}

#[test]
fn an_intrinsic_that_the_processor_lacks_does_not_end_the_process() {
    let ir =
        "define i32 @f(i32 %a) {\n %b = call i32 @llvm.x86.sse42.crc32.32.32(i32 %a, i32 %a)\n ret i32 %b\n}";
    assert_fails(compile(ir, Architecture::X86_64), "Cannot select");
    assert!(compile(FMA, Architecture::X86_64).is_ok());
}

#[test]
fn threads_with_small_stacks_compile_at_once_from_a_cold_start() {
    in_new_process(&[], || {
        let spawn = |number: usize| {
            let builder = thread::Builder::new().stack_size(128 << 10);
            builder.spawn(move || compile(FMA, ARCHITECTURES[number % 2]).unwrap()).unwrap()
        };
        let threads: Vec<_> = (0..8).map(spawn).collect();
        for (number, thread) in threads.into_iter().enumerate() {
            assert_eq!(thread.join().unwrap(), compile(FMA, ARCHITECTURES[number % 2]).unwrap());
        }
    });
}

#[test]
fn the_setting_may_name_an_installation() {
    let library = Llvm::find().unwrap().path();
    let prefix = tempfile::tempdir().unwrap();
    let link = prefix.path().join("lib").join(library.file_name().unwrap());
    fs::create_dir(prefix.path().join("lib")).unwrap();
    std::os::unix::fs::symlink(library, link).unwrap();
    in_new_process(&[("TEGULA_LLVM", &prefix.path())], || {
        let named = std::env::var("TEGULA_LLVM").unwrap();
        assert!(llvm::generator().describe().contains(&named));
        assert!(compile(FMA, Architecture::HOST).is_ok());
    });
}

#[test]
fn a_bad_setting_says_what_was_tried_and_what_to_install() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["libLLVM-15.so", "libLLVM-21.so"] {
        fs::write(directory.path().join(name), b"\x7fELF, but cut short").unwrap();
    }
    in_new_process(&[("TEGULA_LLVM", &directory.path())], || {
        for expected in
            ["TEGULA_LLVM", "libLLVM-15.so: version 15 is too old", "libLLVM-21.so: ", "Install LLVM 19"]
        {
            assert_fails(compile(FMA, Architecture::HOST), expected);
        }
    });
}

#[test]
fn an_installed_generator_needs_no_llvm() {
    struct Echo;
    impl CodeGenerator for Echo {
        fn generate(&self, request: &Request<'_>) -> Result<Vec<u8>, Error> {
            Ok(request.ir.into())
        }

        fn describe(&self) -> String {
            "echo".to_owned()
        }
    }
    in_new_process(&[("TEGULA_LLVM", &"/no/such/libLLVM.so")], || {
        assert_fails(compile(FMA, Architecture::HOST), "/no/such/libLLVM.so");
        llvm::install(Arc::new(Echo));
        assert_eq!(compile(FMA, Architecture::HOST).unwrap(), FMA.as_bytes());
        assert_eq!(llvm::generator().describe(), "echo");
    });
}
