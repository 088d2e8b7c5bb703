"""Random-walk Metropolis on a ladder of tempered densities, with even-odd swaps. A plain walk has one rung."""

import math
from typing import Any

from bayesdsl.mcmc.machine import jumps
from bayesdsl.mcmc.machine.primitives import (
    DOUBLE,
    Chain,
    add_multiple,
    compile_entry,
    copy,
    evaluate,
    floats,
    integers,
    is_set,
    machine,
    write_row,
)
from bayesdsl.mcmc.machine.random import acceptance, normal, uniform
from bayesdsl.mcmc.machine.records import BASE, FROM_PRIOR, GAP, HEADING, LANES, PLAIN, WALK, WALK_STATS

STAT_COUNT = len(WALK_STATS)
# Two humps either side of zero waste no proposals on tiny moves (Yang and Rodriguez 2013).
HUMP, HUMP_WIDTH = 0.95, 0.312
ACCEPTANCE_GOAL = 0.3
ODD_SIZE_SHARE, ODD_SIZE_LOG_RANGE = 0.15, 4.0
UPWARDS, DOWNWARDS = 1.0, -1.0


@machine
def _replica(chain: Chain, rung: int) -> int:
    return int(chain.replicas + integers(chain.order)[rung] * (LANES + chain.width) * DOUBLE)


@machine
def _log_mixture(chain: Chain, position: int) -> float:
    """A Student t mixture. A component is its log constant, freedom, mean and inverse lower factor."""
    size, point, peak, share = chain.size, floats(position), -math.inf, 0.0
    for index in range(chain.component_count):
        component = floats(chain.components + index * (2 + size + size * size) * DOUBLE)
        distance = 0.0
        for i in range(size):
            whitened = 0.0
            for j in range(i + 1):
                whitened += component[2 + size + i * size + j] * (point[j] - component[2 + j])
            distance += whitened * whitened
        term = component[0] - 0.5 * (component[1] + size) * math.log1p(distance / component[1])
        share = share * math.exp(peak - term) + 1 if term > peak else share + math.exp(term - peak)
        peak = max(peak, term)
    return peak + math.log(share)


@machine
def _score(chain: Chain, replica: int) -> None:
    position = replica + LANES * DOUBLE
    first = evaluate(chain, position)
    if chain.path == FROM_PRIOR:
        base, gap = first, floats(chain.result)[1]
    else:
        base = 0.0 if chain.path == PLAIN else _log_mixture(chain, position)
        gap = first - base
    # An infinite density is as impossible as none: a chain that entered it would never leave.
    floats(replica)[BASE] = base if base < math.inf else -math.inf
    floats(replica)[GAP] = gap if gap < math.inf else -math.inf


@machine
def _metropolis(chain: Chain, replica: int, beta: float, correction: float) -> float:
    """Accept or reject the trial position, and return the chance that it had."""
    if is_set(chain.halt):
        return 0.0
    _score(chain, chain.trial)
    old, new = floats(replica), floats(chain.trial)
    chance = acceptance(correction + new[BASE] - old[BASE] + (beta * (new[GAP] - old[GAP]) if beta > 0 else 0.0))
    if uniform(chain) < chance:
        new[HEADING] = old[HEADING]
        copy(replica, chain.trial, LANES + chain.width)
    return chance


