"""Makes the outputs that a call leaves out, of the kind and on the device of the caller's first array."""

import functools
import sys
from typing import Any

from ._errors import ArgumentTypeError
from ._native import Storage

# What NumPy, `ml_dtypes` and PyTorch call each element type that a kernel can write.
ARRAY_NAMES = {
    "bool": "bool",
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_READ_ONLY_NAMES = {"e8m0": "float8_e8m0fnu", "f4e2m1": "float4_e2m1fn"}
# DLPack's numbers for memory that the CPU reads: plain, and locked for CUDA or ROCm.
_HOST_DEVICES = (1, 3, 11)


def allocate(model: Any, shape: tuple[int, ...], dtype: str, must_clear: bool) -> Any:
    """A writable array. For a library that has none, it is NumPy's, and `deliver` converts it."""
    if isinstance(model, Storage):
        return type(model)(shape, model.device, dtype)
    torch = sys.modules.get("torch")
    if torch and isinstance(model, torch.Tensor):
        make = model.new_zeros if must_clear else model.new_empty
        return make(shape, dtype=getattr(torch, ARRAY_NAMES[dtype]))
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(model, cupy.ndarray):
        with model.device:
            return (cupy.zeros if must_clear else cupy.empty)(shape, numpy_dtype(dtype))

    import numpy

    if model is None or isinstance(model, numpy.ndarray) or model.__dlpack_device__()[0] in _HOST_DEVICES:
        return (numpy.zeros if must_clear else numpy.empty)(shape, numpy_dtype(dtype))
    raise ArgumentTypeError(
        f"an output is missing, and no writable {type(model).__name__} can be made on the GPU\n"
        "help: pass a PyTorch tensor or a CuPy array for it"
    )


def deliver(model: Any, output: Any) -> Any:
    """`output`, once written, as an array of the model's library."""
    if type(output).__module__ != "numpy" or not hasattr(model, "__array_namespace__"):
        return output
    return model.__array_namespace__().asarray(output, device=getattr(model, "device", None))


@functools.cache
def numpy_dtype(dtype: str) -> Any:
    import numpy

    if dtype not in ("bf16", "f8e4m3", "f8e5m2", *_READ_ONLY_NAMES):
        return numpy.dtype(ARRAY_NAMES[dtype])
    try:
        import ml_dtypes
    except ImportError:
        raise ArgumentTypeError(f"NumPy has no {dtype}\nhelp: install `ml_dtypes`") from None
    return numpy.dtype(getattr(ml_dtypes, (ARRAY_NAMES | _READ_ONLY_NAMES)[dtype]))
