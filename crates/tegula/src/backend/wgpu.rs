//! Metal, Vulkan and DX12: joins the compiler to the runtime, and keeps each kernel's compiled variants.

use std::cell::Cell;
use std::ffi::OsStr;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use smallvec::SmallVec;
use tegula_compiler::gpu::{
    self as compiler, Compiled, Dialect, Features, LaunchProgram, LaunchState, Memory, Target,
};
use tegula_compiler::{Appraisal, Choices, Class, Packed, Packer};
use tegula_ir::{Argument, Param};
use tegula_runtime::Error;
use tegula_runtime::wgpu::{
    Adapter, Kind, Language, Launch, Module, NO_BUFFER, Properties, Queue, Request, translate,
};

use super::Call;
use super::variant_list::VariantList;
use crate::report::{Grid, Resources};
use crate::{Explanation, Result};

const FEATURES_SETTING: &str = "TEGULA_WGPU_FEATURES";

thread_local! {
    static REUSED: Cell<Option<Box<(Packed, LaunchState)>>> = const { Cell::new(None) };
}

/// An adapter, and what the compiler is told of it.
pub(crate) struct Wgpu {
    /// No other has had it, even one that is gone.
    id: u64,
    adapter: Adapter,
    model: String,
    target: Target,
    /// Of random plans.
    seed: Option<u64>,
}

impl Wgpu {
    /// The same one each time.
    pub(crate) fn open(needs_hardware: bool) -> Result<Arc<Self>, Error> {
        static OPENED: Mutex<Option<Arc<Wgpu>>> = Mutex::new(None);
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        let gpu = match &*opened {
            Some(gpu) => gpu,
            None => {
                let setting = std::env::var_os(FEATURES_SETTING).unwrap_or_default();
                opened.insert(Self::new(Request { needs_hardware, is_least: is_least(&setting)? }, None)?)
            }
        };
        if needs_hardware && gpu.is_software() {
            return Err(Error::Card("wgpu has only a software adapter".to_owned()));
        }
        gpu.adapter.queue().map(|_| Arc::clone(gpu))
    }

    pub(crate) fn new(request: Request, seed: Option<u64>) -> Result<Arc<Self>, Error> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let adapter = Adapter::open(request)?;
        let (id, target) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), target_of(adapter.properties()));
        let model = format!("{} on {}", adapter.properties().name, adapter.properties().interface);
        Ok(Arc::new(Self { id, adapter, model, target, seed }))
    }

    pub(crate) fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    pub(crate) fn model(&self) -> &str {
        &self.model
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    pub(crate) fn is_software(&self) -> bool {
        self.adapter.properties().kind == Kind::Software
    }

    pub(crate) fn description(&self) -> String {
        let own = self.adapter.properties();
        let kind = if self.is_software() { ", in software" } else { "" };
        let subgroups = format!("subgroups of {}", own.subgroup);
        let features = [
            (own.subgroup > 1, &*subgroups),
            (own.f16, "f16"),
            (own.matrix_side.is_some(), "matrix units"),
            (own.u64, "i64"),
            (own.f64, "f64"),
        ];
        let features: String =
            features.iter().filter(|(has, _)| *has).map(|(_, name)| format!(", {name}")).collect();
        let mebibytes = own.buffer_bytes >> 20;
        format!("{}{kind}{features}, tensors of up to {mebibytes} MiB", self.model)
    }

    fn choices(&self) -> Choices {
        self.seed.map_or_else(Choices::best, Choices::random)
    }
}

impl PartialEq for Wgpu {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Wgpu {}

impl Hash for Wgpu {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

fn is_least(setting: &OsStr) -> Result<bool, Error> {
    match setting.to_str() {
        Some("" | "all") => Ok(false),
        Some("none") => Ok(true),
        _ => {
            let (expected, value) = ("`all` or `none`".to_owned(), setting.to_string_lossy().into_owned());
            Err(Error::Setting { name: FEATURES_SETTING, expected, value })
        }
    }
}

/// wgpu does not tell the size of an adapter, so this takes a large one of its kind.
fn target_of(properties: &Properties) -> Target {
    let &Properties { subgroup, bindings, f16, u16, u64, f64, u64_atomics, f32_atomics, cuts_loops, .. } =
        properties;
    let (multiprocessors, l2_mib) = match properties.kind {
        Kind::Discrete => (128, 32),
        Kind::Integrated => (32, 8),
        Kind::Software => (16, 8),
    };
    let is_software = properties.kind == Kind::Software;
    let features = Features {
        subgroup,
        matrix_side: properties.matrix_side,
        bindings,
        f16,
        u16,
        u64,
        f64,
        u64_atomics,
        f32_atomics,
        cuts_loops,
        is_software,
    };
    Target {
        dialect: Dialect::Wgsl(features),
        multiprocessors,
        shared_bytes: properties.shared_bytes,
        l2_bytes: l2_mib << 20,
    }
}

/// A kernel's code, for each adapter and class of arguments that it has met.
#[derive(Default)]
pub(crate) struct Variants {
    packer: OnceLock<Packer>,
    list: VariantList<Variant>,
}

struct Variant {
    gpu: u64,
    class: Class,
    launches: LaunchProgram,
    module: Arc<Module>,
    /// For each binding of each entry, the place of its argument, or none for the workspace.
    bindings: Vec<Vec<Option<usize>>>,
}

impl Variants {
    /// The tensors must be `gpu`'s. Unless the caller holds the queue, it is taken once the code is compiled.
    pub(super) fn launch(&self, gpu: &Wgpu, call: Call<'_>, held: Option<&mut Queue<'_>>) -> Result<()> {
        let mut reused = REUSED.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let (packed, state) = &mut *reused;
        let variant = self.variant(gpu, call, packed)?;
        let mut run = |queue: &mut Queue<'_>| {
            let mut steps = Steps { variant, arguments: call.arguments, workspace: NO_BUFFER, queue };
            variant.launches.run(&packed.words, state, &mut steps)
        };
        let outcome = match held {
            Some(queue) => run(queue),
            None => run(&mut gpu.adapter.queue()?),
        };
        let _ = REUSED.try_with(|kept| kept.set(Some(reused)));
        Ok(outcome?)
    }

