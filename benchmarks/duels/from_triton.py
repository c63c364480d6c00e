"""The kernels of `docs/triton.md`, in both languages."""

from collections.abc import Iterator
from functools import partial

from examples.from_triton import in_tegula, in_triton

from .duel import Duel, Inputs, times


def duel(inputs: Inputs, kernel: str, shape: tuple[int, ...], *arguments: object) -> Duel:
    ours, theirs = (partial(getattr(module, kernel), *arguments) for module in (in_tegula, in_triton))
    return Duel(f"`{kernel}`, {times(*shape)}", ours, {"Triton": theirs}, inputs.narrow_tolerance)


def softmax(inputs: Inputs) -> Iterator[Duel]:
    shape = (3, 37) if inputs.is_small else (16384, 4096)
    yield duel(inputs, "softmax", shape, inputs.normal(*shape, dtype=inputs.narrow))


def matmul(inputs: Inputs) -> Iterator[Duel]:
    m, n, k = (130, 37, 70) if inputs.is_small else (4096, 4096, 4096)
    a, b = inputs.normal(m, k, dtype=inputs.narrow), inputs.normal(k, n, dtype=inputs.narrow)
    yield duel(inputs, "matmul", (m, n, k), a, b)


def attention(inputs: Inputs) -> Iterator[Duel]:
    shape = (2, 150, 16) if inputs.is_small else (32, 4096, 128)
    yield duel(inputs, "attention", shape, *inputs.normal(3, *shape, dtype=inputs.narrow), shape[-1] ** -0.5)


DUELS = [softmax, matmul, attention]
