//! Tensors of any element type, where a device can reach them.

use tegula::{Arg, Device, Tensor};

use crate::array::{Array, ByteOrder, Layout};
use crate::bytes::Bytes;
use crate::error::Result;

pub(crate) struct Operand {
    device: Device,
    layout: Layout,
    strides: Vec<isize>,
    /// Exactly as large as `layout` says.
    memory: Memory,
}

enum Memory {
    /// Only on a device that works in host memory.
    Shared(Bytes),
    Own(Tensor<u8>),
}

impl Operand {
    pub(crate) fn zeros(device: &Device, layout: &Layout) -> Result<Self> {
        Self::new(device, layout, Memory::Own(Tensor::zeros(device, [layout.byte_count()?])?))
    }

    pub(crate) fn copy_of(device: &Device, array: &Array) -> Result<Self> {
        let tensor = Tensor::from_slice(device, array.bytes(), [array.bytes().len()])?;
        Self::new(device, array.layout(), Memory::Own(tensor))
    }

    /// An operand that is only read, and so need not be a copy.
    pub(crate) fn input(device: &Device, array: &Array) -> Result<Self> {
        if works_in_host_memory(device) {
            return Self::new(device, array.layout(), Memory::Shared(array.bytes().clone()));
        }
        Self::copy_of(device, array)
    }

    fn new(device: &Device, layout: &Layout, memory: Memory) -> Result<Self> {
        Ok(Self { device: device.clone(), layout: layout.clone(), strides: layout.strides()?, memory })
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(super) fn argument(&mut self, is_output: bool) -> Arg<'_> {
        // SAFETY: the operand is borrowed exclusively for as long as the argument lives.
        unsafe { self.lend(is_output) }
    }

    /// # Safety
    ///
    /// While a launch writes through the argument, nothing else may use the operand.
    pub(crate) unsafe fn lend(&self, is_output: bool) -> Arg<'_> {
        let (address, writable) = match &self.memory {
            Memory::Shared(bytes) => (bytes.as_ptr(), false),
            Memory::Own(tensor) => (tensor.view().as_ptr(), is_output),
        };
        let Layout { dtype, shape, .. } = &self.layout;
        // SAFETY: the dense strides reach just the initialised bytes of `memory`, which the device can read.
        // Shared bytes never change, and the caller vouches for our own.
        unsafe {
            Arg::from_raw_parts(&self.device, address.cast_mut(), *dtype, shape, &self.strides, writable)
        }
    }

    pub(crate) fn to_array(&self) -> Result<Array> {
        let bytes = match &self.memory {
            Memory::Shared(bytes) => bytes.clone(),
            Memory::Own(tensor) => Bytes::new(tensor.to_vec()?),
        };
        Array::new(self.layout.clone(), bytes, ByteOrder::NATIVE)
    }

    /// As [`to_array`](Self::to_array), without a copy where the device allows.
    pub(crate) fn into_array(self) -> Result<Array> {
        match self.memory {
            Memory::Own(tensor) if works_in_host_memory(&self.device) && !tensor.is_empty() => {
                Array::new(self.layout, Bytes::new(HostTensor(tensor)), ByteOrder::NATIVE)
            }
            _ => self.to_array(),
        }
    }
}

fn works_in_host_memory(device: &Device) -> bool {
    matches!(device.name(), "cpu" | "reference")
}

/// A tensor that is not empty, on a device that works in host memory.
struct HostTensor(Tensor<u8>);

impl AsRef<[u8]> for HostTensor {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the tensor owns that many initialised bytes of host memory. Launches on its device have
        // finished when they return, and no graph or other launch can get at it.
        unsafe { std::slice::from_raw_parts(self.0.view().as_ptr(), self.0.len()) }
    }
}
