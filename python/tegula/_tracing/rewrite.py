"""Puts calls of `statements` around a function's control flow, so that tiles can decide it.

    for l in tg.serial(k):          loop = For(tg.serial(k), lambda: (acc, l, x), ...)
        acc += x[l].sum(l)          for l in loop:
                                        acc += callee(x[l].sum)(l)

    if top > 0:                     branch = If(top > 0, lambda: (scale, top), ...)
        scale = 1 / top             if branch.then(): scale = 1 / top
                                    if branch.otherwise(): pass
                                    branch.close()

The lambda is never called. It makes cells of the variables, through which they can be read and set.
"""

import ast
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from .liveness import Function, Liveness, assigned, own_nodes, read

RUNTIME = "\0tegula"
"""A constant that stands for the module `statements`, until the code has been compiled."""
RESULT = "the result"
"""The variable for what a function returns. No other can have this name."""

_Node = TypeVar("_Node", bound=ast.AST)


def rewrite(function: Function) -> None:
    """Changes the function in place. Those defined inside it are rewritten when they are called."""
    if isinstance(function, ast.Lambda):
        function.body = _Rewriter(Liveness([])).visit(function.body)
    else:
        for loop in [node for node in own_nodes(function.body) if isinstance(node, ast.For)]:
            loop.body = _sink_exits(loop.body, ast.Continue)
        start = _at(function.body[0], ast.Assign([_name(RESULT, ast.Store())], _runtime("no_result")))
        end = _at(function.body[-1], ast.Return(_name(RESULT)))
        body = [start, *_sink_exits(function.body, ast.Return), end]
        function.body = _Rewriter(Liveness(body)).block(body)
    ast.fix_missing_locations(function)


def _sink_exits(block: list[ast.stmt], exit: type[ast.Return | ast.Continue]) -> list[ast.stmt]:
    """Turns `if c: return` and what follows it into the two arms of one `if`, which then needs no jump."""

    def ends(arm: list[ast.stmt]) -> bool:
        last = arm[-1] if arm else None
        return isinstance(last, exit) or (isinstance(last, ast.If) and ends(last.body) and ends(last.orelse))

    for place, statement in enumerate(block):
        earlier, rest = block[:place], block[place + 1 :]
        if isinstance(statement, exit) and not rest:
            value = getattr(statement, "value", None)
            kept = ast.Assign([_name(RESULT, ast.Store())], value) if value else ast.Pass()
            return [*earlier, _at(statement, kept)]
        if isinstance(statement, ast.If):
            arms = (statement.body, statement.orelse)
            if not rest or ends(arms[0]) != ends(arms[1]):
                statement.body, statement.orelse = (
                    _sink_exits(arm if ends(arm) else arm + rest, exit) for arm in arms
                )
                return [*earlier, statement]
    return block


