"""One reversible, volume-preserving step of Hamiltonian dynamics, divided where it is too long.

Momentum and force are in whitened coordinates. A step is kick, drift, kick, with kick = tan(h / 2) and
drift = sin(h) for the leapfrog's h / 2 and h. That is an exact rotation on a standard normal, so the energy error comes
only from the posterior's departure from one, and steps can be much longer. With `bend` 0 it is the plain leapfrog,
which is better at falling from a distant start.
"""

import math

from bayesdsl.mcmc.machine.primitives import (
    DOUBLE,
    Chain,
    add_multiple,
    copy,
    evaluate,
    floats,
    integers,
    is_set,
    load,
    machine,
    spread,
    store,
    total,
)
from bayesdsl.mcmc.machine.random import fill_normal
from bayesdsl.mcmc.machine.records import AFTER, BEFORE, DENSE, DIAGONAL, ENERGY, LANES, LOG_DENSITY

TAKEN, REFINED, BLOCKED, DIVERGED = range(4)
ENERGY_TOLERANCE = 3.0
DIVERGENT_ENERGY = 1000.0


@machine
def momentum_of(chain: Chain) -> int:
    return int(chain.live + LANES * DOUBLE)


@machine
def position_of(chain: Chain) -> int:
    return int(chain.live + (LANES + 2 * chain.width) * DOUBLE)


@machine
def save(chain: Chain, state: int) -> None:
    length = LANES + 3 * chain.width
    copy(chain.states + state * length * DOUBLE, chain.live, length)


@machine
def restore(chain: Chain, state: int) -> None:
    length = LANES + 3 * chain.width
    copy(chain.live, chain.states + state * length * DOUBLE, length)


@machine
def negate(vector: int, length: int) -> None:
    for i in range(0, length, LANES):
        store(vector, i, spread(-1.0) * load(vector, i))


@machine
def _multiply(matrix: int, vector: int, product: int) -> None:
    """A matrix, as `metric.pack` lays it out, times a vector."""
    header, values = integers(matrix), floats(vector)
    cells = matrix + header[1] * DOUBLE
    for panel in range(header[0]):
        # Four sums, so that each addition need not wait for the last.
        a = b = c = d = spread(0.0)
        for j in range(header[2 + 2 * panel], header[3 + 2 * panel], 4):
            a = a + spread(values[j]) * load(cells, 0)
            b = b + spread(values[j + 1]) * load(cells, LANES)
            c = c + spread(values[j + 2]) * load(cells, 2 * LANES)
            d = d + spread(values[j + 3]) * load(cells, 3 * LANES)
            cells += 4 * LANES * DOUBLE
        store(product, panel * LANES, (a + b) + (c + d))


@machine
def _shape(chain: Chain, vector: int, dense_factor: int) -> int:
    """The address of the metric's correlation factor times a vector. The low-rank factor is its own transpose."""
    if chain.form == DIAGONAL:
        return vector
    if chain.form == DENSE:
        _multiply(dense_factor, vector, chain.shaped)
    else:
        _multiply(chain.inner, vector, chain.projected)
        _multiply(chain.outer, chain.projected, chain.shaped)
        add_multiple(chain.shaped, chain.shaped, 1.0, vector, chain.width)
    return int(chain.shaped)


@machine
def feel_force(chain: Chain, kick: float) -> None:
    """Evaluate the live position, kick the momentum, and bring the energy up to date."""
    width, scales, momentum = chain.width, chain.scales, momentum_of(chain)
    force, gradient = momentum + width * DOUBLE, chain.result + DOUBLE
    log_density = evaluate(chain, position_of(chain))
    chain.evaluations += 1
    for i in range(0, width, LANES):
        store(force, i, load(scales, i) * load(gradient, i))
    shaped, squares = _shape(chain, force, chain.inner), spread(0.0)
    for i in range(0, width, LANES):
        push = load(shaped, i)
        moved = load(momentum, i) + spread(kick) * push
        store(force, i, push)
        store(momentum, i, moved)
        squares = squares + moved * moved
    floats(chain.live)[LOG_DENSITY] = log_density
    # An infinite density is as impossible as none: a chain that entered it would never leave.
    floats(chain.live)[ENERGY] = 0.5 * total(squares) - log_density if log_density < math.inf else math.nan


@machine
def draw_momentum(chain: Chain) -> float:
    """Give the live state a fresh momentum, and return its energy."""
    momentum, moving, squares = momentum_of(chain), chain.moving, spread(0.0)
    fill_normal(chain, momentum, chain.size)
    for i in range(0, chain.width, LANES):
        drawn = load(momentum, i) * load(moving, i)
        store(momentum, i, drawn)
        squares = squares + drawn * drawn
    live = floats(chain.live)
    live[ENERGY] = 0.5 * total(squares) - live[LOG_DENSITY]
    return float(live[ENERGY])


@machine
def _integrate(chain: Chain, kick: float, halvings: int) -> float:
    """Cover one step in `2**halvings` parts, and return the change in energy."""
    width, scales, momentum, position = chain.width, chain.scales, momentum_of(chain), position_of(chain)
    live = floats(chain.live)
    start = live[ENERGY]
    for _ in range(halvings):
        kick /= 1 + math.sqrt(1 + chain.bend * kick * kick)
    drift = spread(2 * kick / (1 + chain.bend * kick * kick))
    for _ in range(1 << halvings):
        if is_set(chain.halt):
            return math.inf
        add_multiple(momentum, momentum, kick, momentum + width * DOUBLE, width)
        velocity = _shape(chain, momentum, chain.outer)
        for i in range(0, width, LANES):
            store(position, i, load(position, i) + drift * load(scales, i) * load(velocity, i))
        feel_force(chain, kick)
        if not live[ENERGY] < math.inf:
            return math.inf
    return float(live[ENERGY] - start)


@machine
def step(chain: Chain, kick: float) -> int:
    """Move the live state on. After BLOCKED or DIVERGED it is of no use.

    A step with a large energy error is halved until the error is small, and stands only if the way back would be
    halved just as often (Bou-Rabee, Carpenter, Kleppe and Liu 2025). So chains enter narrow necks and steep tails.
    """
    save(chain, BEFORE)
    chain.steps += 1
    halvings = 0
    while True:
        error = _integrate(chain, kick, halvings)
        if abs(error) <= ENERGY_TOLERANCE or halvings == chain.halvings:
            break
        halvings += 1
        restore(chain, BEFORE)
    if halvings == 0 and error < DIVERGENT_ENERGY:
        return TAKEN
    chain.refinements += 1
    if not abs(error) <= ENERGY_TOLERANCE:
        # No step is short enough for a jump in the density, and Metropolis may as well judge it.
        if not chain.may_jump:
            return DIVERGED
        if not error < DIVERGENT_ENERGY:
            return BLOCKED if error == math.inf else DIVERGED
    save(chain, AFTER)
    for fewer in range(halvings):
        negate(momentum_of(chain), chain.width)
        if abs(_integrate(chain, kick, fewer)) <= ENERGY_TOLERANCE:
            return BLOCKED
        restore(chain, AFTER)
    return REFINED
