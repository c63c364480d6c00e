//! One compilation: parse, verify, optimise, emit. Each has an LLVM context of its own.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_void};
use std::{ptr, slice};

use super::api::{self, Api, Functions, Handle, Message};
use super::{Output, PIPELINE, Request};
use crate::Architecture;

/// A request in the form that C reads, owned so that it can move to another thread.
pub(super) struct Compilation {
    architecture: Architecture,
    ir: CString,
    triple: CString,
    cpu: CString,
    features: CString,
    output: Output,
}

impl Compilation {
    pub(super) fn new(request: &Request<'_>) -> Result<Self, String> {
        let architecture = Architecture::of_triple(request.triple)
            .ok_or_else(|| format!("the target {:?} is neither x86_64 nor aarch64", request.triple))?;
        Ok(Self {
            architecture,
            ir: c_string(request.ir)?,
            triple: c_string(request.triple)?,
            cpu: c_string(request.cpu)?,
            features: c_string(request.features)?,
            output: request.output,
        })
    }

    pub(super) fn run(&self, api: &Api) -> Result<Vec<u8>, String> {
        api.require(self.architecture)?;
        let llvm = &api.functions;
        let machine = self.target_machine(llvm)?;

        // Locals are dropped in reverse: the module, then its context, then what the context points to.
        let diagnostics = Diagnostics { llvm, errors: RefCell::default() };
        // SAFETY: a new context, which `diagnostics` outlives and which stays on this thread.
        let context = unsafe {
            let context = Owned::new((llvm.LLVMContextCreate)(), llvm.LLVMContextDispose);
            let state = ptr::from_ref(&diagnostics).cast_mut().cast();
            (llvm.LLVMContextSetDiagnosticHandler)(context.handle, on_diagnostic, state);
            context
        };
        let module = self.parse(api, &context)?;
        self.retarget_and_verify(llvm, &module, &machine)?;
        optimise(llvm, &module, &machine)?;
        let code = self.emit(llvm, &module, &machine)?;

        // After some errors LLVM carries on and emits code that is wrong.
        let errors = diagnostics.errors.borrow();
        if errors.is_empty() { Ok(code) } else { Err(errors.join("\n")) }
    }

    fn target_machine(&self, llvm: &Functions) -> Result<Owned, String> {
        let mut target = ptr::null_mut();
        // SAFETY: the strings outlive the calls, and `target` is used only once it has been found.
        unsafe {
            let triple = self.triple.as_ptr();
            checked(llvm, |message| (llvm.LLVMGetTargetFromTriple)(triple, &mut target, message))?;
            let machine = (llvm.LLVMCreateTargetMachine)(
                target,
                triple,
                self.cpu.as_ptr(),
                self.features.as_ptr(),
                api::OPTIMISATION_DEFAULT,
                api::RELOCATION_PIC,
                api::CODE_MODEL_SMALL,
            );
            if machine.is_null() {
                return Err(format!("there is no code generator for {:?}", self.triple));
            }
            Ok(Owned::new(machine, llvm.LLVMDisposeTargetMachine))
        }
    }

    fn parse(&self, api: &Api, context: &Owned) -> Result<Owned, String> {
        let (llvm, mut module) = (&api.functions, ptr::null_mut());
        // SAFETY: the buffer borrows text that ends in the NUL which the lexer needs. A parser that takes
        // the buffer disposes of it whether or not it succeeds.
        unsafe {
            let (text, length) = (self.ir.as_ptr(), self.ir.count_bytes());
            let buffer = (llvm.LLVMCreateMemoryBufferWithMemoryRange)(text, length, c"kernel".as_ptr(), 1);
            let _ours = (!api.parser.takes_buffer).then(|| Owned::new(buffer, llvm.LLVMDisposeMemoryBuffer));
            checked(llvm, |message| (api.parser.parse)(context.handle, buffer, &mut module, message))?;
            Ok(Owned::new(module, llvm.LLVMDisposeModule))
        }
    }

    fn retarget_and_verify(&self, llvm: &Functions, module: &Owned, machine: &Owned) -> Result<(), String> {
        // SAFETY: the handles are live, and the module copies the triple and the layout.
        unsafe {
            let layout = (llvm.LLVMCreateTargetDataLayout)(machine.handle);
            let layout = Owned::new(layout, llvm.LLVMDisposeTargetData);
            (llvm.LLVMSetTarget)(module.handle, self.triple.as_ptr());
            (llvm.LLVMSetModuleDataLayout)(module.handle, layout.handle);
            checked(llvm, |message| {
                (llvm.LLVMVerifyModule)(module.handle, api::VERIFIER_RETURNS_STATUS, message)
            })
        }
    }

