"""Kernels compiled ahead of time. Rust's tests launch bundles, so here only their manifests are read."""

import ctypes
import json
import platform
import subprocess
import sys

import numpy as np
import pytest

import tegula as tg

HOST = "avx2" if platform.machine() == "x86_64" else "neon"
X = np.zeros((2, 3), np.float32)


@tg.kernel
def power(x: tg.In["rows", "cols"], y: tg.Out["rows", "cols"], scale: float, exponent: tg.Constant = 2):
    for at in tg.parallel(y.axes):
        y[at] = x[at] ** exponent * scale


def manifest(bundle):
    return json.loads(bundle[20 : 20 + int.from_bytes(bundle[12:20], "little")])


@pytest.mark.skipif(sys.platform != "linux", reason="the objects are ELF")
def test_c_calls_a_kernel_written_in_python(tmp_path):
    code, header = power.export_c((X, 1.0), {"exponent": 3}, target=HOST, up_to={"cols": 4})
    (tmp_path / "power.o").write_bytes(code)
    (tmp_path / "power.h").write_text(header)
    (tmp_path / "call.c").write_text("""
        #include "power.h"
        int call(const float *x, float *y, int rows, int cols) {
            return power((power_x){x, {rows, cols}, NULL}, (power_y){y, {rows, cols}, NULL}, 0.5f).code;
        }""")
    subprocess.run(["cc", "-shared", "-fPIC", "call.c", "power.o", "-o", "call.so"], cwd=tmp_path, check=True)
    call = ctypes.CDLL(tmp_path / "call.so").call
    x, y = np.arange(20, dtype=np.float32), np.zeros(20, np.float32)
    assert call(x.ctypes, y.ctypes, 5, 4) == 0
    np.testing.assert_array_equal(y, x**3 / 2)
    assert call(x.ctypes, y.ctypes, 4, 5) == 2  # TEGULA_NOT_COVERED


def test_the_example_fixes_types_and_layouts_but_no_lengths():
    a, b = np.zeros((1, 8), np.float16), np.zeros((3, 8), np.float16).T
    c = np.zeros((1, 6), np.float16)[:, ::2]
    found = manifest(tg.kernels.matmul.export((a, b, c), target="sm_90", up_to=[{"m": 1}, {"k": 8}]))
    assert [each["type"] for each in found["signature"]["parameters"]] == ["f16"] * 3
    layouts = "a with strides [*, 1], b with strides [1, *], c with strides [*, *]"
    assert found["covers"] == [f"m = 1, any k, any n, {layouts}", f"any m, k <= 8, any n, {layouts}"]


def test_another_architecture_can_be_the_target():
    other, machine = ("neon", 183) if HOST == "avx2" else ("avx2", 62)
    code, _ = power.export_c((X, 1.0), target=other, up_to={"rows": 1, "cols": 4}, function="square")
    assert int.from_bytes(code[18:20], "little") == machine  # ELF's `e_machine`


@pytest.mark.parametrize(
    ("args", "options", "error", "phrase"),
    [
        (X, {}, tg.ArgumentTypeError, "tuple of example arguments"),
        ((X,), {}, tg.ArgumentTypeError, "`scale` is missing"),
        ((X, 1.0), {"target": "wgpu"}, tg.ArgumentValueError, "cannot be exported for wgpu"),
        ((X, 1.0), {"up_to": {"n": 4}}, tg.ArgumentValueError, "no extent `n`"),
        ((X, 1.0), {"up_to": {"cols": -1}}, tg.ArgumentValueError, "from 1 to"),
        ((X, 1.0), {"up_to": {"cols": 0.5}}, tg.ArgumentTypeError, "names to integers"),
        ((X, 1.0), {"up_to": 4}, tg.ArgumentTypeError, "names to integers"),
    ],
)
def test_mistakes_are_explained(args, options, error, phrase):
    with pytest.raises(error, match=phrase):
        power.export(args, **{"target": HOST, **options})
