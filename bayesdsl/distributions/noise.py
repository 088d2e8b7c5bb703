"""The standard random numbers that draws are made from."""

from dataclasses import dataclass, replace

from bayesdsl import ir
from bayesdsl.distributions.formulas import LOG_TWO, Tails, from_upper_tail
from bayesdsl.ir import Axis, Expr, Operand


@dataclass(frozen=True)
class Noise:
    """Each call gives fresh numbers, independent along `axes`."""

    axes: frozenset[Axis]
    observed: Expr | None = None
    """The data that a draw replicates, for a law that takes its size from them."""
    counter: Expr | None = None
    """A state of the enclosing loop, if any. A loop draws anew only what depends on its state."""

    def along(self, *axes: Axis) -> "Noise":
        return replace(self, axes=self.axes | set(axes))

    def at_each_step(self, counter: Expr) -> "Noise":
        return replace(self, counter=counter)

    def random(self, kind: str, first: Operand, *others: Operand) -> Expr:
        return ir.random(kind, self.axes, first if self.counter is None else first + 0.0 * self.counter, *others)

    def uniform(self) -> Expr:
        return ir.random("random", self.axes) if self.counter is None else ir.exp(-self.exponential())

    def normal(self) -> Expr:
        return ir.random("standard_normal", self.axes) if self.counter is None else ir.normal_quantile(self.uniform())

    def exponential(self) -> Expr:
        return self.random("exponential", 1.0)

    def tails(self) -> Tails:
        """The logs of a uniform number and of its complement."""
        return from_upper_tail(-self.exponential())

    def log_gamma(self, shape: Expr) -> Expr:
        """In logs, because most draws of a tiny shape underflow."""
        return ir.log(self.random("standard_gamma", shape + 1)) - self.exponential() / shape

    def log_chi_square(self, nu: Expr) -> Expr:
        return self.log_gamma(0.5 * nu) + LOG_TWO

    def student_stretch(self, nu: Expr) -> Expr:
        """The factor that turns a normal draw into a Student t."""
        return ir.exp(0.5 * (ir.log(nu) - self.log_chi_square(nu)))

    def beta(self, a: Expr, b: Expr) -> Expr:
        return ir.inv_logit(self.log_gamma(a) - self.log_gamma(b))

    def category(self, p: Expr, axis: Axis) -> Expr:
        """A position along `axis`, from 0."""
        running = ir.cumsum(p, axis)
        return ir.sum(running <= self.uniform() * ir.max(running, axis), axis)
