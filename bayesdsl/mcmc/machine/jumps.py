"""Proposals for what gradients and normal steps cannot reach: whole numbers, and the far ends of heavy tails."""

import math

from bayesdsl.mcmc.machine.primitives import DOUBLE, Chain, add_multiple, floats, integers, machine
from bayesdsl.mcmc.machine.random import normal, uniform
from bayesdsl.mcmc.machine.records import SHEAR_TERMS

FLIP_SHARE = 0.9
SHEAR_SHARE = 0.75
COUNT_LOG_STEP, TAIL_LOG_STEP = 2.0, 3.0
UNCHANGED = -math.inf


@machine
def count(chain: Chain) -> int:
    """The moves in one sweep."""
    return int(chain.site_moves + chain.swap_moves + chain.herd_moves + chain.tail_moves)


@machine
def propose(chain: Chain, position: int, move: int) -> float:
    """Apply the sweep's move number `move` to a position. Returns the log Hastings ratio, or UNCHANGED."""
    if move < chain.site_moves:
        return _move_site(chain, position, move % chain.site_count)
    if move < chain.site_moves + chain.swap_moves:
        return _swap(chain, position)
    if move < count(chain) - chain.tail_moves:
        return _move_herd(chain, position)
    tail = floats(chain.tails + 3 * int(uniform(chain) * chain.tail_count) * DOUBLE)
    coordinate, centre, unit = int(tail[0]), tail[1], tail[2]
    offset, correction = _step_in_logs(chain, (floats(position)[coordinate] - centre) / unit, TAIL_LOG_STEP)
    floats(position)[coordinate] = centre + unit * offset
    return correction


@machine
def _move_site(chain: Chain, position: int, site: int) -> float:
    values, coordinate = floats(position), integers(chain.sites)[site]
    low, extent = floats(chain.site_ranges)[2 * site], floats(chain.site_ranges)[2 * site + 1]
    old, correction = values[coordinate], 0.0
    if extent <= 1 and uniform(chain) < FLIP_SHARE:
        values[coordinate] = 2 * low + 1 - old
        return 0.0
    if uniform(chain) < 0.5:
        new = old + _whole_step(chain, extent)
    else:
        # From a random point in the count's cell, so that rounding down keeps the ratio exact.
        offset, correction = _step_in_logs(chain, old - low + uniform(chain), COUNT_LOG_STEP * uniform(chain))
        new = low + offset - offset % 1
        if new == old:
            return UNCHANGED
    if site < chain.sheared_count and uniform(chain) < SHEAR_SHARE:
        _shear(chain, position, site, old, new, low)
    values[coordinate] = new
    return correction


@machine
def _swap(chain: Chain, position: int) -> float:
    """Exchange two values, which lets one of two rival indicators replace the other."""
    values, sites = floats(position), integers(chain.sites)
    one, other = sites[int(uniform(chain) * chain.site_count)], sites[int(uniform(chain) * chain.site_count)]
    values[one], values[other] = values[other], values[one]
    return 0.0 if values[one] != values[other] else UNCHANGED


@machine
def _move_herd(chain: Chain, position: int) -> float:
    """Add the same number to every wide count. Their mean has the range and the shear after those of single sites."""
    values, sites, ranges = floats(position), integers(chain.sites), floats(chain.site_ranges)
    change, mean = _whole_step(chain, ranges[2 * chain.site_count + 1]), 0.0
    for site in range(chain.herd_count):
        mean += values[sites[site]] / chain.herd_count
        values[sites[site]] += change
    _shear(chain, position, chain.sheared_count, mean, mean + change, ranges[2 * chain.site_count])
    return 0.0


@machine
def _whole_step(chain: Chain, extent: float) -> float:
    """Of any magnitude up to the extent, in case the conditional is far narrower than the marginal."""
    distance = (max(extent, 2.0) + 1) ** uniform(chain)
    return math.copysign(distance - distance % 1, uniform(chain) - 0.5)


@machine
def _step_in_logs(chain: Chain, offset: float, size: float) -> tuple[float, float]:
    """A normal step on a scale that is logarithmic far from zero, and its log Hastings ratio."""
    start = math.asinh(offset)
    end = start + size * normal(chain)
    return math.sinh(end), math.log(math.cosh(end) / math.cosh(start))


@machine
def _shear(chain: Chain, position: int, shear: int, old: float, new: float, low: float) -> None:
    """Carry the continuous coordinates along with a count. `sites.py` fits their slopes on these same terms."""
    for term in range(SHEAR_TERMS):
        origin = low if term == 2 else 0.0
        change = new - old if term == 0 else math.log1p(abs(new - origin)) - math.log1p(abs(old - origin))
        slopes = chain.shears + (shear * SHEAR_TERMS + term) * chain.width * DOUBLE
        add_multiple(position, position, change, slopes, chain.width)
