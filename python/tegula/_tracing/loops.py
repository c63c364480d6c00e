"""`parallel` and `serial`, as what a `for` walks."""

import dis
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

from .._errors import KernelError
from .._lang.axes import Axis, Span, as_span, flatten
from .._lang.dtypes import OF_PYTHON
from .._lang.tile import Tile, as_number, as_tile
from .._lang.trace import Carries, KernelMistake, Position, current, kind_of, mistake, record, user_frame
from . import trees
from .functional import call_parallel, call_serial, shaped_like
from .source import is_rewritten
from .state import UNBOUND, Scope, State


class Retrace(BaseException):
    """A loop has learned what it carries, so the trace starts again."""


class Loop:
    """What `parallel` and `serial` give: something for a `for` statement to walk."""

    def __init__(self, name: str, spans: Any) -> None:
        self.name, self._written = name, spans
        self._spans = [as_span(span) for span in flatten(spans)]

    def __iter__(self) -> Iterator[Any]:
        """Only a function that has not been rewritten comes here with a plain `for`."""
        frame = user_frame()
        instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
        following = next(each for each in dis.get_instructions(frame.f_code) if each.offset > frame.f_lasti)
        is_statement = instruction == "GET_ITER" and following.opname in ("FOR_ITER", "EXTENDED_ARG")
        if is_rewritten(frame.f_code) or not is_statement:
            raise mistake(
                f"`{self.name}` must stand by itself in a `for` statement",
                "its body is traced only once, so nothing can count or collect its steps; "
                "a block has `start()`, and a position from `each()` is its own count",
            )
        return self.steps(Scope.of_frame(frame))

    def steps(self, scope: Scope) -> Iterator[Any]:
        return (self._parallel if self.name == "parallel" else self._serial)(scope)

    def _body(self, start: Position, blocks: Sequence[int]) -> Iterator[Any]:
        open_loops = current().open_loops
        open_loops.append(start)
        depth = len(open_loops)
        yield shaped_like(self._written, self._spans, blocks)
        if len(open_loops) != depth:
            raise left_early(open_loops[-1])
        open_loops.pop()

    def _parallel(self, scope: Scope) -> Iterator[Any]:
        state, start = State(scope), current().here()
        yield from self._body(start, record().open_parallel([span._fields() for span in self._spans]))
        for label, value in state.changes("a `parallel` loop").items():
            reason = KernelMistake(
                f"`{label}` is assigned in a `parallel` loop, whose steps pass nothing on",
                "use `serial` to carry it, `atomic_add` to sum over the steps, or `scratch` to keep them; "
                "if each step is to start from the same value, give the new one another name",
                [(start, "in this loop")],
            )
            if label not in scope.unread and not _is_new(state.before[label], value):
                raise KernelMistake(reason.message, reason.help).at(start)
            state.lose(label, reason)
        record().close_parallel()

    def _serial(self, scope: Scope) -> Iterator[Any]:
        trace, state = current(), State(scope)
        number, start = trace.loops, trace.here()
        trace.loops += 1
        carries = trace.carries[number] if number in trace.carries else _guess(scope, state)
        carry = [
            _initial(trees.leaves(state.before[label])[path], carries[label, path]) for label, path in carries
        ]
        blocks, values = [], [tile._value() for tile in carry]
        for span in self._spans:
            block, values = record().open_serial(span._fields(), values)
            blocks.append(block)
        first = _install(state, carries, values)

        yield from self._body(start, blocks)

        last, needed = _compare(scope, state, first, start)
        _learn(number, carries, needed, min(blocks, default=0))
        values = [as_tile(last[key], tile.dtype)._value() for key, tile in zip(carries, carry, strict=True)]
        for key, tile, value in zip(carries, carry, values, strict=True):
            _check_next("".join(key), tile, Tile(value))
        for _ in blocks:
            values = record().pass_carry("close_serial", values)
        _install(state, carries, values)


LEAVING_HELP = "every step runs to its end: skip work with `if`, or walk a shorter `axis.range(start, end)`"


def left_early(start: Position) -> KernelError:
    """For a jump out of a loop whose function could not be rewritten, and so is found only afterwards."""
    return KernelMistake("this loop was left before its end", LEAVING_HELP).at(start)


def _is_new(before: object, after: object) -> bool:
    """Whether a variable had no value before the loop, or is an axis whose name an inner loop took."""
    return before is UNBOUND or (isinstance(before, Axis) and after is UNBOUND)


def _guess(scope: Scope, state: State) -> Carries:
    """The tiles in the variables that the body assigns. Mostly that is right, and one trace is enough."""
    needed = [name for name in scope.assigned if name not in scope.dead and name in state.before]
    found = [(name, trees.leaves(state.before[name])) for name in needed]
    return {
        (name, path): None for name, leaves in found for path, leaf in leaves.items() if type(leaf) is Tile
    }


