"""Proposals for whole-number coordinates."""

import math

from bayesdsl.mcmc.machine.primitives import DOUBLE, Chain, add_multiple, floats, integers, machine
from bayesdsl.mcmc.machine.random import normal, uniform
from bayesdsl.mcmc.machine.records import SHEAR_TERMS

FLIP_SHARE = 0.9
SHEAR_SHARE = 0.75
UNCHANGED = -math.inf


@machine
def propose(chain: Chain, position: int, move: int) -> float:
    """Apply the sweep's move number `move` to a position. Returns the log Hastings ratio, or UNCHANGED."""
    values, sites = floats(position), integers(chain.sites)
    if move >= chain.site_moves:
        # Exchanging two values lets one of two rival indicators replace the other.
        one, other = sites[int(uniform(chain) * chain.site_count)], sites[int(uniform(chain) * chain.site_count)]
        values[one], values[other] = values[other], values[one]
        return 0.0 if values[one] != values[other] else UNCHANGED

    site = move % chain.site_count
    low, extent = floats(chain.site_ranges)[2 * site], floats(chain.site_ranges)[2 * site + 1]
    old, correction = values[sites[site]], 0.0
    if extent <= 1 and uniform(chain) < FLIP_SHARE:
        values[sites[site]] = 2 * low + 1 - old
        return 0.0
    if uniform(chain) < 0.5:
        # Jumps of every magnitude, in case the conditional is far narrower than the marginal.
        distance = (max(extent, 2.0) + 1) ** uniform(chain)
        new = old + math.copysign(distance - distance % 1, uniform(chain) - 0.5)
    else:
        # A step on a nearly logarithmic scale, from a random point in the count's cell, reaches into a long tail.
        start = math.asinh(old - low + uniform(chain))
        end = start + 2 * uniform(chain) * normal(chain)
        landing = low + math.sinh(end)
        new, correction = landing - landing % 1, math.log(math.cosh(end) / math.cosh(start))
        if new == old:
            return UNCHANGED
    if site < chain.sheared_count and uniform(chain) < SHEAR_SHARE:
        for term in range(SHEAR_TERMS):
            slopes = chain.shears + (site * SHEAR_TERMS + term) * chain.width * DOUBLE
            add_multiple(position, position, _term(term, new, low) - _term(term, old, low), slopes, chain.width)
    values[sites[site]] = new
    return correction


@machine
def _term(term: int, value: float, low: float) -> float:
    """The functions of a count that continuous coordinates follow. `sites.py` fits their slopes."""
    return value if term == 0 else math.log1p(abs(value if term == 1 else value - low))
