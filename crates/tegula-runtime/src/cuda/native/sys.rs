//! The few types and numbers of `cuda.h` that we use, under its own names.
//!
//! A crate of bindings would choose one version of CUDA for the whole program, and clash with candle's choice or the
//! user's. The tests compare these with `cudarc`'s.

#![allow(dead_code, non_camel_case_types, non_snake_case)]

use std::ffi::{c_int, c_void};

pub(super) type CUdevice = c_int;
pub(super) type CUdeviceptr = u64;
pub(super) type CUhostFn = Option<unsafe extern "C" fn(*mut c_void)>;

/// A type of its own for each kind of handle, so that none is passed for another.
macro_rules! handles {
    ($($name:ident)*) => {
        mod opaque {
            $(#[repr(C)] pub(in super::super) struct $name([u8; 0]);)*
        }
        $(pub(super) type $name = *mut opaque::$name;)*
    };
}

handles!(CUcontext CUevent CUfunction CUgraph CUgraphExec CUgraphNode CUmemoryPool CUmodule CUstream CUuserObject);

/// One that the driver writes must list every value.
macro_rules! enums {
    ($($name:ident { $($variant:ident = $value:literal,)* })*) => {
        $(
            #[derive(Clone, Copy)]
            #[repr(u32)]
            pub(super) enum $name { $($variant = $value,)* }
        )*

        #[test]
        fn every_number_is_the_headers() {
            use cudarc::driver::sys as theirs;
            $($(
                // SAFETY: each is an enum or a set of flags, with no padding.
                let number = unsafe { std::mem::transmute::<theirs::$name, u32>(theirs::$name::$variant) };
                assert_eq!($value, number, stringify!($variant));
            )*)*
        }
    };
}

enums! {
    CUresult {
        CUDA_SUCCESS = 0,
        CUDA_ERROR_INVALID_VALUE = 1,
        CUDA_ERROR_OUT_OF_MEMORY = 2,
        CUDA_ERROR_NOT_INITIALIZED = 3,
        CUDA_ERROR_NO_DEVICE = 100,
        CUDA_ERROR_ECC_UNCORRECTABLE = 214,
        CUDA_ERROR_INVALID_PTX = 218,
        CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
        CUDA_ERROR_ILLEGAL_ADDRESS = 700,
        CUDA_ERROR_LAUNCH_TIMEOUT = 702,
        CUDA_ERROR_ASSERT = 710,
        CUDA_ERROR_HARDWARE_STACK_ERROR = 714,
        CUDA_ERROR_ILLEGAL_INSTRUCTION = 715,
        CUDA_ERROR_MISALIGNED_ADDRESS = 716,
        CUDA_ERROR_INVALID_ADDRESS_SPACE = 717,
        CUDA_ERROR_INVALID_PC = 718,
        CUDA_ERROR_LAUNCH_FAILED = 719,
        CUDA_ERROR_MPS_CLIENT_TERMINATED = 810,
        CUDA_ERROR_EXTERNAL_DEVICE = 911,
    }
    CUdevice_attribute {
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
        CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
        CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
    }
    CUfunction_attribute {
        CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3,
        CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    }
    CUjit_option {
        CU_JIT_ERROR_LOG_BUFFER = 5,
        CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6,
    }
    CUevent_flags { CU_EVENT_DEFAULT = 0, }
    CUstream_flags { CU_STREAM_NON_BLOCKING = 1, }
    CUuserObject_flags { CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1, }
    CUstreamCaptureMode {
        CU_STREAM_CAPTURE_MODE_GLOBAL = 0,
        CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
        CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    }
    CUstreamCaptureStatus {
        CU_STREAM_CAPTURE_STATUS_NONE = 0,
        CU_STREAM_CAPTURE_STATUS_ACTIVE = 1,
        CU_STREAM_CAPTURE_STATUS_INVALIDATED = 2,
    }
    CUmemAllocationHandleType { CU_MEM_HANDLE_TYPE_NONE = 0, }
    CUmemAllocationType { CU_MEM_ALLOCATION_TYPE_PINNED = 1, }
    CUmemLocationType { CU_MEM_LOCATION_TYPE_DEVICE = 1, }
    CUmemPool_attribute { CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4, }
    CUtensorMapDataType {
        CU_TENSOR_MAP_DATA_TYPE_UINT8 = 0,
        CU_TENSOR_MAP_DATA_TYPE_UINT16 = 1,
        CU_TENSOR_MAP_DATA_TYPE_UINT32 = 2,
        CU_TENSOR_MAP_DATA_TYPE_UINT64 = 4,
    }
    CUtensorMapFloatOOBfill { CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0, }
    CUtensorMapInterleave { CU_TENSOR_MAP_INTERLEAVE_NONE = 0, }
    CUtensorMapL2promotion { CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2, }
    CUtensorMapSwizzle {
        CU_TENSOR_MAP_SWIZZLE_NONE = 0,
        CU_TENSOR_MAP_SWIZZLE_32B = 1,
        CU_TENSOR_MAP_SWIZZLE_64B = 2,
        CU_TENSOR_MAP_SWIZZLE_128B = 3,
    }
}

#[repr(C)]
pub(super) struct CUmemLocation {
    pub(super) type_: CUmemLocationType,
    pub(super) id: c_int,
}

#[repr(C)]
pub(super) struct CUmemPoolProps {
    pub(super) allocType: CUmemAllocationType,
    pub(super) handleTypes: CUmemAllocationHandleType,
    pub(super) location: CUmemLocation,
    pub(super) win32SecurityAttributes: *mut c_void,
    /// Later versions keep settings here, whose defaults are zero.
    pub(super) reserved: [u8; 64],
}

/// The header of CUDA 13 asks for this alignment, and that of 12 for half.
#[repr(C, align(128))]
pub(super) struct CUtensorMap(pub(super) [u8; 128]);

#[test]
fn every_struct_is_laid_out_as_the_headers() {
    use std::mem::offset_of;

    use cudarc::driver::sys as theirs;
    macro_rules! compare {
        ($name:ident: $($field:ident)*) => {
            assert_eq!(size_of::<$name>(), size_of::<theirs::$name>());
            $(assert_eq!(offset_of!($name, $field), offset_of!(theirs::$name, $field));)*
        };
    }
    compare!(CUmemLocation: type_ id);
    compare!(CUmemPoolProps: allocType handleTypes location win32SecurityAttributes reserved);
    compare!(CUtensorMap:);
}
