"""The elementwise primitives, each with its NumPy meaning and its derivative, and the formulas built on them."""

import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayesdsl.ir.node import PRIMITIVES, Expr, Operand, Primitive, apply, as_expr, const, is_number, make

Function = Callable[..., Expr]
TRUTHS = frozenset({"less", "less_equal", "equal", "not_equal", "and", "or"})
SQRT_HALF = math.sqrt(0.5)
TWO_OVER_SQRT_PI = 2 / math.sqrt(math.pi)
INVERSE_SQRT_TWO_PI = 1 / math.sqrt(2 * math.pi)


def _primitive(
    name: str,
    compute: Callable[..., Any],
    partials: Callable[..., Sequence[Operand | None]] | None = None,
    simplify: Callable[..., Expr | None] | None = None,
) -> Function:
    PRIMITIVES[name] = Primitive(compute, partials, simplify)
    return lambda *operands: apply(name, *operands)


def _scipy(name: str) -> Callable[..., Any]:
    # Most models never need SciPy, which is slow to import.
    return lambda *values: getattr(importlib.import_module("scipy.special"), name)(*values)


def _truth(compare: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: compare(a, b).astype(np.float64)


def _without(identity: float, a: Expr, b: Expr) -> Expr | None:
    return a if is_number(b, identity) else b if is_number(a, identity) else None


def _simpler_product(a: Expr, b: Expr) -> Expr | None:
    return -a if is_number(b, -1) else -b if is_number(a, -1) else _without(1, a, b)


def _simpler_times(a: Expr, b: Expr) -> Expr | None:
    if is_number(a, 0):
        return const(0)
    return a * b if a.op == "const" or (b.op == "const" and math.isfinite(b.detail)) else None


def _simpler_power(x: Expr, power: Expr) -> Expr | None:
    if power.op != "const":
        return None
    return {0: const(1), 1: x, 2: square(x), -1: 1 / x}.get(power.detail)


def _simpler_where(condition: Expr, a: Expr, b: Expr) -> Expr | None:
    if condition.op == "const":
        return b if condition.detail == 0 else a
    return a if a is b else None


def _simpler_logic(deciding: bool) -> Callable[[Expr, Expr], Expr | None]:
    def simplify(a: Expr, b: Expr) -> Expr | None:
        for known, other in ((a, b), (b, a)):
            if known.op == "const":
                if (known.detail != 0) == deciding:
                    return const(deciding)
                return other if other.op in TRUTHS else not_equal(other, 0)
        return None

    return simplify


def _power_partials(y: Expr, x: Expr, power: Expr) -> tuple[Expr, Expr]:
    return times(power, x ** (power - 1)), times(y, log(x))


def _compute_inv_logit(x: Any) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1.0) / (1 + small)


