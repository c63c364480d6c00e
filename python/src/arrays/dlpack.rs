//! Reads any array that speaks DLPack.

use std::ffi::{c_int, c_void};
use std::ptr;

use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDeviceType, DLPACK_MAJOR_VERSION, DLPackExchangeAPI,
    DLPackExchangeAPIHeader, DLTensor,
};
use dlpark::python::{ImportedDlpack, from_dlpack};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use tegula::{DType, Stream};

use super::{Access, Array, Place, read_only};
use crate::errors::Refusal;

/// The functions of DLPack's C exchange API that neither allocate nor run Python code.
#[derive(Clone, Copy)]
pub(super) struct Exchange {
    view: unsafe extern "C" fn(*mut c_void, *mut DLTensor) -> c_int,
    stream: unsafe extern "C" fn(DLDeviceType, i32, *mut *mut c_void) -> c_int,
}

impl Exchange {
    /// `dlpark` has a wrapper too, but it asks for a stream with each array, even on the CPU.
    pub(super) fn offered_by(class: &Bound<'_, PyAny>) -> Option<Self> {
        let capsule = class.getattr("__dlpack_c_exchange_api__").ok()?.cast_into::<PyCapsule>().ok()?;
        let table = capsule.pointer_checked(Some(c"dlpack_exchange_api")).ok()?;
        // SAFETY: every version of the table starts with this header, which says what follows it.
        let table = unsafe {
            let is_known =
                table.cast::<DLPackExchangeAPIHeader>().as_ref().version.major == DLPACK_MAJOR_VERSION;
            is_known.then(|| table.cast::<DLPackExchangeAPI>().as_ref())?
        };
        Some(Self { view: table.dltensor_from_py_object_no_sync?, stream: table.current_work_stream? })
    }

    /// The handle of the stream on which the producer now queues this thread's work for that card.
    #[inline]
    pub(super) fn current_stream(self, py: Python<'_>, card: i32) -> PyResult<usize> {
        let mut stream = ptr::null_mut();
        // SAFETY: the thread is attached to the interpreter, and the function writes one pointer.
        match unsafe { (self.stream)(DLDeviceType::CUDA, card, &raw mut stream) } {
            0 => Ok(stream.expose_provenance()),
            _ => Err(PyErr::fetch(py)),
        }
    }

    /// # Safety
    ///
    /// The object is an instance of the class that offered this.
    #[inline]
    pub(super) unsafe fn read(self, object: &Bound<'_, PyAny>, array: &mut Array) -> Result<(), Refusal> {
        let mut view = DLTensor::default();
        // SAFETY: the object is the producer's own, and the view stays valid until Python code runs.
        unsafe {
            if (self.view)(object.as_ptr().cast(), &mut view) != 0 {
                return Err(PyErr::fetch(object.py()).into());
            }
            describe(object, &view, array)
        }
    }
}

/// Borrows the object's memory through its `__dlpack__` method.
pub(super) fn borrow(
    object: &Bound<'_, PyAny>,
    array: &mut Array,
    stream: Option<Stream>,
) -> Result<(), Refusal> {
    let loan = from_dlpack(export(object, stream)?.as_borrowed(), None, None)?;
    let is_writable = !loan.flags().intersects(DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED);
    if array.access == Access::Write && !is_writable {
        return Err(read_only());
    }
    // SAFETY: the producer keeps a description valid until its loan ends.
    unsafe {
        match &loan {
            ImportedDlpack::Legacy(managed) => describe(object, managed.tensor(), array),
            ImportedDlpack::Versioned(managed) => describe(object, managed.tensor(), array),
        }
    }?;
    if array.dtype == DType::F4E2M1 && loan.flags().contains(DlpackFlags::IS_SUBBYTE_TYPE_PADDED) {
        return Err(Refusal::value("holds 4-bit floats that are padded, and not packed in pairs"));
    }
    array.loan = Some(loan);
    Ok(())
}

fn export<'py>(object: &Bound<'py, PyAny>, stream: Option<Stream>) -> PyResult<Bound<'py, PyAny>> {
    let oldest_options = PyDict::new(object.py());
    if let Some(stream) = stream {
        oldest_options.set_item("stream", stream.as_raw())?;
    }
    let options = oldest_options.copy()?;
    options.set_item("max_version", (DLPACK_MAJOR_VERSION, 0))?;
    options.set_item("copy", false)?;
    match object.call_method("__dlpack__", (), Some(&options)) {
        // A producer from before DLPack 1.0 takes neither of those.
        Err(error) if error.is_instance_of::<PyTypeError>(object.py()) => {
            object.call_method("__dlpack__", (), Some(&oldest_options))
        }
        exported => exported,
    }
}

