"""What the benchmark needs to know of a device."""

from collections.abc import Callable
from typing import Protocol

from .cases import Shapes


class Device(Protocol):
    name: str
    """As PyTorch spells it."""

    shapes: Shapes

    def describe(self) -> str:
        """The hardware, in a phrase."""

    def time(self, call: Callable[[], object], count: int) -> float:
        """The seconds that `count` calls take, by this device's own clock."""

    def cache_bytes(self) -> int:
        """The size of the last level of cache."""

    def fastest_copy(self, footprint: int) -> Callable[[], object]:
        """The fastest call, of any library, that reads and writes `footprint` bytes in all."""

    def peak_flops(self) -> float:
        """f32 operations in a second."""
