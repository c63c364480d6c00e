//! Matches the arguments of a Python call to a kernel's parameters.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use tegula_kernels::catalogue::Entry;

use crate::docstring::parameter_list;
use crate::errors::ArgumentTypeError;
use crate::launcher::PerParameter;

/// The arguments of a call, as the interpreter passes them.
pub(crate) struct Call<'a, 'py> {
    py: Python<'py>,
    positional: &'a [*mut ffi::PyObject],
    /// One for each keyword.
    named: &'a [*mut ffi::PyObject],
    keywords: Option<Borrowed<'a, 'py, PyTuple>>,
}

impl<'a, 'py> Call<'a, 'py> {
    /// # Safety
    ///
    /// Each of `values` is an object that lives for `'a`. The last of them belong to `keywords`.
    #[inline]
    pub(crate) unsafe fn new(
        py: Python<'py>,
        values: &'a [*mut ffi::PyObject],
        keywords: Option<Borrowed<'a, 'py, PyTuple>>,
    ) -> Self {
        let (positional, named) = values.split_at(values.len() - keywords.map_or(0, |names| names.len()));
        Self { py, positional, named, keywords }
    }

    /// Makes sure that each argument has a parameter of its own. `names` are those of the entry's.
    #[inline]
    pub(crate) fn check(&self, entry: &Entry, names: &[Py<PyString>]) -> PyResult<()> {
        let given = self.positional.len();
        if given > names.len() {
            return Err(wrong_call(entry, format_args!("it takes {} arguments, not {given}", names.len())));
        }
        for keyword in self.keywords.iter().flat_map(|keywords| keywords.iter_borrowed()) {
            let Some(place) = position(names.iter().map(|name| name.bind_borrowed(self.py)), keyword) else {
                return Err(wrong_call(entry, format_args!("`{}` is not a parameter", *keyword)));
            };
            if place < given {
                return Err(wrong_call(entry, format_args!("`{}` is given twice", *keyword)));
            }
        }
        Ok(())
    }

    /// The argument for the parameter with this place and name.
    #[inline]
    pub(crate) fn argument(&self, place: usize, name: &Py<PyString>) -> Option<Borrowed<'a, 'py, PyAny>> {
        let &value = self.positional.get(place).or_else(|| {
            self.named.get(position(self.keywords?.iter_borrowed(), name.bind_borrowed(self.py))?)
        })?;
        // SAFETY: see `new`.
        Some(unsafe { Borrowed::from_ptr(self.py, value) })
    }
}

/// Finds a string among others. The keywords in source code are interned, so its address nearly always does.
fn position<'a, 'py, T: 'a, U>(
    strings: impl Iterator<Item = Borrowed<'a, 'py, T>>,
    wanted: Borrowed<'_, 'py, U>,
) -> Option<usize> {
    let strings: PerParameter<_> = strings.map(|string| string.as_ptr()).collect();
    // SAFETY: both are live objects, and the interpreter has checked that keywords are strings.
    let has_same_text = |&string: &_| unsafe { ffi::PyUnicode_Compare(string, wanted.as_ptr()) == 0 };
    let by_address = strings.iter().position(|&string| string == wanted.as_ptr());
    by_address.or_else(|| strings.iter().position(has_same_text))
}

#[cold]
pub(crate) fn wrong_call(entry: &Entry, problem: std::fmt::Arguments<'_>) -> PyErr {
    let (name, parameters) = (entry.name(), parameter_list(entry));
    ArgumentTypeError::new_err(format!("`{name}`: {problem}\nhelp: call it as {name}({parameters})"))
}
