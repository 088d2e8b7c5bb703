"""Each distribution once, as IR formulas, with truncation, censoring and mixtures built on any of them."""

# Importing a module of families declares them, in the order in which the manual lists them.
from bayesdsl.distributions import real, positive, bounded, counts, categories, vectors, matrices  # noqa: F401, I001
from bayesdsl.distributions.family import FAMILIES, Family, Parameter
from bayesdsl.distributions.foreign import foreign_spelling
from bayesdsl.distributions.functions import ELEMENTWISE, INVERSE_LINKS, KERNELS
from bayesdsl.distributions.law import Law
from bayesdsl.distributions.mixtures import hurdle, mixture, zero_inflated
from bayesdsl.distributions.ordering import ordered
from bayesdsl.distributions.restrictions import censored_logpdf, truncated
from bayesdsl.distributions.simplification import simplify
from bayesdsl.distributions.supports import Requirement, Support
from bayesdsl.distributions.transforms import Event, Transform

__all__ = [
    "ELEMENTWISE",
    "FAMILIES",
    "INVERSE_LINKS",
    "KERNELS",
    "Event",
    "Family",
    "Law",
    "Parameter",
    "Requirement",
    "Support",
    "Transform",
    "censored_logpdf",
    "foreign_spelling",
    "hurdle",
    "mixture",
    "ordered",
    "simplify",
    "truncated",
    "zero_inflated",
]
