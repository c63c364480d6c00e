"""What the benchmark needs of a device."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from .cases import Case, Shapes
from .results import Machine, Result


class Device(Protocol):
    name: str
    """As PyTorch spells it."""

    shapes: Shapes

    def measure_machine(self) -> Machine: ...

    def measure(
        self, cases: Sequence[Case], peers: Sequence[str], rounds: int, machine: Machine
    ) -> Iterator[Result]:
        """Each case's result as soon as it is known, in any order."""
