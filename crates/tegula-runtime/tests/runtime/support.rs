use tegula_runtime::llvm::{self, Output, Request};
use tegula_runtime::loader::Module;
use tegula_runtime::{Architecture, Error};
pub(crate) use tegula_testing::in_new_process;

pub(crate) const ARCHITECTURES: [Architecture; 2] = [Architecture::X86_64, Architecture::Aarch64];

/// A request for an architecture's oldest processor.
pub(crate) fn request(ir: &str, architecture: Architecture) -> Request<'_> {
    Request { ir, triple: architecture.triple(), cpu: "generic", features: "", output: Output::Object }
}

pub(crate) fn compile(ir: &str, architecture: Architecture) -> Result<Vec<u8>, Error> {
    llvm::generator().generate(&request(ir, architecture))
}

pub(crate) fn load(ir: &str) -> Module {
    Module::load(&compile(ir, Architecture::HOST).unwrap()).unwrap()
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T, Error>, expected: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(expected), "expected {expected:?} in: {message}");
}
