//! Compiling kernels ahead of time, and launching the result.

mod bundle;
mod coverage;
mod target;

use std::fmt;

pub use bundle::Bundle;
pub use coverage::Coverage;
use tegula_bundle::{Contents, Manifest};
use tegula_compiler::cpu;
use tegula_compiler::export::{self as compiler, CSource, Exported};
use tegula_runtime::llvm::{self, Output};

use self::target::Target;
use crate::{Error, ErrorKind, Kernel, Result, backend};

/// A kernel for C and C++ programs, from [`Kernel::export_c`].
#[derive(Clone)]
pub struct CExport {
    object: Vec<u8>,
    header: String,
}

impl CExport {
    /// The bytes of an ELF object file, with position-independent code and no undefined symbols.
    pub fn object(&self) -> &[u8] {
        &self.object
    }

    /// The text of the header, which declares the function and links only with this object.
    pub fn header(&self) -> &str {
        &self.header
    }
}

impl fmt::Debug for CExport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CExport").field("object_bytes", &self.object.len()).finish_non_exhaustive()
    }
}

impl Kernel {
    /// Compiles the kernel ahead of time, and gives the bytes of a [`Bundle`], which launches without LLVM.
    ///
    /// The target is `"avx2"`, `"avx512"`, `"neon"`, `"sm_80"`, `"sm_86"`, `"sm_89"` or `"sm_90"`, whatever this
    /// machine has. A launch uses the first of `coverages` that has its arguments, so put the narrowest first. An
    /// empty list stands for one [`Coverage::new`].
    pub fn export(&self, target: &str, coverages: &[Coverage]) -> Result<Vec<u8>> {
        let (kernel, (device, needs)) = (&self.traced()?.ir, Target::named(target)?);
        let (coverages, covers) = resolve(kernel, coverages)?;
        let Exported { signature, variants, code } = match &device {
            Target::Cpu(processor) => compiler::for_cpu(kernel, &coverages, processor)?,
            Target::Nvidia(card) => compiler::for_gpu(kernel, &coverages, card)?,
        };
        let code = code.into_iter().map(|text| match &device {
            Target::Cpu(processor) => assemble(&text, processor),
            Target::Nvidia(_) => Ok(text.into_bytes()),
        });
        let producer = concat!("tegula ", env!("CARGO_PKG_VERSION")).to_owned();
        let manifest = Manifest { producer, target: target.to_owned(), covers, needs, signature, variants };
        let contents = Contents { manifest, code: code.collect::<Result<_>>()? };
        contents.write().map_err(|fault| Error::new(ErrorKind::Internal, format!("the new bundle {fault}")))
    }

    /// As [`export`](Self::export), for a C or C++ program on Linux, which calls the kernel as `function`.
    ///
    /// The target must be a CPU's. The program needs nothing else of Tegula, and its calls are checked as launches are.
    pub fn export_c(&self, target: &str, coverages: &[Coverage], function: &str) -> Result<CExport> {
        let kernel = &self.traced()?.ir;
        let (Target::Cpu(processor), _) = Target::named(target)? else {
            return Err(Error::argument(format!("an object for C is for a CPU, and `{target}` is not one"))
                .with_help("export a bundle instead"));
        };
        let is_identifier = function.starts_with(|first: char| !first.is_ascii_digit())
            && function.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if !is_identifier {
            return Err(Error::argument(format!("`{function}` cannot be the name of a C function"))
                .with_help("use ASCII letters, digits and `_`, and do not start with a digit"));
        }
        let (coverages, covers) = resolve(kernel, coverages)?;
        let CSource { header, module } = compiler::for_c(kernel, &coverages, &processor, function, &covers)?;
        Ok(CExport { object: assemble(&module, &processor)?, header })
    }
}

/// The coverages for the compiler, and for people.
fn resolve(kernel: &tegula_ir::Kernel, given: &[Coverage]) -> Result<(Vec<compiler::Coverage>, Vec<String>)> {
    let everything = [Coverage::new()];
    let given = if given.is_empty() { &everything } else { given };
    let resolved: Vec<_> = given.iter().map(|coverage| coverage.resolve(kernel)).collect::<Result<_>>()?;
    let described = resolved.iter().map(|resolved| coverage::describe(kernel, resolved)).collect();
    Ok((resolved, described))
}

fn assemble(module: &str, target: &cpu::Target) -> Result<Vec<u8>> {
    Ok(llvm::generator().generate(&backend::cpu::request(module, target, Output::Object))?)
}
