"""What `Kernel.explain` and `Kernel.bench` tell a kernel's author."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Fallback(NamedTuple):
    """A line of a kernel that gets much slower code than it could. The words may change in any release."""

    file: str
    line: int
    what: str
    cause: str


class Explanation(str):
    """How a launch would run. It is the text of every section, and has its parts as attributes."""

    __module__ = "tegula"

    summary: str
    """All of the text but the code."""
    plan: str
    ir: str
    assembly: str | None
    """The device's instructions, or its WGSL."""
    metal: str | None
    bytes_read: int
    bytes_written: int
    operations: int
    registers: int | None
    """The most that a thread uses: of 32 bits on a GPU, and vector registers on the CPU."""
    shared_bytes: int | None
    fallbacks: list[Fallback]

    def __repr__(self) -> str:
        return self.summary


@dataclass(frozen=True, repr=False, kw_only=True)
class Benchmark:
    """How fast a launch is, how fast it could be, and how it was compiled. Times are in seconds."""

    __module__ = "tegula"

    median: float
    best: float
    floor: float
    """The time at the device's measured ceilings."""
    share_of_ceiling: float
    """The floor over the median."""
    explanation: Explanation
    _text: str
    _html: str

    def to_html(self) -> str:
        """One self-contained page, with a roofline plot and the source beside the generated code."""
        return self._html

    def __repr__(self) -> str:
        return self._text


def explanation_of(*, text: str, fallbacks: list[tuple[str, int, str, str]], **parts: object) -> Explanation:
    explanation = Explanation(text)
    vars(explanation).update(parts, fallbacks=[Fallback(*each) for each in fallbacks])
    return explanation


def benchmark_of(*, text: str, html: str, explanation: dict[str, Any], **times: float) -> Benchmark:
    return Benchmark(explanation=explanation_of(**explanation), _text=text, _html=html, **times)
