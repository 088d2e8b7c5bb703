"""Hamiltonian Monte Carlo with no-U-turn trajectories, and its warm-up, which all chains share."""

import copy
import math
from collections.abc import Iterator

import numpy as np

from bayesdsl.errors import ModelError
from bayesdsl.mcmc.chains import Chains, aligned, padded
from bayesdsl.mcmc.context import Context
from bayesdsl.mcmc.kernel import Batch, Stats, Trouble
from bayesdsl.mcmc.lengths import Trials
from bayesdsl.mcmc.machine.records import HAMILTONIAN, HAMILTONIAN_STATS, LANES, MOST_DOUBLINGS, STATES
from bayesdsl.mcmc.metric import Metric, fit_metric, fit_scales, from_covariance
from bayesdsl.mcmc.noncentring import Weights
from bayesdsl.mcmc.sites import tune_sites
from bayesdsl.mcmc.tails import tune_tails
from bayesdsl.mcmc.target import Floats

ACCEPTANCE_GOAL = 0.8
CAREFUL_GOALS = (0.95, 0.99)
JITTER = 0.15
HALVINGS, HALVINGS_AT_JUMPS = 7, 2
TREE_PERIOD = 24
FINE_SHARE = 0.25
MOST_BLOCKED_SHARE, FEW_BLOCKINGS = 0.05, 15

# Lengths of warm-up windows, in draws of all chains together.
ROUGH_WINDOW, FIRST_WINDOW, LAST_WINDOW = 40, 120, 160
MOST_ROUGH_WINDOWS = 12
MOST_WINDOW = 2000
MOST_WINDOW_VALUES = 20_000_000
ROUGH_DOUBLINGS = 6
LOST_DEPTH = 20.0
MOST_TAIL_JUMPS = 8
SHORT_TREE, LONG_TREE = 6, 16


