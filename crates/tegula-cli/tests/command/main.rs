//! Drives the built `tegula` command.

mod bad_files;
mod bench;
#[cfg(target_os = "linux")]
mod drivers;
mod exchange;
mod export;
mod gate;
mod inspect;
mod reading;
mod run;
mod support;
mod tune;
mod writing;
