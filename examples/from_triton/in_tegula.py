"""The kernels of `docs/triton.md`, in Tegula."""

import math

import tegula as tg


@tg.kernel
def softmax(x: tg.In["rows", "cols"], y: tg.Out["rows", "cols"]) -> None:
    rows, cols = x.axes
    for r in tg.parallel(rows):
        row = x[r, cols].cast(tg.f32)
        powers = tg.exp(row - row.max(cols))
        y[r, cols] = (powers * (1 / powers.sum(cols))).cast(y.dtype)


@tg.kernel
def matmul(a: tg.In["m", "k"], b: tg.In["k", "n"], c: tg.Out["m", "n"]) -> None:
    (m, k), (_, n) = a.axes, b.axes
    for i, j in tg.parallel(m, n):
        acc = tg.zeros((i, j), tg.f32)
        for l in tg.serial(k):
            acc = tg.mma(a[i, l], b[l, j], acc)
        c[i, j] = acc.cast(c.dtype)


@tg.kernel
def attention(
    q: tg.In["heads", "tokens", "d"],
    k: tg.In["heads", "tokens", "d"],
    v: tg.In["heads", "tokens", "d"],
    out: tg.Out["heads", "tokens", "d"],
    scale: float,
) -> None:
    heads, tokens, d = q.axes
    e = d.alias()
    for h, i in tg.parallel(heads.each(), tokens):
        top, total, acc = tg.full(i, -math.inf), tg.zeros(i), tg.zeros((i, e))
        for j in tg.serial(tokens.range(0, i.end())):
            scores = tg.dot(q[h, i, d], k[h, j, d], d) * (scale * math.log2(math.e))
            scores = tg.where(j <= i, scores, -math.inf)
            new_top = tg.maximum(top, scores.max(j))
            weights, fade = (scores - new_top).exp2_approx(), (top - new_top).exp2_approx()
            acc = tg.mma(weights.cast(v.dtype), v[h, j, e], acc * fade)
            top, total = new_top, total * fade + weights.sum(j)
        out[h, i, e] = (acc / total).cast(out.dtype)
