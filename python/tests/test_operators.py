"""Kernels as PyTorch operators."""

import math
from typing import Any

import pytest
import torch
from torch import Tensor
from torch.library import opcheck

import tegula as tg
from tegula.torch import custom_op

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@tg.kernel
def normalise(
    x: tg.In["rows", "cols"],
    y: tg.Out["rows", "cols"],
    scale: tg.Out["rows"],
    bias: tg.In["cols"] | None = None,
    eps: float = 0.5,
):
    rows, cols = x.axes
    for r in tg.parallel(rows):
        scale[r] = factor = tg.rsqrt((x[r, :] ** 2).sum(cols) + eps.cast(x.dtype))
        y[r, :] = x[r, :] * factor + (0 if bias is None else bias[:])


@tg.kernel
def normalise_backward(
    grad_y: tg.In["rows", "cols"],
    x: tg.In["rows", "cols"],
    scale: tg.In["rows"],
    grad_x: tg.Out["rows", "cols"],
    grad_bias: tg.Out["cols"] | None,
):
    rows, cols = x.axes
    for r in tg.parallel(rows):
        along = (grad_y[r, :] * x[r, :]).sum(cols) * scale[r] ** 2
        grad_x[r, :] = (grad_y[r, :] - x[r, :] * along) * scale[r]
    if grad_bias is not None:
        grad_bias[:] = grad_y[:, :].sum(rows)


@tg.kernel
def sum_backward(grad_y: tg.In["rows"], grad_x: tg.Out["rows", "cols"]):
    grad_x[:, :] = grad_y[:].cast(grad_x.dtype)


@tg.kernel
def accumulate(
    x: tg.In["n"],
    total: tg.Out["n"],
    before: tg.Out["n"],
    weigh: tg.Constant,
    limit: float = math.inf,
    how: tg.Constant[str] = "add",
):
    before[:] = total[:]
    total[:] = min(total[:] + weigh(x[:]) * {"add": 1, "subtract": -1}[how], limit)


@tg.kernel
def count(y: tg.Out["2 * n"], ranks: tg.Out[tg.i32, "n"], start: int):
    y[:], ranks[:] = (y.axes[0] + start).cast(y.dtype), ranks.axes[0].cast(tg.i32)


NORMALISE = custom_op("test::normalise", normalise, backward=normalise_backward)
SUM = custom_op("test::sum", tg.kernels.sum, backward=sum_backward)
ACCUMULATE = custom_op("test::accumulate", accumulate, mutates=["total"], constants={"weigh": abs})
COUNT = custom_op("test::count", count)
LIBRARY = {name: custom_op(f"library::{name}", getattr(tg.kernels, name)) for name in tg.kernels.__all__}


def normal(*shape: int, dtype: torch.dtype = torch.float32, grad: bool = False) -> Tensor:
    values = torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))
    return values.to(DEVICE).requires_grad_(grad)


def plain_normalise(x: Tensor, bias: Tensor, eps: float = 0.5) -> tuple[Tensor]:
    return (x * ((x * x).sum(1, keepdim=True) + eps).rsqrt() + bias,)


def loss(operator: Any, x: Tensor, bias: Tensor) -> Tensor:
    return operator(x.sin(), bias, eps=0.25)[0].cos().sum()


def loss_and_gradients(function: Any, operator: Any, *inputs: Tensor) -> tuple[Tensor, ...]:
    value = function(operator, *inputs)
    return value.detach().clone(), *torch.autograd.grad(value, inputs)


@pytest.mark.parametrize(
    ("operator", "arguments", "keywords"),
    [
        (NORMALISE, lambda: (normal(5, 7, grad=True), normal(7, grad=True)), {"eps": 0.25}),
        (NORMALISE, lambda: (normal(7, 5).T.requires_grad_(),), {}),
        (SUM, lambda: (normal(5, 7, grad=True),), {}),
        (ACCUMULATE, lambda: (normal(5), normal(5)), {"how": "subtract"}),
        (LIBRARY["top_k"], lambda: (normal(5, 7),), {"k": 2}),
        (LIBRARY["rope"], lambda: (normal(5, 8), normal(5, 4), normal(5, 4)), {}),
    ],
    ids=["gradients", "optional", "open gradient", "mutation", "open axis", "derived axis"],
)
def test_opcheck(operator: Any, arguments: Any, keywords: Any) -> None:
    assert set(opcheck(operator, arguments(), keywords).values()) == {"SUCCESS"}


