"""The one table of scalar distributions that drives their tests, with textbook formulas in high precision."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import mpmath as mp
import numpy as np
from mpmath import exp, log, loggamma, mpf, ncdf, npdf, pi, sqrt

from bayesdsl import ir
from bayesdsl.distributions import FAMILIES, Event, Law, simplify

DIGITS = 60


@dataclass(frozen=True)
class Row:
    """`pdf` and `tails` take the point, then the arguments. Only the smaller of the two tails need be precise.

    `cases` maps arguments to points. The first case is an ordinary one, and the others are chosen to be hard.
    """

    name: str
    pdf: Callable[..., Any]
    tails: Callable[..., tuple[Any, Any]]
    cases: Mapping[tuple[Any, ...], Sequence[float]]
    outside: Sequence[float] = ()
    invalid: Sequence[tuple[Any, ...]] = ()

    @property
    def usual(self) -> tuple[Any, ...]:
        return next(iter(self.cases))

    def bind(self, arguments: Sequence[Any]) -> Law:
        """Each argument is an expression, a number, or a tuple for a vector."""
        event = None
        for argument in arguments:
            if isinstance(argument, tuple):
                event = Event(ir.Axis("k", len(argument)), ir.Axis("k", len(argument)))
        values = [ir.data(each, [event.axis]) if isinstance(each, tuple) else each for each in arguments]
        return FAMILIES[self.name].bind(values, event)

    def exact(self, x: float, arguments: Sequence[Any]) -> tuple[Any, Any, Any]:
        """The log density and both log tails."""
        with mp.workdps(DIGITS):
            given = [mpf(x), *([mpf(v) for v in each] if isinstance(each, tuple) else mpf(each) for each in arguments)]
            below, above = self.tails(*given)
            tails = (log(below), mp.log1p(-below)) if below < above else (mp.log1p(-above), log(above))
            return log(self.pdf(*given)), *tails


def at(formula: Callable[[ir.Expr], ir.Expr], points: Sequence[float] | np.ndarray) -> np.ndarray:
    """A formula's values, stabilized as they are in a model. The points are inputs, so no guard is left out."""
    axis = ir.Axis("point", len(points))
    x = ir.symbol("x", [axis])
    return ir.evaluate(ir.stabilize(simplify([formula(x)])), [[axis]], {x: np.asarray(points, dtype=float)})[0]


def with_inputs(row: Row, cases: Sequence[tuple]) -> tuple[Law, dict[ir.Expr, np.ndarray], list[ir.Expr]]:
    """For cases of (x, *arguments): the law of symbols, the values of x and those, and the ones that are continuous."""
    family, axis, size = FAMILIES[row.name], ir.Axis("case", len(cases)), np.size(cases[0][-1])
    event = Event(ir.Axis("k", size), ir.Axis("k", size))
    domains = [family.support, *(each.domain for each in family.parameters)]
    symbols = [ir.symbol("input", [axis, event.axis][: 1 + domain.rank]) for domain in domains]
    values = {symbol: np.array(column, float) for symbol, column in zip(symbols, zip(*cases, strict=True), strict=True)}
    free = [symbol for symbol, domain in zip(symbols, domains, strict=True) if not domain.discrete]
    return family.bind(symbols[1:], event), values, free


def sample(law: Law, count: int, *event_axes: ir.Axis, observed: ir.Expr | None = None) -> np.ndarray:
    axis = ir.Axis("draw", count)
    return ir.evaluate([law.draw([axis], observed)], [[axis, *event_axes]], {}, np.random.default_rng(1))[0]


def assert_follows(draws: np.ndarray, law: Law, points: np.ndarray) -> None:
    """The share of draws up to each point is within five standard errors of the CDF."""
    assert at(law.contains, draws).all()
    cdf = np.exp(at(law.logcdf, points))
    seen = (draws[:, None] <= points).mean(axis=0)
    assert (abs(seen - cdf) <= 5 * np.sqrt(cdf * (1 - cdf) / len(draws)) + 3 / len(draws)).all(), (seen, cdf)


def log_beta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def choose(n, k):
    return exp(loggamma(n + 1) - loggamma(k + 1) - loggamma(n - k + 1))


