//! Runs other programs.

use std::io;
use std::process::{Command, ExitStatus};
use std::time::Instant;
use std::{env, iter, thread};

/// An error is a sentence for the person who ran the task.
pub(crate) type Outcome<T = ()> = Result<T, String>;

/// Shows a command, runs it, and says how long it took.
pub(crate) fn run(command: &mut Command) -> Outcome {
    run_with(command, Command::status)
}

/// As [`run`], but holds the output back until the end, so that it does not mingle with another command's.
pub(crate) fn run_aside(command: &mut Command) -> Outcome {
    run_with(command, |command| {
        let output = command.output()?;
        eprint!("\n{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        Ok(output.status)
    })
}

/// Python's tools use one core, so they run beside cargo.
pub(crate) fn together(main: impl FnOnce() -> Outcome, aside: impl FnOnce() -> Outcome + Send) -> Outcome {
    thread::scope(|scope| {
        let aside = scope.spawn(aside);
        main().and(aside.join().map_err(|_| "a task panicked")?)
    })
}

fn run_with(command: &mut Command, wait: impl FnOnce(&mut Command) -> io::Result<ExitStatus>) -> Outcome {
    let words = iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    eprintln!("\n$ {line}");
    let start = Instant::now();
    let status = wait(command).map_err(|error| format!("cannot run `{line}`: {error}"))?;
    let arguments = line.split_once(' ').map_or("", |(_, arguments)| arguments);
    eprintln!("({:.1?} for `{arguments:.60}`)", start.elapsed());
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
