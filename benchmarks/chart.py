"""Draws each kernel's speed against its best peer."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from .results import OURS, Machine, Result

# Mid-tones on a clear background can be read on a light page and on a dark one.
INK, AHEAD, BEHIND = "#7a828e", "#2f81f7", "#e5690f"
PEERS = {"cpu": "PyTorch, torch.compile and NumPy", "cuda": "PyTorch, cuBLAS, cuDNN and torch.compile"}
STYLE = {
    "font.size": 10,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "svg.fonttype": "none",
    "svg.hashsalt": "tegula",
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
}


def row_label(result: Result) -> str | None:
    case = result.case
    qualifiers = {"narrow": case.dtype, "prefill": "prefill", "decode": "decoding"}
    if case.group in qualifiers:
        return f"{case.kernel}, {qualifiers[case.group]}"
    return None if case.is_host_cost else case.kernel


def draw_chart(results: Sequence[Result], machine: Machine, path: Path) -> None:
    rows: dict[str, list[Result]] = {}
    for result in results:
        if label := row_label(result):
            rows.setdefault(label, []).append(result)

    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type, unused-ignore]
        figure = Figure(figsize=(8, 1.3 + 0.23 * len(rows)), layout="constrained")
        axes = figure.subplots()
        for height, members in enumerate(rows.values()):
            speedups = [result.speedup for result in members if result.speedup]
            colours = [AHEAD if speedup >= 1 else BEHIND for speedup in speedups]
            axes.scatter(speedups, [height] * len(speedups), 26, colours, alpha=0.75, linewidths=0)
            notes = []
            if speedups:
                geomean = statistics.geometric_mean(speedups)
                axes.plot([geomean] * 2, [height - 0.38, height + 0.38], color=INK, linewidth=2)
                notes.append(f"{geomean:.2f}×")
            if failed := sum(OURS in result.failures for result in members):
                notes.append(f"{failed} failed")
            axes.text(1.01, height, ", ".join(notes), va="center", transform=axes.get_yaxis_transform())

        axes.set_xscale("log", base=2)
        axes.axvline(1, color=INK, linewidth=1)
        axes.xaxis.set_major_locator(LogLocator(base=2))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}×"))
        axes.set_yticks(range(len(rows)), list(rows))
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.tick_params(length=0)
        axes.grid(color=INK, alpha=0.2, linewidth=0.6)
        axes.set_frame_on(False)
        axes.set_title(
            f"Tegula against the best of {PEERS[machine.device]}\n{machine.description}", loc="left"
        )
        axes.set_xlabel("Best peer's time ÷ ours. A dot is a case, and a bar is the geometric mean.")
        figure.savefig(path, transparent=True, metadata={"Date": None})
