"""Kernels as PyTorch operators, which autograd and `torch.compile` understand."""

from collections.abc import Iterable, Mapping

from torch.library import CustomOpDef  # type: ignore[attr-defined]  # documented, but not in `__all__`

from .._errors import ArgumentTypeError, ArgumentValueError
from .._kernel import Kernel
from ._gradients import Gradients
from ._operator import Operator

__all__ = ["custom_op"]


def custom_op(
    name: str,
    kernel: Kernel,
    *,
    backward: Kernel | None = None,
    mutates: Iterable[str] = (),
    constants: Mapping[str, object] | None = None,
) -> CustomOpDef:
    """Registers `kernel` as the `torch.library` operator `name`, such as `"mine::rms_norm"`, and returns it.

    The operator takes the kernel's inputs, scalars and constants, and returns its outputs. An axis that only
    outputs have becomes a keyword argument, and `y_dtype` chooses the element type of an output `y`.

    Args:
        backward: A kernel that reads `grad_y` for an output `y`, and writes `grad_x` for an input `x`. Its
            other parameters get the forward kernel's of the same name, outputs included.
        mutates: The outputs that the caller passes, for the operator to update in place.
        constants: Values for constants that are not to be arguments of the operator, such as functions.
    """
    for given in (kernel, backward or kernel):
        if not isinstance(given, Kernel):
            raise ArgumentTypeError(
                f"`{name}`: {given!r} is no kernel\nhelp: decorate it with `tegula.kernel`"
            )
    if not (len(parts := name.split("::")) == 2 and all(part.isidentifier() for part in parts)):
        raise ArgumentValueError(f'an operator needs a name such as "mine::{kernel.__name__}", not {name!r}')
    forward = Operator(name, kernel, [mutates] if isinstance(mutates, str) else mutates, constants or {})
    gradients = Gradients(forward, backward) if backward else None
    registered = forward.register()
    if gradients:
        gradients.attach_to(registered)
    return registered
