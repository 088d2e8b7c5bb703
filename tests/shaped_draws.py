"""Draws of known shapes, with the kinds of dependence that samplers leave in them."""

import numpy as np
from scipy import signal, special, stats

ONE_PEAK = {
    "normal": stats.norm(),
    "uniform": stats.uniform(),
    "exponential": stats.expon(),
    "lognormal": stats.lognorm(1.5),
    "spike at zero": stats.gamma(0.3),
    "cauchy": stats.cauchy(),
    "student": stats.t(2.5),
    "pareto": stats.pareto(0.7),
    "flat top": stats.trapezoid(0.1, 0.9),
    "laplace": stats.laplace(1e9, 1e-2),
}


def independent(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.random(count)


def slow(rng: np.random.Generator, count: int) -> np.ndarray:
    """A slow walk: about one effective draw in forty."""
    return special.ndtr(signal.lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.normal(size=count + 200))[200:])


def sticky(rng: np.random.Generator, count: int) -> np.ndarray:
    """Independence Metropolis-Hastings from a proposal that is too narrow, which lingers in the tails."""
    proposals = rng.normal(0, 0.8, count)
    weights, luck = proposals**2 * (1 / 0.8**2 - 1) / 2, np.log(rng.random(count))
    held, chain = 0, []
    for at in range(count):
        held = at if luck[at] < weights[at] - weights[held] else held
        chain.append(held)
    return special.ndtr(proposals[chain])


def rejecting(rng: np.random.Generator, count: int) -> np.ndarray:
    """A walk that stays where it is three steps in four."""
    walk = special.ndtr(signal.lfilter([0.8], [1, -0.6], rng.normal(size=count + 20))[20:])
    return walk[np.cumsum(rng.random(count) < 0.25) - 1]


DEPENDENCE = (independent, slow, sticky, rejecting)


def mixture(rng: np.random.Generator, count: int, centres: list[float], shares: list[float]) -> np.ndarray:
    return rng.choice(centres, count, p=shares) + rng.normal(size=count)
