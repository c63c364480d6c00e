//! Tells at each launch whether what a trace read from the program around it is still the same.
//!
//! A guard is a tuple `(holder, key, expected)`. The value is `holder()` if the key is `None`, the item of a `dict`,
//! and otherwise an attribute. `NotImplemented` stands for one that is missing.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

/// Whether every guard finds what it expects.
#[pyfunction]
#[inline]
pub(crate) fn holds(guards: &Bound<'_, PyList>) -> PyResult<bool> {
    let py = guards.py();
    for guard in guards {
        let guard = guard.cast_exact::<PyTuple>()?;
        let (holder, key) = (guard.get_borrowed_item(0)?, guard.get_borrowed_item(1)?);
        let expected = guard.get_borrowed_item(2)?;
        let found = match holder.cast_exact::<PyDict>() {
            Ok(items) => items.get_item(key),
            Err(_) if key.is_none() => holder.call0().map(Some),
            Err(_) => holder.getattr(key.cast::<PyString>()?).map(Some),
        };
        let is_kept = match found {
            Ok(Some(found)) => found.is(&*expected) || is_same_data(&found, &expected)?,
            Err(interrupt) if !interrupt.is_instance_of::<PyException>(py) => return Err(interrupt),
            Ok(None) | Err(_) => expected.is(py.NotImplemented()),
        };
        if !is_kept {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether two constants give one trace. `1`, `1.0` and `True` do not, nor do the two zeros.
#[inline]
pub(super) fn is_same(first: &Bound<'_, PyAny>, second: &Bound<'_, PyAny>) -> PyResult<bool> {
    compare(first, second, MAX_DEPTH, true)
}

/// As [`is_same`], but whatever can change must be the very object, since further guards watch that one.
fn is_same_data(first: &Bound<'_, PyAny>, second: &Bound<'_, PyAny>) -> PyResult<bool> {
    compare(first, second, MAX_DEPTH, false)
}

/// Tuples that nest deeper count as different.
const MAX_DEPTH: usize = 32;

#[inline]
fn compare(
    first: &Bound<'_, PyAny>,
    second: &Bound<'_, PyAny>,
    depth: usize,
    by_equality: bool,
) -> PyResult<bool> {
    if first.is(second) {
        return Ok(true);
    }
    if first.get_type_ptr() != second.get_type_ptr() || depth == 0 {
        return Ok(false);
    }
    if let (Ok(first), Ok(second)) = (first.cast::<PyFloat>(), second.cast::<PyFloat>()) {
        return Ok(first.value().to_bits() == second.value().to_bits());
    }
    if first.is_instance_of::<PyTuple>() || (by_equality && first.is_instance_of::<PyList>()) {
        if first.len()? != second.len()? {
            return Ok(false);
        }
        for (first, second) in first.try_iter()?.zip(second.try_iter()?) {
            if !compare(&first?, &second?, depth - 1, by_equality)? {
                return Ok(false);
            }
        }
        return Ok(true);
    }
    let is_plain = || {
        first.is_instance_of::<PyInt>()
            || first.is_instance_of::<PyString>()
            || first.is_instance_of::<PyBytes>()
    };
    if by_equality || is_plain() { first.eq(second) } else { Ok(false) }
}
