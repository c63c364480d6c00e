//! Random kernels under default and random plans, on simulated GPUs and on a card, against the interpreter.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use tegula_compiler::gpu::{self, Compiled, Dialect, LaunchState, Target};
use tegula_compiler::{Packed, Packer};
use tegula_fuzz::{Buffers, Case, Feature, Options};
use tegula_ir::{Argument, InterpretOptions};
use tegula_runtime::Error;
use tegula_runtime::cuda::{self, Buffer, Card, Function, Launch, Queue, TensorMap};
use tegula_sim::{Simulator, ptxas};
use tegula_testing::is_selected;

use crate::fence;
use crate::seeds::{self, options_of};

#[test]
fn simulated_sm_80_agrees_with_the_interpreter() {
    check_simulated(tegula_sim::Options::sm_80(), 3000..3120, options_of);
}

#[test]
fn simulated_sm_89_agrees_with_the_interpreter() {
    check_simulated(tegula_sim::Options::sm_89(), 4000..4120, options_of);
}

#[test]
fn simulated_sm_90_agrees_with_the_interpreter() {
    check_simulated(tegula_sim::Options::sm_90(), 5000..5120, options_of);
}

/// About one seed in sixteen has a plan that merges a row from chunks.
#[test]
fn simulated_sorts_agree_with_the_interpreter() {
    check_simulated(tegula_sim::Options::sm_80(), 8000..8060, |_| Options::orders());
}

#[test]
fn a_card_agrees_with_the_interpreter() {
    check_card(None, 5000..5120);
}

#[test]
fn a_card_agrees_when_planned_as_sm_80() {
    check_card(Some(80), 3000..3120);
}

fn check_simulated(
    options: tegula_sim::Options,
    usual_seeds: Range<u64>,
    options_of: impl Fn(u64) -> Options,
) {
    let name = format!("sm_{}", options.capability);
    if !is_selected(&name) {
        return;
    }
    let case = |seed| Case::generate_with(seed, &options_of(seed));
    seeds::check(&name, usual_seeds, case, |seed, case| {
        // With many multiprocessors the work is split; with few, blocks take several turns.
        let multiprocessors = [1, 2, 3, 4, 4, 16, 132][seed as usize % 7];
        let simulator = Simulator::new(tegula_sim::Options { seed, multiprocessors, ..options });
        let card = Card::new(Arc::new(simulator)).unwrap();
        Gpu { name: &name, target: target_of(&card), card, is_simulated: true }.run(seed, case)
    });
}

fn check_card(capability: Option<u32>, usual_seeds: Range<u64>) {
    if !is_selected("cuda") {
        return;
    }
    let card = Card::new(cuda::open(0).unwrap()).unwrap();
    let own = target_of(&card);
    let capability = capability.unwrap_or(card.properties().capability);
    let target = Target { dialect: Dialect::Ptx { capability }, ..own };
    let gpu = Gpu { name: &format!("cuda-as-sm_{capability}"), card, target, is_simulated: false };
    let case = |seed| Case::generate_with(seed, &options_of(seed).without(Feature::Exp2Approx));
    // After a fault a card fails at everything, which would bury the seed that caused it.
    seeds::check(gpu.name, usual_seeds, case, |seed, case| {
        gpu.card.synchronize().map_or(Ok(()), |()| gpu.run(seed, case))
    });
    gpu.card.synchronize().unwrap();
}

fn target_of(card: &Card) -> Target {
    let cuda::Properties { capability, multiprocessors, shared_bytes_per_program, l2_bytes, .. } =
        *card.properties();
    Target {
        dialect: Dialect::Ptx { capability },
        multiprocessors,
        shared_bytes: shared_bytes_per_program,
        l2_bytes,
    }
}

struct Gpu<'a> {
    name: &'a str,
    card: Arc<Card>,
    target: Target,
    is_simulated: bool,
}

