"""The sets that draws and arguments live in."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from bayesdsl import ir
from bayesdsl.distributions import transforms
from bayesdsl.distributions.formulas import INF, all_of, element, everywhere, is_finite
from bayesdsl.distributions.transforms import Event, Transform
from bayesdsl.ir import Axis, Expr

TOLERANCE = 1e-8
"""How far a sum may be from 1, or a matrix from symmetry, through rounding alone."""


@dataclass(frozen=True)
class Requirement:
    """A condition on an argument: `parameter` must ... (`must`), and is `value`."""

    holds: Expr
    parameter: str
    value: Expr
    must: str
    found: str = "it is {:.10g}"
    """How to say what `value` is at a breach."""
    guarded: bool = True
    """False where a breach makes the density NaN or zero by itself, so that no check need run with it."""
    event_axes: tuple[Axis, ...] = ()
    """The axes of `holds` that lie within one argument, where one breach spoils the whole."""
    equality: Expr | None = None
    """The part of `holds` that continuous unknowns can meet only by construction, never by chance."""


@dataclass(frozen=True)
class Support:
    """A range for every element, and for vectors and matrices some further structure."""

    description: str
    lower: float = -INF
    upper: float = INF
    is_open: bool = False
    discrete: bool = False
    rank: int = 0
    structure: Callable[[str, Expr, Event], list[Requirement]] | None = None
    transform: Callable[[Event], Transform] | None = None
    elements: str | None = None
    """What each element of a vector or matrix must be, if more than finite."""

    def in_range(self, x: Expr) -> Expr:
        """Element by element. Says nothing of infinities at an unbounded end."""
        conditions = [ir.equal(ir.floor(x), x)] if self.discrete else []
        if self.lower > -INF:
            conditions.append(x > self.lower if self.is_open else x >= self.lower)
        if self.upper < INF:
            conditions.append(x < self.upper if self.is_open else x <= self.upper)
        return all_of(conditions)

    def requirements(self, name: str, x: Expr, event: Event | None) -> list[Requirement]:
        found = [Requirement(is_finite(x), name, x, "be a finite number", guarded=False)]
        if self.lower > -INF or self.upper < INF or self.discrete:
            is_whole = ir.equal(ir.floor(x), x) if self.discrete else None
            found.append(
                Requirement(self.in_range(x), name, x, f"be {self.elements or self.description}", equality=is_whole)
            )
        if self.structure is not None:
            assert event is not None
            found += self.structure(name, x, event)
        axes = () if event is None else (event.axis, event.twin)[: self.rank]
        return [replace(requirement, event_axes=axes) for requirement in found]


def all_hold(requirements: Iterable[Requirement]) -> Expr:
    return all_of(everywhere(requirement.holds, *requirement.event_axes) for requirement in requirements)


def _sums_to_one(name: str, x: Expr, event: Event) -> list[Requirement]:
    total = ir.sum(x, event.axis)
    holds = ir.abs(total - 1) <= TOLERANCE
    return [Requirement(holds, name, total, "sum to 1", "it sums to {:.10g}", equality=holds)]


def _increases(name: str, x: Expr, event: Event) -> list[Requirement]:
    position = ir.iota(event.axis)
    previous = element(x, event.axis, ir.maximum(position - 1, 0.0))
    return [Requirement(x >= previous, name, x, "be in increasing order", "{:.10g} follows a larger one")]


def _is_covariance(name: str, x: Expr, event: Event) -> list[Requirement]:
    variance = event.diagonal(x)
    room = TOLERANCE**2 * ir.abs(variance * event.along_twin(variance))
    mirrors = ir.square(x - event.transpose(x)) <= room
    pivots = event.diagonal(ir.cholesky(x, event.axis, event.twin))
    return [
        Requirement(mirrors, name, x, "be symmetric", "{:.10g} differs from its mirror image", equality=mirrors),
        Requirement(pivots > 0.0, name, variance, "be positive definite", "it is not", guarded=False),
    ]


def _is_correlation(name: str, x: Expr, event: Event) -> list[Requirement]:
    diagonal = event.diagonal(x)
    has_ones = Requirement(
        ir.abs(diagonal - 1) <= TOLERANCE, name, diagonal, "have ones on its diagonal", "it has {:.10g}"
    )
    return [has_ones, *_is_covariance(name, x, event)]


REAL = Support("a real number")
POSITIVE = Support("positive", lower=0.0, is_open=True)
NON_NEGATIVE = Support("zero or positive", lower=0.0)
PROBABILITY = Support("from 0 to 1", lower=0.0, upper=1.0)
PROPORTION = Support("strictly between 0 and 1", lower=0.0, upper=1.0, is_open=True)
ANGLE = Support("an angle in radians from -pi to pi", lower=-math.pi, upper=math.pi)
WHOLE = Support("a whole number", discrete=True)
COUNT = Support("a whole number from 0", lower=0.0, discrete=True)
BINARY = Support("0 or 1", lower=0.0, upper=1.0, discrete=True)
TRIALS = Support("a whole number from 0 to `n`", lower=0.0, discrete=True)
CATEGORY = Support("a category from 1 to K", lower=1.0, discrete=True)

VECTOR = Support("a vector", rank=1, transform=transforms.free_vector)
POSITIVE_VECTOR = Support("a positive vector", lower=0.0, is_open=True, rank=1, elements="positive")
COUNT_VECTOR = Support("a vector of counts", lower=0.0, discrete=True, rank=1, elements=COUNT.description)
INCREASING = Support("an increasing vector", rank=1, structure=_increases)
PROBABILITIES = Support(
    "probabilities that sum to 1", lower=0.0, rank=1, structure=_sums_to_one, elements=NON_NEGATIVE.description
)
SIMPLEX = Support(
    "a simplex (positive numbers that sum to 1)",
    lower=0.0,
    is_open=True,
    rank=1,
    structure=_sums_to_one,
    transform=transforms.simplex,
    elements="positive",
)
COVARIANCE = Support("a covariance matrix", rank=2, structure=_is_covariance, transform=transforms.covariance)
CORRELATION = Support("a correlation matrix", rank=2, structure=_is_correlation, transform=transforms.correlation)
