//! The GPU back end. This file is the pipeline.

mod launch;
mod queue;
mod target;

pub use launch::{LaunchProgram, LaunchState};
pub use queue::{Entry, Queue, TensorMap};
pub use target::Target;
use tegula_ir::{Diagnostic, DiagnosticKind, Kernel};

use crate::{Choices, Class};

/// A kernel, rewritten and planned for one class of arguments.
pub struct Planned<'a> {
    kernel: Kernel,
    class: &'a Class,
    target: &'a Target,
}

pub struct Compiled {
    pub ptx: String,
    pub launches: LaunchProgram,
}

/// Rewrites and plans `kernel`, which the builder has verified.
pub fn plan<'a>(
    kernel: &Kernel,
    class: &'a Class,
    target: &'a Target,
    _choices: Choices,
) -> Result<Planned<'a>, Diagnostic> {
    Ok(Planned { kernel: kernel.clone(), class, target })
}

impl Planned<'_> {
    /// The Tile IR after its rewrites.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The plan, as text for people.
    pub fn describe(&self) -> String {
        self.target.architecture().to_owned()
    }

    pub fn compile(&self) -> Result<Compiled, Diagnostic> {
        Err(Diagnostic::new(DiagnosticKind::Internal, "Tegula cannot generate GPU code yet"))
    }
}
