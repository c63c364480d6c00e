//! Outputs, and what was at their paths before.

use safetensors::{Dtype, SafeTensors};

use crate::support::{Folder, MATRIX};

#[test]
fn npy_files_are_the_bytes_that_numpy_writes() {
    let folder = Folder::new();
    for path in ["out.npy", "OUT.NPY", "no_extension", "12:30.npy"] {
        folder.succeeds(&format!("run copy x=version3.npy y={path}"));
        assert_eq!(folder.read(path), folder.read("matrix.npy"));
    }
    for suffix in ["bf16", "bf16:2x3", "2x3:bfloat16"] {
        folder.succeeds(&format!("run cast x=matrix.npy y=out.npy:{suffix}"));
        assert_eq!(folder.read("out.npy"), folder.read("bf16.npy"));
    }
}

#[test]
fn a_new_safetensors_file_names_the_tensor_after_its_parameter() {
    let folder = Folder::new();
    folder.succeeds("run cast x=matrix.npy y=out.safetensors:bf16");
    let (written, fixture) = (folder.read("out.safetensors"), folder.read("model.safetensors"));
    let (written, fixture) =
        (SafeTensors::deserialize(&written).unwrap(), SafeTensors::deserialize(&fixture).unwrap());
    assert_eq!(written.tensors(), [("y".to_owned(), fixture.tensor("bf16").unwrap())]);
}

#[test]
fn the_other_tensors_and_metadata_of_a_safetensors_file_are_kept() {
    let folder = Folder::new();
    let before = folder.read("model.safetensors");
    folder.succeeds("run cast x=model.safetensors:f4 y=model.safetensors:i1:f64");
    folder.succeeds("run copy x=matrix.npy y=model.safetensors:layer/0.weight");
    folder.succeeds("run copy x=matrix.npy y=model.safetensors:other/kernel:0");

    let after = folder.read("model.safetensors");
    assert_eq!(SafeTensors::read_metadata(&after).unwrap().1.metadata().as_ref().unwrap()["format"], "pt");
    let (before, after) =
        (SafeTensors::deserialize(&before).unwrap(), SafeTensors::deserialize(&after).unwrap());
    assert_eq!(after.len(), before.len() + 2);
    for (name, tensor) in before.iter().filter(|&(name, _)| name != "i1") {
        assert_eq!(after.tensor(name).unwrap(), tensor);
    }
    assert_eq!(after.tensor("i1").unwrap().dtype(), Dtype::F64);
    for name in ["layer/0.weight", "other/kernel:0"] {
        assert_eq!(after.tensor(name).unwrap(), before.tensor("f4").unwrap());
    }
}

#[test]
fn the_other_arrays_of_an_archive_are_kept() {
    let folder = Folder::new();
    folder.succeeds("run add a=matrix.npy b=matrix.npy y=deflated.npz:i1");
    folder.succeeds("run copy x=matrix.npy y=deflated.npz");
    folder.reads_as("deflated.npz:i1", &[2, 3], &MATRIX.map(|value| 2.0 * value));
    for name in ["y", "i2", "f8"] {
        folder.reads_as(&format!("deflated.npz:{name}"), &[2, 3], &MATRIX);
    }
}

#[test]
fn a_file_whose_tensors_cannot_be_kept_is_refused() {
    let folder = Folder::new();
    folder.write("cut.safetensors", &folder.read("model.safetensors")[..1000]);
    folder.fails(
        "run copy x=matrix.npy y=cut.safetensors:y",
        &["cut.safetensors", "would be lost", "cut short"],
    );
    folder.write("blob", folder.read("model.safetensors"));
    folder.fails("run copy x=matrix.npy y=blob", &["blob", "would be lost"]);
}

#[test]
fn outputs_are_checked_before_inputs_are_read() {
    let folder = Folder::new();
    let check = |output: &str, cause| folder.fails(&format!("run copy x=absent.npy y={output}"), &[cause]);
    check("absent/out.npy", "does not exist");
    check(".", "folder");
    check("new/", "folder");
    check("out.csv", "out.csv: an output is");
    check("out.npy:f33", "out.npy:f33: an output is");
    check("f32:2x3", "needs the path");
    check("out.safetensors:__metadata__", "reserves");
}

#[cfg(unix)]
mod unix {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn mode(folder: &Folder, name: &str) -> u32 {
        fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn permissions_are_kept_or_the_usual_ones() {
        let folder = Folder::new();
        fs::set_permissions(folder.path("bf16.npy"), Permissions::from_mode(0o640)).unwrap();
        folder.succeeds("run copy x=matrix.npy y=bf16.npy");
        assert_eq!(mode(&folder, "bf16.npy"), 0o640);

        folder.succeeds("run copy x=matrix.npy y=new.npy");
        assert_eq!(mode(&folder, "new.npy"), mode(&folder, "matrix.npy"));

        fs::set_permissions(folder.path("new.npy"), Permissions::from_mode(0o444)).unwrap();
        folder.fails("run exp x=matrix.npy y=new.npy", &["new.npy", "read-only"]);
    }

    #[test]
    fn links_are_followed() {
        let folder = Folder::new();
        for (link, target) in [("old.npy", "bf16.npy"), ("dangling.npy", "new.npy")] {
            symlink(target, folder.path(link)).unwrap();
            folder.succeeds(&format!("run copy x=matrix.npy y={link}"));
            assert!(folder.path(link).is_symlink());
            assert_eq!(folder.read(target), folder.read("matrix.npy"));
        }
        symlink("loop.npy", folder.path("loop.npy")).unwrap();
        folder.fails("run copy x=matrix.npy y=loop.npy", &["loop.npy", "links"]);
    }

    #[test]
    fn a_named_pipe_is_written_to_and_not_replaced() {
        let folder = Folder::new();
        let pipe = folder.path("pipe.npy");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let reader = std::thread::spawn(move || fs::read(pipe).unwrap());
        folder.succeeds("run copy x=matrix.npy y=pipe.npy");
        assert!(!folder.path("pipe.npy").is_file());
        assert_eq!(reader.join().unwrap(), folder.read("matrix.npy"));
    }
}
