"""Every library kernel, as PyTorch and NumPy users would write it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as functional
from torch import Tensor

from .layers import LAYERS
from .operation import Form, Operand, Operation

MATRIX = Operand("m n")
PER_ROW = Operand("m")
PER_COLUMN = Operand("n")
UNARY = {"x": MATRIX}
SCORES_AT_ONCE = 2**26
TOP = 8


def gelu(x: Tensor, **destination: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh", **destination)


def numpy_copy(destination: Any, source: Any) -> Any:
    np.copyto(destination, source)
    return destination


def masked_softmax(x: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask, torch.where(mask, x, -torch.inf).softmax(-1), 0.0)


def masked_softmax_into(args: Any) -> Tensor:
    torch.where(args.mask, args.x, args.constant.fill_(-torch.inf), out=args.spare)
    torch.softmax(args.spare, -1, out=args.out)
    return torch.where(args.mask, args.out, args.constant.zero_(), out=args.out)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return torch.cat((low * cos - high * sin, high * cos + low * sin), -1)


def rope_into(args: Any) -> Any:
    low, high = args.x.chunk(2, -1)
    low_out, high_out = args.out.chunk(2, -1)
    torch.mul(low, args.cos, out=low_out).addcmul_(high, args.sin, value=-1)
    torch.mul(high, args.cos, out=high_out).addcmul_(low, args.sin)
    return args.out


def rms_norm_into(args: Any) -> Tensor:
    squares = torch.linalg.vector_norm(args.x, dim=-1, keepdim=True).square_()
    scale = squares.div_(args.x.shape[-1]).add_(args.eps).rsqrt_()
    return torch.mul(args.x, scale, out=args.out).mul_(args.w)


def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool) -> Tensor:
    batch, _, queries, width = q.shape
    if queries == 1:
        # A lone query sees every key, and a group's heads go faster as the queries of one head.
        grouped = q.view(batch, k.shape[1], -1, width)
        return functional.scaled_dot_product_attention(grouped, k, v, scale=scale).reshape(q.shape)
    return plain_attention(q, k, v, scale, causal)


def plain_attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool) -> Tensor:
    if causal and q.shape[2] != k.shape[2]:
        raise ValueError("PyTorch aligns this mask at the top left, and Tegula at the bottom right")
    return functional.scaled_dot_product_attention(
        q, k, v, scale=scale, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1]
    )


def attention_in_pieces(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool) -> Tensor:
    batch, heads, queries, _ = q.shape
    kv_heads, keys = k.shape[1:3]
    grouped, out = torch.unflatten(q, 1, (kv_heads, -1)), torch.empty_like(q)
    step = max(SCORES_AT_ONCE // (batch * heads * keys), 1)
    positions = torch.arange(keys, device=q.device)
    for start in range(0, queries, step):
        piece = grouped[:, :, :, start : start + step]
        scores = (scale * piece.flatten(2, 3) @ k.mT).unflatten(2, piece.shape[2:4])
        if causal:
            last_seen = positions[keys - queries :][start : start + step]
            scores.masked_fill_(positions > last_seen[:, None], -torch.inf)
        mixed = scores.softmax(-1).flatten(2, 3) @ v
        out[:, :, start : start + step] = mixed.reshape(batch, heads, piece.shape[3], -1)
    return out


def paged_attention(
    q: Tensor, k_pages: Tensor, v_pages: Tensor, table: Tensor, lengths: Tensor, scale: float
) -> Tensor:
    k, v = (pages[table].transpose(1, 2).flatten(2, 3) for pages in (k_pages, v_pages))
    seen = torch.arange(k.shape[2], device=q.device) < lengths[:, None, None, None]
    grouped = torch.unflatten(q, 1, (k.shape[1], -1))
    return functional.scaled_dot_product_attention(grouped, k, v, seen, scale=scale).reshape(q.shape)


def shuffled(count: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))


POINTWISE = {
    "copy": Operation(
        UNARY,
        MATRIX,
        lambda x: x.clone(),
        eager=[lambda args: args.out.copy_(args.x)],
        numpy=lambda args: numpy_copy(args.out, args.x),
        exact=True,
    ),
    "cast": Operation(
        UNARY,
        Operand("m n", torch.bfloat16),
        lambda x: x.to(torch.bfloat16),
        eager=[lambda args: args.out.copy_(args.x)],
        exact=True,
    ),
    "add": Operation(
        {"a": MATRIX, "b": MATRIX},
        MATRIX,
        lambda a, b: a + b,
        eager=[lambda args: torch.add(args.a, args.b, out=args.out)],
        numpy=lambda args: np.add(args.a, args.b, out=args.out),
    ),
    "exp": Operation(
        UNARY,
        MATRIX,
        lambda x: x.exp(),
        eager=[lambda args: torch.exp(args.x, out=args.out)],
        numpy=lambda args: np.exp(args.x, out=args.out),
    ),
    "saxpy": Operation(
        {"x": MATRIX, "z": MATRIX},
        MATRIX,
        lambda x, z, alpha: alpha * x + z,
        eager=[lambda args: torch.add(args.z, args.x, alpha=args.alpha, out=args.out)],
        scalars={"alpha": 1.5},
    ),
    "clamp": Operation(
        UNARY,
        MATRIX,
        lambda x, lo, hi: x.clamp(lo, hi),
        eager=[lambda args: torch.clamp(args.x, args.lo, args.hi, out=args.out)],
        numpy=lambda args: args.x.clip(args.lo, args.hi, out=args.out),
        scalars={"lo": -0.5, "hi": 0.75},
        exact=True,
    ),
    "transpose": Operation(
        UNARY,
        Operand("n m"),
        lambda x: x.T.clone(memory_format=torch.contiguous_format),
        eager=[lambda args: args.out.copy_(args.x.T)],
        numpy=lambda args: numpy_copy(args.out, args.x.T),
        exact=True,
    ),
    "gelu_add": Operation(
        {"a": MATRIX, "b": MATRIX},
        MATRIX,
        lambda a, b: gelu(a + b),
        eager=[lambda args: gelu(torch.add(args.a, args.b, out=args.out), out=args.out)],
    ),
    "gelu_residual": Operation(
        {"x": MATRIX, "u": MATRIX},
        MATRIX,
        lambda x, u: gelu(x) + u,
        eager=[lambda args: gelu(args.x, out=args.out).add_(args.u)],
    ),
    "swiglu": Operation(
        {"g": MATRIX, "u": MATRIX},
        MATRIX,
        lambda g, u: functional.silu(g) * u,
        eager=[lambda args: torch.ops.aten.silu.out(args.g, out=args.out).mul_(args.u)],
    ),
}


def reduction(in_torch: Any, in_numpy: str, *, exact: bool = True) -> Operation:
    method = getattr(np.ndarray, in_numpy)
    return Operation(
        UNARY,
        PER_ROW,
        lambda x: in_torch(x, -1),
        eager=[lambda args: in_torch(args.x, -1, out=args.out)],
        numpy=lambda args: method(args.x, -1, out=args.out),
        summed="n",
        exact=exact,
    )


def magnitude_reduction(in_torch: Any, norm: float, *, exact: bool) -> Operation:
    eager: list[Form] = [
        lambda args: in_torch(torch.abs(args.x, out=args.spare), -1, out=args.out),
        lambda args: torch.linalg.vector_norm(args.x, norm, -1, out=args.out),
    ]
    return Operation(
        UNARY,
        PER_ROW,
        lambda x: in_torch(x.abs(), -1),
        eager=eager,
        spares={"spare": MATRIX},
        summed="n",
        exact=exact,
    )


ROWS = {
    "sum": reduction(torch.sum, "sum", exact=False),
    "max": reduction(torch.amax, "max"),
    "min": reduction(torch.amin, "min"),
    "abs_sum": magnitude_reduction(torch.sum, 1, exact=False),
    "abs_max": magnitude_reduction(torch.amax, torch.inf, exact=True),
    "argmax": replace(reduction(torch.argmax, "argmax"), output=Operand("m", torch.int64)),
    "cumsum": replace(reduction(torch.cumsum, "cumsum", exact=False), output=MATRIX),
    "cummax": Operation(
        UNARY,
        MATRIX,
        lambda x: x.cummax(-1).values,
        eager=[lambda args: torch.cummax(args.x, -1, out=(args.out, args.positions))[0]],
        numpy=lambda args: np.maximum.accumulate(args.x, -1, out=args.out),
        spares={"positions": Operand("m n", torch.int64)},
        exact=True,
    ),
    "softmax": Operation(
        UNARY,
        MATRIX,
        lambda x: x.softmax(-1),
        eager=[lambda args: torch.softmax(args.x, -1, out=args.out)],
        summed="n",
        two_passes=True,
    ),
    "masked_softmax": Operation(
        {"x": MATRIX, "mask": Operand("m n", torch.bool)},
        MATRIX,
        masked_softmax,
        eager=[masked_softmax_into],
        spares={"spare": MATRIX, "constant": Operand("")},
        summed="n",
        two_passes=True,
    ),
    "rms_norm": Operation(
        {"x": MATRIX, "w": PER_COLUMN},
        MATRIX,
        lambda x, w, eps: functional.rms_norm(x, w.shape, w, eps),
        eager=[rms_norm_into],
        scalars={"eps": 1e-5},
        summed="n",
        two_passes=True,
    ),
    "layer_norm": Operation(
        {"x": MATRIX, "w": PER_COLUMN, "b": PER_COLUMN},
        MATRIX,
        lambda x, w, b, eps: functional.layer_norm(x, w.shape, w, b, eps),
        scalars={"eps": 1e-5},
        summed="n",
        two_passes=True,
    ),
    "rope": Operation(
        {"x": MATRIX, "cos": Operand("m half"), "sin": Operand("m half")},
        MATRIX,
        rope,
        eager=[rope_into],
    ),
    "sort": Operation(
        UNARY,
        MATRIX,
        lambda x: x.sort(stable=True).values,
        eager=[lambda args: torch.sort(args.x, stable=True, out=(args.out, args.positions))[0]],
        spares={"positions": Operand("m n", torch.int64)},
        further_outputs=["positions"],
        exact=True,
    ),
    "top_k": Operation(
        UNARY,
        Operand("m top"),
        lambda x: x.topk(min(TOP, x.shape[-1])).values,
        eager=[lambda args: torch.topk(args.x, args.out.shape[-1], out=(args.out, args.positions))[0]],
        spares={"positions": Operand("m top", torch.int64)},
        further_outputs=["positions"],
        exact=True,
    ),
    "cross_entropy": Operation(
        {"logits": MATRIX, "target": Operand("m", torch.int64, lambda size: shuffled(size["m"]) % size["n"])},
        PER_ROW,
        lambda logits, target: functional.cross_entropy(logits, target, reduction="none"),
        summed="n",
    ),
    "embedding": Operation(
        {
            "table": Operand("vocabulary n"),
            "ids": Operand("m", torch.int64, lambda size: shuffled(size["m"])),
        },
        MATRIX,
        lambda table, ids: functional.embedding(ids, table),
        eager=[lambda args: torch.index_select(args.table, 0, args.ids, out=args.out)],
        exact=True,
    ),
}

PRODUCTS = {
    "matmul": Operation(
        {"a": Operand("m k"), "b": Operand("k n")},
        MATRIX,
        lambda a, b: a @ b,
        eager=[lambda args: torch.mm(args.a, args.b, out=args.out)],
        numpy=lambda args: np.matmul(args.a, args.b, out=args.out),
        summed="k",
    ),
    "batch_matmul": Operation(
        {"a": Operand("batch m k"), "b": Operand("batch k n")},
        Operand("batch m n"),
        lambda a, b: a @ b,
        eager=[lambda args: torch.bmm(args.a, args.b, out=args.out)],
        numpy=lambda args: np.matmul(args.a, args.b, out=args.out),
        summed="k",
    ),
    "linear_gelu": Operation(
        {"x": Operand("m k"), "w": Operand("n k"), "bias": PER_COLUMN},
        MATRIX,
        lambda x, w, bias: gelu(functional.linear(x, w, bias)),
        eager=[lambda args: gelu(torch.addmm(args.bias, args.x, args.w.T, out=args.out), out=args.out)],
        summed="k",
    ),
}

QUERIES = Operand("batch heads queries d")
KEYS = Operand("batch kv_heads keys d")
PAGES = Operand("pages kv_heads page d")
ATTENTION = {
    "attention": Operation(
        {"q": QUERIES, "k": KEYS, "v": KEYS},
        QUERIES,
        attention,
        summed="keys d",
        reference=attention_in_pieces,
        rounds_midway=True,
    ),
    "paged_attention": Operation(
        {
            "q": Operand("batch heads d"),
            "k_pages": PAGES,
            "v_pages": PAGES,
            "table": Operand("batch slots", torch.int64, lambda size: shuffled(size["pages"])),
            "lengths": Operand("batch", torch.int64, lambda size: torch.full([size["batch"]], size["keys"])),
        },
        Operand("batch heads d"),
        paged_attention,
        summed="keys d",
        rounds_midway=True,
    ),
}

OPERATIONS = POINTWISE | ROWS | PRODUCTS | LAYERS | ATTENTION
