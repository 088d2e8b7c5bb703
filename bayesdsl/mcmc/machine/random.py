"""Random numbers: SplitMix64 (Steele, Lea and Flood 2014), and normals by ziggurat (Marsaglia and Tsang 2000)."""

import math

import numpy as np

from bayesdsl.mcmc.machine.primitives import Chain, floats, machine
from bayesdsl.mcmc.machine.records import LAYERS

_INCREMENT = np.int64(-0x61C8864680B583EB)


@machine
def _mix(state: int) -> np.int64:
    bits = np.uint64(state)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))


@machine
def _bits(chain: Chain) -> np.int64:
    # Unsigned, because signed overflow is undefined.
    chain.random = np.int64(np.uint64(chain.random) + np.uint64(_INCREMENT))
    return _mix(chain.random)


@machine
def uniform(chain: Chain) -> float:
    """Strictly between 0 and 1."""
    return float((_bits(chain) >> 12) + 0.5) * 2.0**-52 + 0.5


@machine
def normal(chain: Chain) -> float:
    edges = floats(chain.layers)
    while True:
        bits = _bits(chain)
        layer = bits & (LAYERS - 1)
        value = float(bits >> 11) * 2.0**-52 * edges[layer]
        if abs(value) < edges[layer + 1]:
            return float(value)
        if layer == 0:
            return math.copysign(_beyond(chain, edges[1]), value)
        low, high = edges[LAYERS + 1 + layer], edges[LAYERS + 2 + layer]
        if low + uniform(chain) * (high - low) < math.exp(-0.5 * value * value):
            return float(value)


@machine
def _beyond(chain: Chain, edge: float) -> float:
    while True:
        excess = -math.log(uniform(chain)) / edge
        if -2 * math.log(uniform(chain)) > excess * excess:
            return edge + excess


@machine
def fill_normal(chain: Chain, address: int, length: int) -> None:
    values = floats(address)
    for i in range(length):
        values[i] = normal(chain)


@machine
def ratio(log_ratio: float) -> float:
    """A ratio of densities. This is the one place where NaN becomes a rejection."""
    return math.exp(min(log_ratio, 600.0)) if log_ratio > -700 else 0.0


@machine
def acceptance(log_ratio: float) -> float:
    """The Metropolis probability."""
    return 1.0 if log_ratio >= 0 else ratio(log_ratio)
