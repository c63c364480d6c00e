"""The loops, reductions and scans whose bodies are functions, which take their carry and give the next."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._lang.axes import Axes, Axis, Span, as_span, axis_numbers, direction, flatten
from .._lang.tile import Tile, as_tile
from .._lang.trace import current, mistake, record
from . import trees
from .source import rewritten
from .state import Scope, State


class _Carry:
    """The structure and the types of a carry, to turn it into the builder's list of values and back."""

    def __init__(self, model: Any) -> None:
        self._model = model
        leaves = trees.leaves(model).items()
        self._tiles = {path: as_tile(leaf) for path, leaf in leaves if _is_carried(path, leaf)}
        self.first = [tile._value() for tile in self._tiles.values()]

    def values(self, carry: Any, what: str) -> list[int]:
        leaves = {path: leaf for path, leaf in trees.leaves(carry).items() if _is_carried(path, leaf)}
        if leaves.keys() != self._tiles.keys():
            expected, given = (
                ", ".join(f"`carry{path}`" for path in paths) for paths in (self._tiles, leaves)
            )
            raise mistake(f"{what} must give {expected or 'nothing'}, but gives {given or 'nothing'}")
        return [as_tile(leaves[path], tile.dtype)._value() for path, tile in self._tiles.items()]

    def tree(self, values: Iterable[int]) -> Any:
        return trees.replace(self._model, dict(zip(self._tiles, map(Tile, values), strict=True)))

    def pair(self, both: Sequence[int]) -> tuple[Any, Any]:
        return self.tree(both[: len(both) // 2]), self.tree(both[len(both) // 2 :])

    def run(self, what: str, function: Callable[..., Any], *arguments: Any) -> list[int]:
        return self.values(_run_alone(what, function, *arguments), what)

    def join(self, values: list[int], combine: Callable[[Any, Any], Any]) -> list[int]:
        trace = current()
        operands = self.pair(record().pass_carry("open_join", values))
        was_combining, trace.is_combining = trace.is_combining, True
        joined = self.run("`combine`", combine, *operands)
        trace.is_combining = was_combining
        return joined


def _is_carried(path: str, leaf: object) -> bool:
    return leaf is not None and not path.endswith(".__class__")


def _run_alone(what: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function that must change nothing around it."""
    state = State(Scope.of_functions(function))
    result = rewritten(function)(*arguments)
    for label in state.changes(what):
        raise mistake(
            f"{what} changes `{label}`, but is traced only once",
            "make it a part of the carry, which the function takes and returns",
        )
    return result


def shaped_like(written: Any, spans: Sequence[Span], blocks: Sequence[int]) -> Any:
    """What the body of a loop sees: a step for each span, in tuples as the spans were written."""
    steps = iter([span._step(block) for span, block in zip(spans, blocks, strict=True)])

    def shape(part: Any) -> Any:
        return tuple(map(shape, part)) if isinstance(part, tuple | list) else next(steps)

    return shape(written)


def call_parallel(written: Any, body: Callable[[Any], object]) -> None:
    spans = [as_span(span) for span in flatten(written)]
    blocks = record().open_parallel([span._fields() for span in spans])
    _run_alone("the body of `parallel`", body, shaped_like(written, spans, blocks))
    record().close_parallel()


def call_serial(written: Any, init: Any, step: Callable[[Any, Any], Any]) -> Any:
    spans, carry = [as_span(span) for span in flatten(written)], _Carry(init)
    blocks, values = [], carry.first
    for span in spans:
        block, values = record().open_serial(span._fields(), values)
        blocks.append(block)
    values = carry.run("the step of `serial`", step, carry.tree(values), shaped_like(written, spans, blocks))
    for _ in spans:
        values = record().pass_carry("close_serial", values)
    return carry.tree(values)


def fold(
    span: Axis | Span | Sequence[Any],
    init: Any,
    step: Callable[[Any, Any], Any],
    merge: Callable[[Any, Any], Any],
) -> Any:
    """A `serial` that the compiler may cut into runs, each from `init`.

    `step(carry, block)` gives the next carry. `merge(earlier, later)` joins those of two runs: it must be
    associative, and merging with `init` must change nothing. Neither may write to a tensor.
    """
    spans, carry = [as_span(each) for each in flatten(span)], _Carry(init)
    # Every fold of a nest starts from `init`, and so leaves the carry of the one around it to be merged in.
    opened = [record().open_fold(each._fields(), carry.first) for each in spans]
    carries = [values for _, values in opened]
    steps = shaped_like(span, spans, [block for block, _ in opened])
    values = carry.run(
        "the step of `fold`", step, carry.tree(carries.pop() if carries else carry.first), steps
    )
    for _ in spans:
        merged = carry.run("`merge`", merge, *carry.pair(record().pass_carry("open_merge", values)))
        values = record().pass_carry("close_fold", merged)
        if carries:
            values = carry.run("`merge`", merge, carry.tree(carries.pop()), carry.tree(values))
    return carry.tree(values)


def reduce(axes: Axes, tiles: Any, identity: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Reduces a tile, or a tuple of tiles, over `axes` in any order and grouping.

    `combine(a, b)` joins two elements by elementwise operations. It must be associative and commutative, and
    `identity` must change nothing.
    """
    carry = _Carry(tiles)
    values, neutral = carry.first, carry.values(identity, "the identity")
    for axis in reversed(axis_numbers(axes)):
        joined = carry.join(values, combine)
        values = record().close_reduce(values, axis, neutral, joined)
    return carry.tree(values)


def scan(axis: Axis | Span, tiles: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """The inclusive scan of a tile, or a tuple of tiles, along `axis` or `axis.rev()`.

    `combine(earlier, later)` joins two elements by elementwise operations, and must be associative.
    """
    carry = _Carry(tiles)
    joined = carry.join(carry.first, combine)
    return carry.tree(record().close_scan(carry.first, *direction(axis), joined))
