//! NVIDIA's assembler, which judges what the simulator cannot: whether PTX is valid, and what it costs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

/// Where `cargo xtask test` installs it.
const INSTALLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.venv/ptxas/nvidia/cu13/bin/ptxas");

/// Whether a test that needs `ptxas` should run. It should not if `ptxas` is missing, unless `CI` is `true`: there
/// it must fail rather than pass unseen.
pub fn available() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        let installed = Command::new(program()).arg("--version").output().is_ok();
        if !installed {
            eprintln!("ptxas is not installed; run `cargo xtask test`, or set TEGULA_PTXAS");
        }
        installed || env::var_os("CI").is_some_and(|value| value == "true")
    })
}

fn program() -> PathBuf {
    let fallback = if Path::new(INSTALLED).exists() { INSTALLED } else { "ptxas" };
    env::var_os("TEGULA_PTXAS").map_or_else(|| fallback.into(), PathBuf::from)
}

/// Assembles `ptx` for an architecture such as `sm_90a`, and returns what `ptxas --verbose` says.
pub fn assemble(ptx: &str, architecture: &str) -> Result<String, String> {
    let run = || {
        let directory = tempfile::tempdir()?;
        let (source, object) = (directory.path().join("kernel.ptx"), directory.path().join("kernel.cubin"));
        fs::write(&source, ptx)?;
        Command::new(program())
            .args(["--verbose", "--gpu-name", architecture, "-o"])
            .args([object, source])
            .output()
    };
    let output = run().map_err(|error| format!("cannot run {}: {error}", program().display()))?;
    let log = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    if output.status.success() {
        Ok(log)
    } else {
        Err(format!("ptxas refuses the PTX for {architecture}: {log}"))
    }
}

/// The lines of an [`assemble`] log that tell of a spill, a stack frame, serialised `wgmma` or any warning.
pub fn slowdowns(log: &str) -> Vec<&str> {
    const WARNINGS: [&str; 3] = ["warning", "Performance Loss", "wgmma.wait_group is injected"];
    const NO_STACK: &str = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads";
    let is_slowdown = |line: &&str| {
        let warns = WARNINGS.iter().any(|phrase| line.contains(phrase));
        warns || (line.contains("bytes stack frame") && *line != NO_STACK)
    };
    log.lines().map(str::trim).filter(is_slowdown).collect()
}