def test_gradients_are_pytorchs() -> None:
    x, bias = normal(5, 7, grad=True), normal(7, grad=True)
    expected = loss_and_gradients(loss, plain_normalise, x, bias)
    torch.testing.assert_close(loss_and_gradients(loss, NORMALISE, x, bias), expected)
    torch.testing.assert_close(torch.autograd.grad(loss(NORMALISE, x, bias.detach()), x)[0], expected[1])
    assert not NORMALISE(x)[1].requires_grad
    assert torch.autograd.grad(SUM(x)[1], x)[0].sum(1).tolist() == [0, 7, 0, 0, 0]


def test_a_whole_graph_compiles_once_for_all_sizes() -> None:
    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows, cols in [(5, 7), (9, 12)]:
            inputs = normal(rows, cols, grad=True), normal(cols, grad=True)
            expected = loss_and_gradients(loss, plain_normalise, *inputs)
            torch.testing.assert_close(loss_and_gradients(compiled, NORMALISE, *inputs), expected)


def test_a_bare_kernel_breaks_a_graph_and_runs() -> None:
    @tg.kernel
    def double(x: tg.In["n"], y: tg.Out["n"]):
        for i in tg.parallel(*x.axes):
            y[i] = 2 * x[i]

    x = normal(5)
    torch.testing.assert_close(torch.compile(lambda x: double(x + 1) - 2, backend="eager")(x), 2 * x)


@pytest.mark.skipif(DEVICE != "cuda", reason="there is no NVIDIA GPU")
def test_a_cuda_graph_replays_both_passes() -> None:
    x, bias = normal(50, 70, grad=True), normal(70, grad=True)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = loss_and_gradients(loss, NORMALISE, x, bias)
    for _ in range(2):
        x.detach().add_(1)
        graph.replay()
        copies = [tensor.detach().requires_grad_() for tensor in (x, bias)]
        expected = loss_and_gradients(loss, plain_normalise, *copies)
        torch.testing.assert_close(captured, expected, rtol=1e-4, atol=1e-4)


def test_an_output_is_updated_in_place() -> None:
    x, total = torch.tensor([[-1.0, 5.0], [1.0, 1.0]], device=DEVICE)
    version = total._version
    assert ACCUMULATE(x, total, limit=4).tolist() == [1, 1]
    assert ACCUMULATE(x, total).tolist() == [2, 4]
    assert total.tolist() == [3, 9]
    assert total._version > version


def test_keywords_say_what_the_inputs_do_not() -> None:
    x = normal(5, 7)
    torch.testing.assert_close(LIBRARY["top_k"](x, k=2), tuple(x.topk(2)))
    torch.testing.assert_close(LIBRARY["cast"](x, y_dtype=torch.bfloat16), x.bfloat16())
    y, ranks = COUNT(3, n=2, y_dtype=torch.float16, device=DEVICE)
    assert (y.dtype, y.tolist(), ranks.tolist()) == (torch.float16, [3, 4, 5, 6], [0, 1])
    with pytest.raises(tg.ArgumentTypeError, match=r"pass `k=\.\.\.`"):
        LIBRARY["top_k"](x)


def test_a_missing_gradient_is_not_taken_for_zero() -> None:
    @tg.kernel
    def only_first(grad_y: tg.In["rows", "cols"], grad_a: tg.Out["rows", "cols"]):
        grad_a[:, :] = grad_y[:, :]

    add = custom_op("test::add", tg.kernels.add, backward=only_first)
    with pytest.raises(tg.Error, match=r"`b` requires grad.*no output `grad_b`"):
        add(normal(2, 3), normal(2, 3, grad=True)).sum().backward()


@pytest.mark.parametrize(
    ("name", "kernel", "options", "explanation"),
    [
        ("plain", normalise, {}, "mine::normalise"),
        ("test::wrong", math.exp, {}, "is no kernel"),
        ("test::wrong", normalise, {"mutates": ["x"]}, "`x`, which is no output"),
        ("test::wrong", accumulate, {}, "constants="),
        ("test::wrong", tg.kernels.exp, {"backward": normalise_backward}, "nothing matches.*`scale`"),
        ("test::wrong", tg.kernels.add, {"backward": sum_backward}, "may write `grad_a`, `grad_b`"),
        ("test::wrong", normalise, {"backward": normalise_backward, "mutates": "y"}, "mutates"),
    ],
)
def test_a_wrong_registration(name: str, kernel: Any, options: Any, explanation: str) -> None:
    with pytest.raises(tg.Error, match=explanation):
        custom_op(name, kernel, **options)
    assert not hasattr(torch.ops.test, "wrong")
