"""A look for mass far from the modes, by holding each coordinate there while the others find their best."""

import numpy as np

from bayesdsl.mcmc.climb import climb
from bayesdsl.mcmc.search import Landscape

# In standard deviations of the main mode.
DISTANCES = np.array([16.0, -16.0, 48.0, -48.0])
WORK_OF_CLIMBS = 5e9
# Well below the 0.1% that matters, because Laplace's method is rough there.
HARMLESS_LOG_SHARE = -9.0


def may_have_wings(landscape: Landscape, rng: np.random.Generator) -> bool:
    """False only for one smooth top, far from which every slice holds next to nothing."""
    surface, mode = landscape.surface, landscape.modes[0]
    if len(landscape.modes) > 1 or not mode.regular or mode.frame.ndim == 1:
        return True
    held = np.arange(surface.size).repeat(len(DISTANCES))
    rows, reach = np.arange(len(held)), np.tile(DISTANCES, surface.size) * mode.widths[held]
    starts, frames = np.tile(mode.point, (len(held), 1)), np.tile(np.diag(mode.widths), (len(held), 1, 1))
    starts[rows, held] += reach
    frames[rows, held, held] = 0
    found = climb(surface, starts, frames, WORK_OF_CLIMBS, rng)
    found.frames[rows, held, held] = np.abs(reach)
    masses = found.heights + np.linalg.slogdet(found.frames)[1]
    return bool((masses > mode.log_mass + HARMLESS_LOG_SHARE).any())
