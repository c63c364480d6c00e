//! Bundles, with the right checksum, so that what it covers is read too.

#![no_main]

use tegula::{Bundle, Known};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let covered = &bytes[..bytes.len().saturating_sub(blake3::OUT_LEN)];
    let sealed = [covered, blake3::hash(covered).as_bytes()].concat();
    // SAFETY: the bundle is never launched.
    if let Ok(bundle) = unsafe { Bundle::from_bytes(&sealed) } {
        let shapes =
            Vec::from_iter(bundle.parameters().iter().map(|parameter| vec![6; parameter.axes().len()]));
        _ = bundle.infer_shapes(&Vec::from_iter(shapes.iter().map(|shape| Known::shape(shape))));
    }
});
