//! The part of LLVM's C interface that compiling needs, looked up in a shared library.

use std::error::Error as _;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr;
use std::sync::OnceLock;

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};

use super::{OLDEST_VERSION, supervise};
use crate::Architecture;

/// Any of LLVM's opaque references.
pub(super) type Handle = *mut c_void;
/// Text that LLVM borrows.
type Text = *const c_char;
/// Text that LLVM allocated, for the caller to dispose of.
pub(super) type Message = *mut c_char;
/// Zero for success.
type Status = c_int;

pub(super) const OPTIMISATION_DEFAULT: c_int = 2;
pub(super) const RELOCATION_PIC: c_int = 2;
pub(super) const CODE_MODEL_SMALL: c_int = 3;
pub(super) const FILE_ASSEMBLY: c_int = 0;
pub(super) const FILE_OBJECT: c_int = 1;
pub(super) const VERIFIER_RETURNS_STATUS: c_int = 2;
pub(super) const SEVERITY_ERROR: c_int = 0;

macro_rules! functions {
    ($(fn $name:ident($($parameter:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Functions {
            $(pub(super) $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Functions {
            fn look_up(library: &Library) -> Result<Self, String> {
                // SAFETY: each signature is that of LLVM's C headers, in every version accepted.
                unsafe { Ok(Self { $($name: function(library, stringify!($name))?,)* }) }
            }
        }
    };
}

functions! {
    fn LLVMInstallFatalErrorHandler(unsafe extern "C" fn(Text));
    fn LLVMParseCommandLineOptions(c_int, *const Text, Text);
    fn LLVMDisposeMessage(Message);

    fn LLVMContextCreate() -> Handle;
    fn LLVMContextDispose(Handle);
    fn LLVMContextSetDiagnosticHandler(Handle, unsafe extern "C" fn(Handle, *mut c_void), *mut c_void);
    fn LLVMGetDiagInfoSeverity(Handle) -> c_int;
    fn LLVMGetDiagInfoDescription(Handle) -> Message;

    fn LLVMCreateMemoryBufferWithMemoryRange(Text, usize, Text, c_int) -> Handle;
    fn LLVMGetBufferStart(Handle) -> *const u8;
    fn LLVMGetBufferSize(Handle) -> usize;
    fn LLVMDisposeMemoryBuffer(Handle);

    fn LLVMSetTarget(Handle, Text);
    fn LLVMSetModuleDataLayout(Handle, Handle);
    fn LLVMVerifyModule(Handle, c_int, *mut Message) -> Status;
    fn LLVMDisposeModule(Handle);

    fn LLVMCreatePassBuilderOptions() -> Handle;
    fn LLVMDisposePassBuilderOptions(Handle);
    fn LLVMRunPasses(Handle, Text, Handle, Handle) -> Handle;
    fn LLVMGetErrorMessage(Handle) -> Message;
    fn LLVMDisposeErrorMessage(Message);

    fn LLVMGetTargetFromTriple(Text, *mut Handle, *mut Message) -> Status;
    fn LLVMCreateTargetMachine(Handle, Text, Text, Text, c_int, c_int, c_int) -> Handle;
    fn LLVMDisposeTargetMachine(Handle);
    fn LLVMCreateTargetDataLayout(Handle) -> Handle;
    fn LLVMDisposeTargetData(Handle);
    fn LLVMTargetMachineEmitToMemoryBuffer(Handle, Handle, c_int, *mut Message, *mut Handle) -> Status;
}

/// LLVM 22 deprecates the function that disposes of its buffer, for one that does not.
pub(super) struct Parser {
    pub(super) parse: unsafe extern "C" fn(Handle, Handle, *mut Handle, *mut Message) -> Status,
    pub(super) takes_buffer: bool,
}

impl Parser {
    fn look_up(library: &Library) -> Result<Self, String> {
        let named = |name, takes_buffer| {
            // SAFETY: both functions have this signature.
            unsafe { function(library, name) }.map(|parse| Self { parse, takes_buffer })
        };
        named("LLVMParseIRInContext2", false).or_else(|_| named("LLVMParseIRInContext", true))
    }
}

/// A loaded library.
pub(super) struct Api {
    pub(super) functions: Functions,
    pub(super) parser: Parser,
    pub(super) version: [u32; 3],
    library: Library,
    targets: OnceLock<Vec<Architecture>>,
}

impl Api {
    /// Loads a library for good, or says why it will not do.
    pub(super) fn load(path: &Path) -> Result<&'static Self, String> {
        // SAFETY: loading runs the library's initialisers. It is one that the user named or installed
        // as LLVM, and `RTLD_LOCAL` keeps its symbols from any other LLVM in the process.
        let library = unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_LOCAL) }
            .map_err(|error| error.source().map_or_else(|| error.to_string(), ToString::to_string))?;
        let version = version(&library)?;
        let (functions, parser) = (Functions::look_up(&library)?, Parser::look_up(&library)?);
        // SAFETY: the handler is a function of this crate, and may be called on any thread.
        unsafe { (functions.LLVMInstallFatalErrorHandler)(supervise::on_fatal_error) };
        Ok(Box::leak(Box::new(Self { functions, parser, version, library, targets: OnceLock::new() })))
    }

    /// Makes sure that the library is ready to generate code for `architecture`.
    pub(super) fn require(&self, architecture: Architecture) -> Result<(), String> {
        // LLVM's registry of targets must not change while another thread compiles, so all are
        // registered before the first compilation. Their tables are only touched when they are used.
        let targets = self.targets.get_or_init(|| {
            let known = [(Architecture::X86_64, "X86"), (Architecture::Aarch64, "AArch64")];
            let present = known.into_iter().filter(|(_, name)| self.register(name).is_ok());
            let targets = present.map(|(architecture, _)| architecture).collect();
            self.prefer_intel_syntax();
            targets
        });
        if targets.contains(&architecture) {
            Ok(())
        } else {
            Err(format!("this LLVM was built without the {architecture} target"))
        }
    }

    fn register(&self, target: &str) -> Result<(), String> {
        for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
            let name = format!("LLVMInitialize{target}{part}");
            // SAFETY: these functions take and return nothing, and no compilation has begun.
            unsafe { function::<unsafe extern "C" fn()>(&self.library, &name)?() };
        }
        Ok(())
    }

    fn prefer_intel_syntax(&self) {
        let arguments = [c"tegula".as_ptr(), c"-x86-asm-syntax=intel".as_ptr()];
        // SAFETY: two static C strings. This entry point ignores an option that it does not know.
        unsafe { (self.functions.LLVMParseCommandLineOptions)(2, arguments.as_ptr(), c"".as_ptr()) };
    }
}

fn version(library: &Library) -> Result<[u32; 3], String> {
    type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);
    // SAFETY: this is the function's signature since LLVM 16, which added it.
    let get_version = unsafe { function::<GetVersion>(library, "LLVMGetVersion") }
        .map_err(|_| format!("it is not LLVM, or is older than version {OLDEST_VERSION}"))?;
    let mut version = [0; 3];
    let [major, minor, patch] = version.each_mut().map(ptr::from_mut);
    // SAFETY: three pointers to locals.
    unsafe { get_version(major, minor, patch) };
    if version[0] < OLDEST_VERSION {
        return Err(format!("it is LLVM {}, older than version {OLDEST_VERSION}", version[0]));
    }
    Ok(version)
}

/// # Safety
/// `Signature` must be the function's type, and the result must not be called once `library` is dropped.
unsafe fn function<Signature: Copy>(library: &Library, name: &str) -> Result<Signature, String> {
    // SAFETY: the caller vouches for the type.
    let symbol = unsafe { library.get::<Signature>(name) };
    symbol.map(|symbol| *symbol).map_err(|_| format!("it has no function {name}"))
}
