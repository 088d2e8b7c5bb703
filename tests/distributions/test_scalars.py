"""Every row of the table: values, gradients, draws and transforms."""

import mpmath as mp
import numpy as np
import pytest
from distribution_table import ROWS, Row, assert_follows, at, sample, with_inputs

from bayesdsl import ir
from bayesdsl.distributions import FAMILIES, Law, censored_logpdf, truncated

every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
continuous_rows = pytest.mark.parametrize(
    "row", [row for row in ROWS if not FAMILIES[row.name].support.discrete], ids=lambda row: row.name
)
METHODS = ("logpdf", "logcdf", "logccdf")
DRAWS = 20_000


def test_every_scalar_family_has_a_row() -> None:
    scalar = {name for name, family in FAMILIES.items() if family.rank == 0}
    assert {row.name for row in ROWS} == scalar - {"flat"}


@every_row
def test_density_and_tails_match_high_precision(row: Row) -> None:
    for arguments, points in row.cases.items():
        law = row.bind(arguments)
        exact = np.array([[float(value) for value in row.exact(x, arguments)] for x in points])
        # With shapes or counts in the millions, terms of 1e8 cancel.
        is_huge = any(np.ndim(each) == 0 and 1e7 <= each <= 2e7 for each in arguments)
        axis = ir.Axis("point", len(points))
        as_data = ir.value_of(law.logpdf(ir.data(points, [axis])), [axis])
        np.testing.assert_allclose(as_data, exact[:, 0], rtol=1e-7 if is_huge else 1e-9, atol=1e-14)
        for method, expected in zip(METHODS, exact.T, strict=True):
            np.testing.assert_allclose(
                at(getattr(law, method), points),
                expected,
                rtol=1e-7 if is_huge else 1e-9,
                atol=1e-14 if method == "logpdf" else 1e-300,
                err_msg=f"{method} of {arguments} at {points}",
            )


@every_row
def test_outside_the_support_nothing_is_possible(row: Row) -> None:
    law = row.bind(row.usual)
    assert at(law.contains, row.cases[row.usual]).all()
    assert not at(law.contains, [*row.outside, np.inf, -np.inf, np.nan]).any()
    assert (at(law.logpdf, row.outside) == -np.inf).all()
    assert at(law.logcdf, [-np.inf, np.inf]).tolist() == [-np.inf, 0]
    assert at(law.logccdf, [-np.inf, np.inf]).tolist() == [0, -np.inf]
    np.testing.assert_allclose(np.exp(at(law.logcdf, row.outside)) + np.exp(at(law.logccdf, row.outside)), 1)


@every_row
def test_invalid_arguments_never_give_a_number(row: Row) -> None:
    def breaches(law: Law) -> list[str]:
        held = [ir.value_of(each.holds, ir.in_order(each.holds.axes)).all() for each in law.requirements]
        return [each.must for each, holds in zip(law.requirements, held, strict=True) if not holds]

    assert not breaches(row.bind(row.usual))
    assert row.invalid
    for arguments in row.invalid:
        law = row.bind(arguments)
        assert breaches(law)
        for method in METHODS:
            assert not (at(getattr(law, method), row.cases[row.usual]) > -np.inf).any(), (method, arguments)
        assert np.isnan(sample(law, 3)).all()


def slopes(row: Row, arguments: tuple, points: list[float], formula) -> list[tuple[np.ndarray, np.ndarray]]:
    """The gradient at each point, and its estimate by differences, in x and in every continuous argument."""
    law, values, free = with_inputs(row, [(x, *arguments) for x in points])
    x, size = next(iter(values)), np.size(arguments[-1])
    (axis,), (result,) = x.axes, ir.stabilize([formula(law, x)])
    gradients = ir.evaluate(ir.gradient(ir.sum(result, axis), free), [each.layout for each in free], values)
    pairs = []
    for symbol, gradient in zip(free, gradients, strict=True):
        # A vector moves in a direction that keeps its sum.
        direction = np.array([1.0, -1.0, *[0.0] * size][:size]) if gradient.ndim == 2 else 1.0
        step = 1e-5 * np.where(values[symbol] == 0, 1, abs(values[symbol])) if gradient.ndim == 1 else 1e-6
        ahead, behind = (
            ir.evaluate([result], [[axis]], values | {symbol: values[symbol] + side * step * direction})[0]
            for side in (1, -1)
        )
        is_finite = np.isfinite(ahead) & np.isfinite(behind)
        along = gradient @ direction if gradient.ndim == 2 else gradient
        pairs.append(
            (along[is_finite], (ahead[is_finite] - behind[is_finite]) / (2 * step * np.ones(len(points)))[is_finite])
        )
    return pairs


@every_row
def test_gradients_in_every_argument_match_differences(row: Row) -> None:
    points = row.cases[row.usual]
    formulas = [
        Law.logpdf,
        Law.logcdf,
        Law.logccdf,
        lambda law, x: truncated(law, ir.const(points[0] - 0.01), ir.const(points[-1] + 0.01)).logpdf(x),
        lambda law, x: censored_logpdf(law, x, end=x + 1),
    ]
    for index, formula in enumerate(formulas):
        for gradient, difference in slopes(row, row.usual, points, formula):
            np.testing.assert_allclose(gradient, difference, rtol=1e-5, atol=1e-5, err_msg=f"formula {index}")


