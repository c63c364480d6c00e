use std::env;
use std::ffi::OsStr;
use std::process::Command;
use std::thread;

use tegula_runtime::llvm::{self, Output, Request};
use tegula_runtime::loader::Module;
use tegula_runtime::{Architecture, Error};

pub(crate) const ARCHITECTURES: [Architecture; 2] = [Architecture::X86_64, Architecture::Aarch64];

/// A request for an architecture's oldest processor.
pub(crate) fn request(ir: &str, architecture: Architecture) -> Request<'_> {
    Request { ir, triple: architecture.triple(), cpu: "generic", features: "", output: Output::Object }
}

pub(crate) fn compile(ir: &str, architecture: Architecture) -> Result<Vec<u8>, Error> {
    llvm::generator().generate(&request(ir, architecture))
}

pub(crate) fn load(ir: &str) -> Module {
    Module::load(&compile(ir, Architecture::HOST).unwrap()).unwrap()
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T, Error>, expected: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(expected), "expected {expected:?} in: {message}");
}

/// Runs `body` in a process of its own with some variables set, by running the current test again there.
/// Returns what that process wrote to its standard error stream.
pub(crate) fn in_new_process(variables: &[(&str, &dyn AsRef<OsStr>)], body: impl FnOnce()) -> String {
    const CHILD: &str = "TEGULA_TEST_CHILD";
    if env::var_os(CHILD).is_some() {
        body();
        return String::new();
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().expect("tests run on threads named after them")])
        .env(CHILD, "1")
        .envs(variables.iter().map(|(name, value)| (name, value.as_ref())))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(report.contains("ok. 1 passed"), "{report}{errors}");
    errors
}
