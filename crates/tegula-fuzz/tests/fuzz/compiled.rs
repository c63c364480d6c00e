//! Random kernels under random plans, for every instruction set, against the interpreter.

use std::ops::Range;

use tegula_compiler::cpu::{self, ENTRY_SYMBOL, Isa, Packed, Packer, Target};
use tegula_emulate::Word;
use tegula_fuzz::Feature::{AllTypes, Indexing, Layouts, Mma, Serial};
use tegula_fuzz::{Buffers, Case, Options};
use tegula_ir::{Argument, InterpretOptions};
use tegula_runtime::host::{Cpu, Feature};
use tegula_runtime::llvm::{self, Output, Request};
use tegula_runtime::loader::Module;
use tegula_runtime::{Architecture, Pool};

use crate::fence::{self, Side};
use crate::seeds;

#[test]
fn avx512_agrees_with_the_interpreter() {
    check(Isa::Avx512, 0..160);
}

#[test]
fn avx2_agrees_with_the_interpreter() {
    check(Isa::Avx2, 1000..1160);
}

#[test]
fn neon_agrees_with_the_interpreter() {
    check(Isa::Neon, 2000..2080);
}

/// How code for an instruction set can be run here.
enum Machine {
    Host(Pool),
    Emulated(Architecture),
    /// It can still be compiled.
    None,
}

fn machine_for(isa: Isa) -> Machine {
    let (architecture, feature) = match isa {
        Isa::Avx2 => (Architecture::X86_64, Feature::Avx2),
        Isa::Avx512 => (Architecture::X86_64, Feature::Avx512Bw),
        Isa::Neon => (Architecture::Aarch64, Feature::Neon),
    };
    if Cpu::host().has(feature) {
        Machine::Host(Pool::new(3))
    } else if isa != Isa::Avx512 && tegula_emulate::available(architecture) {
        Machine::Emulated(architecture)
    } else {
        Machine::None
    }
}

fn check(isa: Isa, usual_seeds: Range<u64>) {
    if !tegula_testing::is_selected("cpu") {
        return;
    }
    let [multiplies_bf16_pairs, multiplies_byte_quads] = [Feature::Avx512Bf16, Feature::Avx512Vnni]
        .map(|feature| isa == Isa::Avx512 && Cpu::host().has(feature));
    let (machine, target) =
        (machine_for(isa), Target { multiplies_bf16_pairs, multiplies_byte_quads, ..Target::typical(isa) });
    seeds::check(&format!("{isa:?}"), usual_seeds, case, |seed, case| run(seed, case, &machine, &target));
}

fn case(seed: u64) -> Case {
    // Few of the usual cases have a product large enough to fill a register tile.
    let products = Options { work: 60_000, ..Options::simple(&[Mma, Serial, Layouts, AllTypes, Indexing]) };
    match seed % 7 {
        3 => Case::generate_with(seed, &products),
        5 => Case::generate_with(seed, &Options::filters()),
        _ => Case::generate(seed),
    }
}

fn run(seed: u64, case: &Case, machine: &Machine, target: &Target) -> Result<(), String> {
    let (kernel, mut actual, mut packed) = (case.kernel(), case.buffers(), Packed::default());
    Packer::new(kernel, target).pack(kernel, &actual.arguments(), case.extents(), &mut packed);
    let planned = cpu::plan(kernel, &packed.class, target, seeds::choices(seed))
        .map_err(|error| format!("{error}\n{case}"))?;
    let report = |error: &dyn std::fmt::Display| format!("{error}\nseed {seed}, {}", planned.describe());

    let (ir, isa) = (planned.llvm_ir().map_err(|error| report(&format!("{error}\n{case}")))?, target.isa);
    let (triple, cpu, features) = (isa.triple(), isa.llvm_cpu(), isa.llvm_features());
    let request = Request { ir: &ir, triple, cpu, features, output: Output::Object };
    let object = llvm::generator().generate(&request).map_err(|error| report(&error))?;
    match machine {
        Machine::Host(pool) => {
            let module = Module::load(&object).map_err(|error| report(&error))?;
            let launch = |pool: &Pool, arguments: &[Argument<'_>]| {
                let mut packed = Packed::default();
                Packer::new(kernel, target).pack(kernel, arguments, case.extents(), &mut packed);
                // SAFETY: the code was compiled for arguments like these, and nobody else has their memory.
                unsafe { pool.launch(module.entry(ENTRY_SYMBOL).unwrap(), &packed.words) }
            };
            let side = if seed.is_multiple_of(4) { Side::Before } else { Side::After };
            fence::run(&mut actual, side, |arguments| launch(&Pool::new(1), arguments).unwrap())
                .map_err(|error| report(&format!("{error}\n{case}")))?;
            launch(pool, &actual.arguments()).map_err(|error| report(&error))?;
        }
        Machine::Emulated(architecture) => {
            emulate(&object, *architecture, &packed.words, case.extents().len(), &mut actual)
                .map_err(|error| report(&error))?;
        }
        Machine::None => return Ok(()),
    }
    case.compare(&case.interpret(&InterpretOptions::WHOLE), &actual).map_err(|error| report(&error))
}

fn emulate(
    object: &[u8],
    architecture: Architecture,
    words: &[u64],
    extents: usize,
    buffers: &mut Buffers,
) -> Result<(), tegula_emulate::Error> {
    let starts: Vec<u64> = buffers.memory().iter().map(|memory| memory.as_ptr() as u64).collect();
    let mut relocated: Vec<Word> = words.iter().copied().map(Word::Plain).collect();
    let (mut slot, mut buffer) = (extents, 0);
    for argument in buffers.arguments() {
        if let Argument::Tensor(tensor) = argument {
            relocated[slot] = Word::Address { buffer, offset: words[slot] - starts[buffer] };
            (slot, buffer) = (slot + tensor.shape.len(), buffer + 1);
        }
        slot += 1;
    }
    let mut copies: Vec<Vec<u8>> = buffers.memory().iter().map(|memory| memory.to_vec()).collect();
    tegula_emulate::run(object, ENTRY_SYMBOL, architecture, &relocated, &mut copies)?;
    buffers.memory().into_iter().zip(copies).for_each(|(memory, copy)| memory.copy_from_slice(&copy));
    Ok(())
}
