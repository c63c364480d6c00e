"""Every kernel against NumPy in f64, for each float type, kind of array and layout."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import torch

from tegula import kernels

Array = np.typing.NDArray[Any]
ROWS, COLUMNS = 5, 38
MATRIX = (ROWS, COLUMNS)


def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def softmax(x: Array, mask: Any = True) -> Array:
    powers = np.exp(x) * mask
    return powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300)


def rms_norm(x: Array, w: Array, eps: float) -> Array:
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * w


def rope(x: Array, cos: Array, sin: Array) -> Array:
    low, high = np.split(x, 2, -1)
    return np.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def attention(q: Array, k: Array, v: Array, scale: float, causal: bool) -> Array:
    k, v = (tensor.repeat(q.shape[1] // tensor.shape[1], 1) for tensor in (k, v))
    queries, keys = q.shape[2], k.shape[2]
    return softmax(scale * q @ k.mT, np.tri(queries, keys, keys - queries) if causal else True) @ v


def paged_attention(q: Array, k: Array, v: Array, table: Array, lengths: Array, scale: float) -> Array:
    k, v = (np.concatenate(pages[table.T.astype(int)], 2).repeat(2, 1) for pages in (k, v))
    seen = np.arange(k.shape[2]) < lengths[:, None, None, None]
    return (softmax(scale * q[:, :, None] @ k.mT, seen) @ v)[:, :, 0]


def conv2d(image: Array, weights: Array, stride: int, padding: int) -> Array:
    tensors = torch.from_numpy(image), torch.from_numpy(weights)
    return torch.nn.functional.conv2d(*tensors, stride=stride, padding=padding).numpy()


@dataclass
class Example:
    kernel: str
    reference: Callable[..., Array]
    shapes: list[tuple[int, ...]] = field(default_factory=lambda: [MATRIX])
    scalars: tuple[float, ...] = ()

    indices: tuple[Any, ...] = ()
    """The last inputs, which are not random."""


HEADS = [(2, 4, 3, 8), (2, 2, 7, 8), (2, 2, 7, 6)]
EXAMPLES = [
    Example("copy", lambda x: x),
    Example("cast", lambda x: x),
    Example("add", np.add, [MATRIX] * 2),
    Example("exp", np.exp),
    Example("saxpy", lambda x, z, alpha: alpha * x + z, [MATRIX] * 2, (1.5,)),
    Example("clamp", np.clip, scalars=(-0.5, 0.25)),
    Example("transpose", np.transpose),
    Example("gelu_add", lambda a, b: gelu(a + b), [MATRIX] * 2),
    Example("gelu_residual", lambda x, u: gelu(x) + u, [MATRIX] * 2),
    Example("swiglu", lambda g, u: g / (1 + np.exp(-g)) * u, [MATRIX] * 2),
    Example("sum", lambda x: x.sum(-1)),
    Example("max", lambda x: x.max(-1)),
    Example("min", lambda x: x.min(-1)),
    Example("abs_sum", lambda x: abs(x).sum(-1)),
    Example("abs_max", lambda x: abs(x).max(-1)),
    Example("argmax", lambda x: x.argmax(-1)),
    Example("cumsum", lambda x: x.cumsum(-1)),
    Example("cummax", lambda x: np.maximum.accumulate(x, -1)),
    Example("softmax", softmax),
    Example("masked_softmax", softmax, [MATRIX] * 2),
    Example("rms_norm", rms_norm, [MATRIX, (COLUMNS,)], (0.125,)),
    Example(
        "layer_norm",
        lambda x, w, b, eps: rms_norm(x - x.mean(-1, keepdims=True), w, eps) + b,
        [MATRIX, (COLUMNS,), (COLUMNS,)],
        (0.125,),
    ),
    Example("rope", rope, [MATRIX, (ROWS, COLUMNS // 2), (ROWS, COLUMNS // 2)]),
    Example(
        "cross_entropy",
        lambda x, target: -np.log(softmax(x))[range(ROWS), target.astype(int)],
        indices=([3, 0, 37, 3, 9],),
    ),
    Example("embedding", lambda table, ids: table[ids.astype(int)], indices=([4, 0, 4],)),
    Example("matmul", np.matmul, [(7, 11), (11, 19)]),
    Example("batch_matmul", np.matmul, [(2, 7, 11), (2, 11, 5)]),
    Example("linear_gelu", lambda x, w, bias: gelu(x @ w.T + bias), [(7, 11), (19, 11), (19,)]),
    Example("conv2d", conv2d, [(2, 3, 7, 6), (4, 3, 3, 2)], (2, 1)),
    Example("attention", attention, HEADS, (0.375, False)),
    Example("attention", attention, HEADS, (0.375, True)),
    Example(
        "paged_attention",
        paged_attention,
        [(2, 4, 8), (5, 2, 3, 8), (5, 2, 3, 6)],
        (0.375,),
        ([[4, 1], [0, 3]], [6, 4]),
    ),
]
each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.kernel)


def as_tensor(array: Array) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def spaced(array: Array) -> Array:
    """The same values, in every other place and with the first axis backwards."""
    view = np.zeros((*array.shape, 2), array.dtype)[::-1, ..., 1]
    view[...] = array
    return view


def inputs_and_result(example: Example, dtype: Any) -> tuple[list[Array], Array]:
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape).astype(dtype) for shape in example.shapes]
    inputs += [np.array(indices, np.int64) for indices in example.indices]
    if example.kernel == "masked_softmax":
        inputs[1] = inputs[1] > 0
        inputs[1][0] = False
    return inputs, example.reference(*(array.astype(np.float64) for array in inputs), *example.scalars)


def assert_close(output: Array, expected: Array, dtype: Any) -> None:
    epsilon = float(ml_dtypes.finfo(dtype).eps)
    tolerance = 2 * epsilon if np.dtype(dtype).itemsize == 2 else 100 * epsilon
    np.testing.assert_allclose(output.astype(np.float64), expected, rtol=tolerance, atol=tolerance)


def check(
    example: Example,
    dtype: Any,
    lay_out: Callable[[Array], Array] = np.ascontiguousarray,
    pass_as: Callable[[Array], Any] = lambda array: array,
) -> None:
    inputs, expected = inputs_and_result(example, dtype)
    output = lay_out(np.full(expected.shape, -77, np.int64 if example.kernel == "argmax" else dtype))

    kernel = getattr(kernels, example.kernel)
    returned = kernel(*(pass_as(lay_out(array)) for array in inputs), pass_as(output), *example.scalars)

    assert returned is None
    assert_close(output, expected, dtype)


def test_every_kernel_has_an_example() -> None:
    tested_apart = {"sort", "top_k", "matmul_scaled", "linear_mxfp4", "moe"}
    assert {example.kernel for example in EXAMPLES} | tested_apart == set(kernels.__all__)


@pytest.mark.parametrize(("kernel", "sign", "kept"), [("sort", 1, COLUMNS), ("top_k", -1, 3)])
def test_orders_give_values_and_positions(kernel: str, sign: int, kept: int) -> None:
    x = np.random.default_rng(0).integers(-9, 9, MATRIX).astype(np.float32)
    values, positions = np.zeros((ROWS, kept), np.float32), np.zeros((ROWS, kept), np.int64)
    getattr(kernels, kernel)(x, values, positions)
    np.testing.assert_array_equal(positions, np.argsort(sign * x, kind="stable")[:, :kept])
    np.testing.assert_array_equal(values, np.take_along_axis(x, positions, -1))


@each_example
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_arrays_and_tensors(example: Example, dtype: Any) -> None:
    check(example, dtype)
    check(example, dtype, pass_as=as_tensor)


@each_example
def test_any_strides(example: Example) -> None:
    check(example, np.float32, spaced)
    check(example, np.float32, np.asfortranarray, as_tensor)


@pytest.mark.parametrize("name", ["matmul", "batch_matmul"])
def test_products_in_f64(name: str) -> None:
    check(next(example for example in EXAMPLES if example.kernel == name), np.float64)


@pytest.mark.parametrize("code", "?bBhHiIlLqQefd")
def test_every_element_type_is_told_from_the_others(code: str) -> None:
    source = np.array([[0, 1, -1, 100]]).astype(code)
    for passed in (source, as_tensor(source.view(source.dtype.str))):
        wide = np.zeros((1, 4))
        kernels.cast(passed, wide)
        assert wide.tolist() == source.astype(np.float64).tolist()
