"""One rank of `test_distributed.py`: `distributed_ranks.py STORE RANK COUNT SCENARIO...`."""

import contextlib
import itertools
import os
import random
import runpy
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard, distribute_tensor

import tegula
from tegula.distributed import DisagreementError, RankTimeoutError, reshard

STORE, RANK, COUNT = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


def everyone() -> DeviceMesh:
    return DeviceMesh("cpu", list(range(COUNT)))


def numbered(*shape: int) -> torch.Tensor:
    return torch.arange(torch.Size(shape).numel(), dtype=torch.int32).reshape(shape)


def bits(tensor: torch.Tensor) -> list[int]:
    return tensor.flatten().contiguous().view(torch.uint8).tolist()


@contextlib.contextmanager
def received_bytes() -> Iterator[list[int]]:
    """The size of each receive that is posted meanwhile."""
    sizes: list[int] = []
    with mock.patch.object(dist, "irecv", wraps=dist.irecv) as irecv:
        yield sizes
    sizes.extend(call.args[0].nbytes for call in irecv.call_args_list)


def check(whole: torch.Tensor, source: DTensor, mesh: DeviceMesh, target: Sequence[Placement], **options):
    before = bits(source.to_local())
    result = reshard(source, target, mesh, **options)
    assert (result.device_mesh, result.placements, result.shape) == (mesh, tuple(target), whole.shape)
    assert bits(source.to_local()) == before
    if mesh.get_coordinate() is not None:
        assert bits(result.full_tensor()) == bits(whole), (source.placements, target, whole.shape)
    return result


def layouts() -> None:
    """Uneven and empty shards, on meshes that are the same, overlapping or disjoint."""
    lists = [list(range(COUNT)), [0], list(range(1, COUNT))]
    if COUNT == 4:
        lists += [[[0, 1], [2, 3]], [[0, 2], [1, 3]], [0, 1], [2, 3]]
    meshes = [DeviceMesh("cpu", ranks) for ranks in lists]
    chance = random.Random(COUNT)
    for case in range(20 * COUNT):
        whole = numbered(*chance.choice([(), (1,), (5,), (0, 3), (7, 5), (2, 9), (3, 4, 5), (3, 1, 2)]))
        choices = [Replicate(), *map(Shard, range(whole.dim()))]
        first, second = chance.choices(meshes, k=2)
        old, new = (chance.choices(choices, k=mesh.ndim) for mesh in (first, second))
        source = distribute_tensor(whole, first, old)
        if case % 2 == 0:
            check(whole, source, second, new, staging_bytes=chance.choice([40, 1 << 20]))
            continue
        with received_bytes() as sizes:
            result = check(whole, source, second, new, check=False)
        needed, held = (set(tensor.to_local().flatten().tolist()) for tensor in (result, source))
        assert sum(sizes) == 4 * len(needed - held), "only bytes that change owner move"


def element_types() -> None:
    """Random bits, with NaNs among them, in shards that are not contiguous."""
    mesh = everyone()
    torch.manual_seed(0)
    dtypes = [torch.uint8, torch.bfloat16, torch.float32, torch.float64, torch.complex128]
    for dtype, columns in itertools.product(dtypes, [3, 20_000]):
        whole = torch.randint(256, (6, columns * dtype.itemsize), dtype=torch.uint8).view(dtype)
        shard = whole.chunk(COUNT)[RANK].T.contiguous().T
        result = reshard(DTensor.from_local(shard, mesh, [Shard(0)]), [Shard(-1)])
        assert torch.equal(
            *(
                part.contiguous().view(torch.uint8)
                for part in (result.to_local(), whole.chunk(COUNT, 1)[RANK])
            )
        )


