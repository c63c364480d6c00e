"""A case's arguments, which every library shares, and the check of a result."""

import math
import time
from functools import cache, cached_property
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .cases import Case
from .layers import PAIRS, SCALES
from .operation import Operand

GUARD_BYTES = 4096
GUARD = 0xA5
POISON = 0xFF  # NaN in every float type, and -1 as a position
RANDOM_POOL = 2**22 + 15  # prime, so that no two rows of a large input are alike
SAMPLED_ROWS = 96
SAMPLED_ABOVE = 2**23  # elements, or operations of a product
HANG_SECONDS = 5
PEER_ROUNDINGS = 8


class WrongResultError(Exception):
    """A library's result is not what the f64 reference gives."""


class DeviceHungError(Exception):
    """A kernel is still running, and any further work would wait for it."""


@cache
def random_pool(seed: int) -> Tensor:
    return torch.randn(RANDOM_POOL, generator=torch.Generator().manual_seed(seed))


def fill_randomly(tensor: Tensor, seed: int) -> None:
    """Normal values, or a mask that is mostly true."""
    if tensor.dtype in (PAIRS, SCALES):
        return
    elements = tensor.as_strided([tensor.numel()], [1])
    if tensor.is_cuda:
        generator = torch.Generator(tensor.device).manual_seed(seed)
        pool = torch.randn(tensor.numel(), generator=generator, device=tensor.device)
    else:
        pool = random_pool(seed)  # drawing each afresh would outlast the timing
    pool = pool > -0.7 if tensor.dtype == torch.bool else pool
    for piece in torch.split(elements, len(pool)):
        piece.copy_(pool[: len(piece)])


def finish(device: str) -> None:
    """Waits for the device's work. Raises if that has failed, or seems never to end."""
    if device == "cpu":
        return
    stream, deadline = torch.cuda.current_stream(), time.monotonic() + HANG_SECONDS
    while not stream.query():
        if time.monotonic() > deadline:
            raise DeviceHungError(f"did not finish within {HANG_SECONDS} s")


def channels_last(tensor: Tensor) -> Tensor:
    """The same shape and memory, with the second dimension innermost."""
    return tensor.view(tensor.movedim(1, -1).shape).movedim(-1, 1)


