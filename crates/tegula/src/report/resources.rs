//! The registers and shared memory that generated code takes.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use tegula_runtime::cuda::Usage;

#[derive(Clone, Debug)]
pub(crate) enum Resources {
    None,
    Cpu {
        vector_registers: u32,
        available: u32,
        /// The instructions of innermost loops that move a vector to or from the stack.
        spills: usize,
    },
    Gpu(Vec<Grid>),
}

#[derive(Clone, Debug)]
pub(crate) struct Grid {
    pub(crate) threads: u32,
    pub(crate) shared_bytes: u32,
    pub(crate) usage: Option<Usage>,
}

impl Resources {
    /// Reads them off LLVM's assembly, for x86-64 in Intel's syntax or for AArch64.
    pub(crate) fn of_assembly(assembly: &str, available: u32) -> Self {
        let (mut used, mut labels, mut spills) = (BTreeSet::new(), HashMap::new(), 0);
        let (mut stack_accesses, mut last_loop_end) = (Vec::new(), 0);
        for (place, line) in assembly.lines().enumerate() {
            if let Some(label) = line.strip_suffix(':') {
                labels.insert(label, place);
                continue;
            }
            let words = || line.split(|letter: char| !letter.is_ascii_alphanumeric());
            let registers = Vec::from_iter(words().filter_map(vector_register));
            if !registers.is_empty() && words().any(|word| matches!(word, "rsp" | "sp")) {
                stack_accesses.push(place);
            }
            used.extend(registers);
            // A jump backwards ends a loop, which is innermost if no other has ended since it began.
            let target = line.split_whitespace().next_back().filter(|word| word.starts_with(".LBB"));
            if let Some(&start) = target.and_then(|target| labels.get(target)) {
                if start > last_loop_end {
                    spills += stack_accesses.iter().rev().take_while(|&&access| access > start).count();
                }
                last_loop_end = place;
            }
        }
        Self::Cpu { vector_registers: used.len() as u32, available, spills }
    }

    pub(crate) fn registers(&self) -> Option<u32> {
        match self {
            Self::None => None,
            Self::Cpu { vector_registers, .. } => Some(*vector_registers),
            Self::Gpu(grids) => grids.iter().filter_map(|grid| Some(grid.usage?.registers)).max(),
        }
    }

    pub(crate) fn shared_bytes(&self) -> Option<u32> {
        let Self::Gpu(grids) = self else { return None };
        Some(grids.iter().map(|grid| grid.shared_bytes).max().unwrap_or(0))
    }
}

fn vector_register(word: &str) -> Option<u32> {
    let prefixes = ["xmm", "ymm", "zmm", "v", "q"];
    prefixes
        .into_iter()
        .find_map(|prefix| word.strip_prefix(prefix)?.parse().ok())
        .filter(|&number| number < 32)
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Cpu { vector_registers, available, spills } => {
                write!(f, "{vector_registers} of {available} vector registers, ")?;
                match spills {
                    0 => f.write_str("no spills in innermost loops"),
                    1 => f.write_str("1 spill or reload in innermost loops, edges included"),
                    _ => write!(f, "{spills} spills or reloads in innermost loops, edges included"),
                }
            }
            Self::Gpu(grids) => {
                let lines = grids.iter().enumerate().map(|(number, grid)| format!("grid {number}: {grid}"));
                f.write_str(&Vec::from_iter(lines).join("\n"))
            }
        }
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} threads, {} bytes of shared memory, ", self.threads, self.shared_bytes)?;
        match self.usage {
            Some(Usage { registers, local_bytes }) => {
                write!(f, "{registers} registers and {local_bytes} bytes of spills a thread")
            }
            None => f.write_str("registers not reported by this driver"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_spills_of_innermost_loops_count() {
        let intel = "f:\n.LBB0_1:\n vmovaps ymmword ptr [rsp + 32], ymm3\n.LBB0_2:\n vaddps ymm0, ymm0, ymmword ptr [rsp]\n \
                     mov rax, qword ptr [rsp]\n jl .LBB0_2\n vmovaps xmm3, xmmword ptr [rsp]\n jne .LBB0_1\n";
        let arm = "f:\n.LBB0_1:\n ldr q7, [sp, #16]\n fadd v0.4s, v0.4s, v7.4s\n b.lt .LBB0_1\n";
        for assembly in [intel, arm] {
            let resources = Resources::of_assembly(assembly, 16);
            assert!(
                matches!(resources, Resources::Cpu { vector_registers: 2, spills: 1, .. }),
                "{resources}"
            );
        }
    }
}
