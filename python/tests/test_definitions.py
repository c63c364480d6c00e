"""Where a kernel may be defined, what its parameters may be, and when it is traced again."""

import linecache
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import torch

import tegula as tg

X = np.array([1, -2, 3], np.float32)

SOURCE = """
import numpy as np
import tegula as tg

@tg.kernel
def positives(x: tg.In["n"], y: tg.Out[()]):
    total = 0
    for i in tg.serial(x.axes[0].each()):
        if x[i] > 0:
            total += x[i]
    y[()] = total

result = positives(np.array([1, -2, 3]))
"""


def run_cell(name: str, text: str) -> Any:
    """As IPython does, which keeps a cell's text only in `linecache`."""
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    exec(compile(text, name, "exec"), scope := {"__name__": "__main__"})
    return scope["result"]


def test_a_script_loads_no_pytorch(run_fresh: Callable[..., str]) -> None:
    start = "from __future__ import annotations\nimport sys, tegula\n"
    check = "print(sorted({'llvmlite', 'numpy', 'torch'} & sys.modules.keys()))\n"
    output = run_fresh(f"{start}{check}{SOURCE}print(result)\n{check}")
    assert output.splitlines() == ["[]", "4", "['llvmlite', 'numpy']"]


def test_a_notebook_cell_that_is_edited_and_run_again() -> None:
    assert run_cell("<cell>", SOURCE) == 4
    assert run_cell("<cell>", SOURCE.replace("> 0", "< 0")) == -2
    with pytest.raises(tg.KernelError, match=r"(?s)<cell>:10.*total \+= x\[i, i\]"):
        run_cell("<cell>", SOURCE.replace("+= x[i]", "+= x[i, i]"))


def test_without_its_source_a_kernel_has_loops_but_no_branches() -> None:
    exec(SOURCE.replace("if x[i] > 0", "if True"), scope := {})
    assert scope["result"] == 2
    with pytest.raises(tg.KernelError, match="source is missing"):
        exec(SOURCE, {})
    with pytest.raises(tg.KernelError, match="left before its end"):
        exec(SOURCE.replace("if x[i] > 0", "break\n        if True"), {})


def test_a_nested_function_sees_the_variables_around_it() -> None:
    def make(width: int, factor: float) -> tg.Kernel:
        @tg.kernel
        def repeat(x: tg.In["n"], y: tg.Out["n", width]):
            y[:, :] = x[:] * factor

        return repeat

    assert make(2, 3.0)(X).tolist() == [[3, 3], [-6, -6], [9, 9]]
    assert make(1, -1.0)(X).tolist() == [[-1], [2], [-3]]


def helper(value: tg.Tile) -> tg.Tile:
    return value + 1


def test_a_kernel_is_traced_again_only_if_what_it_read_has_changed(
    monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    settings, offset = {"factor": 2}, 0

    @tg.kernel
    def affine(x: tg.In["n"], y: tg.Out["n"]):
        print("traced")
        y[:] = helper(x[:]) * settings["factor"] + offset

    assert [affine(X)[0], affine(X[:2])[0]] == [4, 4]
    settings["factor"] = 3
    assert affine(X)[0] == 6
    offset = 10
    assert affine(X)[0] == 16
    monkeypatch.setitem(globals(), "helper", lambda value: value + 2)
    assert [affine(X)[0], affine(X)[0]] == [19, 19]
    assert capsys.readouterr().out.count("traced") == 4


@tg.kernel
def shift(
    x: tg.In["n"],
    y: tg.Out["copies * n"],
    bias: tg.In["n"] | None = None,
    signs: tg.Out[tg.bool, "n"] | None = None,
    *,
    amount: tg.i8 = 1,
    copies: tg.Constant[int] = 1,
):
    (n,) = x.axes
    tg.require(amount != 13, "an amount other than 13")
    for copy in range(copies):
        y[n + copy * len(n)] = x[n] + amount.cast(x.dtype) + (0 if bias is None else bias[n])
    if signs is not None:
        signs[n] = x[n] < 0


def test_every_kind_of_parameter() -> None:
    assert shift(X).tolist() == [2, -1, 4]
    assert shift(X, bias=X, amount=-1, copies=2).tolist() == [1, -5, 5] * 2
    assert shift(X, signs=tg.bool)[1].tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("keywords", "kind", "explanation"),
    [
        ({"amount": 13}, ValueError, "other than 13"),
        ({"amount": 128}, ValueError, "`amount` is too large for i8"),
        ({"bias": X[:2]}, ValueError, "`n`"),
        ({"y": np.zeros(4, np.float32)}, ValueError, "`y`"),
        ({"y": X}, ValueError, "shares memory"),
        ({"signs": X.copy()}, TypeError, "`signs` must be bool"),
        ({"signs": tg.f32}, TypeError, "`signs` must be bool"),
    ],
)
def test_wrong_arguments(keywords: Any, kind: type, explanation: str) -> None:
    with pytest.raises(tg.Error, match=explanation) as raised:
        shift(X, **keywords)
    assert isinstance(raised.value, kind)


@pytest.mark.parametrize("make", [np.float32, torch.tensor])
def test_outputs_that_are_left_out_are_of_the_callers_kind(make: Any) -> None:
    x = make([[3.0, 1.0, 2.0]])
    values, positions = tg.kernels.sort(x)
    assert type(values) is type(positions) is type(x)
    assert (values.dtype, values.tolist(), positions.tolist()) == (x.dtype, [[1, 2, 3]], [[1, 2, 0]])
    assert tg.kernels.matmul(x, x.T).tolist() == [[14]]


@pytest.mark.parametrize("dtype", [tg.bf16, torch.bfloat16, ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16)])
def test_an_element_type_asks_for_a_new_output(dtype: Any) -> None:
    y = tg.kernels.cast(X[None], dtype)
    assert (y.dtype, y.tolist()) == (ml_dtypes.bfloat16, [[1, -2, 3]])


def test_an_output_that_nothing_decides_must_be_given() -> None:
    with pytest.raises(tg.ArgumentTypeError, match=r"`values` is missing.*shape"):
        tg.kernels.top_k(X[None])
    with pytest.raises(tg.ArgumentTypeError, match="type of `y`"):
        tg.kernels.cast(X[None])
    with pytest.raises(tg.Error, match="f4e2m1"):
        shift(X, tg.f4e2m1)


def test_what_a_kernel_does_not_write_of_a_new_output_is_zero() -> None:
    @tg.kernel
    def diagonal(x: tg.In["n"], y: tg.Out["n", "n"]):
        y[:, x.axes[0].index()] = x[:]

    for _ in range(3):
        y = diagonal(X)
        np.testing.assert_array_equal(y, np.diag(X))
        y.fill(7)  # the next one may get this memory
        del y


def test_jax_arrays_are_inputs_only() -> None:
    jax = pytest.importorskip("jax")
    x = jax.device_put(X, jax.devices("cpu")[0])
    y = shift(x)
    assert isinstance(y, jax.Array)
    assert y.tolist() == [2, -1, 4]
    with pytest.raises(tg.ArgumentValueError, match="`y` is an output, but it is read-only"):
        shift(X, x)
