//! Installs what the tests need of Debian's packages.

use std::path::Path;
use std::process::Command;

use crate::process::{Outcome, run, succeeds};

/// Makes sure of `qemu-user`, which runs the code for the other architecture, or says why it is not there.
pub(crate) fn install_emulator() -> Outcome {
    if ["qemu-aarch64", "qemu-x86_64"].into_iter().all(exists) { Ok(()) } else { install(&["qemu-user"]) }
}

/// The same for lavapipe, a Vulkan driver that needs no GPU. Other systems have an adapter of their own.
pub(crate) fn install_adapter() -> Outcome {
    let manifests = Path::new("/usr/share/vulkan/icd.d").read_dir().into_iter().flatten().flatten();
    let mut names = manifests.map(|manifest| manifest.file_name());
    if !cfg!(target_os = "linux") || names.any(|name| name.to_string_lossy().starts_with("lvp_icd")) {
        return Ok(());
    }
    install(&["mesa-vulkan-drivers", "libvulkan1"])
}

fn install(packages: &[&str]) -> Outcome {
    let names = packages.join(" ");
    if !exists("apt-get") {
        return Err(format!("there is no apt-get to install {names} with"));
    }
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n");
    if !is_root && !succeeds(Command::new("sudo").args(["--non-interactive", "true"])) {
        return Err(format!("they need `sudo apt-get install {names}`"));
    }
    let apt_get = |arguments: &[&str]| {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        run(command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]).args(arguments))
    };
    // One broken source fails the update, though the package may be in another.
    let updated = apt_get(&["update"]);
    apt_get(&[&["install", "--yes", "--no-install-recommends"], packages].concat())
        .map_err(|error| updated.err().unwrap_or(error))
}

fn exists(program: &str) -> bool {
    succeeds(Command::new(program).arg("--version"))
}