class Buffers:
    def __init__(self, case: Case, device: str, *, filled: bool = True) -> None:
        """Unless they are to be `filled`, this gives the device no work."""
        self.case = case
        self.device = device
        self.inputs: dict[str, Tensor] = {}
        for place, (name, operand) in enumerate(case.operation.inputs.items()):
            tensor = torch.empty(operand.shape(case.extents), dtype=case.dtype_of(operand), device=device)
            is_transposed = place == 1 and case.variant == "transposed"
            self.inputs[name] = tensor.view(tensor.mT.shape).mT if is_transposed else tensor

        output = case.operation.output
        size = case.bytes_of(output) + 2 * GUARD_BYTES
        self.guarded = torch.empty(size, dtype=torch.uint8, device=device)
        inside = self.guarded[GUARD_BYTES:-GUARD_BYTES].view(case.dtype_of(output))
        # DLPack hides that this is a view, which `torch.compile` would treat differently.
        self.out = from_dlpack(inside.view(output.shape(case.extents)))
        if case.variant == "channels-last":
            self.inputs = {name: channels_last(tensor) for name, tensor in self.inputs.items()}
            self.out = channels_last(self.out)
        if filled:
            self.fill()

    def fill(self) -> None:
        for seed, (name, tensor) in enumerate(self.inputs.items()):
            if contents := self.case.operation.inputs[name].contents:
                tensor.copy_(contents(self.case.extents).view(tensor.shape))
            else:
                fill_randomly(tensor, seed)
        if self.case.operation.arrange:
            self.case.operation.arrange(SimpleNamespace(**self.inputs))
        self.poison()

    def tensors(self) -> SimpleNamespace:
        """The arguments, and the temporaries that eager forms use."""
        case = self.case
        spares = {
            name: torch.empty(spare.shape(case.extents), dtype=case.dtype_of(spare), device=self.device)
            for name, spare in case.operation.spares.items()
        }
        return SimpleNamespace(**self.inputs, out=self.out, **case.scalars, **spares)

    def arrays(self) -> SimpleNamespace | None:
        """The same memory as NumPy arrays, if NumPy can hold it."""
        further = {name: getattr(self.tensors(), name) for name in self.case.operation.further_outputs}
        tensors = {**self.inputs, "out": self.out, **further}
        if self.device != "cpu" or any(tensor.dtype == torch.bfloat16 for tensor in tensors.values()):
            return None
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        return SimpleNamespace(**arrays, **self.case.scalars)

    def poison(self) -> None:
        self.guarded.fill_(GUARD)
        self.guarded[GUARD_BYTES:-GUARD_BYTES].fill_(POISON)

    def check(self, result: Tensor, is_peer: bool = False) -> None:
        """Raises `WrongResultError` unless `result` is right and the guards are whole."""
        finish(self.device)
        guards = torch.cat((self.guarded[:GUARD_BYTES], self.guarded[-GUARD_BYTES:]))
        if (guards != GUARD).any():
            raise WrongResultError("wrote outside its output")
        if result.sum().isnan() and result.isnan().any():
            raise WrongResultError("left NaN in its output")
        expected, allowed, for_peers = self._reference
        error = self._sample(result, self.case.operation.output).double().sub(expected).abs_()
        if not (error <= (allowed + for_peers if is_peer else allowed)).all():
            raise WrongResultError(f"differs from f64 by up to {error.max():.3g}")

    def forget_reference(self) -> None:
        vars(self).pop("_reference", None)

    def _sample(self, tensor: Tensor, operand: Operand) -> Tensor:
        """All of a tensor, or of a case that is huge for the CPU the first, the last and some random rows."""
        dimension = operand.dimension_of("m")
        is_huge = self.device == "cpu" and self.case.work > SAMPLED_ABOVE
        if dimension is None or not is_huge or tensor.shape[dimension] <= SAMPLED_ROWS:
            return tensor
        count = tensor.shape[dimension]
        rows = torch.randperm(count, generator=torch.Generator().manual_seed(0))[:SAMPLED_ROWS]
        rows[0], rows[-1] = 0, count - 1
        return tensor.index_select(dimension, rows)

    @cached_property
    def _reference(self) -> tuple[Tensor, Tensor, Tensor]:
        """The f64 result, the error allowed in each element, and what a peer is allowed on top."""
        operation = self.case.operation
        sampled = [self._sample(self.inputs[name], operand) for name, operand in operation.inputs.items()]
        widens = [tensor.is_floating_point() and tensor.dtype not in (PAIRS, SCALES) for tensor in sampled]
        wide = [tensor.double() if widen else tensor for tensor, widen in zip(sampled, widens, strict=True)]
        reference = operation.reference or operation.definition
        expected = reference(*wide, *self.case.scalars.values()).double()
        nothing = expected.new_zeros(())
        if operation.exact:
            return expected, nothing, nothing
        terms = math.prod(self.case.extents[axis] for axis in operation.summed.split())
        arithmetic = torch.finfo(torch.float32).eps * (16 + 2 * math.sqrt(terms))
        rounding = torch.finfo(self.out.dtype).eps
        # A sum's error follows the size of typical results, even where its own terms cancel.
        typical = expected.norm() / math.sqrt(expected.numel())
        allowed = expected.abs().mul_(arithmetic + rounding).add_(arithmetic * typical)
        if (self.device == "cpu" and not operation.rounds_midway) or self.case.dtype == "f32":
            return expected, allowed, nothing

        if operation.rounds_midway:
            allowed += 2 * rounding * expected.square().mean(-1, keepdim=True).sqrt_()
        elif not self.case.is_streaming:
            # Tensor cores truncate their sums, so the errors add up and do not cancel.
            allowed += torch.finfo(torch.float32).eps * terms / 4 * typical
        if any(tensor.dtype == torch.float8_e4m3fn for tensor in sampled):
            allowed += 2**-7 * typical  # they keep 14 bits of the sums of 8-bit floats
        # PyTorch rounds after each of its kernels. To disqualify it for that would flatter Tegula.
        return expected, allowed, expected.abs().add_(typical).mul_(PEER_ROUNDINGS * rounding)
