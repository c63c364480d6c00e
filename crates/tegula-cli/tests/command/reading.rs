//! Files as people save them.

use std::io::Write;
use std::process::Stdio;

use crate::support::{Folder, MATRIX, bytes_of, npy, raw_npy, raw_safetensors, typed_npy, zip};

#[test]
fn every_type_in_every_container_byte_order_and_layout() {
    let folder = Folder::new();
    for code in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"] {
        for file in ["stored.npz", "deflated.npz", "model.safetensors"] {
            folder.reads_as(&format!("{file}:{code}"), &[2, 3], &MATRIX);
        }
    }
    for argument in ["matrix.npy", "version2.npy", "version3.npy", "bf16.npy", "model.safetensors:bf16"] {
        folder.reads_as(argument, &[2, 3], &MATRIX);
    }
}

#[test]
fn types_of_8_and_4_bits() {
    let folder = Folder::new();
    let pairs = [0.5, 1.0, -6.0, 3.0];
    let header = r#"{"w":{"dtype":"F4","shape":[1,4],"data_offsets":[0,2]}}"#;
    folder.write("packed.safetensors", raw_safetensors(header, &[0x21, 0x5f]));
    folder.reads_as("packed.safetensors", &[1, 4], &pairs);
    folder.write("bytes.npy", typed_npy("|u1", &[1, 1, 2], &[0x21, 0x5f]));
    folder.reads_as("bytes.npy:f4e2m1:2x2", &[2, 2], &pairs);
    folder.reads_as("bytes.npy:u4:1x4", &[1, 4], &[1.0, 2.0, 15.0, 5.0]);
    folder.reads_as("bytes.npy:e8m0:1x2", &[1, 2], &[2f32.powi(-94), 2f32.powi(-32)]);
    folder.write("opaque.npy", typed_npy("<V1", &[2, 2], &[1, 2, 15, 5]));
    folder.reads_as("opaque.npy:f4e2m1", &[2, 2], &pairs);
    folder.fails("run cast x=opaque.npy y=y.npy:f32", &["opaque bytes", ":f8e4m3"]);
    folder.fails("run cast x=matrix.npy y=y.npy:f4e2m1", &["`y` must be"]);
    for name in ["f8e4m3", "f8e5m2"] {
        for file in [format!("{name}.npy:{name}"), format!("{name}.safetensors:y:{name}")] {
            folder.succeeds(&format!("run cast x=packed.safetensors y={file}"));
            folder.reads_as(&file, &[1, 4], &pairs);
        }
    }
}

#[test]
fn headers_of_other_writers() {
    let folder = Folder::new();
    for header in [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }        \n",
        "{u'descr': u'<f4', u'fortran_order': False, u'shape': (2, 3)}\n",
        "{\"shape\":(2,3,),\"fortran_order\":False,\"descr\":\"<f4\"}",
        " { 'fortran_order' : False ,\t'shape' : [ 2 , 3 ] ,\r\n 'descr' : '=f4' , } \0\0",
        "{'descr': 'float32', 'fortran_order': False, 'shape': (2, 3)}\n",
        "{'descr': '<f', 'fortran_order': False, 'shape': (2, 3), 'note': 'it\\'s {'}\n",
    ] {
        folder.write("x.npy", raw_npy(header, &bytes_of(&MATRIX)));
        folder.reads_as("x.npy", &[2, 3], &MATRIX);
    }
}

#[test]
fn any_byte_but_zero_is_true() {
    let folder = Folder::new();
    folder.write("x.npy", typed_npy("|b1", &[1, 4], &[0, 1, 2, 255]));
    folder.reads_as("x.npy", &[1, 4], &[0.0, 1.0, 1.0, 1.0]);
}

