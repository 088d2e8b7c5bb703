"""A cheap look for further modes, from many points far around the known ones."""

import numpy as np

from bayesdsl.mcmc.climb import head_uphill
from bayesdsl.mcmc.curvature import slope_cost
from bayesdsl.mcmc.modes import Mode
from bayesdsl.mcmc.surface import Surface
from bayesdsl.mcmc.target import Floats

WORK_OF_A_STEP = 3e6
WORK_OF_A_DEAR_STEP = 1e8
MOST_SCOUTS, USUAL_SCOUTS = 128, 24
STEPS = 5
# Once there are two modes there may well be more, and it is worth far more work to find them.
EFFORT_AMONG_MODES = 8
MOST_FOLLOWED = 8
NEARBY_MODES = 3


def scout(surface: Surface, modes: list[Mode], starts: Floats, rng: np.random.Generator) -> Floats:
    """Points from which a climb may reach a new mode: those that, a few steps uphill, do not head for a known one."""
    main, effort = modes[0], EFFORT_AMONG_MODES if len(modes) > 1 else 1
    step = slope_cost(surface) + 6 * surface.cost + 4 * main.frame.size
    count = min(max(WORK_OF_A_STEP / step, min(USUAL_SCOUTS, WORK_OF_A_DEAR_STEP / step)), MOST_SCOUTS)
    if (pairs := int(effort * count / 2)) == 0:
        return starts[:0]
    found = head_uphill(surface, _far_points(modes, starts, pairs, rng), main.frame, STEPS * (1 + (effort > 1)))
    points, heights = found.points[found.heights > -np.inf], found.heights[found.heights > -np.inf]
    distances = np.array([mode.distances(points) for mode in modes])
    tops, top_heights = np.array([mode.point for mode in modes]), np.array([mode.height for mode in modes])
    strange = np.flatnonzero(distances.min(axis=0) > 1)
    for nearest in np.argsort(distances, axis=0)[:NEARBY_MODES]:
        if not len(strange):
            break
        # Under a concave density, the first tenth of the way to the top gains at least a tenth of the height.
        home, here = nearest[strange], points[strange]
        gain = surface.density(here + 0.1 * (tops[home] - here)) - heights[strange]
        strange = strange[~(gain > 0.005 * np.abs(top_heights[home] - heights[strange]))]
    return _unlike(points[strange], heights[strange], main, MOST_FOLLOWED * (1 + (effort > 1)))


def _far_points(modes: list[Mode], starts: Floats, pairs: int, rng: np.random.Generator) -> Floats:
    """Opposite pairs at many distances, and the symmetries that models often have: signs and orders."""
    main, size = modes[0], len(modes[0].point)
    tops = np.array([mode.point for mode in modes])
    homes, others = tops[rng.integers(len(tops), size=(2, pairs))]
    noise = rng.standard_normal((pairs, size))
    kind, some = rng.integers(6, size=(pairs, 1)), rng.random((pairs, size)) < rng.random((pairs, 1)) ** 2
    some[np.arange(pairs), rng.integers(size, size=pairs)] = True
    reach = 10 ** rng.uniform(0.3, 2.2, (pairs, 1))
    steps = reach * (noise * main.frame if main.frame.ndim == 1 else noise @ main.frame.T)
    steps = np.where(kind == 1, reach * noise * main.widths * some, steps)
    steps = np.where(kind == 2, starts[rng.integers(len(starts), size=pairs)] - homes, steps)
    steps = np.where(kind == 3, noise * (np.ptp(tops, axis=0) + np.abs(homes) + main.widths) * reach / 10, steps)
    ahead, behind = homes + steps, homes - steps
    ahead = np.where(kind == 4, np.where(some | (reach > 50), -homes, homes), ahead)
    behind = np.where(kind == 4, np.where(some, others, homes) + steps / 10, behind)
    ahead = np.where(kind == 5, rng.permuted(homes, axis=1), ahead)
    return np.concatenate([ahead, behind])


def _unlike(points: Floats, heights: Floats, mode: Mode, most: int) -> Floats:
    """The highest points, leaving out those close to a higher one."""
    waiting, chosen = np.argsort(-heights, kind="stable"), []
    while len(waiting) and len(chosen) < most:
        chosen.append(waiting[0])
        waiting = waiting[1:]
        waiting = waiting[mode.distances(points[waiting] - points[chosen[-1]] + mode.point) > 4 + len(mode.point)]
    return points[np.array(chosen, np.int64)]
