"""Heat spreading over a plate whose surroundings stay at zero: a five-point stencil."""

from typing import Any

import numpy as np

import tegula as tg


@tg.kernel
def diffuse(heat: tg.In["rows", "cols"], later: tg.Out["rows", "cols"], rate: float) -> None:
    for i, j in tg.parallel(heat.axes):
        # A load outside the tensor gives zero, so the border needs no code.
        around = heat[i - 1, j] + heat[i + 1, j] + heat[i, j - 1] + heat[i, j + 1]
        later[i, j] = heat[i, j] * (1 - 4 * rate) + around * rate


def plain(heat: Any, rate: float) -> Any:
    """The same in NumPy or PyTorch."""
    later, flow = heat * (1 - 4 * rate), heat * rate
    later[1:] += flow[:-1]
    later[:-1] += flow[1:]
    later[:, 1:] += flow[:, :-1]
    later[:, :-1] += flow[:, 1:]
    return later


if __name__ == "__main__":
    plate = np.zeros((101, 101), np.float32)
    plate[50, 50] = 1000
    expected = plate
    for _ in range(200):
        plate, expected = diffuse(plate, rate=0.2), plain(expected, rate=0.2)
    np.testing.assert_allclose(plate, expected, atol=1e-4)
    print(f"the hot spot has cooled from 1000 to {plate[50, 50]:.2f}")
