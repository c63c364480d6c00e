//! Generates machine code with `llvmlite`, so that Python users need no LLVM of their own.

use std::sync::Arc;
use std::{env, thread};

use pyo3::prelude::*;
use tegula_runtime::Error;
use tegula_runtime::llvm::{self, CodeGenerator, Output, Request};

/// LLVM recurses deeply. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 64 << 20;

struct Llvmlite {
    /// The runtime's own generator, which obeys `TEGULA_LLVM`.
    chosen_library: Arc<dyn CodeGenerator>,
}

/// Loads nothing until a kernel has to be compiled.
pub(crate) fn install() {
    llvm::install(Arc::new(Llvmlite { chosen_library: llvm::generator() }));
}

impl CodeGenerator for Llvmlite {
    fn generate(&self, request: &Request<'_>) -> Result<Vec<u8>, Error> {
        if user_chose_library() {
            return self.chosen_library.generate(request);
        }
        let &Request { ir, triple, cpu, features, output } = request;
        let arguments = (ir, triple, cpu, features, output == Output::Assembly);
        with_module(|module| module.call_method1("generate", arguments)?.extract())
            .map_err(Error::CodeGeneration)
    }

    fn describe(&self) -> String {
        if user_chose_library() {
            return self.chosen_library.describe();
        }
        with_module(|module| module.call_method0("describe")?.extract()).unwrap_or_else(|problem| problem)
    }
}

fn user_chose_library() -> bool {
    env::var_os("TEGULA_LLVM").is_some_and(|path| !path.is_empty())
}

/// Calls into `tegula._llvm`, so the caller must not hold the GIL.
///
/// A thread of its own has a stack large enough, and runs no signal handlers: Ctrl-C stays a
/// `KeyboardInterrupt` for the caller, and does not become a failed compilation.
fn with_module<T: Send>(call: impl FnOnce(&Bound<'_, PyModule>) -> PyResult<T> + Send) -> Result<T, String> {
    let attached = |py: Python<'_>| {
        py.import("tegula._llvm").and_then(|module| call(&module)).map_err(|error| error.to_string())
    };
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("tegula-llvm".to_owned()).stack_size(STACK_BYTES);
        let worker = builder
            .spawn_scoped(scope, || Python::try_attach(attached))
            .map_err(|error| format!("cannot start a thread to compile on: {error}"))?;
        let outcome = worker.join().map_err(|_| "the compiling thread ended without a result")?;
        outcome.ok_or("Python is shutting down")?
    })
}
