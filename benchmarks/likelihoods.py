"""Nanoseconds a row for the value and gradient of a regression under each common likelihood, no rows merged."""

import sys
import time
from collections.abc import Callable

import numpy as np

from bayesdsl import ir
from bayesdsl.codegen import compile_function
from bayesdsl.distributions import FAMILIES, Event, Law, censored_logpdf, mixture, simplify, truncated, zero_inflated

ROWS = ir.Axis("row", 4000)
RNG = np.random.default_rng(1)
INTERCEPT, SLOPE, LOG_SPREAD = (ir.symbol(name) for name in ("intercept", "slope", "log_spread"))
ETA = INTERCEPT + SLOPE * ir.data(RNG.normal(size=ROWS.length), [ROWS])
MEAN, CHANCE, SPREAD = ir.exp(ETA), ir.inv_logit(ETA), ir.exp(LOG_SPREAD)
K = Event(ir.Axis("k", 3), ir.Axis("k", 3))
STEPS = ir.iota(K.axis)
SOFTMAX = ir.exp(ETA * STEPS - ir.log_sum_exp(ETA * STEPS, K.axis))
IS_CENSORED = ir.data(RNG.random(ROWS.length) < 0.3, [ROWS])


def law(name: str, *arguments: ir.Operand) -> Law:
    return FAMILIES[name].bind(arguments, K)


def normals(count: int) -> Law:
    axis = ir.Axis("component", count)
    return mixture(
        ir.data(np.full(count, 1 / count), [axis]),
        axis,
        [law("normal", SLOPE + INTERCEPT * k, SPREAD) for k in range(count)],
    )


LIKELIHOODS = {
    "normal": law("normal", ETA, SPREAD),
    "truncated normal": truncated(law("normal", ETA, SPREAD), ir.const(0), None),
    "student_t": law("student_t", 4 * SPREAD, ETA, SPREAD),
    "bernoulli, logit": law("bernoulli", CHANCE),
    "bernoulli, probit": law("bernoulli", ir.normal_cdf(ETA)),
    "binomial, logit": law("binomial", ir.data(RNG.integers(1, 20, ROWS.length), [ROWS]), CHANCE),
    "beta_binomial": law("beta_binomial", 12, CHANCE * SPREAD, (1 - CHANCE) * SPREAD),
    "poisson": law("poisson", MEAN),
    "zero-inflated poisson": zero_inflated(ir.inv_logit(LOG_SPREAD), law("poisson", MEAN)),
    "neg_binomial": law("neg_binomial", MEAN, SPREAD),
    "gamma": law("gamma", SPREAD, SPREAD / MEAN),
    "beta_proportion": law("beta_proportion", CHANCE, SPREAD),
    "categorical of 3": law("categorical", SOFTMAX),
    "ordered_logistic": law("ordered_logistic", ETA, SPREAD * STEPS),
    "ordered_probit": law("ordered_probit", ETA, SPREAD * STEPS),
    "mixture of 2 normals": normals(2),
    "mixture of 3 normals": normals(3),
    "censored exponential": law("exponential", MEAN),
    "censored weibull": law("weibull", SPREAD, MEAN),
    "censored lognormal": law("lognormal", ETA, SPREAD),
    "censored gamma": law("gamma", SPREAD, SPREAD / MEAN),
}


def fastest(work: Callable[[], object]) -> float:
    times = []
    for _ in range(15):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    values = {INTERCEPT: 0.3, SLOPE: 0.5, LOG_SPREAD: 0.4}
    inputs, points = list(values), np.tile(list(values.values()), (50, 1))
    for name, likelihood in LIKELIHOODS.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        y = ir.data(ir.evaluate([likelihood.draw([ROWS])], [[ROWS]], values, RNG)[0], [ROWS])
        logpdf = censored_logpdf(likelihood, y, right=IS_CENSORED if name.startswith("censored") else None)
        (total,) = ir.stabilize(simplify([ir.sum(logpdf, ROWS)]))
        function = compile_function(inputs, [(each, []) for each in (total, *ir.gradient(total, inputs))])
        seconds = fastest(lambda function=function: function(points))
        print(f"{name:24}{1e9 * seconds / len(points) / ROWS.length:8.1f}")


if __name__ == "__main__":
    main()
