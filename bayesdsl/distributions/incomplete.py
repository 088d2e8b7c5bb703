"""The incomplete gamma and beta functions in logs, from one continued fraction.

The fraction is DiDonato and Morris's (1992) for the beta function. It takes 1 - x as an argument of its own, so it
keeps its precision when a shape is huge, and both tails of the gamma function are limits of it.
"""

from collections.abc import Callable
from typing import NamedTuple

from bayesdsl import ir
from bayesdsl.distributions.formulas import HALF_LOG_TWO_PI, Tails, from_one_tail
from bayesdsl.distributions.special import STIRLING_FROM, lbeta, stirling_error
from bayesdsl.ir import Expr

PRECISION = 1e-16
# The steps needed grow as the cube root of the shapes: about 1,300 at 1e7.
MOST_STEPS = 1_000_000


class Term(NamedTuple):
    """One level of a continued fraction, whose numerator is `factor * vanishing`."""

    factor: Expr
    vanishing: Expr
    denominator: Expr


def continued_fraction(first: Expr, term: Callable[[Expr], Term]) -> Expr:
    """`first` plus the fraction with levels term(1), term(2), ..., by Steed's algorithm.

    At a whole shape one numerator is zero, which ends the value but not its derivative. So the loop stops on
    `envelope`, the size that the next change would have if no numerator came near zero.
    """

    def step(states: tuple[Expr, ...]) -> tuple[Expr, ...]:
        level, total, ratio, carried, envelope = states
        factor, vanishing, denominator = term(level)
        ratio = 1 / (denominator + factor * vanishing * ratio)
        change = factor * vanishing * ratio * carried
        envelope = ir.stop_gradient(envelope * ir.abs(factor) * ir.maximum(ir.abs(vanishing), 1.0) * ir.square(ratio))
        return level + 1, total + change, ratio, -change * ratio, envelope

    def done(states: tuple[Expr, ...]) -> Expr:
        _, total, ratio, _, envelope = states
        return ~(envelope > PRECISION * ir.abs(total * ratio))

    one = ir.const(1.0)
    return ir.converge([one, first, ir.const(0.0), one, one], step, done, MOST_STEPS)[1]


def gamma_tails(shape: Expr, x: Expr, log_x: Expr) -> Tails:
    """The tails of a gamma distribution with rate 1. `log_x` carries on where `x` underflows."""
    is_lower = x < shape + 2.5
    excess = shape - x + 1

    def term(m: Expr) -> Term:
        share = x / (shape + (2 * m - 1))
        lower_denominator = m + m * share + (shape + m) * (excess + 2 * m) / (shape + 2 * m + 1)
        return Term(
            factor=ir.where(is_lower, (shape + (m - 1)) * m * ir.square(share), m),
            vanishing=ir.where(is_lower, 1.0, shape - m),
            denominator=ir.where(is_lower, lower_denominator, x - shape + 2 * m + 1),
        )

    fraction = continued_fraction(ir.where(is_lower, shape * excess / (shape + 1), x - shape + 1), term)
    return from_one_tail(_log_gamma_kernel(shape, x, log_x) - ir.log(fraction), is_lower)


def _log_gamma_kernel(shape: Expr, x: Expr, log_x: Expr) -> Expr:
    """log(x^shape exp(-x) / gamma(shape)), whose terms cancel near the mode of a large shape."""
    offset = (x - shape) / shape
    near_mode = shape * (ir.log1p(offset) - offset) + 0.5 * ir.log(shape) - HALF_LOG_TWO_PI - stirling_error(shape)
    return ir.where((shape >= STIRLING_FROM) & (ir.abs(offset) < 0.5), near_mode, shape * log_x - x - ir.lgamma(shape))


def beta_fraction(a: Expr, b: Expr, x: Expr, rest: Expr) -> tuple[Expr, Expr]:
    """The log of x^a rest^b / B(a, b) over one tail, where `rest` is 1 - x, and whether that tail is the lower."""
    is_lower = x * (b + 1) < rest * (a + 1)
    a, b = ir.where(is_lower, a, b), ir.where(is_lower, b, a)
    x, rest = ir.where(is_lower, x, rest), ir.where(is_lower, rest, x)
    excess = a * rest - b * x + 1

    def term(m: Expr) -> Term:
        share = x / (a + (2 * m - 1))
        return Term(
            factor=(a + (m - 1)) * share * (a + b + (m - 1)) * share * m,
            vanishing=b - m,
            denominator=m + m * (b - m) * share + (a + m) / (a + 2 * m + 1) * (excess + m * (1 + rest)),
        )

    return ir.log(continued_fraction(a / (a + 1) * excess, term)), is_lower


def beta_tails(a: Expr, b: Expr, log_x: Expr, log_rest: Expr) -> Tails:
    """The tails of a beta distribution at x, given log(x) and log(1 - x)."""
    log_fraction, is_lower = beta_fraction(a, b, ir.exp(log_x), ir.exp(log_rest))
    return from_one_tail(a * log_x + b * log_rest - lbeta(a, b) - log_fraction, is_lower)
