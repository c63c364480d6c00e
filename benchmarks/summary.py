"""Holds the results against the project's goals for speed."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .measure import is_beyond_caches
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

    def misses(self, value: float) -> bool:
        too_low = self.lowest is not None and value < self.lowest
        return too_low or (self.highest is not None and value > self.highest)

    def describe(self) -> str:
        bounds = {"geomean ≥": self.geomean, "each ≥": self.lowest, "each ≤": self.highest}
        return ", ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)


def speedup(result: Result) -> float | None:
    return result.speedup


def speed_against_twin(result: Result) -> float | None:
    return result.speed_against_twin


def cost_against_twin(result: Result) -> float | None:
    return 1 / result.speed_against_twin if result.speed_against_twin else None


def goals(results: Sequence[Result], machine: Machine) -> list[Goal]:
    def among(*groups: str) -> list[Result]:
        return [result for result in results if result.case.group in groups]

    streaming = among("pointwise", "rows")
    large = [result for result in streaming if is_beyond_caches(result.case, machine)]
    ragged = [result for result in streaming if result.case.twin()]
    ragged_products = [result for result in among("products") if result.case.twin()]
    first = [result for result in among("first-call") if result.case.variant != "second"]
    second = [result for result in among("first-call") if result.case.variant == "second"]
    return [
        Goal("f32 products, against the best peer", among("products"), speedup, geomean=1.1, lowest=0.92),
        Goal("Ragged products, cost against aligned", ragged_products, cost_against_twin),
        Goal("f16 and bf16 products, against our f32", among("narrow"), speed_against_twin, lowest=0.9),
        Goal("f16 and bf16 products, against the best peer", among("narrow"), speedup),
        Goal("Pointwise, rows and scans, against the best peer", streaming, speedup, geomean=2, lowest=0.95),
        Goal("Beyond the caches, share of copy bandwidth", large, lambda it: it.share_of_floor, lowest=0.85),
        Goal("Ragged rows, cost against aligned", ragged, cost_against_twin, highest=1.25),
        Goal("Prefill attention, against the best peer", among("prefill"), speedup, lowest=1.25),
        Goal("Decoding attention, against the best peer", among("decode"), speedup),
        Goal("First call, against `torch.compile`", first, speedup, lowest=10),
        Goal("First call of a second kernel, against `torch.compile`", second, speedup),
        Goal("Warm 17×65 `add`, against `torch.add`", among("launch"), speedup, lowest=1),
    ]


def judge(goal: Goal) -> list[str] | None:
    """The goal's row of the summary, unless none of its cases was measured."""
    values = {result.case.name: value for result in goal.results if (value := goal.figure(result))}
    failed = sum(OURS in result.failures for result in goal.results)
    if not values:
        return [goal.subject, "0", "", "", goal.describe(), f"no: {failed} failed"] if failed else None
    geomean = statistics.geometric_mean(values.values())
    worst = (max if goal.figure is cost_against_twin else min)(values, key=values.__getitem__)
    missed = sum(map(goal.misses, values.values()))
    shortfalls = {
        f"{failed} failed": failed > 0,
        "geomean": goal.geomean is not None and geomean < goal.geomean,
        f"{missed} of {len(values)} miss": missed > 0,
    }
    reasons = ", ".join(reason for reason, applies in shortfalls.items() if applies)
    verdict = f"no: {reasons}" if reasons else "yes" if goal.describe() else ""
    figures = [str(len(values)), f"{geomean:.2f}", f"{values[worst]:.2f} ({worst})"]
    return [goal.subject, *figures, goal.describe(), verdict]


def summary_rows(results: Sequence[Result], machine: Machine) -> Iterator[list[str]]:
    yield ["Measure", "Cases", "Geomean", "Worst", "Goal", "Met"]
    yield from filter(None, map(judge, goals(results, machine)))
