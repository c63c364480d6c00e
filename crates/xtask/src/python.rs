//! The virtual environment, `.venv`, with the package built from this checkout.

use std::process::Command;

use crate::process::{Outcome, run, succeeds};

const DIRECTORY: &str = ".venv";
const INTERPRETER: &str = ".venv/bin/python";

/// Sets the environment up when it is first used, and only once however many tasks use it.
#[derive(Default)]
pub(crate) struct Python {
    is_ready: bool,
}

impl Python {
    /// The command `python -m name`.
    pub(crate) fn module(&mut self, name: &str) -> Outcome<Command> {
        if !self.is_ready {
            set_up()?;
            self.is_ready = true;
        }
        Ok(module(name))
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

fn set_up() -> Outcome {
    // The dev profile reuses what the Rust tests built. Most of PyTorch is never imported, so compiling
    // its bytecode ahead would be wasted. mypy reads the types of what the tests install.
    run(pip_install()?.args(["--no-compile", ".[test,lint]"]).env("MATURIN_PEP517_ARGS", "--profile dev"))
}

fn module(name: &str) -> Command {
    let mut command = Command::new(INTERPRETER);
    command.args(["-m", name]);
    command
}
