"""Distributions of vectors and matrices, against SciPy, known moments and numerical Jacobians."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pytest
from distribution_table import sample
from scipy import special, stats

from bayesdsl import ir
from bayesdsl.distributions import FAMILIES, Event, Law, simplify

EVENT = Event(ir.Axis("k", 3), ir.Axis("k", 3))
AXES = (EVENT.axis, EVENT.twin)
MU, P = np.array([1.0, -2.0, 0.5]), np.array([0.2, 0.3, 0.5])
COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
CORR = np.array([[1.0, 0.3, -0.5], [0.3, 1.0, 0.1], [-0.5, 0.1, 1.0]])
DRAWS = 20_000


def lkj_logpdf(x: np.ndarray, eta: float) -> float:
    """With the normaliser of Lewandowski, Kurowicka and Joe's theorem 5."""
    size = len(x)
    k = np.arange(1, size)
    shape = eta + (size - 1 - k) / 2
    log_normaliser = np.sum((size - k) * ((2 * eta - 2 + size - k) * np.log(2) + special.betaln(shape, shape)))
    return (eta - 1) * np.linalg.slogdet(x)[1] - log_normaliser


@dataclass(frozen=True)
class Row:
    name: str
    arguments: tuple
    point: np.ndarray
    logpdf: Callable[..., float]
    mean: np.ndarray
    variance: np.ndarray
    outside: tuple[np.ndarray, ...] = ()
    free: tuple[np.ndarray, ...] = ()
    """The elements that determine the rest."""

    @property
    def axes(self) -> tuple[ir.Axis, ...]:
        return AXES[: self.point.ndim]

    def bind(self) -> Law:
        return FAMILIES[self.name].bind([as_data(each) for each in self.arguments], EVENT)


def as_data(values: np.ndarray | float) -> ir.Expr:
    return ir.data(values, AXES[: np.ndim(values)])


NOT_COVARIANCES = (COV + np.triu(np.ones((3, 3)), 1), -COV, np.array([[1.0, 2, 0], [2, 1, 0], [0, 0, 1]]))
ROWS = (
    Row("multi_normal", (MU, COV), P, stats.multivariate_normal.logpdf, MU, np.diag(COV), free=(np.arange(3),)),
    Row(
        "multi_student_t",
        (12.0, MU, COV),
        P,
        lambda x, nu, mu, cov: stats.multivariate_t.logpdf(x, mu, cov, nu),
        MU,
        np.diag(COV) * 1.2,
        free=(np.arange(3),),
    ),
    Row(
        "dirichlet",
        (4 * P,),
        np.array([0.6, 0.1, 0.3]),
        stats.dirichlet.logpdf,
        P,
        P * (1 - P) / 5,
        outside=(np.array([0.6, 0.1, 0.31]), np.array([0.9, -0.1, 0.2])),
        free=(np.arange(2),),
    ),
    Row(
        "multinomial",
        (P,),
        np.array([4.0, 0.0, 6.0]),
        lambda x, p: stats.multinomial.logpmf(x, 10, p),
        10 * P,
        10 * P * (1 - P),
        outside=(np.array([4.0, 0.5, 6.0]), np.array([4.0, -1.0, 6.0])),
    ),
    Row(
        "lkj_corr",
        (2.5,),
        CORR,
        lkj_logpdf,
        np.eye(3),
        (1 - np.eye(3)) / 7,
        outside=(COV, *NOT_COVARIANCES),
        free=np.tril_indices(3, -1),
    ),
    Row(
        "wishart",
        (5.5, COV),
        CORR * 3,
        stats.wishart.logpdf,
        5.5 * COV,
        stats.wishart.var(5.5, COV),
        outside=NOT_COVARIANCES,
        free=np.tril_indices(3),
    ),
    Row(
        "inv_wishart",
        (20.0, COV),
        CORR / 10,
        stats.invwishart.logpdf,
        COV / 16,
        stats.invwishart.var(20, COV),
        outside=NOT_COVARIANCES,
        free=np.tril_indices(3),
    ),
)
every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def test_every_vector_and_matrix_family_has_a_row() -> None:
    assert {row.name for row in ROWS} == {name for name, family in FAMILIES.items() if family.rank > 0}


@every_row
def test_density(row: Row) -> None:
    law = row.bind()
    assert ir.value_of(law.logpdf(as_data(row.point))) == pytest.approx(row.logpdf(row.point, *row.arguments), 1e-12)
    assert ir.value_of(law.contains(as_data(row.point)))
    for point in row.outside:
        assert not ir.value_of(law.contains(as_data(point)))
        assert not ir.value_of(law.logpdf(as_data(point))) > -np.inf


