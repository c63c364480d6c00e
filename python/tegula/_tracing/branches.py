"""Conditions that are known only when the kernel runs."""

from collections.abc import Callable
from typing import Any

from .._lang.dtypes import bool_
from .._lang.tile import Operand, Tile, alike, as_tile, has_type
from .._lang.trace import KernelMistake, current, kind_of, record
from . import trees
from .rewrite import RESULT
from .source import rewritten
from .state import UNBOUND, Scope, State

_Arm = dict[str, tuple[Any, trees.Leaves]]


class Branch:
    """Traces both arms from the same state, and then merges what they changed."""

    def __init__(self, condition: Tile, scope: Scope) -> None:
        self._condition, self._dead = condition, scope.dead
        self._state, self._start = State(scope), current().here()
        self._first: _Arm = {}
        record().open_if(condition._value())

    def open_else(self, *result: object) -> None:
        self._first = self._end_arm(result)
        record().open_else()

    def close(self, *result: object) -> Any:
        state, second = self._state, self._end_arm(result)
        trees_by_label: _Arm = {}
        pairs: dict[tuple[str, str], tuple[Any, Any]] = {}
        for label in {**self._first, **second}:
            unchanged = (state.before.get(label), trees.leaves(state.before.get(label)))
            (tree, ours), (_, theirs) = self._first.get(label, unchanged), second.get(label, unchanged)
            problem = "is no longer needed" if label in self._dead else _mismatch(ours, theirs)
            if problem is None:
                trees_by_label[label] = (tree, ours)
                differing = [path for path in ours if not trees.is_same(ours[path], theirs[path])]
                pairs |= {(label, path): (ours[path], theirs[path]) for path in differing}
            else:
                self._lose(label, problem)

        # A choice between plain numbers needs no arms, and leaves their type open.
        typed = {key: self._alike(*pair) for key, pair in pairs.items() if Tile in map(type, pair)}
        arms = [[pair[arm]._value() for pair in typed.values()] for arm in (0, 1)]
        merged = dict(zip(typed, map(Tile, record().close_branch(*arms)), strict=True))
        for (label, path), pair in pairs.items():
            trees_by_label[label][1][path] = (
                merged[label, path] if (label, path) in merged else self._select(pair)
            )
        values = {label: trees.replace(tree, leaves) for label, (tree, leaves) in trees_by_label.items()}
        for label in values.keys() & state.places.keys():
            state.places[label].set(values[label])
        return values.get(RESULT)

    @staticmethod
    def _alike(first: object, second: object) -> list[Tile]:
        # The first arm is closed, so a tile of its own can no longer be made anew in another type.
        return alike(Tile(first._value()) if isinstance(first, Tile) else first, second)

    def _select(self, pair: tuple[Any, Any]) -> Tile:
        return self._condition.select(*pair)

    def _end_arm(self, result: tuple[object, ...]) -> _Arm:
        changes = self._state.changes("a branch")
        values = {**dict(zip([RESULT], result, strict=False)), **changes}
        arm = {label: (value, trees.leaves(value)) for label, value in values.items()}
        self._state.restore(changes)
        return arm

    def _lose(self, label: str, problem: str) -> None:
        reason = KernelMistake(
            f"{label if label == RESULT else f'`{label}`'} {problem}",
            "both arms are traced, so each must leave tiles or numbers of the same types in it",
            [(self._start, "this condition is known only when the kernel runs")],
        )
        if label not in self._state.places:
            raise reason.at(self._start)
        self._state.lose(label, reason)


def _mismatch(first: trees.Leaves, second: trees.Leaves) -> str | None:
    if any(leaves.get("") is UNBOUND for leaves in (first, second)):
        return "has a value after only one arm of a branch"
    if first.keys() != second.keys():
        return "has another structure after each arm of a branch"
    for path, ours in first.items():
        theirs = second[path]
        if trees.is_same(ours, theirs):
            continue
        if odd := [leaf for leaf in (ours, theirs) if not trees.is_value(leaf)]:
            return f"is {kind_of(odd[0])} after one arm of a branch, and something else after the other"
        if has_type(ours) and has_type(theirs) and ours.dtype is not theirs.dtype:
            return f"is `{ours.dtype}` after one arm of a branch, and `{theirs.dtype}` after the other"
    return None


def branch(condition: Operand, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """Runs `then` if `condition`, a tile with no axes, is true, and else `otherwise`. Gives its result."""
    arms = Branch(as_tile(condition, bool_), Scope.of_functions(then, otherwise))
    arms.open_else(rewritten(then)())
    return arms.close(rewritten(otherwise)())


def when(condition: Operand, body: Callable[[], object]) -> None:
    """Runs `body` if `condition`, a tile with no axes, is true. An `if` statement does the same."""
    arms = Branch(as_tile(condition, bool_), Scope.of_functions(body))
    rewritten(body)()
    arms.open_else()
    arms.close()
