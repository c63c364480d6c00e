"""One step of Lloyd's algorithm for k-means: label each point, and move each centre to its points' mean."""

import torch

import tegula as tg


@tg.kernel
def kmeans_step(
    points: tg.In["n", "d"], centres: tg.In["k", "d"], labels: tg.Out[tg.i64, "n"], moved: tg.Out["k", "d"]
) -> None:
    (n, d), (k, _) = points.axes, centres.axes
    for i in tg.parallel(n):
        labels[i] = ((points[i, d] - centres[k, d]) ** 2).sum(d).argmin(k)

    # Loops at the top level run one after another. Each share of the points gets totals of its own.
    shares = tg.axis(n.len().div_ceil(4096))
    totals, counts = tg.scratch((shares, k, d), points.dtype), tg.scratch((shares, k), points.dtype)
    for i in tg.parallel(n.tile(4096)):
        for point in tg.serial(i.each()):
            totals[i.number(), labels[point], d] += points[point, d]
            counts[i.number(), labels[point]] += 1

    for c in tg.parallel(k):
        count = counts[shares, c].sum(shares)
        moved[c, d] = tg.where(count > 0, totals[shares, c, d].sum(shares) / count, centres[c, d])


def plain(points: torch.Tensor, centres: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The same in PyTorch."""
    labels = torch.cdist(points, centres).argmin(1)
    totals = torch.zeros_like(centres).index_add_(0, labels, points)
    counts = labels.bincount(minlength=len(centres))[:, None]
    return labels, torch.where(counts > 0, totals / counts, centres)


if __name__ == "__main__":
    torch.manual_seed(0)
    truth = torch.tensor([[-5.0, 0.0], [5.0, 0.0], [0.0, 8.0]])
    points = truth.repeat(3000, 1) + torch.randn(9000, 2)
    centres = expected = points[:3]
    for _ in range(5):
        centres, expected = kmeans_step(points, centres)[1], plain(points, expected)[1]
    torch.testing.assert_close(centres, expected, rtol=1e-3, atol=1e-3)
    print("the centres are", [[round(value) for value in centre] for centre in centres.tolist()])