@every_row
def test_gradient_in_every_argument(row: Row) -> None:
    given = [row.point, *row.arguments]
    x, *inputs = symbols = [ir.symbol("input", AXES[: np.ndim(each)]) for each in given]
    values = dict(zip(symbols, given, strict=True))
    law = FAMILIES[row.name].bind(inputs, EVENT)
    logpdf = law.logpdf(x)
    # Each direction keeps a sum of 1, symmetry and a diagonal of ones.
    directions = [1.0, np.array([1.0, -3.0, 2.0]), CORR - np.eye(3)]
    for symbol in inputs if law.discrete else symbols:
        direction = directions[len(symbol.axes)]
        (gradient,) = ir.evaluate(ir.gradient(logpdf, [symbol]), [symbol.layout], values)
        ahead, behind = (
            ir.evaluate([logpdf], [[]], values | {symbol: values[symbol] + step * direction})[0]
            for step in (1e-6, -1e-6)
        )
        assert np.sum(gradient * direction) == pytest.approx((ahead - behind) / 2e-6, rel=1e-6, abs=1e-7)


@every_row
def test_draws_have_the_right_moments(row: Row) -> None:
    law = row.bind()
    draws = sample(law, DRAWS, *row.axes, observed=as_data(row.point))
    axis = ir.Axis("draw", DRAWS)
    assert ir.value_of(law.contains(ir.data(draws, [axis, *row.axes])), [axis]).all()
    for values, expected in ((draws, row.mean), ((draws - row.mean) ** 2, row.variance)):
        assert (abs(values.mean(axis=0) - expected) <= 5 * values.std(axis=0) / np.sqrt(DRAWS)).all()


@every_row
def test_the_density_is_that_of_the_draws(row: Row) -> None:
    """Needs no reference: over a density's own draws, its ratio to another that sums to 1 has a mean of 1."""
    law, axis = row.bind(), ir.Axis("draw", DRAWS)
    x = ir.data(sample(law, DRAWS, *row.axes, observed=as_data(row.point)), [axis, *row.axes])
    for place, argument in enumerate(row.arguments):
        shift = [0.5, np.array([0.02, -0.04, 0.02]), 0.03 * CORR][np.ndim(argument)]
        other = replace(row, arguments=(*row.arguments[:place], argument + shift, *row.arguments[place + 1 :])).bind()
        ratios = np.exp(ir.value_of(other.logpdf(x) - law.logpdf(x), [axis]))
        assert abs(ratios.mean() - 1) < 5 * ratios.std() / np.sqrt(DRAWS)


def test_multi_normal_draws_have_the_covariance() -> None:
    draws = sample(ROWS[0].bind(), DRAWS, EVENT.axis) - MU
    products = draws[:, :, None] * draws[:, None, :]
    assert (abs(products.mean(axis=0) - COV) <= 5 * products.std(axis=0) / np.sqrt(DRAWS)).all()


@pytest.mark.parametrize("row", [row for row in ROWS if row.free], ids=lambda row: row.name)
def test_transform_round_trip_and_jacobian(row: Row) -> None:
    law = row.bind()
    transform = law.transform()
    u = ir.symbol("u", transform.free_axes)
    x, log_jacobian = transform.constrain(u)
    start = ir.value_of(transform.unconstrain(as_data(row.point)), u.layout)

    def constrained(free: np.ndarray) -> np.ndarray:
        return ir.evaluate([x], [row.axes], {u: free})[0]

    assert row.bind().transform().free_axes == transform.free_axes
    np.testing.assert_allclose(constrained(start), row.point, atol=1e-13)
    jacobian = [
        (constrained(start + step) - constrained(start - step))[row.free] / 2e-6 for step in 1e-6 * np.eye(len(start))
    ]
    claimed, logpdf = ir.evaluate(ir.stabilize(simplify([log_jacobian, law.logpdf(x)])), [[], []], {u: start})
    assert claimed == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-7)
    assert logpdf == pytest.approx(row.logpdf(row.point, *row.arguments), 1e-12)


@pytest.mark.parametrize("row", ROWS[:2], ids=lambda row: row.name)
def test_standard_form_gives_the_same_density(row: Row) -> None:
    law = row.bind()
    location, factor = ir.evaluate(law.location_scale, [AXES[:1], AXES])
    standardised = ir.value_of(law.standard.logpdf(as_data(np.linalg.solve(factor, P - location))))
    assert standardised - np.log(np.diag(factor)).sum() == pytest.approx(row.logpdf(P, *row.arguments), 1e-12)


