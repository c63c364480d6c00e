"""Times `tegula.distributed.reshard` beside `DTensor.redistribute`, on gloo processes of this machine.

Run `python -m benchmarks.reshard RANKS`. It prints a table of `docs/exchange-performance.md`.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard, distribute_tensor
from torch.multiprocessing.spawn import spawn

from tegula.distributed import reshard

Placements = Sequence[Placement]
Clock = Callable[[], float]

# The side of a square f32 tensor, and how many times each contender moves it.
SIZES = {64: 200, 1024: 60, 4096: 11}


def changes(ranks: int) -> Iterator[tuple[DeviceMesh, Placements, Placements]]:
    line = init_device_mesh("cpu", (ranks,))
    yield line, [Shard(0)], [Shard(1)]
    yield line, [Shard(0)], [Replicate()]
    yield line, [Shard(1)], [Replicate()]
    yield line, [Replicate()], [Shard(0)]
    if ranks > 2 and ranks % 2 == 0:
        grid = init_device_mesh("cpu", (2, ranks // 2))
        yield grid, [Shard(0), Shard(1)], [Shard(1), Shard(0)]
        yield grid, [Shard(0), Replicate()], [Replicate(), Shard(1)]


def median_seconds(contenders: Sequence[Callable[[], DTensor]], runs: int, clock: Clock) -> list[float]:
    """Each run counts its slowest rank. The contenders take turns, so other load hits all alike."""
    seconds = torch.zeros(len(contenders), runs, dtype=torch.float64)
    for run in range(runs):
        for turn in range(len(contenders)):
            place = (run + turn) % len(contenders)
            dist.barrier()
            start = clock()
            contenders[place]()
            seconds[place, run] = clock() - start
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return [statistics.median(row) for row in seconds.tolist()]


def compare(tensor: DTensor, target: Placements, clock: Clock) -> str:
    contenders: list[Callable[[], DTensor]] = [
        lambda: tensor.redistribute(placements=target),
        lambda: reshard(tensor, target),
        lambda: reshard(tensor, target, check=False),
    ]
    expected, *others = (contender().to_local() for contender in contenders)
    if not all(torch.equal(other, expected) for other in others):
        raise AssertionError(f"the results differ for {tensor.placements} to {target}")
    theirs, checked, unchecked = median_seconds(contenders, SIZES[tensor.shape[0]], clock)
    return f"{checked * 1e3:.2f} ms, {theirs / checked:.2f}× ({theirs / unchecked:.2f}×)"


def measure(rank: int, ranks: int, store: str, clock: Clock) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=ranks)
    lines = [[f"{ranks} ranks", *(f"{side}×{side}" for side in SIZES)], ["---"] * (1 + len(SIZES))]
    for mesh, source, target in changes(ranks):
        name = " to ".join(", ".join(map(str, placements)) for placements in (source, target))
        tensors = (distribute_tensor(torch.randn(side, side), mesh, source) for side in SIZES)
        lines.append([name, *(compare(tensor, target, clock) for tensor in tensors)])
    if rank == 0:
        print("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reshard", description=__doc__)
    parser.add_argument("ranks", type=int, nargs="?", default=2, help="the number of processes")
    parser.add_argument("--cpu-time", action="store_true", help="count processor time, for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        spawn(measure, (options.ranks, (Path(folder) / "store").as_uri(), clock), nprocs=options.ranks)


if __name__ == "__main__":
    main()
