//! Bounded access to arguments and scratch tensors.

use smallvec::SmallVec;

use super::tile::Cursor;
use crate::{DType, Diagnostic, DiagnosticKind, Scalar, TensorArgument, TensorDef};

/// A strided view whose elements stay accessible while it lives.
pub(super) struct Memory {
    address: *mut u8,
    dtype: DType,
    /// The length and the stride, in elements, of each dimension.
    dimensions: SmallVec<[(usize, isize); 4]>,
    writable: bool,
    /// What `address` points into, for a scratch tensor.
    _storage: Vec<u8>,
}

/// An element inside a tensor.
pub(super) struct Element<'a> {
    memory: &'a Memory,
    address: *mut u8,
    /// The place of its lowest bit in the byte.
    shift: isize,
}

impl Memory {
    /// # Safety
    ///
    /// While the result lives, the view's elements must be readable, writable if `writable`, and free of
    /// races.
    pub(super) unsafe fn of_argument(view: &TensorArgument, writable: bool) -> Self {
        let dimensions = view.shape.iter().copied().zip(view.strides.iter().copied()).collect();
        Self { address: view.address, dtype: view.dtype, dimensions, writable, _storage: Vec::new() }
    }

    pub(super) fn zeroed(tensor: &TensorDef, shape: &[usize]) -> Result<Self, Diagnostic> {
        let mut dimensions = SmallVec::new();
        let mut count = 1_usize;
        for &length in shape.iter().rev() {
            // Only an empty tensor, whose strides are never used, gets past the allocation with a wrapped one.
            dimensions.insert(0, (length, count.cast_signed()));
            count = count.saturating_mul(length);
        }
        let bytes = count.saturating_mul(tensor.dtype.bytes());
        let mut storage = Vec::new();
        if storage.try_reserve_exact(bytes).is_err() {
            let message = format!("there is no memory for a scratch tensor of shape {shape:?}");
            return Err(Diagnostic::new(DiagnosticKind::OutOfMemory, message).at(&tensor.location));
        }
        storage.resize(bytes, 0);
        let address = storage.as_mut_ptr();
        Ok(Self { address, dtype: tensor.dtype, dimensions, writable: true, _storage: storage })
    }

    /// Reads the next index from every cursor, and finds that element if it is inside the tensor.
    pub(super) fn locate(&self, index: &mut [Cursor]) -> Option<Element<'_>> {
        self.element(index.iter_mut().map(Cursor::read_index))
    }

    /// The element at `index`, if that is inside the tensor.
    #[inline]
    pub(super) fn element(&self, index: impl ExactSizeIterator<Item = i64>) -> Option<Element<'_>> {
        let mut inside = index.len() == self.dimensions.len();
        let mut offset = 0_isize;
        for (position, &(length, stride)) in index.zip(&self.dimensions) {
            inside &= usize::try_from(position).is_ok_and(|position| position < length);
            offset = offset.wrapping_add((position as isize).wrapping_mul(stride));
        }
        let (bytes, shift) = match self.dtype.is_packed() {
            true => (offset >> 1, (offset & 1) * 4),
            false => (offset.wrapping_mul(self.dtype.bytes().cast_signed()), 0),
        };
        inside.then(|| Element { memory: self, address: self.address.wrapping_offset(bytes), shift })
    }
}

impl Element<'_> {
    pub(super) fn read(&self) -> Scalar {
        let dtype = self.memory.dtype;
        // SAFETY: `Memory::element` checked every index, so these bytes are one element of a live tensor.
        let bits = unsafe {
            match dtype.bytes() {
                1 => (self.address.read() >> self.shift).into(),
                2 => self.address.cast::<u16>().read_unaligned().into(),
                4 => self.address.cast::<u32>().read_unaligned().into(),
                _ => self.address.cast::<u64>().read_unaligned(),
            }
        };
        Scalar::from_bits(dtype, bits)
    }

    pub(super) fn write(&self, value: Scalar) {
        assert!(self.memory.writable, "the verifier refuses a store to an input");
        let bits = value.bits();
        // SAFETY: as for `read`, and the tensor is writable.
        unsafe {
            match self.memory.dtype.bytes() {
                1 => self.address.write(bits as u8),
                2 => self.address.cast::<u16>().write_unaligned(bits as u16),
                4 => self.address.cast::<u32>().write_unaligned(bits as u32),
                _ => self.address.cast::<u64>().write_unaligned(bits),
            }
        }
    }
}
