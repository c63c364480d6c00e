//! The GPU back end. This file is the pipeline.

mod arrangement;
mod entries;
mod launch;
mod layout;
mod lower;
mod outline;
mod parameters;
mod plan;
mod planner;
mod ptx;
mod queue;
mod snapshots;
mod target;
mod wgsl;

pub use launch::{LaunchProgram, LaunchState};
pub use queue::{Entry, Queue, TensorMap};
pub use target::{Dialect, Features, Target};
use tegula_ir::{Diagnostic, Kernel};

pub use crate::machine::gpu::Memory;
use crate::remarks::{self, Fallback, Remark};
use crate::survey::Survey;
use crate::{Appraisal, Choices, Class, Part, machine, rewrite};

/// A kernel, rewritten and planned for one class of arguments.
pub struct Planned<'a> {
    kernel: Kernel,
    /// How many of its tensors the author declared. Rewrites write the others before they read them.
    declared_tensors: usize,
    class: &'a Class,
    target: &'a Target,
    plan: plan::Plan,
    parts: Vec<Part>,
}

pub struct Compiled {
    /// PTX or WGSL.
    pub code: String,
    pub launches: LaunchProgram,
    /// For each entry of WGSL, what each of its bindings holds.
    pub bindings: Vec<Vec<Memory>>,
}

/// Rewrites and plans `kernel`, which the builder has verified.
pub fn plan<'a>(
    kernel: &Kernel,
    class: &'a Class,
    target: &'a Target,
    mut choices: Choices,
) -> Result<Planned<'a>, Diagnostic> {
    let kernel = &rewrite::decide_conditions(kernel, class);
    let splitting = planner::splitting(target, &mut choices);
    let merging = planner::merging(target, &mut choices);
    let least_aligned_work =
        choices.pick(if target.is_nvidia() { 1 << 28 } else { u64::MAX }, &[0, u64::MAX]);
    let widest_side = choices.pick(planner::WIDEST_SIDE, &[1, u64::MAX]);
    let passes: [&dyn Fn(&mut Kernel); _] = [
        &|kernel| rewrite::fix_steps(kernel, class),
        &|kernel| {
            let reductions = planner::untiled_products(&Survey::new(kernel, class));
            rewrite::skip_roundings_of_operands(kernel, &reductions);
        },
        &|kernel| rewrite::unpack_bytes(kernel, class, target.is_nvidia()),
        &|kernel| {
            let least_work = if target.is_hopper() { least_aligned_work } else { u64::MAX };
            let spared = planner::large_products_of_loads(&Survey::new(kernel, class), least_work);
            rewrite::widen_small_floats(kernel, &spared);
        },
        &|kernel| rewrite::merge_long_sorts(kernel, class, merging),
        &rewrite::remove_dead_code,
        &|kernel| {
            let pipelined = planner::pipelined_loops(&Survey::new(kernel, class), splitting);
            rewrite::merge_accumulating_loops(kernel, &pipelined);
        },
        &|kernel| {
            let reductions = planner::reductions_of_wide_products(&Survey::new(kernel, class), widest_side);
            rewrite::fold_reductions(kernel, &reductions);
        },
        &rewrite::remove_dead_code,
        &|kernel| rewrite::split_long_axes(kernel, class, splitting),
        &|kernel| {
            let survey = Survey::new(kernel, class);
            let deep = planner::deep_products(&survey, &snapshots::find_snapshots(&survey));
            rewrite::roll_products(kernel, &deep);
        },
        &rewrite::remove_dead_code,
        &|kernel| rewrite::align_operands(kernel, class, least_aligned_work),
        &rewrite::hoist_invariants,
    ];
    let (declared_tensors, mut kernel) = (kernel.tensors.len(), kernel.clone());
    for pass in passes {
        pass(&mut kernel);
        tegula_ir::verify(&kernel)?;
    }
    let plan_with =
        |choices: &mut Choices| planner::plan(Survey::new(&kernel, class), declared_tensors, target, choices);
    let plan = plan_with(&mut choices);
    if !choices.pins().is_empty() {
        planner::check_products_fit(
            &kernel,
            &plan,
            || plan_with(&mut Choices::best()),
            choices.pins(),
            target,
        )?;
    }
    let parts = choices.conclude(&kernel.name)?;
    Ok(Planned { kernel, declared_tensors, class, target, plan, parts })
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
        planner::describe(&self.kernel, &self.plan, self.target)
    }

    pub fn fallbacks(&self) -> Vec<Fallback> {
        let mut survey = Survey::new(&self.kernel, self.class);
        let blocks = self.plan.nests.iter().flat_map(|nest| &nest.blocks).chain(&self.plan.host_blocks);
        blocks.for_each(|(&block, &size)| survey.lengths.set_block(block, size));
        planner::fallbacks(&survey, &self.plan, self.target, self.declared_tensors)
    }

    /// The fallbacks of the grids whose threads spill, given the bytes that the driver reports for each.
    pub fn spills(&self, bytes: impl Iterator<Item = u32>) -> Vec<Fallback> {
        let spilling = self.plan.outline.nests.iter().zip(bytes).filter(|&(_, bytes)| bytes > 0);
        Vec::from_iter(spilling.map(|(nest, bytes)| Fallback {
            location: planner::location_of(&self.kernel, nest),
            what: format!("each thread spills {bytes} bytes to local memory"),
            cause: "the tiles that are live at once need more registers than it has".to_owned(),
        }))
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Counts the work of a launch with these [words](crate::Packed::words).
    pub fn appraise(&self, words: &[u64]) -> Appraisal {
        let class = self.class.ending_at(words.iter().copied());
        let nanoseconds = planner::estimate(Survey::new(&self.kernel, &class), &self.plan, self.target);
        Appraisal { parts: self.parts.clone(), nanoseconds }
    }

    pub fn compile(&self) -> Result<Compiled, Diagnostic> {
        let program = lower::lower(&self.kernel, self.declared_tensors, self.class, &self.plan, self.target);
        machine::verify(&program)?;
        let name = &self.kernel.name;
        let (code, bindings) = match self.target.dialect {
            Dialect::Ptx { .. } => (ptx::emit(&program, name, self.target)?, Vec::new()),
            Dialect::Wgsl(features) => wgsl::emit(&program, name, features)?,
        };
        Ok(Compiled { code, launches: LaunchProgram::of(&program, name), bindings })
    }
}