    pub(super) fn prepare(&self, gpu: &Wgpu, call: Call<'_>) -> Result<()> {
        self.variant(gpu, call, &mut Packed::default()).map(drop)
    }

    pub(super) fn explain(&self, gpu: &Wgpu, call: Call<'_>) -> Result<Explanation> {
        let mut packed = Packed::default();
        self.pack(call, &mut packed);
        let planned = plan(gpu, call, &packed.class)?;
        let plan = format!("wgsl, {}", planned.describe());
        let Compiled { code: wgsl, launches, .. } = planned.compile()?;
        let grids = Vec::from_iter(launches.entries().iter().map(|entry| Grid {
            threads: entry.threads,
            shared_bytes: entry.shared_bytes,
            usage: None,
        }));
        let metal = translate(&wgsl, Language::Metal).unwrap_or_else(|error| format!("// {error}"));
        let explanation = Explanation::new(plan, planned.kernel().to_string(), Some(wgsl)).with_metal(metal);
        Ok(explanation.compiled(planned.remarks(), Resources::Gpu(grids), planned.fallbacks()))
    }

    pub(super) fn appraise(&self, gpu: &Wgpu, call: Call<'_>, choices: Choices) -> Result<Appraisal> {
        let mut packed = Packed::default();
        self.pack(call, &mut packed);
        Ok(compiler::plan(call.ir, &packed.class, &gpu.target, choices)?.appraise(&packed.words))
    }

    fn pack(&self, call: Call<'_>, packed: &mut Packed) {
        let packer = self.packer.get_or_init(|| Packer::for_gpu(call.ir));
        packer.pack(call.ir, call.arguments, call.extents, packed);
    }

    fn variant(&self, gpu: &Wgpu, call: Call<'_>, packed: &mut Packed) -> Result<&Variant> {
        self.pack(call, packed);
        let suits = |variant: &Variant| variant.gpu == gpu.id && variant.class == packed.class;
        self.list.find_or_add(call, suits, || compile(gpu, call, &packed.class))
    }
}

fn plan<'a>(gpu: &'a Wgpu, call: Call<'_>, class: &'a Class) -> Result<compiler::Planned<'a>> {
    call.plan(gpu.choices(), |choices| compiler::plan(call.ir, class, &gpu.target, choices))
}

#[cold]
fn compile(gpu: &Wgpu, call: Call<'_>, class: &Class) -> Result<Variant> {
    let Compiled { code, launches, bindings } = plan(gpu, call, class)?.compile()?;
    let entries =
        launches.entries().iter().zip(&bindings).map(|(entry, own)| (entry.name.as_str(), own.len()));
    // SAFETY: the compiler guards every access and division, and counts its loops, for arguments of this class.
    let module = unsafe { gpu.adapter.compile(&code, &entries.collect::<Vec<_>>()) }?;
    let place = |memory: &Memory| {
        call.ir
            .params
            .iter()
            .position(|param| matches!(*param, Param::Tensor(id) if *memory == Memory::Argument(id)))
    };
    let bindings = bindings.iter().map(|own| own.iter().map(place).collect()).collect();
    Ok(Variant { gpu: gpu.id, class: class.clone(), launches, module, bindings })
}

/// Takes the steps of one launch of `variant`.
struct Steps<'a, 'q> {
    variant: &'a Variant,
    arguments: &'a [Argument<'a>],
    workspace: u64,
    queue: &'a mut Queue<'q>,
}

impl compiler::Queue for Steps<'_, '_> {
    type Error = Error;

    fn workspace(&mut self, bytes: u64, zeroed: u64) -> Result<u64, Error> {
        self.workspace = self.queue.workspace(bytes, zeroed)?;
        Ok(self.workspace)
    }

    fn tensor_map(&mut self, _: &compiler::TensorMap) -> Result<[u8; 128], Error> {
        Err(Error::Shader("wgpu has no copy engine".to_owned()))
    }

    fn launch(&mut self, entry: usize, programs: u32, parameters: &[u8]) -> Result<(), Error> {
        let address = |place: &Option<usize>| match place.map(|place| &self.arguments[place]) {
            Some(Argument::Tensor(tensor)) if !tensor.shape.contains(&0) => tensor.address.addr() as u64,
            Some(_) => NO_BUFFER,
            None => self.workspace,
        };
        let buffers: SmallVec<[u64; 32]> = self.variant.bindings[entry].iter().map(address).collect();
        self.queue.launch(&Launch {
            module: &self.variant.module,
            entry,
            buffers: &buffers,
            programs,
            parameters,
        })
    }
}
