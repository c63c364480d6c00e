"""Compiled tensor kernels for NumPy arrays and PyTorch tensors.

`tegula.kernels` holds the library. A kernel takes its inputs, its outputs and then its scalars, and
writes the outputs in place.
"""

from . import _llvm as _llvm  # its fork handlers must be in place before any launch
from . import kernels
from ._errors import ArgumentTypeError, ArgumentValueError, Error, OutOfMemoryError
from ._native import __version__

__all__ = ["ArgumentTypeError", "ArgumentValueError", "Error", "OutOfMemoryError", "__version__", "kernels"]
