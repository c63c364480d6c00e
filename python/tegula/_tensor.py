"""Tensors in Tegula's own memory."""

import sys
from typing import Any

from ._lang.dtypes import BY_NAME, DType
from ._native import Storage
from ._outputs import numpy_dtype


class Tensor(Storage):
    """A dense tensor on one of Tegula's devices, which kernels read and write. `tegula.tensor` makes one."""

    __module__ = "tegula"

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return BY_NAME[self._dtype]

    def numpy(self) -> Any:
        """A copy on the host. It waits for the launches that were made before."""
        import numpy

        dtype, data = numpy_dtype(self._dtype), numpy.frombuffer(self._download(), numpy.uint8)
        if self.dtype.bits == 4:
            data = numpy.stack([data & 15, data >> 4], axis=-1)
        return data.view(dtype).reshape(self.shape)

    def __repr__(self) -> str:
        return f"tegula.Tensor(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"


def tensor(array: Any, device: str = "best") -> Tensor:
    """A copy of `array` on the device with this name, such as `"wgpu"`, `"cuda:0"` or `"cpu"`."""
    torch = sys.modules.get("torch")
    if isinstance(array, Tensor):
        array = array.numpy()
    elif torch and isinstance(array, torch.Tensor):
        array = array.detach().cpu()
    elif isinstance(array, list | tuple | int | float):
        import numpy

        array = numpy.asarray(array)
    return Tensor(array, device, None)
