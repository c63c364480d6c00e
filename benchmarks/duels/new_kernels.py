"""Five kernels that the library lacks, written as a new user would, beside `torch.compile`."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tegula as tg

from .duel import Duel, Inputs, times


def duel(inputs: Inputs, name: str, ours: tg.Kernel, plain: Callable[..., Any], *arguments: Any) -> Duel:
    compiled = plain if inputs.is_small else torch.compile(plain, fullgraph=True, dynamic=False)
    peers = {"`torch.compile`": partial(compiled, *arguments)}
    return Duel(name, partial(ours, *arguments), peers, inputs.narrow_tolerance)


@tg.kernel
def capped_attention(
    q: tg.In["heads", "tokens", "d"],
    k: tg.In["heads", "tokens", "d"],
    v: tg.In["heads", "tokens", "dv"],
    slopes: tg.In[tg.f32, "heads"],
    out: tg.Out["heads", "tokens", "dv"],
    cap: float,
) -> None:
    (heads, tokens, d), (_, _, dv) = q.axes, v.axes
    scale = tg.rsqrt(tg.f32(d.len())) / cap
    for h, i in tg.parallel(heads.each(), tokens):
        top, total, acc = tg.full(i, -math.inf), tg.zeros(i), tg.zeros((i, dv))
        for j in tg.serial(tokens.range(0, i.end())):
            scores = cap * tg.tanh(tg.dot(q[h, i, d], k[h, j, d], d) * scale)
            scores = tg.where(j <= i, scores + slopes[h] * tg.f32(j - i), -math.inf)
            new_top = tg.maximum(top, scores.max(j))
            weights, fade = tg.exp(scores - new_top), tg.exp(top - new_top)
            acc = tg.mma(weights.cast(v.dtype), v[h, j, dv], acc * fade)
            top, total = new_top, total * fade + weights.sum(j)
        out[h, i, dv] = (acc / total).cast(out.dtype)


def attention(inputs: Inputs) -> Iterator[Duel]:
    def plain(q: Tensor, k: Tensor, v: Tensor, slopes: Tensor, cap: float) -> Tensor:
        positions = torch.arange(q.shape[1], device=q.device)
        distance = positions - positions[:, None]
        scores = (
            cap * torch.tanh((q @ k.mT).float() * (q.shape[2] ** -0.5 / cap))
            + slopes[:, None, None] * distance
        )
        return scores.masked_fill(distance > 0, -math.inf).softmax(-1).to(v.dtype) @ v

    shape = inputs.sizes((2, 37, 8), (8, 1024, 64), (32, 4096, 128))
    slopes = 2 ** -torch.linspace(1, 8, shape[0], device=inputs.device)
    arguments = *inputs.normal(3, *shape, dtype=inputs.narrow), slopes, 30.0
    yield duel(
        inputs, f"Soft-capped attention with ALiBi, {times(*shape)}", capped_attention, plain, *arguments
    )


@tg.kernel
def layer_norm_gradients(
    grad: tg.In["rows", "cols"],
    x: tg.In["rows", "cols"],
    w: tg.In["cols"],
    mean: tg.In[tg.f32, "rows"],
    scale: tg.In[tg.f32, "rows"],
    grad_x: tg.Out["rows", "cols"],
    grad_w: tg.Out["cols"],
    grad_b: tg.Out["cols"],
) -> None:
    rows, cols = x.axes
    for r in tg.parallel(rows):
        normal, weighted = (tg.f32(x[r, :]) - mean[r]) * scale[r], tg.f32(grad[r, :]) * tg.f32(w[:])
        centred = weighted - weighted.mean(cols) - normal * (weighted * normal).mean(cols)
        grad_x[r, :] = (centred * scale[r]).cast(x.dtype)
    for c in tg.parallel(cols):
        column = tg.f32(grad[:, c])
        grad_w[c] = (column * (tg.f32(x[:, c]) - mean[:]) * scale[:]).sum(rows).cast(w.dtype)
        grad_b[c] = column.sum(rows).cast(w.dtype)


def layer_norm_backward(inputs: Inputs) -> Iterator[Duel]:
    def plain(grad: Tensor, x: Tensor, w: Tensor, mean: Tensor, scale: Tensor) -> Any:
        moments = mean[:, None], scale[:, None]
        return torch.ops.aten.native_layer_norm_backward(grad, x, w.shape, *moments, w, w, [True] * 3)

    rows, cols = inputs.sizes((9, 37), (4096, 1024), (16384, 4096))
    (grad, x), w = inputs.normal(2, rows, cols, dtype=inputs.narrow), inputs.normal(cols, dtype=inputs.narrow)
    arguments = grad, x, w, x.float().mean(1), x.float().var(1, correction=0).rsqrt()
    yield duel(inputs, f"Layer norm's backward, {times(rows, cols)}", layer_norm_gradients, plain, *arguments)


@tg.kernel
def linear_int4(
    x: tg.In["m", "k"],
    packed: tg.In[tg.u8, "n", "k / 2"],
    scales: tg.In["n", "k / 128"],
    zeros: tg.In["n", "k / 128"],
    y: tg.Out["m", "n"],
) -> None:
    (m, k), (n, _) = x.axes, packed.axes
    for i, j in tg.parallel(m, n):
        acc = tg.zeros((i, j))
        for l in tg.serial(k):
            levels = packed[j, l // 2] >> (l % 2 * 4).cast(tg.u8) & 15
            acc = tg.mma(x[i, l], (levels.cast(x.dtype) - zeros[j, l // 128]) * scales[j, l // 128], acc)
        y[i, j] = acc.cast(y.dtype)


def grouped_product(inputs: Inputs) -> Iterator[Duel]:
    def plain(x: Tensor, packed: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
        levels = torch.stack([packed & 15, packed >> 4], -1).view(*scales.shape, 128).to(x.dtype)
        return x @ ((levels - zeros[..., None]) * scales[..., None]).flatten(1).T

    n, k = inputs.sizes((21, 256), (4096, 4096), (8192, 8192))
    packed, scales = (
        inputs.integers(256, n, k // 2, dtype=torch.uint8),
        inputs.normal(n, k // 128, dtype=inputs.narrow),
    )
    weights = packed, scales, inputs.integers(16, n, k // 128).to(inputs.narrow)
    for m in inputs.sizes((3,), (1, 128), (1, 2048)):
        x = inputs.normal(m, k, dtype=inputs.narrow)
        yield duel(
            inputs, f"4-bit product in groups of 128, {times(m, n, k)}", linear_int4, plain, x, *weights
        )


@tg.kernel
def depthwise_conv(
    image: tg.In["batch", "channels", "height", "width"],
    weights: tg.In["channels", "rows", "cols"],
    y: tg.Out["batch", "channels", "height", "width"],
) -> None:
    (batch, channels, height, width), (_, rows, cols) = image.axes, weights.axes
    for n, c, i, j in tg.parallel(batch, channels, height, width):
        window = image[n, c, i + rows - rows.len() // 2, j + cols - cols.len() // 2]
        y[n, c, i, j] = (tg.f32(window) * tg.f32(weights[c, rows, cols])).sum(rows, cols).cast(y.dtype)


def depthwise(inputs: Inputs) -> Iterator[Duel]:
    def plain(image: Tensor, weights: Tensor) -> Tensor:
        return torch.conv2d(image, weights[:, None], padding=weights.shape[1] // 2, groups=len(weights))

    shape = inputs.sizes((2, 3, 9, 21), (8, 96, 56, 56), (128, 96, 56, 56))
    image = inputs.normal(*shape, dtype=inputs.narrow)
    for side in inputs.sizes((3,), (3, 7), (3, 7)):
        name = f"Depthwise {times(side, side)} convolution, {times(*shape)}"
        yield duel(
            inputs,
            name,
            depthwise_conv,
            plain,
            image,
            inputs.normal(shape[1], side, side, dtype=inputs.narrow),
        )


@tg.kernel
def pairwise_distances(a: tg.In["m", "d"], b: tg.In["n", "d"], y: tg.Out["m", "n"]) -> None:
    (m, d), (n, _) = a.axes, b.axes
    for i, j in tg.parallel(m, n):
        y[i, j] = tg.sqrt(((a[i, d] - b[j, d]) ** 2).sum(d))


def distances(inputs: Inputs) -> Iterator[Duel]:
    def plain(a: Tensor, b: Tensor) -> Tensor:
        return (a[:, None] - b).square().sum(-1).sqrt()

    m, n, d = inputs.sizes((9, 37, 5), (2048, 2048, 64), (8192, 8192, 64))
    name = f"Pairwise distances, {times(m, n, d)}"
    yield duel(inputs, name, pairwise_distances, plain, inputs.normal(m, d), inputs.normal(n, d))


DUELS = [attention, layer_norm_backward, grouped_product, depthwise, distances]
