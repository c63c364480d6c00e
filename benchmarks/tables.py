"""Results as tables in Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from .cases import GROUPS
from .contenders import PEERS
from .results import OURS, TWIN, Machine, Result

TITLES = {
    OURS: "Tegula",
    "eager": "PyTorch eager",
    "cudnn": "cuDNN",
    "compile": "`torch.compile`",
    "numpy": "NumPy",
}


def duration(seconds: float) -> str:
    units = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 0.9995 * size), ("ns", 1e-9))
    return f"{seconds / size:.3g} {unit}"


def rate(per_second: float, unit: str) -> str:
    if per_second < 1e12:
        return f"{per_second / 1e9:.1f} G{unit}"
    rounded = float(f"{per_second / 1e12:.3g}")
    return f"{rounded:g} T{unit}"


def time_cell(result: Result, contender: str) -> str:
    seconds = result.median(contender)
    return duration(seconds) if seconds else "failed" if contender in result.failures else ""


def ratio_cell(result: Result) -> str:
    ratios = result.ratios(result.best_peer)
    spread = f" ({min(ratios):.2f}–{max(ratios):.2f})" if len(ratios) > 1 else ""
    return f"{result.speedup:.2f}{spread}" if ratios else ""


def rate_cell(result: Result) -> str:
    case, seconds = result.case, result.median(OURS)
    if not seconds or result.floor is None:
        return ""
    amount, unit = (case.footprint, "B/s") if case.is_streaming else (case.flops, "FLOP/s")
    return rate(amount / seconds, unit)


def cells(result: Result) -> dict[str, str]:
    share, twin = result.share_of_floor, result.speed_against_twin
    twins = {"narrow": "f32", "layers": "bf16"}
    twin_title = f"Speed against {twins.get(result.case.group, 'aligned')}"
    return {
        "Case": result.case.name + " †" * result.crowded,
        **{TITLES[contender]: time_cell(result, contender) for contender in (OURS, *PEERS)},
        "Best peer ÷ ours": ratio_cell(result),
        "Our rate": rate_cell(result),
        "Floor ÷ ours": f"{share:.0%}" if share else "",
        twin_title: f"{twin:.2f}" if twin else "failed" if TWIN in result.failures else "",
    }


def failure_lines(result: Result) -> Iterator[str]:
    for contender, reason in result.failures.items():
        yield f"- {result.case.name}, {TITLES.get(contender, 'the twin case')}: {reason}"


def markdown_table(rows: Iterable[Sequence[str]], *, padded: bool = False) -> str:
    """The first row is the header. Columns with nothing under it are left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) if padded else 3 for column in columns]
    lines = [" | ".join(map(str.ljust, row, widths)) for row in zip(*columns, strict=True)]
    lines.insert(1, " | ".join("-" * width for width in widths))
    return "\n".join(f"| {line} |" for line in lines) if columns else ""


def machine_sentences(machine: Machine) -> str:
    peaks = f"Its f32 peak is {machine.peak_flops / 1e9:.0f} GFLOP/s."
    if machine.device == "cuda":
        narrow, f32 = (rate(peak, "FLOP/s") for peak in (machine.narrow_peak_flops, machine.peak_flops))
        peaks = f"cuBLAS reaches {narrow} in bf16, and {f32} in f32."
    return (
        f"Measured on {machine.description}, with {machine.versions}.\n"
        f"Beyond its {machine.cache_bytes >> 20} MiB of cache, the machine copies "
        f"{rate(machine.memory_bandwidth, 'B/s')}. {peaks}"
    )


def crowding_note(results: Sequence[Result], machine: Machine) -> Iterator[str]:
    cause = "Threads queued for cores" if machine.device == "cpu" else "The GPU may have waited for the host"
    if crowded := sum(result.crowded for result in results):
        yield f"† {cause} in {crowded} of {len(results)} cases, whose times are in doubt."


def group_sections(results: Sequence[Result]) -> Iterator[str]:
    for group, title in GROUPS.items():
        members = [result for result in results if result.case.group == group]
        if not members:
            continue
        rows = [cells(result) for result in members]
        yield f"## {title}"
        yield markdown_table([list(rows[0]), *(list(row.values()) for row in rows)])
        if failures := [line for result in members for line in failure_lines(result)]:
            yield "\n".join(failures)
