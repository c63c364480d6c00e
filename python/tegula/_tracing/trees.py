"""Takes tuples, lists, dictionaries and the user's own objects apart into leaves, and puts them together."""

import copy
import enum
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from .._lang.axes import Axis
from .._lang.tile import Tile, as_number
from .._lang.trace import current
from .libraries import attributes_of, is_library

Leaves = dict[str, Any]
"""By their paths, such as `""` or `"[0].total"`."""


def is_record(value: object) -> bool:
    """Whether it is an object that is no more than its attributes."""
    if isinstance(value, type | enum.Enum | int | float | str | tuple | list | dict):
        return False
    return isinstance(value, SimpleNamespace) or not is_library(type(value))


def is_value(leaf: object) -> bool:
    """Whether it can differ from run to run: a tile, or a number that can become one."""
    return not isinstance(leaf, Axis) and (isinstance(leaf, Tile) or as_number(leaf) is not None)


def is_same(first: object, second: object) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if type(first) is Tile and type(second) is Tile:
        return first._trace is second._trace and first._number == second._number
    return isinstance(first, int | float | str | range) and repr(first) == repr(second)


def members(node: Any) -> dict[str, tuple[Any, Any]] | None:
    """The key and the value of each member, by its step of a path."""
    if isinstance(node, tuple | list):
        return {f"[{place}]": (place, member) for place, member in enumerate(node)}
    if isinstance(node, dict):
        return {f"[{key!r}]": (key, member) for key, member in node.items()}
    if is_record(node):
        return {f".{name}": (name, member) for name, member in attributes_of(node).items()}
    return None


def leaves(tree: Any, path: str = "", around: frozenset[int] = frozenset()) -> Leaves:
    is_opaque = id(tree) in around or (is_record(tree) and id(tree) in current().outside)
    if is_opaque or (parts := members(tree)) is None:
        return {path: tree}
    found: Leaves = {f"{path}.__class__": type(tree)} if is_record(tree) else {}
    for step, (_, member) in parts.items():
        found |= leaves(member, path + step, around | {id(tree)})
    return found


def replace(tree: Any, new: Mapping[str, Any], path: str = "") -> Any:
    """`tree` with these leaves. What holds one that differs is copied, and the rest is shared."""
    if path in new:
        return new[path]
    if not any(wanted.startswith(path) for wanted in new):
        return tree
    changes = {}
    for step, (key, member) in (members(tree) or {}).items():
        if (replaced := replace(member, new, path + step)) is not member:
            changes[key] = replaced
    if not changes:
        return tree
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), [changes.get(place, member) for place, member in enumerate(tree)])
    copied = copy.copy(tree)
    for key, member in changes.items():
        assign(copied, key, member)
    return copied


def assign(node: Any, key: Any, member: object) -> None:
    if isinstance(node, list | dict):
        node[key] = member
    else:
        object.__setattr__(node, key, member)
