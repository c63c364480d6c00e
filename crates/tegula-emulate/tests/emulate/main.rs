//! Runs small modules of LLVM IR for both architectures, which tests the loader's relocations too.

use tegula_emulate::{Architecture, Error, Word, available, run};
use tegula_runtime::llvm::{self, Output, Request};

/// Calls `check` with `ir` compiled for each architecture that can be emulated here.
fn for_each_architecture(ir: &str, check: impl Fn(&[u8], Architecture)) {
    for (architecture, features) in [(Architecture::Aarch64, "+neon"), (Architecture::X86_64, "+avx2,+fma")] {
        if available(architecture) {
            let triple = architecture.triple();
            let request = Request { ir, triple, cpu: "generic", features, output: Output::Object };
            check(&llvm::generator().generate(&request).unwrap(), architecture);
        }
    }
}

const SCALE: &str = include_str!("scale.ll");

/// The input starts one float into its buffer, and the output has a buffer of its own after an empty one.
fn scale_arguments(rows: u64, workspace_bytes: u64, scratch_bytes: u64) -> Vec<Word> {
    let addresses = [Word::Address { buffer: 0, offset: 4 }, Word::Address { buffer: 2, offset: 0 }];
    addresses.into_iter().chain([rows, workspace_bytes, scratch_bytes].map(Word::Plain)).collect()
}

fn bytes(floats: impl Iterator<Item = f32>) -> Vec<u8> {
    floats.flat_map(f32::to_le_bytes).collect()
}

#[test]
fn runs_vector_code_with_constants_and_both_services() {
    for_each_architecture(SCALE, |object, architecture| {
        for rows in [0, 1, 7, 10_000] {
            let input = bytes((0..=4 * rows).map(|index| index as f32));
            let mut buffers = [input.clone(), Vec::new(), vec![0; 16 * rows]];
            run(object, "entry", architecture, &scale_arguments(rows as u64, 100, 16), &mut buffers).unwrap();
            let expected =
                (0..4 * rows).map(|index| (index as f32 + 1.0).mul_add(1.5 + (index % 4) as f32, 0.1));
            assert!(buffers == [input, Vec::new(), bytes(expected)], "{rows} rows on {architecture}");
        }
    });
}

#[test]
fn every_kind_of_relocation_reaches_its_target() {
    for_each_architecture(include_str!("relocations.ll"), |object, architecture| {
        let mut buffers = [vec![0; 8]];
        run(object, "entry", architecture, &[Word::Address { buffer: 0, offset: 0 }], &mut buffers).unwrap();
        assert_eq!(buffers[0], (54_321 + 3 * 600_000_u64).to_le_bytes());
    });
}

#[test]
fn failures_are_told_apart() {
    for_each_architecture(SCALE, |object, architecture| {
        let attempt = |entry, arguments: &[Word]| {
            run(object, entry, architecture, arguments, &mut [vec![0; 1000], Vec::new(), vec![0; 64]])
                .unwrap_err()
        };
        for too_large in [scale_arguments(4, u64::MAX, 16), scale_arguments(4, 4, u64::MAX)] {
            assert!(matches!(attempt("entry", &too_large), Error::OutOfMemory));
        }
        for out_of_bounds in [scale_arguments(5, 4, 16), scale_arguments(4, 0, 16), scale_arguments(4, 4, 0)]
        {
            assert!(matches!(attempt("entry", &out_of_bounds), Error::Crashed { .. }));
        }
        assert!(matches!(attempt("absent", &[]), Error::Mismatch(_)));
        assert!(matches!(attempt("entry", &[Word::Address { buffer: 3, offset: 0 }]), Error::Mismatch(_)));
    });
}
