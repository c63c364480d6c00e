//! The CPU: joins the compiler to the runtime, and keeps each kernel's compiled variants.

use std::cell::Cell;
use std::sync::OnceLock;

use tegula_compiler::cpu::{self, ENTRY_SYMBOL, Isa, Packed, Packer, Target};
use tegula_compiler::{Appraisal, Choices, Class};
use tegula_runtime::cache::{Cache, Key};
use tegula_runtime::host::{Cpu, Feature};
use tegula_runtime::llvm::{self, Output, Request};
use tegula_runtime::loader::Module;
use tegula_runtime::{Entry, Pool};

use super::Call;
use super::variant_list::VariantList;
use crate::report::Resources;
use crate::{Error, ErrorKind, Explanation, Result};

const ISA_SETTING: &str = "TEGULA_ISA";

thread_local! {
    static PACKED: Cell<Packed> = Cell::default();
}

/// A kernel's machine code, for each class of arguments that it has met.
#[derive(Default)]
pub(super) struct Variants {
    packer: OnceLock<Packer>,
    list: VariantList<Variant>,
}

struct Variant {
    class: Class,
    entry: Entry,
    most_threads: usize,
    /// Keeps `entry` mapped.
    _module: Module,
}

impl Variants {
    /// # Safety
    ///
    /// As for [`Compiled::launch`](super::Compiled::launch).
    pub(super) unsafe fn launch(&self, call: Call<'_>) -> Result<()> {
        let target = target()?;
        let mut packed = PACKED.try_with(Cell::take).unwrap_or_default();
        self.pack(call, target, &mut packed);
        let Variant { entry, most_threads, .. } = *self.variant(call, &packed.class, target)?;
        // SAFETY: `entry` was compiled for this kernel and the class of these words, and `self` keeps it mapped.
        // It touches only the elements of the arguments, for which the caller vouches.
        let outcome = unsafe { Pool::global()?.launch_on_threads(entry, &packed.words, most_threads) };
        let _ = PACKED.try_with(|kept| kept.set(packed));
        Ok(outcome?)
    }

    pub(super) fn prepare(&self, call: Call<'_>) -> Result<()> {
        let (target, mut packed) = (target()?, Packed::default());
        self.pack(call, target, &mut packed);
        self.variant(call, &packed.class, target).map(drop)
    }

    pub(super) fn explain(&self, call: Call<'_>) -> Result<Explanation> {
        let (target, mut packed) = (target()?, Packed::default());
        self.pack(call, target, &mut packed);
        let planned = plan(call, &packed.class, target)?;
        let assembly = llvm::generator().generate(&request(&planned.llvm_ir()?, target, Output::Assembly))?;
        let plan = format!("{}, {}", target.isa.name(), planned.describe());
        let assembly = String::from_utf8_lossy(&assembly).into_owned();
        let resources = Resources::of_assembly(&assembly, target.isa.vector_registers());
        let explanation = Explanation::new(plan, planned.kernel().to_string(), Some(assembly));
        Ok(explanation.compiled(planned.remarks(), resources, planned.fallbacks()))
    }

    pub(super) fn appraise(&self, call: Call<'_>, choices: Choices) -> Result<Appraisal> {
        let (target, mut packed) = (target()?, Packed::default());
        self.pack(call, target, &mut packed);
        Ok(cpu::plan(call.ir, &packed.class, target, choices)?
            .appraise(&packed.words, Pool::global()?.threads()))
    }

    fn pack(&self, call: Call<'_>, target: &Target, packed: &mut Packed) {
        self.packer.get_or_init(|| Packer::new(call.ir, target)).pack(
            call.ir,
            call.arguments,
            call.extents,
            packed,
        );
    }

    #[inline]
    fn variant(&self, call: Call<'_>, class: &Class, target: &Target) -> Result<&Variant> {
        self.list.find_or_add(call, |variant| variant.class == *class, || compile(call, class, target))
    }
}

fn plan<'a>(call: Call<'_>, class: &'a Class, target: &'a Target) -> Result<cpu::Planned<'a>> {
    call.plan(Choices::best(), |choices| cpu::plan(call.ir, class, target, choices))
}

