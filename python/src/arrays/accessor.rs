//! Reads one attribute of many objects, without looking it up for each.

use std::ffi::c_void;
use std::{mem, ptr};

use pyo3::ffi;
use pyo3::prelude::*;

/// A property, or a method that takes no arguments, of a class written in C.
pub(super) struct Accessor {
    descriptor: Py<PyAny>,
    route: Route,
}

enum Route {
    Getter(ffi::descrgetfunc),
    Method(ffi::PyCFunction),
    /// It has been replaced by something that only the interpreter can call.
    Call,
}

impl Accessor {
    pub(super) fn property(class: &Bound<'_, PyAny>, name: &str) -> PyResult<Self> {
        let descriptor = class.getattr(name)?;
        // SAFETY: this slot is null, or holds a function of this type.
        let getter = unsafe {
            let slot = ffi::PyType_GetSlot(descriptor.get_type_ptr(), ffi::Py_tp_descr_get);
            mem::transmute::<*mut c_void, Option<ffi::descrgetfunc>>(slot)
        };
        Ok(Self { descriptor: descriptor.unbind(), route: getter.map_or(Route::Call, Route::Getter) })
    }

    pub(super) fn method(
        class: &Bound<'_, PyAny>,
        name: &str,
        instance: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let descriptor = class.getattr(name)?;
        let bound = descriptor.call_method1("__get__", (instance,))?;
        // SAFETY: the object is asked for its C function only if it is a built-in one.
        let function = unsafe {
            let is_plain = ffi::PyCFunction_CheckExact(bound.as_ptr()) != 0
                && ffi::PyCFunction_GetFlags(bound.as_ptr()) == ffi::METH_NOARGS;
            if is_plain { ffi::PyCFunction_GetFunction(bound.as_ptr()) } else { None }
        };
        Ok(Self { descriptor: descriptor.unbind(), route: function.map_or(Route::Call, Route::Method) })
    }

    /// # Safety
    ///
    /// The object is an instance of the class.
    #[inline]
    pub(super) unsafe fn is_true(&self, object: &Bound<'_, PyAny>) -> PyResult<bool> {
        let py = object.py();
        // SAFETY: each function gets what the interpreter would give it, and returns a new reference or null.
        let value = unsafe {
            let value = match self.route {
                Route::Getter(get) => {
                    get(self.descriptor.as_ptr(), object.as_ptr(), object.get_type_ptr().cast())
                }
                Route::Method(call) => call(object.as_ptr(), ptr::null_mut()),
                Route::Call => self.descriptor.call1(py, (object,))?.into_ptr(),
            };
            Bound::from_owned_ptr_or_err(py, value)?
        };
        value.is_truthy()
    }
}
