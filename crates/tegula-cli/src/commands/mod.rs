//! One module for each subcommand.

pub(crate) mod bench;
pub(crate) mod devices;
pub(crate) mod exchange;
pub(crate) mod explain;
pub(crate) mod export;
pub(crate) mod gate;
pub(crate) mod list;
pub(crate) mod run;
pub(crate) mod tune;
