"""Families of random problems. Hard shapes are written with `target +=`, so that the prior does not give them away."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from random_problems.answers import (
    LEVELS,
    Answer,
    Problem,
    elements,
    hierarchy,
    of_cdf,
    of_coarse_grid,
    of_distribution,
    of_grid,
    of_log_grid,
)


def between(rng: Generator, low: float, high: float, size: int | tuple[int, ...] | None = None) -> np.ndarray:
    """Uniform in the logarithm."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def count(rng: Generator, low: int, high: int) -> int:
    return int(between(rng, low, high + 1))


def modes(rng: Generator) -> Problem:
    """Two to five normal or skewed modes, 6 to 60 standard deviations apart; in a third of them one holds 0.1%."""
    size, peaks = count(rng, 1, 50), int(rng.integers(2, 6))
    shares = rng.dirichlet(np.ones(peaks))
    if rng.random() < 1 / 3:
        shares = np.append(0.999 * shares[1:] / shares[1:].sum(), 0.001)
    centres = rng.standard_normal((peaks, size)) * between(rng, 6, 60) / np.sqrt(2 * size)
    widths = between(rng, 0.5, 2, (peaks, size))
    skewed = rng.random() < 0.3
    law = (stats.gumbel_r if skewed else stats.norm)(centres, widths)
    terms = [
        f"log({shares[k]}) + sum(logpdf({'gumbel' if skewed else 'normal'}(centre{k}, width{k}), x))"
        for k in range(peaks)
    ]
    data = {f"{name}{k}": values[k] for name, values in (("centre", centres), ("width", widths)) for k in range(peaks)}
    answers = [
        of_cdf(lambda x, j=j: shares @ law.dist.cdf(x, centres[:, j], widths[:, j]), 400, shares @ law.mean()[:, j])
        for j in range(size)
    ]
    model = f"x[1:{size}] ~ uniform(-500, 500)" if rng.random() < 0.3 else f"x[1:{size}] ~ flat()"
    return Problem(f"{model}\ntarget += log_sum_exp([{', '.join(terms)}])", elements("x", answers), data)


def signs(rng: Generator) -> Problem:
    """Up to three unknowns seen only through their squares, so up to eight modes, among others seen directly."""
    squared, plain = int(rng.integers(1, 4)), count(rng, 1, 30)
    seen, noise, prior = between(rng, 1, 25, squared), float(between(rng, 0.2, 2)), rng.uniform(0, 0.9)
    grid = np.linspace(-12, 12, 240_001)
    answers = [of_log_grid(grid, -0.5 * ((grid - prior) / 1.5) ** 2 - 0.5 * ((y - grid**2) / noise) ** 2) for y in seen]
    other = rng.standard_normal(plain)
    model = f"""
        x[1:{squared}] ~ normal({prior}, 1.5); seen ~ normal(x^2, {noise})
        b[1:{plain}] ~ normal(0, 1); other ~ normal(b, 1)"""
    rest = [of_distribution(stats.norm(y / 2, np.sqrt(0.5))) for y in other]
    return Problem(model, elements("x", answers) | elements("b", rest), {"seen": seen, "other": other})


def funnels(rng: Generator) -> Problem:
    """Neal's funnel under weak data, as a hierarchy or hidden in a `target +=`."""
    hidden = rng.random() < 0.3
    size, spread, noise = count(rng, 1, 9 if hidden else 49), rng.uniform(1, 3), float(between(rng, 1, 30))
    y = rng.normal(0, noise, size)
    v = np.linspace(-8 * spread, 8 * spread, 4001)
    total = np.exp(v) + noise**2
    log_density = -0.5 * (v / spread) ** 2 - size / 2 * np.log(total) - (y @ y) / 2 / total
    weights, pull = special.softmax(log_density), np.exp(v) / total
    effects = [
        of_cdf(
            lambda x, m=each * pull: weights @ special.ndtr((x - m) / noise / np.sqrt(pull)), 1e4, each * weights @ pull
        )
        for each in y
    ]
    prior = f"x[1:{size}] ~ normal(0, exp(v / 2))"
    if hidden:
        prior = f"x[1:{size}] ~ flat(); target += -0.5 * x^2 * exp(-v) - v / 2"
    model = f"v ~ normal(0, {spread}); {prior}; y ~ normal(x, {noise})"
    return Problem(model, {"v": of_log_grid(v, log_density)} | elements("x", effects), {"y": y})