impl Gpu<'_> {
    fn run(&self, seed: u64, case: &Case) -> Result<(), String> {
        let (kernel, mut actual, mut packed) = (case.kernel(), case.buffers(), Packed::default());
        // Without the guards at their ends, even a harmless read beyond a tensor is a fault.
        let keeps_guards = !self.is_simulated || (seed / 8).is_multiple_of(2);
        let (memory, arguments) =
            self.upload(&mut actual, keeps_guards).map_err(|error| error.to_string())?;
        Packer::for_gpu(kernel).pack(kernel, &arguments, case.extents(), &mut packed);
        let planned = gpu::plan(kernel, &packed.class, &self.target, seeds::choices(seed))
            .map_err(|error| format!("{error}\n{case}"))?;
        let plan =
            format!("seed {seed}, {} multiprocessors, {}", self.target.multiprocessors, planned.describe());
        let compiled = planned.compile().map_err(|error| format!("{error}\n{case}\n{plan}"))?;

        let report = |error: &dyn Display| {
            format!(
                "{error}\n{plan}\nThe PTX is in {}",
                seeds::save(&format!("{}-{seed}.ptx", self.name), &compiled.code)
            )
        };
        if self.is_simulated && seed.is_multiple_of(11) && ptxas::available() {
            ptxas::assemble(&compiled.code, self.target.architecture()).map_err(|error| report(&error))?;
        }
        let download = |(buffer, bytes): (&Buffer, &mut [u8])| {
            // SAFETY: this is just the buffer's memory.
            unsafe { self.card.download(buffer.address(), &mut bytes[..buffer.bytes() as usize]) }
        };
        let outcome = self.launch(&compiled, &packed.words);
        let outcome = outcome.and_then(|()| memory.iter().zip(actual.memory()).try_for_each(download));
        outcome.map_err(|error| report(&format!("{error}\n{case}")))?;
        case.compare(&case.interpret(&InterpretOptions::WHOLE), &actual).map_err(|error| report(&error))
    }

    /// A copy of each tensor's memory on the card, and arguments that point into those.
    fn upload<'a>(
        &self,
        buffers: &'a mut Buffers,
        keeps_guards: bool,
    ) -> Result<(Vec<Buffer>, Vec<Argument<'a>>), Error> {
        let contents: Vec<(usize, Vec<u8>)> =
            buffers.memory().iter().map(|bytes| (bytes.as_ptr().addr(), bytes.to_vec())).collect();
        let (mut copies, mut arguments) = (Vec::new(), buffers.arguments());
        for argument in &mut arguments {
            let Argument::Tensor(tensor) = argument else { continue };
            let (start, bytes) = &contents[copies.len()];
            let origin = tensor.address.addr() - start;
            let bytes = if keeps_guards { bytes } else { &bytes[..origin + fence::reach(tensor)[1]] };
            let copy = Buffer::new(&self.card, bytes.len() as u64)?;
            // SAFETY: the buffer has just that many bytes.
            unsafe { self.card.upload(bytes, copy.address()) }?;
            tensor.address = std::ptr::without_provenance_mut(copy.address() as usize + origin);
            copies.push(copy);
        }
        Ok((copies, arguments))
    }

    fn launch(&self, compiled: &Compiled, words: &[u64]) -> Result<(), Error> {
        let entries = compiled.launches.entries();
        let names = entries.iter().map(|entry| (entry.name.as_str(), entry.shared_bytes));
        let functions = self.card.functions(&compiled.code, names)?;
        // SAFETY: the stream is the card's own.
        let queue = unsafe { self.card.queue(self.card.stream()) }?;
        compiled.launches.run(
            words,
            &mut LaunchState::default(),
            &mut Steps { entries, functions, queue },
        )?;
        self.card.synchronize()
    }
}

struct Steps<'a> {
    entries: &'a [gpu::Entry],
    functions: Vec<Function>,
    queue: Queue<'a>,
}

impl gpu::Queue for Steps<'_> {
    type Error = Error;

    fn workspace(&mut self, bytes: u64, zeroed: u64) -> Result<u64, Error> {
        self.queue.workspace(bytes, zeroed)
    }

    fn tensor_map(&mut self, map: &gpu::TensorMap) -> Result<[u8; 128], Error> {
        let gpu::TensorMap { address, element_bytes, swizzle_bytes, strides: [_, strides @ ..], .. } = *map;
        let (rank, extents, box_extents) = (map.rank as u32, map.shape, map.window);
        self.queue.tensor_map(&TensorMap {
            address,
            element_bytes,
            rank,
            extents,
            strides,
            box_extents,
            steps: map.steps,
            swizzle_bytes,
        })
    }

    fn launch(&mut self, entry: usize, programs: u32, parameter: &[u8]) -> Result<(), Error> {
        let (function, gpu::Entry { threads, shared_bytes, .. }) =
            (self.functions[entry], &self.entries[entry]);
        let launch = Launch { function, programs, threads: *threads, shared_bytes: *shared_bytes, parameter };
        // SAFETY: the function was compiled for these arguments, whose buffers outlive the wait for it.
        unsafe { self.queue.launch(&launch) }
    }
}
