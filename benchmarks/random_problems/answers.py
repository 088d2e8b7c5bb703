"""Exact marginal distributions, from closed forms or quadrature, with no use of bayesdsl."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import fft, integrate, interpolate, optimize

LEVELS = np.array([0.001, 0.05, 0.5, 0.95, 0.999])


@dataclass(frozen=True)
class Answer:
    """An unknown's quantiles at LEVELS, and its mean unless its tails are too heavy for a standard error."""

    quantiles: np.ndarray
    mean: float | None


@dataclass(frozen=True)
class Problem:
    model: str
    answers: dict[str, Answer]
    data: dict[str, Any] = field(default_factory=dict)


def of_distribution(law: Any, *, has_mean: bool = True) -> Answer:
    return Answer(law.ppf(LEVELS), float(law.mean()) if has_mean else None)


def of_cdf(cdf: Callable[[float], float], reach: float, mean: float | None) -> Answer:
    roots = [optimize.brentq(lambda x, p=p: cdf(x) - p, -reach, reach, xtol=1e-13, maxiter=500) for p in LEVELS]
    return Answer(np.array(roots), mean)


def of_grid(grid: np.ndarray, density: np.ndarray, *, has_mean: bool = True) -> Answer:
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    mean = integrate.trapezoid(grid * density, grid) / cdf[-1]
    return Answer(np.interp(LEVELS, cdf / cdf[-1], grid), float(mean) if has_mean else None)


def of_log_grid(grid: np.ndarray, log_density: np.ndarray, *, has_mean: bool = True) -> Answer:
    return of_grid(grid, np.exp(log_density - log_density.max()), has_mean=has_mean)


def of_coarse_grid(grid: np.ndarray, density: np.ndarray) -> Answer:
    """A few points to a standard deviation give a smooth density's integral exactly, but not its quantiles."""
    fine = np.linspace(grid[0], grid[-1], 20 * len(grid))
    return of_grid(fine, np.maximum(interpolate.CubicSpline(grid, density)(fine), 0))


def elements(name: str, answers: list[Answer]) -> dict[str, Answer]:
    return {f"{name}[{index}]": answer for index, answer in enumerate(answers, 1)}


def hierarchy(log_likelihood: Callable[[np.ndarray], np.ndarray], mu_sd: float, tau_sd: float) -> dict[str, Answer]:
    """For `mu ~ normal(0, mu_sd); tau ~ half_normal(tau_sd); a ~ normal(mu, tau)`, given each group's likelihood.

    Integrating an effect out is a convolution with a normal density, done for every mu at once by FFT.
    """
    grid = np.linspace(-50, 50, 10_000, endpoint=False)
    taus = 5.5 * tau_sd * np.linspace(0, 1, 260) ** 2
    kernels = np.exp(-0.5 * (2 * np.pi * fft.rfftfreq(len(grid), grid[1] - grid[0]) * taus[:, None]) ** 2)
    likelihoods = log_likelihood(grid)
    likelihoods = np.exp(likelihoods - likelihoods.max(axis=1, keepdims=True))

    def smoothed(likelihood: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(fft.irfft(fft.rfft(likelihood) * kernels), 1e-14))

    joint = -0.5 * (grid / mu_sd) ** 2 - 0.5 * (taus[:, None] / tau_sd) ** 2 + sum(map(smoothed, likelihoods))
    joint -= joint.max()
    widths = np.gradient(taus)[:, None] * np.append(0.5, np.ones(len(taus) - 1))[:, None]
    effects = []
    for likelihood in likelihoods:
        others = fft.irfft((fft.rfft(widths * np.exp(joint - smoothed(likelihood))) * kernels).sum(axis=0))
        effects.append(of_coarse_grid(grid, likelihood * others))
    fine = np.linspace(0, taus[-1], 200_001)
    log_tau = interpolate.PchipInterpolator(taus, np.log(np.exp(joint).sum(axis=1) + 1e-300))(fine)
    return {
        "mu": of_coarse_grid(grid, (widths * np.exp(joint)).sum(axis=0)),
        "tau": of_log_grid(fine, log_tau),
    } | elements("a", effects)
