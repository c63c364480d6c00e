//! Reads PyTorch tensors, and minds what DLPack does not say about them.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use super::accessor::Accessor;
use super::dlpack::{self, Exchange};
use super::{Array, loaded_module};
use crate::errors::Refusal;

/// The parts of PyTorch that every launch uses, looked up once. They are most of a small launch's time.
pub(crate) struct Torch {
    /// `__dlpack__` costs more than a small launch, but is all that older releases have.
    exchange: Option<Exchange>,
    requires_grad: Accessor,
    is_neg: Accessor,
    is_grad_enabled: Py<PyAny>,
    cuda: Py<PyAny>,
}

impl Torch {
    /// PyTorch, if the object is one of its tensors.
    pub(super) fn owning(object: &Bound<'_, PyAny>) -> Result<Option<&'static Self>, Refusal> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        let Some(torch) = loaded_module(object.py(), "torch")? else {
            return Ok(None);
        };
        let (class, tensor) = (object.get_type(), torch.getattr("Tensor")?);
        if !class.is_subclass(&tensor)? {
            return Ok(None);
        }
        // Such a subclass, be it fake, distributed or nested, gives its memory a meaning of its own.
        if !class.getattr("__torch_dispatch__")?.is(&tensor.getattr("__torch_dispatch__")?) {
            return Err(Refusal::wrong_type(object, "a plain tensor"));
        }
        let look_up = || -> PyResult<Self> {
            Ok(Self {
                exchange: Exchange::offered_by(&tensor),
                requires_grad: Accessor::property(&tensor, "requires_grad")?,
                is_neg: Accessor::method(&tensor, "is_neg", object)?,
                is_grad_enabled: torch.getattr("is_grad_enabled")?.unbind(),
                cuda: torch.getattr("cuda")?.unbind(),
            })
        };
        Ok(Some(TORCH.get_or_try_init(object.py(), look_up)?))
    }

    /// # Safety
    ///
    /// The object is a `torch.Tensor`.
    #[inline]
    pub(super) unsafe fn read(
        &'static self,
        tensor: &Bound<'_, PyAny>,
        array: &mut Array,
    ) -> Result<(), Refusal> {
        // SAFETY: both are attributes of `torch.Tensor`.
        let (requires_grad, is_neg) =
            unsafe { (self.requires_grad.is_true(tensor)?, self.is_neg.is_true(tensor)?) };
        if requires_grad && self.is_grad_enabled.bind(tensor.py()).call0()?.is_truthy()? {
            return Err(Refusal::value(
                "requires grad, but kernels record no gradients: use `torch.no_grad()` or `.detach()`",
            ));
        }
        // The conjugate bit needs no such check: only complex tensors have it.
        if is_neg {
            return Err(Refusal::value("is a view whose memory has the other sign: use `.resolve_neg()`"));
        }
        array.torch = Some(self);
        match self.exchange {
            // SAFETY: `torch.Tensor` offered it.
            Some(exchange) => unsafe { exchange.read(tensor, array) },
            None => dlpack::borrow(&tensor.call_method0("detach")?, array, None),
        }
    }

    /// The handle of this thread's current stream on that card.
    #[inline]
    pub(crate) fn current_stream(&self, py: Python<'_>, card: i32) -> PyResult<usize> {
        match self.exchange {
            Some(exchange) => exchange.current_stream(py, card),
            None => {
                self.cuda.bind(py).call_method1("current_stream", (card,))?.getattr("cuda_stream")?.extract()
            }
        }
    }

    /// Whether this thread's current stream on that card is being captured into a graph.
    pub(crate) fn is_capturing(&self, py: Python<'_>, card: i32) -> PyResult<bool> {
        let cuda = self.cuda.bind(py);
        let on_card = cuda.call_method1("device", (card,))?;
        on_card.call_method0("__enter__")?;
        let is_capturing = cuda.call_method0("is_current_stream_capturing");
        on_card.call_method1("__exit__", (py.None(), py.None(), py.None()))?;
        is_capturing?.is_truthy()
    }
}
