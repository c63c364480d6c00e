//! The virtual environment, `.venv`, and the package of this checkout.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::process::{Outcome, run, run_aside, succeeds};

const DIRECTORY: &str = ".venv";
const INTERPRETER: &str = ".venv/bin/python";
const NATIVE_MODULE: &str = "python/tegula/_native.abi3.so";
/// The keys of `pyproject.toml` that list what must be installed. mypy reads the types of what the tests import.
const REQUIREMENTS: [&str; 3] = ["dependencies", "lint", "test"];

/// Sets the environment up when it is first used, and only once however many tasks use it.
#[derive(Default)]
pub(crate) struct Python {
    is_ready: bool,
}

impl Python {
    pub(crate) fn prepare(&mut self) -> Outcome {
        if !self.is_ready {
            // Most of PyTorch is never imported, so compiling its bytecode ahead would be wasted.
            run_aside(pip_install()?.arg("--no-compile").args(requirements()?))?;
            self.is_ready = true;
        }
        Ok(())
    }

    /// The command `python -m name`, for which `tegula` is the checkout's.
    pub(crate) fn module(&mut self, name: &str) -> Outcome<Command> {
        self.prepare()?;
        let mut command = module(name);
        // Tests start many interpreters, and each would compile PyTorch anew.
        command.env_remove("PYTHONDONTWRITEBYTECODE");
        command.env("PYTHONPATH", env::current_dir().map_err(|error| error.to_string())?.join("python"));
        Ok(command)
    }
}

/// The command `pip install`, in an environment that may still be empty.
pub(crate) fn pip_install() -> Outcome<Command> {
    if !succeeds(module("pip").arg("--version")) {
        run(Command::new("python3").args(["-m", "venv", DIRECTORY]))?;
    }
    let mut command = module("pip");
    command.args(["install", "--disable-pip-version-check"]);
    Ok(command)
}

/// Puts the library that was built with the Rust tests into the package. A wheel would have other features in its
/// dependencies, and so build them all again.
pub(crate) fn place_native_module() -> Outcome {
    let target = env::var_os("CARGO_TARGET_DIR").map_or_else(|| PathBuf::from("target"), PathBuf::from);
    let built = target.join(format!("debug/{DLL_PREFIX}tegula_python{DLL_SUFFIX}"));
    // A running interpreter may have the old one mapped.
    _ = fs::remove_file(NATIVE_MODULE);
    let copied = fs::copy(&built, Path::new(NATIVE_MODULE));
    copied.map(drop).map_err(|error| format!("cannot copy {}: {error}", built.display()))
}

fn requirements() -> Outcome<Vec<String>> {
    let project = fs::read_to_string("pyproject.toml").map_err(|error| format!("pyproject.toml: {error}"))?;
    let lists = project.lines().filter_map(|line| line.split_once(" = ["));
    let lists = lists.filter(|(key, _)| REQUIREMENTS.contains(key));
    Ok(lists.flat_map(|(_, list)| list.split('"').skip(1).step_by(2)).map(str::to_owned).collect())
}

fn module(name: &str) -> Command {
    let mut command = Command::new(INTERPRETER);
    command.args(["-m", name]);
    command
}
