//! Reads a NumPy array's own fields, as NumPy's C macros do.

use std::ffi::{c_int, c_long};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use tegula::DType;

use super::{Access, Array, loaded_module, read_only};
use crate::errors::Refusal;

/// The start of `PyArrayObject`, which is the same in all of [`KNOWN_VERSIONS`].
#[repr(C)]
struct ArrayObject {
    header: ffi::PyObject,
    data: *mut u8,
    rank: c_int,
    shape: *const usize,
    byte_strides: *const isize,
    base: *mut ffi::PyObject,
    element: *const Descriptor,
    flags: c_int,
}

/// The start of `PyArray_Descr`, likewise.
#[repr(C)]
struct Descriptor {
    header: ffi::PyObject,
    scalar_type: *mut ffi::PyTypeObject,
    kind: u8,
    code: u8,
    byte_order: u8,
    flags: u8,
    number: c_int,
}

/// Any other version is read through DLPack.
const KNOWN_VERSIONS: [&str; 2] = ["1.", "2."];
const WRITEABLE: c_int = 0x400;
const FOREIGN_BYTE_ORDER: u8 = if cfg!(target_endian = "little") { b'>' } else { b'<' };

/// Whether [`read`] understands the objects of this type.
pub(super) fn owns(class: &Bound<'_, PyType>) -> Result<bool, Refusal> {
    let Some(numpy) = loaded_module(class.py(), "numpy")? else {
        return Ok(false);
    };
    if let Some(masked) = loaded_module(class.py(), "numpy.ma")?
        && class.is_subclass(&masked.getattr("MaskedArray")?)?
    {
        return Err(Refusal::Type("is a masked array, whose mask would be ignored: use `.filled()`".into()));
    }
    let version: String = numpy.getattr("__version__")?.extract()?;
    let is_known = KNOWN_VERSIONS.iter().any(|major| version.starts_with(major));
    Ok(is_known && class.is_subclass(&numpy.getattr("ndarray")?)?)
}

/// # Safety
///
/// NumPy [`owns`] the object's type.
#[inline]
pub(super) unsafe fn read(object: &Bound<'_, PyAny>, array: &mut Array) -> Result<(), Refusal> {
    let fields = object.as_ptr().cast::<ArrayObject>();
    // SAFETY: the object is an array, and every array holds a descriptor.
    let (number, byte_order) = unsafe { ((*(*fields).element).number, (*(*fields).element).byte_order) };
    let dtype = match built_in_dtype(number) {
        Some(dtype) => dtype,
        None if is_bfloat16(object.py(), number) => DType::BF16,
        None => return Err(Refusal::unknown_element(object)),
    };
    if byte_order == FOREIGN_BYTE_ORDER {
        let problem = "is not in this machine's byte order: use `.astype(dtype.newbyteorder(\"=\"))`";
        return Err(Refusal::Type(problem.into()));
    }

    // SAFETY: as above. No Python code runs from here on, so nothing changes.
    let &ArrayObject { data, rank, shape, byte_strides, flags, .. } = unsafe { &*fields };
    if array.access == Access::Write && flags & WRITEABLE == 0 {
        return Err(read_only());
    }
    (array.address, array.dtype) = (data, dtype);
    let width = dtype.bytes().cast_signed();
    for dimension in 0..rank as usize {
        // SAFETY: both lists have an entry for each dimension.
        let (length, stride) = unsafe { (*shape.add(dimension), *byte_strides.add(dimension)) };
        if length > 1 && stride & (width - 1) != 0 {
            return Err(uneven_stride(stride, width));
        }
        array.shape.push(length);
        array.strides.push(stride >> width.trailing_zeros());
    }
    Ok(())
}

/// The numbers are those of `NPY_TYPES`.
fn built_in_dtype(number: c_int) -> Option<DType> {
    let long_is_wide = size_of::<c_long>() == 8;
    Some(match number {
        0 => DType::Bool,
        1 => DType::I8,
        2 => DType::U8,
        3 => DType::I16,
        4 => DType::U16,
        7 if long_is_wide => DType::I64,
        8 if long_is_wide => DType::U64,
        5 | 7 => DType::I32,
        6 | 8 => DType::U32,
        9 => DType::I64,
        10 => DType::U64,
        11 => DType::F32,
        12 => DType::F64,
        23 => DType::F16,
        _ => return None,
    })
}

/// `ml_dtypes` gets a number for its type when it is imported.
fn is_bfloat16(py: Python<'_>, number: c_int) -> bool {
    static NUMBER: PyOnceLock<c_int> = PyOnceLock::new();
    let find = || {
        let scalar_type = loaded_module(py, "ml_dtypes").ok()??.getattr("bfloat16").ok()?;
        let dtype = py.import("numpy").ok()?.call_method1("dtype", (scalar_type,)).ok()?;
        dtype.getattr("num").ok()?.extract().ok()
    };
    NUMBER.get_or_try_init(py, || find().ok_or(())) == Ok(&number)
}

#[cold]
fn uneven_stride(stride: isize, width: isize) -> Refusal {
    Refusal::Value(format!(
        "has a stride of {stride} bytes, which is no multiple of its {width}-byte elements: pass a copy"
    ))
}