def heavy_tails(rng: Generator) -> Problem:
    """Student's t with 1 to 6 degrees of freedom, in each unknown on its own or in all together."""
    size, freedom = count(rng, 1, 50), float(between(rng, 1, 6))
    centre, width = rng.normal(0, 5, size), between(rng, 0.1, 10, size)
    term = f"{-(freedom + 1) / 2} * log1p(z^2 / {freedom})"
    if rng.random() < 0.5:
        term = f"{-(freedom + size) / 2} * log1p(sum(z^2) / {freedom})"
    answers = [
        of_distribution(stats.t(freedom, *each), has_mean=freedom > 4) for each in zip(centre, width, strict=True)
    ]
    model = f"x[1:{size}] ~ flat(); z = (x - centre) / width; target += {term}"
    return Problem(model, elements("x", answers), {"centre": centre, "width": width})


def bananas(rng: Generator) -> Problem:
    """One or several unknowns that follow the square of another, among up to 45 that do not."""
    followers, plain = count(rng, 1, 4), count(rng, 1, 45)
    bend, width = between(rng, 0.1, 2, followers), between(rng, 0.3, 2, followers)
    x = np.linspace(-8, 8, 8001)
    weights = special.softmax(-0.5 * x**2)
    answers = [
        of_cdf(lambda y, b=b, s=s: weights @ special.ndtr((y - b * x**2) / s), 500, b)
        for b, s in zip(bend, width, strict=True)
    ]
    model = f"""
        x ~ normal(0, 1); y[1:{followers}] ~ flat(); target += -0.5 * ((y - bend * x^2) / width)^2
        b[1:{plain}] ~ flat(); target += -0.5 * (b - x)^2"""
    rest = elements("b", [of_distribution(stats.norm(0, np.sqrt(2)))] * plain)
    return Problem(
        model, {"x": of_distribution(stats.norm())} | elements("y", answers) | rest, {"bend": bend, "width": width}
    )


def cliffs(rng: Generator) -> Problem:
    """The maxima of uniform samples, steps in the density, or a normal cut by a slanting wall."""
    kind, size = rng.integers(3), count(rng, 1, 20)
    if kind == 0:
        rows, top = int(rng.integers(2, 12)), float(between(rng, 0.1, 1000))
        y = rng.uniform(0, top, (size, rows))
        grids = y.max(axis=1)[:, None] + 80 * top * np.linspace(0, 1, 40_001) ** 3
        answers = [of_log_grid(grid, -grid / (2 * top) - rows * np.log(grid)) for grid in grids]
        model = f"x[unit] ~ exponential({1 / (2 * top)}); y ~ uniform(0, x[unit])"
        return Problem(model, elements("x", answers), {"unit": np.repeat(np.arange(1, size + 1), rows), "y": y.ravel()})
    grid = np.linspace(-9, 9, 180_001)
    if kind == 1:
        edge, fall = rng.normal(0, 1, size).round(3), between(rng, 0.5, 6, size)
        answers = [of_log_grid(grid, -0.5 * grid**2 - h * (grid > c)) for c, h in zip(edge, fall, strict=True)]
        model = f"x[1:{size}] ~ normal(0, 1); target += -fall * (x > edge)"
        return Problem(model, elements("x", answers), {"edge": edge, "fall": fall})
    slant, edge = rng.standard_normal(size + 1), rng.uniform(-1, 2.5)
    slant /= np.linalg.norm(slant)
    answers = [
        of_log_grid(grid, -0.5 * grid**2 + special.log_ndtr((c * grid - edge) / np.sqrt(1 - c**2))) for c in slant
    ]
    model = f"x[1:{size + 1}] ~ normal(0, 1); target += 0 if dot(slant, x) > {edge} else -inf"
    return Problem(model, elements("x", answers), {"slant": slant})


def skew(rng: Generator) -> Problem:
    """Rates and risks after few events, or a skew normal along a random direction."""
    kind, size, shape = rng.integers(3), count(rng, 1, 50), float(between(rng, 0.3, 3))
    if kind == 0:
        years = between(rng, 0.5, 20, size)
        events = rng.poisson(0.2 * years)
        answers = [
            of_distribution(stats.gamma(shape + y, scale=1 / (1 + t))) for y, t in zip(events, years, strict=True)
        ]
        model = f"x[1:{size}] ~ gamma({shape}, 1); events ~ poisson(x * years)"
        return Problem(model, elements("x", answers), {"events": events, "years": years})
    if kind == 1:
        patients = between(rng, 5, 500, size).astype(int)
        events = rng.binomial(patients, 0.01)
        answers = [of_distribution(stats.beta(shape + y, 1 + n - y)) for y, n in zip(events, patients, strict=True)]
        model = f"x[1:{size}] ~ beta({shape}, 1); events ~ binomial(patients, x)"
        return Problem(model, elements("x", answers), {"events": events, "patients": patients})
    slant = rng.standard_normal(size)
    slant *= between(rng, 2, 20) / np.linalg.norm(slant)
    answers = [of_distribution(stats.skewnorm(c / np.sqrt(1 + slant @ slant - c**2))) for c in slant]
    model = f"x[1:{size}] ~ normal(0, 1); target += logcdf(normal(0, 1), dot(slant, x))"
    return Problem(model, elements("x", answers), {"slant": slant})


