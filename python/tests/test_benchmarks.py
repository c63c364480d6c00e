"""The benchmark checks what it times, and reports losses and failures."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
import torch

import tegula
from benchmarks import cuda, cuda_steps, operations, workers
from benchmarks.__main__ import main
from benchmarks.buffers import GUARD_BYTES, Buffers, WrongResultError
from benchmarks.cases import Case, Shapes, all_cases, cases_at
from benchmarks.contenders import eager_calls, numpy_calls, tegula_calls
from benchmarks.cpu import SHAPES
from benchmarks.options import ROOT
from benchmarks.results import Machine, Record, Result
from benchmarks.summary import summary_rows

TINY_CASES = cases_at([(3, 19), (5, 7, 3), (1, 4, 2, 6, 6, 8), (1, 4, 2, 1, 9, 8)], SHAPES)
TINY_CASES += [
    Case("layers", "linear_mxfp4", (3, 5, 64), "bf16"),
    Case("layers", "conv2d", (2, 3, 5), variant="channels-last"),
    Case("layers", "moe", (5, 64, 32, 2), "bf16"),
]


@pytest.mark.parametrize("shapes", [SHAPES, cuda.SHAPES], ids=["cpu", "cuda"])
def test_every_kernel_is_measured(shapes: Shapes) -> None:
    assert {case.kernel for case in all_cases(shapes)} == set(tegula.kernels.__all__)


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
    text = (tmp_path / "performance-cpu.md").read_text(encoding="utf-8")
    assert "| add 17×65" in text
    assert "- exp 17×65, Tegula: differs from f64" in text
    assert "1 failed" in (tmp_path / "performance-cpu.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("causal", [False, True])
def test_the_reference_for_attention_may_take_pieces(causal: bool, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(operations, "SCORES_AT_ONCE", 2 * 4 * 7 * 3)
    q, (k, v) = torch.randn(2, 4, 7, 8, dtype=torch.float64), torch.randn(2, 2, 2, 7, 8, dtype=torch.float64)
    arguments = (q, k, v, 0.5, causal)
    torch.testing.assert_close(operations.attention_in_pieces(*arguments), operations.attention(*arguments))


def troubled_steps(case: Case, peers: Sequence[str], rounds: int) -> Iterator[Result | None]:
    yield None
    if case.kernel == "exp":
        raise RuntimeError("an illegal address")
    if case.kernel == "sum":
        os._exit(1)
    yield None
    start = time.monotonic()
    time.sleep(60 if case.kernel == "max" else 0.01)
    yield Result(case, {"turn": [start, time.monotonic()]})


def test_workers_take_turns_and_a_lost_one_costs_one_case(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(cuda_steps, "measure_case", troubled_steps)
    monkeypatch.setattr(workers, "STEP_SECONDS", 3)
    cases = cases_at([(3, 19)], cuda.SHAPES)
    results = list(cuda.Turns(cases, [], 1).run([workers.Worker() for _ in range(3)]))

    assert sorted(result.case.key for result in results) == sorted(case.key for case in cases)
    assert {result.case.kernel: result.failures["tegula"] for result in results if result.failures} == {
        "exp": "an illegal address",
        "sum": "its process crashed",
        "max": "took over 3 s",
    }
    moments = [moment for result in results for moment in result.seconds.get("turn", [])]
    assert moments == sorted(moments)


def test_a_gpus_results_are_published_without_it(tmp_path: Path) -> None:
    page = Path(shutil.copy(ROOT / "docs" / "performance.md", tmp_path))
    before = page.read_text(encoding="utf-8")
    seconds = {"tegula": [1e-3], "eager": [2e-3], "cudnn": [9e-4], "compile": [2e-3]}
    results = {case.key: Result(case, seconds, floor=5e-4) for case in all_cases(cuda.SHAPES)}
    Record(Machine("a card", "", 1, 1, 1, 1, device="cuda"), results).save(tmp_path / "results.json")

    assert main(["--report", f"--results={tmp_path / 'results.json'}", f"--publish={page}"]) == 0

    after = page.read_text(encoding="utf-8")
    marker = "<!-- cuda results: start -->"
    assert after.partition(marker)[0] == before.partition(marker)[0]
    verdicts = {line.split("|")[1].strip(): line for line in after.splitlines() if line.startswith("|")}
    assert "no: 4 of 4 miss" in verdicts["Prefill from 4,096 keys up, against cuDNN"]
    assert "yes" in verdicts["Shorter prefill, against cuDNN"]
    assert "| matmul 8192×8192×512 f16 transposed" in (tmp_path / "performance-cuda.md").read_text("utf-8")
