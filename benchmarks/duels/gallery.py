"""The gallery's examples, beside their plain forms."""

import warnings
from collections.abc import Iterator

import torch

from examples.gallery import image_filter, kmeans, selective_scan, sparse_product, stencil

from .duel import Call, Duel, Inputs, times


def diffuse(inputs: Inputs) -> Iterator[Duel]:
    shape = inputs.sizes((9, 37), (1024, 1024), (8192, 8192))
    heat = inputs.normal(*shape)
    peers: dict[str, Call] = {"PyTorch": lambda: stencil.plain(heat, 0.2)}
    if inputs.device == "cpu":
        peers["NumPy"] = lambda: stencil.plain(heat.numpy(), 0.2)
    yield Duel(f"Stencil, {times(*shape)}", lambda: stencil.diffuse(heat, 0.2), peers)


def sobel(inputs: Inputs) -> Iterator[Duel]:
    shape = inputs.sizes((9, 37), (1080, 1920), (4320, 7680))
    image = inputs.integers(80, *shape, dtype=torch.uint8)
    peers = {"PyTorch": lambda: image_filter.plain(image)}
    yield Duel(f"Sobel, {times(*shape)}", lambda: image_filter.sobel(image), peers, 0)


def kmeans_step(inputs: Inputs) -> Iterator[Duel]:
    n, d, k = inputs.sizes((5000, 7, 3), (100_000, 32, 64), (1_000_000, 32, 64))
    centres = inputs.normal(k, d)
    points = centres[inputs.integers(k, n)] + inputs.normal(n, d) / 4
    name, peers = (
        f"k-means, {n:,} points of {d} and {k} centres",
        {"PyTorch": lambda: kmeans.plain(points, centres)},
    )
    yield Duel(name, lambda: kmeans.kmeans_step(points, centres), peers)


def csr_times_vector(inputs: Inputs) -> Iterator[Duel]:
    side, mean = inputs.sizes((50, 9), (100_000, 32), (1_000_000, 32))
    rows, cols = inputs.integers(side, 2, side * mean)
    places = (rows * side + cols).unique()
    starts = torch.searchsorted(places, side * torch.arange(side + 1, device=inputs.device)).int()
    values, columns, x = inputs.normal(len(places)), (places % side).int(), inputs.normal(side)

    def ours() -> torch.Tensor:
        sparse_product.csr_times_vector(values, columns, starts, x, y := x.new_empty(side))
        return y

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that sparse tensors are in beta
        matrix = torch.sparse_csr_tensor(starts, columns, values, (side, side))
    peers: dict[str, Call] = {"PyTorch": lambda: matrix @ x}
    if inputs.device == "cpu" and not inputs.is_small:
        from scipy.sparse import csr_array

        theirs = csr_array((values.numpy(), columns.numpy(), starts.numpy()), (side, side))
        peers["SciPy"] = lambda: theirs @ x.numpy()
    yield Duel(f"Sparse product, {side:,} rows of about {mean}", ours, peers)


def scan(inputs: Inputs) -> Iterator[Duel]:
    batch, time, channels, state = inputs.sizes((2, 9, 21, 5), (2, 512, 1024, 16), (8, 64, 4096, 16))
    (x, delta), (b, c) = inputs.normal(2, batch, time, channels), inputs.normal(2, batch, time, state)
    arguments = x, delta.sigmoid() / 10, -inputs.normal(channels, state).exp(), b, c
    peers = {"PyTorch": lambda: selective_scan.plain(*arguments)}
    name = f"Selective scan, {times(batch, time, channels, state)}"
    yield Duel(name, lambda: selective_scan.selective_scan(*arguments), peers)


DUELS = [diffuse, sobel, kmeans_step, csr_times_vector, scan]
