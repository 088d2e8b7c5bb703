"""The step and number of steps that give the most effective draws for their work, found from trial trajectories.

A no-U-turn tree spends about half of its gradients finding out where to stop. Where the posterior has much the same
shape everywhere, one length serves every point, and the trajectory's end is a better draw than a random state in it.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesdsl.mcmc.chains import Chains
from bayesdsl.mcmc.target import Floats

TRIALS = 96
MOST_WATCHED = 24
MOST_STEPS = 128
STEP_FACTORS = (1.0, 0.7, 1.4)
LONGEST_KICK = 1.6
LEAST_ACCEPTANCE = 0.7
LENGTH_SPREAD = 0.25
# Trajectories that swing right across give superb means and useless spreads, so both count.
MOST_ESS_A_DRAW = 4.0
WEIGHT_OF_SPREADS = 5.0
DRAW_OVERHEAD_IN_STEPS = 0.5
# Trees are judged by the very draws that tuned them, and without their finer steps.
TREE_DISCOUNT = 0.5


@dataclass(frozen=True)
class Length:
    """A trajectory takes from `shortest` to `longest` steps. `worth` is the effective draws that each step buys."""

    kick: float
    shortest: int
    longest: int
    worth: float


def learn_length(chains: Chains, points: Floats, kick: float, steps: float, cost: float) -> Length | None:
    """A length that beats the trees that drew `points` (chain, draw, size) with this kick and mean number of steps."""
    offsets = points - points.mean(axis=(0, 1))
    jumps, spreads = np.diff(offsets, axis=1), offsets[:, 1:] ** 2 + offsets[:, :-1] ** 2
    mobility = np.einsum("cdi,cdi->i", jumps, jumps) / np.maximum(spreads.sum(axis=(0, 1)), 1e-300)
    by_mobility = np.flatnonzero(mobility)[np.argsort(mobility[mobility > 0])]
    if not by_mobility.size or steps > MOST_STEPS:
        return None
    watched = np.concatenate([by_mobility[: MOST_WATCHED - 4], by_mobility[MOST_WATCHED - 4 :][-4:]])
    tree_worth = float(_ess_a_draw(mobility[by_mobility[0]])) / (steps + DRAW_OVERHEAD_IN_STEPS)

    each = min(-(-TRIALS // chains.count), points.shape[1])
    origins = np.ascontiguousarray(points[:, np.linspace(0, points.shape[1] - 1, each).astype(int)])
    centre, unit = points[:, :, watched].mean(axis=(0, 1)), points[:, :, watched].std(axis=(0, 1))
    starts = (origins[:, :, watched].reshape(-1, 1, watched.size) - centre) / unit
    chains.own(origins=origins)
    chains.share(watched=watched)
    chains.set(watched_count=watched.size)
    streams = chains.records["random"].copy()
    angle = 2 * math.atan(kick)
    best = None
    for factor in STEP_FACTORS:
        trial_kick = min(math.tan(min(factor * angle, 3.0) / 2), LONGEST_KICK)
        longest = math.ceil(max(1.2 * steps * angle, math.pi) / (factor * angle))
        traces: Floats = np.zeros((chains.count, each, longest, 1 + watched.size))
        chains.own(traces=traces)
        # The same momenta for every step, so that luck does not choose among them.
        chains.set(kick=trial_kick, longest=longest, random=streams)
        if chains.run(each, cost * longest) == each:
            traces = traces.reshape(-1, longest, 1 + watched.size)
            length = _best_length(trial_kick, starts, traces[:, :, 0], (traces[:, :, 1:] - centre) / unit)
            if length.worth > (TREE_DISCOUNT * tree_worth if best is None else best.worth):
                best = length
    chains.set(traces=0)
    return best


def _best_length(kick: float, starts: Floats, chances: Floats, ends: Floats) -> Length:
    steps = np.arange(1, chances.shape[1] + 1)
    reach = np.round(LENGTH_SPREAD * steps - 0.01).astype(int)
    fits = steps + reach <= steps[-1]
    steps, reach, window = steps[fits], reach[fits], np.abs(steps - steps[fits, None]) <= reach[fits, None]
    average = window / window.sum(axis=1, keepdims=True)
    ends = np.where(chances[:, :, None] > 0, ends, starts)

    def ess(before: Floats, after: Floats) -> Floats:
        jumps = np.einsum("nl,nli->li", chances, (after - before) ** 2)
        spreads = 2 * (before**2).sum(axis=0) + np.einsum("nl,nli->li", chances, after**2 - before**2)
        return _ess_a_draw(average @ (jumps / spreads))

    # Single spreads are too noisy to take the worst of.
    of_spreads = np.quantile(ess(np.abs(starts) - 0.8, np.abs(ends) - 0.8), 0.25, axis=1)
    worth = np.minimum(ess(starts, ends).min(axis=1), WEIGHT_OF_SPREADS * of_spreads) / (steps + DRAW_OVERHEAD_IN_STEPS)
    worth[~(average @ chances.mean(axis=0) >= LEAST_ACCEPTANCE)] = 0
    best = int(worth.argmax())
    return Length(kick, int(steps[best] - reach[best]), int(steps[best] + reach[best]), float(worth[best]))


def _ess_a_draw(mobility: Floats) -> Floats:
    """For an autoregression whose correlation from draw to draw is `1 - mobility`."""
    return np.minimum(mobility / np.maximum(2 - mobility, 1e-9), MOST_ESS_A_DRAW)
