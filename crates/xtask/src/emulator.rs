//! Installs `qemu-user`, which runs the code that is generated for the other architecture.

use std::process::Command;

use crate::process::{Outcome, run, succeeds};

/// Makes sure that the emulators are there, or says why they are not.
pub(crate) fn install() -> Outcome {
    if ["qemu-aarch64", "qemu-x86_64"].into_iter().all(exists) {
        return Ok(());
    }
    if !cfg!(target_os = "linux") {
        return Err("qemu-user exists only for Linux".to_owned());
    }
    if !exists("apt-get") {
        return Err("qemu-user is missing, and there is no apt-get to install it with".to_owned());
    }
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n");
    if !is_root && !succeeds(Command::new("sudo").args(["--non-interactive", "true"])) {
        return Err("qemu-user is missing; install it with `sudo apt-get install qemu-user`".to_owned());
    }
    let apt_get = |arguments: &[&str]| {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        run(command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]).args(arguments))
    };
    // One broken source fails the update, though the package may be in another.
    let updated = apt_get(&["update"]);
    apt_get(&["install", "--yes", "--no-install-recommends", "qemu-user"])
        .map_err(|error| updated.err().unwrap_or(error))
}

fn exists(program: &str) -> bool {
    succeeds(Command::new(program).arg("--version"))
}
