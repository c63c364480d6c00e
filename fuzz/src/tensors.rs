//! `.npy`, `.npz` and `.safetensors`, through the command's own modules.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the modules also write")]

#[path = "../../crates/tegula-cli/src/array.rs"]
mod array;
#[path = "../../crates/tegula-cli/src/bytes.rs"]
mod bytes;
#[path = "../../crates/tegula-cli/src/error.rs"]
mod error;
#[path = "../../crates/tegula-cli/src/files/mod.rs"]
mod files;
#[path = "../../crates/tegula-cli/src/progress.rs"]
mod progress;
mod scratch;
#[path = "../../crates/tegula-cli/src/shape.rs"]
mod shape;
#[path = "../../crates/tegula-cli/src/suggest.rs"]
mod suggest;
#[path = "../../crates/tegula-cli/src/terminal.rs"]
mod terminal;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (path, mut reader) = (scratch::file_with(bytes).display(), files::Reader::default());
    for suffix in ["", ":a", ":weight", ":bf16", ":a:u4", ":f4e2m1:2x3x2"] {
        if let Ok(array) = reader.read(&format!("{path}{suffix}")) {
            assert_eq!(array.layout().byte_count().ok(), Some(array.bytes().len()));
            _ = array.layout().strides();
        }
    }
});
