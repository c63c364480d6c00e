"""One kernel and its peers, on the same inputs."""

import statistics
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..timing import Sampler, time_round

Call = Callable[[], Any]
OURS = "Tegula"


class Duel(NamedTuple):
    name: str
    ours: Call
    peers: Mapping[str, Call]
    tolerance: float = 1e-4
    """For the norm of the difference from each peer's result, as a share of that result's."""

    def check(self) -> None:
        ours = _tensors(self.ours())
        for peer, call in self.peers.items():
            for found, expected in zip(ours, _tensors(call()), strict=True):
                assert found.shape == expected.shape, f"{self.name}: {peer} gives another shape"
                error = float((found - expected).norm() / expected.norm())
                assert error <= self.tolerance, f"{self.name}: {peer} differs by {error:.1e}"

    def measure(self, sample: Sampler, rounds: int) -> str:
        """A row of a table. The ratio is the median of those within a round."""
        samples = [time_round(sample, {OURS: self.ours, **self.peers}, number) for number in range(rounds)]
        medians = {name: statistics.median(each[name].seconds for each in samples) for name in samples[0]}
        best = min(self.peers, key=medians.__getitem__)
        ratio = statistics.median(each[best].seconds / each[OURS].seconds for each in samples)
        peers = ", ".join(f"{name} {_duration(medians[name])}" for name in self.peers)
        return f"| {self.name} | {_duration(medians[OURS])} | {peers} | {ratio:.2f} |"


class Inputs:
    """Makes seeded inputs. The tests ask for small ones."""

    def __init__(self, device: str, is_small: bool = False) -> None:
        self.device, self.is_small = device, is_small
        self.narrow = torch.bfloat16 if device == "cuda" else torch.float32
        self.narrow_tolerance = 2e-2 if device == "cuda" else 1e-4
        self.generator = torch.Generator(device).manual_seed(0)

    def sizes(self, small: tuple[int, ...], cpu: tuple[int, ...], cuda: tuple[int, ...]) -> tuple[int, ...]:
        return small if self.is_small else cpu if self.device == "cpu" else cuda

    def normal(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.randn(shape, dtype=dtype, device=self.device, generator=self.generator)

    def integers(self, limit: int, *shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.randint(limit, shape, dtype=dtype, device=self.device, generator=self.generator)


def times(*extents: int) -> str:
    return "×".join(map(str, extents))


def _tensors(result: Any) -> list[Tensor]:
    return [
        torch.as_tensor(each).double() for each in (result if isinstance(result, tuple | list) else [result])
    ]


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"
