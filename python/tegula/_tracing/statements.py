"""What rewritten code calls. Where no tile is involved, each does just what Python would have done."""

import builtins
import functools
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any

from .._kernel import Kernel
from .._lang import functions
from .._lang.axes import Axis
from .._lang.dtypes import bool_
from .._lang.memory import In
from .._lang.tile import Tile, as_tile
from .._lang.trace import Position, active, current, mistake
from .branches import Branch, branch
from .loops import LEAVING_HELP, Loop
from .source import rewritten
from .state import Scope

Names = tuple[str, ...]


class For:
    def __init__(self, iterable: Any, mentions: FunctionType, *facts: Names) -> None:
        self.start: Position | None = None
        self._iterable: Iterable[Any] = iterable
        if isinstance(iterable, Loop):
            self.start, self.name = current().here(), f"a `{iterable.name}` loop"
            self._iterable = iterable.steps(Scope.mentioned_by(mentions, *facts))

    def __iter__(self) -> Iterator[Any]:
        advancing: Iterable[Any] = _advancing(self._iterable)
        return iter(advancing)


class If:
    """Called as `if it.then(): ...`, `if it.otherwise(): ...` and `it.close()`."""

    name = "a branch on a tile"

    def __init__(self, condition: object, mentions: FunctionType, *facts: Names) -> None:
        self.start: Position | None = None
        self._branch, self._holds = None, True
        if isinstance(condition, Tile):
            self.start, self._branch = (
                current().here(),
                Branch(condition, Scope.mentioned_by(mentions, *facts)),
            )
        else:
            self._holds = bool(condition)

    def then(self) -> bool:
        return self._holds

    def otherwise(self) -> bool:
        if self._branch:
            self._branch.open_else()
        return self._branch is not None or not self._holds

    def close(self) -> None:
        if self._branch:
            self._branch.close()


def no_result() -> None:
    """Every rewritten function starts with this, which is how `is_rewritten` knows it."""


def leave(keyword: str, *regions: For | If) -> None:
    """Comes before a statement that would jump out of these regions."""
    for region in regions:
        if region.start:
            advice = "`tegula.require` fails a launch" if keyword == "raise" else LEAVING_HELP
            raise mistake(f"`{keyword}` cannot leave {region.name}", advice, (region.start, "it starts here"))


def callee(function: Any) -> Any:
    if isinstance(function, Kernel) and active():
        raise mistake("a kernel cannot launch another", "put what they share in a plain function over tiles")
    is_builtin = type(function) is type(len)
    return _BUILTINS.get(function, function) if is_builtin else rewritten(function)


def negate(value: object) -> object:
    return ~_as_condition("not", value) if isinstance(value, Tile) else not value


def both(left: object, right: Callable[[], object]) -> object:
    if isinstance(left, Tile):
        return _as_condition("and", left) & _as_condition("and", _evaluate_anyway(right))
    return left and right()


def either(left: object, right: Callable[[], object]) -> object:
    if isinstance(left, Tile):
        return _as_condition("or", left) | _as_condition("or", _evaluate_anyway(right))
    return left or right()


def chain(left: object, compare: Callable[..., object], operand: Callable[[], object], *rest: Any) -> object:
    """`a < b <= c`, as its first operand and then each comparison with its right operand."""
    right = operand()
    return both(compare(left, right), lambda: chain(right, *rest)) if rest else compare(left, right)


def choose(condition: object, chosen: Callable[[], Any], otherwise: Callable[[], Any]) -> object:
    if not isinstance(condition, Tile):
        return chosen() if condition else otherwise()
    if condition.axes or current().is_combining:
        return condition.select(_evaluate_anyway(chosen), _evaluate_anyway(otherwise))
    return branch(condition, chosen, otherwise)


def _as_condition(keyword: str, value: object) -> Tile:
    if (tile := as_tile(value)).dtype is not bool_:
        raise mistake(
            f"`{keyword}` takes `bool`, not `{tile.dtype}`", "compare it with something, as in `x != 0`"
        )
    return tile


def _evaluate_anyway(operand: Callable[[], Any]) -> Any:
    """Python might have skipped the operand, which makes no difference if it only computes."""
    effects = current().effects
    value = operand()
    if current().effects != effects:
        raise mistake(
            "an operand that a tile may skip cannot write or check anything", "use an `if` statement"
        )
    return value


def _extreme(plain: Callable[..., Any], of_tiles: Callable[[Any, Any], Tile]) -> Callable[..., Any]:
    def extreme(*operands: Any, **options: Any) -> Any:
        if len(operands) == 1 and not options and active():
            operands = (items := list(operands[0]),)
        else:
            items = list(operands)
        if options or not any(isinstance(item, Tile) for item in items):
            return plain(*operands, **options)
        return functools.reduce(of_tiles, items)

    return extreme


def _advancing(iterable: Any) -> Any:
    if isinstance(iterable, Iterator) and (trace := active()):
        trace.advances[id(iterable)] += 1
    return iterable


def _length(value: Any) -> Any:
    if isinstance(value, Axis):
        return value.len()
    return value.shape[0] if isinstance(value, In) else len(value)


def _quantifier(join: Callable[..., object], empty: bool) -> Callable[[Iterable[object]], object]:
    def quantify(conditions: Iterable[object]) -> object:
        result: object = empty
        for condition in conditions:
            if isinstance(condition, Tile):
                result = join(result, lambda condition=condition: condition)
            elif bool(condition) != empty:
                return not empty
        return result

    return quantify


_BUILTINS: dict[object, Callable[..., Any]] = {
    builtins.max: _extreme(max, functions.maximum),
    builtins.min: _extreme(min, functions.minimum),
    builtins.all: _quantifier(both, True),
    builtins.any: _quantifier(either, False),
    builtins.len: _length,
    builtins.next: lambda iterator, *default: next(_advancing(iterator), *default),
}
