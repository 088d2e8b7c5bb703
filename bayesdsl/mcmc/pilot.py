"""Pilot runs that fit the independence sampler's proposal and decide whether it can be trusted."""

from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.mcmc.evidence import Evidence
from bayesdsl.mcmc.fitting import around_modes, refitted, regressed, with_best_tails
from bayesdsl.mcmc.mixture import Mixture
from bayesdsl.mcmc.search import Landscape
from bayesdsl.mcmc.settings import Settings
from bayesdsl.mcmc.surface import Surface
from bayesdsl.mcmc.target import Floats

GOOD_EFFICIENCY = 0.75
LEAST_EFFICIENCY = 0.2
MOST_ROUNDS = 14
MOST_COMPONENTS = 40
MANY_UNKNOWNS = 10
WORK_OF_A_DEAR_PILOT = 2e9
TAIL_EMPHASIS = 0.02


@dataclass(frozen=True)
class Pilot:
    """A proposal, and the evidence of a run that it was not fitted to."""

    landscape: Landscape
    mixture: Mixture
    evidence: Evidence
    proven: bool

    def resample(self, count: int, rng: np.random.Generator) -> Floats:
        """Written points that roughly follow the posterior."""
        points, masses, _ = self.evidence.weighted_sample()
        return self.landscape.written(points[rng.choice(len(points), count, p=masses)], rng)


def planned_draws(settings: Settings) -> float:
    if settings.draws is None:
        return max(1000.0 * settings.chains * (settings.thin or 1), settings.ess)
    return float(settings.chains * settings.draws * (settings.thin or 1))


def run_pilots(landscape: Landscape, rng: np.random.Generator, failed: Pilot | None = None) -> Pilot:
    """Refit until the proposal is good or stops improving. `failed` is one that a longer run has found wanting."""
    surface = landscape.surface
    pairs = _first_pairs(surface)
    if failed is None:
        mixture = around_modes(landscape.modes)
        surface.settle(landscape.modes[0].centre, mixture.frames[0])
        history: list[Pilot] = []
    else:
        history, pairs = [failed], 4 * pairs
        mixture = _improved(history, grow=True)
    best: Pilot | None = None
    most_pairs, setbacks = max(4 * pairs, min(int(planned_draws(surface.context.settings)) // 4, 6000)), 0
    for turn in range(MOST_ROUNDS):
        points, log_proposal = mixture.mirrored_pairs(pairs, rng)
        log_density = surface.score(points, rng).log_estimate
        evidence = Evidence(surface.size)
        evidence.add(points, np.fmax(log_density - log_proposal, -np.inf))
        strain, efficiency = evidence.strain().ratio, evidence.efficiency
        pilot = Pilot(landscape, mixture, evidence, strain <= 1 and efficiency >= LEAST_EFFICIENCY)
        gained = best is None or _merit(pilot) > 1.1 * _merit(best)
        if best is None or _merit(pilot) > 0.9 * _merit(best):
            best = pilot
        setbacks = 0 if gained else setbacks + 1
        settled = pilot.proven and strain < 0.7 and (efficiency > GOOD_EFFICIENCY or not gained)
        hopeless = setbacks >= (2 if best.proven or surface.size > MANY_UNKNOWNS else 4)
        if settled or hopeless or not efficiency or not surface.size or surface.context.must_end_warmup:
            break
        if strain > 3 and turn < 4:
            wider = landscape.explored_from(evidence.heaviest[:4], rng) if landscape.modes[0].regular else landscape
            if len(wider.modes) > len(landscape.modes):
                landscape, mixture, history, best = wider, around_modes(wider.modes), [], None
                continue
        history = [*history[-2:], pilot]
        if surface.size > MANY_UNKNOWNS and len(mixture.shares) == 1 and turn < 2 and failed is None:
            mixture = regressed(mixture, points, log_density)
        else:
            mixture = _improved(history, grow=efficiency > 0.05)
            pairs = min(int(1.5 * pairs), most_pairs)
    return best or pilot


def _first_pairs(surface: Surface) -> int:
    return max(int(np.clip(WORK_OF_A_DEAR_PILOT / surface.score_cost, 150, 500)), 6 * surface.size)


def _merit(pilot: Pilot) -> float:
    return pilot.evidence.efficiency / max(pilot.evidence.strain().ratio, 0.7) * (2 if pilot.proven else 1)


def _improved(history: list[Pilot], *, grow: bool) -> Mixture:
    mixture = history[-1].mixture
    samples = [pilot.evidence.weighted_sample() for pilot in history]
    points = np.concatenate([each for each, _, _ in samples])
    weights = np.concatenate([masses / (masses @ masses) for _, masses, _ in samples])
    weights = _flattened(weights / weights.sum(), 4 * mixture.size + 10)
    count = len(mixture.shares)
    if grow and count * mixture.size**2 < 3000:
        count = min(MOST_COMPONENTS, count + max(1, int(0.7 * count)))
    fitted = refitted(mixture, points, weights * _emphasis(points, weights), count)
    latest, masses, log_weights = samples[-1]
    if history[-1].evidence.efficiency < 0.03:
        return replace(fitted, freedom=min(fitted.freedom, 5.0 + mixture.size))
    return with_best_tails(fitted, latest, masses, log_weights + mixture.log_density(latest))


def _flattened(weights: Floats, least: float) -> Floats:
    """A power of the weights that leaves at least so many effective draws, so that a fit does not collapse."""
    while 1 / (weights @ weights) < min(least, np.count_nonzero(weights > 1e-40 * weights.max()) / 4):
        weights = np.where(weights > 1e-40 * weights.max(), weights**0.7, 0.0)
        weights /= weights.sum()
    return weights


def _emphasis(points: Floats, weights: Floats) -> Floats:
    """More than their weight for draws in a coordinate's tails, so that components are spent there too."""
    rarest = np.ones(len(points))
    for values in points.T:
        order = np.argsort(values)
        below = np.cumsum(weights[order]) - weights[order] / 2
        rarest[order] = np.minimum(rarest[order], np.minimum(below, 1 - below))
    emphasis: Floats = np.sqrt(1 + TAIL_EMPHASIS / points.shape[1] / np.maximum(rarest, 1e-4))
    return emphasis
