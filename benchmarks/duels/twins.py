"""A kernel written in Python beside its twin in Rust, and its launch beside `torch.add`."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

import tegula as tg
from examples.from_triton import in_tegula

from .duel import Duel, Inputs, times


@tg.kernel
def add(a: tg.In["rows", "cols"], b: tg.In["rows", "cols"], y: tg.Out["rows", "cols"]) -> None:
    for at in tg.parallel(y.axes):
        y[at] = a[at] + b[at]


def matmul(inputs: Inputs) -> Iterator[Duel]:
    shape = inputs.sizes((9, 9), (1024, 1024), (4096, 4096))
    a, b = inputs.normal(2, *shape, dtype=inputs.narrow)
    peers = {"Rust": lambda: tg.kernels.matmul(a, b)}
    yield Duel(f"`matmul`, {shape[0]}³", lambda: in_tegula.matmul(a, b), peers, 0)


def launch(inputs: Inputs) -> Iterator[Duel]:
    a, b, ours, theirs = inputs.normal(4, 17, 65)
    plain: Callable[..., Any] = torch.add
    name = f"`add`, {times(*a.shape)}"
    peers = {"`torch.add`": lambda: plain(a, b, out=theirs)}
    yield Duel(f"{name}, into an output", lambda: add(a, b, ours) or ours, peers, 0)
    yield Duel(f"{name}, with a new output", lambda: add(a, b), {"`torch.add`": lambda: plain(a, b)}, 0)


DUELS = [matmul, launch]
