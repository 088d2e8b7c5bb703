"""Whether reported Monte Carlo errors are honest: over many seeds, about 95% of means should lie within two of them."""

import math
import sys

import numpy as np
from scipy import special

from bayesdsl import Model

SAMPLERS = ("auto", "nuts", "rwm", "tempering")
SEEDS = 200
EFFECTS = np.array([1.9, 0.3, -0.4, 1.2, 0.7, -1.1])


def hierarchy_answers() -> dict[str, float]:
    """By quadrature over the spread, given which the rest is normal."""
    tau = np.linspace(0, 8, 80_001)[1::2]
    variance = 1 + tau**2
    weights = special.softmax(-(tau**2) / 2 - len(EFFECTS) / 2 * np.log(variance) - (EFFECTS**2).sum() / 2 / variance)
    return {"tau": weights @ tau, "a[1]": weights @ (EFFECTS[0] * tau**2 / variance)}


PROBLEMS = {
    "normal": ("m ~ normal(0, 1); y ~ normal(m, 1); square = m^2", {"y": 2.0}, {"m": 1.0, "square": 1.5}),
    "skewed": (
        "rate ~ gamma(2, 1); y ~ poisson(rate); high = rate > 1",
        {"y": 0},
        {"rate": 1.0, "high": 3 * math.exp(-2)},
    ),
    "hierarchy": (
        "tau ~ half_normal(1); a[1:6] ~ normal(0, tau); y ~ normal(a, 1)",
        {"y": EFFECTS},
        hierarchy_answers(),
    ),
    "count": ("rate ~ gamma(10, 1); n ~ poisson(rate); y ~ binomial(n, 0.25)", {"y": 4}, {"rate": 11.2, "n": 12.4}),
}


def main(seeds: int) -> None:
    print("| Problem | " + " | ".join(f"`{sampler}`" for sampler in SAMPLERS) + " |\n" + "|---" * 5 + "|")
    everything = []
    for name, (text, data, answers) in PROBLEMS.items():
        model, shares = Model(text), []
        for sampler in SAMPLERS:
            misses = []
            for seed in range(seeds):
                summary = model.fit(data, sampler=sampler, seed=seed, jobs=1).summary().loc[list(answers)]
                misses += list((summary["mean"] - list(answers.values())) / summary["mcse"])
            shares.append(np.mean(np.abs(misses) < 2))
            everything += misses
        print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in shares) + " |", flush=True)
    print(f"\n{np.mean(np.abs(everything) < 2):.1%} of {len(everything):,} means lie within two errors.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else SEEDS)
