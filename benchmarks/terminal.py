"""Results for the terminal: a line for each case, and at the end a screen or two about them all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .cases import GROUPS, Shape
from .contenders import PEERS
from .results import OURS, Machine, Result
from .summary import summary_rows
from .tables import crowding_note, markdown_table, rate_cell, ratio_cell, time_cell

LONGEST_REASON = 160
MOST_REASONS = 8
GRID_FROM = 20  # cases; fewer can be read from their own lines


def case_line(result: Result) -> str:
    share, twin = result.share_of_floor, result.speed_against_twin
    parts = [
        ratio_cell(result),
        *(f"{name} {cell}" for name in (OURS, *PEERS) if (cell := time_cell(result, name))),
        rate_cell(result),
        f"floor {share:.0%}" if share else "",
        f"twin {twin:.2f}" if twin else "",
    ]
    line = f"{result.case.name}{' †' * result.crowded}: {', '.join(filter(None, parts))}"
    reasons = (f"  {name}: {reason[:LONGEST_REASON]}" for name, reason in result.failures.items())
    return "\n".join([line, *reasons])


def ratio_grid(results: Sequence[Result]) -> Iterator[str]:
    """A row for each kernel, and a column for each shape."""
    rows: dict[str, dict[Shape, str]] = defaultdict(dict)
    for result in results:
        cell = "fail" if OURS in result.failures else f"{result.speedup:.2f}" if result.speedup else "-"
        rows[replace(result.case, shape=()).name][result.case.shape] = cell
    shapes = list(dict.fromkeys(result.case.shape for result in results))
    yield "  at " + ", ".join("×".join(map(str, shape)) for shape in shapes)
    width = max(map(len, rows))
    for name, cells in rows.items():
        yield f"  {name:{width}} " + " ".join(f"{cells.get(shape, '-'):>5}" for shape in shapes)


def failure_digest(results: Sequence[Result]) -> Iterator[str]:
    """The commonest reasons, Tegula's first."""
    cases: dict[tuple[str, str], list[str]] = defaultdict(list)
    for result in results:
        for name, reason in result.failures.items():
            cases[name, reason[:LONGEST_REASON]].append(result.case.name)
    ranked = sorted(cases.items(), key=lambda item: (item[0][0] != OURS, -len(item[1])))
    for (name, reason), [first, *others] in ranked[:MOST_REASONS]:
        yield f"{name} failed {first}{f' and {len(others)} more' if others else ''}: {reason}"
    if len(ranked) > MOST_REASONS:
        yield f"There are {len(ranked) - MOST_REASONS} more kinds of failure."


def closing_report(results: Sequence[Result], machine: Machine) -> Iterator[str]:
    if len(results) >= GRID_FROM:
        for group, title in GROUPS.items():
            members = [result for result in results if result.case.group == group]
            if members and not members[0].case.is_host_cost:
                yield f"{title}, best peer ÷ ours"
                yield from ratio_grid(members)
        yield from failure_digest(results)
        yield ""
    yield markdown_table(summary_rows(results, machine), padded=True)
    yield from crowding_note(results, machine)
