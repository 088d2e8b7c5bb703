"""Interval analysis: what is certain about a node's values without evaluating it."""

import math
from typing import NamedTuple

import numpy as np

from bayesdsl.ir.elementwise import TRUTHS
from bayesdsl.ir.node import PRIMITIVES, Expr, size_of, topological

INF = math.inf
RISING = {
    **dict.fromkeys(["exp", "expm1", "inv_logit", "softplus", "floor", "sign", "atan", "tanh", "sinh"], (-INF, INF)),
    **dict.fromkeys(("minimum", "maximum", "log_add_exp", "add"), (-INF, INF)),
    "log": (0.0, INF),
    "sqrt": (0.0, INF),
    "log1p": (-1.0, INF),
}
RANGES = {"erf": (-1.0, 1.0), "erfc": (0.0, 2.0), "normal_cdf": (0.0, 1.0), "log_normal_cdf": (-INF, 0.0)}
RANGES |= {"erfcx": (0.0, INF), "cosh": (1.0, INF)}
WAVES = {"sin": (-1.0, 1.0), "cos": (-1.0, 1.0), "log1m_exp": (-INF, 0.0)}


class Range(NamedTuple):
    """Every value is NaN or lies in [lower, upper]."""

    lower: float
    upper: float
    may_be_nan: bool = True


def bounds(expr: Expr) -> tuple[float, float]:
    """Closed limits on the values that are not NaN."""
    return range_of(expr)[:2]


def range_of(expr: Expr) -> Range:
    if expr.known is None:
        with np.errstate(all="ignore"):
            for node in topological([expr], lambda node: node.args if node.known is None else ()):
                if node.known is None:
                    lower, upper, may_be_nan = _range(node, [arg.known for arg in node.args])
                    node.known = Range(
                        float(lower if lower == lower else -INF), float(upper if upper == upper else INF), may_be_nan
                    )
    known: Range = expr.known
    return known


def is_finite(expr: Expr) -> bool:
    """Whether every value is certain to be finite."""
    lower, upper, may_be_nan = range_of(expr)
    return not may_be_nan and lower > -INF and upper < INF


def is_inside(index: Expr, length: int) -> bool:
    """Whether every value is certain to be a position on an axis of this length."""
    lower, upper, may_be_nan = range_of(index)
    return not may_be_nan and lower >= 0 and upper < length


def _range(node: Expr, args: list[Range]) -> Range:
    op = node.op
    if op in TRUTHS:
        return _truth(op, *args)
    if op in PRIMITIVES:
        return _elementwise(op, args)
    match op:
        case "const":
            return Range(node.detail, node.detail, math.isnan(node.detail))
        case "length":
            return Range(node.detail.length, node.detail.length, False)
        case "iota":
            return Range(0, max(node.detail.length - 1, 0), False)
        case "data" if node.detail.values.size:
            values = node.detail.values
            return Range(np.fmin.reduce(values, None), np.fmax.reduce(values, None), bool(np.isnan(values.max())))
        case "with_partials":
            return args[0]
        case "take":
            is_safe = all(is_inside(index, axis.length) for axis, index in zip(node.detail, node.args[1:], strict=True))
            return args[0]._replace(may_be_nan=args[0].may_be_nan or not is_safe)
        case "max" if size_of(node.detail):
            return args[0]
        case "sum" | "cumsum" | "scatter_add":
            return Range(0.0 if args[0].lower >= 0 else -INF, 0.0 if args[0].upper <= 0 else INF)
    return Range(-INF, INF)


def _truth(op: str, a: Range, b: Range) -> Range:
    is_sure = not (a.may_be_nan or b.may_be_nan)
    is_apart = a.upper < b.lower or b.upper < a.lower
    is_same = is_sure and a.lower == a.upper == b.lower == b.upper
    true = [each.lower > 0 or each.upper < 0 for each in (a, b)]
    false = [each == (0, 0, False) for each in (a, b)]
    always, never = {
        "less": (is_sure and a.upper < b.lower, a.lower >= b.upper),
        "less_equal": (is_sure and a.upper <= b.lower, a.lower > b.upper),
        "equal": (is_same, is_apart),
        "not_equal": (is_apart, is_same),
        "and": (all(true), any(false)),
        "or": (any(true), all(false)),
    }[op]
    return Range(always, not never, False)


def _elementwise(op: str, args: list[Range]) -> Range:
    a, b = args[0], args[-1]
    may_be_nan = any(each.may_be_nan for each in args)
    # Infinities meet only if something is unbounded.
    is_risky = may_be_nan or any(math.isinf(each.lower) or math.isinf(each.upper) for each in args)
    compute = PRIMITIVES[op].compute
    if op in RISING:
        least = RISING[op][0]
        lower = compute(*(np.float64(max(each.lower, least)) for each in args))
        upper = compute(*(np.float64(each.upper) for each in args))
        return Range(lower, upper, is_risky if op == "add" else may_be_nan or a.lower < least)
    match op:
        case "neg":
            return Range(-a.upper, -a.lower, may_be_nan)
        case "sub":
            return Range(a.lower - b.upper, a.upper - b.lower, is_risky)
        case "abs" | "square":
            return Range(compute(max(a.lower, -a.upper, 0.0)), compute(max(a.upper, -a.lower)), may_be_nan)
        case "mul" | "times":
            corners = [x * y if x and y else 0.0 for x in a[:2] for y in b[:2]]
            return Range(min(corners), max(corners), is_risky)
        case "div" if b.lower > 0 or b.upper < 0:
            corners = [x / y for x in a[:2] for y in b[:2] if not (math.isinf(x) and math.isinf(y))]
            return Range(min(corners), max(corners), is_risky) if corners else Range(-INF, INF)
        case "div" | "pow" if a.lower >= 0 and (op == "pow" or b.lower >= 0):
            return Range(0.0, INF)
        case "where":
            taken = [args[1]] * (a[:2] != (0, 0) or a.may_be_nan) + [b] * (a.lower <= 0 <= a.upper)
            lowers, uppers, nans = zip(*taken, strict=True)
            return Range(min(lowers), max(uppers), any(nans))
    return Range(*RANGES[op], may_be_nan) if op in RANGES else Range(*WAVES.get(op, (-INF, INF)))
