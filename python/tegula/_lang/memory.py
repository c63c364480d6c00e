"""Tensors as a kernel sees them: loads, stores and indices."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, NoReturn

from .axes import Axes, Axis, axis_numbers, flatten
from .dtypes import DType, f32
from .tile import Operand, Tile, as_dtype, as_mask, as_tile
from .trace import current, mistake, record

Index = Any
"""An integer tile, axis, block or plain integer for each dimension. `:` is the dimension's own axis."""


class Dimension(NamedTuple):
    """Each part is made only when it is asked for, so that a kernel has no more axes than it uses."""

    axis: Callable[[], Axis]
    length: Callable[[], Tile | int]


class Declared(NamedTuple):
    """What stands in the brackets of `In[...]` or `Out[...]`."""

    items: tuple[object, ...]


class In:
    """A tensor that the kernel reads. `x: In["m", "n"]` declares one, and `In[f32, "n"]` fixes its type."""

    __module__ = "tegula"
    __slots__ = ("_dimensions", "_number", "_trace", "dtype")
    _advice = "load from the tensor by indexing it, as in `x[i, j]`, or `x[()]` if it has no dimensions"

    def __init__(self, number: int, dtype: DType, dimensions: Sequence[Dimension]) -> None:
        self._trace, self._number, self.dtype, self._dimensions = current(), number, dtype, dimensions

    def __class_getitem__(cls, items: object) -> Any:
        return Annotated[cls, Declared(tuple(flatten(items)))]

    @property
    def axes(self) -> tuple[Axis, ...]:
        """An axis for each dimension. Dimensions that are declared with one name have one axis."""
        return tuple(dimension.axis() for dimension in self._dimensions)

    @property
    def shape(self) -> tuple[Any, ...]:
        """The length of each dimension: an `int` if that is fixed, and else a tile with no axes."""
        return tuple(dimension.length() for dimension in self._dimensions)

    @property
    def ndim(self) -> int:
        return len(self._dimensions)

    def load(self, index: Index) -> Tile:
        """A tile over all the axes in the index, with zero outside the tensor. It is `self[index]`."""
        return self._read(index, None, None)

    __getitem__ = load

    def load_or(self, index: Index, fill: Operand) -> Tile:
        """As `load`, but with `fill` outside the tensor."""
        return self._read(index, None, as_tile(fill, self.dtype)._value())

    def load_if(self, index: Index, mask: Operand, fill: Operand) -> Tile:
        """As `load_or`, but also with `fill`, and nothing read, where the mask is false."""
        return self._read(index, as_mask(mask), as_tile(fill, self.dtype)._value())

    # An input has these too, so that the builder can say why it refuses them.

    def store(self, index: Index, value: Operand) -> None:
        """Writes the elements that are inside the tensor. It is `self[index] = value`."""
        self._write("store", index, value, None)

    __setitem__ = store

    def store_if(self, index: Index, value: Operand, mask: Operand) -> None:
        self._write("store", index, value, as_mask(mask))

    def scatter(self, index: Index, value: Operand) -> None:
        """A store that needs no race proof. Where positions meet, the element gets one of their values."""
        self._write("scatter", index, value, None)

    def scatter_if(self, index: Index, value: Operand, mask: Operand) -> None:
        self._write("scatter", index, value, as_mask(mask))

    def atomic_add(self, index: Index, value: Operand) -> None:
        self._write("sum", index, value, None)

    def atomic_max(self, index: Index, value: Operand) -> None:
        self._write("max", index, value, None)

    def atomic_min(self, index: Index, value: Operand) -> None:
        self._write("min", index, value, None)

    def __iter__(self) -> NoReturn:
        raise mistake("a tensor cannot be iterated or unpacked", "its `axes` can")

    def _read(self, index: Index, mask: int | None, fill: int | None) -> Tile:
        return Tile(record().load(self._tensor(), self._subscripts(index), mask, fill))

    def _write(self, name: str, index: Index, value: Operand, mask: int | None) -> None:
        current().effects += 1
        subscripts = self._subscripts(index)
        record().write(name, self._tensor(), subscripts, as_tile(value, self.dtype)._value(), mask)

    def _tensor(self) -> int:
        if self._trace is not current():
            record().refuse_foreign("tensor")
        return self._number

    def _subscripts(self, index: Index) -> list[tuple[int, bool]]:
        items = list(flatten(index))
        if (gap := next((place for place, item in enumerate(items) if item is ...), None)) is not None:
            items[gap : gap + 1] = [slice(None)] * (self.ndim - len(items) + 1)
        subscripts = []
        for place, item in enumerate(items):
            if isinstance(item, slice):
                item = self._whole(item, place)
            subscripts.append(
                (item._axis(), True) if isinstance(item, Axis) else (as_tile(item)._value(), False)
            )
        return subscripts

    def _whole(self, written: slice, place: int) -> Axis | int:
        if any(part is not None for part in (written.start, written.stop, written.step)):
            raise mistake(
                "the only slice that can index a tensor is `:`",
                "give the part an axis with `axis.range(start, end)`, or shift an index, as in `x[i + 1]`",
            )
        # Beyond the last dimension, the builder will say that the rank is wrong.
        return self._dimensions[place].axis() if place < self.ndim else 0


class Out(In):
    """A tensor that the kernel writes, and may read. `y: Out["m", "n"]` declares one."""

    __module__ = "tegula"
    __slots__ = ()


def scratch(axes: Axes, dtype: Any = f32) -> Out:
    """A tensor that lives for one launch and starts as zeros. It is made at the top level, of whole axes."""
    element = as_dtype(dtype)
    number = record().scratch(element.name, axis_numbers(axes))
    return Out(number, element, [dimension_of(axis) for axis in flatten(axes)])


def dimension_of(axis: Axis) -> Dimension:
    return Dimension(lambda: axis, axis.len)
