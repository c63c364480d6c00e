"""Axes, blocks, and the spans that loops walk."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, TypeVar, Union

from .dtypes import DType, i64
from .tile import Operand, Tile, as_number, as_tile
from .trace import current, kind_of, mistake, record

Axes = Union["Axis", Sequence["Axes"]]
"""One axis or block, or a tuple of them in any order."""

_Self = TypeVar("_Self", bound="Axis")


class Axis(Tile):
    """A run of positions with an identity. In indices, arithmetic and comparisons it means its `index()`."""

    __module__ = "tegula"
    __slots__ = ("_name",)

    def __init__(self, number: int, name: str) -> None:
        super().__init__(number)
        self._name = name
        self._trace.axes[number] = self

    def _axis(self) -> int:
        if self._trace is not current():
            record().refuse_foreign("axis")
        return self._number

    def _value(self) -> int:
        return record().query("index", self._axis())

    def _query(self, name: str) -> Tile:
        return Tile(record().query(name, self._axis()))

    @property
    def dtype(self) -> DType:
        return i64

    def index(self) -> Tile:
        """The positions, as a tile over this axis."""
        return self._query("index")

    def len(self) -> Tile:
        """How many positions there are, as a tile with no axes."""
        return self._query("len")

    def alias(self: _Self) -> _Self:
        """Another axis over the same positions."""
        return type(self)(record().alias(self._axis()), self._name)

    def range(self, start: Operand, end: Operand) -> "Axis":
        """Another axis over those of the positions that lie in `start..end`."""
        bounds = [as_tile(bound)._value() for bound in (start, end)]
        return Axis(record().range(self._axis(), *bounds), self._name)

    def named(self: _Self, name: str) -> _Self:
        """This axis, under the name that errors will use."""
        record().name_axis(self._axis(), name)
        self._name = name
        return self

    def each(self) -> "Span":
        """A span whose steps are single positions, as tiles with no axes."""
        return Span(self).each()

    def tile(self, size: int) -> "Span":
        """A span whose blocks have this size."""
        return Span(self).tile(size)

    def rev(self) -> "Span":
        """A span that runs backwards."""
        return Span(self).rev()

    __reversed__ = rev

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} {self._name}>"


class Block(Axis):
    """The part of a span that one step of a loop sees. It is an axis of its own."""

    __module__ = "tegula"
    __slots__ = ()

    def start(self) -> Tile:
        return self._query("start")

    def end(self) -> Tile:
        """One past the last position."""
        return self._query("end")

    def number(self) -> Tile:
        """Its place among the blocks of a span whose size is pinned."""
        return self._query("number")


class Span:
    """An axis, and how a loop walks it."""

    __slots__ = ("_axis", "_is_each", "_reverse", "_size")

    def __init__(
        self, axis: Axis, size: int | None = None, is_each: bool = False, reverse: bool = False
    ) -> None:
        self._axis, self._size, self._is_each, self._reverse = axis, size, is_each, reverse

    def each(self) -> "Span":
        self._check_uncut()
        return Span(self._axis, None, True, self._reverse)

    def tile(self, size: int) -> "Span":
        self._check_uncut()
        if type(pinned := as_number(size)) is not int:
            raise mistake(
                f"a block's size must be a plain integer, not {kind_of(size)}",
                "a parameter can give it if it is a `tegula.Constant`",
            )
        # No axis is longer than this, so any greater size cuts as this one does.
        longest = 2**63 - 1
        return Span(self._axis, max(-longest, min(pinned, longest)), False, self._reverse)

    def rev(self) -> "Span":
        return Span(self._axis, self._size, self._is_each, not self._reverse)

    __reversed__ = rev

    def __iter__(self) -> NoReturn:
        raise mistake(
            "a span does not say whether its steps have an order",
            "walk it with `tegula.serial(span)` or `tegula.parallel(span)`",
        )

    def _check_uncut(self) -> None:
        if self._is_each or self._size is not None:
            raise mistake(
                "this span has the size of its steps already", "use either `each()` or `tile(size)`"
            )

    def _fields(self) -> tuple[int, int | None, bool, bool]:
        return self._axis._axis(), self._size, self._is_each, self._reverse

    def _step(self, number: int) -> Tile:
        """What the body sees of the builder's block."""
        block = Block(number, self._axis._name)
        return block.index() if self._is_each else block


def axis(extent: Operand) -> Axis:
    """A new axis over `0..extent`, from literals, extents and scalars."""
    return Axis(record().axis(as_tile(extent)._value()), "axis(..)")


def flatten(nested: Any) -> Iterator[Any]:
    if isinstance(nested, tuple | list):
        for member in nested:
            yield from flatten(member)
    else:
        yield nested


def axis_number(value: object) -> int:
    if isinstance(value, Axis):
        return value._axis()
    if isinstance(value, Tile):
        raise mistake(
            "this takes an axis or a block, not a tile",
            "an index from `each()` is a single position, so tiles do not have it as an axis; "
            "`tegula.axis(extent)` makes an axis of a length",
        )
    raise mistake(
        f"this takes an axis or a block, not {kind_of(value)}",
        "axes have no numbers: take them from `x.axes` or a loop, or make one with `tegula.axis(extent)`",
    )


def axis_numbers(axes: object) -> list[int]:
    return [axis_number(member) for member in flatten(axes)]


def as_span(value: object) -> Span:
    if isinstance(value, Span):
        return value
    if isinstance(value, Axis):
        return Span(value)
    raise mistake(
        f"a loop walks axes or blocks, not {kind_of(value)}",
        "`tegula.axis(count)` makes an axis, and its `each()` gives one position at a time",
    )


def direction(along: object) -> tuple[int, bool]:
    """The axis of a scan, and whether it runs backwards."""
    if isinstance(along, Span) and not along._is_each and along._size is None:
        return along._axis._axis(), along._reverse
    return axis_number(along), False