def _initial(leaf: object, learned: Any) -> Tile:
    if learned is None:
        return as_tile(leaf)
    dtype, axes = learned
    return Tile(record().full(sorted(axes), as_tile(leaf, dtype)._value()))


def _install(state: State, carries: Carries, values: Sequence[int]) -> dict[str, trees.Leaves]:
    """Puts the carries in their places, and gives all the leaves of those places."""
    new: dict[str, trees.Leaves] = {}
    for (label, path), value in zip(carries, values, strict=True):
        new.setdefault(label, {})[path] = Tile(value)
    for label, leaves in new.items():
        state.places[label].set(trees.replace(state.before[label], leaves))
    return {label: trees.leaves(state.places[label].get()) for label in new}


def _compare(
    scope: Scope, state: State, first: dict[str, trees.Leaves], start: Position
) -> tuple[dict[tuple[str, str], Any], dict[tuple[str, str], tuple[Any, Any]]]:
    """The leaves that the body ends with, and for each that must be carried, its first and its last value."""
    last, needed = {}, {}
    for label, value in state.changes("a `serial` loop").items():
        if label in scope.dead or _is_new(state.before[label], value):
            message = f"`{label}` has no value before the `serial` loop that assigns it, and so none after it"
            advice = "to carry it from step to step and out of the loop, give it a first value"
            state.lose(label, KernelMistake(message, advice, [(start, "this loop")]))
            continue
        old, ends = trees.leaves(state.before[label]), trees.leaves(value)
        if value is UNBOUND and (reason := current().lost.get(label)):
            raise reason.at(start)
        if old.keys() != ends.keys():
            raise mistake(
                f"this loop carries `{label}`, but its body gives it another structure",
                "a tuple, list, dictionary or object that is carried must keep its members",
            )
        for path, begins in first.get(label, old).items():
            last[label, path] = ends[path]
            if trees.is_same(begins, ends[path]):
                continue
            if odd := [leaf for leaf in (begins, ends[path]) if not trees.is_value(leaf)]:
                raise mistake(
                    f"this loop changes `{label}{path}`, but cannot carry {kind_of(odd[0])}",
                    "only tiles and numbers can differ from step to step; an axis's `index()` is a tile",
                )
            needed[label, path] = (old[path], ends[path])
    return last, needed


def _learn(number: int, carries: Carries, needed: dict[tuple[str, str], tuple[Any, Any]], block: int) -> None:
    """Starts the trace again unless the loop has the carries that it needs."""
    trace = current()
    # Only a guess may shrink, so the retracing ends.
    wanted: Carries = dict(carries) if number in trace.carries else {}
    for key, (first, last) in needed.items():
        if isinstance(first, Tile):
            wanted[key] = None
            continue
        is_tile = isinstance(last, Tile)
        dtype, axes = wanted.get(key) or (last.dtype if is_tile else _plain_dtype(first, last), frozenset())
        # The younger axes are the loop's own, which the builder will refuse in a carry.
        older = {axis._number for axis in last.axes if axis._number < block} if is_tile else set()
        wanted[key] = (dtype, axes | older)
    if wanted != carries:
        for later in [known for known in trace.carries if known > number]:
            del trace.carries[later]
        trace.carries[number] = wanted
        raise Retrace


def _plain_dtype(*numbers: object) -> Any:
    kinds = {type(as_number(number)) for number in numbers}
    return OF_PYTHON[next(kind for kind in (float, int, bool) if kind in kinds)]


def _check_next(name: str, first: Tile, following: Tile) -> None:
    """The builder checks this too, but does not know the variable."""
    if following.dtype is not first.dtype:
        raise mistake(
            f"this loop carries `{name}` as `{first.dtype}`, but its body makes it `{following.dtype}`",
            "there are no implicit conversions; `cast` it, or give it a first value of that type",
        )


Spans = Axis | Span | Sequence[Any]


@overload
def parallel(spans: Spans, body: Callable[[Any], object], /) -> None: ...
@overload
def parallel(*spans: Spans) -> Loop: ...
def parallel(*spans: Any) -> Loop | None:
    """`for i, j in parallel(m, n):` runs its body for each combination of blocks, in any order or at once."""
    if len(spans) == 2 and callable(spans[1]):
        call_parallel(*spans)
        return None
    return Loop("parallel", spans[0] if len(spans) == 1 else spans)


@overload
def serial(spans: Spans, init: Any, step: Callable[[Any, Any], Any], /) -> Any: ...
@overload
def serial(*spans: Spans) -> Loop: ...
def serial(*spans: Any) -> Any:
    """`for l in serial(k):` runs its body for each block in order, and carries what the body assigns."""
    if len(spans) == 3 and callable(spans[2]):
        return call_serial(*spans)
    return Loop("serial", spans[0] if len(spans) == 1 else spans)
