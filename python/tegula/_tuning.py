"""What `Kernel.tune` answers, its progress, and the records that keep its winners."""

import os
import sys
from dataclasses import dataclass

from . import _native

_SECONDS_BETWEEN_LINES = 2.0


@dataclass(frozen=True, repr=False)
class Tuning:
    """The outcome of `Kernel.tune`, or how it stands so far. Times are in seconds."""

    __module__ = "tegula"

    pins: dict[str, str]
    """What the winner pins. It is empty if no plan beat the default one."""
    time: float
    default_time: float
    measured: int
    rejected: int
    """How many plans failed, or gave another result than the default plan."""
    elapsed: float
    _tuned: _native.Tuned

    @property
    def speedup(self) -> float:
        """The default plan's time over the winner's."""
        return self.default_time / self.time if self.time else 1.0

    def save(self, path: str | os.PathLike[str]) -> None:
        """Adds the winner to the record at `path`, which is made if there is none."""
        self._tuned.save(path)

    def __repr__(self) -> str:
        return str(self._tuned)


def load_tuning(path: str | os.PathLike[str]) -> None:
    """Makes this process's launches follow a tuning record. An entry that is skipped gives a warning."""
    _native.load_tuning(path)


def tuning_of(tuned: _native.Tuned) -> Tuning:
    pins, time, default_time, measured, rejected, elapsed = tuned.fields()
    return Tuning(dict(pins), time, default_time, measured, rejected, elapsed, tuned)


class ProgressLines:
    """Tells on standard error how a tuning stands, now and then."""

    def __init__(self, kernel: str) -> None:
        self._kernel, self._due = kernel, _SECONDS_BETWEEN_LINES

    def __call__(self, so_far: Tuning) -> None:
        if so_far.elapsed >= self._due:
            self._due = so_far.elapsed + _SECONDS_BETWEEN_LINES
            state = f"plan {so_far.measured}, {so_far.speedup:.2f} times as fast so far"
            print(f"tuning `{self._kernel}`: {state} ({so_far.elapsed:.0f} s)", file=sys.stderr)
