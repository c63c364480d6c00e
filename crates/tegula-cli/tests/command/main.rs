//! Drives the built `tegula` command.

mod bad_files;
mod bench;
mod inspect;
mod reading;
mod run;
mod support;
mod writing;
