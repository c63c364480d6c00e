"""Writes the tables and the chart into the performance page."""

from collections.abc import Sequence
from pathlib import Path

from .chart import draw_chart
from .results import Machine, Result
from .summary import summary_rows
from .tables import crowding_note, group_sections, machine_sentences, markdown_table


def publish(results: Sequence[Result], machine: Machine, device: str, page: Path) -> None:
    """Replaces what lies between the device's two markers."""
    start, end = f"<!-- {device} results: start -->", f"<!-- {device} results: end -->"
    before, _, rest = page.read_text(encoding="utf-8").partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise SystemExit(f"{page} lacks the markers {start} and {end}")

    chart = page.with_name(f"{page.stem}-{device}.svg")
    draw_chart(results, machine.description, chart)
    blocks = [
        start,
        machine_sentences(machine),
        f"![Each kernel's speed against its best peer]({chart.name})",
        markdown_table(summary_rows(results, machine)),
        *crowding_note(results),
        *group_sections(results),
        end,
    ]
    page.write_text(before + "\n\n".join(blocks) + after, encoding="utf-8")
