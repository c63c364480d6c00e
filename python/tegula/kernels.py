"""The kernel library.

Each kernel takes its inputs, its outputs and then its scalars, by position or by name. It works on
the arrays' own memory, whatever their strides. Outputs that are left out are made and returned. On
PyTorch's CUDA tensors it is queued on the current stream, as PyTorch's own functions are.
"""

from . import _kernel, _native, _parameter


def _define() -> dict[str, _kernel.Kernel]:
    kernels = {}
    for name, docstring, fields in _native.library():
        kernel = _kernel.Kernel(name, [_parameter.Parameter(**each) for each in fields], None)
        kernel.__module__, kernel.__doc__ = __name__, docstring
        kernels[name] = kernel
    return kernels


_kernels = _define()
globals().update(_kernels)
__all__ = list(_kernels)
