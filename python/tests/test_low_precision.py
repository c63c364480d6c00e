"""The types of 8 and 4 bits, against `ml_dtypes` and PyTorch."""

import ctypes
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import torch

import tegula
from tegula import kernels

Array = np.typing.NDArray[Any]
FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
NARROW_FLOATS = [*FLOAT8, np.float16, ml_dtypes.bfloat16]
READ_ONLY = [ml_dtypes.float4_e2m1fn, ml_dtypes.uint4, ml_dtypes.float8_e8m0fnu]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Padded:
    """A tensor whose DLPack flags say that each element has a byte of its own."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.tensor.__dlpack__(**options)
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        loan = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
        ctypes.c_uint64.from_address(loan + 24).value |= 4
        return capsule


def every_value(dtype: Any) -> Array:
    width = np.dtype(dtype).itemsize
    count = 16 if dtype in READ_ONLY[:2] else 256**width
    return np.arange(count).astype(f"u{width}").view(dtype)


def check_cast(source: Array, dtype: Any) -> None:
    output = np.zeros((1, source.size), dtype)
    kernels.cast(source[None], output)
    actual = output[0].astype(np.float64)
    expected = source.astype(np.float32).astype(dtype).astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("source", [*NARROW_FLOATS, *READ_ONLY, np.int8, np.uint8, np.int16, np.uint16])
def test_every_narrow_value_converts_as_in_ml_dtypes(source: Any) -> None:
    for dtype in [*NARROW_FLOATS, np.float32]:
        check_cast(every_value(source), dtype)


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_f32_rounds_as_in_ml_dtypes_around_every_midpoint(dtype: Any) -> None:
    values = every_value(dtype).astype(np.float64)
    ladder = np.unique(abs(values[np.isfinite(values)]))
    ladder = np.append(ladder, 2 * ladder[-1] - ladder[-2])
    midpoints = ((ladder[1:] + ladder[:-1]) / 2).astype(np.float32)
    sizes = np.concatenate([np.nextafter(midpoints, 0), midpoints, np.nextafter(midpoints, np.inf)])
    check_cast(np.concatenate([sizes, -sizes]), dtype)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu])
def test_tensors_of_8_bit_floats(dtype: torch.dtype) -> None:
    source, wide = torch.arange(256).to(torch.uint8).view(dtype)[None], torch.zeros(1, 256)
    kernels.cast(source, wide)
    torch.testing.assert_close(wide, source.float(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", READ_ONLY)
def test_a_type_for_reading_is_no_output(dtype: Any) -> None:
    with pytest.raises(tegula.Error, match="`y` must be"):
        kernels.cast(np.zeros((1, 2), np.float32), np.zeros((1, 2), dtype))


@pytest.mark.parametrize("dtype", [*FLOAT8, np.int8])
def test_matmul_scaled(dtype: Any) -> None:
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, shape).astype(np.float32) for shape in [(7, 33), (33, 19)])
    a_scale, b_scale = (random.integers(1, 9, length).astype(np.float32) for length in (7, 19))
    c = np.zeros((7, 19), np.float32)
    kernels.matmul_scaled(a.astype(dtype), b.astype(dtype), a_scale, b_scale, c)
    np.testing.assert_array_equal(c, a @ b * a_scale[:, None] * b_scale)


def test_linear_mxfp4_takes_packed_tensors_and_unpacked_arrays() -> None:
    random = np.random.default_rng(0)
    x = random.integers(-4, 5, (3, 64)).astype(np.float32)
    bits = random.integers(0, 16, (5, 64), np.uint8)
    loose = bits.view(ml_dtypes.float4_e2m1fn)
    packed = torch.from_numpy(bits[:, ::2] | bits[:, 1::2] << 4).view(torch.float4_e2m1fn_x2)
    scales = random.integers(125, 129, (5, 2), np.uint8).view(ml_dtypes.float8_e8m0fnu)
    expected = x @ (loose.astype(np.float32) * scales.astype(np.float32).repeat(32, 1)).T
    for w in (loose, packed):
        y = np.zeros((3, 5), np.float32)
        kernels.linear_mxfp4(x, w, scales, y)
        np.testing.assert_array_equal(y, expected)
    with pytest.raises(tegula.Error, match="last dimension must be contiguous"):
        kernels.linear_mxfp4(x, packed.T, scales, y)
    with pytest.raises(tegula.Error, match="padded"):
        kernels.linear_mxfp4(x, Padded(packed), scales, y)


def test_the_silu_of_moe_is_pytorchs_for_every_input() -> None:
    """Each token is (gate, up, 0, ...), and the weights pass those through."""
    limit = 10.0
    gate = torch.arange(2**16).to(torch.int16).view(torch.bfloat16)
    gate = gate[gate.isfinite() & ((gate == 0) | (gate.abs() >= 2.0**-120))]
    x = torch.zeros(len(gate), 32, dtype=torch.bfloat16)
    x[:, 0], x[:, 1] = gate, 1
    w13, w2 = np.zeros((1, 64, 32), ml_dtypes.float4_e2m1fn), np.zeros((1, 32, 32), ml_dtypes.float4_e2m1fn)
    w13[0, 0, 0] = w13[0, 32, 1] = w2[0, 0, 0] = 1
    s13, s2 = (np.ones((1, rows, 1), ml_dtypes.float8_e8m0fnu) for rows in (64, 32))
    y = torch.empty_like(x)
    for part, output in zip(x.split(4096), y.split(4096), strict=True):
        routes = torch.zeros(len(part), 1, dtype=torch.int64)
        kernels.moe(part, routes, torch.ones(len(part), 1), routes[0], w13, s13, w2, s2, output, limit)
    expected = torch.nn.functional.silu(gate.clamp(max=limit))
    # A product may take subnormals for zero.
    torch.testing.assert_close(y[:, 0], expected, rtol=0, atol=2.0**-126)
