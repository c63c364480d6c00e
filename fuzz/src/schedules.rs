//! Schedules and their rows, validated against the capture in the corpus of `captures`.

#![no_main]

use std::io::Cursor;
use std::sync::LazyLock;

use tegula_exchange::{Capture, read_schedules, validate};

static CAPTURE: LazyLock<Capture> =
    LazyLock::new(|| Capture::read(Cursor::new(include_bytes!("../seeds/captures/small.json"))).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for schedule in read_schedules(Cursor::new(bytes)).unwrap_or_default() {
        _ = validate(CAPTURE.fabric(), &CAPTURE.phases()[0], &schedule);
    }
});
