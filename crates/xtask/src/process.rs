//! Runs other programs.

use std::process::Command;
use std::time::Instant;
use std::{env, iter};

/// An error is a sentence for the person who ran the task.
pub(crate) type Outcome<T = ()> = Result<T, String>;

/// Shows a command, runs it, and says how long it took.
pub(crate) fn run(command: &mut Command) -> Outcome {
    let words = iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    eprintln!("\n$ {line}");
    let start = Instant::now();
    let status = command.status().map_err(|error| format!("cannot run `{line}`: {error}"))?;
    eprintln!("({:.1?})", start.elapsed());
    if status.success() { Ok(()) } else { Err(format!("`{line}` failed ({status})")) }
}

/// Runs a command in silence, to learn whether it works.
pub(crate) fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

pub(crate) fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(arguments);
    command
}
