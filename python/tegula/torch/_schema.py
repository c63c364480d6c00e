"""Spells a kernel's parameters in the language of PyTorch's operator schemas."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

from .._lang.dtypes import BY_NAME
from .._lang.tile import as_number
from .._parameter import Parameter

_CONSTANTS: dict[object, str] = {bool: "bool", int: "int", float: "float", str: "str"}


class Argument(NamedTuple):
    name: str
    type: str
    default: str | None = None


def type_of(parameter: Parameter) -> str | None:
    """None for a constant that no operator can take."""
    if parameter.is_tensor:
        return "Tensor" if parameter.kind == "input" else f"Tensor({parameter.name}!)"
    if parameter.dtype is None:
        return _CONSTANTS.get(parameter.holds) or _CONSTANTS.get(type(parameter.default))
    dtype = BY_NAME[parameter.dtype]
    return "SymInt" if dtype.is_integer else "float" if dtype.is_float else "bool"


def argument_for(parameter: Parameter) -> Argument:
    """A default that a schema cannot spell, such as infinity, becomes `None`."""
    default = _literal(parameter.default) if parameter.has_default else None
    mark = "?" if parameter.optional or default == "None" else ""
    return Argument(parameter.name, f"{type_of(parameter)}{mark}", default)


def spell(positional: Sequence[Argument], keywords: Sequence[Argument], results: int) -> str:
    # Only the last positional arguments may have defaults.
    required = max((place + 1 for place, each in enumerate(positional) if each.default is None), default=0)
    words = [f"{each.type} {each.name}" for each in positional[:required]]
    words += [f"{each.type} {each.name}={each.default}" for each in (*positional[required:], *keywords)]
    if keywords:
        words.insert(len(positional), "*")
    returned = "Tensor" if results == 1 else f"({', '.join(['Tensor'] * results)})"
    return f"({', '.join(words)}) -> {returned}"


def _literal(value: object) -> str:
    if isinstance(value, str) and value.isascii() and value.isprintable():
        return json.dumps(value)
    number = as_number(value)
    fits = (
        -(2**63) <= number < 2**63
        if isinstance(number, int)
        else number is not None and math.isfinite(number)
    )
    return repr(number) if fits else "None"
