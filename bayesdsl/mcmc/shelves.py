"""The modes of single terms of a density's sums, such as the two values of an indicator that was summed out.

They lead to the density's own modes, however narrow. And a wide term under a narrow one may be no mode at all, only a
low shelf, and still hold most of the mass.
"""

from dataclasses import replace

import numpy as np

from bayesdsl.mcmc.climb import climb
from bayesdsl.mcmc.curvature import frame_cost
from bayesdsl.mcmc.modes import Mode, distinct_modes, laplace_heights
from bayesdsl.mcmc.surface import Surface
from bayesdsl.mcmc.target import Branches, Floats

WORK_OF_BRANCHES = 5e9
CHOICES_TRIED, MOST_BRANCHES = 64, 12
UNEXPLAINED = 4.0


class Branch(Surface):
    """A surface with one term chosen from each of its sums."""

    def __init__(self, whole: Surface, branches: Branches, choices: Floats) -> None:
        super().__init__(whole.context, whole.target)
        self._whole, self._branches, self._choices = whole, branches, choices
        self.has_gradient = type(whole) is Surface
        self.cost *= 3 if self.has_gradient else 8

    def _density(self, points: Floats) -> Floats:
        if self.has_gradient:
            return self._gradient(points)[0]
        scored = self._whole.score(points, np.random.default_rng(0))
        return self._gradient(scored.points)[0] + scored.log_estimate - scored.log_density

    def _gradient(self, points: Floats) -> tuple[Floats, Floats]:
        heights, slopes = self._branches.batch_gradient(np.hstack([points, np.tile(self._choices, (len(points), 1))]))
        return heights, slopes[:, : self.size]


def branch_modes(
    surface: Surface, main: Mode, starts: Floats, axes: Floats, rng: np.random.Generator
) -> tuple[list[Mode], Floats]:
    """The modes of some branches, and points to climb the whole from: those, and tops with the prior made faint."""
    branches = surface.target.branches
    if branches is None or surface.size != len(surface.target.coordinate_names):
        return [], starts[:0]
    origins = np.concatenate([main.point[None], starts[:2]])
    modes: list[Mode] = []
    for choices in _distinct_choices(surface, branches, main, rng):
        branch = Branch(surface, branches, choices)
        climbers = climb(branch, origins, axes[None], WORK_OF_BRANCHES, rng)
        if climbers.arrived.any():
            modes += distinct_modes(branch, climbers, [], axes)
    tops = [mode.point for mode in modes]
    if type(surface) is Surface:
        faint = Branch(surface, branches, np.append(rng.random(branches.count - 1), 0.0))
        tops += list(climb(faint, origins, axes[None], WORK_OF_BRANCHES, rng).points)
    return modes, np.reshape(tops, (len(tops), surface.size))


def with_shelves(surface: Surface, modes: list[Mode], candidates: list[Mode], rng: np.random.Generator) -> list[Mode]:
    """The modes, and those candidates whose mass is really there and which the modes do not account for."""
    modes = list(modes)
    for shelf in sorted((each for each in candidates if each.regular), key=lambda each: -each.log_mass):
        typical = shelf.point + shelf.steps(rng.standard_normal((15, surface.size)))
        own = laplace_heights([shelf], typical)
        # A term of a normalising sum is taken away, not added.
        is_added = surface.density(shelf.point[None])[0] > shelf.height - 1e-6
        if is_added and np.median(own - laplace_heights(modes, typical)) > UNEXPLAINED:
            modes.append(replace(shelf, isolated=True))
    return modes


def _distinct_choices(surface: Surface, branches: Branches, main: Mode, rng: np.random.Generator) -> Floats:
    spaced = (np.arange(CHOICES_TRIED) + 0.5) / CHOICES_TRIED
    choices: Floats = rng.permuted(np.tile(spaced, (branches.count, 1)), axis=1).T
    choices[:, -1] = 0.99
    if branches.count == 1:
        return choices[:0]
    near = surface.score(np.tile(main.point + main.steps(rng.standard_normal((1, surface.size))), (2, 1)), rng).points[
        0
    ]
    heights = branches.batch_gradient(np.hstack([np.tile(near, (CHOICES_TRIED, 1)), choices]))[0]
    distinct = np.unique(heights, return_index=True)[1]
    most = int(np.clip(WORK_OF_BRANCHES / (30 * frame_cost(surface)), 2, MOST_BRANCHES))
    return choices.take(distinct[np.linspace(0, len(distinct) - 1, min(most, len(distinct))).astype(np.int64)], axis=0)
