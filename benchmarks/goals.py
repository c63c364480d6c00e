"""The project's goals for speed on each device."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .cases import Case
from .results import OURS, Machine, Result

Figure = Callable[[Result], float | None]


@dataclass(frozen=True)
class Goal:
    subject: str
    results: Sequence[Result]
    figure: Figure
    geomean: float | None = None
    lowest: float | None = None
    highest: float | None = None

    @property
    def is_cost(self) -> bool:
        return self.figure in (cost_against_twin, milliseconds)

    def misses(self, value: float) -> bool:
        too_low = self.lowest is not None and value < self.lowest
        return too_low or (self.highest is not None and value > self.highest)

    def describe(self) -> str:
        bounds = {"geomean ≥": self.geomean, "each ≥": self.lowest, "each ≤": self.highest}
        return ", ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)


def speedup(result: Result) -> float | None:
    return result.speedup


def against(peer: str) -> Figure:
    return lambda result: statistics.median(ratios) if (ratios := result.ratios(peer)) else None


def speed_against_twin(result: Result) -> float | None:
    return result.speed_against_twin


def cost_against_twin(result: Result) -> float | None:
    return 1 / result.speed_against_twin if result.speed_against_twin else None


def share_of_floor(result: Result) -> float | None:
    return result.share_of_floor


def milliseconds(result: Result) -> float | None:
    return 1e3 * seconds if (seconds := result.median(OURS)) else None


def among(results: Sequence[Result], *groups: str) -> list[Result]:
    return [result for result in results if result.case.group in groups]


def where(results: Sequence[Result], holds: Callable[[Case], object]) -> list[Result]:
    return [result for result in results if holds(result.case)]


def layer_goals(results: Sequence[Result]) -> list[Goal]:
    def of(kernel: str) -> list[Result]:
        return where(results, lambda case: case.kernel == kernel)

    one_row = where(of("linear_mxfp4"), lambda case: case.shape[0] == 1)
    return [
        Goal("`matmul_scaled`, against the best peer", of("matmul_scaled"), speedup, lowest=0.9),
        Goal("`linear_mxfp4` with one row, against our bf16", one_row, speed_against_twin, lowest=2),
        Goal("`conv2d`, against the best peer", of("conv2d"), speedup, lowest=0.8),
        Goal("`moe`, against PyTorch on bf16 weights", of("moe"), speedup, lowest=1),
    ]


def cpu_goals(results: Sequence[Result], machine: Machine) -> list[Goal]:
    products, narrow = among(results, "products"), among(results, "narrow")
    streaming = among(results, "pointwise", "rows")
    large = where(streaming, lambda case: case.footprint >= 2 * machine.cache_bytes)
    first = where(among(results, "first-call"), lambda case: case.variant != "second")
    second = where(among(results, "first-call"), lambda case: case.variant == "second")
    return [
        Goal("f32 products, against the best peer", products, speedup, geomean=1.1, lowest=0.92),
        Goal("Ragged products, cost against aligned", where(products, Case.twin), cost_against_twin),
        Goal("f16 and bf16 products, against our f32", narrow, speed_against_twin, lowest=0.9),
        Goal("f16 and bf16 products, against the best peer", narrow, speedup),
        Goal("Pointwise, rows and scans, against the best peer", streaming, speedup, geomean=2, lowest=0.95),
        Goal("Beyond the caches, share of copy bandwidth", large, share_of_floor, lowest=0.85),
        Goal(
            "Ragged rows, cost against aligned", where(streaming, Case.twin), cost_against_twin, highest=1.25
        ),
        Goal("Prefill attention, against the best peer", among(results, "prefill"), speedup, lowest=1.25),
        Goal("Decoding attention, against the best peer", among(results, "decode"), speedup),
        *layer_goals(results),
        Goal("First call, against `torch.compile`", first, speedup, lowest=10),
        Goal("First call of a second kernel, against `torch.compile`", second, speedup),
        Goal("Warm 17×65 `add`, against `torch.add`", among(results, "launch"), speedup, lowest=1),
    ]


def cuda_product_goals(results: Sequence[Result]) -> list[Goal]:
    def is_large(case: Case) -> bool:
        return math.prod(case.shape) >= 2048**3

    narrow = where(among(results, "narrow"), lambda case: case.kernel == "matmul")
    fused = where(among(results, "narrow"), lambda case: case.kernel == "linear_gelu")
    misaligned = where(narrow, lambda case: is_large(case) and any(extent % 8 for extent in case.shape))
    large = [result for result in where(narrow, is_large) if result not in misaligned]
    small = where(narrow, lambda case: not is_large(case))
    f32 = among(results, "products")
    return [
        Goal("f16 and bf16 products from 2048³ up", large, speedup, lowest=0.97),
        Goal("f16 and bf16 products, 1024³ and skinny", small, speedup, lowest=0.95),
        Goal("Misaligned products", misaligned, speedup, lowest=2),
        Goal("Misaligned products, against cuBLAS alone", misaligned, against("eager"), lowest=2),
        Goal("bf16 `linear_gelu`, against cuBLAS and then GELU", fused, against("eager"), lowest=1),
        Goal("f32 products", f32, speedup, geomean=1),
        Goal(
            "f32 products at 4096³", where(f32, lambda case: case.shape == (4096,) * 3), speedup, lowest=0.85
        ),
    ]


def cuda_goals(results: Sequence[Result], _: Machine) -> list[Goal]:
    long = where(among(results, "prefill"), lambda case: case.extents["keys"] >= 4096)
    short = where(among(results, "prefill"), lambda case: case.extents["keys"] < 4096)
    streaming = among(results, "pointwise", "rows")
    large = where(streaming, lambda case: case.shape == (16384, 4096))
    first_product = where(among(results, "first-call"), lambda case: case.kernel == "matmul")
    return [
        *cuda_product_goals(results),
        *layer_goals(results),
        Goal("Prefill from 4,096 keys up, against cuDNN", long, against("cudnn"), lowest=0.95),
        Goal("Shorter prefill, against cuDNN", short, against("cudnn"), lowest=0.85),
        Goal("Prefill attention", among(results, "prefill"), speedup),
        Goal("Decoding attention", among(results, "decode"), speedup),
        Goal("Pointwise, rows and scans", streaming, speedup),
        Goal("The same, against `torch.compile`", streaming, against("compile"), lowest=0.95),
        Goal("The same at 16384×4096, share of copy bandwidth", large, share_of_floor, lowest=0.9),
        Goal("Host's cost of a launch, against `torch.add`", among(results, "launch"), speedup, lowest=1),
        Goal("First call of a product, in ms", first_product, milliseconds, highest=300),
    ]


GOALS = {"cpu": cpu_goals, "cuda": cuda_goals}
