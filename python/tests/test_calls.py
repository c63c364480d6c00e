"""Kernels as Python functions: their arguments, signatures and stubs."""

import inspect
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch

import tegula
from tegula.kernels import attention, clamp, matmul, saxpy

X = np.array([[1, 2, 3]], np.float32)


def test_arguments_go_by_position_or_by_name() -> None:
    first, second, third = np.zeros((3, 1, 3), np.float32)
    saxpy(X, X + 1, first, 2.0)
    saxpy(X, X + 1, alpha=2.0, y=second)
    saxpy(alpha=2.0, y=third, z=X + 1, x=X)
    assert first.tolist() == second.tolist() == third.tolist() == [[4, 7, 10]]


def test_a_keyword_may_be_built_at_run_time() -> None:
    y = np.zeros_like(X)
    saxpy(X, X, y, **{"ALPHA".lower(): 2.0})
    assert y.tolist() == [[3, 6, 9]]


def test_a_scalar_may_have_a_default() -> None:
    y = np.zeros_like(X)
    tegula.kernels.rms_norm(X * 1e-3, np.ones(3, np.float32), y)
    np.testing.assert_allclose(y, X / np.sqrt(14 / 3 + 10), rtol=1e-6)


@pytest.mark.parametrize("two", [2, 2.0, np.float16(2), np.int64(2), np.array(2.0), torch.tensor(2.0)])
def test_a_float_is_any_real_number(two: Any) -> None:
    y = np.zeros_like(X)
    clamp(X, y, -np.inf, two)
    assert y.tolist() == [[1, 2, 2]]


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((X,), {"alpha": 1}, "`z` is missing"),
        ((X, X, 1.0, 1.0), {}, "`y` must be an array"),
        ((X, X, X, 1, 1), {}, "takes 4 arguments"),
        ((X, X, X, 1), {"beta": 1}, "`beta` is not a parameter"),
        ((X, X, X, 1), {"z": X}, "`z` is given twice"),
        ((X, X, X.copy(), "1"), {}, "`alpha` must be a real number, not str"),
        ((X, X, X.copy(), 1j), {}, "`alpha` must be a real number, not complex"),
        ((*X.astype(np.int32)[None].repeat(3, 0), 1), {}, "`x`.*i32"),
    ],
)
def test_a_wrong_call_is_a_type_error(arguments: Any, keywords: Any, message: str) -> None:
    with pytest.raises(tegula.ArgumentTypeError, match=message):
        saxpy(*arguments, **keywords)


def test_a_flag_is_not_taken_from_a_misplaced_number() -> None:
    q, out = np.ones((2, 1, 1, 2, 4), np.float32)
    attention(q, q, q, out, 0.5, np.True_)
    with pytest.raises(tegula.ArgumentTypeError, match="`causal` must be a bool, not float"):
        attention(q, q, q, out, True, 0.5)


def test_a_kernel_looks_like_a_function() -> None:
    assert str(inspect.signature(saxpy)) == "(x, z, y, alpha)"
    assert (matmul.__name__, matmul.__qualname__, matmul.__module__) == ("matmul", "matmul", "tegula.kernels")
    assert "(m, k)" in matmul.__doc__
    assert pickle.loads(pickle.dumps(matmul)) is matmul


def test_the_public_names() -> None:
    def public(module: Any) -> set[str]:
        return {name for name in dir(module) if not name.startswith("_")}

    assert public(tegula) - {"bool", "distributed", "torch"} == set(tegula.__all__) - {"__version__"}
    assert public(tegula.kernels) == set(tegula.kernels.__all__)
    assert f'\nversion = "{tegula.__version__}"\n' in (Path(__file__).parents[2] / "Cargo.toml").read_text()


def test_the_stubs_match_the_catalogue() -> None:
    text = Path(tegula.__file__).with_name("kernels.pyi").read_text(encoding="utf-8")
    stubs: dict[str, Any] = {}
    exec(text.replace("@_kernel\n", ""), stubs)
    types = {"input": stubs["_Array"], "output": stubs["_Output"], "float": float, "int": int, "bool": bool}

    def annotated(kernel: Any) -> inspect.Signature:
        kinds = dict(re.findall(r"^    (\w+): (\w+)", kernel.__doc__, re.MULTILINE))
        typed = []
        for parameter in inspect.signature(kernel).parameters.values():
            kind, default = kinds[parameter.name], parameter.default
            if kind != "input" and default is parameter.empty:
                default = ...
            typed.append(parameter.replace(annotation=types[kind], default=default))
        return inspect.Signature(typed, return_annotation=Any)

    functions = {name: stub for name, stub in stubs.items() if inspect.isfunction(stub) and name != "_kernel"}
    declared = {name: inspect.signature(stub) for name, stub in functions.items()}
    assert declared == {name: annotated(getattr(tegula.kernels, name)) for name in tegula.kernels.__all__}
