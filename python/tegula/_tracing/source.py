"""Finds the text of a function, and compiles it anew with its control flow rewritten."""

import __future__

import ast
import bisect
import copy
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from .._errors import KernelError
from .._lang.trace import mistake, source_lines, user_frame
from .libraries import is_library
from .liveness import Function
from .rewrite import RUNTIME, rewrite

# These depend on the rest of the file, or on where the instructions lie.
_INCIDENTAL = {"EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL"}
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR", "CALL_METHOD": "CALL_FUNCTION"}


def rewritten(function: Any) -> Any:
    """What to call in place of `function` while tracing. If its text is not to be had, that is itself."""
    if isinstance(function, FunctionType):
        return _rewritten_function(function)
    if isinstance(function, MethodType):
        return MethodType(rewritten(function.__func__), function.__self__)
    if type(function) is functools.partial:
        return functools.partial(rewritten(function.func), *function.args, **function.keywords)
    call = next((vars(base)["__call__"] for base in type(function).__mro__ if "__call__" in vars(base)), None)
    return MethodType(rewritten(call), function) if isinstance(call, FunctionType) else function


def _rewritten_function(function: FunctionType) -> FunctionType:
    old = function.__code__
    if is_library(function) or is_rewritten(old) or (code := _rewritten_code(old, old.co_filename)) is None:
        return function
    cells = dict(zip(old.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    new = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    new.__kwdefaults__ = function.__kwdefaults__
    return new


def is_rewritten(code: CodeType) -> bool:
    from . import statements

    return any(constant is statements for constant in code.co_consts)


def definition(code: CodeType) -> Function | None:
    """The function as it was written."""
    found = _find(code, code.co_filename)
    return found[1] if found else None


def refuse_truth() -> KernelError:
    """Says why a tile cannot be the condition where it stands."""
    code = user_frame().f_code
    if is_rewritten(code) or definition(code):
        return mistake(
            "a tile has no value until the kernel runs, so only `if` can test it",
            "in place of `while`, walk `tegula.serial(axis.each())` with an `if` inside; "
            "in place of `assert`, use `tegula.require` or `tegula.debug_assert`",
        )
    return mistake(
        f"a tile is tested in `{code.co_name}`, whose source is missing or has changed since it was loaded",
        "define it in a file or a notebook, or use `tegula.when`, `tegula.branch` and `&`, `|` and `~`",
    )


# Code objects of different files can be equal, so the file is a part of each key.
@functools.lru_cache(maxsize=1024)
def _rewritten_code(code: CodeType, file: str) -> CodeType | None:
    if (found := _find(code, file)) is None:
        return None
    statement, function = copy.deepcopy(found)
    rewrite(function)
    new = _compile(statement, code)
    is_usable = new is not None and set(new.co_freevars) <= set(code.co_freevars)
    return _link(new) if new and is_usable else None


@functools.lru_cache(maxsize=1024)
def _find(code: CodeType, file: str) -> tuple[ast.stmt, Function] | None:
    """The statement at the top level of the file that holds the function, and the function."""
    linecache.checkcache(file)
    for statement in _parse("".join(source_lines(file))):
        if not _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
            continue
        functions = [node for node in ast.walk(statement) if isinstance(node, Function)]
        named = [node for node in functions if getattr(node, "name", "<lambda>") == code.co_name]
        matching = [node for node in named if _first_line(node) == code.co_firstlineno]
        if len(matching) == 1 and _is_source_of(statement, code):
            return statement, matching[0]
    return None


@functools.lru_cache(maxsize=8)
def _parse(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text).body
    except (SyntaxError, ValueError):
        return []


def _first_line(node: ast.stmt | Function) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _compile(statement: ast.stmt, model: CodeType) -> CodeType | None:
    """The code of the function in `statement` that has the model's name and line. Nothing is run."""
    flags = (model.co_flags & __future__.annotations.compiler_flag) | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = compile(ast.Module([statement], []), model.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError:
        return None
    wanted = (model.co_name, model.co_firstlineno)
    return next((code for code in nested_code(module) if (code.co_name, code.co_firstlineno) == wanted), None)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _is_source_of(statement: ast.stmt, code: CodeType) -> bool:
    """The file may have been edited since it was loaded, and then its text is of another function."""
    # pytest rewrites `assert`, which leaves nothing to compare.
    if any(
        name.startswith("@py") for inner in nested_code(code) for name in inner.co_varnames + inner.co_names
    ):
        return True
    compiled = _compile(statement, code)
    return compiled is not None and _meaning(compiled) == _meaning(code)


def _meaning(code: CodeType) -> list[object]:
    kept = [each for each in dis.get_instructions(code) if each.opname not in _INCIDENTAL]
    offsets = [each.offset for each in kept]

    def operand(instruction: dis.Instruction) -> object:
        if instruction.opcode in dis.hasjrel or instruction.opcode in dis.hasjabs:
            return bisect.bisect_left(offsets, instruction.argval)
        value = instruction.argval
        if isinstance(value, CodeType):
            return _meaning(value)
        return value if isinstance(value, frozenset) else repr(value)

    steps = [(_SYNONYMS.get(each.opname, each.opname), operand(each)) for each in kept]
    return [code.co_varnames, *steps]


def _link(code: CodeType) -> CodeType:
    """Puts the module `statements` where the rewritten code has its stand-in."""
    from . import statements

    def link(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _link(constant)
        return statements if isinstance(constant, str) and constant == RUNTIME else constant

    return code.replace(co_consts=tuple(map(link, code.co_consts)))
