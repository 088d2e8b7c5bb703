"""The declaration of a distribution, from which its checks, transform and documentation all follow."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bayesdsl import ir
from bayesdsl.distributions.law import Formulas, Law
from bayesdsl.distributions.supports import CATEGORY, Support
from bayesdsl.distributions.transforms import Event
from bayesdsl.ir import Operand


@dataclass(frozen=True)
class Parameter:
    name: str
    domain: Support

    @property
    def rank(self) -> int:
        return self.domain.rank


@dataclass(frozen=True)
class Family:
    """A named distribution that still awaits its arguments."""

    name: str
    summary: str
    parameters: tuple[Parameter, ...]
    support: Support
    formulas: Callable[..., Formulas]
    log_concave_in_link: bool

    @property
    def rank(self) -> int:
        return self.support.rank

    @property
    def categories(self) -> bool:
        return self.support is CATEGORY

    @property
    def needs_event(self) -> bool:
        return self.rank > 0 or any(parameter.rank > 0 for parameter in self.parameters)

    def bind(self, arguments: Sequence[Operand], event: Event | None = None) -> Law:
        values = [ir.as_expr(argument) for argument in arguments]
        event = event if self.needs_event else None
        formulas = self.formulas(*values) if event is None else self.formulas(*values, event=event)
        requirements = [
            requirement
            for parameter, value in zip(self.parameters, values, strict=True)
            for requirement in parameter.domain.requirements(parameter.name, value, event)
        ]
        event_axes = set() if event is None else {event.axis, event.twin}
        return Law(
            formulas,
            self.support,
            (*requirements, *formulas.requirements),
            axes=frozenset(axis for value in values for axis in value.axes) - event_axes,
            event=event,
            proper=self.rank > 0 or formulas.tails is not None,
            log_concave_in_link=self.log_concave_in_link,
        )


FAMILIES: dict[str, Family] = {}


def distribution(
    support: Support, /, *, log_concave: bool = False, **domains: Support
) -> Callable[[Callable[..., Formulas]], Family]:
    """Declares a family. The function's name, arguments and docstring are the language's.

    `log_concave` says that the log density is concave in the argument that a regression predicts, under its usual link.
    A family with a vector or matrix in it also takes the keyword `event`.
    """

    def declare(formulas: Callable[..., Formulas]) -> Family:
        names = [name for name in inspect.signature(formulas).parameters if name != "event"]
        parameters = tuple(Parameter(name, domains[name]) for name in names)
        summary = " ".join((formulas.__doc__ or "").split())
        FAMILIES[formulas.__name__] = Family(formulas.__name__, summary, parameters, support, formulas, log_concave)
        return FAMILIES[formulas.__name__]

    return declare
