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

    def copy_bandwidth(self, footprint: int) -> float:
        """Bytes read and written in a second by the best copy that touches `footprint` bytes."""

    def peak_flops(self) -> float:
        """f32 operations in a second."""
