//! The simulated device: its memory, and launches that run at once.

use tegula_runtime::cuda::TensorMap;

use crate::machine::{Block, Global, Problem};
use crate::{Entry, Fault, FaultKind, Module, Options, tensor_map};

const REGISTERS_PER_BLOCK: u32 = 1 << 16;

/// The shape and the argument of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    /// All the parameters, laid out as the entry declares them.
    pub parameter: &'a [u8],
}

/// A simulated device.
pub struct Gpu {
    options: Options,
    global: Global,
    random: fastrand::Rng,
}

impl Gpu {
    pub fn new(options: Options) -> Self {
        Self { global: Global::default(), random: fastrand::Rng::with_seed(options.seed), options }
    }

    /// Exactly `bytes` of poison, far from every other allocation.
    pub fn allocate(&mut self, bytes: usize) -> Result<u64, Fault> {
        if bytes > self.options.memory - self.global.used {
            return Err(Fault::new(FaultKind::OutOfMemory, format!("there is no room for {bytes} bytes")));
        }
        Ok(self.global.allocate(bytes))
    }

    pub fn free(&mut self, address: u64) -> Result<(), Fault> {
        let unknown = || Fault::new(FaultKind::StrayAddress, format!("no allocation starts at {address:#x}"));
        self.global.free(address).then_some(()).ok_or_else(unknown)
    }

    /// A part of one allocation, for the host to read or write.
    pub fn memory(&mut self, address: u64, bytes: usize) -> Result<&mut [u8], Fault> {
        self.global
            .near(address)
            .and_then(|region| region.slice(address, bytes))
            .map_err(Problem::outside_launch)
    }

    pub fn tensor_map(&self, map: &TensorMap) -> Result<[u8; 128], Fault> {
        let encoded = if self.options.capability < 90 {
            Err("tensor maps need sm_90")
        } else {
            tensor_map::encode(map)
        };
        encoded.map_err(|rule| Fault::new(FaultKind::InvalidTensorMap, format!("{rule}: {map:?}")))
    }

    pub fn load(&self, ptx: &str) -> Result<Module, Fault> {
        Module::load(ptx, self.options.capability)
    }

    /// Runs the blocks one after another in a random order, up to the first fault.
    pub fn launch(&mut self, entry: &Entry, launch: &Launch) -> Result<(), Fault> {
        self.check(entry, launch)?;
        let mut order: Vec<u32> = (0..launch.blocks).collect();
        self.random.shuffle(&mut order);
        let mut block = Block::new(entry, launch, &self.options, &mut self.random, &mut self.global);
        let outcome = order.into_iter().try_for_each(|index| block.run(index));
        self.global.forget_accesses();
        outcome
    }

    fn check(&self, entry: &Entry, launch: &Launch) -> Result<(), Fault> {
        let Launch { blocks, threads, shared_bytes, parameter } = *launch;
        let most_threads = entry.bounds.most_threads.unwrap_or(1024).min(1024);
        let message = if !(1..1 << 31).contains(&blocks) {
            format!("{blocks} blocks")
        } else if !(1..=most_threads).contains(&threads)
            || entry.bounds.required_threads.is_some_and(|count| count != threads)
        {
            format!("{threads} threads, given {:?}", entry.bounds)
        } else if shared_bytes > self.options.shared_memory {
            format!("{shared_bytes} bytes of shared memory, of at most {}", self.options.shared_memory)
        } else if parameter.len() != entry.parameter_bytes || parameter.len() > 4096 {
            format!(
                "{} bytes of parameters: it declares {}, and 4096 are allowed",
                parameter.len(),
                entry.parameter_bytes
            )
        } else {
            return Ok(());
        };
        Err(Fault::new(
            FaultKind::InvalidLaunch,
            format!("`{}` cannot be launched with {message}", entry.name),
        ))
    }
}

impl Entry {
    /// The registers that each thread starts with if the entry uses `setmaxnreg`: all that its bounds allow.
    pub(crate) fn registers_at_launch(&self) -> Option<u32> {
        let threads = self.bounds.required_threads.or(self.bounds.most_threads);
        let blocks = self.bounds.least_blocks.unwrap_or(1).max(1);
        let share =
            threads.map(|threads| REGISTERS_PER_BLOCK / (threads.next_multiple_of(128) * blocks) / 8 * 8);
        share
            .into_iter()
            .chain(self.bounds.most_registers)
            .min()
            .map(|count| count.next_multiple_of(8).min(256))
    }
}
