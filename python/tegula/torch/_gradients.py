"""Joins a backward kernel to an operator, by the names of their parameters."""

from typing import Any

import torch
from torch.library import CustomOpDef  # type: ignore[attr-defined]  # documented, but not in `__all__`

from .._errors import ArgumentValueError, Error
from .._kernel import Kernel
from .._parameter import Parameter
from ._operator import Operator, Values, as_tuple, dtype_keyword, torch_dtype

_PREFIX = "grad_"


class Gradients:
    """The backward kernel is an operator too, so that `torch.compile` can put it into a graph."""

    def __init__(self, forward: Operator, kernel: Kernel) -> None:
        if forward.mutates:
            raise ArgumentValueError(
                f"`{forward.name}`: PyTorch has no gradients for an operator that mutates"
            )
        own = {parameter.name for parameter in kernel._parameters}
        constants = {name: value for name, value in forward.constants.items() if name in own}
        self._forward, self._backward = forward, Operator(f"{forward.name}_backward", kernel, (), constants)
        self._read = {parameter.name for parameter in self._backward.arguments}
        self._written = {parameter.name: parameter for parameter in self._backward.results}
        self._check_names()

    def _check_names(self) -> None:
        forward = self._forward
        inputs = [_PREFIX + each.name for each in forward.arguments if each.is_tensor]
        outputs = [_PREFIX + each.name for each in forward.results]
        readable = [each.name for each in (*forward.arguments, *forward.results)] + outputs
        required = [each.name for each in self._backward.arguments if each.is_tensor or not each.has_default]
        for names, allowed, role in ((required, readable, "read"), (list(self._written), inputs, "write")):
            if stray := next((name for name in names if name not in allowed), None):
                raise ArgumentValueError(
                    f"`{forward.name}`: nothing matches the backward kernel's `{stray}`\n"
                    f"help: it may {role} {', '.join(f'`{name}`' for name in allowed)}"
                )
        if self._read.isdisjoint(outputs):
            raise ArgumentValueError(
                f"`{forward.name}`: the backward kernel reads no output's gradient, such as `{outputs[0]}`"
            )

    def attach_to(self, registered: CustomOpDef) -> None:
        self._launch = self._backward.register()
        registered.register_autograd(self._differentiate, setup_context=self._save)

    def _save(self, ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: Values, output: Any) -> None:
        """Keeps only the tensors that the backward kernel reads."""
        values = self._forward.bind(inputs, keyword_only_inputs)
        results = list(zip(self._forward.results, as_tuple(output), strict=True))
        present = {each.name: tensor for each, tensor in results if _is_made(each, values)}
        ctx.absent = {_PREFIX + each.name for each, _ in results if each.name not in present}
        values |= {each.name: present.get(each.name) for each, _ in results}

        tensors = {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}
        ctx.likes = {_PREFIX + name: (tensor.dtype, tuple(tensor.shape)) for name, tensor in tensors.items()}
        ctx.others = {name: values[name] for name in values if name in self._read and name not in tensors}
        ctx.saved_names = [name for name in tensors if name in self._read]
        ctx.save_for_backward(*(tensors[name] for name in ctx.saved_names))
        ctx.mark_non_differentiable(
            *(tensor for each, tensor in results if _PREFIX + each.name not in self._read)
        )

    def _differentiate(self, ctx: Any, *incoming: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        values = ctx.others | dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
        for result, gradient in zip(self._forward.results, incoming, strict=True):
            if (name := _PREFIX + result.name) in self._read:
                values[name] = None if name in ctx.absent else gradient

        arguments = zip(self._forward.arguments, ctx.needs_input_grad, strict=False)
        wanted = [_PREFIX + each.name if is_needed else None for each, is_needed in arguments]
        if lacking := next((name for name in wanted if name and name not in self._written), None):
            raise Error(
                f"`{self._forward.name}`: `{lacking.removeprefix(_PREFIX)}` requires grad, "
                f"but the backward kernel has no output `{lacking}`\nhelp: add that, or detach the input"
            )
        for name, result in self._written.items():
            if name in ctx.likes and (name in wanted or not result.optional):
                values |= self._options(result, *ctx.likes[name])
        gradients = dict(zip(self._written, as_tuple(self._launch(**values)), strict=True))
        return tuple(gradients[name] if name else None for name in wanted)

    def _options(self, result: Parameter, dtype: torch.dtype, shape: tuple[Any, ...]) -> Values:
        """What makes a gradient like its input. Autograd converts one whose type the kernel fixes."""
        lengths = zip(result.shape, shape, strict=False)
        options = {axis: length for axis, length in lengths if axis in self._backward.open_axes}
        return options | {dtype_keyword(result): torch_dtype(result.dtype) or dtype}


def _is_made(result: Parameter, values: Values) -> bool:
    return not result.optional or values.get(dtype_keyword(result)) is not None