def tail_integral(log_integrand, start, direction):
    """To infinity, of a log-concave integrand that does not rise much on the way."""
    top = log_integrand(start)
    stride = mpf(2) ** -60
    while log_integrand(start + direction * stride) > top - 50:
        stride *= 2
    cuts = [0, *(stride / 4**k for k in (4, 3, 2, 1, 0))]

    def relative(t):
        with mp.workdps(DIGITS):
            return exp(log_integrand(start + direction * t) - top)

    with mp.workdps(18):
        area = mp.quad(relative, cuts, method="gauss-legendre", maxdegree=4)
    return area * exp(top)


def either_tail(log_integrand, start, is_lower):
    tail = tail_integral(log_integrand, start, -1 if is_lower else 1)
    return (tail, 1 - tail) if is_lower else (1 - tail, tail)


def gamma_tails(a, x):
    if a < 1000:
        return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, mp.inf, regularized=True)
    normaliser = loggamma(a)
    return either_tail(lambda t: a * t - exp(t) - normaliser, log(x), x < a)


def beta_tails(a, b, x, rest):
    if max(a, b) < 1000:
        return mp.betainc(a, b, 0, x, regularized=True), mp.betainc(b, a, 0, rest, regularized=True)
    normaliser = log_beta(a, b)
    return either_tail(lambda t: a * t - (a + b) * mp.log1p(exp(t)) - normaliser, log(x / rest), x * b < rest * a)


def gamma_pdf(x, a, rate):
    return exp(a * log(rate * x) - rate * x - loggamma(a)) / x


def beta_pdf(x, a, b):
    return exp((a - 1) * log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b))


def t_pdf(x, nu, mu, s):
    return exp(-(nu + 1) / 2 * mp.log1p(((x - mu) / s) ** 2 / nu) - log_beta(nu / 2, 0.5)) / (s * sqrt(nu))


def half_t_tails(x, nu, s):
    squared = (x / s) ** 2
    return beta_tails(mpf(0.5), nu / 2, squared / (nu + squared), nu / (nu + squared))


def t_tails(x, nu, mu, s):
    far = half_t_tails(x - mu, nu, s)[1] / 2 if x != mu else mpf(0.5)
    return (far, 1 - far) if x < mu else (1 - far, far)


def symmetric(cdf):
    return lambda x, mu, s: (cdf((x - mu) / s), cdf((mu - x) / s))


def by_hazard(hazard):
    return -mp.expm1(-hazard), exp(-hazard)


def expit(z):
    return 1 / (1 + exp(-z))


def skew_pdf(x, xi, omega, alpha):
    return 2 / omega * npdf((x - xi) / omega) * ncdf(alpha * (x - xi) / omega)


def skew_tails(x, xi, omega, alpha):
    def log_pdf(z):
        return log(skew_pdf(z, 0, 1, alpha))

    z = (x - xi) / omega
    return either_tail(log_pdf, z, log_pdf(z + mpf(1e-9)) > log_pdf(z))


def emg_pdf(x, mu, s, rate):
    return rate * exp(rate * (mu - x) + (rate * s) ** 2 / 2) * ncdf((x - mu) / s - rate * s)


def emg_tails(x, mu, s, rate):
    extra = emg_pdf(x, mu, s, rate) / rate
    return ncdf((x - mu) / s) - extra, ncdf((mu - x) / s) + extra


def wald_tails(x, mu, shape):
    root = sqrt(shape / x)
    extra = exp(2 * shape / mu) * ncdf(-root * (x / mu + 1))
    return ncdf(root * (x / mu - 1)) + extra, ncdf(-root * (x / mu - 1)) - extra


def von_mises_tails(x, mu, kappa):
    def arc(start, end):
        # The density is highest at an end or at the mode, and changes fastest there.
        peaks = [start, end, *(t for t in (mu - 2 * pi, mu, mu + 2 * pi) if start < t < end)]
        top = max(mp.cos(t - mu) for t in peaks)
        cuts = {t + side * mpf(4) ** k / (1 + kappa) for t in peaks for side in (-1, 1) for k in range(6)}
        cuts = sorted({*peaks, *(t for t in cuts if start < t < end)})
        with mp.workdps(20):
            area = mp.quad(lambda t: exp(kappa * (mp.cos(t - mu) - top)), cuts, method="gauss-legendre", maxdegree=3)
        return area * exp(kappa * top) / (2 * pi * mp.besseli(0, kappa))

    return arc(-mpf(np.pi), x), arc(x, mpf(np.pi))


