"""Models ranked by how well they predict each observation from the others."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesdsl.errors import ModelError, did_you_mean, listing
from bayesdsl.mcmc.target import Floats
from bayesdsl.model import Observation, unknowns_by_row
from bayesdsl.results import Run, Table, Verdict
from bayesdsl.results.digits import rounded
from bayesdsl.results.loo import efficiency, leave_one_out
from bayesdsl.results.pareto import largest_reliable_shape
from bayesdsl.results.pointwise import affordable_draws, blocks, log_likelihoods
from bayesdsl.results.table import aligned
from bayesdsl.results.verdict import inherited

NEGLIGIBLE = 4
"""Below this difference, its standard error cannot be trusted (Sivula, Magnusson, Matamoros and Vehtari 2020)."""


class Comparison(Table):
    def text(self) -> str:
        rows = [
            [
                row["name"],
                *(rounded(row[key], 0.05) if row[key] is not None else "-" for key in list(row)[1:-1]),
                str(row["high_k"]),
            ]
            for row in self.rows()
        ]
        return "\n".join([*aligned([list(self.columns), *rows]), "", self._conclusion()])

    def _conclusion(self) -> str:
        names, differences, errors = (self.columns[key] for key in ("name", "elpd_diff", "se_diff"))
        close = [
            name
            for name, difference, error in list(zip(names, differences, errors, strict=True))[1:]
            if not -difference > max(NEGLIGIBLE, 2 * error)
        ]
        if close:
            return f"A higher elpd is better. The data cannot tell `{names[0]}` from {listing(close)}."
        return f"A higher elpd is better. `{names[0]}` predicts best, by more than two standard errors."


def compare(runs: Mapping[str, Run], outcomes: Sequence[str] = ()) -> tuple[Comparison, Verdict]:
    """`outcomes` are the observed names to score, by default all of them."""
    if len(runs) < 2:
        raise ModelError("a comparison needs two or more different runs.")
    observed = {name: _scored(name, run, outcomes) for name, run in runs.items()}
    (first, reference), *others = observed.items()
    for name, observations in others:
        _require_same(first, reference, name, observations)
    scores = {name: _score(run, sorted(reference)) for name, run in runs.items()}
    weights = np.concatenate([_weights(reference[name]) for name in sorted(reference)])
    weights = weights[weights > 0]
    order = sorted(scores, key=lambda name: -np.nan_to_num(scores[name][0] @ weights, nan=-np.inf))
    elpd = np.array([scores[name][0] for name in order])
    with np.errstate(invalid="ignore"):
        differences = elpd - elpd[0]
    columns = {
        "name": order,
        "elpd": elpd @ weights,
        "se": _standard_errors(elpd, weights),
        "elpd_diff": differences @ weights,
        "se_diff": _standard_errors(differences, weights),
        "high_k": [len(scores[name][1]) for name in order],
    }
    notes = [
        f"`{name}`: Pareto k is too high for {len(places):,} of {elpd.shape[1]:,} observations ({listing(places, 3)}), "
        "so its elpd may be too good. They sway the fit by themselves: check them, or try heavier tails."
        for name in order
        if (places := scores[name][1])
    ]
    return Comparison(columns, notes + _cautions(runs, observed)), inherited(runs)


def _scored(name: str, run: Run, outcomes: Sequence[str]) -> dict[str, Observation]:
    graph = run.graph
    if graph.has_target:
        raise ModelError(
            f"`{name}` has `target +=`, which belongs to no one observation, so a comparison would leave it out. "
            "Write that term with `~`."
        )
    known = {key: each for key, each in graph.observations.items() if len(each.elements)}
    if not known:
        raise ModelError(f"`{name}` has no observations, so there is nothing for it to predict. Fit it to data.")
    for outcome in outcomes:
        if outcome not in known:
            raise ModelError(
                f"`{name}` does not observe `{outcome}`.{did_you_mean(outcome, known)} It has {listing(known)}."
            )
    return {key: known[key] for key in outcomes or known}


def _require_same(first: str, ours: Mapping[str, Observation], second: str, theirs: Mapping[str, Observation]) -> None:
    refusal = f"`{first}` and `{second}` were fitted to different observations, so they cannot be compared"
    if ours.keys() != theirs.keys():
        shared = sorted(ours.keys() & theirs.keys())
        fix = (
            f"To score only what they share, add --outcome {shared[0]}."
            if shared
            else "Model the same outcome in both."
        )
        raise ModelError(f"{refusal}: one observes {listing(ours)}, and the other {listing(theirs)}. {fix}")
    for name, one in ours.items():
        other = theirs[name]
        if len(one.elements) != len(other.elements):
            cause = f"one has {len(one.elements):,} of `{name}`, and the other {len(other.elements):,}"
            raise ModelError(f"{refusal}: {cause}. Fit both to the same rows.")
        for field in ("values", "censored", "ends", "weights"):
            mine, yours = getattr(one, field), getattr(other, field)
            if (mine is None) != (yours is None) or not (mine is None or np.array_equal(mine, yours, equal_nan=True)):
                what = "censoring" if field in ("censored", "ends") else field
                raise ModelError(f"{refusal}: `{name}` differs in its {what}. Fit both to the same rows, in one order.")


def _score(run: Run, outcomes: Sequence[str]) -> tuple[Floats, list[str]]:
    """The elpd of one copy of each row that counts, and the places of those for which it is unreliable."""
    graph = run.graph
    rows = sum(len(graph.observations[name].elements) for name in outcomes)
    count = affordable_draws(run, rows)
    draws, parts = run.values(count), []
    places: list[str] = []
    for name in outcomes:
        for block in blocks(np.flatnonzero(_weights(graph.observations[name])), count):
            one_copy = log_likelihoods(graph, draws, count, name, block, is_weighted=False)
            share = np.minimum(1, _weights(graph.observations[name])[block])
            left_out = leave_one_out(one_copy, efficiency(run, count), share)
            parts.append(left_out.elpd)
            unreliable = block[~(left_out.pareto_k <= largest_reliable_shape(count))]
            places += map(graph.observations[name].place, unreliable.tolist())
    return np.concatenate(parts), places


def _weights(observation: Observation) -> Floats:
    return np.ones(len(observation.elements)) if observation.weights is None else observation.weights


def _standard_errors(pointwise: Floats, weights: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        mean = pointwise @ weights / weights.sum()
        return np.asarray(np.sqrt((pointwise - mean[:, None]) ** 2 @ weights))


def _cautions(runs: Mapping[str, Run], observed: Mapping[str, Mapping[str, Observation]]) -> list[str]:
    cautions = []
    for name in next(iter(observed.values())):
        if len({each[name].discrete for each in observed.values()}) > 1:
            cautions.append(
                f"`{name}` is a count in one model and continuous in another. A density stands in for a probability "
                "only where it changes little over one unit."
            )
        for model, run in runs.items():
            if unknowns := unknowns_by_row(run.graph, name):
                cautions.append(
                    f"`{model}` fits {listing(unknowns)} to each row of `{name}`, so its elpd is likely too good."
                )
    return cautions
