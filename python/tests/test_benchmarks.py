"""The benchmark checks what it times, and reports losses and failures."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch

import tegula
from benchmarks.__main__ import main
from benchmarks.buffers import GUARD_BYTES, Buffers, WrongResultError
from benchmarks.cases import Case, all_cases, cases_at
from benchmarks.contenders import eager_calls, numpy_calls, tegula_calls
from benchmarks.cpu import SHAPES
from benchmarks.options import ROOT
from benchmarks.results import Machine, Record, Result
from benchmarks.summary import summary_rows

TINY_CASES = cases_at([(3, 19), (5, 7, 3), (1, 4, 2, 6, 6, 8), (1, 4, 2, 1, 9, 8)], SHAPES)


def test_every_kernel_is_measured() -> None:
    assert {case.kernel for case in all_cases(SHAPES)} == set(tegula.kernels.__all__)


@pytest.mark.parametrize("case", TINY_CASES, ids=lambda case: case.name)
def test_every_form_computes_its_kernel(case: Case) -> None:
    buffers = Buffers(case, "cpu")
    for call in [*tegula_calls(buffers), *eager_calls(buffers), *numpy_calls(buffers)]:
        buffers.poison()
        result = call()
        buffers.check(buffers.out if result is None else torch.as_tensor(result))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda buffers: buffers.out[2, 5].add_(1e-4), "differs from f64"),
        (lambda buffers: buffers.out[2, 5].fill_(torch.nan), "left NaN"),
        (lambda buffers: buffers.guarded[GUARD_BYTES - 1].zero_(), "outside"),
        (lambda buffers: buffers.guarded[-GUARD_BYTES].zero_(), "outside"),
    ],
)
def test_the_check_finds_a_spoilt_result(spoil: Callable[[Buffers], Any], complaint: str) -> None:
    buffers = Buffers(Case("pointwise", "add", (3, 19)), "cpu")
    torch.add(*buffers.inputs.values(), out=buffers.out)
    spoil(buffers)
    with pytest.raises(WrongResultError, match=complaint):
        buffers.check(buffers.out)


def test_a_loss_to_the_best_peer_misses_the_goal() -> None:
    def product(size: int, **seconds: list[float]) -> Result:
        return Result(Case("products", "matmul", (size,) * 3), seconds)

    results = [
        product(32, tegula=[1, 2, 4], eager=[9, 9, 9], numpy=[8, 8, 8]),
        product(64, tegula=[4, 4, 4], eager=[1, 1, 1], numpy=[8, 8, 8]),
    ]
    _, row = summary_rows(results, Machine("", "", 1, 1, 1))
    assert row[1:4] == ["2", "1.00", "0.25 (matmul 64×64×64)"]
    assert row[-1] == "no: geomean, 1 of 2 miss"


def test_runs_merge_and_a_failure_is_published(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    page = Path(shutil.copy(ROOT / "docs" / "performance.md", tmp_path))
    saved = tmp_path / "results.json"
    options = ["--quick", "--rounds=1", "--shapes=17x65", f"--results={saved}", f"--publish={page}"]
    assert main([*options, "--kernels=add"]) == 0
    first = Record.load(saved).results

    monkeypatch.setattr(tegula.kernels, "exp", tegula.kernels.copy)
    assert main([*options, "--kernels=exp"]) == 1

    assert first.items() < Record.load(saved).results.items()
    text = page.read_text(encoding="utf-8")
    assert "| add 17×65" in text
    assert "- exp 17×65, Tegula: differs from f64" in text
    assert "1 failed" in (tmp_path / "performance-cpu.svg").read_text(encoding="utf-8")
