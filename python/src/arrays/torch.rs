//! Reads PyTorch tensors, and minds what DLPack does not say about them.

use dlpark::python::consumer::exchange::ExchangeApi;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use super::{Access, Array, dlpack, loaded_module};
use crate::errors::Refusal;

/// The parts of PyTorch that every launch uses, looked up once.
pub(super) struct Torch {
    /// `__dlpack__` costs more than a small launch, but is all that older releases have.
    exchange: Option<ExchangeApi>,
    is_grad_enabled: Py<PyAny>,
    increment_version: Py<PyAny>,
}

// SAFETY: `ExchangeApi` points to a constant table of functions that lives as long as the process.
unsafe impl Send for Torch {}
// SAFETY: as above.
unsafe impl Sync for Torch {}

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
        Ok(Some(TORCH.get_or_try_init(object.py(), || Self::look_up(&torch, object))?))
    }

    fn look_up(torch: &Bound<'_, PyAny>, tensor: &Bound<'_, PyAny>) -> PyResult<Self> {
        // The public function is a Python wrapper that would double this one's cost.
        let increment_version =
            torch
                .getattr("_C")
                .and_then(|native| native.getattr("_increment_version"))
                .or_else(|_| torch.py().import("torch.autograd.graph")?.getattr("increment_version"))?;
        Ok(Self {
            exchange: ExchangeApi::from_object(tensor.as_borrowed()).ok().flatten(),
            is_grad_enabled: torch.getattr("is_grad_enabled")?.unbind(),
            increment_version: increment_version.unbind(),
        })
    }

    #[inline]
    pub(super) fn read(&self, tensor: &Bound<'_, PyAny>, access: Access) -> Result<Array, Refusal> {
        let py = tensor.py();
        if tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            && self.is_grad_enabled.bind(py).call0()?.is_truthy()?
        {
            return Err(Refusal::value(
                "requires grad, but kernels record no gradients: use `torch.no_grad()` or `.detach()`",
            ));
        }
        // The conjugate bit needs no check: only complex tensors have it.
        if tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()? {
            return Err(Refusal::value("is a view whose memory has the other sign: use `.resolve_neg()`"));
        }
        if access == Access::Write {
            // A later backward pass must notice that a tensor which it saved has been overwritten.
            self.increment_version.bind(py).call1(((tensor,),))?;
        }
        let Some(exchange) = &self.exchange else {
            return dlpack::borrow(&tensor.call_method0("detach")?, access);
        };
        exchange.with_tensor_view_no_sync(tensor.as_borrowed(), |view, _stream| {
            // SAFETY: the view is valid during this call.
            unsafe { dlpack::describe(tensor, view, access) }
        })?
    }
}
