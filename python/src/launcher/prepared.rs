//! The arguments of one call, on their way to a kernel.

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use tegula::__private::scalar_argument;
use tegula::{Arg, DType, Device, Kernel, Stream};
use tegula_ir::scalar::evaluate;
use tegula_ir::{Elementwise, Scalar};

use super::signature::{Kind, Signature};
use super::{PerParameter, outputs};
use crate::arrays::{Access, Array, Place};
use crate::errors::{Error, Refusal};
use crate::gpu;

/// It is filled in where it lies. Returning it through each layer would cost more than reading the arguments.
pub(super) struct Prepared<'a, 'py> {
    pub(super) py: Python<'py>,
    pub(super) signature: &'a Signature,
    /// One for each parameter.
    pub(super) objects: PerParameter<Option<Bound<'py, PyAny>>>,
    /// One for each parameter, which only a tensor that is present fills.
    pub(super) dtypes: PerParameter<Option<DType>>,
    /// The places of the outputs that the caller leaves to be made.
    pub(super) left_out: PerParameter<usize>,
    /// What the kernel is passed, in order, each with its parameter's place.
    pub(super) passed: PerParameter<(usize, Passed)>,
    pub(super) arrays: PerParameter<Array>,
    pub(super) kernel: Option<Kernel>,
}

#[derive(Clone, Copy)]
pub(super) enum Passed {
    /// The one at this position of [`Prepared::arrays`].
    Array(usize),
    Scalar(Scalar),
}

impl<'a, 'py> Prepared<'a, 'py> {
    #[inline]
    pub(super) fn new(py: Python<'py>, signature: &'a Signature) -> Self {
        Self {
            py,
            signature,
            objects: PerParameter::new(),
            dtypes: PerParameter::new(),
            left_out: PerParameter::new(),
            passed: PerParameter::new(),
            arrays: PerParameter::new(),
            kernel: None,
        }
    }

    /// Reads the arrays and the scalars among the objects. An output that is left out, or given only as an
    /// element type, gets a blank array.
    #[inline]
    pub(super) fn read(&mut self) -> PyResult<()> {
        let (py, signature) = (self.py, self.signature);
        for (place, (parameter, object)) in signature.parameters.iter().zip(&self.objects).enumerate() {
            let refuse = |refusal| signature.refuse(py, place, refusal);
            let is_absent = object.as_ref().is_none_or(|object| object.is_none());
            let (position, mut dtype) = (self.arrays.len(), None);
            match (parameter.kind, object, parameter.dtype) {
                (Kind::Input | Kind::Output, ..) if is_absent && parameter.is_optional => {}
                (Kind::Output, None, _) => {
                    self.left_out.push(place);
                    self.arrays.push(Array::blank(Access::Write));
                    self.passed.push((place, Passed::Array(position)));
                }
                (_, None, _) => return Err(signature.missing(py, place, "")),
                (kind @ (Kind::Input | Kind::Output), Some(object), wanted) => {
                    self.arrays.push(Array::blank(if kind == Kind::Input {
                        Access::Read
                    } else {
                        Access::Write
                    }));
                    self.passed.push((place, Passed::Array(position)));
                    let array = &mut self.arrays[position];
                    if kind == Kind::Output
                        && !Array::is_of_known_type(object)
                        && let Some(asked) = outputs::dtype_meant(object)?
                    {
                        self.left_out.push(place);
                        array.dtype = asked;
                    } else {
                        array.read(object).map_err(refuse)?;
                    }
                    if let Some(wanted) = wanted.filter(|&wanted| wanted != array.dtype) {
                        return Err(refuse(Refusal::Type(format!(
                            "must be {wanted}, but it is {}",
                            array.dtype
                        ))));
                    }
                    dtype = Some(array.dtype);
                }
                (Kind::Scalar, Some(object), Some(wanted)) => {
                    self.passed.push((place, Passed::Scalar(read_scalar(object, wanted).map_err(refuse)?)));
                }
                (Kind::Scalar | Kind::Constant, ..) => {}
            }
            self.dtypes.push(dtype);
        }
        Ok(())
    }

    /// The place and the value of each constant.
    #[inline]
    pub(super) fn constants(&self) -> impl Iterator<Item = (usize, &Bound<'py, PyAny>)> {
        let given =
            self.objects.iter().enumerate().filter_map(|(place, object)| Some((place, object.as_ref()?)));
        given.filter(|&(place, _)| self.signature.parameters[place].kind == Kind::Constant)
    }

