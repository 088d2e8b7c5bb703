"""Simulation-based calibration: if a fit is right, true values rank uniformly among its draws."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

import numpy as np

from bayesdsl import results
from bayesdsl.data.cells import Floats, Integers
from bayesdsl.errors import ModelError, listing
from bayesdsl.limits import MAX_SIMULATIONS
from bayesdsl.mcmc import Progress, Settings
from bayesdsl.model import Graph, Variable, log_likelihood, simulate, with_outcomes
from bayesdsl.results.folder import REPORT, SUMMARY
from bayesdsl.workflow.fitting import OnProgress, Portable, derived_seed, fit_graph
from bayesdsl.workflow.folders import Folder
from bayesdsl.workflow.jobs import JobResult
from bayesdsl.workflow.rank_plots import rank_page, sparkline
from bayesdsl.workflow.ranks import RANKS, rank, uniformity
from bayesdsl.workflow.tasks import Failure
from bayesdsl.workflow.workers import workers

RANKS_FILE = "ranks.csv"
LIKELIHOOD = "(log-likelihood)"
DEFAULT_SIMULATIONS = 200
FEWEST_SIMULATIONS = 20
FALSE_ALARMS = 0.01
"""The chance that a right fit fails, whatever the number of quantities."""
MOST_LOST = 0.1
MOST_ROWS_SHOWN = 30


@dataclass(frozen=True, repr=False)
class Calibration(JobResult):
    """`ranks` is (simulation, quantity), from 0 to 99. A p-value in `table` allows for all the quantities tested."""

    ranks: Integers

    def text(self) -> str:
        shown = np.sort(np.argsort(self.table.columns["p_value"], kind="stable")[:MOST_ROWS_SHOWN])
        columns = {name: np.asarray(cells)[shown] for name, cells in self.table.columns.items()}
        table = results.Table({**columns, "ranks": [sparkline(self.ranks[:, each]) for each in shown]})
        hidden = self.ranks.shape[1] - len(shown)
        rest = [f"... and {hidden:,} more, with larger p-values, in {SUMMARY}"] * (hidden > 0)
        return "\n".join([table.text(), *rest, "", f"{len(self.ranks):,} simulations, seed {self.seed}."])

    def save(self, out: str | os.PathLike[str] | Folder) -> Path:
        """Write the ranks, the table and the rank plots. Only an earlier calibration is ever replaced."""
        folder = (out if isinstance(out, Folder) else Folder(out, "calibration", RANKS_FILE)).make()
        ranks = results.Table(dict(zip(self.table.columns["name"], self.ranks.T, strict=True)))
        results.write_whole(folder / RANKS_FILE, ranks.csv_file())
        results.write_whole(folder / SUMMARY, self.table.csv_file())
        results.write_whole(folder / REPORT, rank_page(self.ranks, self.table, self.verdict, self.seed).encode())
        return folder


def calibrate(
    graph: Graph,
    settings: Settings,
    simulations: int | None,
    *,
    drop_missing: bool,
    scheduler: str | None = None,
    progress: OnProgress = None,
) -> Calibration:
    count = DEFAULT_SIMULATIONS if simulations is None else simulations
    _check(graph, settings, count)
    model = Portable.of(graph, drop_missing)
    tasks = (
        (index, model, replace(settings, seed=derived_seed(settings.seed, index), jobs=1)) for index in range(count)
    )
    outcomes: dict[int, tuple[Integers, Sequence[str]] | Failure] = {}
    interrupted = False
    with workers(settings.threads, scheduler) as pool:
        try:
            for (index, _, _), outcome in pool.map(_simulate_and_rank, tasks):
                outcomes[index] = outcome
                if progress:
                    progress(Progress("fitting simulated data", len(outcomes), count))
        except KeyboardInterrupt:
            if len(outcomes) < FEWEST_SIMULATIONS:
                raise
            interrupted = True
    names = [name for each in _unknowns(graph) for name in each.element_names()] + [LIKELIHOOD]
    return _judge(names, [outcomes[index] for index in sorted(outcomes)], settings.seed, interrupted)


def _check(graph: Graph, settings: Settings, count: object) -> None:
    if not isinstance(count, Integral) or not FEWEST_SIMULATIONS <= int(count) <= MAX_SIMULATIONS:
        raise ModelError(
            f"--simulations must be from {FEWEST_SIMULATIONS} to {MAX_SIMULATIONS:,}, but it is {count!r}."
        )
    if settings.draws is not None and settings.draws * settings.chains < RANKS:
        raise ModelError(f"ranks need at least {RANKS} draws in all. Give more --draws, or leave that option out.")
    if graph.has_target:
        raise ModelError(
            "calibration draws from the model, and would have to leave out its `target +=` terms. "
            "Write them as `~` statements."
        )
    if weighted := [name for name, each in graph.observations.items() if each.weights is not None]:
        raise ModelError(
            f"calibration draws each observation once, so it cannot honour the `weight=` of {listing(weighted)}. "
            "Give one row for each observation."
        )
    if not graph.observations or not _unknowns(graph):
        raise ModelError(
            "calibration needs unknowns and observations of them. Give the data whose design is to be tested."
        )
    # An improper prior is refused here, once.
    simulate(graph, 1, np.random.default_rng(settings.seed))


def _unknowns(graph: Graph) -> list[Variable]:
    return [each for each in graph.reported if each.role == "unknown"]


def _simulate_and_rank(task: tuple[int, Portable, Settings]) -> tuple[Integers, Sequence[str]]:
    _, model, settings = task
    design = model.graph()
    rng = np.random.default_rng([settings.seed, 1])
    truth = {name: each.values for name, each in simulate(design, 1, rng).items()}
    graph = with_outcomes(design, {name: truth[name][0] for name in design.observations})
    # Only the unknowns are ranked, so no draws are spent on pinning down a rare derived event.
    graph.reported = tuple(_unknowns(graph))
    run = fit_graph(graph, settings, {})
    if run.record.interrupted:
        raise KeyboardInterrupt
    if run.count < RANKS:
        raise ModelError(f"there were only {run.count} draws. Allow a longer --max-time.")
    return rank(_tested(graph, truth)[0], _tested(graph, run.values(RANKS - 1)), rng), run.record.problems


def _tested(graph: Graph, draws: Mapping[str, Floats]) -> Floats:
    """The unknowns and the log-likelihood, which catches a fit that ignores the data (Modrák et al. 2023)."""
    unknowns = {each.name: draws[each.name] for each in _unknowns(graph)}
    columns = [*unknowns.values(), log_likelihood(graph, unknowns)]
    return np.concatenate([each.reshape(len(each), -1) for each in columns], axis=1)


def _judge(
    names: list[str], outcomes: list[tuple[Integers, Sequence[str]] | Failure], seed: int, interrupted: bool
) -> Calibration:
    fitted = [each for each in outcomes if not isinstance(each, Failure)]
    failures = [each.message for each in outcomes if isinstance(each, Failure)]
    if not fitted:
        raise ModelError(f"none of the simulated data sets could be fitted. For the first: {failures[0]}")
    ranks = np.array([each for each, _ in fitted])
    own_p_values, misses = uniformity(ranks)
    p_values = np.minimum(own_p_values * len(names), 1.0)
    is_uniform = p_values >= FALSE_ALARMS
    table = results.Table(
        {
            "name": names,
            "coverage_90": ((ranks >= 0.05 * RANKS) & (ranks < 0.95 * RANKS)).mean(axis=0),
            "p_value": p_values,
            "finding": ["uniform" if ok else miss for ok, miss in zip(is_uniform, misses, strict=True)],
        }
    )
    problems = [
        f"The ranks of `{names[each]}` are not uniform: {misses[each]}."
        for each in np.argsort(own_p_values)[: min(np.count_nonzero(~is_uniform), 10)]
    ]
    if problems:
        problems.append("Try again with a larger --ess or another --sampler; if that fails too, please report it.")
    problems += ["The calibration was interrupted, so it is partial."] * interrupted
    remarks: list[str] = []
    # Leaving a data set out does not bend the ranks, but it narrows what has been shown.
    for kind, causes in (
        ("could not be fitted", failures),
        ("failed their diagnostics", [each[0] for _, each in fitted if each]),
    ):
        if causes:
            (problems if len(causes) > MOST_LOST * len(outcomes) else remarks).append(
                f"{len(causes):,} of {len(outcomes):,} simulated data sets {kind}; wide priors can make extreme data. "
                f"For one: {causes[0]}"
            )
    headline = (
        "Verdict: calibration failed."
        if problems
        else f"Verdict: calibrated. The ranks of all {len(names):,} quantities are consistent with uniform."
    )
    return Calibration(table, results.Verdict(not problems, (*problems, *remarks), headline), seed, interrupted, ranks)
