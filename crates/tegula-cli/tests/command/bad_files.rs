//! A bad input gets a message that names it and the cause.

use crate::support::{Folder, MATRIX, npy, raw_npy, raw_safetensors, typed_npy, zip};

#[track_caller]
fn check(name: &str, contents: impl AsRef<[u8]>, cause: &str) {
    let folder = Folder::new();
    folder.write(name, contents);
    folder.fails(&format!("run copy x={name} y=matrix.npy"), &[name, cause]);
}

#[test]
fn a_file_cut_anywhere() {
    let folder = Folder::new();
    for (name, tensor) in [("matrix.npy", ""), ("deflated.npz", ":f4"), ("model.safetensors", ":i8")] {
        let whole = folder.read(name);
        let lengths = (1..13).chain((13..whole.len()).step_by(whole.len() / 12)).chain([whole.len() - 1]);
        for length in lengths {
            folder.write(name, &whole[..length]);
            folder.fails(&format!("run copy x={name}{tensor} y=bf16.npy"), &[name, "cut short"]);
        }
    }
}

#[test]
fn files_of_other_kinds() {
    check("x.npy", b"", "empty");
    check("x.safetensors", "version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer");
    check("x.npy", b"\x80\x04\x95\x10\0\0\0\0\0\0\0\x8c\x05numpy", "pickle");
    check("x.pt", zip(&[("archive/data.pkl", b"\x80\x02")]), "PyTorch checkpoint");
    check("x.csv", "1.0,2.0\n3.0,4.0\n", "text");
    check("x.safetensors", "<!DOCTYPE html><html>", "web page");
    check("x.npz", zip(&[("notes.txt", b"some words")]), "not an .npy array");
    check("x.npz", zip(&[]), "no tensors");
    check("x.npy", [0xab; 40], "wrong bytes");
}

#[test]
fn elements_that_no_kernel_takes() {
    let folder = Folder::new();
    for (name, cause) in [
        ("object", "Python objects"),
        ("complex", "complex numbers"),
        ("structured", "structured array"),
        ("text", "strings"),
    ] {
        folder
            .fails(&format!("run copy x=unsupported.npz:{name} y=y.npy"), &["unsupported.npz", name, cause]);
    }
    check("x.npy", typed_npy("<f16", &[1, 1], &[0; 16]), "extended-precision");
    let header = r#"{"x":{"dtype":"C64","shape":[1,1],"data_offsets":[0,8]}}"#;
    check("x.safetensors", raw_safetensors(header, &[0; 8]), "C64");
}

#[test]
fn corrupt_npy_headers() {
    let with_shape =
        |shape: &str| raw_npy(&format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"), &[]);
    check("x.npy", with_shape("(-2, 3)"), "`shape`");
    check("x.npy", with_shape("(99999999999999999999999, 3)"), "`shape`");
    check("x.npy", with_shape(&"(".repeat(60_000)), "corrupt");
    check("x.npy", with_shape("(4611686018427387904, 4611686018427387904)"), "too large");
    check("x.npy", with_shape("(0, 9223372036854775807)"), "too large");
    check("x.npy", with_shape("(1000000, 1000000)"), "4000000000000 bytes");
    check("x.npy", raw_npy("{'descr': '<f4', 'shape': ()}", &[]), "`fortran_order`");
    check("x.npy", typed_npy("é", &[1, 1], &[]), "unknown type");
    check("x.npy", b"\x93NUMPY\x04\x00\x00\x00\x00\x00", "version is 4.0");
    check("x.npy", npy(&[2, 2], &MATRIX), "does not match");
}

#[test]
fn corrupt_safetensors_headers() {
    let file = |shape: &str, offsets: &str| {
        raw_safetensors(
            &format!(r#"{{"x":{{"dtype":"F32","shape":{shape},"data_offsets":{offsets}}}}}"#),
            &[0; 8],
        )
    };
    check("x.safetensors", file("[2,2]", "[0,8]"), "corrupt");
    check("x.safetensors", file("[1,1]", "[4,8]"), "corrupt");
    check("x.safetensors", file("[1,1]", "[0,4]"), "does not match");
    check("x.safetensors", file("[1000000,1000000]", "[0,4000000000000]"), "cut short");
    check("x.safetensors", raw_safetensors("{\"x\": nonsense}", &[]), "corrupt");
    check("x.safetensors", b"\xff\xff\xff\xff\xff\xff\xff\xff{}", "claims a length");
}

#[test]
fn a_changed_byte_in_an_archive() {
    let matrix = npy(&[2, 3], &MATRIX);
    let mut archive = zip(&[("x.npy", &matrix)]);
    let start = archive.windows(6).position(|window| window == b"\x93NUMPY").unwrap();
    archive[start + matrix.len() - 2] ^= 1;
    check("x.npz", archive, "corrupt");

    let folder = Folder::new();
    let mut archive = folder.read("deflated.npz");
    archive[100] ^= 0x10;
    folder.write("x.npz", archive);
    folder.fails("run copy x=x.npz:i1 y=y.npy", &["x.npz", "`i1`", "corrupt"]);
}

#[test]
fn missing_files_and_names() {
    let folder = Folder::new();
    let check =
        |argument: &str, phrases: &[&str]| folder.fails(&format!("run copy x={argument} y=y.npy"), phrases);
    check("absent.npz:x", &["absent.npz: there is no such file"]);
    check("matrix", &["did you mean `matrix.npy`?"]);
    check(".", &["folder"]);
    check("matrix.npy:weights", &["matrix.npy", "one unnamed array"]);
    check("stored.npz", &["stored.npz", "11 tensors", "`f8`"]);
    check("stored.npz:weights", &["stored.npz", "`weights`", "`f8`"]);
    check("stored.npz:7", &["stored.npz", "no tensor named `7`"]);
    check("model.safetensors:kernel", &["model.safetensors", "did you mean `dense/kernel:0`?"]);
}

#[test]
fn a_stated_type_or_shape_must_hold() {
    let folder = Folder::new();
    folder
        .fails("run copy x=matrix.npy:f16 y=y.npy", &["matrix.npy", "holds f32, not f16", "tegula run cast"]);
    folder.fails("run copy x=matrix.npy:3x2 y=y.npy", &["matrix.npy", "2x3, not 3x2"]);
}