class Nuts:
    """All chains of the `nuts` sampler.

    `covariance` is a guess at the posterior's, or at its variances. `settled` says that it is a good one and that the
    starts are typical draws. With `centring`, group effects are non-centred as far as their data call for.
    """

    name = "nuts"

    def __init__(
        self,
        context: Context,
        starts: Floats,
        *,
        covariance: Floats | None = None,
        settled: bool = False,
        target_acceptance: float | None = None,
        centring: bool = True,
    ) -> None:
        self.target = target = context.target
        if not target.has_gradient:
            raise ModelError("this density has no gradient, which `nuts` needs. Use the sampler `auto` or `rwm`.")
        self._context = context
        self._random = context.stream()
        self._goal = target_acceptance or ACCEPTANCE_GOAL
        self._is_cautious = False
        self._is_careful = self._goal > ACCEPTANCE_GOAL
        self._weights = Weights(target.centring) if centring and target.centring is not None else None
        self._chains = chains = Chains(context, "hamiltonian", HAMILTONIAN, starts.shape[1])
        self._allocate()
        self._steps, self._sweep, self._kick = 8.0, tune_sites(chains, target.discrete, starts), 0.3
        self._divergences = self._draws = self._tail_moves = 0
        self._history: list[Floats] = []
        self._tree_kick, self._is_climbing = self._kick, False
        self._may_warm_longer = context.settings.warmup is None
        self._most_window = min(MOST_WINDOW, max(MOST_WINDOW_VALUES / chains.size, FIRST_WINDOW))

        variances = np.ones(chains.size) if covariance is None else covariance
        metric = from_covariance(variances, ~target.discrete)
        if self._weights is not None:
            metric, settled = self._weights.first_metric(metric, starts), False
        self._place(starts)
        self._set_metric(metric)
        self._warm_up(settled)

    @property
    def warmup(self) -> Floats:
        return np.concatenate([np.empty((self._chains.count, 0, self._chains.size)), *self._history], axis=1)

    @property
    def cost(self) -> float:
        return (self._steps + self._sweep + self._tail_moves) * self._step_cost

    def advance(self, count: int) -> Batch:
        points, stats = self._chains.draw(count, HAMILTONIAN_STATS, self.cost)
        stats["diverging"], stats["n_steps"] = stats["diverging"] > 0, stats["n_steps"].astype(np.int64)
        stats["step_size"] = np.full(points.shape[:2], 2 * math.atan(self._kick))
        self._divergences += int(stats["diverging"].sum())
        self._draws += stats["diverging"].size
        return Batch(points, stats)

    def objection(self) -> Trouble | None:
        if self._divergences:
            failed = f"{self._divergences:,} of {self._draws:,} trajectories diverged"
        elif self._is_often_blocked(self._draws):
            failed = f"{self._chains.records['blockings'].sum():,} of {self._draws:,} trajectories were cut short"
        else:
            return None
        return Trouble(
            "divergences",
            f"{failed}{', even with a smaller step' if self._is_careful else ''}, so a sharply curved part of the "
            "posterior may be missing from the draws. Try firmer priors on the spreads, or `--sampler rwm`.",
        )

    def retuned(self) -> "Nuts | None":
        """These chains after a longer warm-up, and with smaller steps if there is an objection."""
        again = copy.copy(self)
        if self.objection() is None:
            if not self._may_warm_longer:
                return None
        elif self._is_careful:
            if self._goal >= CAREFUL_GOALS[-1]:
                return None
            again._goal = min(goal for goal in CAREFUL_GOALS if goal > self._goal)
        elif self._chains.records["tree_period"][0] > 1 and not self._is_cautious:
            again._is_cautious = True
        else:
            again._is_careful = True
        again._history, again._divergences, again._draws = [*self._history], 0, 0
        again._kick, again._may_warm_longer = self._tree_kick, False
        if self._may_warm_longer:
            for draws in (self._most_window / 2, self._most_window):
                again._learn(*again._window(again._length(draws)), rough=False)
        again._settle(again._length(2 * LAST_WINDOW))
        return again

    def _is_often_blocked(self, draws: int) -> bool:
        """Halving keeps a sharply curved region within reach, but if it fails often, visits are too few to judge."""
        blockings = self._chains.records["blockings"].sum()
        return bool(not self.target.may_jump and blockings > max(MOST_BLOCKED_SHARE * draws, FEW_BLOCKINGS))

    def _allocate(self) -> None:
        chains, width = self._chains, self._chains.width
        extras = 0 if self._weights is None else padded(self._weights.values.size)
        live = aligned(chains.count, LANES + 3 * width + extras)
        self._inputs = live[:, LANES + 2 * width :]
        chains.own(
            live=live,
            states=aligned(chains.count, STATES * (LANES + 3 * width)),
            subtrees=aligned(chains.count, (MOST_DOUBLINGS + 2) * 3 * width),
            shaped=aligned(chains.count, width),
            projected=aligned(chains.count, width),
        )
        chains.set(jitter=JITTER, may_jump=self.target.may_jump)

    def _place(self, written: Floats) -> None:
        """Put the chains at these points, in the present coordinates."""
        self._inputs[:] = 0
        if self._weights is None:
            self._inputs[:, : self._chains.size] = written
            self._chains.use(self.target.gradient())
        else:
            inputs = np.hstack([self._weights.from_written(written), np.tile(self._weights.values, (len(written), 1))])
            self._inputs[:, : inputs.shape[1]] = inputs
            self._chains.use(self._weights.centring.gradient())

    def _density(self, points: Floats) -> Floats:
        if self._weights is None:
            return self.target.batch_density(points)
        return self._weights.centring.batch_gradient(points, self._weights.values)[0]

    def _set_metric(self, metric: Metric) -> None:
        self._metric = metric
        metric.install(self._chains)

    @property
    def _step_cost(self) -> float:
        return self.target.cost + self._metric.cost

    def _length(self, pooled_draws: float) -> int:
        return max(math.ceil(pooled_draws / self._chains.count), 8)

    def _window(self, length: int, *, rough: bool = False) -> tuple[Floats, Floats, Stats]:
        """Draw while tuning the step. Returns points and gradients (chain, draw, size), and stats."""
        chains = self._chains
        self._context.announce("warming up nuts", sum(each.shape[1] for each in self._history))
        gradients = np.empty((chains.count, length, chains.size))
        chains.own(gradients=gradients)
        halvings = HALVINGS_AT_JUMPS if self.target.may_jump else HALVINGS
        chains.set(doublings=ROUGH_DOUBLINGS if rough else MOST_DOUBLINGS, halvings=0 if rough else halvings)
        chains.set(adapting=1, age=0 if rough else 6, kick=self._kick, acceptance_goal=self._goal)
        chains.set(until_tree=0, tree_period=1, blockings=0, fine_share=0.0, writer=0)
        chains.set(bend=not (rough or self._is_climbing))
        points, stats = chains.draw(length, HAMILTONIAN_STATS, self.cost)
        self._kick = math.exp(np.median(np.log(chains.records["kick"])))
        if length:
            self._steps = float(stats["n_steps"][:, points.shape[1] // 2 :].mean())
            self._history.append(points if self._weights is None else self._weights.to_written(points))
        return points, gradients[:, : points.shape[1]], stats

    def _warm_up(self, settled: bool) -> None:
        budget = self._context.settings.warmup
        last = self._length(LAST_WINDOW) if budget is None else max(budget // 4, min(budget, 10))
        spare = math.inf if budget is None else budget - last
        for length, rough in self._schedule(settled):
            length = int(spare if spare < 2 * length else length)
            if length == 0 or self._context.must_end_warmup:
                break
            spare -= length
            self._learn(*self._window(length, rough=rough), rough=rough)
        self._settle(last if budget is None else int(last + spare))

    def _settle(self, length: int) -> None:
        """Tune the step for the last time, choose between trees and a fixed length, and stop adapting."""
        chains = self._chains
        points, _, stats = self._window(length)
        self._tree_kick = self._kick
        self._tail_moves = tune_tails(chains, self.target.discrete, points, self._density, MOST_TAIL_JUMPS)
        self._is_careful |= bool(stats["diverging"].any()) or self._is_often_blocked(stats["lp"].size)
        if not self._is_careful and points.shape[1] >= self._length(LAST_WINDOW / 2):
            self._fix_length(points)
        chains.set(adapting=0, bend=1, kick=self._kick, blockings=0, fine_share=1.0 if self._is_careful else FINE_SHARE)
        if self._weights is not None:
            chains.use(self._weights.centring.writer(), "writer")

    def _schedule(self, settled: bool) -> Iterator[tuple[int, bool]]:
        """Windows' lengths, and whether each is rough: short, with cheap trees, and only to find the scales."""
        for _ in range(0 if settled else MOST_ROUGH_WINDOWS):
            before = self._metric.scales
            yield self._length(ROUGH_WINDOW), True
            moving = before > 0
            change = np.abs(np.log(self._metric.scales[moving] / before[moving])).max(initial=0.0)
            if (self._weights is None or len(self._history) > 1) and change < math.log(3) and not self._is_climbing:
                break
        # Gradients say nothing of how far whole numbers range, or of what follows them.
        least = MOST_WINDOW / 4 if self.target.discrete.any() else FIRST_WINDOW
        draws, steps = FIRST_WINDOW, math.inf
        while draws <= self._most_window:
            yield self._length(draws), False
            # More draws help while trees are long, or still shrinking.
            is_good = self._steps < SHORT_TREE or (self._steps < LONG_TREE and self._steps > 0.8 * steps)
            if is_good and draws >= least and not self._is_climbing:
                break
            draws, steps = 2 * draws, self._steps

    @np.errstate(all="ignore")
    def _learn(self, points: Floats, gradients: Floats, stats: Stats, *, rough: bool) -> None:
        half, size = points.shape[1] // 2, self._chains.size
        if half < 2:
            return
        rise = stats["lp"][:, -half:].mean(axis=1) - stats["lp"][:, :half].mean(axis=1)
        self._is_climbing = bool(rise.max() > 5 + 2 * math.sqrt(size))
        written = self._history[-1]
        if self._is_climbing:
            points, gradients, written = points[:, half:], gradients[:, half:], written[:, half:]
        if rough or self._is_climbing:
            # A chain left far below the others would spoil the tuning of all, so it joins one of them.
            level = stats["lp"][:, -1]
            guide = np.argsort(level)[level.size // 2 if level.size > 2 else -1]
            if (is_lost := level < level[guide] - LOST_DEPTH - size).any():
                sources = np.where(is_lost, guide, np.arange(level.size))
                points, gradients, written = points[sources], gradients[sources], written[sources]
                self._inputs[:], self._is_climbing = self._inputs[sources], True
        if self._sweep:
            recent = np.concatenate(self._history[-2:], axis=1).reshape(-1, size)
            self._sweep = tune_sites(self._chains, self.target.discrete, recent)
        offsets, slopes = _centred(points), _centred(gradients)
        if not rough:
            self._set_metric(fit_metric(offsets, slopes, self._metric, self.target.cost, self._random))
            return
        metric = fit_scales(offsets, slopes, self._metric)
        if self._weights is not None:
            rows = (each.reshape(-1, size) for each in (points, gradients, written))
            metric.scales[self._weights.centring.coordinates] = self._weights.learn(*rows, rng=self._random)
            self._weights = None if self._weights.is_needless else self._weights
            self._place(written[:, -1])
        elif self._metric.stretches.size and self._metric.misfit(offsets, slopes) < metric.misfit(offsets, slopes):
            return
        self._set_metric(metric)
        self._kick = max(self._kick, 0.1)

    def _fix_length(self, points: Floats) -> None:
        length = Trials(self._chains, points, self.target.discrete, self._step_cost).best(
            self._kick, self._steps, self._is_cautious
        )
        if length is not None:
            self._kick, self._steps = length.kick, (length.shortest + length.longest) / 2
            self._chains.set(shortest=length.shortest, longest=length.longest, tree_period=TREE_PERIOD)


def _centred(values: Floats) -> Floats:
    """Rows in order of time, each less its own chain's mean: chains at different peaks must not inflate the scales."""
    return np.asarray((values - values.mean(axis=1, keepdims=True)).transpose(1, 0, 2).reshape(-1, values.shape[2]))
