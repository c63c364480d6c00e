"""Lists what a function can read from the program around it, as guards that each launch checks.

It follows the globals and cells that the code names, into containers and into further functions. Of any
other object it follows the attributes whose names appear somewhere in that code. The native module's
`guards.rs` says what a guard is.
"""

import dis
import enum
import functools
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from .libraries import attributes_of, is_library
from .source import nested_code

Guard = tuple[object, str | None, object]

_MISSING = NotImplemented
_METADATA = {"device", "dtype", "ndim", "shape", "size"}
_REFLECTION = {"__dict__", "asdict", "astuple", "attrgetter", "getattr", "vars"}
_PLAIN = (bool, int, float, complex, str, bytes, range, type(None))


class _Reads(NamedTuple):
    globals: set[str]
    attributes: set[str]
    modules: set[str]
    whole: set[str]
    """The names whose values are used for more than an array's shape or type."""


@functools.lru_cache(maxsize=1024)
def _reads(code: CodeType) -> _Reads:
    reads = _Reads(set(), set(), set(), set())
    for inner in nested_code(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for step, following in itertools.pairwise(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                reads.globals.add(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
                reads.attributes.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                reads.modules.add(step.argval)
            elif not step.opname.endswith("DEREF"):
                continue
            if not (following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _METADATA):
                reads.whole.add(step.argval)
    return reads


class Watch:
    def __init__(self) -> None:
        self.seen: dict[int, object] = {}
        """Everything that has been reached, by id."""
        self._guards: list[Guard] = []
        self._pending: deque[tuple[object, str | None]] = deque()
        self._attributes: set[str] = set()
        self._whole: set[str] = set()
        self._is_reflective = False
        self._owners: list[tuple[Any, set[str]]] = []
        """The objects with attributes, each with the names that have been tried on it."""
        self._arrays: list[tuple[Any, str]] = []
        """Those of which only the shape has been needed so far."""

    def follow(self, roots: Iterable[object]) -> list[Guard]:
        """The guards for whatever these reach that earlier calls did not."""
        self._pending.extend((root, None) for root in roots)
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for owner, tried in list(self._owners):
                names = self._attributes | (_stored_names(owner) if self._is_reflective else set())
                for name in sorted(names - tried):
                    tried.add(name)
                    self._attribute(owner, name)
            self._pending.extend(each for each in self._arrays if each[1] in self._whole)
            self._arrays = [each for each in self._arrays if each[1] not in self._whole]
        guards, self._guards = self._guards, []
        return guards

    def _guard(self, holder: object, key: str | None, value: object, name: str | None = None) -> None:
        self._guards.append((holder, key, value))
        self._pending.append((value, name))

    def _snapshot(self, take: Callable[[Any], object], value: object) -> None:
        self._guard(functools.partial(take, value), None, take(value))

    def _visit(self, value: Any, name: str | None) -> None:
        if type(value) in _PLAIN or value is _MISSING or id(value) in self.seen:
            return
        if hasattr(type(value), "__dlpack__") and name is not None and name not in self._whole:
            self._arrays.append((value, name))
            self._snapshot(_metadata, value)
            return
        self.seen[id(value)] = value
        if isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, MethodType | BuiltinMethodType):
            self._reach(value.__self__, getattr(value, "__func__", None))
        elif isinstance(value, functools.partial):
            self._reach(value.func, value.args, value.keywords)
        elif isinstance(value, property):
            self._reach(value.fget)
        elif isinstance(value, staticmethod | classmethod):
            self._reach(value.__func__)
        elif isinstance(value, ModuleType | type):
            if not is_library(value):
                self._owner(value)
        elif hasattr(type(value), "__dlpack__"):
            self._snapshot(_contents, value)
        else:
            self._instance(value)

    def _reach(self, *values: object) -> None:
        self._pending.extend((value, None) for value in values)

    def _function(self, function: FunctionType) -> None:
        self._reach(vars(function).get("__wrapped__"))
        if is_library(function):
            return
        code, reads = function.__code__, _reads(function.__code__)
        self._attributes |= reads.attributes
        self._whole |= reads.whole
        self._is_reflective |= not _REFLECTION.isdisjoint(reads.globals | reads.attributes)
        # A notebook's reloading changes a function in place.
        self._guards.append((function, "__code__", code))
        for name in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, name):
                self._guard(function, name, defaults)
        for name in sorted(reads.globals):
            self._guard(function.__globals__, name, function.__globals__.get(name, _MISSING), name)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self.seen[id(cell)] = cell
            self._guard(cell, "cell_contents", _get(cell, "cell_contents"), name)
        self._reach(*(sys.modules.get(name) for name in sorted(reads.modules)))
        if vars(function):
            self._owners.append((function, set()))

    def _instance(self, value: Any) -> None:
        kind = type(value)
        if str(kind.__module__).partition(".")[0] in ("tegula", "typing"):
            return
        if isinstance(value, tuple | frozenset):
            self._reach(*value)
        elif isinstance(value, dict) or (isinstance(value, Mapping) and is_library(kind)):
            self._snapshot(_items, value)
        elif isinstance(value, list | set | deque | bytearray) or kind.__module__ == "array":
            self._snapshot(tuple, value)
        if attributes_of(value) or not is_library(kind):
            self._reach(kind, attributes_of(value).get("__wrapped__"))
            self._owners.append((value, set()))

    def _owner(self, value: ModuleType | type) -> None:
        self._owners.append((value, set()))
        if isinstance(value, type) and not issubclass(value, enum.Enum):
            self._reach(*value.__bases__)
            # Operators call these without naming them.
            for name, member in vars(value).items():
                if name.startswith("__") and isinstance(member, FunctionType):
                    self._guard(value, name, member)

    def _attribute(self, owner: Any, name: str) -> None:
        if isinstance(owner, type):
            # A descriptor gives a new object each time, so this looks in the class itself.
            if any(name in vars(base) for base in owner.__mro__ if not is_library(base)):
                self._guard(functools.partial(vars(owner).get, name, None), None, vars(owner).get(name), name)
        elif isinstance(owner, ModuleType):
            if name in vars(owner):
                self._guard(vars(owner), name, vars(owner)[name], name)
        elif name in (stored := attributes_of(owner)):
            self._guard(functools.partial(object.__getattribute__, owner, name), None, stored[name], name)
        elif hasattr(type(owner), name):
            if not is_library(type(owner)) and type(own := _get(owner, "__dict__")) is dict:
                self._guards.append((own, name, _MISSING))
        elif hasattr(type(owner), "__getattr__") and (value := _get(owner, name)) is not _MISSING:
            self._guard(functools.partial(getattr, owner, name), None, value, name)


def _get(owner: object, name: str) -> object:
    try:
        return getattr(owner, name)
    except Exception:
        return _MISSING


def _stored_names(owner: Any) -> set[str]:
    names = vars(owner) if isinstance(owner, type | ModuleType) else attributes_of(owner)
    return {name for name in names if not name.startswith("__")}


def _items(mapping: Mapping[object, object]) -> tuple[object, ...]:
    return tuple(mapping.items())


def _metadata(array: Any) -> tuple[object, ...]:
    return tuple(array.shape), str(array.dtype)


def _contents(array: Any) -> tuple[object, ...]:
    return _metadata(array), array.tobytes() if hasattr(array, "tobytes") else tuple(array.flatten().tolist())
