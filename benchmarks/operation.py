"""How a kernel is described to the benchmark."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

Extents = Mapping[str, int]

Form = Callable[[Any], Any]
"""One way to compute a kernel, given its arguments as attributes. It returns the result."""


@dataclass(frozen=True)
class Operand:
    """A tensor: its axes' names, and its type if that is not the case's."""

    axes: str
    dtype: torch.dtype | None = None

    contents: Callable[[Extents], torch.Tensor] | None = None
    """For indices and lengths, which cannot be just any numbers."""

    def shape(self, extents: Extents) -> tuple[int, ...]:
        return tuple(extents[axis] for axis in self.axes.split())

    def dimension_of(self, axis: str) -> int | None:
        axes = self.axes.split()
        return axes.index(axis) if axis in axes else None


@dataclass(frozen=True)
class Operation:
    """A library kernel, and the same computation in its peers' terms."""

    inputs: Mapping[str, Operand]
    output: Operand

    definition: Callable[..., torch.Tensor]
    """Inputs and scalars to result. It is the f64 reference, what is compiled, and an eager form."""

    eager: Sequence[Form] = ()
    """Further eager forms, which write into `out` where they can. The fastest is the peer."""

    numpy: Form | None = None
    scalars: Mapping[str, float] = field(default_factory=dict)

    spares: Mapping[str, Operand] = field(default_factory=dict)
    """Preallocated temporaries for the eager forms."""

    further_outputs: Sequence[str] = ()
    """The spares that the kernel writes after its first output. Only the first is checked."""

    summed: str = ""
    """The axes along which rounding errors add up."""

    exact: bool = False

    reference: Callable[..., torch.Tensor] | None = None
    """Stands in for the definition in f64, where that would need too much memory."""

    rounds_midway: bool = False
    """Whether the kernel itself rounds a value to the inputs' type on the way to its result."""

    two_passes: bool = False
    """Whether a row must be read to its end before any of its results can be written."""

    axes: str = ""
    """What a case's shape gives, if its rank does not say."""

    derive: Callable[[Extents], Extents] | None = None
    """The further extents that follow from those."""

    flops: Callable[[Extents], int] | None = None
    """Where it is not twice the product of the extents."""

    arrange: Form | None = None
    """Overwrites the inputs that must not be normal values."""

    prepare: Form | None = None
    """Adds to the arguments, untimed, what the eager forms need: such as weights in a type that they take."""
