"""The selective scan of a state-space model such as Mamba, whose state never leaves the processor's cache.

Each channel has a state `h`, and at each step `h = exp(delta · a) · h + delta · b · x` and `y = Σ c · h`.
"""

import torch

import tegula as tg


@tg.kernel
def selective_scan(
    x: tg.In["batch", "time", "channels"],
    delta: tg.In["batch", "time", "channels"],
    a: tg.In["channels", "state"],
    b: tg.In["batch", "time", "state"],
    c: tg.In["batch", "time", "state"],
    y: tg.Out["batch", "time", "channels"],
) -> None:
    (batch, time, channels), (_, state) = x.axes, a.axes
    for n, i in tg.parallel(batch.each(), channels):
        h = tg.zeros((i, state), x.dtype)
        for t in tg.serial(time.each()):
            step = delta[n, t, i]
            h = tg.exp(step * a[i, state]) * h + step * x[n, t, i] * b[n, t, state]
            y[n, t, i] = (h * c[n, t, state]).sum(state)


def plain(
    x: torch.Tensor, delta: torch.Tensor, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor
) -> torch.Tensor:
    """The same in PyTorch."""
    h, y = x.new_zeros(len(x), *a.shape), torch.empty_like(x)
    for t in range(x.shape[1]):
        step = delta[:, t, :, None]
        h = torch.exp(step * a) * h + step * x[:, t, :, None] * b[:, t, None]
        y[:, t] = (h @ c[:, t, :, None])[..., 0]
    return y


if __name__ == "__main__":
    torch.manual_seed(0)
    x, (b, c) = torch.randn(2, 100, 70), torch.randn(2, 2, 100, 16)
    inputs = x, torch.rand_like(x) / 10, -torch.rand(70, 16), b, c
    torch.testing.assert_close(selective_scan(*inputs), plain(*inputs), rtol=1e-4, atol=1e-4)
    print("100 steps of 70 channels match PyTorch's loop")
