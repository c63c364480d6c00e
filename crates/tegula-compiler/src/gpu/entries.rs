//! The entries of a program, as an emitter needs them.

use tegula_ir::{Diagnostic, DiagnosticKind};

use super::parameters::{MAX_BYTES, Parameters};
use crate::machine::gpu::Grid;
use crate::machine::{Block, Program, Statement};

pub(super) struct Source<'a> {
    pub(super) name: String,
    pub(super) grid: &'a Grid,
    pub(super) parameters: Parameters,
    pub(super) body: &'a Block,
}

/// In the order of the program's text.
pub(super) fn of<'a>(program: &'a Program, kernel: &str) -> Result<Vec<Source<'a>>, Diagnostic> {
    let source = |(number, (grid, body))| {
        let parameters = Parameters::of(program, grid, body);
        if parameters.bytes > MAX_BYTES {
            let message =
                format!("`{kernel}` needs more than {MAX_BYTES} bytes of a GPU's parameters in one nest");
            return Err(Diagnostic::new(DiagnosticKind::Kernel, message));
        }
        Ok(Source { name: name(kernel, number), grid, parameters, body })
    };
    launches(&program.body).into_iter().enumerate().map(source).collect()
}

pub(super) fn name(kernel: &str, number: usize) -> String {
    let plain: String = kernel.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
    format!("tegula_{plain}_{number}")
}

fn launches(block: &Block) -> Vec<(&Grid, &Block)> {
    fn within(statement: &Statement) -> Vec<(&Grid, &Block)> {
        match statement {
            Statement::Launch { grid, body } => vec![(grid, body)],
            other => other.blocks().into_iter().flat_map(launches).collect(),
        }
    }
    block.statements.iter().flat_map(within).collect()
}
