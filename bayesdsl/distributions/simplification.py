"""Work that a density can skip once the transforms of its unknowns are in place."""

from collections.abc import Sequence

from bayesdsl import ir
from bayesdsl.distributions.factors import is_marked, known_factor
from bayesdsl.distributions.supports import TOLERANCE
from bayesdsl.ir import Expr


def simplify(exprs: Sequence[Expr]) -> list[Expr]:
    """Reuses Cholesky factors, and drops the check that a softmax sums to 1. Run it before `ir.stabilize`."""

    def visit(_: Expr, node: Expr) -> Expr:
        if node.op == "cholesky":
            factor = known_factor(node.args[0], node.detail.row, node.detail.col)
            return node if factor is None else factor
        if node.op == "less_equal" and node.args[1] is ir.const(TOLERANCE) and _is_softmax_check(node.args[0]):
            return ir.const(1.0)
        return node

    return ir.transform(ir.transform(exprs, visit), lambda _, node: node.args[1] if is_marked(node) else node)


def _is_softmax_check(miss: Expr) -> bool:
    """Whether this is abs(sum(p) - 1), for a p that is exp(a - log_sum_exp(a)) along the summed axis."""
    if miss.op != "abs" or miss.args[0].op != "sub" or miss.args[0].args[1] is not ir.const(1.0):
        return False
    total = miss.args[0].args[0]
    if total.op != "sum" or len(total.detail) != 1:
        return False
    p, axis = total.args[0], total.detail[0]
    while (indices := ir.take_indices(p)) is not None:
        sources = [old for old, index in indices.items() if axis in index.axes]
        if len(sources) == 1 and indices[sources[0]] is ir.iota(axis) and sources[0].length == axis.length:
            if axis in p.args[0].axes and axis not in indices:
                return False
            axis = sources[0]
        elif sources:
            return False
        p = p.args[0]
    if p.op != "exp" or p.args[0].op != "sub":
        return False
    scores, normaliser = p.args[0].args
    return normaliser is ir.log_sum_exp(scores, axis)
