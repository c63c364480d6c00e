//! Tuning records.

#![no_main]

mod scratch;

libfuzzer_sys::fuzz_target!(init: tegula::__private::handle_notices(|_| ()), |bytes: &[u8]| {
    _ = tegula::load_tuning(scratch::file_with(bytes));
});
