//! The path of a launch, from Python objects to a running kernel.

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use smallvec::SmallVec;
use tegula::{Arg, DType, Device};
use tegula_kernels::catalogue::{Entry, Kind, Parameter, Value};

use crate::arrays::{Access, Array};
use crate::call::{Call, wrong_call};
use crate::errors::{ArgumentTypeError, Refusal, exception, report};

/// Holds an item for each parameter. No library kernel has so many that it allocates.
pub(crate) type PerParameter<T> = SmallVec<[T; 8]>;

pub(crate) struct Launcher {
    entry: &'static Entry,
    /// The parameters' names, interned.
    names: Vec<Py<PyString>>,
}

impl Launcher {
    pub(crate) fn new(py: Python<'_>, entry: &'static Entry) -> Self {
        let intern = |parameter: &Parameter| PyString::intern(py, parameter.name()).unbind();
        Self { entry, names: entry.parameters().iter().map(intern).collect() }
    }

    pub(crate) fn launch(&self, py: Python<'_>, call: &Call<'_, '_>) -> PyResult<()> {
        let entry = self.entry;
        call.check(entry, &self.names)?;
        let parameters = entry.parameters().iter().zip(&self.names).enumerate();
        let given = parameters.map(|(place, (parameter, name))| (parameter, call.argument(place, name)));
        let missing =
            |parameter: &Parameter| wrong_call(entry, format_args!("`{}` is missing", parameter.name()));
        let refuse = |parameter: &Parameter, refusal: Refusal| {
            refusal.into_exception(py, entry.name(), parameter.name())
        };

        let mut arrays = PerParameter::<Array>::new();
        let mut scalars = PerParameter::new();
        let mut constants = PerParameter::new();
        for (parameter, object) in given {
            if parameter.is_tensor() {
                let object = object.ok_or_else(|| missing(parameter))?;
                let access = if parameter.kind() == Kind::Output { Access::Write } else { Access::Read };
                let place = arrays.len();
                arrays.push(Array::blank(access));
                arrays[place].read(&object).map_err(|refusal| refuse(parameter, refusal))?;
                continue;
            }
            let value = match object {
                Some(object) => {
                    read_value(&object, parameter).map_err(|refusal| refuse(parameter, refusal))?
                }
                None => parameter.default().ok_or_else(|| missing(parameter))?,
            };
            if parameter.kind() == Kind::Constant {
                constants.push(value);
            } else {
                scalars.push(parameter.argument(value).map_err(exception)?);
            }
        }
        self.run(py, &arrays, &mut scalars, &constants)
    }

    #[inline]
    fn run(
        &self,
        py: Python<'_>,
        arrays: &[Array],
        scalars: &mut PerParameter<Arg<'static>>,
        constants: &[Value],
    ) -> PyResult<()> {
        let dtypes: PerParameter<_> = arrays.iter().map(|array| array.dtype).collect();
        let kernel = self
            .entry
            .kernel(&dtypes, constants)
            .map_err(|error| ArgumentTypeError::new_err(report(&error)))?;
        let device = Device::cpu().map_err(exception)?;
        let mut args = PerParameter::new();
        for array in arrays {
            let &Array { address, dtype, ref shape, ref strides, access, .. } = array;
            // SAFETY: the array's library vouches for the memory, and the call keeps its owner alive. As with
            // NumPy's own functions, the program must keep its other threads from racing with this one.
            args.push(unsafe {
                Arg::from_raw_parts(&device, address, dtype, shape, strides, access == Access::Write)
            });
        }
        for scalar in scalars.drain(..) {
            args.push(scalar);
        }
        // Even a tiny launch lets go of the GIL. It may have to wait for a compilation, its own or another
        // thread's, and that needs the GIL to reach `llvmlite`.
        py.detach(|| kernel.launch(&mut args)).map_err(exception)
    }
}

fn read_value(object: &Bound<'_, PyAny>, parameter: &Parameter) -> Result<Value, Refusal> {
    let (value, expected) = match parameter.dtype() {
        Some(DType::Bool) => (object.extract().map(Value::Bool), "a bool"),
        Some(dtype) if dtype.is_integer() => (object.extract().map(Value::Integer), "an integer"),
        _ => (object.extract().map(Value::Float), "a real number"),
    };
    value.map_err(|error: PyErr| {
        if error.is_instance_of::<PyOverflowError>(object.py()) {
            Refusal::value("is too large")
        } else {
            Refusal::wrong_type(object, expected)
        }
    })
}
