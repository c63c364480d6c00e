"""Declares a kernel's parameters to the builder, and makes the values that its body is called with."""

import functools
from collections.abc import Sequence
from typing import Any

from .._lang.axes import Axis, axis
from .._lang.dtypes import BY_NAME, i64
from .._lang.memory import Dimension, In, Out, dimension_of
from .._lang.tile import Tile, as_number, as_tile
from .._lang.trace import current, record
from .._parameter import Parameter
from . import extents
from .signature import Signature


class Arguments:
    def __init__(
        self, signature: Signature, dtypes: Sequence[str | None], constants: Sequence[object]
    ) -> None:
        """`dtypes` has one for each tensor that is present, in the place of its parameter."""
        self._signature, parameters = signature, signature.parameters
        names = [parameter.name for parameter in parameters if parameter.kind == "constant"]
        self.values: dict[str, Any] = dict(zip(names, constants, strict=True))
        self._integers = {**signature.fixed, **self.values}
        self._axes: dict[str, Axis] = {}
        self._derived: dict[str, Dimension] = {}

        absent = {each.name for each, dtype in zip(parameters, dtypes, strict=True) if dtype is None}
        for parameter in parameters:
            with current().pinned_at(signature.position(parameter.name)):
                self._declare_axes(parameter, absent)
        for parameter, dtype in zip(parameters, dtypes, strict=True):
            with current().pinned_at(signature.position(parameter.name)):
                if parameter.is_tensor:
                    self.values[parameter.name] = self._tensor(parameter, dtype) if dtype else None
                elif parameter.dtype:
                    self.values[parameter.name] = Tile(record().scalar(parameter.name, parameter.dtype))

    def _declare_axes(self, parameter: Parameter, absent: set[str]) -> None:
        for name in (name for text in parameter.shape for name in extents.names_in(text)):
            if name not in self._axes and name not in self._integers:
                holders = {each.name for each in self._signature.parameters if name in each.shape}
                self._axes[name] = Axis(record().extent(name, not holders or not holders <= absent), name)

    def _tensor(self, parameter: Parameter, dtype: str) -> In:
        look_up = functools.partial(self._look_up, parameter)
        lengths = [extents.evaluate(text, look_up, _exact_quotient) for text in parameter.shape]
        is_output, shape = parameter.kind == "output", [as_tile(length, i64)._value() for length in lengths]
        number = record().tensor(parameter.name, dtype, is_output, shape)
        dimensions = [self._dimension(*pair) for pair in zip(parameter.shape, lengths, strict=True)]
        return (Out if is_output else In)(number, BY_NAME[dtype], dimensions)

    def _look_up(self, parameter: Parameter, name: str) -> Tile | int:
        if name in self._axes:
            return self._axes[name].len()
        if type(number := as_number(self._integers[name])) is not int:
            problem = f"the shape of `{parameter.name}` has `{name}`, which is {self._integers[name]!r}"
            raise self._signature.refuse(parameter.name, problem, "a constant in a shape must be an integer")
        return number

    def _dimension(self, text: str, length: Tile | int) -> Dimension:
        if text in self._axes:
            return dimension_of(self._axes[text])
        own = Dimension(functools.cache(lambda: axis(length).named(text)), lambda: length)
        # Equal literals may well be a coincidence, and one axis for both would line them up without a word.
        return self._derived.setdefault(text.replace(" ", ""), own) if extents.names_in(text) else own


def _exact_quotient(dividend: Tile | int, divisor: Tile | int, text: str) -> Tile | int:
    if isinstance(dividend, int) and isinstance(divisor, int) and divisor != 0 and dividend % divisor == 0:
        return dividend // divisor
    operands = [as_tile(operand, i64)._value() for operand in (dividend, divisor)]
    return Tile(record().exact_quotient(operands[0], operands[1], text))
