"""The record through which Python and machine code share one chain. Arrays appear in it as addresses."""

import numpy as np

# Vectors are padded with zeros to a multiple of this many doubles.
LANES = 8
LAYERS = 256
MOST_DOUBLINGS = 10
SHEAR_TERMS = 3

DIAGONAL, DENSE, LOW_RANK = range(3)
PLAIN, FROM_PRIOR, FROM_MIXTURE = range(3)

# A Hamiltonian state is these numbers, padded to LANES, then its momentum, force and position.
LOG_DENSITY, ENERGY = range(2)
KEPT, CANDIDATE, FAR_END, BEFORE, AFTER, STATES = range(6)
HAMILTONIAN_STATS = ("lp", "energy", "acceptance_rate", "n_steps", "diverging")

# A replica is these numbers, padded to LANES, then its position. Its log density is BASE + beta * GAP.
BASE, GAP, HEADING = range(3)
WALK_STATS = ("lp", "acceptance_rate")


def _record(whole: str, real: str) -> np.dtype[np.void]:
    common = (
        "random layers halt function function_context function_workspace result size width first last points stats "
        "adapting sites site_count site_ranges shears sheared_count herd_count "
        "tails tail_count site_moves swap_moves herd_moves tail_moves"
    )
    fields = [(name, "i8") for name in f"{common} {whole}".split()] + [(name, "f8") for name in real.split()]
    # The padding keeps two threads' records off one cache line.
    return np.dtype([*fields, ("padding", "S128")])


HAMILTONIAN = _record(
    whole="live states subtrees moving scales form inner outer shaped projected gradients doublings halvings "
    "may_jump shortest longest until_tree tree_period evaluations refinements blockings steps "
    "writer writer_context writer_workspace origins watched watched_count traces",
    real="kick bend jitter fine_share acceptance_goal age",
)

WALK = _record(
    whole="replicas order rungs betas trial directions direction_count direction_sets step_sizes scans scans_done "
    "axes unscored path fresh components component_count rejections round_trips",
    real="textbook_step age",
)
