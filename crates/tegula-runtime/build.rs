//! Records where the building toolchain lives, so that its LLVM is found without starting a process.

use std::{env, process::Command};

fn main() {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let output = Command::new(rustc).args(["--print", "sysroot"]).output();
    if let Some(sysroot) = output.ok().and_then(|output| String::from_utf8(output.stdout).ok()) {
        println!("cargo::rustc-env=TEGULA_BUILD_SYSROOT={}", sysroot.trim());
    }
    println!("cargo::rerun-if-changed=build.rs");
}