    #[inline]
    pub(super) fn kernel(&self) -> PyResult<&Kernel> {
        self.kernel.as_ref().ok_or_else(|| Error::new_err("no kernel has been chosen"))
    }

    /// The place of the parameter that has the array at this position.
    pub(super) fn owner_of(&self, position: usize) -> usize {
        let arrays = self.passed.iter().filter(|(_, passed)| matches!(passed, Passed::Array(_)));
        arrays.map(|&(place, _)| place).nth(position).unwrap_or_default()
    }

    /// Where all the arrays are.
    #[inline]
    pub(super) fn place(&self) -> PyResult<Place> {
        let place = self.arrays.first().map_or(Place::Host, |array| array.place);
        let Some(stray) = self.arrays.iter().position(|array| array.place != place) else {
            return Ok(place);
        };
        let (other, first) = (self.arrays[stray].place, &self.signature.parameters[self.owner_of(0)].name);
        let problem = format!("is on {other}, but `{first}` is on {place}: copy them to one device");
        Err(self.signature.refuse(self.py, self.owner_of(stray), Refusal::Value(problem)))
    }

    /// The stream for a launch on that card, on which every array will be ready.
    #[inline]
    pub(super) fn ready_stream(&mut self, card: i32) -> PyResult<Stream> {
        let (py, signature) = (self.py, self.signature);
        let torch = self.arrays.iter().find_map(|array| array.torch);
        let stream = gpu::choose_stream(py, torch, card)?;
        for position in 0..self.arrays.len() {
            if !self.arrays[position].is_foreign() {
                continue;
            }
            let place = self.owner_of(position);
            if torch.map_or(Ok(false), |torch| torch.is_capturing(py, card))? {
                let problem =
                    "is no PyTorch tensor, so a graph cannot capture it: use `torch.from_dlpack` first";
                return Err(signature.refuse(py, place, Refusal::value(problem)));
            }
            if let Some(object) = &self.objects[place] {
                let readied = self.arrays[position].ready_for(object, stream);
                readied.map_err(|refusal| signature.refuse(py, place, refusal))?;
            }
        }
        Ok(stream)
    }

    /// Gives `args` what the kernel is passed. `device` is that of the arrays' [`place`](Self::place).
    #[inline]
    pub(super) fn lend<'s>(&'s self, device: &'s Device, args: &mut PerParameter<Arg<'s>>) {
        for &(_, passed) in &self.passed {
            args.push(match passed {
                Passed::Scalar(value) => scalar_argument(value),
                Passed::Array(position) => {
                    let Array { address, dtype, ref shape, ref strides, access, .. } = self.arrays[position];
                    // SAFETY: the array's library vouches for the memory, and `objects` keeps its owner alive. As
                    // with NumPy's own functions, the program must keep its other threads from racing with this one.
                    unsafe {
                        Arg::from_raw_parts(device, address, dtype, shape, strides, access == Access::Write)
                    }
                }
            });
        }
    }
}

/// A float is rounded to `dtype` once, and an integer must fit.
#[inline]
pub(super) fn read_scalar(object: &Bound<'_, PyAny>, dtype: DType) -> Result<Scalar, Refusal> {
    let (written, expected) = match dtype {
        DType::Bool => (object.extract::<bool>().map(Scalar::from), "a bool"),
        DType::U64 => (object.extract::<u64>().map(Scalar::from), "an integer"),
        _ if dtype.is_integer() => (object.extract::<i64>().map(Scalar::from), "an integer"),
        _ => (object.extract::<f64>().map(Scalar::from), "a real number"),
    };
    let too_large = || Refusal::Value(format!("is too large for {dtype}, or too small"));
    let written = written.map_err(|error| match error.is_instance_of::<PyOverflowError>(object.py()) {
        true => too_large(),
        false => Refusal::wrong_type(object, expected),
    })?;
    let value = match dtype {
        _ if dtype == written.dtype() => written,
        DType::F32 => Scalar::from(f64::from_bits(written.bits()) as f32),
        _ => evaluate(Elementwise::Cast(dtype), &[written]),
    };
    if value.as_integer() == written.as_integer() { Ok(value) } else { Err(too_large()) }
}