def _effects(rng: Generator, centre: float) -> tuple[np.ndarray, str]:
    groups = count(rng, 3, 100)
    effects = rng.normal(centre, between(rng, 0.05, 1.5), groups)
    return effects, f"mu ~ normal(0, 2); tau ~ half_normal(1.5); a[1:{groups}] ~ normal(mu, tau)\n"


def measured_groups(rng: Generator) -> Problem:
    """3 to 100 groups, each measured weakly or strongly, with normal or (in a third) Student t errors."""
    effects, prior = _effects(rng, 0.5)
    error = between(rng, 0.1, 5) * between(rng, 0.6, 1.6, len(effects))
    robust = rng.random() < 1 / 3
    law = stats.t(4) if robust else stats.norm()
    y = effects + error * law.rvs(len(effects), random_state=rng)
    answers = hierarchy(lambda a: law.logpdf((y[:, None] - a) / error[:, None]), 2, 1.5)
    return Problem(
        prior + f"y ~ {'student_t(4, ' if robust else 'normal('}a, error)", answers, {"y": y, "error": error}
    )


def counted_groups(rng: Generator) -> Problem:
    """3 to 100 groups with binomial or Poisson counts, from almost none to hundreds."""
    effects, prior = _effects(rng, rng.uniform(-3, 0))
    n = np.ceil(between(rng, 3, 300) * between(rng, 0.3, 3, len(effects)))
    if rng.random() < 0.5:
        y = rng.binomial(n.astype(int), special.expit(effects))
        answers = hierarchy(lambda a: y[:, None] * a - n[:, None] * np.logaddexp(0, a), 2, 1.5)
        return Problem(prior + "y ~ binomial(n, inv_logit(a))", answers, {"y": y, "n": n})
    y = rng.poisson(n * np.exp(effects))
    answers = hierarchy(lambda a: y[:, None] * a - n[:, None] * np.exp(a), 2, 1.5)
    return Problem(prior + "y ~ poisson(n * exp(a))", answers, {"y": y, "n": n})


def separation(rng: Generator) -> Problem:
    """One to ten logistic regressions, each on a predictor that splits its outcomes perfectly."""
    units, rows, prior = count(rng, 1, 10), count(rng, 6, 40), float(between(rng, 2, 25))
    x = rng.standard_normal((units, rows))
    y = x > np.quantile(x, rng.uniform(0.25, 0.75), axis=1, keepdims=True)
    grid = prior * np.sinh(np.linspace(-4, 4, 1201)) / 4
    intercepts, slopes = [], []
    for xs, ys in zip(x, y, strict=True):
        joint = -0.5 * (grid[:, None] ** 2 + grid**2) / prior**2
        for value, sign in zip(xs, np.where(ys, 1, -1), strict=True):
            joint -= np.logaddexp(0, -sign * (grid[:, None] + grid * value))
        density = np.exp(joint - joint.max())
        intercepts.append(of_grid(grid, np.trapezoid(density, grid, axis=1)))
        slopes.append(of_grid(grid, np.trapezoid(density, grid, axis=0)))
    model = (
        f"a[unit] ~ normal(0, {prior}); b[unit] ~ normal(0, {prior})\ny ~ bernoulli(inv_logit(a[unit] + b[unit] * x))"
    )
    data = {"unit": np.repeat(np.arange(1, units + 1), rows), "x": x.ravel(), "y": y.ravel().astype(int)}
    return Problem(model, elements("a", intercepts) | elements("b", slopes), data)


