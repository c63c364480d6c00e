"""Holds the results against the project's goals for speed."""

import statistics
from collections.abc import Iterator, Sequence

from .goals import GOALS, Goal
from .results import OURS, Machine, Result


def judge(goal: Goal) -> list[str] | None:
    """The goal's row of the summary, unless none of its cases was measured."""
    values = {result.case.name: value for result in goal.results if (value := goal.figure(result))}
    failed = sum(OURS in result.failures for result in goal.results)
    if not values:
        return [goal.subject, "0", "", "", goal.describe(), f"no: {failed} failed"] if failed else None
    geomean = statistics.geometric_mean(values.values())
    worst = (max if goal.is_cost else min)(values, key=values.__getitem__)
    missed = sum(map(goal.misses, values.values()))
    unmatched = len(goal.results) - len(values) - failed
    shortfalls = {
        f"{failed} failed": failed > 0,
        "geomean": goal.geomean is not None and geomean < goal.geomean,
        f"{missed} of {len(values)} miss": missed > 0,
        f"{unmatched} without a peer": unmatched > 0 and bool(goal.describe()),
    }
    reasons = ", ".join(reason for reason, applies in shortfalls.items() if applies)
    verdict = f"no: {reasons}" if reasons else "yes" if goal.describe() else ""
    figures = [str(len(values)), f"{geomean:.2f}", f"{values[worst]:.2f} ({worst})"]
    return [goal.subject, *figures, goal.describe(), verdict]


def summary_rows(results: Sequence[Result], machine: Machine) -> Iterator[list[str]]:
    yield ["Measure", "Cases", "Geomean", "Worst", "Goal", "Met"]
    yield from filter(None, map(judge, GOALS[machine.device](results, machine)))
