"""The low-precision products, the convolution and the mixture of experts."""

import math
from typing import Any

import torch
import torch.nn.functional as functional
from torch import Tensor

from .operation import Extents, Operand, Operation

PAIRS = torch.float4_e2m1fn_x2
SCALES = torch.float8_e8m0fnu
E2M1 = [sign * size for sign in (1, -1) for size in (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)]
GROUP = 32
TOP = 6
EXPERTS_PER_LOCAL = 4
MATRIX = Operand("m n")


def dequantise(weights: Tensor, scales: Tensor, dtype: torch.dtype) -> Tensor:
    pairs = [[E2M1[byte % 16], E2M1[byte // 16]] for byte in range(256)]
    values = torch.tensor(pairs, dtype=dtype, device=weights.device)[weights.view(torch.uint8).int()]
    return values.view(*scales.shape, GROUP).mul_(scales.to(dtype).unsqueeze(-1)).flatten(-2)


def fill_mxfp4(weights: Tensor, scales: Tensor) -> None:
    """With sums of normal values coming to a few units."""
    generator = torch.Generator(weights.device).manual_seed(0)
    weights.view(torch.uint8).random_(0, 256, generator=generator)
    least = 126 - round(math.log2(2 * weights.shape[-1]) / 2)
    scales.view(torch.uint8).random_(least, least + 3, generator=generator)


def matmul_scaled(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    return (a.to(a_scale.dtype) @ b.to(b_scale.dtype)) * a_scale[:, None] * b_scale


def scaled_mm(args: Any) -> Tensor:
    scales = args.a_scale[:, None], args.b_scale[None, :]
    return torch._scaled_mm(args.a, args.b, *scales, out_dtype=args.out.dtype)


def mixture(
    x: Tensor, routes: Tensor, weights: Tensor, expert_map: Tensor, limit: float, expert: Any
) -> Tensor:
    """`expert` gives the two matrices of a local expert."""

    def rounded(value: Tensor) -> Tensor:
        return value.bfloat16().to(x.dtype)

    local, total = expert_map[routes], torch.zeros_like(x, dtype=weights.dtype)
    for number in local[local >= 0].unique().tolist():
        tokens, picks = torch.where(local == number)
        w13, w2 = expert(number)
        gate, up = rounded(x[tokens] @ w13.T).chunk(2, -1)
        hidden = rounded(rounded(functional.silu(gate.clamp(max=limit))) * up.clamp(-limit, limit))
        total.index_add_(0, tokens, rounded(hidden @ w2.T) * weights[tokens, picks, None])
    return total.to(x.dtype)


def moe(*arguments: Any) -> Tensor:
    x, routes, weights, expert_map, w13, s13, w2, s2, limit = arguments

    def expert(number: int) -> list[Tensor]:
        return [dequantise(w[number], scales[number], x.dtype) for w, scales in ((w13, s13), (w2, s2))]

    return mixture(x, routes, weights, expert_map, limit, expert)


def arrange_moe(args: Any) -> None:
    """Each token picks distinct experts, of which one in four is local."""
    fill_mxfp4(args.w13, args.s13)
    fill_mxfp4(args.w2, args.s2)
    experts = torch.arange(len(args.expert_map))
    args.expert_map.copy_(torch.where(experts % EXPERTS_PER_LOCAL == 0, experts // EXPERTS_PER_LOCAL, -1))
    generator = torch.Generator().manual_seed(0)
    while True:
        args.routes.copy_(torch.rand(len(args.x), len(experts), generator=generator).topk(TOP).indices)
        if (args.expert_map[args.routes] >= 0).sum() > 1:  # or there is next to nothing to time
            return


def widen_experts(args: Any) -> None:
    matrices = zip(args.w13, args.s13, args.w2, args.s2, strict=True)
    dtype = args.x.dtype
    args.wide = [(dequantise(w13, s13, dtype), dequantise(w2, s2, dtype)) for w13, s13, w2, s2 in matrices]


def moe_extents(given: Extents) -> Extents:
    extents = {"top": TOP, "all": EXPERTS_PER_LOCAL * given["experts"], "both": 2 * given["inner"]}
    for axis in ("hidden", "inner"):
        extents |= {f"{axis}_pairs": given[axis] // 2, f"{axis}_groups": given[axis] // GROUP}
    return extents


def conv2d(image: Tensor, kernel: Tensor, stride: int, padding: int) -> Tensor:
    return functional.conv2d(image, kernel, stride=stride, padding=padding)


LAYERS = {
    "matmul_scaled": Operation(
        {
            "a": Operand("m k", torch.float8_e4m3fn),
            "b": Operand("k n", torch.float8_e4m3fn),
            "a_scale": Operand("m", torch.float32),
            "b_scale": Operand("n", torch.float32),
        },
        MATRIX,
        matmul_scaled,
        eager=[
            scaled_mm,
            lambda args: args.out.copy_(matmul_scaled(args.a, args.b, args.a_scale, args.b_scale)),
        ],
        summed="k",
    ),
    "linear_mxfp4": Operation(
        {"x": Operand("m k"), "w": Operand("n pairs", PAIRS), "scales": Operand("n groups", SCALES)},
        MATRIX,
        lambda x, w, scales: x @ dequantise(w, scales, x.dtype).T,
        eager=[lambda args: torch.mm(args.x, args.wide.T, out=args.out)],
        summed="k",
        derive=lambda given: {"pairs": given["k"] // 2, "groups": given["k"] // GROUP},
        flops=lambda extents: 2 * extents["m"] * extents["n"] * extents["k"],
        arrange=lambda args: fill_mxfp4(args.w, args.scales),
        prepare=lambda args: setattr(args, "wide", dequantise(args.w, args.scales, args.x.dtype)),
    ),
    "conv2d": Operation(
        {"image": Operand("m channels side side"), "filter": Operand("channels channels window window")},
        Operand("m channels side side"),
        conv2d,
        scalars={"stride": 1, "padding": 1},
        summed="channels window window",
        axes="m channels side",
        derive=lambda _: {"window": 3},
        flops=lambda extents: 2 * extents["m"] * (extents["channels"] * extents["side"] * 3) ** 2,
    ),
    "moe": Operation(
        {
            "x": Operand("m hidden"),
            "routes": Operand("m top", torch.int64),
            "weights": Operand("m top", torch.float32),
            "expert_map": Operand("all", torch.int64),
            "w13": Operand("experts both hidden_pairs", PAIRS),
            "s13": Operand("experts both hidden_groups", SCALES),
            "w2": Operand("experts hidden inner_pairs", PAIRS),
            "s2": Operand("experts hidden inner_groups", SCALES),
        },
        Operand("m hidden"),
        moe,
        eager=[
            lambda args: mixture(
                args.x, args.routes, args.weights, args.expert_map, args.limit, args.wide.__getitem__
            )
        ],
        scalars={"limit": 10.0},
        summed="hidden",
        rounds_midway=True,
        axes="m hidden inner experts",
        derive=moe_extents,
        flops=lambda extents: (
            6 * extents["m"] * TOP * extents["hidden"] * extents["inner"] // EXPERTS_PER_LOCAL
        ),
        arrange=arrange_moe,
        prepare=widen_experts,
    ),
}
