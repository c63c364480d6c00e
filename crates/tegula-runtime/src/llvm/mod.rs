//! Turns LLVM IR text into machine code, with an LLVM that is found and loaded at run time.

mod api;
mod compile;
mod search;
mod supervise;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use crate::Error;
use api::Api;

/// The passes that run before instruction selection. The IR arrives in SSA form, vectorised and unrolled.
pub const PIPELINE: &str = "function(early-cse,simplifycfg)";

/// The oldest major version of LLVM that is accepted.
pub const OLDEST_VERSION: u32 = 19;

/// A module to compile, and the processor to compile it for.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The module as text. Its own triple and data layout, if any, are replaced.
    pub ir: &'a str,
    /// The target triple, such as [`Architecture::triple`](crate::Architecture::triple) gives.
    pub triple: &'a str,
    /// LLVM's name for the processor, such as `x86-64` or `generic`.
    pub cpu: &'a str,
    /// Features beyond the processor's own, such as `+avx2,+fma`.
    pub features: &'a str,
    /// What to produce.
    pub output: Output,
}

/// The form of generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// A relocatable object.
    Object,
    /// Assembly text, for people.
    Assembly,
}

/// Something that compiles LLVM IR: it runs [`PIPELINE`], then generates position-independent code in
/// the small code model at optimisation level 2.
pub trait CodeGenerator: Send + Sync {
    /// Compiles one module. Many threads may call this at once.
    fn generate(&self, request: &Request<'_>) -> Result<Vec<u8>, Error>;

    /// Says in a line which LLVM this is. That may load it, so it has no place in a cache key.
    fn describe(&self) -> String;
}

static INSTALLED: RwLock<Option<Arc<dyn CodeGenerator>>> = RwLock::new(None);

/// The process's code generator: the one last [installed](install), or else one that looks for LLVM when
/// it is first used.
pub fn generator() -> Arc<dyn CodeGenerator> {
    let installed = INSTALLED.read().unwrap_or_else(PoisonError::into_inner).clone();
    installed.unwrap_or_else(|| Arc::new(OnDemand))
}

/// Makes `generator` the process's code generator.
pub fn install(generator: Arc<dyn CodeGenerator>) {
    *INSTALLED.write().unwrap_or_else(PoisonError::into_inner) = Some(generator);
}

/// A `libLLVM` shared library, which stays loaded until the process ends.
pub struct Llvm {
    api: &'static Api,
    path: PathBuf,
}

impl Llvm {
    /// The library that `TEGULA_LLVM` names, or else the Rust toolchain's, or else the system's.
    /// Only the first call searches.
    pub fn find() -> Result<&'static Self, Error> {
        static FOUND: OnceLock<Result<Llvm, Error>> = OnceLock::new();
        FOUND.get_or_init(search::find).as_ref().map_err(Error::clone)
    }

    /// The file that was loaded.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl CodeGenerator for Llvm {
    fn generate(&self, request: &Request<'_>) -> Result<Vec<u8>, Error> {
        let api = self.api;
        compile::Compilation::new(request)
            .and_then(|compilation| supervise::run(move || compilation.run(api)))
            .map_err(Error::CodeGeneration)
    }

    fn describe(&self) -> String {
        let [major, minor, patch] = self.api.version;
        format!("LLVM {major}.{minor}.{patch} ({})", self.path.display())
    }
}

struct OnDemand;

impl CodeGenerator for OnDemand {
    fn generate(&self, request: &Request<'_>) -> Result<Vec<u8>, Error> {
        Llvm::find()?.generate(request)
    }

    fn describe(&self) -> String {
        Llvm::find().map_or_else(|error| error.to_string(), Llvm::describe)
    }
}
