//! NVIDIA's own driver, loaded at run time.

mod api;
mod code;
mod context;
mod sys;
mod work;

use std::ffi::{CStr, c_int};
use std::ptr;
use std::sync::Arc;

use self::api::{Api, call};
use self::context::Current;
use self::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUmemAllocationHandleType, CUmemAllocationType, CUmemLocation,
    CUmemLocationType, CUmemPool_attribute, CUmemPoolProps, CUmemoryPool,
};
use super::{Driver, Properties};
use crate::Error;

const OLDEST_CAPABILITY: u32 = 80;

/// A card's primary context, which it shares with other libraries, and a pool of its own. Neither is ever freed.
struct Native {
    api: &'static Api,
    context: CUcontext,
    pool: CUmemoryPool,
    properties: Properties,
}

// SAFETY: any thread may use a context or a pool, also at the same time.
unsafe impl Send for Native {}
// SAFETY: as above.
unsafe impl Sync for Native {}

/// How many cards the driver offers. Fails if there is no usable driver, or in a child forked after its start.
pub fn count() -> Result<usize, Error> {
    let (api, mut count) = (Api::get()?, 0);
    // SAFETY: the call only writes `count`.
    unsafe { call!(api, cuDeviceGetCount(&raw mut count)) }?;
    Ok(usize::try_from(count).unwrap_or(0))
}

/// Starts to use a card, for as long as the process lives. Call this once for each.
pub fn open(index: usize) -> Result<Arc<dyn Driver>, Error> {
    let (api, count) = (Api::get()?, count()?);
    let Some(ordinal) = c_int::try_from(index).ok().filter(|_| index < count) else {
        return Err(Error::Card(format!(
            "there is no NVIDIA card {index}: the driver offers {count}, counted from 0"
        )));
    };
    let (mut device, mut context) = (0, ptr::null_mut());
    // SAFETY: the call only writes `device`.
    unsafe { call!(api, cuDeviceGet(&raw mut device, ordinal)) }?;
    let properties = describe(api, device)?;
    let Properties { name, capability, .. } = &properties;
    if *capability < OLDEST_CAPABILITY {
        return Err(Error::Card(format!(
            "the {name} is sm_{capability}, and Tegula needs sm_{OLDEST_CAPABILITY} (Ampere) or later"
        )));
    }
    if attribute(api, device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
        return Err(Error::Card(format!(
            "the driver offers no memory pools on the {name}, and Tegula needs them"
        )));
    }
    // SAFETY: the context is live from the first call on, and is released only if nothing keeps it.
    let pool = unsafe {
        call!(api, cuDevicePrimaryCtxRetain(&raw mut context, device))?;
        create_pool(api, context, ordinal).inspect_err(|_| {
            let _ = (api.cuDevicePrimaryCtxRelease_v2)(device);
        })?
    };
    Ok(Arc::new(Native { api, context, pool, properties }))
}

fn describe(api: &Api, device: CUdevice) -> Result<Properties, Error> {
    use CUdevice_attribute as Attribute;
    let (mut name, mut memory_bytes) = ([0_u8; 256], 0);
    // SAFETY: the calls write at most 255 bytes of `name`, and `memory_bytes`.
    unsafe {
        call!(api, cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        call!(api, cuDeviceTotalMem_v2(&raw mut memory_bytes, device))?;
    }
    let get = |which| attribute(api, device, which);
    Ok(Properties {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        capability: 10 * get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        shared_bytes_per_program: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        l2_bytes: get(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
        memory_bytes: memory_bytes as u64,
    })
}

fn attribute(api: &Api, device: CUdevice, which: CUdevice_attribute) -> Result<u32, Error> {
    let mut value = 0;
    // SAFETY: the call only writes `value`.
    unsafe { call!(api, cuDeviceGetAttribute(&raw mut value, which, device)) }?;
    Ok(u32::try_from(value).unwrap_or(0))
}

/// A pool that keeps what is freed. The default pool's settings are not ours to change.
///
/// # Safety
///
/// The context must be live.
unsafe fn create_pool(api: &'static Api, context: CUcontext, ordinal: c_int) -> Result<CUmemoryPool, Error> {
    let properties = CUmemPoolProps {
        allocType: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        handleTypes: CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
        location: CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: ordinal },
        win32SecurityAttributes: ptr::null_mut(),
        reserved: [0; 64],
    };
    let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    let (mut pool, mut kept_bytes) = (ptr::null_mut(), u64::MAX);
    // SAFETY: the caller vouches for the context, and the threshold is a `u64`.
    unsafe {
        let _current = Current::new(api, context)?.relaxed()?;
        call!(api, cuMemPoolCreate(&raw mut pool, &raw const properties))?;
        call!(api, cuMemPoolSetAttribute(pool, threshold, (&raw mut kept_bytes).cast()))?;
    }
    Ok(pool)
}

impl Native {
    /// For calls that only queue work, which a capture allows.
    #[inline]
    fn enter(&self) -> Result<Current, Error> {
        // SAFETY: the context is never released.
        unsafe { Current::new(self.api, self.context) }
    }

    /// For all other calls.
    fn enter_relaxed(&self) -> Result<Current, Error> {
        self.enter()?.relaxed()
    }
}

/// A handle of the driver, from its number.
#[inline]
fn handle<T>(number: usize) -> *mut T {
    ptr::with_exposed_provenance_mut(number)
}
