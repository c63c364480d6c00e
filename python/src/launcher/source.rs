//! Finds the kernel for a call's element types and constants: in the library, or among a Python function's traces.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use tegula::{DType, Kernel};
use tegula_kernels::catalogue::{self, Entry, Value};

use super::PerParameter;
use super::guards::{holds, is_same};
use super::prepared::{Prepared, read_scalar};
use super::signature::{Kind, Signature};
use crate::builder::dtype_named;
use crate::errors::{ArgumentTypeError, Error, Refusal, report};

pub(super) enum Source {
    Library(&'static Entry),
    /// The lists are the tracer's attributes, which it alone changes.
    Function {
        tracer: Py<PyAny>,
        traces: Py<PyList>,
        guards: Py<PyList>,
    },
}

/// A kernel, with what it was traced for.
#[pyclass(frozen, module = "tegula._native")]
pub(crate) struct Traced {
    pub(crate) kernel: Kernel,
    /// One for each parameter.
    dtypes: Vec<Option<DType>>,
    constants: Vec<Py<PyAny>>,
    /// Of what the constants refer to.
    guards: Py<PyList>,
}

#[pymethods]
impl Traced {
    #[new]
    fn new(
        builder: &mut crate::builder::Builder,
        dtypes: Vec<Option<String>>,
        constants: Vec<Py<PyAny>>,
        guards: Py<PyList>,
        labels: Vec<(String, String)>,
    ) -> PyResult<Self> {
        let kernel = tegula::__private::note_constants(builder.finish()?, labels);
        let dtypes = dtypes.iter().map(|name| name.as_deref().map(dtype_named).transpose());
        Ok(Self { kernel, dtypes: dtypes.collect::<PyResult<_>>()?, constants, guards })
    }

    #[getter]
    fn guards(&self) -> &Py<PyList> {
        &self.guards
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.constants.iter().try_for_each(|constant| visit.call(constant))?;
        visit.call(&self.guards)
    }
}

impl Traced {
    #[inline]
    fn serves(&self, call: &Prepared<'_, '_>) -> PyResult<bool> {
        if self.dtypes[..] != call.dtypes[..] {
            return Ok(false);
        }
        if self.constants.is_empty() {
            return Ok(true);
        }
        for ((place, given), traced) in call.constants().zip(&self.constants) {
            let incomparable = |_| {
                let problem = "is a constant, but `==` does not tell whether it has changed: pass a tuple";
                call.signature.refuse(call.py, place, Refusal::Type(problem.into()))
            };
            if !is_same(given, traced.bind(call.py)).map_err(incomparable)? {
                return Ok(false);
            }
        }
        holds(self.guards.bind(call.py))
    }
}

impl Source {
    pub(super) fn new(name: &str, tracer: Option<Bound<'_, PyAny>>) -> PyResult<Self> {
        let Some(tracer) = tracer else {
            let unknown = || Error::new_err(format!("the library has no kernel `{name}`"));
            return catalogue::find(name).map(Self::Library).ok_or_else(unknown);
        };
        let (traces, guards) = (tracer.getattr("traces")?.extract()?, tracer.getattr("guards")?.extract()?);
        Ok(Self::Function { tracer: tracer.unbind(), traces, guards })
    }

    /// Fills in the types of the outputs that have none, unless they are optional.
    pub(super) fn infer_dtypes(&self, signature: &Signature, dtypes: &mut [Option<DType>]) -> PyResult<()> {
        let parameters = &signature.parameters;
        if let Self::Library(entry) = self {
            // The tensors are its first parameters.
            let count = parameters.iter().filter(|parameter| parameter.is_tensor()).count();
            let inferred = entry.infer_dtypes(&dtypes[..count]).map_err(wrong_types)?;
            dtypes.iter_mut().zip(inferred).for_each(|(dtype, &inferred)| *dtype = Some(inferred));
            return Ok(());
        }
        let inputs = parameters.iter().zip(&*dtypes).filter(|(parameter, _)| parameter.kind == Kind::Input);
        // An input whose type is fixed, such as a mask, says less about the outputs.
        let given = inputs.filter_map(|(parameter, &dtype)| Some((parameter.dtype.is_some(), dtype?)));
        let model = given.min_by_key(|&(is_fixed, _)| is_fixed).map(|(_, dtype)| dtype);
        for (parameter, dtype) in parameters.iter().zip(dtypes) {
            if parameter.kind == Kind::Output && !parameter.is_optional && dtype.is_none() {
                let (kernel, name) = (&signature.kernel, &parameter.name);
                let undecided = || ArgumentTypeError::new_err(format!("`{kernel}`: `{name}` is missing"));
                *dtype = Some(parameter.dtype.or(model).ok_or_else(undecided)?);
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn kernel(&self, call: &Prepared<'_, '_>) -> PyResult<Kernel> {
        match self {
            Self::Library(entry) => library_kernel(entry, call),
            Self::Function { tracer, traces, guards } => {
                if holds(guards.bind(call.py))? {
                    for traced in traces.bind(call.py) {
                        let traced = traced.cast_exact::<Traced>()?.get();
                        if traced.serves(call)? {
                            return Ok(traced.kernel.clone());
                        }
                    }
                }
                trace(tracer.bind(call.py), call)
            }
        }
    }

    pub(super) fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Self::Function { tracer, traces, guards } = self else { return Ok(()) };
        visit.call(tracer)?;
        visit.call(traces)?;
        visit.call(guards)
    }
}

#[inline]
fn library_kernel(entry: &Entry, call: &Prepared<'_, '_>) -> PyResult<Kernel> {
    let dtypes: PerParameter<_> = call.dtypes.iter().copied().flatten().collect();
    let mut flags = PerParameter::new();
    for (place, object) in call.constants() {
        let flag = read_scalar(object, DType::Bool);
        flags.push(Value::Bool(
            flag.map_err(|refusal| call.signature.refuse(call.py, place, refusal))?.bits() != 0,
        ));
    }
    entry.kernel(&dtypes, &flags).map_err(wrong_types)
}

#[cold]
fn trace(tracer: &Bound<'_, PyAny>, call: &Prepared<'_, '_>) -> PyResult<Kernel> {
    let dtypes = PyTuple::new(call.py, call.dtypes.iter().map(|dtype| dtype.map(DType::name)))?;
    let constants: Vec<_> = call.constants().map(|(_, constant)| constant).collect();
    Ok(tracer.call_method1("trace", (dtypes, constants))?.cast_into::<Traced>()?.get().kernel.clone())
}

#[cold]
fn wrong_types(error: tegula::Error) -> PyErr {
    ArgumentTypeError::new_err(report(&error))
}
