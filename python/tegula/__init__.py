"""Compiled tensor kernels for NumPy arrays and PyTorch tensors.

`tegula.kernels` holds the library. A kernel takes its inputs, its outputs and then its scalars, and
writes the outputs in place. `tegula.distributed` reshards PyTorch's distributed tensors.
"""

import importlib as _importlib
import typing as _typing

from . import _llvm as _llvm  # its fork handlers must be in place before any launch
from . import kernels
from ._errors import ArgumentTypeError, ArgumentValueError, Error, OutOfMemoryError
from ._native import __version__

__all__ = ["ArgumentTypeError", "ArgumentValueError", "Error", "OutOfMemoryError", "__version__", "kernels"]

if _typing.TYPE_CHECKING:
    from . import distributed as distributed
else:

    def __getattr__(name: str) -> object:
        """Loads `distributed`, and with it PyTorch, only when it is used."""
        if name == "distributed":
            return _importlib.import_module(".distributed", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
