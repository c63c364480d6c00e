//! What the test modules share.

use std::process::Command;

pub(crate) use tegula_testing::{device, devices, keeps_subnormals};

/// Runs the calling test alone in a new process, where it may spoil the card's context or fork.
pub(crate) fn in_new_process(body: impl FnOnce()) {
    const MARK: &str = "TEGULA_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args([&name, "--exact"]).env(MARK, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}
