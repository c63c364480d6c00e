"""Each library's calls for a case, ready to be timed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import tegula

from .buffers import Buffers
from .operations import attention, plain_attention

Call = Callable[[], Any]
"""Computes a case. It returns the result, or `None` having written it to the output."""


def tegula_calls(buffers: Buffers) -> list[Call]:
    case = buffers.case
    kernel = getattr(tegula.kernels, case.kernel)
    named = (buffers.arrays() if case.variant != "tensors" else None) or buffers.tensors()
    names = [*buffers.inputs, "out", *case.operation.further_outputs, *case.scalars]
    arguments = tuple(getattr(named, name) for name in names)
    # The peers' calls pass through one Python function, so this one does too.
    return [lambda: kernel(*arguments)]


def eager_calls(buffers: Buffers) -> list[Call]:
    case = buffers.case
    if case.kernel == "attention" and buffers.device == "cuda":
        return attention_calls(buffers, [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION])
    tensors = buffers.tensors()
    if case.operation.prepare:
        case.operation.prepare(tensors)
    calls: list[Call] = [partial(form, tensors) for form in case.operation.eager]
    if not calls or case.group in ("pointwise", "rows"):
        calls.append(partial(case.operation.definition, *buffers.inputs.values(), *case.scalars.values()))
    return calls


def attention_calls(buffers: Buffers, backends: Sequence[SDPBackend]) -> list[Call]:
    case = buffers.case

    def attend(backend: SDPBackend, form: Callable[..., torch.Tensor]) -> torch.Tensor:
        with sdpa_kernel(backend):
            return form(*buffers.inputs.values(), *case.scalars.values())

    forms = [attention, plain_attention] if case.group == "decode" else [attention]
    return [partial(attend, backend, form) for backend in backends for form in forms]


def cudnn_calls(buffers: Buffers) -> list[Call]:
    if buffers.case.kernel != "attention":
        return []
    return attention_calls(buffers, [SDPBackend.CUDNN_ATTENTION])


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


class NotYetError(Exception):
    """Stops a call between its compilation and its first run."""


def compile_without_running(buffers: Buffers) -> Call:
    """`torch.compile` for a GPU, where allocating the result costs no time on the device's clock."""
    definition, scalars = buffers.case.operation.definition, tuple(buffers.case.scalars.values())
    may_run = False

    def gated_inductor(graph: torch.fx.GraphModule, examples: list[torch.Tensor]) -> Callable[..., Any]:
        compiled = torch._dynamo.lookup_backend("inductor")(graph, examples)

        def run(*inputs: torch.Tensor) -> Any:
            if not may_run:
                raise NotYetError
            return compiled(*inputs)

        return run

    def returning(*inputs: torch.Tensor) -> torch.Tensor:
        return definition(*inputs, *scalars)

    torch.compiler.reset()
    function = torch.compile(returning, backend=gated_inductor, fullgraph=True, dynamic=False)
    call = partial(function, *buffers.inputs.values())
    with suppress(NotYetError):
        call()
    may_run = True
    return call


def numpy_calls(buffers: Buffers) -> list[Call]:
    form, arrays = buffers.case.operation.numpy, buffers.arrays()
    # NumPy multiplies f16 without BLAS, for seconds at a time.
    if form is None or arrays is None or buffers.case.dtype != "f32":
        return []
    return [partial(form, arrays)]


PEERS = {"eager": eager_calls, "cudnn": cudnn_calls, "compile": compiled_calls, "numpy": numpy_calls}


def peers_of(group: str, device: str, wanted: Sequence[str]) -> list[str]:
    usual = ["eager", "compile", "numpy"] if device == "cpu" else ["eager", "compile"]
    possible = {"layers": ["eager"], "launch": ["eager"], "first-call": ["compile"]}.get(group, usual)
    peers = [peer for peer in possible if peer in wanted]
    # cuDNN is one of PyTorch's eager forms, but has a column of its own.
    has_cudnn = device == "cuda" and group in ("prefill", "decode") and "eager" in peers
    return [*peers, "cudnn"] if has_cudnn else peers
