"""One fit, from a checked graph to a run."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayesdsl import mcmc, results
from bayesdsl.mcmc.context import Progress
from bayesdsl.model import Graph, Posterior

OnProgress = Callable[[Progress], None] | None


def fit_graph(
    graph: Graph, settings: mcmc.Settings, options: Mapping[str, Any], progress: OnProgress = None
) -> results.Run:
    """`options` are those beyond `settings` that the run records."""
    target = Posterior(graph)
    return results.make_run(graph, target, mcmc.sample(target, settings, progress), settings, options)


def derived_seed(seed: int, key: object) -> int:
    """The seed of one among many fits. It depends on neither the other fits nor where this one runs."""
    return int(np.random.SeedSequence(seed, spawn_key=tuple(str(key).encode())).generate_state(1)[0])