#[test]
fn empty_arrays_and_other_ranks() {
    let folder = Folder::new();
    folder.write("empty.npy", npy(&[0, 3], &[]));
    folder.reads_as("empty.npy", &[0, 3], &[]);
    folder.write(
        "empty.safetensors",
        raw_safetensors(r#"{"x":{"dtype":"F32","shape":[2,0],"data_offsets":[0,0]}}"#, &[]),
    );
    folder.reads_as("empty.safetensors", &[2, 0], &[]);

    folder.write("scalar.npy", npy(&[], &[7.0]));
    folder.fails("run exp x=scalar.npy y=y.npy", &["f32 scalar, from scalar.npy", "x=scalar.npy:1x1"]);
    folder.reads_as("scalar.npy:1x1", &[1, 1], &[7.0]);

    let header = "{'descr': '<f4', 'fortran_order': True, 'shape': (1, 2, 3)}";
    folder.write("cube.npy", raw_npy(header, &bytes_of(&[0.0, 3.0, 1.0, 4.0, 2.0, 5.0])));
    folder.fails("run exp x=cube.npy y=y.npy", &["x=cube.npy:2x3"]);
    folder.reads_as("cube.npy:3x2", &[3, 2], &MATRIX);
}

#[test]
fn bf16_bits_are_read_as_such_only_when_asked() {
    let folder = Folder::new();
    let bits = [0x80, 0x3f, 0x00, 0xc0];
    folder.write("opaque.npy", typed_npy("|V2", &[1, 2], &bits));
    folder.fails("run exp x=opaque.npy y=y.npy", &["opaque.npy", ":bf16"]);
    folder.reads_as("opaque.npy:bf16", &[1, 2], &[1.0, -2.0]);

    folder.write("integers.npy", typed_npy("<u2", &[1, 2], &bits));
    folder.reads_as("integers.npy", &[1, 2], &[16256.0, 49152.0]);
    folder.reads_as("integers.npy:bf16", &[1, 2], &[1.0, -2.0]);
}

#[test]
fn awkward_paths_and_names() {
    let folder = Folder::new();
    let matrix = folder.read("matrix.npy");
    for path in ["UPPER.NPY", "no_extension", "lr=0.1/12:30:00.npy", "wrong.safetensors", "x.npy:f16"] {
        folder.write(path, &matrix);
        folder.reads_as(path, &[2, 3], &MATRIX);
    }

    let other = npy(&[1, 1], &[9.0]);
    let members: [(&str, &[u8]); 4] =
        [("a/b=c:1.0.npy", &matrix), ("0.npy", &matrix), ("f16", &matrix), ("a.npy", &other)];
    folder.write("run:1.zip", zip(&members));
    for name in ["a/b=c:1.0", "a/b=c:1.0.npy", "0", "f16", "0:f32:2x3"] {
        folder.reads_as(&format!("run:1.zip:{name}"), &[2, 3], &MATRIX);
    }
    folder.reads_as("model.safetensors:dense/kernel:0", &[2, 3], &MATRIX);
}

#[test]
fn a_lone_tensor_needs_no_name() {
    let folder = Folder::new();
    folder.write("one.npz", zip(&[("arr_0.npy", &folder.read("matrix.npy")), ("__MACOSX/._arr_0.npy", b"")]));
    folder.reads_as("one.npz", &[2, 3], &MATRIX);

    // Each padding leaves the data at another alignment.
    let header = r#"{"__metadata__":{"a":"b"},"w":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}}"#;
    for padding in ["", " ", "  ", "   "] {
        folder.write("one.safetensors", raw_safetensors(&format!("{header}{padding}"), &bytes_of(&MATRIX)));
        folder.reads_as("one.safetensors", &[2, 3], &MATRIX);
    }
}

#[test]
fn the_first_of_several_arrays_in_one_npy_file() {
    let folder = Folder::new();
    folder.write("two.npy", [npy(&[2, 3], &MATRIX), npy(&[1], &[9.0])].concat());
    folder.reads_as("two.npy", &[2, 3], &MATRIX);
}

#[test]
fn a_mapped_input_may_also_be_the_output() {
    let folder = Folder::new();
    let values = Vec::from_iter((0..600 * 500).map(|index| index as f32));
    folder.write("large.npy", npy(&[600, 500], &values));
    folder.succeeds("run add a=large.npy b=large.npy y=large.npy");
    assert!(
        folder.values("large.npy", &[600, 500]).iter().zip(values).all(|(&sum, value)| sum == 2.0 * value)
    );
}

#[test]
fn pipes_in_and_out() {
    let folder = Folder::new();
    let mut command = folder.command("run add a=-:f4 b=-:f4 y=-");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&folder.read("deflated.npz")).unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, npy(&[2, 3], &MATRIX.map(|value| 2.0 * value)));
}
