//! Installs the last commit in each way that a user would, outside the checkout, and runs a kernel from each.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::folder::TemporaryFolder;
use crate::process::{Outcome, cargo, run};

const PYTHON_PROGRAM: &str = r#"
import numpy as np, tegula as tg

@tg.kernel
def double(x: tg.In["n"], y: tg.Out["n"]):
    for i in tg.parallel(*x.axes):
        y[i] = 2 * x[i]

ones = np.ones((3, 3), np.float32)
assert (double(tg.kernels.matmul(ones, ones)[0]) == 6).all()
"#;

pub(crate) fn check() -> Outcome {
    let root = env::current_dir().map_err(|error| format!("cannot find the checkout: {error}"))?;
    // They all share one folder of builds, which outlasts the task.
    let builds = env::var_os("CARGO_TARGET_DIR").map_or_else(|| root.join("target"), PathBuf::from);
    let url = format!("file://{}", root.display());
    let trial = Trial { folder: TemporaryFolder::new("packages")?, builds: root.join(builds), url };
    trial.crates()?;
    trial.dependent_crate(&root)?;
    trial.command()?;
    trial.wheel(&root)?;
    trial.pip_from_git()
}

struct Trial {
    folder: TemporaryFolder,
    builds: PathBuf,
    url: String,
}

impl Trial {
    fn crates(&self) -> Outcome {
        let manifests = fs::read_dir("crates").map_err(|error| format!("cannot list the crates: {error}"))?;
        let published = manifests.flatten().filter(|folder| {
            fs::read_to_string(folder.path().join("Cargo.toml"))
                .is_ok_and(|text| !text.contains("publish = false"))
        });
        let names = published.map(|folder| format!("--package={}", folder.file_name().display()));
        run(cargo(&["package"]).args(names))
    }

    /// Its program is the README's.
    fn dependent_crate(&self, root: &Path) -> Outcome {
        let readme = fs::read_to_string(root.join("README.md")).unwrap_or_default();
        let program = readme.split("```").nth(1).and_then(|block| block.strip_prefix("rust\n"));
        run(self.outside(&mut cargo(&["new", "--vcs=none", "user"])))?;
        self.folder.write("user/src/main.rs", program.ok_or("the README has no program")?)?;
        let manifest = "--manifest-path=user/Cargo.toml";
        run(self.outside(&mut cargo(&["add", manifest, "tegula", "--git", &self.url])))?;
        run(self.outside(&mut cargo(&["run", manifest])))
    }

    fn command(&self) -> Outcome {
        run(self.outside(&mut cargo(&[
            "install",
            "--locked",
            "--root=.",
            "--git",
            &self.url,
            "tegula-cli",
        ])))?;
        run(self.outside(&mut self.program("bin/tegula")).args(["bench", "matmul", "--size=small"]))
    }

    fn wheel(&self, root: &Path) -> Outcome {
        run(self.pip("clean")?.args(["wheel", "--no-deps", "--wheel-dir=wheels"]).arg(root))?;
        let wheels = self.folder.path().join("wheels").read_dir().into_iter().flatten().flatten();
        run(self.pip("clean")?.args(["install", "numpy"]).args(wheels.map(|wheel| wheel.path())))?;
        self.run_python("clean")
    }

    fn pip_from_git(&self) -> Outcome {
        run(self.pip("from-git")?.args(["install", "numpy", &format!("git+{}", self.url)]))?;
        self.run_python("from-git")
    }

    /// That of the virtual environment with this name, which is made if it is not there.
    fn pip(&self, environment: &str) -> Outcome<Command> {
        run(self.outside(&mut Command::new("python3")).args(["-m", "venv", environment]))?;
        let mut command = self.program(&format!("{environment}/bin/pip"));
        self.outside(&mut command).arg("--disable-pip-version-check");
        Ok(command)
    }

    /// With no Rust, nor anything else, on its path, and with no compiled kernels.
    fn run_python(&self, environment: &str) -> Outcome {
        self.folder.write("user.py", PYTHON_PROGRAM)?;
        let (home, mut python) =
            (self.folder.path().join(environment), self.program(&format!("{environment}/bin/python")));
        python.env_clear().env("PATH", home.join("bin")).env("HOME", home);
        run(python.current_dir(self.folder.path()).arg("user.py"))
    }

    fn program(&self, path: &str) -> Command {
        Command::new(self.folder.path().join(path))
    }

    fn outside<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.current_dir(self.folder.path()).env("CARGO_TARGET_DIR", &self.builds);
        command.env("TEGULA_CACHE_DIR", self.folder.path().join("kernels"))
    }
}
