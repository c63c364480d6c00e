//! The functions of `libcuda`, looked up at run time, so that a missing library or symbol is only an error.

use std::ffi::{CStr, c_char, c_int, c_uchar, c_uint, c_ulonglong, c_void};
use std::ptr;
use std::sync::OnceLock;

use libloading::Library;

use super::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUfunction, CUfunction_attribute, CUgraph,
    CUgraphExec, CUgraphNode, CUhostFn, CUjit_option, CUmemPool_attribute, CUmemPoolProps, CUmemoryPool,
    CUmodule, CUresult, CUstream, CUstreamCaptureMode, CUstreamCaptureStatus, CUtensorMap,
    CUtensorMapDataType, CUtensorMapFloatOOBfill, CUtensorMapInterleave, CUtensorMapL2promotion,
    CUtensorMapSwizzle, CUuserObject,
};
use crate::Error;
use crate::cuda::forked;
use crate::fork::{count_forks, forks};

/// The name without a version belongs to the toolkit, where it may be a stub.
const LIBRARY: &str = "libcuda.so.1";
/// A thousand times the major version of CUDA plus ten times the minor.
const OLDEST_VERSION: c_int = 12_000;

/// What a call returns.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub(super) struct Status(c_uint);

impl Status {
    pub(super) fn is(self, result: CUresult) -> bool {
        self.0 == result as c_uint
    }
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        #[expect(non_snake_case, reason = "these are the driver's names")]
        pub(super) struct Api {
            $(pub(super) $name: unsafe extern "C" fn($($parameter),*) -> Status,)*
            /// That of the process which started the driver.
            forks: u64,
        }

        /// It compiles only if `cudarc` has each function, with as many parameters and each of the same size.
        #[cfg(test)]
        #[allow(dead_code, clippy::missing_transmute_annotations, clippy::useless_transmute)]
        fn check_signatures() {
            fn any<T>() -> T {
                unreachable!()
            }
            // SAFETY: nothing calls this.
            unsafe { $(cudarc::driver::sys::$name($(std::mem::transmute(any::<$parameter>())),*);)* }
        }

        impl Api {
            fn find(library: &'static Library) -> Result<Self, Error> {
                // SAFETY: each type is that of the symbol, and the library is never unloaded.
                unsafe { Ok(Self { $($name: symbol(library, stringify!($name))?,)* forks: forks() }) }
            }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut CUdevice, c_int);
    cuDeviceGetName(*mut c_char, c_int, CUdevice);
    cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
    cuDeviceTotalMem_v2(*mut usize, CUdevice);
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    cuDevicePrimaryCtxRelease_v2(CUdevice);
    cuCtxGetCurrent(*mut CUcontext);
    cuCtxPushCurrent_v2(CUcontext);
    cuCtxPopCurrent_v2(*mut CUcontext);
    cuThreadExchangeStreamCaptureMode(*mut CUstreamCaptureMode);

    cuStreamCreate(*mut CUstream, c_uint);
    cuStreamSynchronize(CUstream);
    cuStreamGetId(CUstream, *mut c_ulonglong);
    cuStreamWaitEvent(CUstream, CUevent, c_uint);
    cuEventCreate(*mut CUevent, c_uint);
    cuEventRecord(CUevent, CUstream);
    cuEventSynchronize(CUevent);
    cuEventElapsedTime(*mut f32, CUevent, CUevent);
    cuEventDestroy_v2(CUevent);

    cuMemPoolCreate(*mut CUmemoryPool, *const CUmemPoolProps);
    cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, *mut c_void);
    cuMemPoolTrimTo(CUmemoryPool, usize);
    cuMemAllocFromPoolAsync(*mut CUdeviceptr, usize, CUmemoryPool, CUstream);
    cuMemFreeAsync(CUdeviceptr, CUstream);
    cuMemsetD8Async(CUdeviceptr, c_uchar, usize, CUstream);
    cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream);
    cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream);

    cuModuleLoadData(*mut CUmodule, *const c_void);
    cuModuleLoadDataEx(*mut CUmodule, *const c_void, c_uint, *mut CUjit_option, *mut *mut c_void);
    cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
    cuFuncGetAttribute(*mut c_int, CUfunction_attribute, CUfunction);
    cuFuncSetAttribute(CUfunction, CUfunction_attribute, c_int);
    cuTensorMapEncodeTiled(
        *mut CUtensorMap, CUtensorMapDataType, u32, *mut c_void, *const u64, *const u64, *const u32, *const u32,
        CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill
    );
    cuLaunchKernel(
        CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void,
        *mut *mut c_void
    );

    cuStreamBeginCapture_v2(CUstream, CUstreamCaptureMode);
    cuStreamEndCapture(CUstream, *mut CUgraph);
    cuStreamGetCaptureInfo_v2(
        CUstream, *mut CUstreamCaptureStatus, *mut u64, *mut CUgraph, *mut *const CUgraphNode, *mut usize
    );
    cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, c_ulonglong);
    cuGraphLaunch(CUgraphExec, CUstream);
    cuGraphDestroy(CUgraph);
    cuGraphExecDestroy(CUgraphExec);
    cuUserObjectCreate(*mut CUuserObject, *mut c_void, CUhostFn, c_uint, c_uint);
    cuUserObjectRelease(CUuserObject, c_uint);
    cuGraphRetainUserObject(CUgraph, CUuserObject, c_uint, c_uint);
}

