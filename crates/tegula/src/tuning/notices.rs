//! Tells the user of entries that are skipped, since a launch has no way to return that.

use std::io::{self, Write};
use std::sync::OnceLock;

static HANDLER: OnceLock<fn(&str)> = OnceLock::new();

/// Sends notices to `handler`, and not to standard error. Only the first call counts.
pub fn handle_notices(handler: fn(&str)) {
    HANDLER.get_or_init(|| handler);
}

pub(super) fn notify(notice: &str) {
    match HANDLER.get() {
        Some(handler) => handler(notice),
        // A closed stream must not fail a launch.
        None => drop(writeln!(io::stderr(), "tegula: {notice}")),
    }
}
