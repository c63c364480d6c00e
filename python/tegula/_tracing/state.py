"""What the body of a region could change: its variables, and whatever can be reached from them.

A body runs once while tracing, whether the kernel will run it many times or never. So each change that it
makes to Python's state must be found, and become a carry, a result or an error.
"""

import functools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import CellType, FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

from .._lang.tile import Tile
from .._lang.trace import KernelMistake, current, kind_of, mistake
from . import trees


class Unbound:
    """Stands for the value of a variable that has none."""

    _advice = "a variable that a loop or a branch assigns needs a value before it"


UNBOUND = Unbound()


class Place(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], None]
    is_variable: bool = False


class Scope(NamedTuple):
    """The variables that a region mentions, and what its function's text says of them."""

    variables: dict[str, Place]
    others: dict[str, object]
    """Values that it can reach but not rebind."""
    assigned: Iterable[str] = ()
    unread: Iterable[str] = ()
    """The body does not read what these hold at its start."""
    dead: Iterable[str] = ()
    """Nor does anything read what they hold at its end."""

    @classmethod
    def mentioned_by(cls, function: FunctionType, *facts: Iterable[str]) -> "Scope":
        """`function` is a lambda that is never called. Naming a variable gives it the variable's cell."""
        names = function.__code__.co_names
        others = {name: function.__globals__[name] for name in names if name in function.__globals__}
        scope = cls(dict(_cells_of(function)), others, *facts)
        for name in scope.assigned:
            # In a class, a name with two underscores has a cell of another name.
            if name not in scope.variables and not name.startswith("__"):
                raise mistake(
                    f"this assigns `{name}`, which lives outside the kernel, but it is traced only once",
                    "use a variable of the kernel's own",
                )
        return scope

    @classmethod
    def of_functions(cls, *functions: object) -> "Scope":
        return cls({}, {f"function {place}": function for place, function in enumerate(functions)})

    @classmethod
    def of_frame(cls, frame: FrameType) -> "Scope":
        """For a function that could not be rewritten. Every variable then counts as needed."""
        code, values = frame.f_code, frame.f_locals
        held = [name for name in code.co_freevars if isinstance(values.get(name), Tile)]
        names = [*code.co_varnames, *code.co_cellvars, *held]
        others = {name: values[name] for name in code.co_freevars if name in values}
        return cls({name: _local(frame, name) for name in names}, others)


class State:
    """The places that a scope reaches, and what they held when the region began."""

    def __init__(self, scope: Scope) -> None:
        self.places = dict(scope.variables)
        self._containers: list[tuple[str, Any, object]] = []
        self._opaque: list[tuple[str, Any, object]] = []
        """What can change but has no places, each with its `_contents` at the start."""
        self._discover(scope)
        self.before = {label: place.get() for label, place in self.places.items()}

    def _discover(self, scope: Scope) -> None:
        outside = current().outside
        cells = {_cell_id(place) for place in self.places.values()}
        seen: set[int] = set()
        pending = deque((name, place.get(), False) for name, place in self.places.items())
        pending.extend((name, value, False) for name, value in scope.others.items())
        while pending:
            label, value, is_outside = pending.popleft()
            if id(value) in seen:
                continue
            seen.add(id(value))
            is_outside = is_outside or id(value) in outside
            if isinstance(value, FunctionType):
                for name, place in _cells_of(value):
                    if _cell_id(place) not in cells:
                        cells.add(_cell_id(place))
                        pending.append((self._add(name, place), place.get(), False))
                pending.append((label, value.__defaults__, is_outside))
            elif isinstance(value, MethodType):
                pending.append((label, value.__self__, False))
            elif isinstance(value, functools.partial):
                pending.extend((label, part, False) for part in (value.func, value.args, value.keywords))
            elif (members := trees.members(value)) is not None:
                for step, (key, member) in members.items():
                    # What the program had before the trace is its own business, until it holds a tile.
                    if not isinstance(value, tuple) and (not is_outside or isinstance(member, Tile)):
                        self._add(label + step, _member(value, key))
                    pending.append((label + step, member, is_outside and not _may_be_new(member, outside)))
                if not is_outside and not isinstance(value, tuple):
                    self._containers.append((label, value, list(members)))
            elif not is_outside and (contents := _contents(value)) is not None:
                self._opaque.append((label, value, contents))

    def _add(self, label: str, place: Place) -> str:
        while label in self.places:
            label += "'"
        self.places[label] = place
        return label

    def changes(self, region: str) -> dict[str, Any]:
        """What the places that have changed hold now."""
        for label, container, steps in self._containers:
            if list(trees.members(container) or ()) != steps:
                raise mistake(
                    f"`{label}` gains or loses members in {region}, which is traced only once",
                    "give it all its members beforehand, or keep a value for each step in `tegula.scratch`",
                )
        for label, value, contents in self._opaque:
            if _contents(value) != contents:
                raise mistake(
                    f"`{label}`, {kind_of(value)}, changes in {region}, which is traced only once",
                    "keep what changes in variables, or in a list, a dictionary or an object of your own",
                )
        now = {label: place.get() for label, place in self.places.items()}
        return {label: value for label, value in now.items() if not trees.is_same(value, self.before[label])}

    def restore(self, labels: Iterable[str]) -> None:
        for label in labels:
            self.places[label].set(self.before[label])

    def lose(self, label: str, reason: KernelMistake) -> None:
        """Unbinds a variable, so that only a later use of it is an error."""
        if not self.places[label].is_variable:
            raise reason.at(current().here())
        self.places[label].set(UNBOUND)
        current().lost[label.rstrip("'")] = reason


def _contents(value: Any) -> object:
    """Something that differs once the value has changed, or None if there is no telling."""
    if isinstance(value, set | deque):
        # A tile's `==` records a comparison, but is never reached: where two differ, their ids do.
        return [(id(member), member) for member in value]
    if isinstance(value, Iterator):
        return current().advances[id(value)]
    if hasattr(type(value), "__setitem__") and hasattr(type(value), "tolist"):
        return repr(value.tolist())
    return None


def _may_be_new(member: object, outside: set[int]) -> bool:
    """Whether a container inside an older one was made by the trace, as it must be if it holds a tile."""
    parts = None if id(member) in outside else trees.members(member)
    return any(isinstance(part, Tile) for _, part in (parts or {}).values())


def _cells_of(function: FunctionType) -> Iterable[tuple[str, Place]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if id(cell) not in current().outside or isinstance(_read_cell(cell), Tile):
            yield name, Place(functools.partial(_read_cell, cell), functools.partial(_write_cell, cell), True)


def _cell_id(place: Place) -> int:
    return id(place.get.args[0] if isinstance(place.get, functools.partial) else place)


def _read_cell(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def _write_cell(cell: CellType, value: object) -> None:
    if value is UNBOUND:
        del cell.cell_contents
    else:
        cell.cell_contents = value


def _member(node: Any, key: Any) -> Place:
    read = node.__getitem__ if isinstance(node, list | dict) else functools.partial(getattr, node)
    return Place(lambda: read(key), functools.partial(trees.assign, node, key))


def _local(frame: FrameType, name: str) -> Place:
    def write(value: object) -> None:
        values = frame.f_locals
        values[name] = value
        if sys.version_info < (3, 13):
            import ctypes

            # From 3.12 on, nothing can unbind it from outside, and it is left holding `UNBOUND`.
            if value is UNBOUND and sys.version_info < (3, 12):
                del values[name]
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(1))

    return Place(lambda: frame.f_locals.get(name, UNBOUND), write, True)
