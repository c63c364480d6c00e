//! Captures and schedules as JSON. `docs/exchange-formats.md` specifies them.

mod capture;
mod fields;
mod json;
mod schedules;

pub use capture::Capture;
pub use json::MAX_FILE_BYTES;
pub use schedules::{read_schedules, write_schedules};
