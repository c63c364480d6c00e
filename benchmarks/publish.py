"""Writes the tables and the chart into the performance pages."""

from collections.abc import Sequence
from pathlib import Path

from .chart import draw_chart
from .results import Machine, Result
from .summary import summary_rows
from .tables import crowding_note, group_sections, machine_sentences, markdown_table

DEVICE_TITLES = {"cpu": "the CPU", "cuda": "NVIDIA"}


def publish(results: Sequence[Result], machine: Machine, page: Path) -> None:
    """Replaces what lies between the device's two markers, and the device's own page of tables."""
    device = machine.device
    start, end = f"<!-- {device} results: start -->", f"<!-- {device} results: end -->"
    before, _, rest = page.read_text(encoding="utf-8").partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise SystemExit(f"{page} lacks the markers {start} and {end}")

    chart = page.with_name(f"{page.stem}-{device}.svg")
    draw_chart(results, machine, chart)
    tables = chart.with_suffix(".md")
    sections = [
        f"# Every case on {DEVICE_TITLES[device]}",
        f"{machine_sentences(machine)}\n[Performance]({page.name}) has the summary and the method.",
        *crowding_note(results, machine),
        *group_sections(results),
    ]
    tables.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    blocks = [
        start,
        machine_sentences(machine),
        f"![Each kernel's speed against its best peer]({chart.name})",
        markdown_table(summary_rows(results, machine)),
        f"[Every case]({tables.name}) has its own row, with each library's time.",
        end,
    ]
    page.write_text(before + "\n\n".join(blocks) + after, encoding="utf-8")
