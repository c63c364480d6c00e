"""A tile language and JIT compiler for tensor kernels, on NumPy's, PyTorch's and other libraries' arrays.

`@tegula.kernel` makes a kernel of a Python function, and `tegula.kernels` holds the library's.
`tegula.torch` makes PyTorch operators of either, and `tegula.distributed` reshards its distributed tensors.
"""

import importlib as _importlib
import typing as _typing

from . import _llvm as _llvm  # its fork handlers must be in place before any launch
from . import kernels
from ._errors import ArgumentTypeError, ArgumentValueError, Error, KernelError, OutOfMemoryError
from ._kernel import Kernel
from ._lang import dtypes as _dtypes
from ._lang.axes import Axis, Block, axis
from ._lang.dtypes import DType
from ._lang.functions import (
    cos,
    debug_assert,
    debug_print,
    dot,
    erf,
    exp,
    exp2,
    full,
    log,
    log2,
    maximum,
    minimum,
    mma,
    mma_tf32,
    random,
    require,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    tanh,
    uniform,
    where,
    zeros,
)
from ._lang.memory import scratch
from ._lang.tile import Tile
from ._native import __version__
from ._report import Benchmark, Explanation, Fallback
from ._tensor import Tensor, tensor
from ._tracing.branches import branch, when
from ._tracing.functional import fold, reduce, scan
from ._tracing.loops import parallel, serial
from ._tracing.tracer import kernel
from ._tuning import Tuning, load_tuning

if _typing.TYPE_CHECKING:
    from . import distributed as distributed
    from . import torch as torch

    # These are annotations too, but no types that a checker could follow.
    In: _typing.Any
    Out: _typing.Any
    Constant: _typing.Any
    bool: _typing.Any
    i8: _typing.Any
    i16: _typing.Any
    i32: _typing.Any
    i64: _typing.Any
    u8: _typing.Any
    u16: _typing.Any
    u32: _typing.Any
    u64: _typing.Any
    f16: _typing.Any
    bf16: _typing.Any
    f32: _typing.Any
    f64: _typing.Any
    f8e4m3: _typing.Any
    f8e5m2: _typing.Any
    f4e2m1: _typing.Any
    u4: _typing.Any
    e8m0: _typing.Any
else:
    from ._lang.memory import In, Out
    from ._tracing.signature import Constant

    globals().update(_dtypes.BY_NAME)

    def __getattr__(name: str) -> object:
        """Loads the modules that need PyTorch only when they are used."""
        if name in ("distributed", "torch"):
            return _importlib.import_module(f".{name}", __name__)
        advice = f": it is a method, as in `x.{name}(...)`" if name[0] != "_" and hasattr(Tile, name) else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{advice}")


# `bool` is left out, so that `import *` does not hide Python's own.
__all__ = [
    "ArgumentTypeError",
    "ArgumentValueError",
    "Axis",
    "Benchmark",
    "Block",
    "Constant",
    "DType",
    "Error",
    "Explanation",
    "Fallback",
    "In",
    "Kernel",
    "KernelError",
    "Out",
    "OutOfMemoryError",
    "Tensor",
    "Tile",
    "Tuning",
    "__version__",
    "axis",
    "bf16",
    "branch",
    "cos",
    "debug_assert",
    "debug_print",
    "dot",
    "e8m0",
    "erf",
    "exp",
    "exp2",
    "f4e2m1",
    "f8e4m3",
    "f8e5m2",
    "f16",
    "f32",
    "f64",
    "fold",
    "full",
    "i8",
    "i16",
    "i32",
    "i64",
    "kernel",
    "kernels",
    "load_tuning",
    "log",
    "log2",
    "maximum",
    "minimum",
    "mma",
    "mma_tf32",
    "parallel",
    "random",
    "reduce",
    "require",
    "rsqrt",
    "scan",
    "scratch",
    "serial",
    "sigmoid",
    "sin",
    "sqrt",
    "tanh",
    "tensor",
    "u4",
    "u8",
    "u16",
    "u32",
    "u64",
    "uniform",
    "when",
    "where",
    "zeros",
]