def by_summing(pmf, first, last):
    def tails(x, *arguments):
        terms = {k: pmf(mpf(k), *arguments) for k in range(first, int(last(*arguments)) + 1)}
        return mp.fsum(p for k, p in terms.items() if k <= x), mp.fsum(p for k, p in terms.items() if k > x)

    return tails


def binomial_tails(x, n, p):
    return (mpf(1), mpf(0)) if x == n else beta_tails(x + 1, n - x, p, 1 - p)[::-1]


def beta_binomial_pmf(x, n, a, b):
    return choose(n, x) * exp(log_beta(x + a, n - x + b) - log_beta(a, b))


def neg_binomial_pmf(x, mu, phi):
    return choose(x + phi - 1, x) * (mu / (mu + phi)) ** x * exp(-phi * mp.log1p(mu / phi))


def ordinal(name, cdf):
    def pmf(x, eta, cutpoints):
        low, high = ([-mp.inf, *cutpoints, mp.inf][int(x) + k] - eta for k in (-1, 0))
        return cdf(high) - cdf(low) if low < 0 else cdf(-low) - cdf(-high)

    cases = {(0.3, (-1.0, 0.5, 2.0)): [1, 2, 3, 4], (0.0, (0.0,)): [1, 2]}
    cases |= {(eta, (0.0, 1.0)): [1, 2, 3] for eta in (-800.0, -40.0, 40.0, 800.0)}
    tails = by_summing(pmf, 1, lambda _, cutpoints: len(cutpoints) + 1)
    return Row(name, pmf, tails, cases, outside=[0, 1.5, 5], invalid=[(0.0, (1.0, 0.0, 2.0))])


SPREAD = {(1.0, 2.0): [-3, 0.5, 1, 4], (0.0, 1.0): [-1e6, -800, -40, -9, 0, 9, 40, 800, 1e6], (1e9, 1e-3): [1e9 + 0.5]}
SCALES = {(2.0,): [0.3, 1, 2, 5], (1.0,): [0, 1e-200, 1e-9, 9, 40, 1e6]}
NOT_POSITIVE = [-1, 0]
BAD_PAIRS = [(1.0, 0.0), (1.0, -2.0)]
BAD_SHAPES = [*BAD_PAIRS, (0.0, 1.0), (-1.5, 1.0)]
BAD_SCALES = [(0.0,), (-1.0,)]