def test_scalar_mean_is_shared_and_rows_broadcast() -> None:
    rows = ir.Axis("row", 3)
    logpdf = FAMILIES["multi_normal"].bind([1.0, as_data(COV)], EVENT).logpdf(ir.data(CORR, [rows, EVENT.axis]))
    np.testing.assert_allclose(ir.value_of(logpdf, [rows]), stats.multivariate_normal.logpdf(CORR, np.ones(3), COV))


def test_a_sparse_dirichlet_is_finite_where_its_shares_underflow() -> None:
    law = FAMILIES["dirichlet"].bind([as_data(np.full(3, 1e-3))], EVENT)
    u = ir.symbol("u", law.transform().free_axes)
    x, log_jacobian = law.transform().constrain(u)
    (value,) = ir.evaluate(ir.stabilize(simplify([law.logpdf(x) + log_jacobian])), [[]], {u: [-2000.0, 900.0]})
    assert value == pytest.approx(1e-3 * (-2900 - np.log(2)) + special.gammaln(3e-3) - 3 * special.gammaln(1e-3))


def test_a_concentrated_dirichlet_does_not_cancel() -> None:
    x, total = ir.symbol("x", AXES[:1]), 1e18
    (value,) = ir.evaluate([FAMILIES["dirichlet"].bind([as_data(total * P)], EVENT).logpdf(x)], [[]], {x: P})
    assert value == pytest.approx(np.log(total / (2 * np.pi)) - 0.5 * np.log(P).sum(), abs=1e-9)


def scaled_by_outer(s: ir.Expr, matrix: ir.Expr, event: Event) -> ir.Expr:
    return s * event.along_twin(s) * matrix


def scaled_by_diagonals(s: ir.Expr, matrix: ir.Expr, event: Event) -> ir.Expr:
    diagonal = ir.where(ir.equal(ir.iota(event.axis), ir.iota(event.twin)), s, 0.0)
    inner = ir.Axis("inner", event.axis.length)

    def product(a: ir.Expr, b: ir.Expr) -> ir.Expr:
        return ir.sum(ir.rename(a, {event.twin: inner}) * ir.rename(b, {event.axis: inner}), inner)

    return product(product(diagonal, matrix), diagonal)


@pytest.mark.parametrize("scaled", [scaled_by_outer, scaled_by_diagonals])
def test_correlation_matrix_of_size_30_keeps_its_factor(scaled: Callable[..., ir.Expr]) -> None:
    event = Event(ir.Axis("k", 30), ir.Axis("k", 30))
    law, rng = FAMILIES["lkj_corr"].bind([2.0], event), np.random.default_rng(1)
    u, s = ir.symbol("u", law.transform().free_axes), ir.symbol("s", [event.axis])
    matrix, log_jacobian = law.transform().constrain(u)
    cov, layout = 2 * scaled(s, matrix, event), [event.axis, event.twin]
    factor = ir.cholesky(cov, *layout)
    density = law.logpdf(matrix) + log_jacobian + FAMILIES["multi_normal"].bind([0.0, cov], event).logpdf(s)
    reused, density = ir.stabilize(simplify([factor, density]))
    for reach, is_singular in ((2, False), (20, True)):
        values = {u: rng.uniform(-reach, reach, 435), s: rng.normal(size=30)}
        whole, plain, kept, gradient = ir.evaluate(
            [cov, factor, reused, *ir.gradient(density, [u])], [layout, layout, layout, u.layout], values
        )
        assert np.isnan(plain).all() == is_singular
        assert (np.diag(kept) > 0).all() and np.isfinite(gradient).all()
        np.testing.assert_allclose(kept @ kept.T, whole, atol=1e-12)


def test_a_factor_is_not_reused_for_another_matrix() -> None:
    law = FAMILIES["lkj_corr"].bind([2.0], EVENT)
    u = ir.symbol("u", law.transform().free_axes)
    matrix = law.transform().constrain(u)[0]
    backwards = {axis: 2 - ir.iota(axis) for axis in AXES}
    for other in (matrix * matrix, matrix * as_data(COV), ir.take(matrix, backwards), matrix * as_data(P)):
        factor = ir.cholesky(other, *AXES)
        np.testing.assert_array_equal(*ir.evaluate([factor, *simplify([factor])], [AXES, AXES], {u: P}))
