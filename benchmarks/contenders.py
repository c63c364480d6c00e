"""Each library's calls for a case, ready to be timed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import tegula

from .buffers import Buffers

Call = Callable[[], Any]
"""Computes a case. It returns the result, or `None` having written it to the output."""


def tegula_calls(buffers: Buffers) -> list[Call]:
    case = buffers.case
    kernel = getattr(tegula.kernels, case.kernel)
    named = (buffers.arrays() if case.variant != "tensors" else None) or buffers.tensors()
    arguments = tuple(getattr(named, name) for name in [*buffers.inputs, "out", *case.scalars])
    # The peers' calls pass through one Python function, so this one does too.
    return [lambda: kernel(*arguments)]


def eager_calls(buffers: Buffers) -> list[Call]:
    case = buffers.case
    tensors = buffers.tensors()
    calls: list[Call] = [partial(form, tensors) for form in case.operation.eager]
    if not calls or case.group in ("pointwise", "rows"):
        calls.append(partial(case.operation.definition, *buffers.inputs.values(), *case.scalars.values()))
    return calls


def compiled_calls(buffers: Buffers) -> list[Call]:
    case = buffers.case
    definition, scalars = case.operation.definition, tuple(case.scalars.values())

    def returning(*inputs: torch.Tensor) -> torch.Tensor:
        return definition(*inputs, *scalars)

    def writing(out: torch.Tensor, *inputs: torch.Tensor) -> None:
        out.copy_(definition(*inputs, *scalars))

    # Past its limit of recompilations, Dynamo would run eagerly. After a reset there are none, and
    # `fullgraph` makes any other fallback an error. The cache on disk is kept.
    torch.compiler.reset()
    compile_whole = partial(torch.compile, fullgraph=True, dynamic=False)
    if case.is_streaming:
        return [partial(compile_whole(writing), buffers.out, *buffers.inputs.values())]
    # Inductor leaves products to a library, so a given output would cost it a copy.
    return [partial(compile_whole(returning), *buffers.inputs.values())]


def numpy_calls(buffers: Buffers) -> list[Call]:
    form, arrays = buffers.case.operation.numpy, buffers.arrays()
    # NumPy multiplies f16 without BLAS, for seconds at a time.
    if form is None or arrays is None or buffers.case.dtype != "f32":
        return []
    return [partial(form, arrays)]


PEERS = {"eager": eager_calls, "compile": compiled_calls, "numpy": numpy_calls}


def peers_of(group: str) -> list[str]:
    return {"launch": ["eager"], "first-call": ["compile"]}.get(group, list(PEERS))
