//! Memory of Tegula's own, for the devices that no array library reaches.

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyTuple};
use tegula::{DType, Device, Tensor, View};

use crate::arrays::{Access, Array, Place};
use crate::errors::{ArgumentValueError, Refusal, exception};

/// The base of `tegula.Tensor`. Its elements are in row-major order.
#[pyclass(frozen, subclass, module = "tegula._native")]
pub(crate) struct Storage {
    bytes: Tensor<u8>,
    dtype: DType,
    shape: Vec<usize>,
}

#[pymethods]
impl Storage {
    /// A copy of an array on the host. With a type's name, `source` is instead the shape of a tensor of zeros.
    #[new]
    fn new(source: &Bound<'_, PyAny>, device: &str, dtype: Option<&str>) -> PyResult<Self> {
        let py = source.py();
        let device = py.detach(|| Device::from_name(device)).map_err(exception)?;
        if let Some(dtype) = dtype.and_then(DType::from_name) {
            return Self::zeros(&device, dtype, source.extract()?);
        }
        let array = on_host(source)?;
        let bytes = copy(py, &array, &device).map_err(exception)?;
        Ok(Self { bytes, dtype: array.dtype, shape: array.shape.to_vec() })
    }

    /// The length of each dimension.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// The name of its device, such as `"wgpu"`.
    #[getter]
    fn device(&self) -> &str {
        self.bytes.device().name()
    }

    #[getter]
    fn _dtype(&self) -> &'static str {
        self.dtype.name()
    }

    /// A copy of its memory, once earlier launches are done.
    fn _download<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyByteArray>> {
        let bytes = py.detach(|| self.bytes.to_vec()).map_err(exception)?;
        PyByteArray::new_with(py, bytes.len(), |target| {
            target.copy_from_slice(&bytes);
            Ok(())
        })
    }
}

impl Storage {
    fn zeros(device: &Device, dtype: DType, shape: Vec<usize>) -> PyResult<Self> {
        let count = shape.iter().try_fold(dtype.bytes(), |count, &length| count.checked_mul(length));
        let count =
            count.ok_or_else(|| ArgumentValueError::new_err(format!("the shape {shape:?} is too large")))?;
        Ok(Self { bytes: Tensor::zeros(device, [count]).map_err(exception)?, dtype, shape })
    }

    /// Fills in a blank array.
    pub(crate) fn describe(&self, array: &mut Array) {
        let device = self.bytes.device();
        array.place = match device.cuda_index() {
            Some(card) => Place::Cuda(card as i32),
            None if device.is_gpu() => Place::Wgpu,
            None if device.name() == "reference" => Place::Reference,
            None => Place::Host,
        };
        (array.address, array.dtype) = (self.bytes.view().as_ptr().cast_mut(), self.dtype);
        array.shape.extend_from_slice(&self.shape);
        array.strides.extend(row_major(&self.shape));
    }
}

fn on_host(object: &Bound<'_, PyAny>) -> PyResult<Array> {
    let mut array = Array::blank(Access::Read);
    let read = array.read(object).and_then(|()| match array.place {
        Place::Host => Ok(()),
        place => Err(Refusal::Value(format!("is on {place}: copy it to the host first"))),
    });
    read.map(|()| array).map_err(|refusal| refusal.into_exception(object.py(), "tensor", "array"))
}

fn row_major(shape: &[usize]) -> impl Iterator<Item = isize> {
    let product =
        |lengths: &[usize]| lengths.iter().fold(1, |product: usize, &length| product.wrapping_mul(length));
    (1..=shape.len()).map(move |next| product(&shape[next..]).cast_signed())
}

fn copy(py: Python<'_>, array: &Array, device: &Device) -> tegula::Result<Tensor<u8>> {
    if array.shape.contains(&0) {
        return Tensor::zeros(device, [0]);
    }
    // As bytes: the dimensions that are dense become one run, and the others count runs.
    let (mut shape, mut strides, bits) =
        (array.shape.to_vec(), array.strides.to_vec(), array.dtype.bits() as usize);
    let mut run = 1;
    while let (Some(&length), Some(&stride)) = (shape.last(), strides.last())
        && (length == 1 || stride == run as isize)
    {
        run *= length;
        shape.pop();
        strides.pop();
    }
    strides.iter_mut().for_each(|stride| *stride = *stride * bits as isize / 8);
    let (is_dense, run_bytes) = (shape.is_empty(), run * bits / 8);
    shape.push(run_bytes);
    strides.push(1);
    if is_dense {
        // SAFETY: the array's library vouches for these bytes, and the caller keeps their owner alive.
        let bytes = unsafe { std::slice::from_raw_parts(array.address, run_bytes) };
        return py.detach(|| Tensor::from_slice(device, bytes, [run_bytes]));
    }
    let host = Device::reference()?;
    // SAFETY: as above. The view has the same bytes as the array.
    let bytes =
        unsafe { View::from_raw_parts(&host, array.address.cast_const(), &shape, &strides) }?.to_vec()?;
    py.detach(|| Tensor::from_slice(device, &bytes, [bytes.len()]))
}
