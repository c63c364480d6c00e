"""Reads a kernel's parameters from the annotations of its function."""

import ast
import inspect
import sys
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from .._errors import KernelError
from .._lang.dtypes import find_dtype
from .._lang.memory import Declared, In, Out
from .._lang.tile import as_number
from .._lang.trace import KernelMistake, Position, position_at, quote
from .._parameter import Parameter
from . import extents
from .source import definition

_HELP = (
    'a parameter is a tensor such as `tegula.In["m", "n"]` or `tegula.Out[tegula.f32, "n"]`, '
    "a scalar such as `float` or `tegula.i32`, or a `tegula.Constant`"
)


class Constant:
    """`flag: Constant[bool]` gives the body the plain Python value, and each value a trace of its own."""

    __module__ = "tegula"

    def __class_getitem__(cls, kind: object) -> Any:
        return Annotated[cls, kind]


class Signature:
    def __init__(self, function: types.FunctionType) -> None:
        code = function.__code__
        node = definition(code)
        self._file, self._scope = code.co_filename, _scope_of(function)
        self._nodes = (
            {each.arg: each for each in ast.walk(node.args) if isinstance(each, ast.arg)} if node else {}
        )
        self.start = position_at(self._file, node.lineno if node else code.co_firstlineno, None)
        self.written = inspect.signature(function)
        self.parameters = [self._read(written) for written in self.written.parameters.values()]
        if not any(parameter.kind == "output" for parameter in self.parameters):
            quote(self._file)
            raise KernelMistake(f"`{function.__name__}` has no output", _HELP).at(self.start)
        self.fixed = self._fixed_extents()

    def position(self, name: str) -> Position:
        node = self._nodes.get(name)
        return position_at(self._file, node.lineno, node.col_offset) if node else self.start

    def refuse(self, name: str, problem: str, help: str = _HELP) -> KernelError:
        quote(self._file)
        return KernelMistake(problem, help).at(self.position(name))

    def _read(self, written: inspect.Parameter) -> Parameter:
        name, default = written.name, written.default
        if written.kind in (written.VAR_POSITIONAL, written.VAR_KEYWORD):
            raise self.refuse(name, f"a kernel cannot take any number of arguments, as `{name}` would")
        if written.annotation is written.empty:
            raise self.refuse(name, f"`{name}` has no annotation")
        annotation, may_be_none = _without_none(self._evaluate(name, written.annotation))
        base, *details = (
            typing.get_args(annotation) if typing.get_origin(annotation) is Annotated else [annotation]
        )
        if base is Constant:
            holds, is_optional = _without_none(details[0] if details else None)
            is_optional = is_optional or may_be_none or default is None
            return Parameter(name, "constant", optional=is_optional, default=default, holds=holds)
        if base is In or base is Out:
            if not details or not isinstance(details[0], Declared):
                raise self.refuse(
                    name, f"`{name}` has no shape", f"{_HELP}; with no dimensions, it is `In[()]`"
                )
            kind: Literal["input", "output"] = "input" if base is In else "output"
            dtype, shape = self._tensor(name, details[0])
            return Parameter(name, kind, dtype, shape, may_be_none or default is None, default)
        if (scalar := find_dtype(base)) is None:
            raise self.refuse(name, f"`{name}` cannot be a {inspect.formatannotation(annotation)}")
        if may_be_none or default is None:
            advice = "make it a `tegula.Constant`, or give it a number as its default"
            raise self.refuse(name, f"the scalar `{name}` cannot be `None`", advice)
        return Parameter(name, "scalar", scalar.name, default=default)

    def _evaluate(self, name: str, annotation: object) -> Any:
        # With `from __future__ import annotations`, one that is in quotes is a string of a string.
        for _ in range(2):
            if isinstance(annotation, str):
                try:
                    annotation = eval(annotation, dict(self._scope))
                except Exception as error:
                    raise self.refuse(name, f"the annotation of `{name}` fails: {error}") from error
        return annotation

    def _tensor(self, name: str, declared: Declared) -> tuple[str | None, tuple[str, ...]]:
        dtypes = [dtype.name for item in declared.items if (dtype := find_dtype(item))]
        if len(dtypes) > 1:
            raise self.refuse(name, f"`{name}` has more than one element type")
        shape = []
        for item in (item for item in declared.items if not find_dtype(item)):
            text = item.strip() if isinstance(item, str) else str(as_number(item))
            if not (isinstance(item, str) or type(as_number(item)) is int) or extents.parse(text) is None:
                advice = 'an extent is a name, a whole number, or arithmetic such as "2 * n"'
                raise self.refuse(name, f"{item!r} cannot be an extent of `{name}`", advice)
            shape.append(text)
        return (dtypes[0] if dtypes else None), tuple(shape)

    def _fixed_extents(self) -> dict[str, int]:
        """The upper-case names in arithmetic that are no axes, but integers of the program."""
        taken = {text for parameter in self.parameters for text in parameter.shape}
        taken |= {parameter.name for parameter in self.parameters}
        texts = [text for parameter in self.parameters for text in parameter.shape]
        names = {name for text in texts for name in extents.names_in(text) if name[0].isupper()} - taken
        values = {name: as_number(self._scope.get(name)) for name in names}
        return {name: value for name, value in values.items() if type(value) is int}


def _without_none(annotation: Any) -> tuple[Any, bool]:
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        others = [member for member in typing.get_args(annotation) if member is not type(None)]
        if len(others) == 1:
            return others[0], True
    return annotation, False


def _scope_of(function: types.FunctionType) -> Mapping[str, object]:
    """What its annotations can name: its globals, its cells, and the variables of the enclosing calls."""
    scope = dict(function.__globals__)
    frames, inner = [], function.__code__
    frame: types.FrameType | None = sys._getframe()
    while frame:
        if any(constant is inner for constant in frame.f_code.co_consts):
            frames.append(frame)
            inner = frame.f_code
        frame = frame.f_back
    for defining in reversed(frames):
        scope |= defining.f_locals
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            scope[name] = cell.cell_contents
        except ValueError:
            continue
    return scope
