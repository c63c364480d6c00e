//! Finds the memory behind a Python array, by the fastest way that its type offers.

mod accessor;
mod dlpack;
mod numpy;
mod torch;

use std::sync::OnceLock;
use std::{fmt, ptr};

use dlpark::python::ImportedDlpack;
use pyo3::prelude::*;
use pyo3::types::PyType;
use smallvec::SmallVec;
use tegula::{DType, Device, Stream};

pub(crate) use self::torch::Torch;
use crate::errors::{Refusal, exception};
use crate::tensor::Storage;

/// Ranks up to this need no allocation.
const USUAL_RANK: usize = 4;

/// A strided view of memory, valid while the object that it was read from is alive.
pub(crate) struct Array {
    pub(crate) address: *mut u8,
    pub(crate) dtype: DType,
    /// A copy, since another thread may reshape the object during the launch.
    pub(crate) shape: SmallVec<[usize; USUAL_RANK]>,
    /// In elements.
    pub(crate) strides: SmallVec<[isize; USUAL_RANK]>,
    pub(crate) access: Access,
    pub(crate) place: Place,
    /// Present if the array is a PyTorch tensor.
    pub(crate) torch: Option<&'static Torch>,
    /// What a DLPack producer lent, to be given back after the launch.
    loan: Option<ImportedDlpack>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Host,
    /// The NVIDIA card with this number, which is not negative.
    Cuda(i32),
    Wgpu,
    Reference,
}

impl Place {
    #[inline]
    pub(crate) fn device(self) -> tegula::Result<Device> {
        match self {
            Self::Host => Device::cpu(),
            Self::Cuda(card) => Device::cuda(card as usize),
            Self::Wgpu => Device::wgpu(),
            Self::Reference => Device::reference(),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("cpu"),
            Self::Cuda(card) => write!(f, "cuda:{card}"),
            Self::Wgpu => f.write_str("wgpu"),
            Self::Reference => f.write_str("reference"),
        }
    }
}

/// How the objects of one Python type are read.
#[derive(Clone, Copy)]
enum Reader {
    NumPy,
    Torch(&'static Torch),
    Own,
    DLPack,
    /// DLPack, from a library whose arrays never change but whose loans do not say so.
    Immutable,
}

impl Array {
    #[inline]
    pub(crate) fn blank(access: Access) -> Self {
        let (shape, strides) = (SmallVec::new(), SmallVec::new());
        let (address, place) = (ptr::null_mut(), Place::Host);
        Self { address, dtype: DType::U8, shape, strides, access, place, torch: None, loan: None }
    }

    /// Fills in a blank array. Returning a new one through each layer would cost more than reading it.
    #[inline]
    pub(crate) fn read(&mut self, object: &Bound<'_, PyAny>) -> Result<(), Refusal> {
        match reader_for(object)? {
            // SAFETY: this reader is chosen only for the types that `numpy::owns`.
            Reader::NumPy => unsafe { numpy::read(object, self) },
            // SAFETY: and this one only for subclasses of `torch.Tensor`.
            Reader::Torch(torch) => unsafe { torch.read(object, self) },
            Reader::Own => {
                object.cast::<Storage>().map_err(PyErr::from)?.get().describe(self);
                Ok(())
            }
            Reader::Immutable if self.access == Access::Write => Err(read_only()),
            Reader::DLPack | Reader::Immutable => dlpack::borrow(object, self, None),
        }
    }

    /// Whether an object of this type has been read as an array before. If not, it may still be one.
    #[inline]
    pub(crate) fn is_of_known_type(object: &Bound<'_, PyAny>) -> bool {
        known_reader(object).is_some()
    }

    /// Whether the array's library knows nothing of the stream that a launch on a GPU takes.
    #[inline]
    pub(crate) fn is_foreign(&self) -> bool {
        self.torch.is_none()
    }

    /// Borrows a foreign array anew, so that its library makes `stream` wait for the work that it has queued.
    pub(crate) fn ready_for(&mut self, object: &Bound<'_, PyAny>, stream: Stream) -> Result<(), Refusal> {
        if object.is_instance_of::<Storage>() {
            let device = self.place.device().map_err(exception)?;
            // SAFETY: both streams are this card's.
            let ordered = device.stream().map(|own| unsafe { device.order_streams(own, stream) });
            return Ok(ordered.unwrap_or(Ok(())).map_err(exception)?);
        }
        let mut ready = Self::blank(self.access);
        dlpack::borrow(object, &mut ready, Some(stream))?;
        if ready.place != self.place {
            return Err(Refusal::value("moved to another device during the launch"));
        }
        *self = ready;
        Ok(())
    }
}

/// The first types that were seen. Each is kept alive, so that no other can take its address.
static READERS: [OnceLock<(Py<PyType>, Reader)>; 16] = [const { OnceLock::new() }; _];

#[inline]
fn reader_for(object: &Bound<'_, PyAny>) -> Result<Reader, Refusal> {
    known_reader(object).map_or_else(|| choose_reader(object), Ok)
}

#[inline]
fn known_reader(object: &Bound<'_, PyAny>) -> Option<Reader> {
    let mut known = READERS.iter().map_while(OnceLock::get);
    known.find(|(class, _)| class.as_ptr() == object.get_type_ptr().cast()).map(|&(_, reader)| reader)
}

#[cold]
fn choose_reader(object: &Bound<'_, PyAny>) -> Result<Reader, Refusal> {
    let class = object.get_type();
    let reader = if numpy::owns(&class)? {
        Reader::NumPy
    } else if let Some(torch) = Torch::owning(object)? {
        Reader::Torch(torch)
    } else if object.is_instance_of::<Storage>() {
        Reader::Own
    } else if object.hasattr("__dlpack__")? {
        if is_jax_array(object)? { Reader::Immutable } else { Reader::DLPack }
    } else {
        return Err(Refusal::wrong_type(object, "a NumPy array, a PyTorch tensor or an array with DLPack"));
    };
    if let Some(vacant) = READERS.iter().find(|slot| slot.get().is_none()) {
        vacant.get_or_init(|| (class.unbind(), reader));
    }
    Ok(reader)
}

fn is_jax_array(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    loaded_module(object.py(), "jax")?.map_or(Ok(false), |jax| object.is_instance(&jax.getattr("Array")?))
}

/// A module that the program has imported. If it has not, none of its arrays exists.
fn loaded_module<'py>(py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    let module = py.import("sys")?.getattr("modules")?.call_method1("get", (name,))?;
    Ok((!module.is_none()).then_some(module))
}

#[cold]
fn read_only() -> Refusal {
    Refusal::value("is an output, but it is read-only")
}
