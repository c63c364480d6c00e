"""The extents in a shape, such as `"rows"`, `"3"` and `"2 * f"`."""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_NODES = (ast.Name, ast.Load, ast.BinOp, ast.Div, *_OPERATORS)


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> ast.expr | None:
    """None if it is not an extent."""
    if text.isidentifier():
        return ast.Name(text, ast.Load())
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return None
    nodes = ast.walk(tree)
    is_valid = all(isinstance(node, _NODES) or type(getattr(node, "value", None)) is int for node in nodes)
    return tree if is_valid else None


def names_in(text: str) -> list[str]:
    found: list[str] = []

    def visit(node: ast.expr | None) -> None:
        if isinstance(node, ast.BinOp):
            visit(node.left)
            visit(node.right)
        elif isinstance(node, ast.Name):
            found.append(node.id)

    visit(parse(text))
    return found


def evaluate(text: str, look_up: Callable[[str], Any], divide: Callable[[Any, Any, str], Any]) -> Any:
    """`divide` is for `/`, which must be exact. It also gets the quotient's text."""

    def value(node: Any) -> Any:
        if isinstance(node, ast.Name):
            return look_up(node.id)
        if isinstance(node, ast.Constant):
            return node.value
        left, right = value(node.left), value(node.right)
        if isinstance(node.op, ast.Div):
            return divide(left, right, ast.unparse(node))
        return _OPERATORS[type(node.op)](left, right)

    return value(parse(text))