#[cold]
fn compile(call: Call<'_>, class: &Class, target: &Target) -> Result<Variant> {
    let planned = plan(call, class, target)?;
    let ir = planned.llvm_ir()?;
    let request = request(&ir, target, Output::Object);
    // The key is all that LLVM is given, so no change to a kernel or to Tegula can meet stale code.
    let key = Key::new(
        &[request.ir, request.triple, request.cpu, request.features, llvm::PIPELINE].map(str::as_bytes),
    );
    let cache = Cache::from_environment();
    let cached = cache.as_ref().and_then(|cache| Module::load(&cache.get(&key)?).ok());
    let module = match cached {
        Some(module) => module,
        None => {
            let object = llvm::generator().generate(&request)?;
            cache.inspect(|cache| cache.put(&key, &object));
            Module::load(&object)?
        }
    };
    Ok(Variant {
        class: class.clone(),
        entry: module.entry(ENTRY_SYMBOL)?,
        most_threads: planned.threads(),
        _module: module,
    })
}

pub(crate) fn request<'a>(ir: &'a str, target: &Target, output: Output) -> Request<'a> {
    let isa = target.isa;
    Request { ir, triple: isa.triple(), cpu: isa.llvm_cpu(), features: isa.llvm_features(), output }
}

/// Fails if this processor or its settings cannot be used.
pub(crate) fn check() -> Result<()> {
    target()?;
    Pool::global()?;
    Ok(())
}

pub(super) fn description() -> String {
    let threads = Pool::global().map_or(1, Pool::threads);
    format!("{}, {threads} thread{}", model(), if threads == 1 { "" } else { "s" })
}

/// The threads are no part of it, since a record must give the same bits with any number.
pub(super) fn model() -> &'static str {
    static MODEL: OnceLock<String> = OnceLock::new();
    let isa = || target().map_or("no usable vectors", |target| target.isa.name());
    MODEL.get_or_init(|| format!("{}, {}", Cpu::host().brand, isa()))
}

fn target() -> Result<&'static Target> {
    static TARGET: OnceLock<Result<Target>> = OnceLock::new();
    let describe = || {
        let Cpu { tuning, caches, .. } = Cpu::host();
        let (l1_bytes, l2_bytes, last_level_bytes) = (caches.l1, caches.l2, caches.l3);
        let isa = choose_isa()?;
        // On Intel's cores the instruction is no faster than widening.
        let multiplies_bf16_pairs =
            isa == Isa::Avx512 && Cpu::host().has(Feature::Avx512Bf16) && tuning.starts_with("znver");
        Ok(Target {
            isa,
            multiplies_bf16_pairs,
            multiplies_byte_quads: isa == Isa::Avx512 && Cpu::host().has(Feature::Avx512Vnni),
            tuning: (*tuning).to_owned(),
            l1_bytes,
            l2_bytes,
            last_level_bytes,
        })
    };
    TARGET.get_or_init(describe).as_ref().map_err(Error::clone)
}

/// Each with its name and the features that it needs, the widest first.
pub(crate) const INSTRUCTION_SETS: [(Isa, &str, &[Feature]); 3] = {
    use Feature::{Avx2, Avx512Bw, Avx512Dq, Avx512F, Avx512Vl, Bmi2, F16c, Fma, Neon};
    [
        (Isa::Avx512, "avx512", &[Avx2, Fma, F16c, Bmi2, Avx512F, Avx512Vl, Avx512Bw, Avx512Dq]),
        (Isa::Avx2, "avx2", &[Avx2, Fma, F16c, Bmi2]),
        (Isa::Neon, "neon", &[Neon]),
    ]
};

fn choose_isa() -> Result<Isa> {
    let usable = || {
        INSTRUCTION_SETS.iter().filter(|(.., needs)| needs.iter().all(|&feature| Cpu::host().has(feature)))
    };
    let wanted = std::env::var_os(ISA_SETTING).filter(|name| !name.is_empty());
    let chosen =
        usable().find(|(_, name, _)| wanted.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(name)));
    chosen.map(|&(isa, ..)| isa).ok_or_else(|| {
        match (&wanted, usable().map(|choice| choice.1).collect::<Vec<_>>()) {
            (Some(wanted), names) if !names.is_empty() => Error::new(
                ErrorKind::Device,
                format!("{ISA_SETTING} is {wanted:?}, which this processor does not offer"),
            )
            .with_help(format!("unset it, or choose from: {}", names.join(", "))),
            _ => Error::new(ErrorKind::Device, "this processor has neither AVX2 with FMA nor NEON")
                .with_help("the `reference` device runs anywhere, slowly"),
        }
    })
}
