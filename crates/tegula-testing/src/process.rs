//! Tests that change their process, or measure it.

use std::ffi::OsStr;
use std::process::Command;
use std::{env, thread};

/// Runs `body` in a process of its own with some variables set, by running the current test again there.
/// Returns what that process wrote to its standard error stream.
pub fn in_new_process(variables: &[(&str, &dyn AsRef<OsStr>)], body: impl FnOnce()) -> String {
    const CHILD: &str = "TEGULA_TEST_CHILD";
    if env::var_os(CHILD).is_some() {
        body();
        return String::new();
    }
    let output = Command::new(env::current_exe().unwrap())
        .args([
            "--exact",
            "--include-ignored",
            "--nocapture",
            thread::current().name().expect("tests run on threads named after them"),
        ])
        .env(CHILD, "1")
        .envs(variables.iter().map(|(name, value)| (name, value.as_ref())))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(report.contains("ok. 1 passed"), "{report}{errors}");
    print!("{report}");
    errors
}