/// Calls a function of an [`Api`], and turns its failure into an [`Error`].
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $api.check(stringify!($name), ($api.$name)($($argument),*))
    };
}
pub(super) use call;

/// Gives the text for a status. It is not among the [`functions`], whose parameter could not hold a new code.
type Describe = unsafe extern "C" fn(Status, *mut *const c_char) -> Status;

static DESCRIBE: OnceLock<Describe> = OnceLock::new();

impl Api {
    /// The started driver.
    pub(super) fn get() -> Result<&'static Self, Error> {
        static API: OnceLock<Result<Api, Error>> = OnceLock::new();
        let api = API.get_or_init(Self::start).as_ref().map_err(Error::clone)?;
        if api.forks == forks() { Ok(api) } else { Err(forked()) }
    }

    fn start() -> Result<Self, Error> {
        // SAFETY: loading NVIDIA's driver runs nothing that has preconditions.
        let library = unsafe { Library::new(LIBRARY) }.map_err(|error| {
            let reason = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Error::Card(format!("no NVIDIA driver was found ({reason})"))
        })?;
        let library: &'static Library = Box::leak(Box::new(library));
        let mut version = 0;
        // SAFETY: these are the types of the symbols. If the call fails, the version stays too old.
        unsafe {
            let get: unsafe extern "C" fn(*mut c_int) -> Status = symbol(library, "cuDriverGetVersion")?;
            let _ = get(&raw mut version);
            let _ = DESCRIBE.set(symbol(library, "cuGetErrorString")?);
        }
        if version < OLDEST_VERSION {
            return Err(Error::Card(format!(
                "the NVIDIA driver is too old: it offers CUDA {}.{}, and Tegula needs 12.0 (driver 525) or later",
                version / 1000,
                version % 1000 / 10
            )));
        }
        count_forks();
        let api = Self::find(library)?;
        // SAFETY: the flags must be zero.
        match unsafe { (api.cuInit)(0) } {
            status if status.is(CUresult::CUDA_ERROR_NO_DEVICE) => {
                Err(Error::Card("the NVIDIA driver finds no card that this process may use".to_owned()))
            }
            // So the driver answers if another library started it before a fork.
            status if status.is(CUresult::CUDA_ERROR_NOT_INITIALIZED) => {
                Err(Error::Card(format!("the NVIDIA driver did not start. One cause is that {}", forked())))
            }
            status => api.check("cuInit", status).map(|()| api),
        }
    }

    #[inline]
    pub(super) fn check(&self, function: &str, status: Status) -> Result<(), Error> {
        if status.is(CUresult::CUDA_SUCCESS) { Ok(()) } else { Err(failure(function, status)) }
    }
}

/// # Safety
///
/// `F` must be the type of a pointer to the function.
unsafe fn symbol<F: Copy>(library: &'static Library, name: &str) -> Result<F, Error> {
    // SAFETY: the caller's promise is the same.
    let found = unsafe { library.get::<F>(name.as_bytes()) };
    found
        .map(|symbol| *symbol)
        .map_err(|_| Error::Card(format!("the NVIDIA driver is too old: it lacks {name}")))
}

#[cold]
fn failure(function: &str, status: Status) -> Error {
    // After one of these, the driver fails every call with it.
    let lasting = [
        CUresult::CUDA_ERROR_ASSERT,
        CUresult::CUDA_ERROR_ECC_UNCORRECTABLE,
        CUresult::CUDA_ERROR_EXTERNAL_DEVICE,
        CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR,
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS,
        CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION,
        CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE,
        CUresult::CUDA_ERROR_INVALID_PC,
        CUresult::CUDA_ERROR_LAUNCH_FAILED,
        CUresult::CUDA_ERROR_LAUNCH_TIMEOUT,
        CUresult::CUDA_ERROR_MISALIGNED_ADDRESS,
        CUresult::CUDA_ERROR_MPS_CLIENT_TERMINATED,
    ];
    let mut text = ptr::null();
    // SAFETY: the function gives a static string, or null for a code that it does not know.
    let text = unsafe {
        let _ = DESCRIBE.get().map(|describe| describe(status, &raw mut text));
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    let cause = format!("{} (CUDA error {})", text.to_string_lossy(), status.0);
    Error::Card(if lasting.into_iter().any(|result| status.is(result)) {
        format!("earlier work on the GPU failed, and this process can no longer use it: {cause}")
    } else {
        format!("the NVIDIA driver refused {function}: {cause}")
    })
}
