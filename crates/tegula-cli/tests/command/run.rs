//! `tegula run`: results, and mistakes in the arguments.

use crate::support::{Folder, npy, typed_npy};

#[test]
fn a_product_of_two_files_on_each_device() {
    let folder = Folder::new();
    folder.write("a.npy", npy(&[3, 2], &[1.0, 0.0, 0.0, 1.0, 2.0, -1.0]));
    for device in ["cpu", "reference"] {
        folder
            .succeeds(&format!("run matmul c={device}.npy b=model.safetensors:f4 a=a.npy --device {device}"));
        assert_eq!(
            folder.values(&format!("{device}.npy"), &[3, 3]),
            [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, -3.0, -2.0, -1.0]
        );
    }
}

#[test]
fn output_shapes_and_types_are_inferred() {
    let folder = Folder::new();
    folder.succeeds("run transpose x=matrix.npy y=y.npy");
    assert_eq!(folder.values("y.npy", &[3, 2]), [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
    folder.succeeds("run sum x=matrix.npy y=y.npy:2");
    assert_eq!(folder.values("y.npy", &[2]), [3.0, 12.0]);
    folder.succeeds("run argmax x=bf16.npy y=y.npy");
    assert_eq!(folder.read("y.npy"), typed_npy("<i8", &[2], &[2_i64.to_le_bytes(); 2].concat()));
}

#[test]
fn scalars_constants_and_their_defaults() {
    let folder = Folder::new();
    folder.succeeds("run clamp x=matrix.npy y=y.npy lo=-inf hi=25e-1");
    assert_eq!(folder.values("y.npy", &[2, 3]), [0.0, 1.0, 2.0, 2.5, 2.5, 2.5]);

    // With a scale of zero, each query averages the values that it sees.
    folder.write("v.npy", npy(&[1, 1, 2, 1], &[2.0, 4.0]));
    for (causal, expected) in [("", [3.0, 3.0]), ("causal=True", [2.0, 3.0])] {
        folder.succeeds(&format!("run attention q=v.npy k=v.npy v=v.npy out=y.npy scale=0 {causal}"));
        let actual = folder.values("y.npy", &[1, 1, 2, 1]);
        assert!(
            actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 1e-4),
            "{actual:?}"
        );
    }
}

#[test]
fn mistakes_in_the_words() {
    let folder = Folder::new();
    folder.fails("run matmull", &["did you mean `matmul`"]);
    folder.fails("run matmul a=matrix.npy", &["needs `b`, `c`", "tegula run matmul a=FILE b=FILE c=OUTPUT"]);
    folder.fails("run exp matrix.npy y.npy", &["`name=value`"]);
    folder.fails("run exp x=matrix.npy x=matrix.npy y=y.npy", &["`x` is given twice"]);
    folder.fails("run exp x= y=y.npy", &["no value"]);
    folder.fails("run exp x=matrix.npy out=y.npy", &["takes no `out`", "`x`, `y`"]);
    folder.fails("run saxpy x=matrix.npy z=matrix.npy y=y.npy alpah=1", &["did you mean `alpha`?"]);
    folder.fails("run saxpy x=matrix.npy z=matrix.npy y=y.npy alpha=0,5", &["`alpha` must be a number"]);
    folder.fails("run saxpy x=matrix.npy z=matrix.npy y=y.npy alpha=1e40", &["range of f32"]);
    folder.fails("run exp x=matrix.npy y=y.npy --device abacus", &["`abacus`", "`cpu`"]);
}

#[test]
fn mismatches_name_the_files() {
    let folder = Folder::new();
    folder.fails(
        "run matmul a=matrix.npy b=model.safetensors:f4 c=bf16.npy",
        &["`k`", "`a` is f32 2x3, from matrix.npy", "`b` is f32 2x3, from model.safetensors:f4"],
    );
    folder.fails("run exp x=matrix.npy y=bf16.npy:8x4", &["`y` is 8x4, to bf16.npy"]);
    folder.fails("run exp x=matrix.npy y=y.npy:f16", &["write `y` as f32"]);
    folder.fails("run cast x=matrix.npy y=y.npy", &["type of `y`", "y=y.npy:f16"]);
}

#[test]
fn the_cast_that_a_type_error_suggests_mends_it() {
    let folder = Folder::new();
    let cast = "run cast x=stored.npz:f2 y=a_f32.npy:f32";
    folder.fails("run add a=stored.npz:f2 b=matrix.npy y=y.npy", &[&format!("`tegula {cast}`")]);
    folder.succeeds(cast);
    folder.succeeds("run add a=a_f32.npy b=matrix.npy y=y.npy");
}

#[test]
fn an_output_too_large_for_memory() {
    let folder = Folder::new();
    folder.write("a.npy", npy(&[1 << 28, 0], &[]));
    folder.write("b.npy", npy(&[0, 1 << 28], &[]));
    folder.fails("run matmul a=a.npy b=b.npy c=matrix.npy", &["allocate"]);
}