ROWS = (
    Row("normal", npdf, symmetric(ncdf), SPREAD, invalid=BAD_PAIRS),
    Row(
        "student_t",
        t_pdf,
        t_tails,
        {
            (4.0, 1.0, 2.0): [-5, 0.5, 1, 6],
            (2.0, 0.0, 1.0): [-1e150, -1e8, -1e-9, 3, 1e30],
            (1e-3, 0.0, 1.0): [-1e9, 0.01, 3],
            (1e7, 0.0, 1.0): [-40, 0.5, 2],
            (1e18, 0.0, 1.0): [-40, -1, 1.8, 9],
        },
        invalid=[(0.0, 0.0, 1.0), (-3.0, 0.0, 1.0), (3.0, 0.0, -1.0)],
    ),
    Row(
        "cauchy",
        lambda x, m, s: t_pdf(x, mpf(1), m, s),
        symmetric(lambda z: mp.atan2(1, -z) / pi),
        SPREAD,
        (),
        BAD_PAIRS,
    ),
    Row(
        "laplace",
        lambda x, m, s: exp(-abs(x - m) / s) / (2 * s),
        symmetric(lambda z: exp(z) / 2 if z < 0 else 1 - exp(-z) / 2),
        SPREAD,
        invalid=BAD_PAIRS,
    ),
    Row(
        "logistic", lambda x, m, s: expit((x - m) / s) * expit((m - x) / s) / s, symmetric(expit), SPREAD, (), BAD_PAIRS
    ),
    Row(
        "skew_normal",
        skew_pdf,
        skew_tails,
        {(1.0, 2.0, 3.0): [0, 1, 2, 5], (0.0, 1.0, 0.0): [-1, 40], (0.0, 1.0, -50.0): [-40, -1, -1e-3, 0.02, 3]},
        invalid=[(0.0, -1.0, 1.0)],
    ),
    Row(
        "gumbel",
        lambda x, m, s: exp((m - x) / s - exp((m - x) / s)) / s,
        lambda x, m, s: by_hazard(exp((m - x) / s))[::-1],
        {(1.0, 2.0): [-2, 0.5, 1, 6], (0.0, 1.0): [-30, -7, 39, 41, 800]},
        invalid=BAD_PAIRS,
    ),
    Row(
        "exp_mod_normal",
        emg_pdf,
        emg_tails,
        {
            (1.0, 2.0, 0.5): [-2, 1, 3, 9],
            (0.0, 1.0, 1.0): [-300, -40, 40, 1e5],
            (0.0, 1.0, 1e6): [-9, 0, 9],
            (0.0, 1e-6, 1.0): [-1e-6, 0.1, 3],
        },
        invalid=[(0.0, -1.0, 1.0), (0.0, 1.0, 0.0)],
    ),
    Row(
        "half_normal",
        lambda x, s: 2 * npdf(x, 0, s),
        lambda x, s: (mp.erf(x / s / sqrt(2)), 2 * ncdf(-x / s)),
        SCALES,
        [-1],
        BAD_SCALES,
    ),
    Row(
        "half_cauchy",
        lambda x, s: 2 * t_pdf(x, mpf(1), 0, s),
        lambda x, s: (mp.atan2(x, s) * 2 / pi, mp.atan2(s, x) * 2 / pi),
        SCALES,
        [-1],
        BAD_SCALES,
    ),
    Row(
        "half_student_t",
        lambda x, nu, s: 2 * t_pdf(x, nu, 0, s),
        half_t_tails,
        {(3.0, 2.0): [0.3, 1, 2, 7], (4.0, 1.0): [0, 1e-200, 1e9], (1e12, 1.0): [0.1, 30]},
        [-1],
        BAD_SHAPES,
    ),
    Row("exponential", lambda x, r: r * exp(-r * x), lambda x, r: by_hazard(r * x), SCALES, [-1], BAD_SCALES),
    Row(
        "gamma",
        gamma_pdf,
        lambda x, a, r: gamma_tails(a, r * x),
        {
            (2.0, 0.5): [0.5, 3, 6, 12],
            (1.0, 1.0): [1e-200, 3.6, 900],
            (1e-3, 1.0): [1e-300, 1e-5, 1, 2.4, 2.6, 800],
            (30.5, 1.0): [1e-9, 20, 32, 34, 2000],
            (1e7, 1.0): [5e6, 0.999e7, 1e7, 1.0001e7, 1.01e7],
        },
        NOT_POSITIVE,
        BAD_SHAPES,
    ),
    Row(
        "inv_gamma",
        lambda x, a, s: gamma_pdf(1 / x, a, s) / x**2,
        lambda x, a, s: gamma_tails(a, s / x)[::-1],
        {(3.0, 2.0): [0.3, 0.7, 1, 3], (1e-3, 1e-3): [1e-6, 1, 1e200]},
        NOT_POSITIVE,
        BAD_SHAPES,
    ),
    Row(
        "chi_square",
        lambda x, nu: gamma_pdf(x, nu / 2, 0.5),
        lambda x, nu: gamma_tails(nu / 2, x / 2),
        {(3.0,): [0.5, 2, 4, 9], (1.0,): [1e-100, 3000]},
        NOT_POSITIVE,
        BAD_SCALES,
    ),
    Row(
        "lognormal",
        lambda x, m, s: npdf(log(x), m, s) / x,
        lambda x, m, s: symmetric(ncdf)(log(x), m, s),
        {(0.5, 0.8): [0.4, 1, 2, 6], (0.0, 1.0): [1e-300, 1e-9, 1e9, 1e300]},
        NOT_POSITIVE,
        BAD_PAIRS,
    ),
    Row(
        "weibull",
        lambda x, k, s: k / x * (x / s) ** k * exp(-((x / s) ** k)),
        lambda x, k, s: by_hazard((x / s) ** k),
        {(1.5, 3.0): [0.5, 2, 3, 7], (5.0, 1.0): [1e-200, 1e-3, 9, 1e4], (0.02, 1.0): [1e-100, 1e100]},
        NOT_POSITIVE,
        BAD_SHAPES,
    ),
    Row(
        "loglogistic",
        lambda x, s, k: k / x * (x / s) ** k / (1 + (x / s) ** k) ** 2,
        lambda x, s, k: (1 / (1 + (s / x) ** k), 1 / (1 + (x / s) ** k)),
        {(3.0, 2.5): [1, 2, 3, 8], (1.0, 5.0): [1e-200, 1e200]},
        NOT_POSITIVE,
        BAD_SHAPES,
    ),
    Row(
        "gompertz",
        lambda x, k, r: r * exp(k * x - r / k * mp.expm1(k * x)),
        lambda x, k, r: by_hazard(r / k * mp.expm1(k * x)),
        {(0.3, 0.1): [0.5, 3, 5, 8], (1.0, 1.0): [0, 1e-200, 30], (1e-12, 2.0): [1]},
        [-1],
        BAD_SHAPES,
    ),
    Row(
        "inv_gaussian",
        lambda x, m, k: sqrt(k / (2 * pi * x**3)) * exp(-k * (x - m) ** 2 / (2 * m**2 * x)),
        wald_tails,
        {
            (2.0, 3.0): [0.5, 1.5, 2, 5],
            (1.0, 1.0): [1e-6, 1e4],
            (1.0, 1e6): [0.9, 1, 1.001, 2],
            (1.0, 1e-4): [1e-4, 1e5],
        },
        NOT_POSITIVE,
        BAD_SHAPES,
    ),
    Row(
        "pareto",
        lambda x, m, a: a / x * (m / x) ** a,
        lambda x, m, a: by_hazard(a * log(x / m)),
        {(2.0, 3.0): [2.1, 2.5, 3, 6], (1.0, 5.0): [1, 1 + 1e-12, 1e200]},
        [0, 1.9],
        BAD_SHAPES,
    ),
    Row(
        "uniform",
        lambda x, a, b: 1 / (b - a),
        lambda x, a, b: ((x - a) / (b - a), (b - x) / (b - a)),
        {(-1.0, 3.0): [-0.5, 0, 1, 2.5], (0.0, 1e30): [0, 1e-9, 1e30]},
        [-1.1, 3.1],
        [(1.0, 1.0), (2.0, -2.0)],
    ),
    Row(
        "beta",
        beta_pdf,
        lambda x, a, b: beta_tails(a, b, x, 1 - x),
        {
            (2.0, 3.0): [0.1, 0.3, 0.5, 0.8],
            (0.5, 0.5): [1e-300, 0.5, 1 - 1e-15],
            (1e-3, 1e-3): [1e-100, 0.3, 0.9],
            (400.0, 1.0): [0.01, 0.999],
            (3.0, 1e7): [1e-12, 3e-7, 0.01],
            (1e7, 2e7): [0.3, 0.3333, 0.33334, 0.334],
        },
        [-0.1, 0, 1, 1.1],
        BAD_SHAPES,
    ),
    Row(
        "beta_proportion",
        lambda x, m, k: beta_pdf(x, m * k, (1 - m) * k),
        lambda x, m, k: beta_tails(m * k, (1 - m) * k, x, 1 - x),
        {(0.5, 6.0): [0.1, 0.3, 0.5, 0.8], (0.01, 500.0): [1e-30, 0.99]},
        [0, 1],
        [(0.0, 1.0), (1.2, 1.0), (0.5, -1.0)],
    ),
    Row(
        "von_mises",
        lambda x, m, k: exp(k * mp.cos(x - m)) / (2 * pi * mp.besseli(0, k)),
        von_mises_tails,
        {(0.0, 2.0): [-2, 0, 0.5, 1.5], (3.0, 900.0): [-3.1, 0, 2.9], (-7.0, 0.01): [-3.14, 3]},
        [-3.2, 3.2],
        [(0.0, -1.0)],
    ),
    Row(
        "bernoulli",
        lambda x, p: p if x else 1 - p,
        lambda x, p: (mpf(1), mpf(0)) if x else (1 - p, p),
        {(0.3,): [0, 1], (1e-300,): [0, 1], (0.0,): [0, 1], (1.0,): [0, 1]},
        [-1, 0.5, 2],
        [(-0.1,), (1.1,)],
    ),
    Row(
        "binomial",
        lambda x, n, p: choose(n, x) * p**x * (1 - p) ** (n - x),
        binomial_tails,
        {
            (12, 0.3): [1, 3, 4, 7],
            (0, 0.3): [0],
            (0, 0.0): [0],
            (5, 0.0): [0, 2, 5],
            (5, 1.0): [0, 2, 5],
            (900, 0.01): [0, 450, 899, 900],
            (1e12, 1e-11): [0, 9, 300],
            (1e7, 0.4): [3.9e6, 4e6, 4.002e6],
        },
        [-1, 2.5, 13],
        [(-1, 0.5), (12.5, 0.5), (12, 1.5), (12, -0.5)],
    ),
    Row(
        "beta_binomial",
        beta_binomial_pmf,
        by_summing(beta_binomial_pmf, 0, lambda n, a, b: n),
        {
            (12, 2.0, 3.0): [1, 3, 5, 9],
            (0, 1.0, 1.0): [0],
            (40, 1e17, 3e17): [0, 10, 39],
            (30, 1e-6, 1e-3): [0, 29, 30],
        },
        [-1, 2.5, 13],
        [(-1, 1.0, 1.0), (12, 0.0, 1.0), (12, 1.0, -0.5)],
    ),
    Row(
        "poisson",
        lambda x, r: r**x * exp(-r - loggamma(x + 1)),
        lambda x, r: gamma_tails(x + 1, r)[::-1],
        {
            (3.5,): [0, 2, 4, 8],
            (0.0,): [0, 3],
            (1e-30,): [0, 20],
            (900.0,): [0, 5, 900],
            (1e7,): [0.99e7, 1e7, 1.001e7],
        },
        [-1, 2.5],
        [(-1.0,)],
    ),
    Row(
        "neg_binomial",
        neg_binomial_pmf,
        lambda x, m, k: beta_tails(k, x + 1, k / (m + k), m / (m + k)),
        {
            (4.0, 2.0): [0, 2, 4, 11],
            (4.0, 10.0): [1, 900],
            (4.0, 1e9): [0, 3, 60],
            (4.0, 1e18): [0, 3, 6, 300],
            (500.0, 1e-3): [0, 5, 900],
            (0.0, 2.0): [0, 3],
        },
        [-1, 2.5],
        [*BAD_PAIRS, (-1.0, 1.0)],
    ),
    Row(
        "geometric",
        lambda x, p: p * (1 - p) ** x,
        lambda x, p: (1 - (1 - p) ** (x + 1), (1 - p) ** (x + 1)),
        {(0.3,): [0, 1, 3, 7], (1e-20,): [0, 1e22], (1.0,): [0, 2], (0.9,): [5000]},
        [-1, 2.5],
        [(0.0,), (1.5,)],
    ),
    Row(
        "discrete_uniform",
        lambda x, a, b: 1 / (b - a + 1),
        lambda x, a, b: ((x - a + 1) / (b - a + 1), (b - x) / (b - a + 1)),
        {(-2, 7): [-2, 0, 3, 6], (3, 3): [3]},
        [-3, 0.5, 8],
        [(5, -5), (-2.5, 7)],
    ),
    Row(
        "categorical",
        lambda x, p: p[int(x) - 1],
        by_summing(lambda x, p: p[int(x) - 1], 1, len),
        {((0.2, 0.4, 0.3, 0.1),): [1, 2, 3, 4], ((1e-200, 1.0, 0.0, 1e-100),): [1, 2, 3, 4]},
        [0, 1.5, 5],
        [((0.2, 0.4, 0.3, 0.2),), ((0.5, 0.7, -0.2, 0.0),), ((0.333, 0.333, 0.333, 0.0),)],
    ),
    ordinal("ordered_logistic", expit),
    ordinal("ordered_probit", ncdf),
)
