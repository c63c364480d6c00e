"""A sparse matrix in compressed rows (CSR) times a vector, on the arrays that SciPy keeps."""

import numpy as np

import tegula as tg


@tg.kernel
def csr_times_vector(
    values: tg.In["stored"],
    columns: tg.In["stored"],
    starts: tg.In["rows + 1"],
    x: tg.In["cols"],
    y: tg.Out["rows"],
) -> None:
    (stored,), (rows,) = values.axes, y.axes
    for r in tg.parallel(rows.each()):
        row = stored.range(starts[r], starts[r + 1])
        y[r] = (values[row] * x[columns[row]]).sum(row)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    dense = random.standard_normal((300, 200)) * (random.random((300, 200)) < 0.05)
    rows, columns = dense.nonzero()
    starts = np.searchsorted(rows, np.arange(301))
    x, y = random.standard_normal(200), np.empty(300)
    csr_times_vector(dense[rows, columns], columns, starts, x, y)
    np.testing.assert_allclose(y, dense @ x)
    print(f"{len(columns)} of {dense.size} elements are stored, and the product is the dense one")
