"""The edges of an 8-bit image, by Sobel's filter. Pixels beyond the border repeat the nearest one."""

import numpy as np
import torch

import tegula as tg


@tg.kernel
def sobel(image: tg.In[tg.u8, "height", "width"], edges: tg.Out[tg.u8, "height", "width"]) -> None:
    height, width = image.shape
    for y, x in tg.parallel(image.axes):

        def pixel(down: int, right: int) -> tg.Tile:
            near: tg.Tile = image[(y + down).clamp(0, height - 1), (x + right).clamp(0, width - 1)]
            return near.cast(tg.f32)

        # Python's own loops run while tracing, and so are unrolled.
        taps = [(-1, 1), (0, 2), (1, 1)]
        across = sum(weight * (pixel(step, 1) - pixel(step, -1)) for step, weight in taps)
        along = sum(weight * (pixel(1, step) - pixel(-1, step)) for step, weight in taps)
        edges[y, x] = tg.sqrt(across**2 + along**2).cast(tg.u8)  # the cast clamps


def plain(image: torch.Tensor) -> torch.Tensor:
    """The same in PyTorch."""
    padded = torch.nn.functional.pad(image[None].float(), (1, 1, 1, 1), mode="replicate")[0]
    across, along = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
    across = across[:-2] + 2 * across[1:-1] + across[2:]
    along = along[:, :-2] + 2 * along[:, 1:-1] + along[:, 2:]
    return (across * across + along * along).sqrt_().clamp_(max=255).to(torch.uint8)


if __name__ == "__main__":
    rows, cols = np.ogrid[-6:7, -18:19]
    disc = 50 * ((3 * rows) ** 2 + cols**2 < 190).astype(np.uint8)
    outline = sobel(disc)
    np.testing.assert_array_equal(outline, plain(torch.from_numpy(disc)))
    print("\n".join("".join(" .:#"[level // 64] for level in row) for row in outline))
