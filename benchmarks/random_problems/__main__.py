"""Run the study: `python -m random_problems --first 0 --count 240`, from the folder `benchmarks`.

A run is wrong if it passes its own diagnostics while a mean, a median, or a 0.1% or 5% tail of some unknown is further
from the truth than chance allows, at the 5% level over all the comparisons of the whole study.
"""

import argparse
import sys
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import bayesdsl
from bayesdsl.mcmc import effective_size
from bayesdsl.results import Run, verdict
from random_problems.answers import LEVELS, Problem
from random_problems.families import FAMILIES


@dataclass(frozen=True)
class Outcome:
    seed: int
    family: str
    sampler: str
    trusted: bool
    misses: dict[str, float]
    """How far each statistic is from the truth, in Monte Carlo standard errors."""

    @property
    def worst(self) -> float:
        return max(map(abs, self.misses.values()), default=0.0)


def misses(problem: Problem, run: Run, promised: float) -> dict[str, float]:
    found = {}
    for name, answer in problem.answers.items():
        column = run.names.index(name)
        draws = run.draws[:, :, column]
        if answer.mean is not None:
            found[f"mean of {name}"] = (draws.mean() - answer.mean) / run.diagnostics.mcse[column]
        below = (draws < answer.quantiles[:, None, None]).astype(float)
        shares = below.mean(axis=(1, 2))
        # Never under what was promised, so that poor mixing cannot excuse a miss.
        sizes = np.fmax(np.fmin(effective_size(below), run.diagnostics.ess_tail[column]), promised)
        # The signed root of the binomial likelihood ratio, which is near normal even for a handful of draws.
        ratio = 2 * sizes * (special.rel_entr(shares, LEVELS) + special.rel_entr(1 - shares, 1 - LEVELS))
        errors = np.sign(shares - LEVELS) * np.sqrt(np.maximum(ratio, 0))
        found |= {f"{level:.1%} point of {name}": error for level, error in zip(LEVELS, errors, strict=True)}
    return found


def attempt(seed: int, ess: int, max_time: float) -> Outcome:
    family = FAMILIES[seed % len(FAMILIES)]
    problem = family(np.random.default_rng(seed))
    started, label = time.process_time(), f"{seed:5} {family.__name__:16}{len(problem.answers):4}"
    try:
        run = bayesdsl.Model(problem.model).fit(problem.data, seed=seed, ess=ess, max_time=max_time, jobs=1).run
    except bayesdsl.ModelError as error:
        print(f"{label} refused: {error}", flush=True)
        return Outcome(seed, family.__name__, "none", False, {})
    judged = verdict(run)
    outcome = Outcome(seed, family.__name__, run.record.sampler, judged.ok, misses(problem, run, ess))
    name = max(outcome.misses, key=lambda each: abs(outcome.misses[each]))
    print(
        f"{label} {outcome.sampler:10}{time.process_time() - started:6.1f} s {run.draws.shape[1]:7} draws",
        f"{outcome.misses[name]:+6.1f} {name}",
        "" if judged.ok else f"UNTRUSTED {judged.messages[0]}",
        flush=True,
    )
    return outcome


def report(outcomes: list[Outcome]) -> bool:
    """Print the table, and return whether no run was wrong and at least 98% were trusted."""
    trusted = [each for each in outcomes if each.trusted]
    comparisons = sum(len(each.misses) for each in trusted)
    limit = stats.norm.isf(0.025 / comparisons)
    print("\n| Family | Problems | Exit 0 | Wrong | Largest miss | Samplers |\n|---|---|---|---|---|---|")
    for family in [*dict.fromkeys(each.family for each in outcomes), "all"]:
        own = [each for each in outcomes if family in (each.family, "all")]
        worst = [each.worst for each in own if each.trusted]
        samplers = ", ".join(f"{name} {times}" for name, times in Counter(each.sampler for each in own).most_common())
        wrong = sum(each > limit for each in worst)
        print(f"| {family} | {len(own)} | {len(worst)} | {wrong} | {max(worst, default=0):.1f} | {samplers} |")
    print(f"\n{comparisons:,} comparisons, so a miss above {limit:.2f} standard errors is wrong.")
    for sampler in dict.fromkeys(each.sampler for each in trusted):
        own = [each for each in trusted if each.sampler == sampler]
        means = np.abs([miss for each in own for name, miss in each.misses.items() if name.startswith("mean")])
        print(f"{sampler}: {np.mean(means < 2):.1%} of {len(means):,} means lie within two standard errors.")
        for level in ("0.1%", "99.9%"):
            bias = np.mean([np.mean([z for name, z in each.misses.items() if name.startswith(level)]) for each in own])
            print(f"{sampler}: the share under the {level} point misses by {bias:+.2f} standard errors on average.")
    wrong_seeds = [each.seed for each in trusted if each.worst > limit]
    print(f"Wrong: {wrong_seeds}. Not trusted: {[each.seed for each in outcomes if not each.trusted]}.")
    return not wrong_seeds and len(trusted) >= 0.98 * len(outcomes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", help="only these problems")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=240)
    parser.add_argument("--ess", type=int, default=400, help="it takes about 20,000 to notice a missing 0.1%% tail")
    parser.add_argument("--max-time", type=float, default=600)
    options = parser.parse_args()
    seeds = options.seeds or range(options.first, options.first + options.count)
    return 0 if report([attempt(seed, options.ess, options.max_time) for seed in seeds]) else 1


if __name__ == "__main__":
    sys.exit(main())
