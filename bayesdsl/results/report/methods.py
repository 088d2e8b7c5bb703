"""The methods paragraph, fit to paste into a paper."""

from typing import TYPE_CHECKING

import numpy as np

from bayesdsl.results.digits import mass, plain
from bayesdsl.results.run import Run

if TYPE_CHECKING:
    from bayesdsl.model import Observation

SAMPLERS = {
    "rwm": "random-walk Metropolis",
    "imh": "independence Metropolis-Hastings",
    "nuts": "the no-U-turn sampler",
    "tempering": "parallel tempering",
}
FEWEST_TO_DESCRIBE = 5
"""The mean and sd of fewer values would all but give them away."""
MOST_OUTCOMES = 8


def paragraph(run: Run) -> str:
    record, versions = run.record, run.record.versions
    chains, draws = run.draws.shape[:2]
    libraries = ", ".join(f"{name} {version}" for name, version in versions.items() if name != "bayesdsl")
    subject = "a density given as a Python function" if run.origin is None else "the Bayesian model given below"
    sentences = [f"We analysed {subject} with bayesdsl {versions.get('bayesdsl', '')} ({libraries})."]
    if run.origin is not None and run.graph.observations:
        outcomes = [_outcome(name, each) for name, each in list(run.graph.observations.items())[:MOST_OUTCOMES]]
        others = len(run.graph.observations) - len(outcomes)
        sentences.append(f"The data were {'; '.join(outcomes)}{f'; and {others} more outcomes' * bool(others)}.")
    sentences.append(
        f"The posterior was sampled by {SAMPLERS.get(record.sampler, f'{record.sampler} sampling')}, keeping "
        f"{chains} chain{'s' * (chains != 1)} of {draws:,} draws after warm-up (seed {record.seed})."
    )
    sentences += _diagnostics(run)
    if record.problems or record.interrupted:
        sentences.append("The run did not pass its convergence checks.")
    sentences.append(f"Estimates are posterior medians with equal-tailed {mass(record.prob)} credible intervals.")
    return " ".join(sentences)


def _outcome(name: str, observation: "Observation") -> str:
    values, count = observation.values, len(observation.elements)
    censored = int(np.count_nonzero(observation.censored))
    details = [f"{observation.family} likelihood"]
    if observation.weights is not None:
        details.append(f"weights summing to {plain(float(observation.weights.sum()), 6)}")
    elif censored:
        details.append(f"{censored:,} censored")
    elif observation.family == "bernoulli" and count >= FEWEST_TO_DESCRIBE:
        details.append(f"{int(values.sum()):,} events")
    elif observation.labels is None and values.ndim == 1 and count >= FEWEST_TO_DESCRIBE:
        details.append(f"mean {plain(float(values.mean()), 3)}, sd {plain(float(values.std(ddof=1)), 3)}")
    return f"{count:,} observation{'s' * (count != 1)} of {name} ({', '.join(details)})"


def _diagnostics(run: Run) -> list[str]:
    diagnostics, sentences = run.diagnostics, []
    r_hat, bulk, tail = (
        each[np.isfinite(each) & ~run.is_truth]
        for each in (diagnostics.r_hat, diagnostics.ess_bulk, diagnostics.ess_tail)
    )
    if len(r_hat):
        sentences.append(f"The largest rank-normalised R-hat was {r_hat.max():.3f}.")
    if len(bulk) and len(tail):
        sentences.append(
            f"The smallest effective sample size was {bulk.min():,.0f} in the bulk and {tail.min():,.0f} in the tails."
        )
    if "diverging" in run.stats and run.record.sampler == "nuts":
        sentences.append(f"Divergent transitions: {int(run.stats['diverging'].sum()):,}.")
    return sentences
