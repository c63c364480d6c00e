"""Each operation of the language as Python spells it, against NumPy or Python's own arithmetic."""

import itertools
import math
import operator
from typing import Any

import ml_dtypes
import numpy as np
import pytest

import tegula as tg


@tg.kernel
def table(a: tg.In["n"], b: tg.In["n"], y: tg.Out["rows", "n"], functions: tg.Constant):
    for i in tg.parallel(a.axes[0]):
        for row, function in enumerate(functions):
            y[row, i] = function(a[i], b[i]).cast(y.dtype)


def tabulate(functions: Any, pairs: Any, dtype: Any) -> np.ndarray:
    a, b = np.array(list(pairs), dtype).T
    y = np.zeros((len(functions), len(a)))
    table(a, b, y, tuple(functions))
    return y


COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
ARITHMETIC = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, *COMPARISONS),
    lambda a, b: min(a, b) - 2 * max(a, b, 1),
    lambda a, b: -a + abs(b) ** 3 + a**0,
    lambda a, b: divmod(a, b)[0] + 100 // b + 100 % b + a // -3 + a % -3,
    lambda a, b: a if a > b else 7,
    lambda a, b: (-3 < a <= b and not (a < 1 and a > -1)) or b == -2,
]


def test_integer_operators_are_pythons() -> None:
    bitwise = [operator.and_, operator.or_, operator.xor, lambda a, b: ~a + (a << abs(b)) + (a >> abs(b))]
    functions, pairs = ARITHMETIC + bitwise, list(itertools.product(range(-8, 9), (-3, -2, -1, 1, 2, 7)))
    expected = [[function(*pair) for pair in pairs] for function in functions]
    np.testing.assert_array_equal(tabulate(functions, pairs, np.int32), expected)


def test_float_operators_are_pythons() -> None:
    functions = [*ARITHMETIC[:12], operator.truediv, lambda a, b: a**2]
    pairs = list(itertools.product((-7.5, -1.0, -0.0, 0.0, 1.0, 6.0, 1e18), (-2.0, -0.1, 0.1, 3.0, math.inf)))
    found = tabulate(functions, pairs, np.float64)
    expected = np.array([[function(*pair) for pair in pairs] for function in functions])
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[3:5]), np.signbit(expected[3:5]))


def test_functions() -> None:
    twins = {
        **{name: getattr(np, name) for name in ("sqrt", "exp", "exp2", "expm1", "log", "log2", "log1p")},
        **{name: getattr(np, name) for name in ("sin", "cos", "tanh", "floor", "ceil", "isnan")},
        "rsqrt": lambda x: x**-0.5,
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "erf": np.vectorize(math.erf),
        "round_ties_even": np.round,
        "exp2_approx": np.exp2,
        "tanh_approx": np.tanh,
    }
    functions = [lambda a, b, name=name: getattr(a, name)() for name in twins]
    functions += [lambda a, b: a**b + 2**a, lambda a, b: a.mul_add(b, 1).clamp(1.5, b + 2)]
    a, b = np.array([0.125, 0.5, 1.5, 2.5]), np.array([2.0, -1.0, 0.5, 3.0])
    expected = [
        *(twin(a) for twin in twins.values()),
        a**b + 2**a,
        np.minimum(np.maximum(a * b + 1, 1.5), b + 2),
    ]
    np.testing.assert_allclose(tabulate(functions, zip(a, b, strict=True), np.float32), expected, rtol=1e-3)


def test_other_divisions_and_conversions() -> None:
    functions = [
        *(getattr(tg.Tile, name) for name in ("div_trunc", "rem_trunc", "div_euclid", "div_ceil")),
        lambda a, b: (a * 100).saturating_cast(tg.i8),
        lambda a, b: (a * 100).cast(np.int8),
        lambda a, b: tg.f32(a).bitcast(tg.u32) >> 31,
    ]
    assert tabulate(functions, [(-7, 2), (7, -2), (-7, -2)], np.int64).tolist() == [
        [-3, -3, 3],
        [-1, 1, -1],
        [-4, -3, 4],
        [-3, -3, 4],
        [-128, 127, -128],
        [68, -68, 68],
        [1, 0, 1],
    ]


X = np.random.default_rng(0).integers(-4, 5, (3, 7)).astype(np.float32)


def test_reductions() -> None:
    names = ["sum", "mean", "prod", "max", "min", "argmax", "argmin"]

    @tg.kernel
    def reduce(x: tg.In["rows", "cols"], y: tg.Out[10, "rows"], whole: tg.Out[()]):
        rows, cols = x.axes
        for r in tg.parallel(rows):
            row = x[r, :]
            spread = tg.reduce(
                cols, (row, row), (math.inf, -math.inf), lambda a, b: (min(a[0], b[0]), max(a[1], b[1]))
            )
            results = [getattr(row, name)(cols) for name in names]
            for place, result in enumerate(
                [*results, (row > 3).any(cols), (row > -4).all(cols), spread[1] - spread[0]]
            ):
                y[place, r] = result.cast(y.dtype)
        whole[()] = x[...].sum()

    y, whole = reduce(X)
    expected = [*(getattr(X, name)(1) for name in names), (X > 3).any(1), (X > -4).all(1), np.ptp(X, 1)]
    np.testing.assert_allclose(y, expected, rtol=1e-6)
    assert whole == X.sum()


