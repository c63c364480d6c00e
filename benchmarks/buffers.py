"""A case's arguments, which every library shares, and the check of a result."""

import math
from functools import cache, cached_property
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .cases import Case
from .operation import Operand

GUARD_BYTES = 4096
GUARD = 0xA5
POISON = 0xFF  # NaN in every float type, and -1 as a position
RANDOM_POOL = 2**22 + 15  # prime, so that no two rows of a large input are alike
SAMPLED_ROWS = 96
SAMPLED_ABOVE = 2**23  # elements, or operations of a product


class WrongResultError(Exception):
    """A library's result is not what the f64 reference gives."""


@cache
def random_pool(seed: int) -> Tensor:
    return torch.randn(RANDOM_POOL, generator=torch.Generator().manual_seed(seed))


def random_tensor(shape: tuple[int, ...], dtype: torch.dtype, seed: int) -> Tensor:
    """Normal values, or a mask that is mostly true. Drawing each afresh would outlast the timing."""
    pool = random_pool(seed)
    pool = pool > -0.7 if dtype == torch.bool else pool
    tensor = torch.empty(shape, dtype=dtype)
    for piece in torch.split(tensor.view(-1), RANDOM_POOL):
        piece.copy_(pool[: len(piece)])
    return tensor


class Buffers:
    def __init__(self, case: Case, device: str) -> None:
        self.case = case
        self.device = device
        self.inputs = {
            name: random_tensor(operand.shape(case.extents), case.dtype_of(operand), seed).to(device)
            for seed, (name, operand) in enumerate(case.operation.inputs.items())
        }
        if case.variant == "transposed":
            second = list(self.inputs)[1]
            self.inputs[second] = self.inputs[second].mT.contiguous().mT

        output = case.operation.output
        size = case.bytes_of(output) + 2 * GUARD_BYTES
        self.guarded = torch.full((size,), GUARD, dtype=torch.uint8, device=device)
        inside = self.guarded[GUARD_BYTES:-GUARD_BYTES].view(case.dtype_of(output))
        # DLPack hides that this is a view, which `torch.compile` would treat differently.
        self.out = from_dlpack(inside.view(output.shape(case.extents)))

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
        tensors = {**self.inputs, "out": self.out}
        if self.device != "cpu" or any(tensor.dtype == torch.bfloat16 for tensor in tensors.values()):
            return None
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        return SimpleNamespace(**arrays, **self.case.scalars)

    def poison(self) -> None:
        self.guarded.fill_(GUARD)
        self.guarded[GUARD_BYTES:-GUARD_BYTES].fill_(POISON)

    def check(self, result: Tensor) -> None:
        """Raises `WrongResultError` unless `result` is right and the guards are whole."""
        guards = torch.cat((self.guarded[:GUARD_BYTES], self.guarded[-GUARD_BYTES:]))
        if (guards != GUARD).any():
            raise WrongResultError("wrote outside its output")
        if result.sum().isnan() and result.isnan().any():
            raise WrongResultError("left NaN in its output")
        expected, allowed = self._reference
        error = self._sample(result, self.case.operation.output).double().sub(expected).abs_()
        if not (error <= allowed).all():
            raise WrongResultError(f"differs from f64 by up to {error.max():.3g}")

    def _sample(self, tensor: Tensor, operand: Operand) -> Tensor:
        """All of a tensor, or of a huge case the first, the last and some random rows."""
        dimension = operand.dimension_of("m")
        if dimension is None or self.case.work <= SAMPLED_ABOVE or tensor.shape[dimension] <= SAMPLED_ROWS:
            return tensor
        count = tensor.shape[dimension]
        rows = torch.randperm(count, generator=torch.Generator().manual_seed(0))[:SAMPLED_ROWS]
        rows[0], rows[-1] = 0, count - 1
        return tensor.index_select(dimension, rows.to(self.device))

    @cached_property
    def _reference(self) -> tuple[Tensor, Tensor]:
        """The f64 result, and the error allowed in each element."""
        operation = self.case.operation
        sampled = [self._sample(self.inputs[name], operand) for name, operand in operation.inputs.items()]
        wide = [tensor.double() if tensor.is_floating_point() else tensor for tensor in sampled]
        expected = operation.definition(*wide, *self.case.scalars.values()).double()
        if operation.exact:
            return expected, expected.new_zeros(())
        terms = math.prod(self.case.extents[axis] for axis in operation.summed.split())
        arithmetic = torch.finfo(torch.float32).eps * (16 + 2 * math.sqrt(terms))
        rounding = torch.finfo(self.out.dtype).eps
        # A sum's error follows the size of typical results, even where its own terms cancel.
        typical = expected.norm() / math.sqrt(expected.numel())
        return expected, expected.abs().mul_(arithmetic + rounding).add_(arithmetic * typical)