    fn emit(&self, llvm: &Functions, module: &Owned, machine: &Owned) -> Result<Vec<u8>, String> {
        let kind = match self.output {
            Output::Object => api::FILE_OBJECT,
            Output::Assembly => api::FILE_ASSEMBLY,
        };
        let emit = llvm.LLVMTargetMachineEmitToMemoryBuffer;
        let mut buffer = ptr::null_mut();
        // SAFETY: the handles are live. LLVM makes a buffer even when it fails, and its bytes are copied
        // before it is disposed of.
        unsafe {
            let emitted =
                checked(llvm, |message| emit(machine.handle, module.handle, kind, message, &mut buffer));
            let buffer = Owned::new(buffer, llvm.LLVMDisposeMemoryBuffer);
            emitted?;
            let start = (llvm.LLVMGetBufferStart)(buffer.handle);
            Ok(slice::from_raw_parts(start, (llvm.LLVMGetBufferSize)(buffer.handle)).to_vec())
        }
    }
}

fn optimise(llvm: &Functions, module: &Owned, machine: &Owned) -> Result<(), String> {
    let pipeline = c_string(PIPELINE)?;
    // SAFETY: the handles are live, and asking for an error's message consumes the error.
    unsafe {
        let options = Owned::new((llvm.LLVMCreatePassBuilderOptions)(), llvm.LLVMDisposePassBuilderOptions);
        let error = (llvm.LLVMRunPasses)(module.handle, pipeline.as_ptr(), machine.handle, options.handle);
        if error.is_null() {
            return Ok(());
        }
        Err(take_message((llvm.LLVMGetErrorMessage)(error), llvm.LLVMDisposeErrorMessage))
    }
}

fn c_string(text: &str) -> Result<CString, String> {
    CString::new(text).map_err(|_| "the request holds a NUL byte".to_owned())
}

/// An LLVM object that is disposed of when dropped.
struct Owned {
    handle: Handle,
    dispose: unsafe extern "C" fn(Handle),
}

impl Owned {
    /// # Safety
    /// Nothing else may own `handle`, and `dispose` must be the function for its type.
    unsafe fn new(handle: Handle, dispose: unsafe extern "C" fn(Handle)) -> Self {
        Self { handle, dispose }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: see `new`. Disposing is C++'s `delete`, which accepts null.
        unsafe { (self.dispose)(self.handle) }
    }
}

/// Makes a call that returns a status and may leave a message, even on success.
///
/// # Safety
/// `call` must leave its argument alone, or store a message from LLVM there.
unsafe fn checked(llvm: &Functions, call: impl FnOnce(*mut Message) -> i32) -> Result<(), String> {
    let mut message = ptr::null_mut();
    let status = call(&mut message);
    // SAFETY: null, or a message that is now ours.
    let message = unsafe { take_message(message, llvm.LLVMDisposeMessage) };
    if status == 0 { Ok(()) } else { Err(message) }
}

/// # Safety
/// `message` must be null, or a C string that `dispose` frees and nothing else uses.
unsafe fn take_message(message: Message, dispose: unsafe extern "C" fn(Message)) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: the text is copied before it is freed.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().trim_end().to_owned();
        dispose(message);
        text
    }
}

/// Collects a context's errors. Left to itself, LLVM would print the first and end the process.
struct Diagnostics<'a> {
    llvm: &'a Functions,
    errors: RefCell<Vec<String>>,
}

unsafe extern "C" fn on_diagnostic(diagnostic: Handle, state: *mut c_void) {
    // SAFETY: `state` is what `run` registered, and LLVM lends the diagnostic for this call.
    unsafe {
        let Diagnostics { llvm, errors } = &*state.cast::<Diagnostics<'_>>();
        if (llvm.LLVMGetDiagInfoSeverity)(diagnostic) == api::SEVERITY_ERROR {
            let description = (llvm.LLVMGetDiagInfoDescription)(diagnostic);
            errors.borrow_mut().push(take_message(description, llvm.LLVMDisposeMessage));
        }
    }
}
