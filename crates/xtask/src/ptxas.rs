//! Installs NVIDIA's assembler, which checks the generated PTX.

use std::path::Path;

use crate::process::{Outcome, run};
use crate::python;

/// Apart from the other packages, so that it cannot disagree with PyTorch's choice of CUDA.
const DIRECTORY: &str = ".venv/ptxas";

/// Makes sure that `ptxas` is where `tegula_sim::ptxas` looks for it, or says why it is not.
pub(crate) fn install() -> Outcome {
    let installed = Path::new(DIRECTORY).join("nvidia/cu13/bin/ptxas");
    if installed.exists() || std::env::var_os("TEGULA_PTXAS").is_some() {
        return Ok(());
    }
    if !cfg!(target_os = "linux") {
        return Err("ptxas is installed only on Linux".to_owned());
    }
    run(python::pip_install()?.args([
        "--no-deps",
        "--upgrade",
        "--target",
        DIRECTORY,
        "nvidia-cuda-nvcc>=13,<14",
    ]))
}
