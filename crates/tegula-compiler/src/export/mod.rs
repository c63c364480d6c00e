//! Compiles a kernel ahead of time, for all the arguments that some [`Coverage`]s describe.
//!
//! Each coverage becomes a few classes, from the most special to one that suits all of it (`variants.rs`). Each
//! class gets its code, and a guard that admits only its arguments and packs them (`guard.rs`).

mod c;
mod guard;
mod script;
mod signature;
mod variants;

pub use c::{CSource, for_c};
pub(crate) use script::Script;
use tegula_bundle::{Action, Signature, Step, Value, Variant};
use tegula_ir::{Diagnostic, Kernel};

use self::variants::Candidates;
use crate::machine::Program;
use crate::{Choices, cpu, gpu};

/// Arguments that exported code must accept.
#[derive(Clone, Debug)]
pub struct Coverage {
    /// By `ExtentId`: the greatest length, which the code is planned for. 1 means exactly 1.
    pub extents: Vec<Option<u64>>,
    /// By `TensorId`. The entries of scratch tensors mean nothing.
    pub tensors: Vec<Storage>,
}

/// How a tensor's elements lie.
#[derive(Clone, Copy, Debug, Default)]
pub struct Storage {
    /// The dimension in which they are closest. The last, if none is given.
    pub inner: Option<usize>,
    /// Whether they need not be adjacent there.
    pub is_strided: bool,
}

/// The parts of a bundle.
pub struct Exported {
    pub signature: Signature,
    pub variants: Vec<Variant>,
    /// PTX, or LLVM IR that has yet to become an object.
    pub code: Vec<String>,
}

pub fn for_cpu(
    kernel: &Kernel,
    coverages: &[Coverage],
    target: &cpu::Target,
) -> Result<Exported, Diagnostic> {
    let CpuVariants { programs, guards } = CpuVariants::of(kernel, coverages, target)?;
    let symbol = |number: usize| format!("code{number}");
    let variants = guards.into_iter().map(|Guard { steps, words, program }| Variant {
        guard: steps,
        code: 0,
        action: Action::Call { symbol: symbol(program), words },
    });
    let symbols = Vec::from_iter((0..programs.len()).map(symbol));
    let module = cpu::emit(&Vec::from_iter(symbols.iter().map(String::as_str).zip(&programs)), target);
    Ok(Exported { signature: signature::of(kernel), variants: variants.collect(), code: vec![module] })
}

pub fn for_gpu(
    kernel: &Kernel,
    coverages: &[Coverage],
    target: &gpu::Target,
) -> Result<Exported, Diagnostic> {
    let (mut variants, mut texts) = (Vec::new(), Vec::new());
    for coverage in coverages {
        for candidate in Candidates::new(kernel, coverage).for_gpu() {
            let compiled = gpu::plan(kernel, &candidate.class, target, Choices::best())?.compile()?;
            let (mut script, words) = guard::write(kernel, coverage, &candidate);
            let guard = script.take_steps();
            let action = compiled.launches.portable(&mut script, &words);
            variants.push(Variant { guard, code: number_among(&mut texts, compiled.code), action });
        }
    }
    Ok(Exported { signature: signature::of(kernel), variants, code: texts })
}

struct CpuVariants {
    /// No two come to the same code.
    programs: Vec<Program>,
    /// In the order in which they are tried.
    guards: Vec<Guard>,
}

struct Guard {
    steps: Vec<Step>,
    words: Vec<Value>,
    program: usize,
}

impl CpuVariants {
    fn of(kernel: &Kernel, coverages: &[Coverage], target: &cpu::Target) -> Result<Self, Diagnostic> {
        let (mut programs, mut guards, mut texts) = (Vec::new(), Vec::new(), Vec::new());
        for coverage in coverages {
            for candidate in Candidates::new(kernel, coverage).for_cpu(target) {
                let program = cpu::plan(kernel, &candidate.class, target, Choices::best())?.program()?;
                let number = number_among(&mut texts, cpu::emit(&[("code", &program)], target));
                if number == programs.len() {
                    programs.push(program);
                }
                let (mut script, words) = guard::write(kernel, coverage, &candidate);
                guards.push(Guard { steps: script.take_steps(), words, program: number });
            }
        }
        Ok(Self { programs, guards })
    }
}

/// The place of `text`, which is added if it is new.
fn number_among(texts: &mut Vec<String>, text: String) -> usize {
    texts.iter().position(|known| *known == text).unwrap_or_else(|| {
        texts.push(text);
        texts.len() - 1
    })
}