def test_along_one_axis() -> None:
    @tg.kernel
    def along(x: tg.In["rows", "cols"], y: tg.Out[8, "rows", "cols"]):
        rows, cols = x.axes
        other = cols.alias()
        for r in tg.parallel(rows):
            row = x[r, cols]
            halving = tg.scan(cols, (tg.full(cols, 0.5), row), lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]))
            smaller = (row.rename(cols, other) < row).cast(tg.i32).sum(other)
            scans = row.cumsum(cols), row.cumsum(reversed(cols)), row.cummax(cols), halving[1]
            for place, result in enumerate([*scans, *row.sort(cols), row.at(cols, cols + 2), smaller]):
                y[place, r, cols] = result.cast(y.dtype)

    decay = np.triu(0.5 ** (np.arange(7.0) - np.arange(7.0)[:, None]))
    scans = X.cumsum(1), X[:, ::-1].cumsum(1)[:, ::-1], np.maximum.accumulate(X, 1), X @ decay
    orders = np.sort(X), X.argsort(kind="stable")
    others = np.pad(X[:, 2:], [(0, 0), (0, 2)]), (X[:, None] < X[:, :, None]).sum(2)
    np.testing.assert_array_equal(along(X), [*scans, *orders, *others])


def test_loads_and_writes() -> None:
    @tg.kernel
    def access(
        x: tg.In["n"],
        y: tg.Out[4, "n"],
        moved: tg.Out[2, "n"],
        sums: tg.Out[2],
        top: tg.Out[2],
        low: tg.Out[2],
    ):
        for i in tg.parallel(*x.axes):
            y[0, i], y[1, i], y[2, i] = x[i - 1], x.load_or(i + 2, -1), x.load_if(i, i != 1, 9)
            y.store_if((3, i), x[i], x[i] > 1)
            moved.scatter((0, x[i]), i)
            moved.scatter_if((1, x[i]), 5, i == 0)
            sums.atomic_add(i % 2, x[i])
            top.atomic_max(i % 2, x[i])
            low.atomic_min(i % 2, x[i] - 2)

    assert [output.tolist() for output in access(np.array([2, 0, 3, 1]))] == [
        [[0, 2, 0, 3], [3, 1, -1, -1], [2, 9, 3, 1], [2, 0, 3, 0]],
        [[1, 3, 0, 2], [0, 0, 5, 0]],
        [5, 1],
        [3, 1],
        [0, -2],
    ]


def test_blocks_ranges_and_scratch() -> None:
    @tg.kernel
    def blocks(x: tg.In["n"], y: tg.Out[4, 3], start: int):
        (n,) = x.axes
        count = tg.axis(len(n).div_ceil(3))
        sums = tg.scratch(count, x.dtype)
        for block in tg.parallel(n.tile(3)):
            sums[block.number()] = x[block].sum(block)
            y[0, block.number()], y[1, block.number()] = block.start(), block.end()
        y[2, count] = sums[:]
        y[3, 0] = x[n.range(start, 99)].sum()

    assert blocks(np.arange(7), 5).tolist() == [[0, 3, 6], [3, 6, 7], [3, 12, 6], [11, 0, 0]]


def test_random_numbers() -> None:
    @tg.kernel
    def draw(bits: tg.Out[tg.u32, 3], shares: tg.Out[tg.f32, 3], seed: int):
        for i in tg.parallel(*bits.axes):
            bits[i], shares[i] = tg.random(seed, i), tg.uniform(seed, i)

    bits, shares = draw(seed=0)
    assert bits[0] == 0x6627E8D5  # Philox's published answer for a zero key and counter
    np.testing.assert_array_equal(shares, ((bits >> 9) + 0.5) / 2**23)


def test_products_of_narrow_types() -> None:
    @tg.kernel
    def products(a: tg.In["m", "k"], b: tg.In["k", "n"], c: tg.Out[tg.f32, 2, "m", "n"]):
        (m, k), (_, n) = a.axes, b.axes
        c[0, m, n] = tg.dot(a[m, k], b[k, n].cast(a.dtype), k)
        c[1, m, n] = tg.mma_tf32(tg.f32(a[m, k]) + 2**-20, tg.f32(b[k, n]), tg.zeros((m, n)))

    a = abs(X) + 1
    c = products(a.astype(ml_dtypes.bfloat16), X.T.astype(ml_dtypes.float4_e2m1fn))
    np.testing.assert_array_equal(c, [a @ X.T] * 2)


def test_check_runs_the_debugging_operations(capfd: pytest.CaptureFixture[str]) -> None:
    @tg.kernel
    def root(x: tg.In["n"], y: tg.Out["n"]):
        tg.debug_print("greatest", x[:].max())
        tg.debug_assert(x[:] >= 0, "a negative number")
        y[:] = tg.sqrt(x[:])

    root.check(np.array([4.0, 9.5]))
    assert "9.5" in capfd.readouterr().err
    with pytest.raises(tg.Error, match="a negative number"):
        root.check(np.array([4.0, -1.0]))
