//! Where to look for `libLLVM`, cheapest place first.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::env::{self, consts::ARCH};
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::api::Api;
use super::{Llvm, OLDEST_VERSION};
use crate::{Error, setting};

const VARIABLE: &str = "TEGULA_LLVM";

/// Each gives directories to try, and is called only if those before it had nothing.
const SOURCES: [fn() -> Vec<PathBuf>; 4] = [building_toolchain, rustup_toolchains, current_toolchain, system];

pub(super) fn find() -> Result<Llvm, Error> {
    let mut search = Search::default();
    let (found, problem) = match setting(VARIABLE).map(PathBuf::from) {
        Some(named) => (search.try_named(&named), format!("{VARIABLE} does not name a usable LLVM")),
        None => {
            let mut directories = SOURCES.iter().flat_map(|source| source());
            let found = directories.find_map(|directory| search.try_directory(&directory));
            (found, "Tegula needs LLVM to compile kernels, and found none".to_owned())
        }
    };
    found.ok_or_else(|| {
        let install = if cfg!(target_os = "macos") {
            "`brew install llvm`".to_owned()
        } else {
            format!("a Rust toolchain from rustup, or a package such as `libllvm{OLDEST_VERSION}`")
        };
        Error::NoLlvm(format!(
            "{problem}. Tried:\n{}Install LLVM {OLDEST_VERSION} or later ({install}), and either leave \
             {VARIABLE} unset or set it to the path of the libLLVM shared library.",
            search.failures.concat()
        ))
    })
}

#[derive(Default)]
struct Search {
    visited: HashSet<PathBuf>,
    /// One line for each place that was tried.
    failures: Vec<String>,
}

impl Search {
    /// The user may name the library, its directory, or an installation with a `lib` directory.
    fn try_named(&mut self, path: &Path) -> Option<Llvm> {
        if path.is_dir() {
            self.try_directory(path).or_else(|| self.try_directory(&path.join("lib")))
        } else {
            self.try_file(path)
        }
    }

    fn try_directory(&mut self, directory: &Path) -> Option<Llvm> {
        if !self.is_new(directory) {
            return None;
        }
        let mut libraries = newest_first(directory, "libLLVM");
        libraries.retain(|path| is_shared_library(path));
        if libraries.is_empty() {
            self.fail(directory, "no libLLVM here");
        }
        libraries.iter().find_map(|path| self.try_file(path))
    }

    fn try_file(&mut self, path: &Path) -> Option<Llvm> {
        if !self.is_new(path) {
            return None;
        }
        // Loading an old library to ask its version is slow, and it may never unload.
        let loaded = match major_version(path) {
            Some(major) if major < OLDEST_VERSION => Err(format!("version {major} is too old")),
            _ => Api::load(path),
        };
        loaded.inspect_err(|reason| self.fail(path, reason)).ok().map(|api| Llvm { api, path: path.into() })
    }

    fn is_new(&mut self, path: &Path) -> bool {
        self.visited.insert(fs::canonicalize(path).unwrap_or_else(|_| path.into()))
    }

    fn fail(&mut self, path: &Path, reason: &str) {
        self.failures.push(format!("  {}: {reason}\n", path.display()));
    }
}

fn building_toolchain() -> Vec<PathBuf> {
    option_env!("TEGULA_BUILD_SYSROOT")
        .map(|sysroot| Path::new(sysroot).join("lib"))
        .into_iter()
        // On another machine, the path that was recorded may be anyone's to fill.
        .filter(|directory| is_trusted(directory))
        .collect()
}

fn is_trusted(directory: &Path) -> bool {
    fs::metadata(directory).is_ok_and(|metadata| [0, crate::current_user()].contains(&metadata.uid()))
}

fn rustup_toolchains() -> Vec<PathBuf> {
    let home = setting("RUSTUP_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".rustup")));
    let mut toolchains = home.map(|home| newest_first(&home.join("toolchains"), "")).unwrap_or_default();
    toolchains.sort_by_key(|toolchain| !file_name(toolchain).starts_with("stable"));
    toolchains.iter().map(|toolchain| toolchain.join("lib")).collect()
}

fn current_toolchain() -> Vec<PathBuf> {
    let mut rustc = Command::new("rustc");
    // Asking must not make rustup download a toolchain.
    rustc.args(["--print", "sysroot"]).env("RUSTUP_AUTO_INSTALL", "0").stdin(Stdio::null());
    let output = rustc.output().ok().filter(|output| output.status.success());
    let sysroot = output.and_then(|output| String::from_utf8(output.stdout).ok());
    sysroot.map(|sysroot| Path::new(sysroot.trim()).join("lib")).into_iter().collect()
}

fn system() -> Vec<PathBuf> {
    let variable = if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };
    let mut directories: Vec<_> = setting(variable).iter().flat_map(env::split_paths).collect();
    directories.extend(setting("CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("lib")));
    directories.push(format!("/usr/lib/{ARCH}-linux-gnu").into());
    directories.extend(["/usr/lib64", "/usr/lib", "/usr/local/lib"].map(PathBuf::from));
    // Distributions, Homebrew and MacPorts keep each version under a prefix of its own.
    for parent in ["/usr/lib", "/usr/lib64", "/opt/homebrew/opt", "/usr/local/opt", "/opt/local/libexec"] {
        directories.extend(newest_first(Path::new(parent), "llvm").iter().map(|prefix| prefix.join("lib")));
    }
    directories.retain(|directory| directory.is_absolute() && directory.is_dir());
    directories
}

/// The entries of `directory` whose names begin with `prefix`.
fn newest_first(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = entries.filter(|path| file_name(path).starts_with(prefix)).collect();
    paths.sort_by_cached_key(|path| Reverse((major_version(path), path.clone())));
    paths
}

/// Leaves out component libraries such as `libLLVMCore.a`, and linker scripts that are named like libraries.
fn is_shared_library(path: &Path) -> bool {
    let name = file_name(path);
    if !name.starts_with("libLLVM.") && !name.starts_with("libLLVM-") {
        return false;
    }
    let mut magic = [0; 4];
    name.ends_with(".dylib")
        || fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
            && &magic == b"\x7fELF"
}

/// The number straight after the stem, as in `libLLVM.so.22.1`, `libLLVM-19.so.1` or `llvm@20`.
fn major_version(path: &Path) -> Option<u32> {
    let name = file_name(path);
    let stems = ["libLLVM.so.", "libLLVM-", "libLLVM.", "llvm-", "llvm@", "llvm"];
    let rest = stems.iter().find_map(|stem| name.strip_prefix(stem))?;
    rest.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
