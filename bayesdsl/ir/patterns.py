"""Matching expressions against patterns, in which every symbol is a hole."""

from collections.abc import Callable, Iterator, Sequence

from bayesdsl.ir.node import Expr

COMMUTATIVE = ("add", "mul")
SIGNS = {"add": (True, True), "sub": (True, False), "neg": (False,)}
Holes = dict[Expr, Expr]


def matches(pattern: Expr, expr: Expr, holes: Holes) -> Iterator[Holes]:
    """Each way to fill the pattern's remaining holes so that it becomes `expr`."""
    if pattern.op == "symbol":
        if holes.get(pattern, expr) is expr:
            yield holes | {pattern: expr}
    elif not pattern.args:
        if pattern is expr:
            yield holes
    elif pattern.op == expr.op:
        yield from _all_match(pattern.args, expr.args, holes)
        if pattern.op in COMMUTATIVE:
            yield from _all_match(pattern.args, expr.args[::-1], holes)


def _all_match(patterns: Sequence[Expr], exprs: Sequence[Expr], holes: Holes) -> Iterator[Holes]:
    if not patterns:
        yield holes
        return
    for filled in matches(patterns[0], exprs[0], holes):
        yield from _all_match(patterns[1:], exprs[1:], filled)


def signed_terms(expr: Expr, is_whole: Callable[[Expr], bool]) -> Iterator[tuple[Expr, bool]]:
    """The terms of a chain of additions and subtractions, and whether each is added."""
    stack = [(expr, True)]
    while stack:
        node, is_added = stack.pop()
        if node.op in SIGNS and not is_whole(node):
            stack += [(arg, sign == is_added) for arg, sign in zip(node.args, SIGNS[node.op], strict=True)][::-1]
        else:
            yield node, is_added