def bad_scales(rng: Generator) -> Problem:
    """A linear regression on nearly collinear predictors, in units from 1e-9 to 1e9, with few or many rows."""
    size = count(rng, 1, 49)
    rows = size + count(rng, 8, 500)
    plain = rng.standard_normal((rows, 1)) + between(rng, 1e-3, 1) * rng.standard_normal((rows, size))
    units, unit = between(rng, 1e-4, 1e4, size), between(rng, 1e-9, 1e9)
    y = unit * (plain @ rng.standard_normal(size) + rng.standard_normal(rows))
    fit, squares = np.linalg.lstsq(plain, y)[:2]
    freedom = rows - size - 1
    errors = np.sqrt(np.diag(np.linalg.inv(plain.T @ plain)) * squares[0] / freedom)
    answers = [of_distribution(stats.t(freedom, *each)) for each in zip(fit / units, errors / units, strict=True)]
    variance = of_distribution(stats.invgamma(freedom / 2, scale=squares[0] / 2))
    mean = np.sqrt(squares[0] / 2) * np.exp(special.gammaln((freedom - 1) / 2) - special.gammaln(freedom / 2))
    model = f"b[1:{size}] ~ flat(); sigma ~ flat(lower=0); y ~ normal(X @ b, sigma)"
    sigma = Answer(np.sqrt(variance.quantiles), float(mean))
    return Problem(model, elements("b", answers) | {"sigma": sigma}, {"X": plain * units, "y": y})


CURVES = {
    "max(x - k, 0)": lambda x, k: np.maximum(x - k, 0),
    "5 * (x > k)": lambda x, k: 5.0 * (x > k),
    "5 * x / (k + x)": lambda x, k: 5 * x / (k + x),
    "5 * exp(-x / k)": lambda x, k: 5 * np.exp(-x / k),
    "5 * inv_logit(2 * (x - k))": lambda x, k: 5 * special.expit(2 * (x - k)),
    "5 * exp(-(x - k)^2)": lambda x, k: 5 * np.exp(-((x - k) ** 2)),
    "sin(k * x / 4)": lambda x, k: np.sin(k * x / 4),
}


def curves(rng: Generator) -> Problem:
    """A knot, threshold, half dose, decay, peak or frequency, which the data show clearly, faintly or not at all."""
    formula = list(CURVES)[rng.integers(len(CURVES))]
    x, has_line = np.sort(rng.uniform(0.01, 10, count(rng, 15, 300))).round(2), rng.random() < 0.6
    strength, prior = rng.uniform(0, 8) / np.sqrt(len(x)) * (rng.random() < 0.7), float(between(rng, 2, 20))
    y = 1 + 0.5 * x * has_line + strength * CURVES[formula](x, rng.uniform(1, 9)) + rng.standard_normal(len(x))
    # Given the knot and the spread the coefficients are normal. No cell of the knot's grid has an x inside it.
    edges, spreads = np.linspace(0, 10, 4001), np.geomspace(0.2, 5, 161)
    knots = (edges[1:] + edges[:-1]) / 2
    design = np.stack(np.broadcast_arrays(1.0, CURVES[formula](x, knots[:, None]), *[x] * has_line), axis=2)
    left, values, right = np.linalg.svd(prior * design, full_matrices=False)
    seen, totals = (y @ left)[:, None], values[:, None] ** 2 + spreads[:, None] ** 2
    joint = -0.5 * (np.log(totals) + seen**2 / totals).sum(axis=2) - (len(x) - values.shape[1]) * np.log(spreads)
    joint -= 0.5 * (y @ y - (seen**2).sum(axis=2)) / spreads**2 + 0.5 * (spreads / 3) ** 2
    weights = special.softmax(joint + np.log(spreads))
    means = prior * (values[:, None] * seen / totals) @ right
    sds = prior * np.sqrt((spreads[:, None] ** 2 / totals) @ right**2)
    of_knot, kept = weights.sum(axis=1), weights > 1e-10
    masses = weights[kept]
    answers = {
        "k": Answer(np.interp(LEVELS, np.append(0, of_knot.cumsum()), edges), of_knot @ knots),
        "s": of_coarse_grid(spreads, weights.sum(axis=0) / spreads),
    }
    for name, mean, sd in zip("acb", means[kept].T, sds[kept].T, strict=False):
        answers[name] = of_cdf(lambda v, m=mean, s=sd: masses @ special.ndtr((v - m) / s), 200, masses @ mean)
    # In a third, the same prior is written so that the amplitude cannot be integrated out.
    amplitude = (
        f"u ~ uniform(0, 1); c = {prior} * normal_quantile(u)" if rng.random() < 1 / 3 else f"c ~ normal(0, {prior})"
    )
    slope, line = (f"b ~ normal(0, {prior})", " + b * x") if has_line else ("", "")
    model = f"""a ~ normal(0, {prior}); k ~ uniform(0, 10); s ~ half_normal(3); {amplitude}
        y ~ normal(a + c * {formula}{line}, s); {slope}"""
    return Problem(model, answers, {"x": x, "y": y})


FAMILIES: tuple[Callable[[Generator], Problem], ...] = (
    modes,
    signs,
    funnels,
    heavy_tails,
    bananas,
    cliffs,
    skew,
    measured_groups,
    counted_groups,
    separation,
    bad_scales,
    curves,
)
