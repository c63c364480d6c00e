"""The kernel library.

Each kernel takes its inputs, its outputs and then its scalars, by position or by name. It works on
the arrays' own memory, whatever their strides, and has written the outputs when it returns `None`. On
PyTorch's CUDA tensors it is queued on the current stream, as PyTorch's own functions are.
"""

from . import _native

globals().update(_native.kernels)
__all__ = list(_native.kernels)