class _Rewriter(ast.NodeTransformer):
    def __init__(self, liveness: Liveness) -> None:
        self._liveness = liveness
        self._regions: list[tuple[ast.stmt, str | None]] = []
        """The open statements, outermost first, each with the variable that holds its `For` or `If`."""

    def block(self, block: Iterable[ast.stmt]) -> list[ast.stmt]:
        rewritten = [self.visit(statement) for statement in block]
        return [each for result in rewritten for each in (result if isinstance(result, list) else [result])]

    def _inside(self, node: ast.stmt, variable: str | None, block: list[ast.stmt]) -> list[ast.stmt]:
        self._regions.append((node, variable))
        rewritten = self.block(block)
        self._regions.pop()
        return rewritten

    def _open(
        self, node: ast.For | ast.If, header: ast.expr, inside: Sequence[ast.AST]
    ) -> tuple[str, ast.stmt]:
        written = assigned(inside)
        mentioned = sorted(read(inside).union(written))
        at_start, at_end = self._liveness.needed(node)
        targets = assigned([node.target]) if isinstance(node, ast.For) else []
        unread = [name for name in mentioned if name not in at_start or name in targets]
        dead = [name for name in mentioned if name not in at_end or name in targets]
        facts = [
            ast.Tuple([ast.Constant(name) for name in names], ast.Load()) for names in (written, unread, dead)
        ]
        mentions = _thunk(ast.Tuple([_name(name) for name in mentioned], ast.Load()))
        variable = f"region {len(self._regions)}"
        opening = _runtime(type(node).__name__, self.visit(header), mentions, *facts)
        return variable, _at(header, ast.Assign([_name(variable, ast.Store())], opening))

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        header = node.iter
        variable, opening = self._open(node, header, [node.target, *node.body])
        node.iter = _at(header, _name(variable))
        node.body, node.orelse = self._inside(node, variable, node.body), self.block(node.orelse)
        return [opening, node]

    def visit_While(self, node: ast.While) -> ast.stmt:
        node.test = self.visit(node.test)
        node.body, node.orelse = self._inside(node, None, node.body), self.block(node.orelse)
        return node

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        variable, opening = self._open(node, node.test, [*node.body, *node.orelse])
        then, otherwise, close = (_method(_name(variable), name) for name in ("then", "otherwise", "close"))
        first, second = (
            self._inside(node, variable, arm) or [ast.Pass()] for arm in (node.body, node.orelse)
        )
        rest = [ast.If(then, first, []), ast.If(otherwise, second, []), ast.Expr(close)]
        return [opening, *(_at(node.test, statement) for statement in rest)]

    def _leaving(self, node: ast.stmt, keyword: str) -> list[ast.stmt]:
        crossed = []
        for region, variable in reversed(self._regions):
            is_loop = not isinstance(region, ast.If)
            if variable and not (is_loop and keyword in ("continue", "raise")):
                crossed.append(_name(variable))
            if is_loop and keyword in ("break", "continue"):
                break
        self.generic_visit(node)
        return (
            [_at(node, ast.Expr(_runtime("leave", ast.Constant(keyword), *crossed))), node]
            if crossed
            else [node]
        )

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Break | ast.Continue | ast.Return | ast.Raise):
            return self._leaving(node, type(node).__name__.lower())
        if isinstance(node, ast.Expr | ast.Assign | ast.AugAssign) and _has(node, ast.Yield | ast.YieldFrom):
            return self._leaving(node, "yield")
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.pattern):
            return node
        return super().visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = _at(node.func, _runtime("callee", node.func))
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _at(node, _runtime("negate", node.operand)) if isinstance(node.op, ast.Not) else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        if not _can_defer(node.values[1:]):
            return node
        result, name = node.values[0], "both" if isinstance(node.op, ast.And) else "either"
        for operand in node.values[1:]:
            result = _at(node, _runtime(name, result, _thunk(operand)))
        return result

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        if not _can_defer([node.body, node.orelse]):
            return node
        return _at(node, _runtime("choose", node.test, _thunk(node.body), _thunk(node.orelse)))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) == 1 or not _can_defer(node.comparators):
            return node
        links = []
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            links += [_thunk(ast.Compare(_name("a"), [operator], [_name("b")]), "a", "b"), _thunk(operand)]
        return _at(node, _runtime("chain", node.left, *links))


def _has(node: ast.AST, kinds: Any) -> bool:
    return any(isinstance(inner, kinds) for inner in own_nodes([node]))


def _can_defer(operands: Sequence[ast.expr]) -> bool:
    """Whether these mean the same inside a lambda."""
    binding = ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await
    return not any(_has(operand, binding) for operand in operands) and not read(operands) & {
        "super",
        "locals",
    }


def _at(written: ast.stmt | ast.expr, node: _Node) -> _Node:
    return ast.copy_location(node, written)


def _name(name: str, context: ast.expr_context | None = None) -> ast.Name:
    return ast.Name(name, context or ast.Load())


def _thunk(body: ast.expr, *parameters: str) -> ast.expr:
    return ast.Lambda(ast.arguments([], [ast.arg(name) for name in parameters], None, [], [], None, []), body)


def _method(owner: ast.expr, name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(owner, name, ast.Load()), list(arguments), [])


def _runtime(name: str, *arguments: ast.expr) -> ast.expr:
    return _method(ast.Constant(RUNTIME), name, *arguments)
