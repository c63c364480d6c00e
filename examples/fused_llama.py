"""Trains a `transformers` Llama with fused kernels in its norms, its MLPs and its loss.

`python examples/fused_llama.py [cpu|cuda]` checks the loss and every gradient against the model as it comes,
and times a step of each. The weights are random, so nothing is downloaded.
"""

import copy
import statistics
import sys
import time
import types
from typing import Any

import torch
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM

import tegula as tg


@tg.kernel
def swiglu_backward(
    grad_y: tg.In["rows", "cols"],
    g: tg.In["rows", "cols"],
    u: tg.In["rows", "cols"],
    grad_g: tg.Out["rows", "cols"],
    grad_u: tg.Out["rows", "cols"],
) -> None:
    for at in tg.parallel(g.axes):
        grad, gate, up = (tensor[at].cast(tg.f32) for tensor in (grad_y, g, u))
        share = gate.sigmoid()
        grad_g[at] = (grad * up * share * (1 + gate * (1 - share))).cast(g.dtype)
        grad_u[at] = (grad * gate * share).cast(u.dtype)


@tg.kernel
def rms_norm_backward(
    grad_y: tg.In["rows", "cols"],
    x: tg.In["rows", "cols"],
    w: tg.In["cols"],
    grad_x: tg.Out["rows", "cols"],
    grad_w: tg.Out["cols"],
    eps: float,
) -> None:
    rows, cols = x.axes
    scales = tg.scratch(rows)
    for r in tg.parallel(rows):
        row, grad = x[r, :].cast(tg.f32), grad_y[r, :].cast(tg.f32) * w[:].cast(tg.f32)
        scales[r] = scale = tg.rsqrt((row * row).mean(cols) + eps)
        grad_x[r, :] = (scale * (grad - row * (scale**2 * (grad * row).mean(cols)))).cast(x.dtype)
    for c in tg.parallel(cols):
        terms = grad_y[:, c].cast(tg.f32) * x[:, c].cast(tg.f32) * scales[:]
        grad_w[c] = terms.sum(rows).cast(w.dtype)


@tg.kernel
def cross_entropy(
    logits: tg.In["rows", "words"],
    target: tg.In[tg.i64, "rows"],
    loss: tg.Out[tg.f32, "rows"],
    log_total: tg.Out[tg.f32, "rows"],
) -> None:
    """A row whose target is negative is ignored."""
    rows, words = logits.axes
    for r in tg.parallel(rows):
        row = logits[r, :].cast(tg.f32)
        top = row.max(words)
        log_total[r] = total = top + tg.log(tg.exp(row - top).sum(words))
        loss[r] = tg.where(target[r] >= 0, total - logits[r, target[r]].cast(tg.f32), 0)


@tg.kernel
def cross_entropy_backward(
    grad_loss: tg.In[tg.f32, "rows"],
    logits: tg.In["rows", "words"],
    target: tg.In[tg.i64, "rows"],
    log_total: tg.In[tg.f32, "rows"],
    grad_logits: tg.Out["rows", "words"],
) -> None:
    for r, j in tg.parallel(logits.axes):
        surplus = tg.exp(logits[r, j].cast(tg.f32) - log_total[r]) - (j == target[r]).cast(tg.f32)
        grad_logits[r, j] = (surplus * tg.where(target[r] >= 0, grad_loss[r], 0)).cast(logits.dtype)


# The first two forward kernels are the library's.
fused_swiglu = tg.torch.custom_op("llama::swiglu", tg.kernels.swiglu, backward=swiglu_backward)
fused_norm = tg.torch.custom_op("llama::rms_norm", tg.kernels.rms_norm, backward=rms_norm_backward)
fused_loss = tg.torch.custom_op("llama::cross_entropy", cross_entropy, backward=cross_entropy_backward)


def norm_forward(norm: Any, x: Tensor) -> Any:
    return fused_norm(x.flatten(0, -2), norm.weight, norm.variance_epsilon).view(x.shape)


def mlp_forward(mlp: Any, x: Tensor) -> Any:
    rows = x.flatten(0, -2)
    return mlp.down_proj(fused_swiglu(mlp.gate_proj(rows), mlp.up_proj(rows))).view(x.shape)


def next_token_loss(logits: Tensor, labels: Tensor, num_items_in_batch: Any = None, **_: Any) -> Any:
    target = torch.nn.functional.pad(labels[..., 1:], (0, 1), value=-1).flatten()
    losses = fused_loss(logits.flatten(0, -2), target)[0]
    return losses.sum() / ((target >= 0).sum() if num_items_in_batch is None else num_items_in_batch)


def fuse(model: Any) -> None:
    forwards = {"LlamaRMSNorm": norm_forward, "LlamaMLP": mlp_forward}
    for module in model.modules():
        if forward := forwards.get(type(module).__name__):
            module.forward = types.MethodType(forward, module)
    model.loss_function = next_token_loss


def step(model: Any, tokens: Tensor, labels: Tensor) -> float:
    model.zero_grad()
    loss = model(tokens, labels=labels, use_cache=False).loss
    loss.backward()
    return float(loss.detach())  # this also waits for a GPU


def main(
    device: str = "cpu", width: int = 256, words: int = 8192, length: int = 256, rounds: int = 9
) -> None:
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=words,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=2,
        num_attention_heads=width // 64,
    )
    with torch.device(device):
        stock, tokens = LlamaForCausalLM(config), torch.randint(words, (4, length))
    labels = tokens.masked_fill(tokens % 10 == 0, -100)
    fuse(fused := copy.deepcopy(stock))

    losses = [step(model, tokens, labels) for model in (stock, fused)]
    torch.testing.assert_close(losses[1], losses[0], rtol=1e-5, atol=0)
    pairs = zip(stock.parameters(), fused.parameters(), strict=True)
    worst = max(float((ours.grad - theirs.grad).norm() / theirs.grad.norm()) for theirs, ours in pairs)
    assert worst < 1e-4, worst
    print(f"losses {losses[0]:.6f} and {losses[1]:.6f}; no gradient differs by over {worst:.0e} of its norm")

    def seconds(model: Any) -> float:
        start = time.perf_counter()
        step(model, tokens, labels)
        return time.perf_counter() - start

    times = [(seconds(stock), seconds(fused)) for _ in range(rounds)]
    before, after = (statistics.median(column) for column in zip(*times, strict=True))
    print(
        f"a step takes {before * 1e3:.1f} ms, and fused {after * 1e3:.1f} ms: {before / after:.2f}× as fast"
    )


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "cpu")
