"""Every stability rewrite is an identity, and is needed."""

import mpmath
import numpy as np
import pytest
from random_graphs import RandomGraph

from bayesdsl import ir
from bayesdsl.ir.intervals import range_of
from bayesdsl.ir.stability import STABLE_FORMS, X, Y

EXACT = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "pow": lambda a, b: a**b,
    "neg": lambda x: -x,
    "square": lambda x: x * x,
    "inv_logit": lambda x: 1 / (1 + mpmath.exp(-x)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "log1m_exp": lambda x: mpmath.log(-mpmath.expm1(x)),
    "normal_cdf": mpmath.ncdf,
    "log_normal_cdf": lambda x: mpmath.log(mpmath.ncdf(x)),
}


def exactly(expr, point):
    if not expr.args:
        return mpmath.mpf(expr.detail if expr.op == "const" else point[expr])
    return (EXACT.get(expr.op) or getattr(mpmath, expr.op))(*(exactly(arg, point) for arg in expr.args))


@pytest.mark.parametrize("rule", STABLE_FORMS, ids=lambda rule: repr(rule.pattern))
def test_a_rule_is_an_identity_and_only_its_result_is_accurate(rule):
    (plain,) = ir.substitute([rule.pattern], {hole: ir.exp(hole) for hole in rule.with_stable_log})
    (stable,) = ir.stabilize([plain])
    for x, y in np.random.default_rng(0).uniform(-2, 2, (20, 2)):
        before, after = ir.evaluate([plain, stable], [(), ()], {X: x, Y: y})
        assert after == pytest.approx(before, rel=1e-11, nan_ok=True)
    point = dict(zip((X, Y), map(float, rule.matters_at), strict=False))
    with mpmath.workdps(500):
        truth = pytest.approx(float(exactly(plain, point)), rel=1e-13, abs=0)
    before, after = ir.evaluate([plain, stable], [(), ()], point)
    assert after == truth and before != truth


GROUP, ROW = ir.Axis("group", 2), ir.Axis("row", 3)


def by_row(x):
    return ir.take(x, {GROUP: ir.data([1, 0, 1], [ROW])})


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda a: ir.log(1 - by_row(ir.inv_logit(a))), -1800 - 800),
        (lambda a: ir.log1p(-by_row(ir.inv_logit(a))), -1800 - 800),
        (lambda a: ir.log(ir.where(a > 850, ir.exp(-a), 1 - ir.inv_logit(a))), -1700),
        (lambda a: ir.log(ir.exp(a) / ir.sum(ir.exp(a), GROUP)), -100),
        (lambda a: ir.log(1 - ir.exp(-ir.exp(-a))), -1700),
        (lambda a: ir.log(ir.data([1, 1, 1], [ROW]) * by_row(ir.exp(a))), 2600),
    ],
)
def test_rewrites_see_through_indexing_choices_and_sums(formula, expected):
    a = ir.symbol("a", [GROUP])
    (stable,) = ir.stabilize([ir.sum(formula(a), *formula(a).axes)])
    value, slope = ir.evaluate([stable, *ir.gradient(stable, [a])], [(), [GROUP]], {a: [800, 900]})
    assert value == pytest.approx(expected) and np.isfinite(slope).all()


@pytest.mark.parametrize("seed", range(60))
def test_random_expressions_keep_their_value_and_their_bounds(seed):
    graph = RandomGraph(seed, (1, 2, 5), wild=seed % 2)
    nodes = [node for node in ir.topological(graph.outputs) if not node.states and node.op not in ("scan", "converge")]
    layouts, point = [ir.in_order(node.axes) for node in nodes], graph.point()
    values = ir.evaluate(nodes, layouts, point)
    for node, value, stable in zip(nodes, values, ir.evaluate(ir.stabilize(nodes), layouts, point), strict=True):
        np.testing.assert_allclose(stable, value, rtol=1e-9, atol=1e-12)
        lower, upper, may_be_nan = range_of(node)
        assert not ((value < lower) | (value > upper)).any() and (may_be_nan or not np.isnan(value).any())
