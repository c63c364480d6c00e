//! A kernel for C: an object with no undefined symbols, and a header that checks a call and makes it.
//!
//! The header's fixed part, `runtime.h`, stands in for the runtime. The signature's checks and the guards, which a
//! bundle's reader interprets, are compiled into the object.

mod checks;
mod header;
mod lower;

use std::hash::{DefaultHasher, Hash, Hasher};

use tegula_ir::{Diagnostic, Kernel};

use self::checks::Checks;
use self::header::Header;
use super::{Coverage, CpuVariants, signature};
use crate::{cpu, machine};

pub struct CSource {
    pub header: String,
    /// LLVM IR that has yet to become the object.
    pub module: String,
}

/// `name` is an identifier, and `covers` tells people of each coverage.
pub fn for_c(
    kernel: &Kernel,
    coverages: &[Coverage],
    target: &cpu::Target,
    name: &str,
    covers: &[String],
) -> Result<CSource, Diagnostic> {
    let (signature, variants) = (signature::of(kernel), CpuVariants::of(kernel, coverages, target)?);
    let Checks { steps, failure, messages } = Checks::of(&signature);
    let mut own = vec![("check".to_owned(), lower::lower(&signature, &steps, &[failure]))];
    for (number, guard) in variants.guards.iter().enumerate() {
        own.push((format!("guard{number}"), lower::lower(&signature, &guard.steps, &guard.words)));
    }
    own.iter().try_for_each(|(_, program)| machine::verify(program))?;
    own.extend(
        variants.programs.into_iter().enumerate().map(|(number, program)| (format!("code{number}"), program)),
    );

    let module_with = |prefix: &str| {
        let symbols = Vec::from_iter(own.iter().map(|(suffix, _)| format!("{prefix}_{suffix}")));
        let programs = symbols.iter().map(String::as_str).zip(own.iter().map(|(_, program)| program));
        (cpu::emit(&Vec::from_iter(programs), target), symbols)
    };
    // With a hash in each symbol, a header links only with its own object.
    let mut hasher = DefaultHasher::new();
    (module_with(name), &messages).hash(&mut hasher);
    let prefix = format!("{name}_{:016x}", hasher.finish());
    let (module, symbols) = module_with(&prefix);

    let header = Header {
        name,
        prefix: &prefix,
        symbols: &symbols,
        isa: target.isa,
        signature: &signature,
        kernel,
        covers,
        messages: &messages,
        guards: &variants.guards,
    };
    Ok(CSource { header: header.to_string(), module })
}
