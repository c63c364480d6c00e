"""The trace that this thread is recording, and where in the user's source it is."""

import linecache
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from .. import _native
from .._errors import KernelError

if TYPE_CHECKING:
    from .axes import Axis
    from .dtypes import DType

Position = tuple[str, int, int]
"""A file, and a line and a column that count from 1."""

Carries = dict[tuple[str, str], tuple["DType", frozenset[int]] | None]
"""What a loop carries, by place and leaf. One that starts as a plain number has a type and axes here."""

_PACKAGE = f"{Path(__file__).parent.parent}{os.sep}"
_thread = threading.local()


class Trace:
    """One run of a kernel's body."""

    def __init__(self, name: str, carries: dict[int, Carries], outside: set[int]) -> None:
        self.builder = _native.Builder(name)
        self.axes: dict[int, Axis] = {}
        self.carries = carries
        """What earlier runs learned of each loop, by its number."""
        self.outside = outside
        """The ids of the objects that were there before the trace."""
        self.loops = 0
        self.open_loops: list[Position] = []
        self.effects = 0
        """How many writes and checks there have been."""
        self.advances: Counter[int] = Counter()
        """How often `next` or `for` has drawn on each iterator, by its id."""
        self.is_combining = False
        self.lost: dict[str, KernelMistake] = {}
        """Why each variable that a region has unbound has no value."""
        self._columns: dict[int, tuple[CodeType, list[Any]]] = {}
        self._quoted: set[str] = set()
        self._pinned: Position | None = None

    def position(self, code: CodeType, line: int, offset: int) -> Position:
        """Where the instruction at `offset` of `code` was written."""
        if id(code) not in self._columns:
            self._columns[id(code)] = (code, list(getattr(code, "co_positions", list)()))
        spans = self._columns[id(code)][1]
        first_line, _, column, _ = spans[offset // 2] if spans else (None,) * 4
        if code.co_filename not in self._quoted:
            self._quoted.add(code.co_filename)
            quote(code.co_filename)
        return position_at(code.co_filename, line, column if first_line == line else None)

    def here(self) -> Position:
        if self._pinned:
            return self._pinned
        frame = user_frame()
        return self.position(frame.f_code, frame.f_lineno or frame.f_code.co_firstlineno, frame.f_lasti)

    @contextmanager
    def pinned_at(self, position: Position) -> Iterator[None]:
        """For what the user wrote but no code of theirs runs, such as a parameter."""
        self._pinned = position
        try:
            yield
        finally:
            self._pinned = None

    @contextmanager
    def recording(self) -> Iterator[None]:
        interrupted, _thread.trace = active(), self
        try:
            yield
        finally:
            _thread.trace = interrupted


class KernelMistake:
    """The parts of an error, which may be raised later and elsewhere."""

    def __init__(self, message: str, help: str | None, related: Sequence[tuple[Position, str]] = ()) -> None:
        self.message, self.help, self.related = message, help, list(related)

    def at(self, position: Position) -> KernelError:
        return KernelError(_native.report(self.message, position, self.related, self.help))


def active() -> Trace | None:
    return getattr(_thread, "trace", None)


def current() -> Trace:
    if (trace := active()) is None:
        raise KernelError("Tegula's language can only be used while a `@tegula.kernel` function runs")
    return trace


def record() -> _native.Builder:
    """The builder, at the place in the user's source that is running."""
    trace = current()
    trace.builder.set_location(trace.here())
    return trace.builder


def mistake(message: str, help: str | None = None, *related: tuple[Position, str]) -> KernelError:
    """An error at the place in the user's source that is running."""
    return KernelMistake(message, help, related).at(current().here())


def kind_of(value: object) -> str:
    """How an error speaks of a value of the wrong kind."""
    return "`None`" if value is None else f"a value of type `{type(value).__name__}`"


def is_ours(code: CodeType) -> bool:
    return code.co_filename.startswith(_PACKAGE)


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while is_ours(frame.f_code) and frame.f_back:
        frame = frame.f_back
    return frame


def source_lines(file: str) -> list[str]:
    """Those of a file, a notebook's cell or the argument of `python -c`."""
    lines = linecache.getlines(file)
    if not lines and file == "<string>" and sys.argv[:1] == ["-c"] and len(sys.orig_argv) > len(sys.argv):
        return sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    return lines


def quote(file: str) -> None:
    """Lets errors show the lines of `file`."""
    if lines := source_lines(file):
        _native.register_source(file, "".join(lines).encode(errors="replace").decode())


def position_at(file: str, line: int, byte: int | None) -> Position:
    """Python counts bytes, and the builder columns. Without a byte, it is the line's first word."""
    text = "".join(source_lines(file)[line - 1 : line])
    if byte is None:
        before = text[: len(text) - len(text.lstrip())]
    else:
        before = text.encode(errors="replace")[:byte].decode(errors="ignore")
    return file, line, len(before.replace("\t", "    ")) + 1
