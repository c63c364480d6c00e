"""The kernels of `docs/triton.md`, in Triton. They take contiguous tensors, with block sizes for an H100."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def softmax_kernel(x, y, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    row = tl.load(x + at, mask=col < cols, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, powers * (1 / tl.sum(powers, 0)), mask=col < cols)


def softmax(x: Tensor) -> Tensor:
    y, (rows, cols) = torch.empty_like(x), x.shape
    softmax_kernel[(rows,)](x, y, cols, triton.next_power_of_2(cols), num_warps=8)
    return y


@triton.jit
def matmul_kernel(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    i = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None]
    j = (tl.program_id(1) * BN + tl.arange(0, BN))[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        l = start + tl.arange(0, BK)
        left = tl.load(a + i * k + l[None, :], mask=(i < m) & (l[None, :] < k), other=0.0)
        right = tl.load(b + l[:, None] * n + j, mask=(l[:, None] < k) & (j < n), other=0.0)
        acc = tl.dot(left, right, acc)
    tl.store(c + i * n + j, acc, mask=(i < m) & (j < n))


def matmul(a: Tensor, b: Tensor) -> Tensor:
    (m, k), (_, n) = a.shape, b.shape
    c, grid = a.new_empty(m, n), (triton.cdiv(m, 128), triton.cdiv(n, 256))
    matmul_kernel[grid](a, b, c, m, n, k, 128, 256, 64, num_warps=8, num_stages=3)
    return c


@triton.jit
def attention_kernel(q, k, v, out, rate, tokens, D: tl.constexpr, BI: tl.constexpr, BJ: tl.constexpr):
    i = (tl.program_id(0) * BI + tl.arange(0, BI))[:, None]
    d = tl.program_id(1) * tokens * D + tl.arange(0, D)[None, :]
    query = tl.load(q + i * D + d, mask=i < tokens, other=0.0)
    top, total = tl.full((BI,), -float("inf"), tl.float32), tl.zeros((BI,), tl.float32)
    acc = tl.zeros((BI, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BI, BJ):
        j = start + tl.arange(0, BJ)
        keys = tl.load(k + j[:, None] * D + d, mask=j[:, None] < tokens, other=0.0)
        values = tl.load(v + j[:, None] * D + d, mask=j[:, None] < tokens, other=0.0)
        scores = tl.where(j[None, :] <= i, tl.dot(query, tl.trans(keys)) * rate, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        acc = tl.dot(weights.to(values.dtype), values, acc * fade[:, None])
        top, total = new_top, total * fade + tl.sum(weights, 1)
    tl.store(out + i * D + d, acc / total[:, None], mask=i < tokens)


def attention(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    out, (heads, tokens, d) = torch.empty_like(q), q.shape
    grid, rate = (triton.cdiv(tokens, 128), heads), scale * math.log2(math.e)
    attention_kernel[grid](q, k, v, out, rate, tokens, d, 128, 64, num_warps=8, num_stages=3)
    return out
