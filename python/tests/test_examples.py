"""The examples run, and the kernels that the benchmark times match their peers on ragged shapes."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch

from benchmarks.duels import gallery, new_kernels, twins
from benchmarks.duels.duel import Inputs

ROOT = Path(__file__).parents[2]
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/gallery/*.py")), ids=lambda path: path.stem)
def test_a_script_of_the_gallery(path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("make", [*gallery.DUELS, *new_kernels.DUELS, *twins.DUELS])
def test_a_kernel_matches_its_peers(make: Callable[..., Any], device: str) -> None:
    for duel in make(Inputs(device, is_small=True)):
        duel.check()


def test_tritons_kernels_match_ours() -> None:
    pytest.importorskip("triton")
    from benchmarks.duels import from_triton

    for make in from_triton.DUELS:
        for duel in make(Inputs(DEVICES[-1], is_small=True)):
            duel.check()


def test_the_fused_llama_has_the_same_loss_and_gradients(capsys: pytest.CaptureFixture[str]) -> None:
    pytest.importorskip("transformers")
    from examples import fused_llama

    fused_llama.main(DEVICES[-1], width=64, words=101, length=9, rounds=1)
    assert "no gradient differs" in capsys.readouterr().out