@continuous_rows
def test_slope_of_each_tail_is_the_hazard_far_out_too(row: Row) -> None:
    for arguments, points in row.cases.items():
        law = row.bind(arguments)
        logpdf = at(law.logpdf, points)
        for tail, sign in ((law.logcdf, 1), (law.logccdf, -1)):
            values = at(tail, points)
            # Where the logs are huge their difference is itself imprecise, and at the support's ends there is a corner.
            usable = (abs(values) < 1e6) & (values < 0) & (np.abs(points) < 1e150)
            slope = at(lambda x, tail=tail: ir.gradient(ir.sum(ir.stabilize([tail(x)])[0], *x.axes), [x])[0], points)
            expected = sign * np.exp(logpdf[usable] - values[usable])
            np.testing.assert_allclose(slope[usable], expected, rtol=1e-6, err_msg=f"{arguments} at {points}")


@every_row
def test_draws_follow_the_cdf(row: Row) -> None:
    for arguments, points in row.cases.items():
        law = row.bind(arguments)
        draws = sample(law, DRAWS)
        # A few laws put real mass beyond the largest double.
        if np.isinf(draws).any():
            assert at(law.logccdf, [1e300])[0] > np.log(0.1 / DRAWS)
            draws = np.clip(draws, -1e305, 1e305)
        assert_follows(draws, law, np.array(points, dtype=float))


@every_row
def test_truncation_is_normalised_and_its_draws_follow_it(row: Row) -> None:
    points = np.array(row.cases[row.usual], dtype=float)
    law, low, high = row.bind(row.usual), points[1], points[-2] if len(points) > 2 else points[-1]
    exact = {x: [mp.exp(each) for each in row.exact(x, row.usual)] for x in points}
    before = exact[low][1] - (exact[low][0] if law.discrete else 0)
    for lower, upper in ((low, np.inf), (-np.inf, high), (low, high)):
        start, end = before if lower == low else 0, exact[high][1] if upper == high else 1
        cut = truncated(law, ir.const(lower), ir.const(upper))
        pdf = [float(exact[x][0] / (end - start)) if lower <= x <= upper else 0 for x in points]
        cdf = np.clip([float((exact[x][1] - start) / (end - start)) for x in points], 0, 1)
        np.testing.assert_allclose(np.exp(at(cut.logpdf, points)), pdf, rtol=1e-10)
        np.testing.assert_allclose(np.exp(at(cut.logcdf, points)), cdf, atol=1e-12)
        np.testing.assert_allclose(np.exp(at(cut.logccdf, points)), 1 - cdf, atol=1e-12)
    assert_follows(sample(cut, 400), cut, np.linspace(low, high, 5))


@every_row
def test_quantile_inverts_the_tails(row: Row) -> None:
    for arguments, points in list(row.cases.items())[:2]:
        law = row.bind(arguments)
        below, above = at(law.logcdf, points), at(law.logccdf, points)
        # In a gap or a deep trough, many points share one CDF.
        is_distinct = at(law.logpdf, points) > np.minimum(below, above) - 25 - np.log1p(np.abs(points))
        inside = np.array(points, dtype=float)[np.isfinite(below) & np.isfinite(above) & is_distinct]

        def round_trip(x: ir.Expr, law: Law = law) -> ir.Expr:
            # A count owns a whole step of the CDF, so it is found from just inside that step.
            logcdf, logccdf = law.tails(x)
            return (
                law.quantile(logcdf * (1 + 1e-9), logccdf * (1 - 1e-9))
                if law.discrete
                else law.quantile(logcdf, logccdf)
            )

        np.testing.assert_allclose(at(round_trip, inside), inside, rtol=1e-8, atol=1e-12, err_msg=str(arguments))


@every_row
def test_censoring_of_each_kind(row: Row) -> None:
    law, points = row.bind(row.usual), row.cases[row.usual]
    x, end = points[0], points[1]
    (pdf, below, above), end_below = (
        (mp.exp(each) for each in row.exact(x, row.usual)),
        mp.exp(row.exact(end, row.usual)[1]),
    )
    atom = pdf if law.discrete else 0
    axis = ir.Axis("row", 5)
    known = censored_logpdf(
        law,
        ir.data([x] * 5, [axis]),
        right=ir.data([0, 1, 0, 0, 0], [axis]),
        left=ir.data([0, 0, 1, 0, 0], [axis]),
        end=ir.data([x, x, x, end, np.nan], [axis]),
    )
    expected = [pdf, above + atom, below, end_below - below + atom, above + atom]
    np.testing.assert_allclose(np.exp(ir.value_of(known, [axis])), [float(each) for each in expected], rtol=1e-10)


@continuous_rows
def test_transform_keeps_all_the_mass(row: Row) -> None:
    law = row.bind(row.usual)
    transform, points = law.transform(), row.cases[row.usual]

    def on_free_scale(u: ir.Expr) -> ir.Expr:
        x, log_jacobian = transform.constrain(u)
        return law.logpdf(x) + log_jacobian

    np.testing.assert_allclose(
        at(lambda x: transform.constrain(transform.unconstrain(x))[0], points), points, atol=1e-12
    )
    t = np.linspace(-18, 18, 36_001)
    assert np.trapezoid(
        np.exp(np.nan_to_num(at(on_free_scale, np.sinh(t)), nan=-np.inf)) * np.cosh(t), t
    ) == pytest.approx(1, abs=1e-5)


@continuous_rows
def test_standard_form_gives_the_same_density(row: Row) -> None:
    law = row.bind(row.usual)
    if law.location_scale is None:
        assert law.standard is None
        return
    (location, scale), points = law.location_scale, [-1.0, 0.2, 1.5]

    def as_written(u: ir.Expr) -> ir.Expr:
        x, log_jacobian = law.transform().constrain(u)
        return law.logpdf(x) + log_jacobian

    standardised = at(lambda u: law.standard.logpdf((u - location) / scale) - ir.log(scale), points)
    np.testing.assert_allclose(standardised, at(as_written, points), rtol=1e-12)
