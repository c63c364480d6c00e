"""Kernels written in Python compile to the very instructions of their twins in the Rust library."""

import math
from typing import Any

import numpy as np
import pytest

import tegula as tg


@tg.kernel
def matmul(a: tg.In["m", "k"], b: tg.In["k", "n"], c: tg.Out["m", "n"]):
    m, k = a.axes
    _, n = b.axes
    for i, j in tg.parallel(m, n):
        acc = tg.zeros((i, j), tg.f32)
        for l in tg.serial(k):
            acc = tg.mma(a[i, l], b[l, j], acc)
        c[i, j] = acc.cast(c.dtype)


@tg.kernel
def add(a: tg.In["rows", "cols"], b: tg.In["rows", "cols"], y: tg.Out["rows", "cols"]):
    for at in tg.parallel(y.axes):
        y[at] = a[at] + b[at]


@tg.kernel
def rms_norm(x: tg.In["rows", "cols"], w: tg.In["cols"], y: tg.Out["rows", "cols"], eps: float = 1e-5):
    rows, cols = x.axes
    for r in tg.parallel(rows):
        row = x[r, :].cast(x.dtype.acc)
        scale = ((row**2).mean(cols) + eps).rsqrt()
        y[r, :] = (row * scale * w[cols].cast(row.dtype)).cast(y.dtype)


@tg.kernel
def rope(
    x: tg.In["rows", "cols"],
    cos: tg.In["rows", "cols / 2"],
    sin: tg.In["rows", "cols / 2"],
    y: tg.Out["rows", "cols"],
):
    rows, half = cos.axes
    for r, i in tg.parallel(rows, half):
        low, high = (r, i), (r, i + len(half))
        first, second, c, s = (tile.cast(tg.f32) for tile in (x[low], x[high], cos[low], sin[low]))
        y[low] = (first * c - second * s).cast(y.dtype)
        y[high] = (second * c + first * s).cast(y.dtype)


@tg.kernel
def top_k(x: tg.In["rows", "cols"], values: tg.Out["rows", "k"], positions: tg.Out[tg.i64, "rows", "k"]):
    (rows, cols), (_, k) = x.axes, values.axes
    for r in tg.parallel(rows):
        values[r, k], positions[r, k] = x[r, cols].top_k(cols, k)


def nothing_seen(queries, width):
    return tg.full(queries, -math.inf), tg.zeros(queries), tg.zeros((queries, width))


def finite_base(top):
    return (top == -math.inf).select(0.0, top)


def absorb(mix, scores, keys, values, dtype):
    top, total, acc = mix
    new_top = max(top, scores.max(keys))
    base = finite_base(new_top)
    weights, fade = (scores - base).exp2_approx(), (top - base).exp2_approx()
    acc = tg.mma(weights.cast(dtype), values(), acc * fade)
    return new_top, total * fade + weights.sum(keys), acc


def merge(first, second):
    top = max(first[0], second[0])
    early, late = [(own - finite_base(top)).exp2_approx() for own in (first[0], second[0])]
    return top, first[1] * early + second[1] * late, first[2] * early + second[2] * late


def normalise(mix, dtype):
    _, total, acc = mix
    return (total == 0).select(0.0, acc * (1 / total)).cast(dtype)


@tg.kernel
def attention(
    q: tg.In["batch", "heads", "queries", "d"],
    k: tg.In["batch", "kv_heads", "keys", "d"],
    v: tg.In["batch", "kv_heads", "keys", "dv"],
    out: tg.Out["batch", "heads", "queries", "dv"],
    scale: float,
    causal: tg.Constant[bool] = False,
):
    (batch, heads, queries, d), (_, kv_heads, keys, dv) = q.axes, v.axes
    tg.require(heads.len() % kv_heads.len() == 0, "`heads` must be a multiple of `kv_heads`")
    group = heads.len() // kv_heads.len()
    shift = keys.len() - queries.len()
    rate = scale * math.log2(math.e)
    members = tg.axis(group)
    if queries.len() == 1:
        for b, h, i in tg.parallel(batch.each(), kv_heads.each(), members):
            query = q[b, h * members.len() + i, 0, d]

            def step(mix, j):
                scores = tg.dot(query, k[b, h, j, d], d) * rate
                return absorb(mix, scores, j, lambda: v[b, h, j, dv], v.dtype)

            mix = tg.fold(keys, nothing_seen(i, dv), step, merge)
            out[b, h * members.len() + i, 0, dv] = normalise(mix, out.dtype)
    else:
        for b, h, i in tg.parallel(batch.each(), heads.each(), queries):
            query = q[b, h, i, d]
            seen = keys.range(0, i.end() + shift) if causal else keys
            mix = nothing_seen(i, dv)
            for j in tg.serial(seen):
                scores = tg.dot(query, k[b, h // group, j, d], d) * rate
                if causal:
                    scores = (j <= i + shift).select(scores, -math.inf)
                mix = absorb(mix, scores, j, lambda: v[b, h // group, j, dv], v.dtype)
            out[b, h, i, dv] = normalise(mix, out.dtype)


def normal(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


KEYS = normal(2, 2, 300, 32)
TWINS = [
    (matmul, normal(200, 300), normal(300, 100), normal(200, 100)),
    (matmul, *(normal(*shape, dtype=np.float16) for shape in [(3, 300), (300, 100), (3, 100)])),
    (add, normal(17, 65), normal(65, 17).T, normal(17, 65)),
    (rms_norm, *(normal(*shape, dtype=np.float16) for shape in [(9, 999), (999,), (9, 999)])),
    (rope, normal(9, 64), normal(9, 32), normal(9, 32), normal(9, 64)),
    (top_k, normal(9, 500), normal(9, 4), normal(9, 4, dtype=np.int64)),
    (attention, normal(2, 4, 70, 32), KEYS, KEYS, normal(2, 4, 70, 32), 0.2, True),
    (attention, normal(2, 4, 1, 32), KEYS, KEYS, normal(2, 4, 1, 32), 0.2),
]


@pytest.mark.parametrize("case", TWINS, ids=lambda case: case[0].__name__)
def test_a_twin_has_the_same_instructions_and_results(case: tuple[Any, ...]) -> None:
    ours, *arguments = case
    theirs = getattr(tg.kernels, ours.__name__)
    assembly = [kernel.explain(*arguments).partition("== Assembly ==")[2] for kernel in (ours, theirs)]
    assert len(assembly[0]) > 1000
    assert assembly[0] == assembly[1]

    copies = [np.copy(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments]
    ours(*arguments)
    theirs(*copies)
    for result, expected in zip(arguments, copies, strict=True):
        np.testing.assert_array_equal(result, expected)
