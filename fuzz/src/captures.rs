//! Captures of exchanges. One that is read must survive being written, and have valid schedules.

#![no_main]

use std::io::Cursor;

use tegula_exchange::{Capture, Scheduler, validate};

/// Longer transfers only take longer to check.
const MOST_WORDS: u32 = 1 << 14;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(capture) = Capture::read(Cursor::new(bytes)) else { return };
    let mut written = Vec::new();
    capture.write(&mut written).unwrap();
    assert_eq!(Capture::read(Cursor::new(written)).unwrap().phases(), capture.phases());

    let scheduler = Scheduler::new(capture.fabric().clone()).with_effort(10);
    for phase in capture.phases().iter().filter(|phase| phase.transfers().all(|it| it.words() <= MOST_WORDS))
    {
        if let Ok(schedule) = scheduler.schedule(phase) {
            validate(capture.fabric(), phase, &schedule).unwrap();
        }
    }
});
