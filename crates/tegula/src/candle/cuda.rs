//! candle's tensors on an NVIDIA card.
//!
//! Asking for a device pointer makes candle's stream wait for other streams' use of the memory. Dropping the guard that
//! comes with it, once the launch is queued, records our use in turn.

use candle_core::cuda::CudaStorageSlice;
use candle_core::cuda::cudarc::driver::{CudaSlice, CudaStream, DevicePtr, DevicePtrMut};
use candle_core::{CudaDevice, CudaStorage};

use super::locks::{Elements, Then, each_type};
use crate::{Device, Result, Stream};

pub(super) fn place_of(card: &CudaDevice) -> Result<(Device, Option<Stream>)> {
    let stream = card.cuda_stream();
    Ok((Device::cuda(stream.context().ordinal())?, Some(Stream::from_raw(stream.cu_stream().addr()))))
}

pub(super) fn read(storage: &CudaStorage, then: Then<'_>) -> Result<()> {
    fn read_slice<T>(slice: &CudaSlice<T>, stream: &CudaStream, then: Then<'_>) -> Result<()> {
        let (address, _record_read) = slice.device_ptr(stream);
        then(on_card::<T>(address, slice.len()))
    }
    each_type!(CudaStorageSlice, &storage.slice, slice => read_slice(slice, &storage.device.cuda_stream(), then))
}

pub(super) fn write(storage: &mut CudaStorage, then: Then<'_>) -> Result<()> {
    fn write_slice<T>(slice: &mut CudaSlice<T>, stream: &CudaStream, then: Then<'_>) -> Result<()> {
        let count = slice.len();
        let (address, _record_write) = slice.device_ptr_mut(stream);
        then(on_card::<T>(address, count))
    }
    each_type!(CudaStorageSlice, &mut storage.slice, slice => write_slice(slice, &storage.device.cuda_stream(), then))
}

fn on_card<T>(address: u64, count: usize) -> Elements {
    Elements { start: std::ptr::without_provenance_mut(address as usize), count, bytes_each: size_of::<T>() }
}
