"""The linear coefficients of a curve whose shape has unknowns of its own, such as a knot or a half dose.

Where the shape makes a coefficient's column vanish or repeat another, the coefficient is free: a thin, wide wing that
can hold much of the mass and that chains seldom enter. With the coefficients integrated out it is a plain plateau.
"""

from collections.abc import Iterator

from bayesdsl import ir
from bayesdsl.model.compiler import Compiler, Signature
from bayesdsl.model.density import Block, Density
from bayesdsl.model.groups import Groups

MOST_COEFFICIENTS = 8
MOST_IN_A_SHAPE = 8


class Coefficients(Groups):
    """One group, to which every term belongs."""

    def __init__(self, density: Density, blocks: list[Block], compiler: Compiler) -> None:
        super().__init__(density, ir.Axis("whole", 1), blocks, compiler)

    def _densities(self) -> Signature:
        return self._density.inputs, [(ir.const(0), ()), (self._density.log_density, (self._axis,))]


def amplitudes(density: Density) -> set[ir.Expr]:
    """The coordinates that multiply a shape with a few unknowns."""
    sizes = {block.free: block.size for block in density.blocks}
    # An empty cell of a predictor changes one row, never a whole column.
    gaps = {site for outcome in density.graph.builder.observed.values() for site in outcome.imputed}
    imputed = {block.free for block in density.blocks if block.site in gaps}
    return {
        symbol
        for factors, shape in _products(density)
        if shape <= sizes.keys() and 0 < sum(sizes[each] for each in shape - imputed) <= MOST_IN_A_SHAPE
        for symbol in factors & sizes.keys()
    }


def find_coefficients(density: Density, compiler: Compiler) -> Coefficients | None:
    """The amplitudes that can be integrated out, and as many more coordinates as are linear together with them."""
    scaling = amplitudes(density)
    chosen: list[Block] = []
    for block in sorted(density.blocks, key=lambda block: (block.free not in scaling, block.size)):
        if not chosen and block.free not in scaling:
            return None
        if 0 < block.size <= MOST_COEFFICIENTS - sum(each.size for each in chosen):
            trial = Coefficients(density, [*chosen, block], compiler)
            if not block.site.spec.law.discrete and (trial.exactly_normal or trial.log_concave):
                chosen.append(block)
    return Coefficients(density, chosen, compiler) if chosen else None


def _products(density: Density) -> Iterator[tuple[frozenset[ir.Expr], frozenset[ir.Expr]]]:
    """Wherever an outcome's arguments multiply an array of unknown shape: the symbols that scale it, and its own."""
    nodes = ir.topological(each.expr for site in density.graph.observed for each in density.specs[site].arguments)
    # A recursion has no second derivative here.
    if any(node.states for node in nodes):
        return
    for node in nodes:
        if node.op in ("mul", "times", "div", "where"):
            for column in node.args[:1] if node.op == "where" else node.args:
                if column.axes and column.symbols:
                    yield node.symbols - column.symbols, column.symbols
