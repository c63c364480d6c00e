//! The path of a launch, from Python objects to a running kernel.

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use smallvec::SmallVec;
use tegula::{Arg, DType, Device, Stream};
use tegula_kernels::catalogue::{Entry, Kind, Parameter, Value};

use crate::arrays::{Access, Array, Place};
use crate::call::{Call, wrong_call};
use crate::errors::{ArgumentTypeError, Refusal, exception, report};
use crate::gpu;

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
        let place = self.common_place(py, &arrays)?;
        let queue = match place {
            Place::Host => None,
            Place::Cuda(card) => Some((card, self.ready_stream(py, call, &mut arrays, card)?)),
        };
        self.run(py, queue, &arrays, &mut scalars, &constants)
    }

    /// The tensors are the first parameters, so an array's position is also its parameter's.
    #[cold]
    fn refuse(&self, py: Python<'_>, position: usize, refusal: Refusal) -> PyErr {
        refusal.into_exception(py, self.entry.name(), self.entry.parameters()[position].name())
    }

    #[inline]
    fn common_place(&self, py: Python<'_>, arrays: &[Array]) -> PyResult<Place> {
        let place = arrays.first().map_or(Place::Host, |array| array.place);
        let Some(stray) = arrays.iter().position(|array| array.place != place) else {
            return Ok(place);
        };
        let (other, first) = (arrays[stray].place, self.entry.parameters()[0].name());
        let problem = format!("is on {other}, but `{first}` is on {place}: copy them to one device");
        Err(self.refuse(py, stray, Refusal::Value(problem)))
    }

    /// The stream for a launch on that card, on which every array will be ready.
    #[inline]
    fn ready_stream(
        &self,
        py: Python<'_>,
        call: &Call<'_, '_>,
        arrays: &mut [Array],
        card: i32,
    ) -> PyResult<Stream> {
        let torch = arrays.iter().find_map(|array| array.torch);
        let stream = gpu::choose_stream(py, torch, card)?;
        for (position, array) in arrays.iter_mut().enumerate().filter(|(_, array)| array.is_foreign()) {
            if torch.map_or(Ok(false), |torch| torch.is_capturing(py, card))? {
                let problem =
                    "is no PyTorch tensor, so a graph cannot capture it: use `torch.from_dlpack` first";
                return Err(self.refuse(py, position, Refusal::value(problem)));
            }
            if let Some(object) = call.argument(position, &self.names[position]) {
                array.ready_for(&object, stream).map_err(|refusal| self.refuse(py, position, refusal))?;
            }
        }
        Ok(stream)
    }

    #[inline]
    fn run(
        &self,
        py: Python<'_>,
        queue: Option<(i32, Stream)>,
        arrays: &[Array],
        scalars: &mut PerParameter<Arg<'static>>,
        constants: &[Value],
    ) -> PyResult<()> {
        let dtypes: PerParameter<_> = arrays.iter().map(|array| array.dtype).collect();
        let kernel = self
            .entry
            .kernel(&dtypes, constants)
            .map_err(|error| ArgumentTypeError::new_err(report(&error)))?;
        let device =
            queue.map_or_else(Device::cpu, |(card, _)| Device::cuda(card as usize)).map_err(exception)?;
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
        if let Some((_, stream)) = queue {
            // SAFETY: the stream is from `ready_stream`.
            return unsafe { gpu::launch(py, &kernel, &device, stream, arrays, &mut args) };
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
