"""Takes out of each sum whatever does not have to be done term by term."""

from collections import Counter
from collections.abc import Sequence

from bayesdsl import ir
from bayesdsl.ir import Axis, Expr
from bayesdsl.ir.node import size_of
from bayesdsl.ir.patterns import signed_terms

DEEPEST = 8
# Rounding 1 + x costs each term an ulp of 1, which a large factor would magnify.
LARGEST_LOG1P_FACTOR = 100.0


def split_sums(exprs: Sequence[Expr]) -> list[Expr]:
    """Factors and terms that lack the summed axes leave the loop, and logarithms get sums of their own."""
    uses = Counter([*exprs, *(arg for node in ir.topological(exprs) for arg in node.args)])
    shared: set[Expr] = set()

    def visit(original: Expr, node: Expr) -> Expr:
        if node.op == "sum":
            node = _Splitter(node.detail, shared).total(node.args[0], 1.0, 0)
        if uses[original] > 1:
            shared.add(node)
        return node

    return ir.transform(exprs, visit)


class _Splitter:
    def __init__(self, axes: tuple[Axis, ...], shared: set[Expr]) -> None:
        self.axes, self.shared = axes, shared

    def is_level(self, node: Expr) -> bool:
        return node.axes.isdisjoint(self.axes)

    def total(self, x: Expr, factor: float, depth: int) -> Expr:
        """The sum of x. `factor` limits the size of what it will be multiplied by."""
        if not size_of(self.axes):
            return ir.const(0)
        total = rest = ir.const(0)
        for node, is_added in signed_terms(x, lambda node: node in self.shared or self.is_level(node)):
            if (apart := self.apart(node, factor, depth + 1)) is not None:
                total = total + apart if is_added else total - apart
            else:
                rest = rest + node if is_added else rest - node
        return total + (-ir.sum(rest.args[0], *self.axes) if rest.op == "neg" else ir.sum(rest, *self.axes))

    def apart(self, node: Expr, factor: float, depth: int) -> Expr | None:
        """The sum of a term that is cheaper on its own."""
        if self.is_level(node) or ir.is_constant(node):
            return ir.sum(node, *self.axes)
        if node in self.shared or depth > DEEPEST:
            return None
        args = node.args
        if node.op == "log":
            return ir.sum(node, *self.axes)
        if node.op == "log1p" and factor <= LARGEST_LOG1P_FACTOR:
            return ir.sum(ir.log(args[0] + 1), *self.axes)
        if node.op == "where" and self.is_level(args[0]):
            return ir.where(args[0], *(self.total(arg, factor, depth) for arg in args[1:]))
        if node.op in ("mul", "times") and (levels := [arg for arg in args if self.is_level(arg)]):
            factor *= max(map(abs, ir.bounds(levels[0])))
            return ir.rebuild(node, [arg if arg is levels[0] else self.total(arg, factor, depth) for arg in args])
        return None
