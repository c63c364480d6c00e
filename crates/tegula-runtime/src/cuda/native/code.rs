//! Loading code, and encoding the tensor maps that it takes.

use std::ffi::{CStr, CString, c_int};
use std::ptr;

use super::api::call;
use super::sys::{
    CUfunction_attribute, CUjit_option, CUresult, CUtensorMap, CUtensorMapDataType, CUtensorMapFloatOOBfill,
    CUtensorMapInterleave, CUtensorMapL2promotion, CUtensorMapSwizzle,
};
use super::{Native, handle};
use crate::Error;
use crate::cuda::{Function, Module, TensorMap, Usage};

const LOG_BYTES: usize = 16 << 10;

impl Native {
    /// The driver compiles the PTX, and keeps the result in a disk cache of its own.
    ///
    /// Only its linker (`cuLinkAddData`) would give us a cubin to keep. But that compiles relocatable code, in
    /// which `setmaxnreg` is ignored, so that accumulators spill and `wgmma` is serialised.
    pub(super) fn load_ptx(&self, ptx: &str) -> Result<Module, Error> {
        let ptx = c_string(ptx)?;
        let (_current, mut module) = (self.enter_relaxed()?, ptr::null_mut());
        // SAFETY: the text ends with a zero, and the call only writes `module`.
        let status = unsafe { (self.api.cuModuleLoadData)(&raw mut module, ptx.as_ptr().cast()) };
        if status.is(CUresult::CUDA_ERROR_INVALID_PTX) {
            return Err(Error::Ptx(self.log_of(&ptx)));
        }
        if status.is(CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
            return Err(Error::Card(format!(
                "the NVIDIA driver is too old for this kernel: {}",
                self.log_of(&ptx)
            )));
        }
        if status.is(CUresult::CUDA_ERROR_OUT_OF_MEMORY) {
            return Err(Error::OutOfCardMemory { bytes: ptx.count_bytes() as u64 });
        }
        self.api.check("cuModuleLoadData", status)?;
        Ok(Module(module.expose_provenance()))
    }

    /// Compiles text that has just failed once more, to learn why.
    #[cold]
    fn log_of(&self, ptx: &CStr) -> String {
        let (mut log, mut module) = (vec![0_u8; LOG_BYTES + 1], ptr::null_mut());
        let mut options =
            [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        // A number goes in the place of a pointer.
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
        let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
        // SAFETY: there are two options and two values, and the log has the room that they state.
        let _ = unsafe {
            (self.api.cuModuleLoadDataEx)(&raw mut module, ptx.as_ptr().cast(), 2, options, values)
        };
        CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().trim_end().to_owned()
    }

    /// # Safety
    ///
    /// The module must be one of this card's.
    pub(super) unsafe fn find_function(
        &self,
        module: Module,
        name: &str,
        shared_bytes: u32,
    ) -> Result<Function, Error> {
        let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let (name, needed) = (c_string(name)?, c_int::try_from(shared_bytes).unwrap_or(c_int::MAX));
        let (_current, mut function, mut allowed) = (self.enter_relaxed()?, ptr::null_mut(), 0);
        // SAFETY: the caller vouches for the module, and the name ends with a zero.
        unsafe {
            call!(self.api, cuModuleGetFunction(&raw mut function, handle(module.0), name.as_ptr()))?;
            call!(self.api, cuFuncGetAttribute(&raw mut allowed, limit, function))?;
            if allowed < needed {
                call!(self.api, cuFuncSetAttribute(function, limit, needed))?;
            }
        }
        Ok(Function(function.expose_provenance()))
    }

    /// # Safety
    ///
    /// The function must be one of this card's.
    pub(super) unsafe fn usage_of(&self, function: Function) -> Result<Usage, Error> {
        let _current = self.enter_relaxed()?;
        let ask = |attribute| -> Result<u32, Error> {
            let mut value = 0;
            // SAFETY: the caller vouches for the function, and the call only writes `value`.
            unsafe { call!(self.api, cuFuncGetAttribute(&raw mut value, attribute, handle(function.0))) }?;
            Ok(u32::try_from(value).unwrap_or(0))
        };
        Ok(Usage {
            registers: ask(CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            local_bytes: ask(CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
        })
    }

    pub(super) fn encode_tensor_map(&self, map: &TensorMap) -> Result<[u8; 128], Error> {
        let impossible = || Error::Card(format!("no tensor map can describe {map:?}"));
        // Copies keep bits, so only the width of the type matters.
        let element = match map.element_bytes {
            1 => CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT8,
            2 => CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT16,
            4 => CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT32,
            8 => CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT64,
            _ => return Err(impossible()),
        };
        let swizzle = match map.swizzle_bytes {
            0 => CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
            32 => CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_32B,
            64 => CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_64B,
            128 => CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
            _ => return Err(impossible()),
        };
        if !(1..=5).contains(&map.rank) {
            return Err(impossible());
        }
        // The driver's box includes the positions that are stepped over.
        let spans: [u32; 5] =
            std::array::from_fn(|number| map.box_extents[number].saturating_mul(map.steps[number]));
        let _current = self.enter()?;
        let mut encoded = CUtensorMap([0; 128]);
        // SAFETY: each array has room for the rank. The address is not read.
        let status = unsafe {
            (self.api.cuTensorMapEncodeTiled)(
                &raw mut encoded,
                element,
                map.rank,
                handle(map.address as usize),
                map.extents.as_ptr(),
                map.strides.as_ptr(),
                spans.as_ptr(),
                map.steps.as_ptr(),
                CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                swizzle,
                CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        };
        if status.is(CUresult::CUDA_ERROR_INVALID_VALUE) {
            return Err(impossible());
        }
        self.api.check("cuTensorMapEncodeTiled", status).map(|()| encoded.0)
    }
}

fn c_string(text: &str) -> Result<CString, Error> {
    CString::new(text).map_err(|_| Error::Ptx("the text holds a zero byte".to_owned()))
}
