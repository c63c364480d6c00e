//! ELF objects, as the loader links them.

#![no_main]

use tegula_runtime::loader::Image;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(Image::link(bytes, 1 << 32)));
