//! The package's exceptions, and why an argument was refused.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use tegula::ErrorKind;

pyo3::import_exception!(tegula._errors, Error);
pyo3::import_exception!(tegula._errors, ArgumentTypeError);
pyo3::import_exception!(tegula._errors, ArgumentValueError);
pyo3::import_exception!(tegula._errors, KernelError);
pyo3::import_exception!(tegula._errors, OutOfMemoryError);

#[cold]
pub(crate) fn exception(error: tegula::Error) -> PyErr {
    match error.kind() {
        ErrorKind::Argument => ArgumentValueError::new_err(report(&error)),
        ErrorKind::Kernel => KernelError::new_err(error.to_string()),
        ErrorKind::OutOfMemory => OutOfMemoryError::new_err(report(&error)),
        _ => Error::new_err(report(&error)),
    }
}

/// Leaves out the line of the kernel's source: the caller has to change, and the traceback shows that.
#[cold]
pub(crate) fn report(error: &tegula::Error) -> String {
    match error.help() {
        Some(help) => format!("{}\nhelp: {help}", error.message()),
        None => error.message().to_owned(),
    }
}

/// What is wrong with one argument. The text follows the parameter's name.
pub(crate) enum Refusal {
    Type(String),
    Value(String),
    /// The argument's own library raised this.
    Unreadable(PyErr),
}

impl Refusal {
    #[cold]
    pub(crate) fn value(problem: &str) -> Self {
        Self::Value(problem.to_owned())
    }

    #[cold]
    pub(crate) fn wrong_type(object: &Bound<'_, PyAny>, expected: &str) -> Self {
        match object.get_type().name() {
            Ok(name) => Self::Type(format!("must be {expected}, not {name}")),
            Err(error) => error.into(),
        }
    }

    #[cold]
    pub(crate) fn unknown_element(object: &Bound<'_, PyAny>) -> Self {
        let name = object.getattr("dtype").map_or_else(|_| "a type".to_owned(), |dtype| dtype.to_string());
        Self::Type(format!("has elements of {name}, which no kernel takes"))
    }

    #[cold]
    pub(crate) fn into_exception(self, py: Python<'_>, kernel: &str, parameter: &str) -> PyErr {
        let subject = format!("`{kernel}`: `{parameter}`");
        match self {
            Self::Type(problem) => ArgumentTypeError::new_err(format!("{subject} {problem}")),
            Self::Value(problem) => ArgumentValueError::new_err(format!("{subject} {problem}")),
            Self::Unreadable(interrupt) if !interrupt.is_instance_of::<PyException>(py) => interrupt,
            Self::Unreadable(cause) => {
                let reason = cause.value(py).to_string();
                let reason = reason.lines().next().unwrap_or_default();
                let error = ArgumentValueError::new_err(format!(
                    "{subject} cannot be used as a strided array: {reason}"
                ));
                error.set_cause(py, Some(cause));
                error
            }
        }
    }
}

impl From<PyErr> for Refusal {
    fn from(error: PyErr) -> Self {
        Self::Unreadable(error)
    }
}