@machine
def _explore(chain: Chain, rung: int) -> float:
    """Update every coordinate of a rung once, and return the mean chance of acceptance."""
    replica, beta, width = _replica(chain, rung), floats(chain.betas)[rung], chain.width
    position, trial = replica + LANES * DOUBLE, chain.trial + LANES * DOUBLE
    chances, proposals = 0.0, 0
    first = chain.scans_done // 2 % chain.direction_sets * chain.direction_count
    if chain.textbook_step > 0 and chain.direction_count > 0:
        copy(trial, position, width)
        for index in range(chain.direction_count):
            floats(trial)[integers(chain.axes)[index]] += chain.textbook_step * normal(chain)
        chances, proposals = _metropolis(chain, replica, beta, 0.0), 1
    else:
        sizes = floats(chain.step_sizes + rung * chain.direction_sets * chain.direction_count * DOUBLE)
        for index in range(first, first + chain.direction_count):
            distance = sizes[index] * (math.copysign(HUMP, uniform(chain) - 0.5) + HUMP_WIDTH * normal(chain))
            if uniform(chain) < ODD_SIZE_SHARE:
                # For heavy tails and narrow necks, where the tuned size is wrong.
                distance *= math.exp(ODD_SIZE_LOG_RANGE * (2 * uniform(chain) - 1))
            if index < chain.direction_count and chain.directions:
                add_multiple(trial, position, distance, chain.directions + index * width * DOUBLE, width)
            else:
                copy(trial, position, width)
                floats(trial)[integers(chain.axes)[index - first]] += distance
            chance = _metropolis(chain, replica, beta, 0.0)
            chances, proposals = chances + chance, proposals + 1
            if chain.adapting:
                sizes[index] *= math.exp(3 / chain.age**0.6 * (chance - ACCEPTANCE_GOAL))
    for move in range(jumps.count(chain)):
        copy(trial, position, width)
        correction = jumps.propose(chain, trial, move)
        if correction != jumps.UNCHANGED:
            chances, proposals = chances + _metropolis(chain, replica, beta, correction), proposals + 1
    return chances / max(proposals, 1)


@machine
def _swap(chain: Chain) -> None:
    """Offer even pairs, then odd pairs, so that a replica keeps its direction along the ladder (Syed et al. 2022)."""
    order, betas = integers(chain.order), floats(chain.betas)
    for rung in range(chain.rungs - 1):
        hotter, colder = floats(_replica(chain, rung))[GAP], floats(_replica(chain, rung + 1))[GAP]
        chance = acceptance((betas[rung + 1] - betas[rung]) * (hotter - colder))
        # No spacing of rungs helps a reference draw that the target forbids.
        if hotter > -math.inf:
            floats(chain.rejections)[rung] += 1 - chance
        if (rung + chain.scans_done) % 2 == 0 and uniform(chain) < chance:
            order[rung], order[rung + 1] = order[rung + 1], order[rung]
    floats(_replica(chain, 0))[HEADING] = UPWARDS
    coldest = floats(_replica(chain, chain.rungs - 1))
    if coldest[HEADING] == UPWARDS:
        coldest[HEADING] = DOWNWARDS
        chain.round_trips += 1


@machine
def _scan(chain: Chain, number: int) -> float:
    chain.age += 1 / chain.direction_sets
    chance = 0.0
    for rung in range(chain.rungs):
        if rung == 0 and chain.fresh:
            replica = _replica(chain, rung)
            write_row(replica + LANES * DOUBLE, rung, chain.fresh + number * chain.size * DOUBLE, chain.size)
            _score(chain, replica)
            if floats(replica)[BASE] == -math.inf:
                floats(replica)[GAP] = -math.inf
        else:
            chance = _explore(chain, rung)
    if chain.rungs > 1:
        _swap(chain)
    chain.scans_done += 1
    return chance


@machine
def run(chain: Chain) -> None:
    """Fill the rows `first` up to `last`. `first` is left at the first row not filled."""
    if chain.unscored:
        chain.unscored = 0
        for rung in range(chain.rungs):
            # Only the trial is followed by the function's fixed inputs.
            copy(chain.trial, _replica(chain, rung), LANES + chain.width)
            _score(chain, chain.trial)
            copy(_replica(chain, rung), chain.trial, LANES + chain.width)
    while chain.first < chain.last:
        chances = 0.0
        for scan in range(chain.scans):
            chances += _scan(chain, chain.first * chain.scans + scan)
        if is_set(chain.halt):
            return
        coldest = _replica(chain, chain.rungs - 1)
        stats = floats(chain.stats + chain.first * STAT_COUNT * DOUBLE)
        stats[0], stats[1] = floats(coldest)[BASE] + floats(coldest)[GAP], chances / chain.scans
        write_row(chain.points, chain.first, coldest + LANES * DOUBLE, chain.size)
        chain.first += 1


def entry() -> Any:
    return compile_entry(run, WALK)