/// # Safety
///
/// The tensor's shape, and its strides unless they are null, have an entry for each dimension.
#[inline]
unsafe fn describe(object: &Bound<'_, PyAny>, tensor: &DLTensor, array: &mut Array) -> Result<(), Refusal> {
    array.place = match (tensor.device.device_type, tensor.device.device_id) {
        // Page-locked memory is the CPU's too.
        (DLDeviceType::CPU | DLDeviceType::CUDAHOST | DLDeviceType::ROCMHOST, _) => Place::Host,
        (DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED, card @ 0..) => Place::Cuda(card),
        _ => return Err(elsewhere(object)),
    };
    array.dtype = element_type(tensor.dtype).ok_or_else(|| Refusal::unknown_element(object))?;
    let rank = usize::try_from(tensor.ndim).map_err(|_| Refusal::value("has a negative rank"))?;
    array.address = tensor.data.cast::<u8>().wrapping_add(tensor.byte_offset as usize);
    for dimension in 0..rank {
        // SAFETY: the caller promises these entries.
        unsafe {
            array.shape.push(*tensor.shape.add(dimension) as usize);
            if !tensor.strides.is_null() {
                array.strides.push(signed_stride(*tensor.strides.add(dimension), tensor.dtype));
            }
        }
    }
    if tensor.strides.is_null() {
        let row_major =
            |dimension: usize| array.shape[dimension + 1..].iter().product::<usize>().cast_signed();
        array.strides = (0..rank).map(row_major).collect();
    }
    if tensor.data.is_null() && !array.shape.contains(&0) {
        return Err(Refusal::value("has a shape but no memory"));
    }
    if array.dtype == DType::F4E2M1 { split_pairs(array) } else { Ok(()) }
}

/// Turns a shape and strides that count pairs into ones that count elements. The pairs lie along the last
/// dimension, as PyTorch has it.
fn split_pairs(array: &mut Array) -> Result<(), Refusal> {
    array.strides.iter_mut().for_each(|stride| *stride = stride.saturating_mul(2));
    let is_empty = array.shape.contains(&0);
    match (array.shape.last_mut(), array.strides.last_mut()) {
        (Some(length), Some(stride)) if *stride == 2 || *length == 1 || is_empty => {
            (*length, *stride) = (length.saturating_mul(2), 1);
            Ok(())
        }
        _ => Err(Refusal::value("holds pairs of 4-bit floats, so its last dimension must be contiguous")),
    }
}

/// CuPy divides a negative stride in bytes as if it had no sign. The bits that this sets move no address.
fn signed_stride(stride: i64, dtype: DLDataType) -> isize {
    let unused_bits = (dtype.bits / 8).max(1).ilog2();
    (stride << unused_bits >> unused_bits) as isize
}

fn element_type(dtype: DLDataType) -> Option<DType> {
    Some(match (dtype.code, dtype.bits) {
        (DLDataTypeCode::FLOAT4_E2M1FN, 4) if dtype.lanes == 2 => DType::F4E2M1,
        _ if dtype.lanes != 1 => return None,
        (DLDataTypeCode::FLOAT8_E4M3FN, 8) => DType::F8E4M3,
        (DLDataTypeCode::FLOAT8_E5M2, 8) => DType::F8E5M2,
        (DLDataTypeCode::FLOAT8_E8M0FNU, 8) => DType::E8M0,
        (DLDataTypeCode::BOOL, 8) => DType::Bool,
        (DLDataTypeCode::INT, 8) => DType::I8,
        (DLDataTypeCode::INT, 16) => DType::I16,
        (DLDataTypeCode::INT, 32) => DType::I32,
        (DLDataTypeCode::INT, 64) => DType::I64,
        (DLDataTypeCode::UINT, 8) => DType::U8,
        (DLDataTypeCode::UINT, 16) => DType::U16,
        (DLDataTypeCode::UINT, 32) => DType::U32,
        (DLDataTypeCode::UINT, 64) => DType::U64,
        (DLDataTypeCode::FLOAT, 16) => DType::F16,
        (DLDataTypeCode::BFLOAT, 16) => DType::BF16,
        (DLDataTypeCode::FLOAT, 32) => DType::F32,
        (DLDataTypeCode::FLOAT, 64) => DType::F64,
        _ => return None,
    })
}

#[cold]
fn elsewhere(object: &Bound<'_, PyAny>) -> Refusal {
    let device =
        object.getattr("device").map_or_else(|_| "another device".to_owned(), |name| name.to_string());
    Refusal::Value(format!("is on {device}, but only arrays on the CPU and on NVIDIA GPUs can be borrowed"))
}