def _compute_log1m_exp(x: Any) -> Any:
    return np.where(x > -math.log(2), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def _normal_density(x: Expr) -> Expr:
    return INVERSE_SQRT_TWO_PI * exp(-0.5 * square(x))


def _log_normal_cdf_slope(x: Expr) -> Expr:
    # Density over CDF is 0/0 in the left tail, unless both are scaled.
    size = with_partials(abs(x), {x: where(x < 0, -1, 1)})  # The slope of abs at 0 would spoil the next derivative.
    scaled = erfcx(size * SQRT_HALF)
    bell = exp(-0.5 * square(x))
    return INVERSE_SQRT_TWO_PI * where(x < 0, 1, bell) / where(x < 0, 0.5 * scaled, 1 - 0.5 * scaled * bell)


def _erfcx_slope(y: Expr, x: Expr) -> Expr:
    # The closed form cancels to nothing far out, where the asymptotic series is exact.
    u = 0.5 / square(x)
    series = -TWO_OVER_SQRT_PI * u * (1 - u * (3 - u * (15 - u * (105 - u * 945))))
    return where(x > 50, series, 2 * x * y - TWO_OVER_SQRT_PI)


_primitive("add", np.add, lambda y, a, b: (1, 1), lambda a, b: _without(0, a, b))
_primitive("sub", np.subtract, lambda y, a, b: (1, -1), lambda a, b: -b if is_number(a, 0) else _without(0, a, b))
_primitive("mul", np.multiply, lambda y, a, b: (b, a), _simpler_product)
_primitive("div", np.divide, lambda y, a, b: (1 / b, -(y * (1 / b))), lambda a, b: a if is_number(b, 1) else None)
_primitive("neg", np.negative, lambda y, x: (-1,), lambda x: x.args[0] if x.op == "neg" else None)
_primitive("pow", np.power, _power_partials, _simpler_power)
_primitive("less", _truth(np.less))
_primitive("less_equal", _truth(np.less_equal))
_primitive("and", _truth(np.logical_and), simplify=_simpler_logic(deciding=False))
_primitive("or", _truth(np.logical_or), simplify=_simpler_logic(deciding=True))
equal = _primitive("equal", _truth(np.equal))
not_equal = _primitive("not_equal", _truth(np.not_equal))

# These two keep NaN out of a gradient as well as a value, so the reverse pass has a rule of its own for each.
where = _primitive("where", lambda c, a, b: np.where(c != 0, a, b), simplify=_simpler_where)
times = _primitive("times", lambda a, b: np.where(a == 0, 0.0, a * b), simplify=_simpler_times)

square = _primitive("square", np.square, lambda y, x: (2 * x,))
sqrt = _primitive("sqrt", np.sqrt, lambda y, x: (0.5 / y,))
abs: Function = _primitive(
    "abs", np.abs, lambda y, x: (sign(x),), lambda x: abs(x.args[0]) if x.op in ("neg", "abs") else None
)
sign: Function = _primitive("sign", np.sign)
floor = _primitive("floor", np.floor)
minimum = _primitive("minimum", np.minimum, lambda y, a, b: (a <= b, a > b))
maximum = _primitive("maximum", np.maximum, lambda y, a, b: (a >= b, a < b))
fmod = _primitive("fmod", np.fmod, lambda y, a, b: (1, -round((a - y) / b)))

exp = _primitive("exp", np.exp, lambda y, x: (y,))
expm1 = _primitive("expm1", np.expm1, lambda y, x: (exp(x),))
log = _primitive("log", np.log, lambda y, x: (1 / x,))
log1p = _primitive("log1p", np.log1p, lambda y, x: (1 / (1 + x),))
inv_logit: Function = _primitive("inv_logit", _compute_inv_logit, lambda y, x: (y * inv_logit(-x),))
softplus = _primitive("softplus", lambda x: np.logaddexp(0, x), lambda y, x: (inv_logit(x),))
log_add_exp = _primitive("log_add_exp", np.logaddexp, lambda y, a, b: (inv_logit(a - b), inv_logit(-(a - b))))
log1m_exp = _primitive("log1m_exp", _compute_log1m_exp, lambda y, x: (exp(x) / expm1(x),))

sin = _primitive("sin", np.sin, lambda y, x: (cos(x),))
cos: Function = _primitive("cos", np.cos, lambda y, x: (-sin(x),))
tan = _primitive("tan", np.tan, lambda y, x: (1 + square(y),))
asin = _primitive("asin", np.arcsin, lambda y, x: (1 / sqrt((1 - x) * (1 + x)),))
acos = _primitive("acos", np.arccos, lambda y, x: (-1 / sqrt((1 - x) * (1 + x)),))
atan = _primitive("atan", np.arctan, lambda y, x: (1 / (1 + square(x)),))
atan2 = _primitive("atan2", np.arctan2, lambda y, a, b: (b / (square(a) + square(b)), -a / (square(a) + square(b))))
sinh = _primitive("sinh", np.sinh, lambda y, x: (cosh(x),))
cosh: Function = _primitive("cosh", np.cosh, lambda y, x: (sinh(x),))
tanh = _primitive("tanh", np.tanh, lambda y, x: (4 * inv_logit(2 * x) * inv_logit(-(2 * x)),))

erf = _primitive("erf", _scipy("erf"), lambda y, x: (TWO_OVER_SQRT_PI * exp(-square(x)),))
erfc = _primitive("erfc", _scipy("erfc"), lambda y, x: (-TWO_OVER_SQRT_PI * exp(-square(x)),))
erfcx = _primitive("erfcx", _scipy("erfcx"), lambda y, x: (_erfcx_slope(y, x),))
normal_cdf = _primitive("normal_cdf", _scipy("ndtr"), lambda y, x: (_normal_density(x),))
log_normal_cdf = _primitive("log_normal_cdf", _scipy("log_ndtr"), lambda y, x: (_log_normal_cdf_slope(x),))
normal_quantile = _primitive("normal_quantile", _scipy("ndtri"), lambda y, p: (1 / _normal_density(y),))
lgamma = _primitive("lgamma", _scipy("gammaln"), lambda y, x: (digamma(x),))
digamma: Function = _primitive("digamma", _scipy("psi"), lambda y, x: (zeta(2, x),))
# Hurwitz's zeta gives every higher derivative of lgamma; its order is never differentiated.
zeta: Function = _primitive("zeta", _scipy("zeta"), lambda y, order, x: (None, -order * zeta(order + 1, x)))
i0e = _primitive("i0e", _scipy("i0e"), lambda y, x: (i1e(x) - sign(x) * y,))
i1e: Function = _primitive(
    "i1e", _scipy("i1e"), lambda y, x: (where(equal(x, 0), 0.5, i0e(x) - y * (sign(x) + 1 / x)),)
)


def with_partials(value: Operand, partials: Mapping[Expr, Operand]) -> Expr:
    """`value`, whose derivative in each key is as given, element by element. Nothing else gets a gradient from it."""
    pairs = (each for arg, partial in partials.items() for each in (arg, as_expr(partial)))
    return attach_partials(as_expr(value), *pairs)


def attach_partials(value: Expr, *pairs: Expr) -> Expr:
    """`with_partials` from alternating arguments and partials, which is how its node holds them."""
    if value.op == "const" and all(arg.op == "const" for arg in pairs[::2]):
        return value
    return make("with_partials", (value, *pairs))


def stop_gradient(x: Operand) -> Expr:
    return with_partials(x, {})


def is_nan(x: Operand) -> Expr:
    return not_equal(x, x)


def ceil(x: Operand) -> Expr:
    return 0.0 - floor(-x)


def round(x: Operand) -> Expr:
    """To the nearest whole number, halves away from zero."""
    whole = floor(abs(x))
    return sign(x) * (whole + (abs(x) - whole >= 0.5))


def mod(a: Operand, b: Operand) -> Expr:
    """The remainder that has the sign of `b`."""
    rest = fmod(a, b)
    return where(sign(rest) * sign(b) < 0, rest + b, rest)


def logit(p: Operand) -> Expr:
    return log(p) - log1p(-p)


def log_bessel_i0(x: Operand) -> Expr:
    return with_partials(log(i0e(x)) + abs(x), {as_expr(x): i1e(x) / i0e(x)})