def staging() -> None:
    """Buffers are freed between rounds, and stay within the cap."""
    cap, whole, mesh = 20_000, numbered(300, 300), everyone()
    source = distribute_tensor(whole, mesh, [Shard(1)])
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as run:
        result = reshard(source, [Shard(0)], staging_bytes=cap)
    assert torch.equal(result.full_tensor(), whole)
    events = sorted(run.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    peak = max(itertools.accumulate(event.nbytes() for event in events if event.name() == "[memory]"))
    assert 0 < peak - result.to_local().nbytes <= cap


def mlp() -> None:
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tensor_parallel_mlp.py"))["main"]()


def separate_meshes() -> None:
    """Two groups reshard differently at the same time."""
    mesh = DeviceMesh("cpu", [[0, 1], [2, 3]], mesh_dim_names=("outer", "inner"))["inner"]
    whole = numbered(5, 3 + RANK // 2)
    check(whole, distribute_tensor(whole, mesh, [Shard(RANK // 2)]), mesh, [Replicate()])


def refusals() -> None:
    mesh = everyone()
    source = distribute_tensor(torch.ones(4, 4), mesh, [Shard(0)])
    misshapen = DTensor.from_local(torch.ones(3, 4), mesh, [Shard(0)], shape=source.shape, stride=(4, 1))
    learned = source.detach().requires_grad_()
    for call, phrase in [
        (lambda: reshard(torch.ones(4), [Shard(0)]), "must be a DTensor"),
        (lambda: reshard(source, mesh, [Shard(0)]), "must be a DeviceMesh"),
        (lambda: reshard(source, Shard(0)), "list of placements"),
        (lambda: reshard(source, [Partial()]), "Shard and Replicate"),
        (lambda: reshard(source, [Shard(2)]), "no dimension 2"),
        (lambda: reshard(source, [Shard(0), Shard(1)]), "takes 1 placements"),
        (lambda: reshard(source, [Shard(1)], staging_bytes=3), "staging memory"),
        (lambda: reshard(source, [Shard(1)], staging_bytes=-1), "positive integer"),
        (lambda: reshard(source, [Shard(1)], timeout=0), "positive time"),
        (lambda: reshard(misshapen, [Shard(1)]), "has the shape"),
        (lambda: reshard(learned, [Shard(1)]), "no gradients"),
    ]:
        with pytest.raises(tegula.Error, match=phrase):
            call()
    with torch.no_grad():
        assert not reshard(learned, [Shard(1)]).requires_grad


def disagreement() -> None:
    """Every rank gets an error, whatever the last one changes, and the group goes on working."""
    mesh, whole, is_odd_one = everyone(), numbered(8, 8), RANK == COUNT - 1
    source, *others = (
        distribute_tensor(one, mesh, [Shard(0)]) for one in (whole, whole.float(), numbered(8, 99))
    )
    for odd in [
        lambda: reshard(source, [Replicate()]),
        lambda: reshard(source, [Shard(0)]),
        lambda: reshard(source, [Shard(1)], staging_bytes=64),
        *(lambda other=other: reshard(other, [Shard(1)]) for other in others),
    ]:
        with pytest.raises(DisagreementError, match=r"int32 \[8, 8\] from \d:S0 to \d:S1"):
            odd() if is_odd_one else reshard(source, [Shard(1)])
    with pytest.raises(tegula.ArgumentValueError if is_odd_one else DisagreementError, match="Partial"):
        reshard(source, [Partial() if is_odd_one else Shard(1)])
    check(whole, source, mesh, [Shard(1)])


def other_mesh() -> None:
    """Rank 1 waits for rank 2, which rank 0 leaves out. This spoils the group, so it comes last."""
    pair, mesh = DeviceMesh("cpu", [0, 1]), everyone()
    source = distribute_tensor(numbered(6), pair, [Shard(0)])
    dist.barrier()
    if RANK < 2:
        with pytest.raises(DisagreementError):
            reshard(source, [Replicate()], mesh if RANK == 1 else pair, timeout=5)
    meet_without_the_group()


def silent_rank() -> None:
    """This spoils the group, so it comes last."""
    source = distribute_tensor(numbered(8, 8), everyone(), [Shard(0)])
    if RANK == 0:
        with pytest.raises(RankTimeoutError, match=r"rank 1 .* within 0.5 s"):
            reshard(source, [Shard(1)], timeout=timedelta(seconds=0.5))
        assert torch.equal(source.to_local(), numbered(8, 8).chunk(COUNT)[0])
    meet_without_the_group()


def dead_rank() -> None:
    """The last rank dies after the ranks have agreed, between two rounds."""
    whole = numbered(64, 64)
    source = distribute_tensor(whole, everyone(), [Shard(0)])
    if RANK == COUNT - 1:
        isend, calls = dist.isend, itertools.count()
        dist.isend = lambda *words, **named: os._exit(0) if next(calls) == 12 else isend(*words, **named)
    with pytest.raises(TimeoutError):
        reshard(source, [Shard(1)], staging_bytes=256, timeout=3)
    assert torch.equal(source.to_local(), whole.chunk(COUNT)[RANK])


def meet_without_the_group() -> None:
    folder = Path(STORE.removeprefix("file://")).parent
    (folder / f"{RANK}.done").touch()
    while len(list(folder.glob("*.done"))) < COUNT:
        time.sleep(0.05)


dist.init_process_group(
    "gloo", init_method=STORE, rank=RANK, world_size=COUNT, timeout=timedelta(seconds=120)
)
for name in sys.argv[4:]:
    globals()[name]()
    print("passed", name, flush=True)
# The last scenario has spoiled the group, which PyTorch cannot always tear down.
os._exit(0)
