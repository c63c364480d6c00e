"""Carries out a plan."""

import contextlib
from collections.abc import Sequence
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement

from .._errors import ArgumentTypeError, ArgumentValueError, Error
from ._messages import Agreement, Batch
from ._plan import Plan, Request, Round, peers_of, plan_for, summarise

_LONGEST_TIMEOUT = 1e9


def reshard(
    tensor: DTensor,
    placements: Sequence[Placement],
    mesh: DeviceMesh | None = None,
    *,
    staging_bytes: int = 64 << 20,
    timeout: float | timedelta = 300.0,
    check: bool = True,
) -> DTensor:
    """Gives `tensor` with other placements, on its own mesh or on `mesh`. The source is only read.

    Every rank of either mesh must make the same call. Each receives only the elements that it lacks.

    Args:
        tensor: On the CPU, and placed by `Shard` and `Replicate`.
        placements: `Shard` or `Replicate`, for each dimension of the target mesh.
        mesh: The target mesh. It may have any ranks in common with the tensor's, or none.
        staging_bytes: The most that a rank has in flight in one round, sent and received together.
        timeout: The seconds to wait for the other ranks, at the start and in each round.
        check: Whether the ranks first compare their requests, which takes a small message to each.

    Raises:
        DisagreementError: Another rank made a different request, or had its own refused.
        RankTimeoutError: Another rank has died, or did not answer in time.
    """
    if not isinstance(tensor, DTensor):
        raise ArgumentTypeError(f"`reshard`: `tensor` must be a DTensor, not {type(tensor).__name__}")
    if not isinstance(mesh, DeviceMesh | None):
        raise ArgumentTypeError(f"`reshard`: `mesh` must be a DeviceMesh, not {type(mesh).__name__}")
    mesh = tensor.device_mesh if mesh is None else mesh
    seconds, rank = _seconds(timeout), dist.get_rank()
    try:
        request = _request(tensor, placements, mesh, staging_bytes, bool(check))
        plan = plan_for(request, rank)
        source = _local_shard(tensor, plan)
    except Error as refusal:
        # The others would wait for this rank until they timed out.
        if check and tensor.device_mesh.device_type == "cpu":
            with contextlib.suppress(Error):
                peers = peers_of(tensor.device_mesh, mesh, rank)
                Agreement(summarise(f"refused: {refusal}"), peers, {}, seconds).wait()
        raise

    enclosures = {peer: source[part] for peer, part in plan.enclosed.sends}
    agreement = Agreement(plan.summary, plan.peers if check else (), enclosures, seconds)
    try:
        target = source if plan.shares_shard else _start_target(source, plan)
        result = DTensor.from_local(
            target, mesh, request.target_placements, run_check=False, shape=tensor.shape, stride=plan.strides
        )
    finally:
        agreement.wait()
    for peer, part in plan.enclosed.receives:
        agreement.unpack(peer, target[part])
    for round_ in plan.rounds:
        _run(round_, source, target, seconds)
    return result


def _seconds(timeout: float | timedelta) -> float:
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if not (isinstance(seconds, int | float) and seconds > 0):
        raise ArgumentValueError(f"`reshard`: `timeout` must be a positive time, not {timeout!r}")
    return min(seconds, _LONGEST_TIMEOUT)


def _request(
    tensor: DTensor, placements: Sequence[Placement], mesh: DeviceMesh, staging: int, check: bool
) -> Request:
    if not (isinstance(placements, Sequence) and all(isinstance(item, Placement) for item in placements)):
        raise ArgumentTypeError(f"`reshard`: `placements` must be a list of placements, not {placements!r}")
    if not (isinstance(staging, int) and 0 < staging < 1 << 64):
        raise ArgumentValueError(f"`reshard`: `staging_bytes` must be a positive integer, not {staging!r}")
    return Request(
        tensor.shape,
        tensor.dtype,
        tensor.device_mesh,
        tensor.placements,
        mesh,
        tuple(placements),
        staging,
        check,
    )


def _local_shard(tensor: DTensor, plan: Plan) -> torch.Tensor:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ArgumentValueError(
            "`reshard` records no gradients, and `tensor` requires them\n"
            "help: use `torch.no_grad()` or `.detach()`"
        )
    with torch.no_grad():
        shard = tensor.to_local().detach().resolve_conj().resolve_neg()
    expected = plan.source_shape
    # PyTorch gives empty shards various shapes.
    if expected is not None and shard.shape != expected and (shard.numel() > 0 or 0 not in expected):
        raise ArgumentValueError(
            f"`reshard`: this rank's shard has the shape {list(shard.shape)}, "
            f"but its placements give {list(expected)}"
        )
    return shard


def _start_target(source: torch.Tensor, plan: Plan) -> torch.Tensor:
    """The new shard, with what this rank already holds of it."""
    # Outside the mesh only the number of dimensions matters: `from_local` takes a scalar's shape from it.
    target = source.new_empty((0,) * len(plan.strides) if plan.target_shape is None else plan.target_shape)
    if plan.kept is not None:
        in_source, in_target = plan.kept
        target[in_target].copy_(source[in_source])
    return target


def _run(round_: Round, source: torch.Tensor, target: torch.Tensor, timeout: float) -> None:
    """Only what is not contiguous in its shard goes through a buffer."""
    batch = Batch(timeout)
    staged = []
    for peer, part in round_.receives:
        buffer = place = target[part]
        if not place.is_contiguous():
            buffer = place.new_empty(place.shape)
            staged.append((place, buffer))
        batch.receive(buffer, peer)
    for peer, part in round_.sends:
        batch.send(source[part].contiguous(), peer)
    batch.wait()
    for place, buffer in staged:
        place.copy_(buffer)
