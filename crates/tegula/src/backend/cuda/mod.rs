//! NVIDIA's cards: joins the compiler to the runtime, and keeps each kernel's compiled variants.

mod gpu;

use std::cell::Cell;
use std::sync::OnceLock;

pub(crate) use gpu::Gpu;
use tegula_compiler::gpu::{self as compiler, Compiled, LaunchProgram, LaunchState};
use tegula_compiler::{Appraisal, Choices, Class, Packed, Packer};
use tegula_runtime::cuda::{Function, Launch, Queue, TensorMap};

use super::Call;
use super::variant_list::VariantList;
use crate::report::{Grid, Resources};
use crate::{Explanation, Result};

thread_local! {
    static REUSED: Cell<Option<Box<(Packed, LaunchState)>>> = const { Cell::new(None) };
}

/// A kernel's code, for each card and class of arguments that it has met.
#[derive(Default)]
pub(crate) struct Variants {
    packer: OnceLock<Packer>,
    list: VariantList<Variant>,
}

struct Variant {
    /// The id of the [`Gpu`] that keeps the functions loaded.
    gpu: u64,
    class: Class,
    launches: LaunchProgram,
    /// One for each entry of `launches`.
    functions: Vec<Function>,
}

impl Variants {
    /// # Safety
    ///
    /// The queue and the tensors must be `gpu`'s, and their elements stay allocated until the work has run.
    pub(crate) unsafe fn launch(&self, gpu: &Gpu, call: Call<'_>, queue: &mut Queue<'_>) -> Result<()> {
        let mut reused = REUSED.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let (packed, state) = &mut *reused;
        self.pack(call, packed);
        let variant = self.variant(gpu, call, &packed.class)?;
        let outcome = variant.launches.run(&packed.words, state, &mut Steps { variant, queue });
        let _ = REUSED.try_with(|kept| kept.set(Some(reused)));
        Ok(outcome?)
    }

    pub(super) fn prepare(&self, gpu: &Gpu, call: Call<'_>) -> Result<()> {
        let mut packed = Packed::default();
        self.pack(call, &mut packed);
        self.variant(gpu, call, &packed.class).map(drop)
    }

    pub(super) fn explain(&self, gpu: &Gpu, call: Call<'_>) -> Result<Explanation> {
        let mut packed = Packed::default();
        self.pack(call, &mut packed);
        let planned = plan(gpu, call, &packed.class)?;
        let plan = format!("{}, {}", gpu.target().architecture(), planned.describe());
        let Compiled { code: ptx, launches, .. } = planned.compile()?;
        let entries = launches.entries().iter().map(|entry| (entry.name.as_str(), entry.shared_bytes));
        let usages = launches.entries().iter().zip(gpu.card().usages(&ptx, entries)?);
        let grids = Vec::from_iter(usages.map(|(entry, usage)| Grid {
            threads: entry.threads,
            shared_bytes: entry.shared_bytes,
            usage,
        }));
        let spilled = grids.iter().map(|grid| grid.usage.map_or(0, |usage| usage.local_bytes));
        let fallbacks = [planned.fallbacks(), planned.spills(spilled)].concat();
        let explanation = Explanation::new(plan, planned.kernel().to_string(), Some(ptx));
        Ok(explanation.compiled(planned.remarks(), Resources::Gpu(grids), fallbacks))
    }

    pub(super) fn appraise(&self, gpu: &Gpu, call: Call<'_>, choices: Choices) -> Result<Appraisal> {
        let mut packed = Packed::default();
        self.pack(call, &mut packed);
        Ok(compiler::plan(call.ir, &packed.class, gpu.target(), choices)?.appraise(&packed.words))
    }

    #[inline]
    fn pack(&self, call: Call<'_>, packed: &mut Packed) {
        let packer = self.packer.get_or_init(|| Packer::for_gpu(call.ir));
        packer.pack(call.ir, call.arguments, call.extents, packed);
    }

    #[inline]
    fn variant(&self, gpu: &Gpu, call: Call<'_>, class: &Class) -> Result<&Variant> {
        let suits = |variant: &Variant| variant.gpu == gpu.id() && variant.class == *class;
        self.list.find_or_add(call, suits, || compile(gpu, call, class))
    }
}

fn plan<'a>(gpu: &'a Gpu, call: Call<'_>, class: &'a Class) -> Result<compiler::Planned<'a>> {
    call.plan(gpu.choices(), |choices| compiler::plan(call.ir, class, gpu.target(), choices))
}

#[cold]
fn compile(gpu: &Gpu, call: Call<'_>, class: &Class) -> Result<Variant> {
    let Compiled { code, launches, .. } = plan(gpu, call, class)?.compile()?;
    let entries = launches.entries().iter().map(|entry| (entry.name.as_str(), entry.shared_bytes));
    let functions = gpu.card().functions(&code, entries)?;
    Ok(Variant { gpu: gpu.id(), class: class.clone(), launches, functions })
}

/// Takes the steps of one launch of `variant`. Only [`Variants::launch`] makes one.
struct Steps<'a, 'queue> {
    variant: &'a Variant,
    queue: &'a mut Queue<'queue>,
}

impl compiler::Queue for Steps<'_, '_> {
    type Error = tegula_runtime::Error;

    fn workspace(&mut self, bytes: u64, zeroed: u64) -> Result<u64, Self::Error> {
        self.queue.workspace(bytes, zeroed)
    }

    fn tensor_map(&mut self, map: &compiler::TensorMap) -> Result<[u8; 128], Self::Error> {
        let [_, strides @ ..] = map.strides;
        self.queue.tensor_map(&TensorMap {
            address: map.address,
            element_bytes: map.element_bytes,
            rank: map.rank as u32,
            extents: map.shape,
            strides,
            box_extents: map.window,
            steps: map.steps,
            swizzle_bytes: map.swizzle_bytes,
        })
    }

    #[inline]
    fn launch(&mut self, entry: usize, programs: u32, parameter: &[u8]) -> Result<(), Self::Error> {
        let compiler::Entry { threads, shared_bytes, .. } = self.variant.launches.entries()[entry];
        let function = self.variant.functions[entry];
        // SAFETY: the function and its parameter were compiled together, for the class of these arguments. It
        // touches only the workspace and their elements, for which the caller of `Variants::launch` vouches.
        unsafe { self.queue.launch(&Launch { function, programs, threads, shared_bytes, parameter }) }
    }
}
