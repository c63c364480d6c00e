"""Which variables a function's statements read and assign, and which values are still needed where.

It errs towards "needed". That costs a spare carry at worst, since a value taken for unneeded is unbound.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence

Names = frozenset[str]
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NONE: Names = frozenset()


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Every node, but for the insides of functions and classes."""
    for node in nodes:
        yield node
        if not isinstance(node, Function | ast.ClassDef):
            yield from own_nodes(ast.iter_child_nodes(node))


def assigned(nodes: Iterable[ast.AST]) -> list[str]:
    """In the order of the text, which is then the order of a loop's carries."""
    found: list[str] = []
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.append(node.id)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found.append(node.name)
        elif isinstance(node, ast.alias):
            found.append(node.asname or node.name.partition(".")[0])
        elif isinstance(node, _COMPREHENSIONS):
            found += [inner.target.id for inner in ast.walk(node) if isinstance(inner, ast.NamedExpr)]
        elif not isinstance(node, ast.Lambda):
            found += [node.name] if isinstance(node, ast.MatchAs | ast.MatchStar) and node.name else []
            found += assigned(ast.iter_child_nodes(node))
    return list(dict.fromkeys(found))


def read(nodes: Iterable[ast.AST]) -> Names:
    """A function or a comprehension reads, where it stands, the variables that it captures."""
    found: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, Function):
            found |= captured(node) | read([node.args, *getattr(node, "decorator_list", ())])
        elif isinstance(node, _COMPREHENSIONS):
            inner = read(ast.iter_child_nodes(node)).difference(
                assigned(each.target for each in node.generators)
            )
            found |= inner | read([node.generators[0].iter])
        else:
            found |= read(ast.iter_child_nodes(node))
            found.update(assigned([node.target]) if isinstance(node, ast.AugAssign) else ())
    return frozenset(found)


def captured(function: Function) -> Names:
    body = function.body if isinstance(function.body, list) else [function.body]
    parameters = [node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]
    return read(body).difference(parameters, assigned(body)) | shared(body)


def shared(body: Iterable[ast.AST]) -> Names:
    """The variables that are declared `nonlocal` or `global`."""
    declarations = [node for node in own_nodes(body) if isinstance(node, ast.Nonlocal | ast.Global)]
    return frozenset(name for declaration in declarations for name in declaration.names)


class Liveness:
    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self._shared = shared(body)
        self._closures = [(node, captured(node)) for node in own_nodes(body) if isinstance(node, Function)]
        self._at_start: dict[ast.stmt, Names] = {}
        self._at_end: dict[ast.stmt, Names] = {}
        self._block(body, _NONE, _NONE)

    def needed(self, region: ast.For | ast.If) -> tuple[Names, Names]:
        """The values that its body may read from before it, and those that it may leave for later."""
        inside = set(own_nodes([region]))
        earlier = [
            names for node, names in self._closures if node not in inside and node.lineno <= region.lineno
        ]
        # A closure from before the region may be called at any time.
        at_start = self._at_start.get(region, _NONE).union(*earlier)
        return at_start, at_start | self._at_end[region] | self._shared

    def _block(self, block: Sequence[ast.stmt], live: Names, at_jump: Names) -> Names:
        for statement in reversed(block):
            live = self._statement(statement, live, at_jump)
        return live

    def _statement(self, node: ast.stmt, live: Names, at_jump: Names) -> Names:
        self._at_end[node] = live
        if isinstance(node, ast.If):
            return (
                read([node.test])
                | self._block(node.body, live, at_jump)
                | self._block(node.orelse, live, at_jump)
            )
        if isinstance(node, ast.For | ast.While):
            return self._loop(node, live | self._block(node.orelse, live, at_jump))
        if isinstance(node, ast.Break | ast.Continue):
            return at_jump
        if isinstance(node, ast.With):
            return read(node.items) | self._block(node.body, live, at_jump).difference(assigned(node.items))
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            return read([node]) | live.difference(assigned(targets))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return read([node]) | (live - {node.name})
        # What is left assigns nothing for certain, and any of its statements may follow any other.
        live |= read([node]) | (at_jump if isinstance(node, ast.Try | ast.Match) else _NONE)
        for inner in own_nodes(ast.iter_child_nodes(node)):
            if isinstance(inner, ast.For | ast.If):
                self._statement(inner, live, at_jump)
                self._at_end[inner] = live
        return live

    def _loop(self, node: ast.For | ast.While, after: Names) -> Names:
        header, targets = (
            (node.iter, assigned([node.target])) if isinstance(node, ast.For) else (node.test, [])
        )
        at_start = self._block(node.body, _NONE, _NONE).difference(targets)
        between = after | at_start | (read([header]) if isinstance(node, ast.While) else _NONE)
        self._block(node.body, between, between)
        self._at_start[node], self._at_end[node] = at_start, after
        return between | read([header])
