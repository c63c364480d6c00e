//! The CPU back end. This file is the pipeline.

mod abi;
mod llvm;
mod lower;
mod plan;
mod planner;
mod target;
mod vectors;
mod window;

pub use abi::ENTRY_SYMBOL;
pub use target::{Isa, Target};
use tegula_ir::{Diagnostic, Kernel};

use crate::remarks::{self, Fallback, Remark};
use crate::survey::Survey;
use crate::{Appraisal, Choices, Class, Part, machine, rewrite};
pub use crate::{Packed, Packer};

/// A kernel, rewritten and planned for one class of arguments.
pub struct Planned<'a> {
    kernel: Kernel,
    class: &'a Class,
    target: &'a Target,
    plan: plan::Plan,
    parts: Vec<Part>,
}

/// Rewrites and plans `kernel`, which the builder has verified.
pub fn plan<'a>(
    kernel: &Kernel,
    class: &'a Class,
    target: &'a Target,
    mut choices: Choices,
) -> Result<Planned<'a>, Diagnostic> {
    let splitting = planner::splitting(&mut choices);
    let passes: [&dyn Fn(&mut Kernel); _] = [
        &|kernel| rewrite::fix_steps(kernel, class),
        &rewrite::remove_dead_code,
        &|kernel| rewrite::merge_accumulating_loops(kernel, &[]),
        &|kernel| rewrite::split_long_axes(kernel, class, splitting),
        &rewrite::widen_products,
        &|kernel| {
            if target.isa.multiplies_integer_pairs() {
                let flipped = planner::worth_flipping(&Survey::new(kernel, class), target);
                rewrite::shape_byte_products(kernel, &flipped);
            }
        },
        &|kernel| {
            let paired = planner::worth_pairing(&Survey::new(kernel, class), target);
            rewrite::skip_exact_roundings(kernel, &paired);
        },
        &rewrite::remove_dead_code,
        &rewrite::cut_exact_roundings,
        &rewrite::hoist_invariants,
    ];
    let declared_tensors = kernel.tensors.len();
    let mut kernel = rewrite::decide_conditions(kernel, class);
    for pass in passes {
        pass(&mut kernel);
        tegula_ir::verify(&kernel)?;
    }
    let plan = planner::plan(Survey::new(&kernel, class), declared_tensors, target, &mut choices);
    let parts = choices.conclude(&kernel.name)?;
    Ok(Planned { kernel, class, target, plan, parts })
}

/// One module of LLVM IR that defines each program under its symbol.
pub(crate) fn emit(programs: &[(&str, &machine::Program)], target: &Target) -> String {
    llvm::emit(programs, target, plan::LONGEST_BLOCK)
}

impl Planned<'_> {
    /// The Tile IR after its rewrites.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The plan, as text for people.
    pub fn describe(&self) -> String {
        remarks::outline(&self.kernel, &self.remarks())
    }

    /// The lines of that text.
    pub fn remarks(&self) -> Vec<Remark> {
        planner::describe(&self.survey(), &self.plan, self.target.isa)
    }

    pub fn fallbacks(&self) -> Vec<Fallback> {
        planner::fallbacks(&self.survey(), &self.plan, self.target.isa)
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The most threads that a launch may use.
    pub fn threads(&self) -> usize {
        self.plan.threads.map_or(usize::MAX, |threads| threads as usize)
    }

    /// Counts the work of a launch with these [words](Packed::words), on so many threads.
    pub fn appraise(&self, words: &[u64], threads: usize) -> Appraisal {
        let class = self.class.ending_at(words.iter().copied());
        let survey = Survey::new(&self.kernel, &class);
        let nanoseconds = planner::estimate(survey, &self.plan, self.target, threads as u64);
        Appraisal { parts: self.parts.clone(), nanoseconds }
    }

    /// LLVM IR that defines [`ENTRY_SYMBOL`].
    pub fn llvm_ir(&self) -> Result<String, Diagnostic> {
        Ok(llvm::emit(&[(ENTRY_SYMBOL, &self.program()?)], self.target, self.plan.longest_block))
    }

    pub(crate) fn program(&self) -> Result<machine::Program, Diagnostic> {
        let program = lower::lower(&self.survey(), &self.plan, self.target);
        machine::verify(&program)?;
        Ok(program)
    }

    fn survey(&self) -> Survey<'_> {
        let mut survey = Survey::new(&self.kernel, self.class);
        self.plan.set_blocks(&mut survey.lengths);
        survey
    }
}
