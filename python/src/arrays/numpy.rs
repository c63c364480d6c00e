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
    let dtype = built_in_dtype(number).or_else(|| added_dtype(object.py(), number));
    let dtype = dtype.ok_or_else(|| Refusal::unknown_element(object))?;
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
        // NumPy gives a 4-bit element the low half of a byte of its own.
        array.strides.push(if dtype.is_packed() {
            stride.saturating_mul(2)
        } else {
            stride >> width.trailing_zeros()
        });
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

/// `ml_dtypes` gets numbers for its types when it is imported. Older versions lack some.
fn added_dtype(py: Python<'_>, number: c_int) -> Option<DType> {
    const NAMES: [(&str, DType); 6] = [
        ("bfloat16", DType::BF16),
        ("float8_e4m3fn", DType::F8E4M3),
        ("float8_e5m2", DType::F8E5M2),
        ("float4_e2m1fn", DType::F4E2M1),
        ("uint4", DType::U4),
        ("float8_e8m0fnu", DType::E8M0),
    ];
    static NUMBERS: PyOnceLock<[Option<c_int>; NAMES.len()]> = PyOnceLock::new();
    let find_all = || {
        let (module, numpy) = (loaded_module(py, "ml_dtypes").ok()??, py.import("numpy").ok()?);
        let find = |name| numpy.call_method1("dtype", (module.getattr(name)?,))?.getattr("num")?.extract();
        Some(NAMES.map(|(name, _)| find(name).ok()))
    };
    let numbers = NUMBERS.get_or_try_init(py, || find_all().ok_or(())).ok()?;
    numbers.iter().position(|&known| known == Some(number)).map(|place| NAMES[place].1)
}

#[cold]
fn uneven_stride(stride: isize, width: isize) -> Refusal {
    Refusal::Value(format!(
        "has a stride of {stride} bytes, which is no multiple of its {width}-byte elements: pass a copy"
    ))
}
