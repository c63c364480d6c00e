"""Times library kernels through wgpu beside another back end, on each one's own clock, and prints a table."""

import argparse
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

import tegula as tg
from tegula import kernels

DEVICES = ("wgpu", "cuda")
ALLOWED_ROUNDINGS = 4


class Pair(NamedTuple):
    """One launch, with its arguments on wgpu and on the other device."""

    name: str
    kernel: tg.Kernel
    arguments: list[list[Any]]
    tolerance: float

    def check(self) -> None:
        ours, theirs = (self.kernel(*own).numpy().astype(np.float32) for own in self.arguments)
        error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        assert error <= self.tolerance, f"{self.name}: the devices differ by {error:.1e}"

    def measure(self) -> str:
        ours, theirs = (self.kernel.bench(*own).median for own in self.arguments)
        return f"| {self.name} | {ours * 1e6:,.0f} | {theirs * 1e6:,.0f} | {theirs / ours:.2f} |"


def pairs(rows: int, side: int, devices: tuple[str, str] = DEVICES) -> Iterator[Pair]:
    values = torch.randn(2, rows, side, generator=torch.Generator().manual_seed(0))
    for dtype, name in [(torch.float32, "f32"), (torch.bfloat16, "bf16"), (torch.float16, "f16")]:
        x, z = values.to(dtype)
        on_both = [
            [tg.tensor(each, device) for each in (x, z, z[0], x[:side], z[:side])] for device in devices
        ]
        tolerance = ALLOWED_ROUNDINGS * max(torch.finfo(dtype).eps, 2**-20)
        yield Pair(f"`matmul`, {side}³ {name}", kernels.matmul, [own[3:] for own in on_both], tolerance)
        if dtype == torch.float16:
            continue
        operands = {
            "add": [0, 1],
            "rms_norm": [0, 2],
            "softmax": [0],
            "sum": [0],
            "cumsum": [0],
            "transpose": [0],
        }
        for kernel, places in operands.items():
            arguments = [[own[place] for place in places] for own in on_both]
            yield Pair(f"`{kernel}`, {rows}×{side} {name}", getattr(kernels, kernel), arguments, tolerance)


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.portable", description=__doc__).parse_args()
    print("| Kernel | wgpu, µs | CUDA, µs | CUDA ÷ wgpu |\n|---|---|---|---|")
    for pair in pairs(16384, 4096):
        pair.check()
        print(pair.measure(), flush=True)


if __name__ == "__main__":
    main()
