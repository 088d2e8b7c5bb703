"""The evaluator against plain NumPy and plain loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesdsl import ir

ROW, COL, GROUP = ir.Axis("row", 3), ir.Axis("col", 3), ir.Axis("group", 2)
MATRIX = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, -1.0], [0.5, -1.0, 2.0]])
A, V = ir.data(MATRIX, [ROW, COL]), ir.data([1.0, -2.0, 3.0], [ROW])


def test_equal_nodes_are_shared_and_symbols_are_not():
    x = ir.symbol("x")
    assert ir.exp(x) + 1 is ir.exp(x) + 1
    assert ir.symbol("x") is not x
    with pytest.raises(TypeError):
        bool(x > 0)


def test_multiplying_by_zero_keeps_nan_but_times_does_not():
    x = ir.symbol("x")
    assert_array_equal(ir.evaluate([0 * x, ir.times(x < 0, x)], [(), ()], {x: np.nan}), [np.nan, 0])


def test_axes_broadcast_by_identity():
    assert_array_equal(ir.value_of(A * V, [COL, ROW]), MATRIX.T * [1, -2, 3])
    assert ir.value_of(ir.sum(V, ROW, GROUP)) == 4
    assert_array_equal(ir.value_of(ir.rename(V, {ROW: COL}) * V, [ROW, COL]), np.outer([1, -2, 3], [1, -2, 3]))


def test_positions_off_the_axis_are_nan_when_read_and_dropped_when_written():
    at = ir.Axis("at", 5)
    index = ir.data([2, -1, 3, np.nan, 2], [at])
    assert_array_equal(ir.value_of(ir.take(V, {ROW: index}), [at]), [3, np.nan, np.nan, np.nan, 3])
    assert_array_equal(ir.value_of(ir.scatter_add(ir.iota(at) + 1, {ROW: index}, [at]), [ROW]), [0, 0, 6])


def test_a_large_product_is_summed_without_being_built():
    rng = np.random.default_rng(0)
    i, j, k = (ir.Axis(name, 1500) for name in "ijk")
    a, b = rng.normal(size=(2, 1500, 1500))
    product = ir.sum(ir.data(a, [i, k]) * ir.data(b, [k, j]), k)
    assert_allclose(ir.value_of(product, [i, j])[:3], a[:3] @ b, atol=1e-10)


def test_matrix_operations():
    factor, v = np.linalg.cholesky(MATRIX), [1, -2, 3]
    lower = ir.cholesky(A, ROW, COL)
    assert_allclose(ir.value_of(lower, [ROW, COL]), factor)
    assert_allclose(factor @ ir.value_of(ir.solve_triangular(lower, ROW, COL, V), [ROW]), v)
    assert_allclose(factor.T @ ir.value_of(ir.solve_triangular(lower, ROW, COL, V, transposed=True), [ROW]), v)
    assert_allclose(ir.value_of(ir.solve(A, ROW, COL, A), [ROW, COL]), np.eye(3), atol=1e-15)


def test_only_the_matrix_that_fails_is_nan():
    factors = ir.value_of(ir.cholesky(A * ir.data([-1, 1], [GROUP]), ROW, COL), [GROUP, ROW, COL])
    assert np.isnan(factors[0]).all() and np.isfinite(factors[1]).all()


def test_a_scan_widens_when_a_batch_flows_in():
    rate = ir.symbol("rate")
    (forward,) = ir.scan(ROW, [1.0], lambda before: [rate * before[0] + V])
    (backward,) = ir.scan(ROW, [1.0], lambda before: [rate * before[0] + V], reverse=True)
    both = ir.substitute([forward, backward], {rate: ir.data([0, 2], [GROUP])})
    assert_array_equal(ir.evaluate(both, [[GROUP, ROW]] * 2), [[[1, -2, 3], [3, 4, 11]], [[1, -2, 3], [17, 8, 5]]])


def test_a_step_cannot_sum_its_state_along_the_scan():
    with pytest.raises(ValueError, match="only the current state"):
        ir.scan(ROW, [0.0], lambda before: [ir.sum(before[0], ROW)])


def test_each_element_converges_on_its_own_or_is_nan():
    start = ir.data([0.5, 5, 100], [ROW])
    (halved,) = ir.converge([start], lambda now: [now[0] / 2], lambda now: now[0] < 1, max_steps=3)
    assert_array_equal(ir.value_of(halved, [ROW]), [0.5, 0.625, np.nan])


def test_draws_are_fresh_at_each_step_and_nan_for_bad_arguments():
    many = ir.Axis("many", 2000)
    (rare,) = ir.converge([0 * ir.iota(many)], lambda _: [ir.random("random", [many])], lambda now: now[0] > 0.9, 500)
    accepted, counts = ir.evaluate([rare, ir.random("poisson", [], V)], [[many], [ROW]], rng=np.random.default_rng(0))
    assert abs(accepted.mean() - 0.95) < 5 * 0.1 / np.sqrt(12 * many.length)
    assert_array_equal(np.isnan(counts), [False, True, False])


def test_a_chain_of_ten_thousand_terms_needs_no_recursion():
    x = ir.symbol("x")
    total = ir.const(0)
    for k in range(10_000):
        total += k * x
    (stable,) = ir.stabilize([total])
    assert ir.evaluate(ir.gradient(stable, [x]), [()], {x: 1.0})[0] == sum(range(10_000))


def test_a_loop_on_data_alone_costs_no_work():
    x = ir.symbol("x")

    def halved(start):
        return ir.converge([start], lambda now: [0.5 * now[0]], lambda now: now[0] < 1.0, 100)[0]

    assert ir.work([x * halved(ir.const(9.0))]) == ir.work([x * 2.0]) < ir.work([x * halved(x)])
