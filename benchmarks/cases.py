"""What is measured: each kernel at each shape, type and layout."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from .operation import Extents, Operand, Operation
from .operations import ATTENTION, OPERATIONS, POINTWISE, PRODUCTS, ROWS, TOP

Shape = tuple[int, ...]

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

GROUPS = {
    "pointwise": "Pointwise and transpose",
    "rows": "Rows and scans",
    "products": "f32 products",
    "narrow": "f16 and bf16 products",
    "layers": "Low precision, convolution and experts",
    "prefill": "Prefill attention",
    "decode": "Decoding attention",
    "launch": "Warm launch",
    "first-call": "First call",
}

PAGE = 16

AXES_BY_RANK = {2: "m n", 3: "m n k", 6: "batch heads kv_heads queries keys d"}


@dataclass(frozen=True)
class Shapes:
    """The shapes that are measured on one kind of device."""

    matrices: Sequence[Shape]
    products: Sequence[Shape]
    narrow_products: Sequence[Shape]
    attention: Sequence[Shape]

    dtype: str = "f32"
    """Of the matrices and of attention."""

    others: Sequence[Case] = ()
    """Warm launches and first calls."""


@dataclass(frozen=True)
class Case:
    group: str
    kernel: str
    shape: Shape
    dtype: str = "f32"

    variant: str = ""
    """`transposed` (the second operand), `channels-last`, `causal`, `second` (in its process), `tensors` or
    `arrays`."""

    @property
    def name(self) -> str:
        dtype = self.dtype if self.dtype != "f32" else ""
        return " ".join(filter(None, [self.kernel, "×".join(map(str, self.shape)), dtype, self.variant]))

    @property
    def key(self) -> str:
        return f"{self.group}: {self.name}"

    @property
    def operation(self) -> Operation:
        return OPERATIONS[self.kernel]

    @property
    def extents(self) -> Extents:
        axes = self.operation.axes or AXES_BY_RANK[len(self.shape)]
        extents = dict(zip(axes.split(), self.shape, strict=True))
        if self.operation.derive:
            extents.update(self.operation.derive(extents))
        if self.kernel == "rope":
            extents["half"] = (extents["n"] + 1) // 2
            extents["n"] = 2 * extents["half"]
        if self.kernel == "batch_matmul":
            extents["batch"] = 4 if max(self.shape) <= 1024 else 2
        if self.kernel == "top_k":
            extents["top"] = min(TOP, extents["n"])
        if self.kernel == "embedding":
            extents["vocabulary"] = extents["m"]
        if self.kernel == "paged_attention":
            slots = math.ceil(extents["keys"] / PAGE)
            extents.update(page=PAGE, slots=slots, pages=extents["batch"] * slots)
        return extents

    @property
    def scalars(self) -> dict[str, float]:
        if self.kernel == "attention":
            return {"scale": self.extents["d"] ** -0.5, "causal": self.variant == "causal"}
        if self.kernel == "paged_attention":
            return {"scale": self.extents["d"] ** -0.5}
        return dict(self.operation.scalars)

    @property
    def is_streaming(self) -> bool:
        """Whether moving the data, and not multiplying it, is the work."""
        return len(self.shape) == 2

    @property
    def is_host_cost(self) -> bool:
        """Whether the time is that of launching or compiling, and not of computing."""
        return self.group in ("launch", "first-call")

    @property
    def flops(self) -> int:
        """The multiplications and additions of the matrix products."""
        if self.is_streaming:
            return 0
        extents = self.extents
        if self.operation.flops:
            return self.operation.flops(extents)
        if self.kernel not in ATTENTION:
            return 2 * math.prod(extents.values())
        pairs = extents["queries"] * extents["keys"]
        if self.variant == "causal":
            pairs -= extents["queries"] * (extents["queries"] - 1) // 2
        return 4 * extents["batch"] * extents["heads"] * pairs * extents["d"]

    @property
    def work(self) -> int:
        return self.flops or self.extents["m"] * self.extents["n"]

    @property
    def footprint(self) -> int:
        return sum(map(self.bytes_of, [*self.operation.inputs.values(), self.operation.output]))

    def dtype_of(self, operand: Operand) -> torch.dtype:
        return operand.dtype or DTYPES[self.dtype]

    def bytes_of(self, operand: Operand) -> int:
        return math.prod(operand.shape(self.extents)) * self.dtype_of(operand).itemsize

    def traffic(self, cache_bytes: int) -> int:
        """The bytes that must move: each argument once, and again a row that the cache cannot keep."""
        if not self.operation.two_passes:
            return self.footprint
        reread = sum(self.bytes_of(rows) for rows in self.operation.inputs.values() if rows.axes == "m n")
        return self.footprint + (reread if reread // self.extents["m"] > cache_bytes else 0)

    def twin(self) -> Case | None:
        """What Tegula runs in the same rounds: f32 for narrow, bf16 for MXFP4, aligned for ragged."""
        if self.kernel == "linear_mxfp4":
            return replace(self, kernel="matmul", variant="transposed")
        if self.group == "narrow":
            return replace(self, dtype="f32")
        if self.group not in ("pointwise", "rows", "products"):
            return None
        aligned = tuple(extent if extent < 16 else 16 * round(extent / 16) for extent in self.shape)
        return replace(self, shape=aligned) if aligned != self.shape else None


def kernel_cases(shapes: Shapes) -> Iterator[Case]:
    for group, kernels in (("pointwise", POINTWISE), ("rows", ROWS)):
        for kernel in kernels:
            dtype = "f32" if kernel == "cast" else shapes.dtype  # it writes bf16
            yield from (Case(group, kernel, shape, dtype) for shape in shapes.matrices)
    layouts = ("", "transposed")
    for kernel in PRODUCTS:
        for shape in shapes.products:
            yield from (Case("products", kernel, shape, variant=layout) for layout in layouts)
    fused = [("linear_gelu", shapes.dtype)] if shapes.dtype != "f32" else []
    for kernel, dtype in [("matmul", "f16"), ("matmul", "bf16"), *fused]:
        for shape in shapes.narrow_products:
            yield from (Case("narrow", kernel, shape, dtype, layout) for layout in layouts)
    for shape in shapes.attention:
        case = Case("prefill", "attention", shape, shapes.dtype)
        if case.extents["queries"] == 1:
            yield from (replace(case, group="decode", kernel=kernel) for kernel in ATTENTION)
        else:
            yield from (case, replace(case, variant="causal"))


def layer_cases(size: int, batch: int, experts: int, dtype: str) -> Iterator[Case]:
    """The convolutions are ResNet-50's 3×3 layers, in `dtype`."""
    yield Case("layers", "matmul_scaled", (size,) * 3, "bf16", "transposed")
    for rows in (1, 16, 512):
        yield Case("layers", "linear_mxfp4", (rows, 28672 if rows == 1 else 4096, 4096), "bf16")
    for channels, side in ((64, 56), (128, 28), (256, 14), (512, 7)):
        yield Case("layers", "conv2d", (batch, channels, side), dtype, "channels-last")
    yield from (Case("layers", "moe", (tokens, 4096, 2048, experts), "bf16") for tokens in (2, 512))


def all_cases(shapes: Shapes) -> list[Case]:
    return [*kernel_cases(shapes), *shapes.others]


def cases_at(wanted: Sequence[Shape], shapes: Shapes) -> list[Case]:
    """The listed cases with these shapes. A shape that is not listed runs every kernel of its rank."""
    listed = [case for case in all_cases(shapes) if case.shape in wanted]
    unlisted = [shape for shape in wanted if all(case.shape != shape for case in listed)]
    matrices, products, attention = (
        [shape for shape in unlisted if len(shape) == rank] for rank in AXES_BY_RANK
    )
    return [*listed, *kernel_cases(Shapes(matrices, products, products, attention, shapes.dtype))]
