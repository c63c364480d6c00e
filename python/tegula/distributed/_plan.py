"""One rank's part in a request, as indices into its own shards."""

import functools
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Placement, Replicate, Shard

from .. import _native
from .._errors import ArgumentValueError

Region = Sequence[tuple[int, int]]
Index = tuple[slice, ...]
Layout = tuple[tuple[int, ...], list[int], list[int | None]]

# Longer texts are cut, and their digest tells them apart.
_SUMMARY_BYTES = 256
_DIGEST_BYTES = 16
# The most data that may travel with a summary.
ENCLOSURE_BYTES = 64 << 10


class Request(NamedTuple):
    """Everything that the ranks must agree on."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    source_mesh: DeviceMesh
    source_placements: tuple[Placement, ...]
    target_mesh: DeviceMesh
    target_placements: tuple[Placement, ...]
    staging_bytes: int
    check: bool


class Message(NamedTuple):
    peer: int
    part: Index


class Round(NamedTuple):
    sends: list[Message]
    receives: list[Message]


@dataclass(frozen=True)
class Plan:
    peers: tuple[int, ...]
    summary: bytes
    # `None` for a rank outside the mesh.
    source_shape: tuple[int, ...] | None
    target_shape: tuple[int, ...] | None
    # The part of the source and of the target that are the same elements.
    kept: tuple[Index, Index] | None
    # What travels with the summaries, so that a small request takes one round trip and not two.
    enclosed: Round
    rounds: list[Round]
    # Whether the layout stays as it is, so that the result can use the source's shard.
    shares_shard: bool
    # Of the whole tensor.
    strides: tuple[int, ...]


@functools.lru_cache(maxsize=256)
def plan_for(request: Request, rank: int) -> Plan:
    shape = tuple(request.shape)
    source = _layout(request.source_mesh, request.source_placements, shape)
    target = _layout(request.target_mesh, request.target_placements, shape)
    before, after, kept, rounds = _native.plan_reshard(
        shape, request.dtype.itemsize, source, target, request.staging_bytes, rank
    )

    def messages(pieces: Sequence[tuple[int, Region]], shard: Region | None) -> list[Message]:
        return [Message(peer, _index(region, shard or ())) for peer, region in pieces]

    own = [Round(messages(sends, before), messages(receives, after)) for sends, receives in rounds]
    enclosed = Round([], [])
    if request.check and len(own) == 1:
        most = ENCLOSURE_BYTES // request.dtype.itemsize
        enclosed = Round(_take_small(own[0].sends, most), _take_small(own[0].receives, most))
    return Plan(
        peers=peers_of(request.source_mesh, request.target_mesh, rank),
        # Another version might plan other messages.
        summary=summarise(
            f"{request.dtype} {list(shape)} from {_spell(source)} to {_spell(target)}, "
            f"staging {request.staging_bytes} bytes, with Tegula {_native.__version__}"
        ),
        source_shape=_shape(before),
        target_shape=_shape(after),
        kept=None if kept is None else (_index(kept, before or ()), _index(kept, after or ())),
        enclosed=enclosed,
        rounds=[round_ for round_ in own if round_.sends or round_.receives],
        shares_shard=source == target and before is not None,
        strides=torch.empty(shape, device="meta").stride(),
    )


def _take_small(messages: list[Message], elements: int) -> list[Message]:
    """Removes each peer's first message that is small enough. The peer, on its side, picks the same one."""
    small: dict[int, Message] = {}
    for message in messages:
        if math.prod(span.stop - span.start for span in message.part) <= elements:
            small.setdefault(message.peer, message)
    messages[:] = [message for message in messages if small.get(message.peer) is not message]
    return list(small.values())


def peers_of(source: DeviceMesh, target: DeviceMesh, rank: int) -> tuple[int, ...]:
    """The other ranks that take part. A rank outside both meshes has none."""
    ranks = {*_ranks(source), *_ranks(target)}
    return tuple(sorted(ranks - {rank})) if rank in ranks else ()


def summarise(text: str) -> bytes:
    """A fixed number of bytes, which are equal on two ranks only if the texts are."""
    encoded = text.encode()
    digest = hashlib.blake2b(encoded, digest_size=_DIGEST_BYTES).digest()
    return (digest + encoded).ljust(_SUMMARY_BYTES)[:_SUMMARY_BYTES]


def text_of(summary: bytes) -> str:
    return summary[_DIGEST_BYTES:].decode(errors="replace").rstrip()


def _ranks(mesh: DeviceMesh) -> list[int]:
    return mesh.mesh.flatten().tolist()


def _layout(mesh: DeviceMesh, placements: Sequence[Placement], shape: tuple[int, ...]) -> Layout:
    if mesh.device_type != "cpu":
        raise ArgumentValueError(f"`reshard` takes meshes on the CPU, not on {mesh.device_type}")
    return tuple(mesh.shape), _ranks(mesh), [_axis(placement, shape) for placement in placements]


def _axis(placement: Placement, shape: tuple[int, ...]) -> int | None:
    if isinstance(placement, Replicate):
        return None
    # A subclass, such as a strided shard, cuts differently.
    if type(placement) is not Shard:
        raise ArgumentValueError(
            f"`reshard` takes Shard and Replicate, not {placement!r}\n"
            "help: `redistribute` can turn other placements into these"
        )
    if not -len(shape) <= placement.dim < len(shape):
        raise ArgumentValueError(f"`reshard`: the shape {list(shape)} has no dimension {placement.dim}")
    return placement.dim % len(shape)


def _spell(layout: Layout) -> str:
    shape, ranks, axes = layout
    placements = ",".join("R" if axis is None else f"S{axis}" for axis in axes)
    listed = "" if ranks == list(range(len(ranks))) else "@" + ",".join(map(str, ranks))
    return f"{'x'.join(map(str, shape))}:{placements}{listed}"


def _shape(region: Region | None) -> tuple[int, ...] | None:
    return None if region is None else tuple(end - start for start, end in region)


def _index(region: Region, shard: Region) -> Index:
    pairs = zip(region, shard, strict=True)
    return tuple(slice(start - origin, end - origin) for (start, end), (origin, _) in pairs)
