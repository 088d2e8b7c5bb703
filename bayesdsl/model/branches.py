"""A density that adds up several shapes, with one shape chosen from each sum: each alone leads to its own mode."""

import math

from bayesdsl import ir
from bayesdsl.model.compiler import Compiler, Signature
from bayesdsl.model.density import Density, total
from bayesdsl.model.dimensions import Floats

# A sum for each of many rows is a mixture over the data, whose modes are not those of its components.
MOST_ELEMENTS = 100


def invites_modes(density: Density) -> bool:
    """Whether there is a `target +=`, a mixture, a summed-out unknown or a wave."""
    if density.graph.has_target or density.drawn or any(site.spec.family == "mixture" for site in density.specs):
        return True
    return any(node.op in ("sin", "cos", "tan") and node.symbols for node in ir.topological([density.log_density]))


def find_branches(density: Density, compiler: Compiler) -> "Branches | None":
    written = [term.expr for term in density.terms if term.site is None or term.site.spec.family == "mixture"]
    inputs = frozenset(density.inputs)
    sums = [
        node
        for node in ir.topological(written)
        if node.op in ("log_add_exp", "log_sum_exp")
        and node.symbols
        and node.symbols <= inputs
        and math.prod(axis.length for axis in node.axes) <= MOST_ELEMENTS
    ]
    return Branches(density, sums, compiler) if sums else None


class Branches:
    def __init__(self, density: Density, sums: list[ir.Expr], compiler: Compiler) -> None:
        self._density, self._compiler = density, compiler
        self._choices = {node: ir.symbol("choice", ()) for node in sums}
        self.count = len(sums)

    def batch_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        found = self._compiler.function("branch gradient", self._gradient)(points)
        return found[:, 0], found[:, 1:]

    def _gradient(self) -> Signature:
        density = self._density
        (value,) = ir.transform([total([term.total for term in density.terms])], self._chosen)
        outputs = density.with_gradient(value, density.inputs) + [(ir.const(0), ())] * self.count
        return [*density.inputs, *self._choices.values()], outputs

    def _chosen(self, original: ir.Expr, node: ir.Expr) -> ir.Expr:
        choice = self._choices.get(original)
        if choice is None or node.op != original.op:
            return node
        if node.op == "log_add_exp":
            return ir.where(choice < 0.5, *node.args)
        return ir.take(node.args[0], {axis: ir.floor(choice * axis.length) for axis in ir.in_order(node.detail)})
