"""How each reduction accumulates, lane by lane."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bayesdsl.codegen import vectormath
from bayesdsl.codegen.builder import Value
from bayesdsl.codegen.instructions import larger

# The product of two numbers in this range is a normal number.
LEAST_FACTOR, LARGEST_FACTOR = 1e-300, 1e300


@dataclass(frozen=True)
class Reduction:
    """`add` takes the accumulators and a term, `close` gives each lane's result, and `merge` joins two results."""

    initial: tuple[float, ...]
    add: Callable[[Sequence[Value], Value], Sequence[Value]]
    close: Callable[[Sequence[Value]], Value]
    merge: Callable[[Value, Value], Value]

    def across_lanes(self, value: Value) -> Value:
        while value.lanes > 1:
            half = value.lanes // 2
            value = self.merge(value.part(0, half), value.part(half, half))
        return value


def _multiply_in(held: Sequence[Value], x: Value) -> Sequence[Value]:
    """A sum of logarithms is kept as a product, whose exponent is counted apart so that it cannot overflow."""
    product, exponent = held
    is_ordinary = (x > LEAST_FACTOR) & (x < LARGEST_FACTOR)
    product, carried = vectormath.split_exponent(product * is_ordinary.select(x, 1.0))
    usual = exponent + carried
    return product, vectormath.except_where(~is_ordinary, usual, lambda: usual + _log(x) * (1 / math.log(2)))


def _log(x: Value) -> Value:
    return vectormath.log(x) if x.lanes > 1 else vectormath.libm("log", x)


REDUCERS = {
    "sum": Reduction((0.0,), lambda held, x: [held[0] + x], operator.itemgetter(0), operator.add),
    "max": Reduction((-math.inf,), lambda held, x: [larger(held[0], x)], operator.itemgetter(0), larger),
    "sum_of_logs": Reduction(
        (1.0, 0.0), _multiply_in, lambda held: _log(held[0]) + held[1] * math.log(2), operator.add
    ),
}
