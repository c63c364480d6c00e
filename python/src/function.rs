//! Makes a built-in Python function for a kernel.
//!
//! PyO3 can make functions at run time only with the calling convention that packs arguments into a tuple and
//! a dictionary. These get them straight from the interpreter's stack.

use std::ffi::CString;
use std::panic::{self, AssertUnwindSafe};
use std::{ptr, slice};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use tegula_kernels::catalogue::Entry;

use crate::call::Call;
use crate::docstring::docstring;
use crate::errors::{Error, exception};
use crate::launcher::Launcher;

/// What a function needs for as long as the process lives.
///
/// A built-in function gets its state from the object that it is bound to. Only if that is a module does it
/// print and pickle as a plain function, so each has a private module, whose definition leads back here.
#[repr(C)]
struct Definition {
    module: ffi::PyModuleDef,
    method: ffi::PyMethodDef,
    launcher: Launcher,
}

pub(crate) fn for_entry<'py>(py: Python<'py>, entry: &'static Entry) -> PyResult<Bound<'py, PyAny>> {
    let name = CString::new(entry.name())?.into_raw();
    let definition = Box::into_raw(Box::new(Definition {
        module: ffi::PyModuleDef {
            m_base: ffi::PyModuleDef_HEAD_INIT,
            m_name: name,
            m_doc: ptr::null(),
            m_size: 0,
            m_methods: ptr::null_mut(),
            m_slots: ptr::null_mut(),
            m_traverse: None,
            m_clear: None,
            m_free: None,
        },
        method: ffi::PyMethodDef {
            ml_name: name,
            ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: enter },
            ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
            ml_doc: CString::new(docstring(entry).map_err(exception)?)?.into_raw(),
        },
        launcher: Launcher::new(py, entry),
    }));
    let home = PyString::new(py, "tegula.kernels");
    // SAFETY: the definition and its strings are never freed, and each call gives a new reference or null.
    unsafe {
        let module = Bound::from_owned_ptr_or_err(py, ffi::PyModule_Create(definition.cast()))?;
        let function = ffi::PyCFunction_NewEx(&raw mut (*definition).method, module.as_ptr(), home.as_ptr());
        Bound::from_owned_ptr_or_err(py, function)
    }
}

/// # Safety
///
/// Only the interpreter calls this, for a function from [`for_entry`].
unsafe extern "C" fn enter(
    module: *mut ffi::PyObject,
    values: *const *mut ffi::PyObject,
    positional: ffi::Py_ssize_t,
    keywords: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    let run = |py: Python<'_>| {
        // SAFETY: the module's definition is the start of a `Definition`. The keywords are a tuple or null,
        // and `values` lends an object for each positional argument and then for each keyword.
        let (launcher, call) = unsafe {
            let launcher = &(*ffi::PyModule_GetDef(module).cast::<Definition>()).launcher;
            let keywords =
                Borrowed::from_ptr_or_opt(py, keywords).map(|names| names.cast_unchecked::<PyTuple>());
            let count = positional.cast_unsigned() + keywords.map_or(0, |names| names.len());
            let values = if count == 0 { &[] } else { slice::from_raw_parts(values, count) };
            (launcher, Call::new(py, values, keywords))
        };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| launcher.launch(py, &call)));
        match outcome.unwrap_or_else(|_| Err(Error::new_err("the launch met a fault in Tegula"))) {
            Ok(()) => py.None().into_ptr(),
            Err(error) => {
                error.restore(py);
                ptr::null_mut()
            }
        }
    };
    // SAFETY: the interpreter is running, since it made this call.
    unsafe { Python::attach_unchecked(run) }
}
